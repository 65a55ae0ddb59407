//! What a file lets a container do, once a runtime has loaded it on an amd64 or arm64 node.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{Action, Architecture, Flag, SeccompProfileSpec};

use super::{
    Call, Error,
    astray::Branch,
    builtin, file, names, parse,
    rule::{Condition, Outcome, Profile, is_open},
    space::{Found, Search, Space, Truth, Width, all_hold, may_be_wanted},
    ways::{Multiplexer, Way},
};
use crate::message::Warnings;

/// What a rendered seccomp profile allows. A call that is logged, traced or sent to a listener counts as allowed.
///
/// libseccomp does not say which of two overlapping rules wins, so a call that either allows counts as allowed too.
/// So does a call that its program may send to the wrong rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    pub(super) default: Decision,
    pub(super) by_syscall: BTreeMap<String, Decision>,
    /// Those besides the nodes' own.
    pub(super) architectures: BTreeSet<Architecture>,
    /// The path and the metadata.
    pub(super) listener: Option<(String, String)>,
    pub(super) flags: Vec<Flag>,
}

/// What happens to one syscall.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Decision {
    pub cases: Vec<Case>,
    /// The action for the calls that no case matches.
    pub otherwise: Action,
    /// Whether a rule without conditions has the syscall, so that no later rule counts.
    is_final: bool,
    branches: Vec<Branch>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Case {
    pub when: Vec<Condition>,
    pub action: Action,
}

impl Decision {
    fn add(&mut self, when: Vec<Condition>, action: Action) {
        if self.is_final {
            return;
        }
        if when.is_empty() {
            self.cases.clear();
            self.otherwise = action;
            self.is_final = true;
        } else {
            self.cases.push(Case { when, action });
        }
    }

    /// Whether a call may get one of the `wanted` actions.
    pub fn may_get(&self, wanted: impl Fn(Action) -> bool, width: Width, space: &Space) -> Truth {
        let by_the_rules = self.is_given(&wanted, width, space);
        if self.branches.is_empty() || !self.actions().any(wanted) {
            return by_the_rules;
        }
        let astray = self
            .branches
            .iter()
            .map(|branch| branch.loses(width, space));
        Truth::any([by_the_rules].into_iter().chain(astray))
    }

    fn is_given(&self, wanted: impl Fn(Action) -> bool, width: Width, space: &Space) -> Truth {
        let cases = self.cases.iter();
        let cases = cases.map(|case| (case.when.as_slice(), wanted(case.action)));
        may_be_wanted(cases, wanted(self.otherwise), width, space)
    }

    /// How many filters [`Self::may_get`] may look at.
    pub fn size(&self) -> usize {
        self.cases.len() + self.branches.iter().map(Branch::size).sum::<usize>()
    }

    pub fn actions(&self) -> impl Iterator<Item = Action> {
        let of_cases = self.cases.iter().map(|case| case.action);
        of_cases.chain([self.otherwise])
    }
}

impl Filter {
    /// Reads a file that [`super::render`] wrote.
    pub fn read(rendered_file: &str) -> Result<Self, String> {
        // The file's fields are a subset of the spec's.
        let spec: SeccompProfileSpec = serde_json::from_str(rendered_file)
            .map_err(|error| format!("this is not a seccomp file: {error}"))?;
        if file::present(spec.base_profile_name.as_ref()).is_some() || !spec.block.is_empty() {
            return Err("this is a spec with a base or a block; render it first".into());
        }
        Self::of(&spec).map_err(|error| error.to_string())
    }

    /// What containerd makes of `RuntimeDefault` for a container that adds these capabilities. A name may start with
    /// `CAP_`, and `ALL` stands for every one.
    pub fn of_runtime_default(added_capabilities: &[&str]) -> Self {
        #[expect(clippy::expect_used, reason = "the rules are fixed, and tested")]
        Self::of(&builtin::with_capabilities(added_capabilities))
            .expect("the built-in profile is valid")
    }

    fn of(spec: &SeccompProfileSpec) -> Result<Self, Error> {
        let name = "of the file";
        let profile = Profile {
            name,
            default: Outcome::new(spec.default_action, spec.default_errno_ret),
            rules: parse::rules(name, spec, &mut Warnings::default())?,
        };
        let default = Decision {
            cases: Vec::new(),
            otherwise: spec.default_action,
            is_final: false,
            branches: Vec::new(),
        };
        let mut by_syscall = BTreeMap::<String, Decision>::new();
        let mut add = |syscall: &str, when, action| {
            let decision = by_syscall.entry(syscall.into());
            decision
                .or_insert_with(|| default.clone())
                .add(when, action);
        };
        for entry in profile.entries() {
            if entry.outcome.acts_like(profile.default) {
                continue;
            }
            let conditions = entry.filter.key.iter().copied();
            let when: Vec<Condition> = conditions.filter(|one| !one.is_skipped()).collect();
            if let Some((multiplexer, number)) = Multiplexer::of(entry.syscall) {
                let action = entry.outcome.action;
                add(multiplexer.syscall, multiplexed(&when, number), action);
            }
            add(entry.syscall, when, entry.outcome.action);
        }
        for decision in by_syscall.values_mut() {
            decision.branches = Branch::among(decision.cases.iter().map(|case| &*case.when));
        }

        let metadata = spec.listener_metadata.clone().unwrap_or_default();
        Ok(Self {
            default,
            by_syscall,
            architectures: (spec.architectures.iter().copied())
                .filter(|architecture| !is_native(*architecture))
                .collect(),
            listener: file::present(spec.listener_path.as_ref())
                .map(|path| (path.to_owned(), metadata)),
            flags: spec.flags.clone(),
        })
    }

    /// Whether any way to the call is open, on any architecture that the filter covers.
    pub fn allows(&self, call: &Call) -> bool {
        let mut search = Search::new();
        call.ways().iter().any(|way| self.opens(way, &mut search))
    }

    /// Whether every syscall is allowed, with any arguments.
    pub fn denies_nothing(&self) -> bool {
        let denies = |(syscall, decision): (&String, &Decision)| {
            let exists = names::known(syscall).is_some() && !self.widths(syscall).is_empty();
            exists && !decision.actions().all(is_open)
        };
        is_open(self.default.otherwise) && !self.by_syscall.iter().any(denies)
    }

    fn opens(&self, way: &Way, search: &mut Search) -> bool {
        let decision = self.decision(way.syscall);
        self.widths(way.syscall).into_iter().any(|width| {
            let found = search.find(decision.size(), |space| {
                Truth::all([
                    all_hold(&way.when, width, space),
                    decision.may_get(is_open, width, space),
                ])
            });
            found != Found::Nothing
        })
    }

    pub(super) fn decision(&self, syscall: &str) -> &Decision {
        self.by_syscall.get(syscall).unwrap_or(&self.default)
    }

    /// The widths of the covered architectures that may have this syscall.
    pub(super) fn widths(&self, syscall: &str) -> Vec<Width> {
        let is_native_call = names::is_on_64_bits(syscall) || names::known(syscall).is_none();
        let has_it = |architecture: &&Architecture| {
            if Multiplexer::is_one(syscall) {
                multiplexes(**architecture)
            } else {
                is_native_call || **architecture != Architecture::X32
            }
        };
        let others = self.architectures.iter().filter(has_it);
        let others: Vec<Width> = others.map(|one| width_of(*one)).collect();
        let mut widths = Vec::new();
        if is_native_call || others.contains(&Width::Bits64) {
            widths.push(Width::Bits64);
        }
        if others.contains(&Width::Bits32) {
            widths.push(Width::Bits32);
        }
        widths
    }
}

/// libseccomp repeats a rule for the multiplexer, with the call's number in place of any test of the first argument.
pub(super) fn multiplexed(when: &[Condition], number: u64) -> Vec<Condition> {
    let chosen = Condition::equal(0, number);
    let kept = when.iter().copied().filter(|one| one.index != 0);
    [chosen].into_iter().chain(kept).collect()
}

/// A filter covers its node's own architecture, listed or not, and a node cannot make the calls of the other.
fn is_native(architecture: Architecture) -> bool {
    use Architecture::{Aarch64, Native, X86_64};
    matches!(architecture, Native | X86_64 | Aarch64)
}

pub(super) fn multiplexes(architecture: Architecture) -> bool {
    use Architecture::{Mips, Mipsel, Ppc, Ppc64, Ppc64Le, S390, S390X, X86};
    matches!(
        architecture,
        X86 | Mips | Mipsel | Ppc | Ppc64 | Ppc64Le | S390 | S390X
    )
}

pub(super) fn width_of(architecture: Architecture) -> Width {
    use Architecture::{Arm, Mips, Mips64N32, Mipsel, Mipsel64N32, Parisc, Ppc, S390, X32, X86};
    match architecture {
        X86 | X32 | Arm | Mips | Mipsel | Mips64N32 | Mipsel64N32 | Ppc | S390 | Parisc => {
            Width::Bits32
        }
        _ => Width::Bits64,
    }
}

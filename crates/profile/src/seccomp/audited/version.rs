//! One version of a profile, as the rules that a runtime loads for each syscall.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{Action, SeccompProfileSpec};

use crate::{
    message::Warnings,
    seccomp::{
        parse,
        rule::{Condition, Outcome, Profile},
        space::{Space, Truth, Width, may_be_wanted},
    },
};

/// A rendered file.
pub(super) struct Version {
    pub spec: SeccompProfileSpec,
    pub default: Outcome,
    /// Every syscall that the file names, even in a rule that runtimes skip.
    pub named: BTreeMap<String, Rules>,
}

/// What happens to one syscall.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Rules {
    /// In the order of the file.
    pub cases: Vec<Case>,
    /// For the calls that no case matches.
    pub otherwise: Outcome,
}

/// An outcome for the calls that meet some conditions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Case {
    pub when: Vec<Condition>,
    pub outcome: Outcome,
}

impl Version {
    pub fn read(file: &str) -> Result<Self, String> {
        // The file's fields are a subset of the spec's.
        let spec: SeccompProfileSpec =
            serde_json::from_str(file).map_err(|error| error.to_string())?;
        let name = "of the file";
        let default = Outcome::new(spec.default_action, spec.default_errno_ret);
        let rules = parse::rules(name, &spec, &mut Warnings::default());
        let profile = Profile {
            name,
            default,
            rules: rules.map_err(|error| error.to_string())?,
        };

        let mut named = BTreeMap::<String, Rules>::new();
        let mut settled = BTreeSet::new();
        for entry in profile.entries() {
            let rules = named.entry(entry.syscall.into());
            let rules = rules.or_insert_with(|| Rules::always(default));
            if entry.outcome.acts_like(default) || settled.contains(entry.syscall) {
                continue;
            }
            let conditions = entry.filter.key.iter().copied();
            let when: Vec<Condition> = conditions.filter(|one| !one.is_skipped()).collect();
            if when.is_empty() {
                *rules = Rules::always(entry.outcome);
                settled.insert(entry.syscall);
            } else {
                let outcome = entry.outcome;
                rules.cases.push(Case { when, outcome });
            }
        }
        Ok(Self {
            spec,
            default,
            named,
        })
    }

    pub fn rules(&self, syscall: &str) -> Rules {
        let named = self.named.get(syscall).cloned();
        named.unwrap_or_else(|| Rules::always(self.default))
    }
}

impl Rules {
    pub fn always(outcome: Outcome) -> Self {
        Self {
            cases: Vec::new(),
            otherwise: outcome,
        }
    }

    pub fn outcomes(&self) -> impl Iterator<Item = Outcome> {
        let of_cases = self.cases.iter().map(|case| case.outcome);
        of_cases.chain([self.otherwise])
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.cases.iter().flat_map(|case| &case.when)
    }

    /// Whether a call may get a `wanted` outcome. One that matches several cases may get that of any.
    pub fn may_get(&self, wanted: impl Fn(Outcome) -> bool, width: Width, space: &Space) -> Truth {
        let cases = self.cases.iter();
        let cases = cases.map(|case| (case.when.as_slice(), wanted(case.outcome)));
        may_be_wanted(cases, wanted(self.otherwise), width, space)
    }
}

/// Whether the call simply runs. Only such an outcome can be traded for one that logs, or the other way round.
pub(super) fn runs(outcome: Outcome) -> bool {
    matches!(outcome.action, Action::Allow | Action::Log)
}

/// What a call that runs under the enforced version gets during the audit.
pub(super) fn mark(would_deny: bool) -> Outcome {
    let action = if would_deny {
        Action::Log
    } else {
        Action::Allow
    };
    Outcome::new(action, None)
}

//! One file that enforces the last version of a profile, and tries the next.
//!
//! A container has a single filter. So the file keeps every outcome of the enforced version but "allow" and "log", and
//! of the calls that have those two it logs the ones that the new version denies.

mod multiplexed;
mod pieces;
mod syscall;
mod version;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::{Action, Architecture};

use self::{
    syscall::{Combiner, refusal},
    version::{Rules, Version, mark, runs},
};
use super::{
    checked,
    file::{File, FileRule},
    filter::{multiplexes, width_of},
    length, names,
    rule::{Entry, Outcome},
    space::Width,
    ways::{MULTIPLEXERS, Multiplexer},
};
use crate::message::Warnings;

/// What errors call the combined profile.
const NAME: &str = "under audit";
/// What stands for the enforced version of a profile that has none.
const DENIES_NOTHING: &str = r#"{"defaultAction": "SCMP_ACT_ALLOW", "architectures":
    ["SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32", "SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"]}"#;

/// The file for an audit.
#[derive(Clone, Debug, PartialEq)]
pub struct Audited {
    /// Its text.
    pub content: String,
    /// What the audit does not try.
    pub warnings: Vec<String>,
}

/// The syscalls of which an audit logs some or all calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Logged {
    by_default: bool,
    exceptions: BTreeSet<String>,
}

impl Logged {
    /// Reads the file of an audit. One that cannot be read may log anything.
    pub fn read(file: &str) -> Self {
        let Ok(version) = Version::read(file) else {
            return Self {
                by_default: true,
                exceptions: BTreeSet::new(),
            };
        };
        let logs = |outcome: Outcome| outcome.action == Action::Log;
        let by_default = logs(version.default);
        let named = version.named.into_iter();
        let exceptions = named.filter(|(_, rules)| rules.outcomes().any(logs) != by_default);
        Self {
            by_default,
            exceptions: exceptions.map(|(name, _)| name).collect(),
        }
    }

    /// Whether it logs this call, which may start with its convention, as in `x86/mmap2`.
    pub fn includes(&self, call: &str) -> bool {
        let syscall = call.rsplit('/').next().unwrap_or(call);
        // A multiplexer also gets the rules of the calls that it can make.
        Multiplexer::is_one(syscall) || self.by_default != self.exceptions.contains(syscall)
    }
}

/// Combines two rendered files. With nothing `enforced`, the result denies nothing. An error names the rule that is in
/// the way.
pub fn audited(enforced: Option<&str>, new: &str) -> Result<Audited, String> {
    let old = Version::read(enforced.unwrap_or(DENIES_NOTHING))
        .map_err(|error| format!("the enforced version cannot be read: {error}"))?;
    let new = Version::read(new)?;
    if old.default.action == Action::Trace && new.default.blocks() {
        return Err("spec.defaultAction: the enforced version hands such calls to a tracer, so they cannot be logged".into());
    }
    let default = if runs(old.default) {
        mark(new.default.blocks())
    } else {
        old.default
    };

    let combined = combine(&old, &new, default)?;
    let file = File::new(
        &old.spec,
        default,
        &old.spec.architectures,
        file_rules(&combined, default),
    );
    let content = file.encode(NAME).map_err(|error| error.to_string())?;
    // The estimate errs upwards, so the audit may take as much as either version does by itself.
    let room = length::MAX_INSTRUCTIONS
        .max(instructions(&old)?)
        .max(instructions(&new)?);
    if instructions(&Version::read(&content)?)? > room {
        return Err(
            "spec.syscalls: the conditions of both versions together may not fit in a filter"
                .into(),
        );
    }
    Ok(Audited {
        content,
        warnings: untried_architectures(&old, &new).into_iter().collect(),
    })
}

/// About how long its filter is. An error says that runtimes refuse its rules.
fn instructions(version: &Version) -> Result<usize, String> {
    let profile = checked(NAME, &version.spec, &mut Warnings::default());
    let profile = profile.map_err(|error| error.to_string())?;
    let entries: Vec<Entry> = profile.entries().collect();
    Ok(length::at_most(
        version.default,
        &version.spec.architectures,
        &entries,
    ))
}

fn combine<'a>(
    old: &'a Version,
    new: &'a Version,
    default: Outcome,
) -> Result<BTreeMap<&'a str, Rules>, String> {
    // No rule can pick out an architecture. A 32-bit program shows itself by the syscalls that only such programs have.
    let ends_32_bits = has_32_bits(old) && !has_32_bits(new);
    let is_ended = |syscall: &str| ends_32_bits && names::is_only_on_32_bits(syscall);

    // Under a default that denies, runc answers ENOSYS above the highest syscall of the file. So no name may be added.
    let mut syscalls: BTreeSet<&str> = old.named.keys().map(String::as_str).collect();
    if runs(old.default) {
        syscalls.extend(new.named.keys().map(String::as_str));
        syscalls.extend(names::all().filter(|syscall| is_ended(syscall)));
    }

    let mut combiner = Combiner::new(default, has_32_bits(old));
    let mut combined = BTreeMap::new();
    for syscall in syscalls {
        let enforced = old.rules(syscall);
        let tried = if is_ended(syscall) {
            Rules::always(Outcome::new(Action::KillProcess, None))
        } else {
            new.rules(syscall)
        };
        let rules = combiner.combine(&enforced, &tried);
        let rules = rules.map_err(|why| refusal(syscall, why))?;
        combined.insert(syscall, rules);
    }
    if old.spec.architectures.iter().copied().any(multiplexes) {
        for multiplexer in &MULTIPLEXERS {
            multiplexed::check(multiplexer.syscall, old, &mut combined, default)?;
        }
    }
    Ok(combined)
}

fn has_32_bits(version: &Version) -> bool {
    let mut architectures = version.spec.architectures.iter();
    architectures.any(|one| width_of(*one) == Width::Bits32)
}

fn untried_architectures(old: &Version, new: &Version) -> Option<String> {
    let is_dropped = |one: &&Architecture| {
        width_of(**one) == Width::Bits32 && !new.spec.architectures.contains(one)
    };
    let dropped = old.spec.architectures.iter().filter(is_dropped);
    let dropped: Vec<String> = dropped.map(ToString::to_string).collect();
    if dropped.is_empty() {
        return None;
    }
    Some(format!(
        "spec.architectures: once enforced, this version kills programs for {}, and status.wouldDeny shows only some of \
         their calls; list those architectures if you run 32-bit programs",
        dropped.join(", ")
    ))
}

/// The rules without conditions come first, so that those of the multiplexers take effect at once.
fn file_rules<'a>(combined: &'a BTreeMap<&str, Rules>, default: Outcome) -> Vec<FileRule<'a>> {
    let mut plain = BTreeMap::<Outcome, Vec<&str>>::new();
    let mut conditional = Vec::new();
    for (syscall, rules) in combined {
        // A name under a default that denies is kept even if runtimes skip it, for runc's ENOSYS.
        let is_needless = runs(default) && rules.otherwise == default;
        if rules.cases.is_empty() && !is_needless {
            plain.entry(rules.otherwise).or_default().push(syscall);
        }
        for case in &rules.cases {
            conditional.push(FileRule::new(vec![syscall], case.outcome, &case.when));
        }
    }
    let plain = plain
        .into_iter()
        .map(|(outcome, names)| FileRule::new(names, outcome, &[]));
    plain.chain(conditional).collect()
}

//! Turns a `SeccompProfile` and its bases into the file that container runtimes read.
//!
//! Runtimes hand the rules to libseccomp one by one, and the checks and the merge follow from what happens there:
//!
//! - A rule with the same outcome as the default action is skipped.
//! - A rule without arguments replaces every filtered rule for its syscall. Of two such rules, the first wins.
//! - A rule with two conditions on one argument becomes one rule for each condition.
//! - Two outcomes for the same conditions are an error, and the container does not start.
//!
//! [`libseccomp`] models the rest, for the tools that have to know the outcome of every call.

mod advice;
mod allow;
mod astray;
mod audited;
mod block;
mod builtin;
mod call;
mod ceiling;
mod chain;
mod convention;
mod cut;
mod diff;
mod enosys;
mod error;
mod file;
mod filter;
mod length;
mod libseccomp;
mod loaded;
mod machine;
mod merge;
mod named;
mod names;
mod overlap;
mod parse;
mod program;
mod refused;
mod rule;
mod runtimes;
mod space;
mod startup;
mod suggest;
mod unite;
mod ways;
mod words;

pub use berth_api::seccomp::RUNTIME_DEFAULT;
use berth_api::seccomp::{Action, SeccompProfileSpec};

pub use advice::advice;
pub use allow::AllowList;
pub use audited::{Audited, Logged, audited};
pub use builtin::{capabilities_that_widen, runtime_default};
pub use call::Call;
pub use convention::Convention;
pub use diff::diff;
pub use error::{Error, Fault};
pub use filter::Filter;
pub use machine::Machine;
pub use named::{NAMED_RULES, NamedRule};
pub use program::{Instruction, compile};
pub use startup::{NEEDS, Need, When};
pub use suggest::suggest;
pub use unite::unite;

use crate::message::Warnings;
pub use crate::{MAX_FILE_BYTES, Rendered};
use block::{Blocks, Replacement, Target};
use file::File;
use rule::{Entry, Outcome, Profile};
use space::Width;

/// Checks, merges and renders a profile. `chain` holds its name and spec, then its base's, and so on. It leaves out a
/// built-in base.
pub fn render(chain: &[(&str, &SeccompProfileSpec)], allow: &AllowList) -> Result<Rendered, Error> {
    let (&(name, spec), bases) = chain.split_first().ok_or(Error::NoProfile)?;
    let mut warnings = Warnings::default();

    let default = parse::settings(name, spec, &mut warnings)?;
    let own = checked(name, spec, &mut warnings)?;
    // A base has its own status for its warnings.
    let mut bases = bases
        .iter()
        .map(|&(name, spec)| checked(name, spec, &mut Warnings::default()))
        .collect::<Result<Vec<_>, _>>()?;
    let mut architectures = &spec.architectures;
    if let Some(builtin) = chain.iter().find_map(|(_, spec)| builtin::base_of(spec)) {
        parse::default_over_builtin(name, default, &mut warnings)?;
        bases.push(checked(RUNTIME_DEFAULT, builtin, &mut Warnings::default())?);
        if architectures.is_empty() {
            architectures = &builtin.architectures;
        }
    }
    let blocks = Blocks::of(chain)?;
    Blocks::of(&chain[1..])?.warn_of_overridden(&own, &mut warnings);

    let replacements;
    let is_as_written = bases.is_empty() && blocks.is_empty();
    let (mut entries, rules): (Vec<_>, _) = if is_as_written {
        (own.entries().collect(), file::as_written(&own))
    } else {
        let mut entries = merge::merge(&own, &bases, &mut warnings)?;
        let target = Target {
            name,
            default,
            has_32_bits: (architectures.iter()).any(|one| filter::width_of(*one) == Width::Bits32),
        };
        replacements = blocks.apply(&target, &mut entries)?;
        entries.extend(replacements.iter().map(Replacement::entry));
        entries.sort_by_key(|entry| entry.syscall);
        let rules = file::grouped(&entries);
        (entries, rules)
    };
    require_listener(name, spec, &entries)?;
    allow.judge(name, default.action, &entries)?;
    let content = File::new(spec, default, architectures, rules).encode(name)?;
    length::check(name, default, architectures, &entries, &mut warnings)?;
    if !is_as_written {
        // The order of the grouped rules.
        entries.sort_by_key(|entry| (entry.filter, entry.outcome));
    }
    refused::check(name, default, architectures, &entries)?;

    // Last, so that a run of misspelt names cannot crowd out what changes the filter.
    names::warn_of_unknown(&own, &mut warnings);
    Ok(Rendered {
        content,
        warnings: warnings.finish(),
    })
}

/// One profile's rules, if a runtime would load them.
fn checked<'a>(
    name: &'a str,
    spec: &'a SeccompProfileSpec,
    warnings: &mut Warnings,
) -> Result<Profile<'a>, Error> {
    parse::base(name, spec)?;
    let default = Outcome::new(spec.default_action, spec.default_errno_ret);
    let profile = Profile {
        name,
        default,
        rules: parse::rules(name, spec, warnings)?,
    };
    // This also bounds the memory that the later steps take.
    file::require_room(
        name,
        profile
            .rules
            .iter()
            .flat_map(|rule| rule.names)
            .map(String::as_str),
    )?;
    overlap::check(&profile, warnings)?;
    Ok(profile)
}

/// Judged after the merge, because notify rules are inherited and the listener is not.
fn require_listener(name: &str, spec: &SeccompProfileSpec, entries: &[Entry]) -> Result<(), Error> {
    match entries
        .iter()
        .find(|entry| entry.outcome.action == Action::Notify)
    {
        Some(entry) if file::present(spec.listener_path.as_ref()).is_none() => {
            let fault = Fault::NoListener {
                profile: entry.profile.into(),
                rule: entry.rule,
            };
            Err(Error::invalid(name, "spec.listenerPath", fault))
        }
        _ => Ok(()),
    }
}

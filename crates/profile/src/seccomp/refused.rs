//! Whether libseccomp takes the rules of a file, in the order that they have there.

use std::collections::BTreeMap;

use berth_api::seccomp::{Architecture, RUNTIME_DEFAULT};

use super::{
    Error, Fault,
    libseccomp::{Tree, Why},
    loaded::{Table, for_multiplexer},
    names,
    rule::{Condition, Entry, Outcome},
    space::Width,
};

/// The conditions that libseccomp gets, and the entry that they come from.
type Given<'a> = (&'a [Condition], &'a Entry<'a>);

/// Refuses only what libseccomp surely does. `entries` are in the order of the file of `profile`.
pub(super) fn check(
    profile: &str,
    default: Outcome,
    architectures: &[Architecture],
    entries: &[Entry],
) -> Result<(), Error> {
    let tables = Table::all_of(architectures.iter().copied());
    let multiplexes = tables.iter().any(|table| table.multiplexes);
    let mut own = BTreeMap::<&str, Vec<Given>>::new();
    let mut repeated = BTreeMap::<&str, Vec<(Vec<Condition>, &Entry)>>::new();
    for entry in entries.iter().filter(|it| !it.outcome.acts_like(default)) {
        let when = &*entry.filter.key;
        own.entry(entry.syscall).or_default().push((when, entry));
        if multiplexes && let Some((multiplexer, when)) = for_multiplexer(entry.syscall, when) {
            repeated.entry(multiplexer).or_default().push((when, entry));
        }
    }

    // Runtimes skip the names that libseccomp does not know.
    own.retain(|syscall, given| given.len() > 1 && names::known(syscall).is_some());
    for (syscall, given) in &own {
        for table in Table::of_each_width(&tables) {
            check_syscall(profile, syscall, given, table.width)?;
        }
    }
    for (multiplexer, given) in &repeated {
        let given: Vec<Given> = given.iter().map(|(when, it)| (&**when, *it)).collect();
        for table in tables.iter().filter(|table| table.multiplexes) {
            check_syscall(profile, multiplexer, &given, table.width)?;
        }
    }
    Ok(())
}

fn check_syscall(profile: &str, syscall: &str, given: &[Given], width: Width) -> Result<(), Error> {
    let rules = (given.iter()).map(|(when, entry)| (*when, entry.outcome.canonical()));
    let refusal = Tree::grow(rules, width).refusal;
    let Some(refusal) = refusal.filter(|refusal| refusal.is_sure) else {
        return Ok(());
    };
    let (_, entry) = given[refusal.at];
    let (name, multiplexer) = (entry.syscall.into(), syscall.into());
    let fault = match refusal.why {
        Why::Loop => Fault::Endless(name),
        Why::Conflict if entry.syscall != syscall => Fault::RepeatedClash { name, multiplexer },
        Why::Conflict if width == Width::Bits32 => Fault::ClashOn32Bits(name),
        Why::Conflict => Fault::Clash(name),
    };
    if entry.profile == RUNTIME_DEFAULT {
        return Err(Error::invalid(profile, "spec.syscalls", fault));
    }
    let field = format!("spec.syscalls[{}]", entry.rule);
    Err(Error::invalid(entry.profile, field, fault))
}

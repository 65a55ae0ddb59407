//! The smallest change to a profile that allows the calls which it has denied.

mod edit;
mod opened;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::seccomp::Action;

use super::{
    Call, Convention,
    chain::Chain,
    loaded::{Loaded, Rules, Table},
    rule::Outcome,
    words,
};
use crate::meaning::{Changed, Written};

/// The conventions in which each syscall was denied. `None` is the machine's own.
type Denials<'a> = BTreeMap<&'a str, Vec<Option<Convention>>>;

/// The smallest change to a profile's own spec that allows the denied calls, such as `mkdir` and `x86/mmap2`.
///
/// A warning names each call that stays denied, and all else that becomes allowed.
pub fn suggest(profile: &Written, denied: &BTreeSet<String>) -> Result<Changed, String> {
    let (mut spec, mut warnings) = (profile.spec.clone(), Vec::new());
    if denied.is_empty() {
        return Ok(Changed { spec, warnings });
    }
    let chain = Chain::read(profile)?;
    let rendered = chain.render()?;
    let old = Loaded::read(&rendered.content)?;

    let mut denials = Denials::new();
    for access in denied {
        let (convention, name) = Convention::split(access);
        if name.is_empty() || name.contains([' ', '/']) {
            let access = words::name(access);
            warnings.push(format!("a SeccompProfile has no field for {access}"));
        } else {
            denials.entry(name).or_default().push(convention);
        }
    }
    let wanted = needing_a_rule(&denials, &old, &mut warnings);
    let lacking = denials.values().flatten().flatten().copied();
    let lacking = lacking.filter(|convention| !old.covers(*convention));
    edit::add_architectures(&mut spec, &old, lacking);

    // An edit that a base or a block undoes is left out: it could even take away a filter that allows something.
    let has_base = chain.own().base_profile_name.is_some();
    let with_rules_for = |names: &BTreeSet<&str>| {
        let mut spec = spec.clone();
        edit::allow(
            &mut spec,
            names,
            old.default.action != Action::Allow || has_base,
        );
        spec
    };
    let trial = Chain::with_own(profile, &with_rules_for(&wanted))?;
    let effective = in_effect(wanted, &trial, &mut warnings)?;
    let spec = with_rules_for(&effective);

    let result = Chain::with_own(profile, &spec)?.render()?;
    let new = Loaded::read(&result.content)?;
    warnings.extend(opened::warnings(&old, &new, &denials, &effective));
    let caused = (result.warnings.into_iter()).filter(|it| !rendered.warnings.contains(it));
    warnings.extend(caused);
    Ok(Changed { spec, warnings })
}

fn table_of(convention: Option<Convention>) -> Table {
    convention.map_or(Table::NATIVE, |it| Table::of(it.architecture()))
}

/// A logged call counts as denied: that is how an audit reports one.
fn allows_all(rules: Rules) -> bool {
    rules.outcomes().all(|it| it.action == Action::Allow)
}

/// The syscalls whose rules are the cause of a denial.
fn needing_a_rule<'a>(
    denials: &Denials<'a>,
    old: &Loaded,
    warnings: &mut Vec<String>,
) -> BTreeSet<&'a str> {
    let mut wanted = BTreeSet::new();
    for (&name, conventions) in denials {
        for &convention in conventions {
            let rules = old.rules(name, table_of(convention));
            let is_covered = convention.is_none_or(|it| old.covers(it));
            let shown = words::name(name);
            if allows_all(rules) {
                if is_covered {
                    warnings.push(format!(
                        "the profile already allows {shown}, so an earlier version or another filter denied it"
                    ));
                }
            } else if is_covered || rules.outcomes().all(Outcome::blocks) {
                wanted.insert(name);
            } else {
                warnings.push(format!(
                    "{shown} was denied for its architecture, so its rules are kept, and some of its calls stay \
                     denied or logged; suggest again if it is still denied"
                ));
            }
        }
    }
    wanted
}

/// The syscalls whose new rule counts in the trial. Each call that stays denied, or may, gets a warning.
fn in_effect<'a>(
    mut wanted: BTreeSet<&'a str>,
    trial: &Chain,
    warnings: &mut Vec<String>,
) -> Result<BTreeSet<&'a str>, String> {
    let (blocked, unblocked) = (trial.load()?, trial.clone().without_blocks().load()?);
    let mut blockers = BTreeMap::<&str, BTreeSet<Call>>::new();
    for call in trial.blocks() {
        for way in call.ways() {
            blockers.entry(way.syscall).or_default().insert(call);
        }
    }
    wanted.retain(|name| {
        let shown = words::name(name);
        let is_filtered = !allows_all(unblocked.rules(name, Table::NATIVE));
        if is_filtered {
            warnings.push(format!(
                "{shown} stays denied for the arguments that a base's filter denies, since a rule without args is left \
                 out beside one with args; add a rule with the args that the program needs, or change the base"
            ));
        }
        let is_closed = (blocked.rules(name, Table::NATIVE).outcomes()).all(Outcome::blocks);
        if let Some(calls) = blockers.get(name) {
            warnings.push(stays_blocked(name, calls, is_closed));
        }
        !is_filtered && !is_closed
    });
    Ok(wanted)
}

fn stays_blocked(name: &str, by: &BTreeSet<Call>, is_closed: bool) -> String {
    let calls: Vec<String> = by.iter().map(ToString::to_string).collect();
    let blocks = if calls == [name] {
        "it".into()
    } else {
        calls.join(" and ")
    };
    let part = if is_closed { "" } else { " for some arguments" };
    format!("{name} stays denied{part} until you remove {blocks} from spec.block")
}

//! Who has to wait, now and after the next boot.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use berth_api::{
    ProfileFile,
    prerequisite::{Progress, Terms},
};
use berth_nri::{Hold, Orders, Pods, daemon_set_key};

use super::{
    NriOptions,
    confirm::Latest,
    facts::{Confirmation, Facts},
};

/// The id of the hold that lasts from a boot until the agent has checked the profiles.
const BOOT: &str = "boot";

pub(super) struct Plan {
    pub now: Orders,
    pub next_boot: Orders,
}

/// `None` while too little is known. The `earlier` orders then stay in force.
pub(super) fn plan(
    facts: &Facts,
    options: &NriOptions,
    earlier: &Orders,
    now: Duration,
) -> Option<Plan> {
    let mut orders = Orders {
        namespace: options.namespace.clone(),
        hold_control_plane: options.hold_control_plane,
        ..Orders::default()
    };
    let mut after_boot = Vec::new();
    for (name, record) in facts.records()? {
        let Some(terms) = &record.terms else {
            continue;
        };
        let awaited = terms.daemon_sets.iter();
        orders
            .awaited
            .extend(awaited.map(|set| daemon_set_key(&set.namespace, &set.name)));
        let hold = for_rule(facts, name, terms);
        if record.state == Progress::Waiting || record.boot != facts.boot_id {
            orders.holds.push(hold.clone());
        }
        after_boot.push(hold);
    }
    after_boot.extend(until_the_agent_runs(facts, options));
    let next_boot = Orders {
        holds: after_boot,
        ..orders.clone()
    };
    orders.holds.extend(for_files_behind(facts, options));
    orders.holds.extend(for_new_pods(facts, options));
    for hold in &mut orders.holds {
        hold.since = began(&hold.id, earlier).unwrap_or(now);
    }
    Some(Plan {
        now: orders,
        next_boot,
    })
}

/// A hold keeps its clock. One that takes over from the hold of the boot takes that clock too.
fn began(id: &str, earlier: &Orders) -> Option<Duration> {
    let find = |id: &str| earlier.holds.iter().find(|hold| hold.id == id);
    find(id).or_else(|| find(BOOT)).map(|hold| hold.since)
}

fn for_rule(facts: &Facts, name: &str, terms: &Terms) -> Hold {
    let tolerant = facts
        .pods()
        .filter(|pod| pod.placement.tolerates(&terms.taint));
    let pods = if terms.taint.effect == "PreferNoSchedule" {
        // That taint keeps no pod out.
        Pods::Only(BTreeSet::new())
    } else {
        Pods::AllBut(tolerant.map(|pod| pod.key.clone()).collect())
    };
    Hold {
        id: format!("prerequisite/{name}"),
        until: format!(
            "its node meets Prerequisite {name}, which asks for {}",
            terms.asks_for
        ),
        pods,
        since: Duration::ZERO,
        max_hold: terms.max_hold.map(jiff::SignedDuration::unsigned_abs),
    }
}

/// A profile may have been edited while the node was off. Pods that may go to a closed node are not held for that,
/// since the agent may need them in order to reach the API server.
fn until_the_agent_runs(facts: &Facts, options: &NriOptions) -> Option<Hold> {
    if !facts.has_profiles() {
        return None;
    }
    let free = facts
        .pods()
        .filter(|pod| pod.needs.is_empty() || pod.tolerates_closed_nodes);
    Some(Hold {
        id: BOOT.into(),
        until: "Berth's agent has checked the node's profiles after this boot".into(),
        pods: Pods::AllBut(free.map(|pod| pod.key.clone()).collect()),
        since: Duration::ZERO,
        max_hold: options.max_hold,
    })
}

fn for_files_behind(facts: &Facts, options: &NriOptions) -> Vec<Hold> {
    let mut users: BTreeMap<&ProfileFile, BTreeSet<String>> = BTreeMap::new();
    for pod in facts.pods() {
        for file in pod.needs.iter().filter(|file| facts.is_behind(file)) {
            users.entry(file).or_default().insert(pod.uid.clone());
        }
    }
    let hold = |(file, pods): (&ProfileFile, BTreeSet<String>)| Hold {
        id: format!("profile/{file}"),
        until: format!("its node has the latest version of {file}"),
        pods: Pods::Only(pods),
        since: Duration::ZERO,
        max_hold: options.max_hold,
    };
    users.into_iter().map(hold).collect()
}

fn for_new_pods(facts: &Facts, options: &NriOptions) -> Vec<Hold> {
    let mut holds = Vec::new();
    for ((uid, file), confirmation) in &facts.confirmations {
        let Confirmation::Open { latest, .. } = confirmation else {
            continue;
        };
        let until = match latest {
            Some(Latest::Unpublished) => {
                format!("Berth's controller has published the latest edit of {file}")
            }
            Some(Latest::Unknown) | None => {
                format!("Berth's agent has learnt the latest version of {file}")
            }
            Some(_) => format!("its node has the latest version of {file}"),
        };
        holds.push(Hold {
            id: format!("pod/{uid}/{file}"),
            until,
            pods: Pods::Only([uid.clone()].into()),
            since: Duration::ZERO,
            max_hold: options.max_hold,
        });
    }
    holds
}

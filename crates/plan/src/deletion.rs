//! Letting go of profiles and files. Nothing here looks at a node, so no node can hold it up.

use berth_api::names;
use jiff::Timestamp;

use crate::{Check, Effect, Entry, Plan, World, Write, usage::Usage};

pub(crate) fn plan(world: &World, now: Timestamp) -> Plan {
    let usage = Usage::of(world, now);
    let leaving = |entry: &&Entry| {
        entry.profile.deleted.is_some() && entry.profile.is_protected() && !usage.is_held(entry)
    };
    let releases = world.catalog.entries().filter(leaving).map(|entry| {
        // The profile's own pods hold it, and so do those of the profiles built on it.
        let built_on_it = |other: &&Entry| other.chain.iter().any(|(name, _)| name == entry.name());
        let holders = world
            .catalog
            .entries()
            .filter(built_on_it)
            .filter(|other| world.catalog.owns_file(other));
        let check = Check::Unused {
            files: holders.map(|other| other.file.clone()).collect(),
            by_gated: true,
        };
        Effect {
            check,
            ..Effect::new(&entry.profile.id, Write::Release(without_finalizer(entry)))
        }
    });
    // A file follows its pods rather than its profile. It thus stays, and reaches new nodes, even if the profile was
    // disabled, or got away because its finalizer was refused or removed by hand.
    let withdrawals = world.published.values().filter_map(|published| {
        let file = published.file.as_ref()?;
        let wanted = world
            .catalog
            .owner(file)
            .is_some_and(|entry| usage.wants_file(entry));
        let check = Check::Unused {
            files: vec![file.clone()],
            by_gated: false,
        };
        (!wanted && !usage.is_needed(file)).then(|| Effect {
            check,
            ..Effect::new(&published.id, Write::Withdraw)
        })
    });
    Plan {
        effects: releases.chain(withdrawals).collect(),
        wake: usage.next_deadline,
    }
}

pub(crate) fn without_finalizer(entry: &Entry) -> Vec<String> {
    entry
        .profile
        .finalizers
        .iter()
        .filter(|finalizer| *finalizer != names::FINALIZER)
        .cloned()
        .collect()
}

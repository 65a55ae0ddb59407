//! Recording a repair before it starts, so that a replacement which is missed again starts no loop.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::names;
use berth_index::{Identity, Index, Source};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::misses::Missed;
use crate::effect::{Decision, Effect, Write};

/// How long an entry outlasts the last missed pod of its owner.
const LINGER: SignedDuration = SignedDuration::from_mins(10);

pub(crate) fn reconcile(index: &Index) -> Decision {
    Decision {
        effect: wanted(index),
        objects_visited: index.pods().survey().lacking().len(),
        ..Decision::default()
    }
}

fn wanted(index: &Index) -> Option<Effect> {
    let mut added = BTreeMap::<String, Timestamp>::new();
    let mut in_use = BTreeSet::new();
    for missed in Missed::all(index) {
        in_use.extend(missed.ledger_entries());
        if let Ok(warrant) = missed.warrant(index)
            && !warrant.is_recorded
        {
            let created = missed.pod.id.created;
            let newest = added.entry(warrant.entry).or_insert(created);
            *newest = created.max(*newest);
        }
    }

    let stored = index.rules().ledger();
    let before = stored
        .map(|ledger| ledger.entries.clone())
        .unwrap_or_default();
    let mut entries = before.clone();
    let mut debounce = SignedDuration::ZERO;
    if added.is_empty() {
        entries.retain(|entry, _| in_use.contains(entry));
        debounce = LINGER;
    }
    entries.extend(added);
    if entries == before {
        return None;
    }
    let target = match stored {
        Some(ledger) => ledger.id.clone(),
        None => Identity::absent(index.settings().own(names::LEDGER)),
    };
    Some(Effect {
        debounce,
        ..Effect::new(
            Source::Ledger,
            &target,
            Write::Put(json!({"data": entries})),
        )
    })
}

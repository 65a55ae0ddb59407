//! A file follows its pods rather than its profile. It thus stays, and reaches new nodes, even if the profile was
//! disabled, or got away because its finalizer was refused or removed by hand.

use berth_index::{Index, Source};
use jiff::Timestamp;

use super::usage;
use crate::{
    effect::{Decision, Effect, Write},
    precondition::Precondition,
};

pub(crate) fn reconcile(index: &Index, name: &str, now: Timestamp) -> Decision {
    let Some(published) = index.published().get(name) else {
        return Decision::default();
    };
    let (file, users) = (&published.file, index.pods().usage());
    let catalog = index.catalog();
    let is_wanted = catalog.owner(file).is_some_and(|entry| {
        // A last good version that is over the ceiling stays only for the pods that already have it.
        let is_of_use = catalog.version(entry).is_ok() || catalog.over_ceiling(published).is_none();
        is_of_use && usage::wants_file(index, entry, now)
    });
    let effect = if !is_wanted && !users.may_be_opened(file, catalog.namespace_of(file), now) {
        Some(Effect {
            precondition: Precondition::unused(index, [file], false),
            ..Effect::new(Source::Published, &published.id, Write::Delete)
        })
    } else if published.may_be_withdrawn {
        // A withdrawal that was called off changes nothing that a watch would report.
        Some(Effect::new(
            Source::Published,
            &published.id,
            Write::ConfirmPresent,
        ))
    } else {
        None
    };
    Decision::from(effect).waking(users.next_deadline(file, now))
}

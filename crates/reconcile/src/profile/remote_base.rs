//! Base profiles in registries. The leader copies each into a disabled `SeccompProfile`, and all else reads that copy.

use berth_api::Kind;
use berth_index::{Identity, Index, Name, Source};
use jiff::SignedDuration;

use crate::effect::{Effect, Write};

/// How soon a pull that failed is tried again, at the latest.
const RETRY: SignedDuration = SignedDuration::from_secs(30);

pub(crate) fn reconcile(index: &Index, name: &Name) -> Option<Effect> {
    let refresh = index.settings().base_refresh?;
    let (catalog, source) = (index.catalog(), Source::Profiles(Kind::Seccomp));
    let stored = catalog.get(name).map(|entry| &entry.profile);
    let copy = stored.filter(|copy| copy.deleted.is_none());
    let Some(base) = catalog.remote_base(name) else {
        let own_copy = copy.filter(|copy| copy.is_pulled)?;
        return Some(Effect::new(source, &own_copy.id, Write::Delete));
    };
    // With the UID in the target, a copy that was deleted by hand is pulled again at once.
    let target = Identity {
        uid: stored.map(|copy| copy.id.uid.clone()).unwrap_or_default(),
        ..Identity::absent(name.clone())
    };
    let pause = if catalog.has_pull_error(name) {
        refresh.min(RETRY)
    } else {
        refresh
    };
    Some(Effect {
        repeat_after: Some(pause),
        ..Effect::new(source, &target, Write::Pull(base.into()))
    })
}

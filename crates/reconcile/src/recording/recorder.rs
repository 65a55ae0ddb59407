//! The profiles that recorded containers run under. They deny nothing, so each exists only while a recording needs it.

use berth_api::{names, recording::Method};
use berth_index::{Identity, Index, Source, rules::RecordingRule};
use berth_profile::{Spec, import::resource};

use crate::effect::{Effect, Write};

pub(crate) fn reconcile(index: &Index, method: Method) -> Option<Effect> {
    let kind = method.kind();
    if !index.settings().recording || !index.catalog().policy().is_on(kind.module()) {
        return None;
    }
    let needs_it = |rule: &RecordingRule| {
        rule.spec.as_ref().is_ok_and(|spec| spec.method == method)
            && index
                .rules()
                .namespace_has(rule.id.namespace(), names::RECORDING_LABEL)
    };
    let is_needed = index.rules().recordings().values().any(needs_it);
    let (source, key) = (Source::Profiles(kind), kind.key(method.profile()));
    match index.catalog().get(&key) {
        None if is_needed => {
            let profile = resource(kind, method.profile(), &method.spec());
            Some(Effect::new(
                source,
                &Identity::absent(key),
                Write::Put(profile),
            ))
        }
        // It is from another release, or was edited.
        Some(entry)
            if is_needed && entry.profile.spec().ok() != Spec::read(kind, &method.spec()).ok() =>
        {
            let mut profile = resource(kind, method.profile(), &method.spec());
            profile["metadata"]["finalizers"] = entry.profile.finalizers.clone().into();
            Some(Effect::new(source, &entry.profile.id, Write::Put(profile)))
        }
        // Its finalizer keeps it for the pods that still use it.
        Some(entry) if !is_needed && entry.profile.deleted.is_none() => {
            Some(Effect::new(source, &entry.profile.id, Write::Delete))
        }
        _ => None,
    }
}

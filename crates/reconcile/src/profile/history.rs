//! Adding each version that the nodes are sent to its profile's history. Nothing else waits for this.

use berth_api::{
    Kind,
    history::{PastVersion, Summary},
    names,
    recording::Method as RecordingMethod,
};
use berth_index::{
    Identity, Index, Source,
    profiles::{Change, Entry, Published},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    effect::{Effect, Write},
    request::{Method, Request},
};

/// `name` is that of the history, and of the `ResolvedProfile`.
pub(crate) fn reconcile(index: &Index, name: &str) -> Option<Effect> {
    let (entry, published) = version_to_keep(index, name)?;
    let effect = |target: &Identity, write| Some(Effect::new(Source::Histories, target, write));
    let Some(history) = index.history(name) else {
        return effect(&Identity::absent(name), Write::AddVersion);
    };
    let is_its_own = history.owner.as_ref() == Some(&entry.profile.id.uid);
    match &history.summary {
        Some(summary) if is_its_own && summary.digest == published.digest => None,
        Some(_) if is_its_own => effect(&history.id, Write::AddVersion),
        // It is of an earlier profile with that name, or it is not known what it holds.
        _ => effect(&history.id, Write::Delete),
    }
}

/// The published version, while the profile's spec is the one that it came from. That of an invalid or a withheld edit
/// is not.
fn version_to_keep<'a>(index: &'a Index, name: &str) -> Option<(&'a Entry, &'a Published)> {
    let published = index.published().get(name)?;
    let entry = index.catalog().owner(&published.file)?;
    let version = index.catalog().version(entry).ok()?;
    // The garbage collector would take the history of a profile that is being deleted, again and again.
    let is_passing = entry.profile.deleted.is_some() || RecordingMethod::of(&entry.file).is_some();
    (version.digest == published.digest && !is_passing).then_some((entry, published))
}

/// The request of [`Write::AddVersion`]. A merge patch adds the new version and drops the oldest, and needs no other.
pub(crate) fn addition(index: &Index, target: &Identity, now: Timestamp) -> Option<Request> {
    let (entry, published) = version_to_keep(index, &target.key)?;
    let spec = entry.profile.spec_json()?;
    let earlier = index.history(&target.key);
    let earlier = earlier.and_then(|history| history.summary.clone());
    let bases = entry.bases().map(|base| Kind::split(base).1.into());
    let version = PastVersion {
        time: match published.change {
            // The profile may be much older than its history.
            Some(Change::At(changed)) if earlier.is_none() => changed,
            Some(Change::Never) if earlier.is_none() => published.id.created,
            _ => Timestamp::from_second(now.as_second()).unwrap_or(now),
        },
        digest: published.digest,
        content_digest: published.content_digest,
        audited: published.is_audited(),
        bases: bases.collect(),
        spec: serde_json::from_str(spec).ok()?,
    };
    let earlier: Summary = earlier.unwrap_or_default();
    let (summary, dropped) = earlier.adding(published.digest, spec.len());

    let mut body = json!({
        "metadata": {"annotations": {names::VERSIONS_ANNOTATION: json!(summary).to_string()}},
        "spec": {"versions": {summary.number.to_string(): version}},
    });
    if target.version.is_empty() {
        body["metadata"]["ownerReferences"] = json!([owner_reference(entry)]);
        return Some(Request::put(Source::Histories, target, body));
    }
    for number in dropped {
        body["spec"]["versions"][number.to_string()] = Value::Null;
    }
    body["metadata"]["resourceVersion"] = target.version.as_str().into();
    Some(Request {
        method: Method::MergePatch,
        path: Source::Histories.path_of(&target.key),
        body,
    })
}

fn owner_reference(entry: &Entry) -> Value {
    let (kind, name) = Kind::split(entry.name());
    let (api_version, kind) = Source::Profiles(kind).api();
    json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": entry.profile.id.uid})
}

//! One `SecurityProfileNodeStatus` for each profile and node, which is why this is off by default.

use berth_api::{Digest, Kind, Phase, names};
use berth_index::{Identity, Index, Name, Source, nodes::Member, profiles::Entry};
use serde_json::{Value, json};

use crate::effect::{Effect, Write};

pub(crate) fn reconcile(index: &Index, profile: &Name, node: &Name) -> Option<Effect> {
    let stored = index.rules().node_statuses_about(profile, node);
    let delete = |id: &Identity| Effect::new(Source::NodeStatuses, id, Write::Delete);
    let Some((entry, member)) = subject(index, profile, node) else {
        return Some(delete(&stored.first()?.id));
    };
    let state = state(index, entry, &member);
    let target = match stored[..] {
        [] => Identity::absent(free_name(index, entry, &member)),
        [only] if json!(state) == only.state => return None,
        [only] => only.id.clone(),
        [_, spare, ..] => return Some(delete(&spare.id)),
    };
    let write = Write::Put(object(entry, &member, state));
    Some(Effect::new(Source::NodeStatuses, &target, write))
}

fn subject<'a>(index: &'a Index, profile: &str, node: &str) -> Option<(&'a Entry, Member<'a>)> {
    let (entry, member) = (index.catalog().get(profile)?, index.nodes().get(node)?);
    let can_have_it = member.cohort.has_reported() && member.cohort.supports(entry.file.module());
    (index.settings().mirror && can_have_it).then_some((entry, member))
}

fn state(index: &Index, entry: &Entry, member: &Member<'_>) -> Phase {
    let status = &entry.profile.status;
    let published = index.published().of(&entry.file);
    let version = published.filter(|version| status.digest == Some(version.digest));
    match status.status {
        Some(phase @ (Phase::Terminating | Phase::Disabled)) => phase,
        _ if member.cohort.error(&entry.file).is_some() => Phase::Error,
        _ if version.is_some_and(|one| member.cohort.has(index.published(), one)) => {
            Phase::Installed
        }
        Some(Phase::Error) => Phase::Error,
        _ => Phase::Pending,
    }
}

/// The usual name, unless that is too long or another pair of a profile and a node has it.
fn free_name(index: &Index, entry: &Entry, member: &Member<'_>) -> String {
    let (_, profile) = Kind::split(entry.name());
    let usual = format!("{profile}-{}", member.name());
    if usual.len() <= 253 && !index.rules().node_statuses().contains_key(usual.as_str()) {
        return usual;
    }
    let pair = Digest::of([entry.name().as_bytes(), member.name().as_bytes()]);
    format!("{}-{pair}", label(profile))
}

/// A label's value holds 63 characters.
fn label(text: &str) -> String {
    if text.len() < 63 {
        return text.into();
    }
    let start = text[..45].trim_end_matches(['.', '-']);
    format!("{start}-{}", Digest::of([text]))
}

fn object(entry: &Entry, member: &Member<'_>, state: Phase) -> Value {
    let (kind, profile) = Kind::split(entry.name());
    let labels = json!({
        names::MIRROR_LABEL: "true",
        "spo.x-k8s.io/profile-id": label(&format!("{kind}-{profile}")),
        "spo.x-k8s.io/node-name": label(member.name()),
        "spo.x-k8s.io/profile-kind": kind.name(),
        "spo.x-k8s.io/profile-state": state,
    });
    let (api_version, _) = Source::Profiles(kind).api();
    let owner = json!({"apiVersion": api_version, "kind": kind.name(), "name": profile, "uid": entry.profile.id.uid});
    json!({
        "metadata": {"labels": labels, "ownerReferences": [owner]},
        "spec": {"nodeName": member.name()},
        "status": {"status": state},
    })
}

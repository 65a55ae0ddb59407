//! What users of the Security Profiles Operator script against: its settings object, and a status for each node.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{Condition, Digest, Kind, Module, Phase, names, spo};
use berth_mutate::{covers, items, text};
use berth_profile::{Policy, import::daemon_fields};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Effect, Entry, Memory, World, Write, condition::Finding, facts::Identity, fleet::Member,
};

/// An object that is kept as JSON.
#[derive(Clone, Debug, PartialEq)]
pub struct Plain {
    /// Which one.
    pub id: Identity,
    /// Its generation.
    pub generation: i64,
    /// Its `spec` and `status`.
    pub body: Value,
}

/// The fields of a `spod` that ask for something else than Berth does, each with the fix.
#[expect(clippy::too_many_lines, reason = "one arm for each field")]
pub fn unsupported(spec: &Value, policy: &Policy, recording: bool) -> Vec<String> {
    let judge = |(field, value): (String, Value)| {
        let words: BTreeSet<String> = items(&value).iter().map(|word| text(word).into()).collect();
        let is_blank = [
            json!(null),
            json!(false),
            json!(0),
            json!(""),
            json!([]),
            json!({}),
        ]
        .contains(&value);
        let (limits, last) = (
            &policy.selinux,
            field.rsplit('.').next().unwrap_or_default(),
        );
        let list = |suffix| {
            [
                ("Types", &limits.types),
                ("Classes", &limits.classes),
                ("Permissions", &limits.permissions),
            ]
            .into_iter()
            .find(|(name, _)| *name == suffix)
        };
        let (honoured, chart) = match field.trim_start_matches("spec.") {
            "selinux.enableRawSelinuxProfiles" => (value == true, String::new()),
            _ if is_blank => return None,
            "enableAppArmor" => (policy.is_on(Module::AppArmor), "apparmor.enabled".into()),
            "selinux.enable" => (policy.is_on(Module::Selinux), "selinux.enabled".into()),
            "security.allowedSyscalls" => (
                words == policy.seccomp.syscalls,
                "seccomp.allowedSyscalls".into(),
            ),
            "security.allowedSeccompActions" => (
                words
                    == policy
                        .seccomp
                        .actions
                        .iter()
                        .map(ToString::to_string)
                        .collect(),
                "seccomp.allowedActions".into(),
            ),
            "selinux.options.allowedSystemProfiles" => (
                words
                    .iter()
                    .chain([&"container".into()])
                    .collect::<BTreeSet<_>>()
                    == limits.templates.iter().collect(),
                format!("selinux.{last}"),
            ),
            other if other.starts_with("selinux.options.") => {
                let denied = last
                    .strip_prefix("denied")
                    .and_then(list)
                    .is_some_and(|(_, set)| words.is_subset(set));
                (
                    denied
                        || last
                            .strip_prefix("allowed")
                            .and_then(list)
                            .is_some_and(|(_, set)| words.is_disjoint(set)),
                    format!("selinux.{last}"),
                )
            }
            "selinux.typeTag" => (value == "spc_t", String::new()),
            "scheduling.priorityClassName" => (
                value == "system-node-critical",
                "agent.priorityClassName".into(),
            ),
            "scheduling.tolerations" | "scheduling.affinity" => (false, format!("agent.{last}")),
            "daemonResourceRequirements" => (false, "agent.resources".into()),
            "imagePullSecrets" => (false, "imagePullSecrets".into()),
            "verbosity" => (false, "logLevel".into()),
            "security.allowedIdentityRegexp" | "security.allowedOidcIssuerRegexp" => {
                (value == ".*", "oci.identities".into())
            }
            "security.disableOciArtifactSignatureVerification" => {
                (false, "oci.insecureSkipSignatures".into())
            }
            "enricher.enableBpfRecorder" => (recording, "recording.enabled".into()),
            "enricher.enableLogEnricher" | "enricher.enableJsonEnricher" => {
                (false, "denials.enabled".into())
            }
            "enricher.logEnricherFilters" | "enricher.jsonEnricherFilters" => {
                (false, "denials.filters".into())
            }
            other if other.starts_with("enricher.jsonEnricherOptions") => {
                (false, "denials.file".into())
            }
            // Berth is always like this.
            "enableMemoryOptimization" | "enableInsecureMetricsAccess" => (true, String::new()),
            _ => (false, String::new()),
        };
        let fix = if chart.is_empty() {
            "Berth has nothing like it; remove it".into()
        } else {
            format!("it has no effect here; set the chart value {chart}")
        };
        (!honoured).then(|| format!("{field}: {fix}"))
    };
    daemon_fields(spec).into_iter().filter_map(judge).collect()
}

pub(super) fn plan(world: &World, now: Timestamp) -> impl Iterator<Item = Effect> {
    let statuses = world.daemons.values().filter_map(move |daemon| {
        let (unsupported, old) = (
            unsupported(
                &daemon.body["spec"],
                world.catalog.policy(),
                world.settings.recording,
            ),
            &daemon.body["status"],
        );
        let (state, finding) = match unsupported.first() {
            None => (
                "Running",
                Finding::yes("Available", "Berth does all that the spec asks."),
            ),
            Some(first) => (
                "Error",
                Finding::no(
                    "Unsupported",
                    format!("{first}. status.unsupported lists every such field."),
                ),
            ),
        };
        let conditions: Vec<Condition> =
            serde_json::from_value(old["conditions"].clone()).unwrap_or_default();
        let ready = finding.condition(Condition::READY, &conditions, daemon.generation, now);
        let status = json!({"state": state, "unsupported": unsupported, "conditions": [ready]});
        (status != *old).then(|| Effect::new(&daemon.id, Write::Daemon(status)))
    });
    statuses.chain(if world.settings.mirror {
        mirror(world)
    } else {
        Vec::new()
    })
}

/// A label's value holds 63 characters.
fn label(text: &str) -> String {
    if text.len() < 63 {
        text.into()
    } else {
        format!(
            "{}-{}",
            text[..45].trim_end_matches(['.', '-']),
            Digest::of([text])
        )
    }
}

fn state(entry: &Entry, member: &Member<'_>) -> Phase {
    match entry.profile.status.status {
        Some(phase @ (Phase::Terminating | Phase::Disabled)) => phase,
        _ if member.error(&entry.file).is_some() => Phase::Error,
        _ if entry
            .profile
            .status
            .digest
            .is_some_and(|digest| member.has(digest)) =>
        {
            Phase::Installed
        }
        Some(Phase::Error) => Phase::Error,
        _ => Phase::Pending,
    }
}

/// One object for each profile and node, which is why this is off by default.
fn mirror(world: &World) -> Vec<Effect> {
    let (memory, mut wanted) = (Memory::default(), BTreeMap::new());
    for entry in world.catalog.entries() {
        let (kind, profile) = Kind::split(entry.name());
        for member in Member::all(world, &memory)
            .filter(|member| member.report.is_some() && member.supports(kind.module()))
        {
            let plain = Some(format!("{profile}-{}", member.name()))
                .filter(|name| name.len() <= 253 && !wanted.contains_key(name));
            let name = plain.unwrap_or_else(|| {
                format!(
                    "{}-{}",
                    label(profile),
                    Digest::of([entry.name(), member.name()])
                )
            });
            wanted.insert(name, (entry, member));
        }
    }
    let unwanted = world
        .node_statuses
        .values()
        .filter(|stored| !wanted.contains_key(&stored.id.key));
    let mut effects: Vec<Effect> = unwanted
        .map(|stored| Effect::new(&stored.id, Write::Mirror(None)))
        .collect();
    for (name, (entry, member)) in wanted {
        let ((kind, profile), state) = (Kind::split(entry.name()), state(entry, &member));
        let mut object = json!({"spec": {"nodeName": member.name()}, "status": {"status": state}});
        let stored = world.node_statuses.get(&name);
        if stored.is_some_and(|stored| covers(&stored.body, &object)) {
            continue;
        }
        let labels = json!({
            names::MIRROR_LABEL: "true",
            "spo.x-k8s.io/profile-id": label(&format!("{kind}-{profile}")),
            "spo.x-k8s.io/node-name": label(member.name()),
            "spo.x-k8s.io/profile-kind": kind.name(),
            "spo.x-k8s.io/profile-state": state,
        });
        let version = format!("{}/v1", spo::GROUP);
        let owner = json!({"apiVersion": version, "kind": kind.name(), "name": profile, "uid": entry.profile.id.uid});
        (object["apiVersion"], object["kind"]) = (version.into(), spo::NODE_STATUS.into());
        object["metadata"] = json!({"name": name, "labels": labels, "ownerReferences": [owner]});
        let target = stored.map_or_else(
            || Identity {
                key: name,
                ..Identity::default()
            },
            |stored| stored.id.clone(),
        );
        effects.push(Effect::new(&target, Write::Mirror(Some(object))));
    }
    effects
}

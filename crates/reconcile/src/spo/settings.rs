//! The status of a `spod`, which says whether Berth does what its spec asks.

use std::collections::BTreeSet;

use berth_api::{Condition, Module};
use berth_index::{Index, Source};
use berth_mutate::{items, text};
use berth_profile::{Policy, import::daemon_fields};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{condition::Finding, effect::Effect};

pub(crate) fn reconcile(index: &Index, name: &str, now: Timestamp) -> Option<Effect> {
    let spod = index.rules().spods().get(name)?;
    let unsupported = unsupported(
        &spod.spec,
        index.catalog().policy(),
        index.settings().recording,
    );
    let (state, finding) = match unsupported.first() {
        None => (
            "Running",
            Finding::yes("Available", "Berth does all that the spec asks."),
        ),
        Some(first) => {
            let message = format!("{first}. status.unsupported lists every such field.");
            ("Error", Finding::no("Unsupported", message))
        }
    };
    let old = Vec::<Condition>::deserialize(&spod.status["conditions"]).unwrap_or_default();
    let ready = finding.condition(Condition::READY, &old, spod.generation, now);
    let status = json!({"state": state, "unsupported": unsupported, "conditions": [ready]});
    (status != spod.status).then(|| Effect::status(Source::Spods, &spod.id, &status))
}

/// The fields of a `spod` that ask for something else than Berth does, each with the fix.
pub fn unsupported(spec: &Value, policy: &Policy, recording: bool) -> Vec<String> {
    let mut fixes = Vec::new();
    for (path, value) in daemon_fields(spec) {
        let field = path.trim_start_matches("spec.");
        if is_honoured(field, &value, policy, recording) {
            continue;
        }
        fixes.push(match chart_value(field) {
            Some(chart) => format!("{path}: it has no effect here; set the chart value {chart}"),
            None => format!("{path}: Berth has nothing like it; remove it"),
        });
    }
    fixes
}

fn is_honoured(field: &str, value: &Value, policy: &Policy, recording: bool) -> bool {
    let blanks = [
        json!(null),
        json!(false),
        json!(0),
        json!(""),
        json!([]),
        json!({}),
    ];
    let words: BTreeSet<String> = items(value).iter().map(|word| text(word).into()).collect();
    match field {
        "selinux.enableRawSelinuxProfiles" => value == true,
        _ if blanks.contains(value) => true,
        "enableAppArmor" => policy.is_on(Module::AppArmor),
        "selinux.enable" => policy.is_on(Module::Selinux),
        "security.allowedSyscalls" => words == policy.seccomp.syscalls,
        "security.allowedSeccompActions" => {
            words
                == policy
                    .seccomp
                    .actions
                    .iter()
                    .map(ToString::to_string)
                    .collect()
        }
        "selinux.typeTag" => value == "spc_t",
        "scheduling.priorityClassName" => value == "system-node-critical",
        "security.allowedIdentityRegexp" | "security.allowedOidcIssuerRegexp" => value == ".*",
        "enricher.enableBpfRecorder" => recording,
        // Berth is always like this.
        "enableMemoryOptimization" | "enableInsecureMetricsAccess" => true,
        _ => {
            let option = field.strip_prefix("selinux.options.");
            option.is_some_and(|option| is_selinux_option_honoured(option, words, policy))
        }
    }
}

fn is_selinux_option_honoured(option: &str, mut words: BTreeSet<String>, policy: &Policy) -> bool {
    let limits = &policy.selinux;
    match option {
        "allowedSystemProfiles" => {
            words.insert("container".into());
            words == limits.templates.iter().cloned().collect()
        }
        "deniedTypes" => words.is_subset(&limits.types),
        "deniedClasses" => words.is_subset(&limits.classes),
        "deniedPermissions" => words.is_subset(&limits.permissions),
        "allowedTypes" => words.is_disjoint(&limits.types),
        "allowedClasses" => words.is_disjoint(&limits.classes),
        "allowedPermissions" => words.is_disjoint(&limits.permissions),
        _ => false,
    }
}

/// The chart value that does the work of a field.
fn chart_value(field: &str) -> Option<String> {
    if let Some(option) = field.strip_prefix("selinux.options.") {
        return Some(format!("selinux.{option}"));
    }
    let value = match field {
        "enableAppArmor" => "apparmor.enabled",
        "selinux.enable" => "selinux.enabled",
        "security.allowedSyscalls" => "seccomp.allowedSyscalls",
        "security.allowedSeccompActions" => "seccomp.allowedActions",
        "scheduling.priorityClassName" => "agent.priorityClassName",
        "scheduling.tolerations" => "agent.tolerations",
        "scheduling.affinity" => "agent.affinity",
        "daemonResourceRequirements" => "agent.resources",
        "imagePullSecrets" => "imagePullSecrets",
        "verbosity" => "logLevel",
        "security.allowedIdentityRegexp" | "security.allowedOidcIssuerRegexp" => "oci.identities",
        "security.disableOciArtifactSignatureVerification" => "oci.insecureSkipSignatures",
        "enricher.enableBpfRecorder" => "recording.enabled",
        "enricher.enableLogEnricher" | "enricher.enableJsonEnricher" => "denials.enabled",
        "enricher.logEnricherFilters" | "enricher.jsonEnricherFilters" => "denials.filters",
        _ if field.starts_with("enricher.jsonEnricherOptions") => "denials.file",
        _ => return None,
    };
    Some(value.into())
}

//! Manifests of the Security Profiles Operator, from 0.8 on.

use berth_api::{Kind, ProfileFile, spo};
use serde_json::{Map, Value, json};

use super::Imported;

/// The flat fields of an older `spod`, and where each went.
const MOVED: [(&str, &str, &str); 17] = [
    ("enableSelinux", "selinux", "enable"),
    ("selinuxTypeTag", "selinux", "typeTag"),
    ("selinuxOptions", "selinux", "options"),
    ("staticWebhookConfig", "webhook", "staticConfig"),
    ("webhookOptions", "webhook", "options"),
    ("tolerations", "scheduling", "tolerations"),
    ("affinity", "scheduling", "affinity"),
    ("priorityClassName", "scheduling", "priorityClassName"),
    ("allowedSyscalls", "security", "allowedSyscalls"),
    ("allowedSeccompActions", "security", "allowedSeccompActions"),
    (
        "disableOciArtifactSignatureVerification",
        "security",
        "disableOciArtifactSignatureVerification",
    ),
    ("enableLogEnricher", "enricher", "enableLogEnricher"),
    ("enableJsonEnricher", "enricher", "enableJsonEnricher"),
    ("enableBpfRecorder", "enricher", "enableBpfRecorder"),
    ("logEnricherFilters", "enricher", "logEnricherFilters"),
    ("jsonEnricherFilters", "enricher", "jsonEnricherFilters"),
    ("jsonEnricherOptions", "enricher", "jsonEnricherOptions"),
];

/// The spec in today's spelling.
pub fn upgrade_spec(kind: &str, spec: &Value) -> Value {
    let Some(mut spec) = spec.as_object().cloned() else {
        return spec.clone();
    };
    for (old, new, word) in [
        ("disabled", "state", "Disabled"),
        ("permissive", "mode", "Permissive"),
        ("complainMode", "mode", "Complain"),
    ] {
        if spec.remove(old) == Some(Value::Bool(true)) {
            spec.insert(new.into(), word.into());
        }
    }
    for (old, group, new) in MOVED.into_iter().filter(|_| kind == spo::DAEMON) {
        if let Some(value) = spec.remove(old)
            && let Value::Object(group) = spec.entry(group).or_insert(json!({}))
        {
            group.insert(new.into(), value);
        }
    }
    for (old, new) in [
        ("bpf", "Bpf"),
        ("logs", "Logs"),
        ("none", "None"),
        ("containers", "Containers"),
        ("ApparmorProfile", "AppArmorProfile"),
    ] {
        spec.values_mut()
            .filter(|value| kind == spo::RECORDING && *value == old)
            .for_each(|value| *value = new.into());
    }
    spec.into()
}

/// The fields that a `spod` sets, by their paths in today's spelling.
pub fn daemon_fields(spec: &Value) -> Vec<(String, Value)> {
    fn flatten(path: &str, value: &Value, fields: &mut Vec<(String, Value)>) {
        match value
            .as_object()
            .filter(|_| !path.ends_with("affinity") && !path.ends_with("Requirements"))
        {
            Some(map) => map
                .iter()
                .for_each(|(key, inner)| flatten(&format!("{path}.{key}"), inner, fields)),
            None => fields.push((path.into(), value.clone())),
        }
    }
    let mut fields = Vec::new();
    flatten("spec", &upgrade_spec(spo::DAEMON, spec), &mut fields);
    fields
}

/// Brings one of that operator's objects up to date, and leaves any other as it is. With `keep_paths`, a profile that
/// had a namespace gets the name under which its old path and type go on working.
pub fn upgrade(object: &Value, keep_paths: bool) -> Imported {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (kind, name, namespace) = (
        text(&object["kind"]),
        text(&object["metadata"]["name"]),
        text(&object["metadata"]["namespace"]),
    );
    if !text(&object["apiVersion"]).starts_with(&format!("{}/", spo::GROUP)) {
        return Imported {
            object: object.clone(),
            ..Imported::default()
        };
    }
    let kept = object["metadata"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| ["name", "namespace", "labels", "annotations"].contains(&key.as_str()));
    let mut metadata: Map<String, Value> = kept
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    if let Some(annotations) = metadata
        .get_mut("annotations")
        .and_then(Value::as_object_mut)
    {
        annotations.retain(|key, _| {
            key != "kubectl.kubernetes.io/last-applied-configuration" && key != "syscalls"
        });
    }
    let (mut spec, mut notes) = (upgrade_spec(&kind, &object["spec"]), Vec::new());
    let profile = Kind::named(&kind);
    let qualify = |name: &str| ProfileFile::qualified(name.trim_end_matches(".json"), &namespace);
    if keep_paths && !namespace.is_empty() && profile != Some(Kind::AppArmor) && spec.is_object() {
        let mut references: Vec<&mut Value> = Vec::new();
        for (key, value) in spec.as_object_mut().into_iter().flatten() {
            match key.as_str() {
                "baseProfileName" if !text(value).contains("://") => references.push(value),
                "profileRef" if value["kind"] != "AppArmorProfile" => {
                    references.extend(value.get_mut("name"));
                }
                "inherit" => references.extend(
                    value
                        .as_array_mut()
                        .into_iter()
                        .flatten()
                        .filter(|one| one["kind"] == "SelinuxProfile")
                        .filter_map(|one| one.get_mut("name")),
                ),
                _ => {}
            }
        }
        references.extend(metadata.get_mut("name").filter(|_| profile.is_some()));
        for reference in references {
            *reference = qualify(&text(reference)).into();
        }
    } else if let Some(module) = profile
        .map(Kind::module)
        .filter(|_| !namespace.is_empty() && profile != Some(Kind::AppArmor))
        && let (Some(old), Some(new)) = (
            ProfileFile::of(module, &qualify(&name)),
            ProfileFile::of(module, &name),
        )
    {
        notes.push(format!(
            "profiles have no namespace now, so pods that name {old} must name {new}; --keep-paths avoids that"
        ));
    }
    metadata.retain(|key, value| *value != json!({}) && (key != "namespace" || profile.is_none()));
    let mut object =
        json!({"apiVersion": format!("{}/v1", spo::GROUP), "kind": kind, "metadata": metadata});
    if !spec.is_null() {
        object["spec"] = spec;
    }
    Imported {
        object,
        notes,
        ..Imported::default()
    }
}

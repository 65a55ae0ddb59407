//! What can be said of a rule with no pod and no cluster. The canary has the API server check the rest.

use std::collections::BTreeSet;

use berth_api::{
    selector::{Selector, check_key, check_labels},
    sidecar::{Consent, SidecarSpec},
};
use k8s_openapi::api::core::v1::{Container, EnvVar, Volume, VolumeMount};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::check_fittings;
use crate::{Quantity, rules::decode, text};

/// Gives the warnings, or the first error.
pub(super) fn check(name: &str, spec: &SidecarSpec) -> Result<Vec<String>, String> {
    check_key(name, "metadata.name")?;
    let selectors = [
        ("spec.podSelector", &spec.pod_selector),
        ("spec.namespaceSelector", &spec.namespace_selector),
    ];
    for (field, selector) in selectors {
        selector
            .iter()
            .try_for_each(|selector| selector.check(field))?;
    }
    spec.switch
        .iter()
        .try_for_each(|switch| check_key(&switch.key, "spec.switch.key"))?;
    let tests: usize = selectors
        .iter()
        .filter_map(|(_, selector)| selector.as_ref())
        .map(Selector::tests)
        .sum();
    let opt_in = spec
        .switch
        .iter()
        .any(|switch| [switch.namespaces, switch.pods].contains(&Consent::OptIn));
    if tests == 0 && !opt_in && !spec.all_pods {
        return Err(format!("spec.podSelector: {}", SidecarSpec::EMPTY_SELECTOR));
    }
    check_labels(&spec.labels, "spec.labels")?;
    spec.annotations
        .keys()
        .try_for_each(|key| check_key(key, "spec.annotations"))?;

    let (mut warnings, mut containers) = (Vec::new(), BTreeSet::new());
    for (field, list) in [
        ("initContainers", &spec.init_containers),
        ("containers", &spec.containers),
    ] {
        check_list::<Container>(
            field,
            list,
            &["name", "image"],
            &mut containers,
            &mut warnings,
        )?;
    }
    check_list::<Volume>(
        "volumes",
        &spec.volumes,
        &["name"],
        &mut BTreeSet::new(),
        &mut warnings,
    )?;
    check_list::<EnvVar>(
        "env",
        &spec.env,
        &["name"],
        &mut BTreeSet::new(),
        &mut warnings,
    )?;
    let mounts = &spec.volume_mounts;
    check_list::<VolumeMount>(
        "volumeMounts",
        mounts,
        &["mountPath", "name"],
        &mut BTreeSet::new(),
        &mut warnings,
    )?;
    check_fittings::check(spec, &mut warnings)?;
    warnings.truncate(10);
    Ok(warnings)
}

/// Each item must be a `T` with the `required` fields, of which the first must be unique.
fn check_list<'a, T: DeserializeOwned + Serialize>(
    field: &str,
    list: &'a [Value],
    required: &[&str],
    seen: &mut BTreeSet<&'a str>,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    for (index, item) in list.iter().enumerate() {
        let field = format!("spec.{field}[{index}]");
        if let Some(key) = required.iter().find(|key| text(&item[key]).is_empty()) {
            return Err(format!(
                "{field}.{key}: this must be text and not empty; set it"
            ));
        }
        if !seen.insert(text(&item[required[0]])) {
            return Err(format!(
                "{field}.{}: {} is there twice; change one",
                required[0], item[required[0]]
            ));
        }
        let known: T = decode(&with_quantities_as_text(item, false, &field)?, &field)?;
        unknown_fields(item, &json!(known), &field, warnings);
    }
    Ok(())
}

/// A checked item without the fields that the API server may drop, because Berth does not know them either.
pub(super) fn known_part<T: DeserializeOwned + Serialize>(item: &Value) -> Value {
    let known = with_quantities_as_text(item, false, "").and_then(|item| decode::<T>(&item, ""));
    known.map_or(Value::Null, |known| json!(known))
}

/// Kubernetes takes `cpu: 0.5`, and the types here want `"0.5"`.
fn with_quantities_as_text(value: &Value, inside: bool, field: &str) -> Result<Value, String> {
    let convert = |(key, inner): (&String, &Value)| {
        let inside = inside
            || matches!(
                key.as_str(),
                "limits" | "requests" | "sizeLimit" | "divisor"
            );
        Ok((
            key.clone(),
            with_quantities_as_text(inner, inside, &format!("{field}.{key}"))?,
        ))
    };
    match value {
        Value::String(_) if inside && Quantity::read(value).is_none() => Err(format!(
            "{field}: {value} is not a quantity; write it like 100m or 64Mi"
        )),
        Value::Number(number) if inside => Ok(number.to_string().into()),
        Value::Array(list) => list
            .iter()
            .map(|item| with_quantities_as_text(item, inside, field))
            .collect(),
        Value::Object(map) => map.iter().map(convert).collect(),
        other => Ok(other.clone()),
    }
}

/// A field that the API server does not know either is dropped without a word, so a typing error must be told here.
fn unknown_fields(written: &Value, known: &Value, field: &str, warnings: &mut Vec<String>) {
    match written {
        Value::Array(list) => {
            for (index, item) in list.iter().enumerate() {
                unknown_fields(item, &known[index], &format!("{field}[{index}]"), warnings);
            }
        }
        Value::Object(map) => {
            for (key, inner) in map.iter().filter(|(_, inner)| !inner.is_null()) {
                match known.get(key) {
                    Some(known) => unknown_fields(inner, known, &format!("{field}.{key}"), warnings),
                    None => warnings.push(format!(
                        "{field}.{key}: Berth does not know this field and passes it on; check its spelling"
                    )),
                }
            }
        }
        _ => {}
    }
}

//! Whatever the CRDs of the Security Profiles Operator accept in a spec, Berth's accept, with the same defaults.

use std::{collections::BTreeSet, fs};

use berth_testbed::{objects::items, product};
use serde_json::{Value, json};

/// Where Berth's schemas are stricter. docs/spo.md gives the reasons.
const STRICTER: [&str; 11] = [
    "ProfileBinding.image minLength",
    "ProfileBinding.profileRef.name minLength",
    "RawSelinuxProfile.policy maxLength",
    "SeccompProfile x-kubernetes-validations",
    "SeccompProfile.listenerPath pattern",
    "SeccompProfile.syscalls maxItems",
    "SeccompProfile.syscalls[].args[].index maximum",
    "SeccompProfile.syscalls[].errnoRet maximum",
    "SeccompProfile.syscalls[].names maxItems",
    "SeccompProfile.syscalls[].names minItems",
    "SelinuxProfile.inherit[].name minLength",
];

fn compare(path: &str, theirs: &Value, ours: &Value, found: &mut BTreeSet<String>) {
    let mut note =
        |holds: bool, what: &str| found.extend((!holds).then(|| format!("{path} {what}")));
    let within =
        |small: &Value, large: &Value| items(small).iter().all(|item| items(large).contains(item));
    note(
        ours["type"] == theirs["type"] || ours["x-kubernetes-int-or-string"] == true,
        "type",
    );
    note(
        theirs["default"].is_null()
            || theirs["default"] == ""
            || ours["default"] == theirs["default"],
        "default",
    );
    note(within(&ours["required"], &theirs["required"]), "required");
    note(
        ours["enum"].is_null()
            || theirs["enum"].is_array() && within(&theirs["enum"], &ours["enum"]),
        "enum",
    );
    for limit in [
        "maximum",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "x-kubernetes-validations",
    ] {
        note(
            ours[limit].is_null()
                || ours[limit]
                    .as_f64()
                    .is_some_and(|own| Some(own) == theirs[limit].as_f64()),
            limit,
        );
    }
    note(
        ours["minimum"]
            .as_f64()
            .is_none_or(|own| own <= theirs["minimum"].as_f64().unwrap_or(0.0)),
        "minimum",
    );
    note(
        ours["pattern"].is_null()
            || ours["pattern"] == theirs["pattern"]
            || theirs["type"] == "integer",
        "pattern",
    );
    note(
        ours["x-kubernetes-list-type"] != "set" || theirs["x-kubernetes-list-type"] == "set",
        "set",
    );
    for (name, inner) in theirs["properties"].as_object().into_iter().flatten() {
        match ours["properties"].get(name) {
            Some(own) => compare(&format!("{path}.{name}"), inner, own, found),
            None if ours["x-kubernetes-preserve-unknown-fields"] == true
                && inner["default"].is_null() => {}
            None => drop(found.insert(format!("{path}.{name} missing"))),
        }
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if theirs[key].is_object() {
            compare(&format!("{path}{step}"), &theirs[key], &ours[key], found);
        }
    }
}

#[test]
fn berths_schemas_are_no_stricter_than_stated() {
    let Some(folder) = product::sample("spo") else {
        return;
    };
    let (ours, mut found, mut compared) = (json!(berth_api::crds()), BTreeSet::new(), 0);
    for entry in ["v0.9.1", "v1.0.0"]
        .iter()
        .flat_map(|release| fs::read_dir(folder.join(release).join("crds")).unwrap())
    {
        for crd in serde_saphyr::from_multiple::<Value>(
            &fs::read_to_string(entry.unwrap().path()).unwrap(),
        )
        .unwrap()
        {
            let own = items(&ours)
                .iter()
                .find(|own| own["metadata"]["name"] == crd["metadata"]["name"])
                .unwrap();
            assert_eq!(
                [&own["spec"]["scope"], &own["spec"]["names"]["kind"]],
                [&crd["spec"]["scope"], &crd["spec"]["names"]["kind"]]
            );
            assert_eq!(
                items(&own["spec"]["names"]["shortNames"]),
                items(&crd["spec"]["names"]["shortNames"])
            );
            for version in items(&crd["spec"]["versions"]) {
                let own = items(&own["spec"]["versions"])
                    .iter()
                    .find(|own| own["name"] == version["name"])
                    .unwrap();
                let spec = |version: &Value| {
                    version["schema"]["openAPIV3Schema"]["properties"]["spec"].clone()
                };
                compare(
                    crd["spec"]["names"]["kind"].as_str().unwrap(),
                    &spec(version),
                    &spec(own),
                    &mut found,
                );
                compared += 1;
            }
        }
    }
    assert_eq!((compared, found), (24, STRICTER.map(Into::into).into()));
}

//! The chart's values, and the fields of its CRDs.

use std::fs;
use std::process::Command;

use berth_testbed::{objects::items, tools};
use serde_json::Value;

use crate::{Build, Offer};

pub fn values(build: &Build) -> Offer {
    let text = fs::read_to_string(build.chart.join("values.schema.json")).unwrap();
    let schema: Value = serde_json::from_str(&text).unwrap();
    let mut offer = Offer::new();
    add_fields(&mut offer, "", &schema, &schema);
    offer
}

pub fn crd_fields(build: &Build) -> Offer {
    let mut helm = Command::new(tools::helm().unwrap());
    helm.args([
        "template",
        "berth",
        "--set=devices.fpga.enabled=true",
        "--show-only=templates/crds.yaml",
    ]);
    let text = String::from_utf8(helm.arg(&build.chart).output().unwrap().stdout).unwrap();
    let mut offer = Offer::new();
    for crd in text.split("\n---\n") {
        let spec = &serde_saphyr::from_str::<Value>(crd).unwrap()["spec"];
        if spec.is_null() {
            continue;
        }
        let (kind, names) = (word(&spec["names"]["kind"]), &spec["names"]);
        offer.insert(format!(
            "{kind} is {}, in {}",
            word(&spec["scope"]),
            word(&spec["group"])
        ));
        for name in items(&names["shortNames"]).iter().chain([&names["plural"]]) {
            offer.insert(format!("{kind} is called {}", word(name)));
        }
        for version in items(&spec["versions"])
            .iter()
            .filter(|version| version["served"] == true)
        {
            let (title, schema) = (
                format!("{kind}/{} ", word(&version["name"])),
                &version["schema"]["openAPIV3Schema"],
            );
            add_fields(&mut offer, &title, schema, schema);
            for column in items(&version["additionalPrinterColumns"]) {
                offer.insert(format!("{title}has the column {}", word(&column["name"])));
            }
        }
    }
    offer
}

/// Adds a line for each field below `schema`, with its type, and one for each word that it can be set to.
fn add_fields(offer: &mut Offer, path: &str, schema: &Value, root: &Value) {
    if let Some(reference) = schema["$ref"].as_str() {
        let target = root.pointer(reference.trim_start_matches('#')).unwrap();
        return add_fields(offer, path, target, root);
    }
    if schema != root {
        offer.insert(format!(
            "{path}: {}",
            schema["type"].as_str().unwrap_or("any")
        ));
    }
    for choice in items(&schema["enum"]) {
        offer.insert(format!("{path} = {choice}"));
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        add_fields(offer, &format!("{path}.{name}"), field, root);
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[key].is_object() {
            add_fields(offer, &format!("{path}{step}"), &schema[key], root);
        }
    }
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap()
}

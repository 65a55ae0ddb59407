//! Profiles that others publish. They are not part of this repository, and are read from a folder beside it.
#![expect(clippy::disallowed_methods, reason = "the samples are files")]

use std::{
    fs,
    path::{Path, PathBuf},
};

use berth_api::seccomp::SeccompProfileSpec;
use serde_json::Value;

use crate::{rendered, rule, spec};

fn sample(path: &str) -> Option<PathBuf> {
    let relative = Path::new("../shared/samples").join(path);
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(&relative);
    if !path.exists() {
        // `cargo xtask test` finds this line, and names the test when the run ends.
        eprintln!("skipped: {} is absent", relative.display());
        return None;
    }
    Some(path)
}

#[test]
fn every_example_of_spo_renders_with_its_rules_unchanged() {
    for folder in ["spo/v0.9.1/examples", "spo/v1.0.0/examples"]
        .into_iter()
        .filter_map(sample)
    {
        let mut count = 0;
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let objects: Vec<Value> =
                serde_saphyr::from_multiple(&fs::read_to_string(&path).unwrap()).unwrap();
            for object in objects
                .iter()
                .filter(|object| object["kind"] == "SeccompProfile")
            {
                let spec: SeccompProfileSpec =
                    serde_json::from_value(object["spec"].clone()).unwrap();
                let rendered = rendered(&[&spec]);
                assert_eq!(
                    serde_json::from_str::<SeccompProfileSpec>(&rendered.content).unwrap(),
                    spec
                );
                assert_eq!(rendered.warnings, [""; 0], "{}", path.display());
                count += 1;
            }
        }
        assert!(count > 0);
    }
}

#[test]
fn every_name_in_the_default_profile_of_moby_is_known() {
    let Some(path) = sample("moby/default.json") else {
        return;
    };
    let file: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    let names = file["syscalls"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|rule| rule["names"].as_array().unwrap());
    let rules: Vec<_> = names
        .map(|name| rule("ALLOW", name.as_str().unwrap()))
        .collect();
    assert_eq!(rendered(&[&spec("ERRNO", &rules)]).warnings, [""; 0]);
}

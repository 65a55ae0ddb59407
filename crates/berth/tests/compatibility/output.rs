//! What the commands that need no cluster give to a script.

use serde_json::Value;

use crate::{Build, Offer};

/// A saved cluster with every kind of trouble.
const TROUBLED: &str = "crates/berth/tests/cli/cluster.yaml";
const INPUTS: &str = "crates/berth/tests/compatibility/inputs";

fn expand(line: &str) -> String {
    line.replace("TROUBLED", TROUBLED).replace("INPUTS", INPUTS)
}

pub fn exit_codes(build: &Build) -> Offer {
    let lines = [
        "--version",
        "--no-such-flag",
        "status --kubeconfig INPUTS/absent.yaml",
        "status --from INPUTS/quiet.yaml",
        "status --from TROUBLED",
        "why node/idle --from INPUTS/quiet.yaml",
        "why pod/early --from TROUBLED",
        "why pod/nothing --from TROUBLED",
        "doctor --from TROUBLED",
        "migrate --kubeconfig INPUTS/absent.yaml",
        "uninstall --kubeconfig INPUTS/absent.yaml",
        "wait nonsense",
        "wait --kubeconfig INPUTS/absent.yaml",
        "completion bash",
        "manifests --image localhost/berth:dev",
        "inject -f INPUTS/workload.yaml",
        "inject -f INPUTS/absent.yaml",
        "profile import INPUTS/lenient.json",
        "profile render INPUTS/lenient.json",
        "profile render INPUTS/invalid.json",
        "profile lint INPUTS/lenient.json",
        "profile lint INPUTS/lenient.json --strict",
        "profile lint INPUTS/invalid.json",
        "profile diff INPUTS/lenient.json INPUTS/lenient.json",
        "profile diff INPUTS/lenient.json INPUTS/strict.json",
        "profile merge INPUTS/lenient.json INPUTS/lenient.json",
        "run -p INPUTS/lenient.json -- true",
        "run -p INPUTS/lenient.json -- timeout --no-such-flag",
    ];
    let outcome = |line| {
        format!(
            "berth {line}: {}",
            build.berth(&expand(line)).status.code().unwrap()
        )
    };
    lines.into_iter().map(outcome).collect()
}

pub fn json_keys(build: &Build) -> Offer {
    let commands = [
        ("status -o json", "--from TROUBLED"),
        ("why -o json", "pod/bound --from TROUBLED"),
        ("doctor -o json", "--from TROUBLED"),
        ("inject -o json", "-f INPUTS/workload.yaml"),
        ("inject -o patch", "-f INPUTS/workload.yaml"),
        ("profile import -o json", "INPUTS/lenient.json"),
        ("profile lint -o json", "INPUTS/lenient.json"),
        ("profile lint -o sarif", "INPUTS/lenient.json"),
        (
            "profile merge -o json",
            "INPUTS/lenient.json INPUTS/lenient.json",
        ),
        ("profile render", "INPUTS/lenient.json"),
    ];
    let mut offer = Offer::new();
    for (command, input) in commands {
        let output = build.berth(&format!("{command} {}", expand(input)));
        let printed = serde_json::from_slice(&output.stdout);
        assert!(
            printed.is_ok(),
            "berth {command} printed no JSON: {output:?}"
        );
        add_keys(&mut offer, &format!("berth {command} "), &printed.unwrap());
    }
    offer
}

/// Adds the path and the type of each plain value.
fn add_keys(offer: &mut Offer, path: &str, value: &Value) {
    let type_ = match value {
        Value::Object(fields) => {
            for (key, inner) in fields {
                add_keys(offer, &format!("{path}.{key}"), inner);
            }
            return;
        }
        Value::Array(items) => {
            for item in items {
                add_keys(offer, &format!("{path}[]"), item);
            }
            return;
        }
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    };
    offer.insert(format!("{path}: {type_}"));
}

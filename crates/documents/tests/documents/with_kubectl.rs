//! The real kubectl judges what is read and written. It needs no server for that.

use std::process::Command;

use berth_documents::{decode, parse, to_yaml};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::generate;

const HEAD: &str = "apiVersion: test/v1\nkind: Case\nmetadata: {name: a}\nword: &word 0x10\nmap: &map {a: 1, b: 2}\n";

fn cases(default: u64) -> u64 {
    std::env::var("BERTH_TEST_CASES").map_or(default, |text| text.parse().unwrap())
}

fn read(text: &str) -> Result<Vec<Value>, berth_documents::Error> {
    let documents = parse(&decode(text.as_bytes())?)?;
    Ok(documents.into_iter().map(|one| one.value).collect())
}

/// The objects that kubectl reads before its first error, and that error.
fn kubectl(text: &str) -> (Vec<Value>, String) {
    let folder = tempfile::tempdir().unwrap();
    let (file, config) = (folder.path().join("file"), folder.path().join("config"));
    std::fs::write(&file, text).unwrap();
    std::fs::write(&config, "").unwrap();
    let output = Command::new(
        berth_testbed::tools::install("1.34")
            .unwrap()
            .join("kubectl"),
    )
    .args([
        "patch",
        "--local",
        "--type=merge",
        "--patch={}",
        "--output=json",
        "--filename",
    ])
    .arg(file)
    .env_clear()
    .env("KUBECONFIG", config)
    .env("HOME", folder.path())
    .output()
    .unwrap();
    let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let error = String::from_utf8_lossy(&output.stderr).into();
    (objects.map(Result::unwrap).collect(), error)
}

/// Numbers beyond 63 bits are floats to kubectl, and `serde_json` may read its floats with the last digit off.
fn agree(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if !one.is_i64() && !other.is_i64() => {
            let (one, other) = (one.as_f64().unwrap(), other.as_f64().unwrap());
            (one - other).abs() <= one.abs() * 1e-15
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| agree(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().eq(other.keys())
                && one
                    .values()
                    .zip(other.values())
                    .all(|(one, other)| agree(one, other))
        }
        _ => one == other,
    }
}

/// Gives kubectl all texts in one call. Each must be one object to it, the one beside it.
fn assert_kubectl_reads(cases: &[(String, Value)], separator: &str) {
    let texts: Vec<&str> = cases.iter().map(|(text, _)| text.as_str()).collect();
    let (objects, error) = kubectl(&texts.join(separator));
    for (index, (text, expected)) in cases.iter().enumerate() {
        let found = objects
            .get(index)
            .unwrap_or_else(|| panic!("{text:?}\n{error}"));
        assert!(
            agree(found, expected),
            "{text:?}\nkubectl: {found}\n   here: {expected}"
        );
    }
    assert_eq!((objects.len(), error.as_str()), (cases.len(), ""));
}

/// F43: YAML was read as version 1.2, and kubectl reads 1.1.
#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    let (mut all, mut duplicates) = (Vec::new(), 0);
    for seed in 0..cases(1500) {
        let text = format!(
            "{HEAD}value:{}",
            generate::yaml(&mut Rng::with_seed(seed), 0)
        );
        let document = parse(&text)
            .unwrap_or_else(|error| panic!("{text:?}\n{error}"))
            .remove(0);
        duplicates += document.duplicates.len();
        all.push((text, document.value));
    }
    assert_kubectl_reads(&all, "--- # the next\n");
    let kinds = [
        Value::is_boolean,
        Value::is_null,
        Value::is_i64,
        Value::is_f64,
        Value::is_string,
    ];
    assert!(
        kinds
            .iter()
            .all(|is| all.iter().any(|(_, one)| is(&one["value"])))
    );
    assert!(duplicates > 20, "{duplicates}");
}

/// F43: a string that starts with a tab was written as a block that kubectl refuses.
#[test]
fn kubectl_reads_what_was_written() {
    let (mut yaml, mut json) = (Vec::new(), Vec::new());
    for seed in 0..cases(1500) {
        let mut object = generate::value(&mut Rng::with_seed(seed), 4);
        if !object.is_object() {
            object = json!({"value": object});
        }
        object["apiVersion"] = "test/v1".into();
        object["kind"] = "Case".into();
        for (text, all) in [
            (to_yaml(&object), &mut yaml),
            (format!("{object:#}"), &mut json),
        ] {
            let again = read(&text).unwrap_or_else(|error| panic!("{text:?}\n{error}"));
            assert_eq!(again, [object.clone()], "{text:?}");
            all.push((text, object.clone()));
        }
    }
    assert_kubectl_reads(&yaml, "---\n");
    assert_kubectl_reads(&json, "");
    for style in [
        ": |\n", ": |+\n", ": |2", ": >-\n", "? k", "\"\\t", "\\N", "\\L",
    ] {
        assert!(
            yaml.iter().any(|(text, _)| text.contains(style)),
            "{style:?}"
        );
    }
}

/// A damaged file may be refused. If it is read, and kubectl reads it too, then both read the same.
#[test]
fn damaged_yaml_is_never_read_as_something_else() {
    let (mut taken, mut refused) = (Vec::new(), 0);
    for seed in 0..cases(1500) {
        let rng = &mut Rng::with_seed(seed);
        let value = generate::yaml(rng, 0);
        let text = format!("{HEAD}value:{}\n", generate::damaged(rng, &value));
        // A mark at the start of a line is taken for that of a file that was joined to this one.
        if text.contains("\n\u{feff}") || text.contains("\r\u{feff}") {
            continue;
        }
        match read(&text) {
            Ok(mut objects) if objects.len() == 1 => taken.push((text, objects.remove(0))),
            Ok(_) => {}
            Err(error) => {
                assert!(error.line >= 1 && !error.message.contains('\n'), "{error}");
                refused += 1;
            }
        }
    }
    // kubectl stops at the first that it refuses.
    let (mut agreed, mut only_here) = (0, 0);
    for mut batch in taken.chunks(200) {
        while !batch.is_empty() {
            let texts: Vec<&str> = batch.iter().map(|(text, _)| text.as_str()).collect();
            let (objects, _) = kubectl(&texts.join("---\n"));
            for (found, (text, expected)) in objects.iter().zip(batch) {
                assert!(
                    agree(found, expected),
                    "{text:?}\nkubectl: {found}\n   here: {expected}"
                );
            }
            agreed += objects.len();
            only_here += usize::from(objects.len() < batch.len());
            batch = batch.get(objects.len() + 1..).unwrap_or_default();
        }
    }
    assert!(
        refused > 100 && agreed > 100 && only_here < agreed / 10,
        "{refused} {agreed} {only_here}"
    );
}

#[test]
fn lists_are_unpacked_as_kubectl_unpacks_them() {
    let item = "{apiVersion: test/v1, kind: Case, metadata: {name: a}}";
    let text = format!(
        "{{apiVersion: v1, kind: List, items: [{item}, {item}]}}\n---\n\
         {{apiVersion: v1, kind: List, items: }}\n---\n\
         {{apiVersion: test/v1, kind: Bundle, items: [{item}]}}\n---\n\
         {{apiVersion: test/v1, kind: CaseList, items: [{{metadata: {{name: a}}}}]}}\n"
    );
    let objects = read(&text).unwrap();
    assert_eq!(objects.len(), 4);
    assert_eq!(kubectl(&text), (objects, String::new()));
}

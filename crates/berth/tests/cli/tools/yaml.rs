//! Reading and writing files, through the commands. The tests of `berth-documents` compare both with kubectl.

use std::{fs, process::Command};

use berth_testbed::product;
use serde_json::{Value, json};

use crate::berth;

/// Every way in which a command reads objects. The file comes last.
const READERS: [&str; 6] = [
    "profile lint",
    "profile import",
    "inject -r examples/sidecar.yaml -f",
    "inject -r examples/sidecar.yaml -o json -f",
    "coverage --from",
    "why pod/a --from",
];

/// F43: `inject` refused a key that was given twice, and wrote a leading tab so that kubectl refused it.
#[test]
fn inject_keeps_what_kubectl_would_read() {
    let text = "apiVersion: v1
kind: ConfigMap
metadata:
  labels: {app: a, app: a}
  name: first
  name: second
data: {make: \"\\tgo build\\n\", on: '0o7', script: \"a\\nb\\n\"}
";
    let run = berth(&["inject", "--sgx", "-f", "-"], text);
    let expected = "apiVersion: v1
data:
  make: \"\\tgo build\\n\"
  script: |
    a
    b
  \"true\": \"0o7\"
kind: ConfigMap
metadata:
  labels:
    app: a
  name: second
";
    assert_eq!((run.code, run.out.as_str()), (0, expected));
    assert_eq!(
        run.err,
        "warning: standard input:6: metadata.name: it has two values, and the one on line 6 replaces the one on \
         line 5; remove one\n"
    );
}

#[test]
fn several_objects_are_printed_as_one_list() {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "b\nc"}});
    for count in [0, 2] {
        let items = vec![&object; count];
        let run = berth(
            &["inject", "--sgx", "-ojson", "-f-"],
            &json!(items).to_string(),
        );
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        assert_eq!(run.out, format!("{list:#}\n"));
    }
}

/// F42: a file with Go's spelling of the keys was refused.
#[test]
fn seccomp_json_with_capital_keys_is_imported() {
    let text = "// A comment\n{\n  \"DefaultAction\": \"SCMP_ACT_ALLOW\",\n  \"Syscalls\": [{\n    \"Action\": \"SCMP_ACT_ERRNO\",\n    \
                \"Names\": [\n      \"mkdir\"\n    ]\n  }]\n}\n";
    let run = berth(&["profile", "import", "-"], text);
    let expected = "  syscalls:\n  - action: SCMP_ACT_ERRNO\n    names:\n    - mkdir\n";
    assert!(run.out.ends_with(expected), "{}{}", run.out, run.err);
}

/// F46: syscalls after Linux 6.18 were taken for typing errors.
#[test]
fn only_a_name_that_is_near_a_syscall_is_taken_for_a_typing_error() {
    let lint = |names: Value| {
        let file = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": names, "action": "SCMP_ACT_ERRNO"}]});
        berth(&["profile", "lint", "-"], &file.to_string()).out
    };
    let newest = lint(json!(["listns", "rseq_slice_yield"]));
    assert!(!newest.contains("not a known syscall"), "{newest}");
    assert!(lint(json!(["listnss"])).contains("did you mean \"listns\"?"));
    let later = lint(json!(["teleport"]));
    assert!(
        later.contains("up to Linux 7.2") && later.contains("a later kernel"),
        "{later}"
    );
}

/// What each reader prints on the text with 500 MB of address space. None may crash.
fn under_the_cap(readers: &[&str], text: &str) -> Vec<(i32, String)> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let run = |reader: &&str| {
        let output = Command::new("prlimit")
            .args(["--as=500000000", env!("CARGO_BIN_EXE_berth")])
            .args(reader.split(' '))
            .arg(file.path())
            .current_dir(product::checkout())
            .output()
            .unwrap();
        let said = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        let said: String = said.chars().take(500).collect();
        let code = output.status.code().filter(|code| *code <= 3);
        assert!(code.is_some(), "{reader}: {said}");
        (code.unwrap(), said)
    };
    readers.iter().map(run).collect()
}

fn assert_refused(readers: &[&str], text: &str, limit: &str) {
    for (code, said) in under_the_cap(readers, text) {
        assert!(code != 0 && said.contains(limit), "{said}");
    }
}

/// 30 MB of one item, over and over.
fn repeated(start: &str, item: &str, end: &str) -> String {
    [start, &item.repeat(30_000_000 / item.len()), end].concat()
}

/// F44: a 30 MB list of small objects took over 2 GB.
#[test]
fn a_file_past_a_limit_is_refused_within_the_memory_cap() {
    let small_objects = format!("[{}{{}}]", "{\"a\":1},".repeat(1_000_000));
    assert_refused(&READERS[..1], &small_objects, "over 300 MB");
    let level = |n: u32| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let aliases = "a0: &a0 {a: 1}\n".to_owned() + &(1..12).map(level).collect::<String>();
    assert_refused(&READERS[2..3], &aliases, "over 300 MB");
    assert_refused(&READERS, &"[".repeat(100_000), "over 100 deep");
}

#[test]
#[ignore = "it reads 30 MB about twenty times"]
fn every_shape_of_large_file_stays_within_the_memory_cap() {
    for text in [
        repeated("[", "{\"a\":1},", "{}]"),
        repeated("[", "[],", "[]]"),
        repeated("[", "[[[[[[[[1]]]]]]]],", "1]"),
        repeated("a: [", "{a: 1},", "]"),
        repeated("", "- a: b\n", ""),
        repeated("", "- &a b\n", ""),
        repeated("a: |\n", " b\n", ""),
    ] {
        // The refusal comes from the reader that all commands share.
        assert_refused(&READERS[..1], &text, "once it is read");
    }

    // A list of pods as kubectl prints it, and the most small objects that are taken.
    let variables: Vec<Value> = (0..8)
        .map(|n| json!({"name": format!("VARIABLE_{n}"), "value": "on"}))
        .collect();
    let container =
        json!({"name": "app", "image": "registry.example/shop/web:1.2.3", "env": variables});
    let conditions = vec![
        json!({"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        5
    ];
    let pod = |n: usize| {
        let metadata =
            json!({"name": format!("a{n}"), "namespace": "default", "labels": {"app": "web"}});
        let status = json!({"phase": "Running", "conditions": conditions});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}, "status": status})
    };
    let printed = |count: usize| {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}});
        let items: Vec<Value> = (0..count).map(pod).chain([node]).collect();
        let list = format!(
            "{:#}",
            json!({"apiVersion": "v1", "kind": "List", "items": items})
        );
        list.replace("  ", "    ")
    };
    let pods = printed(31_000_000 / printed(100).len() * 100);
    let small = repeated(
        "",
        "{\"apiVersion\":\"v1\",\"kind\":\"Pod\",\"metadata\":{\"name\":\"a\"}}",
        "",
    );
    let small = &small[..small.match_indices("}}").nth(99_000).unwrap().0 + 2];
    for text in [&pods, small] {
        for (_, said) in under_the_cap(&READERS, text) {
            assert!(!said.contains("split it"), "{said}");
        }
    }
}

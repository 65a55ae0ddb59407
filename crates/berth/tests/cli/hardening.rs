//! The commands on profiles, with the built-in base and blocks.

use std::fs;

use serde_json::{Value, json};

use crate::berth;

const EXAMPLE: &str = "examples/hardened.yaml";

fn over_builtin(block: &[&str]) -> String {
    let spec = json!({"baseProfileName": "builtin://runtime-default", "block": block});
    let mut profile = berth_testbed::objects::profile_with("web", &spec);
    profile["metadata"]["namespace"] = "shop".into();
    format!("{profile:#}")
}

#[test]
fn lint_passes_the_example_and_names_the_line_of_a_bad_block() {
    let example = berth(&["profile", "lint", "--strict", EXAMPLE], "");
    assert_eq!((example.code, example.out.as_str()), (0, ""));
    for (block, words) in [
        ("af_alg", "did you mean \"af-alg\"?"),
        ("execve", "spec.block[1]: execve is denied"),
    ] {
        let profile = over_builtin(&["ptrace", block]);
        let line = profile
            .lines()
            .position(|line| line.contains(&format!("{block:?}")));
        let lint = berth(&["profile", "lint", "--strict", "-"], &profile);
        assert_eq!(lint.code, 3);
        assert!(lint.out.contains(words), "{}", lint.out);
        let place = format!(":{}: ", line.unwrap() + 1);
        assert!(lint.out.contains(&place), "{}", lint.out);
    }
    let plain = berth(&["profile", "lint", "-"], &over_builtin(&[])).out;
    assert!(plain.contains("spec.baseProfileName: ptrace is"), "{plain}");
    assert!(plain.contains("name it in spec.block"), "{plain}");
}

#[test]
fn import_keeps_the_base_and_the_blocks() {
    let bare = r#"{"defaultAction": "SCMP_ACT_ERRNO", "baseProfileName": "builtin://runtime-default", "block": ["bpf"]}"#;
    for input in [bare, &over_builtin(&["bpf"])] {
        let import = ["profile", "import", "-", "--keep-paths", "-o", "json"];
        let imported: Value = serde_json::from_str(&berth(&import, input).out).unwrap();
        let spec = &imported["spec"];
        assert_eq!(spec["baseProfileName"], "builtin://runtime-default");
        assert_eq!(spec["block"], json!(["bpf"]));
    }
}

#[test]
fn diff_says_which_blocks_take_effect() {
    let diff = berth(
        &["profile", "diff", "-", EXAMPLE],
        &over_builtin(&["vsock"]),
    );
    for line in [
        "(block af-alg): was allowed; is denied",
        "vmsplice: was allowed; is denied with error 1",
    ] {
        assert!(diff.out.lines().any(|it| it == line), "{}", diff.out);
    }
    assert!(!diff.out.contains("vsock"), "{}", diff.out);
}

#[test]
fn merge_keeps_the_blocks_that_hold_and_names_the_others() {
    let merge = ["profile", "merge", "-", EXAMPLE, "-o", "json"];
    let merged = berth(&merge, &over_builtin(&["af-alg"]));
    let profile: Value = serde_json::from_str(&merged.out).unwrap();
    assert_eq!(profile["spec"]["block"], json!(["af-alg"]));
    assert!(merged.err.contains("allows ptrace"), "{}", merged.err);
    let diff = berth(&["profile", "diff", "-", EXAMPLE], &merged.out).out;
    assert!(diff.contains("(block ptrace): was allowed"), "{diff}");
}

#[test]
fn run_applies_the_base_and_the_blocks() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    for (block, is_made) in [(&["af-alg"][..], true), (&["mkdir", "mkdirat"], false)] {
        let (file, new) = (path("profile.json"), path(block[0]));
        fs::write(&file, over_builtin(block)).unwrap();
        let run = berth(&["run", "-p", &file, "--", "mkdir", &new], "");
        assert_eq!(fs::exists(new).unwrap(), is_made, "{}", run.err);
    }
}

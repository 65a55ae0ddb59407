//! The commands on AppArmor profiles. The profile crate's tests compare their answers with `apparmor_parser`.

use std::fs;

use crate::{Run, berth};

/// Runs a profile command on files with these texts.
fn profile(command: &str, texts: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    for (number, text) in texts.iter().enumerate() {
        let path = folder.path().join(format!("file{number}"));
        fs::write(&path, text).unwrap();
        paths.push(path.display().to_string());
    }
    let paths = paths.iter().map(String::as_str);
    berth(
        &["profile", command]
            .into_iter()
            .chain(paths)
            .collect::<Vec<_>>(),
        "",
    )
}

fn manifest(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: security-profiles-operator.x-k8s.io/v1\nkind: AppArmorProfile\nmetadata: {{name: {name}}}\nspec: {spec}\n"
    )
}

/// F34: `diff` saw nothing when a rule left a child profile.
#[test]
fn diff_names_the_child_and_ignores_the_spelling() {
    let old = "profile web {\n  /out rw,\n  profile tool {\n    /keys r,\n  }\n}\n";
    let moved = profile(
        "diff",
        &[
            old,
            "profile web {\n  /out rw,\n  /keys r,\n  profile tool {\n  }\n}\n",
        ],
    );
    assert_eq!(
        (moved.code, &*moved.out),
        (3, "+ /keys r,\n- profile tool { /keys r, }\n")
    );
    let same = profile(
        "diff",
        &[
            old,
            "profile shop { profile tool { r \"/keys\", } /out w, /out r, }\r\n",
        ],
    );
    assert_eq!((same.code, &*same.out), (0, ""));
}

/// F36: the writer lost its writes, and enforcement ended without a word.
#[test]
fn merge_keeps_the_writes_and_tells_of_complain_mode() {
    let reader = manifest(
        "reader",
        "{abstract: {filesystem: {readOnlyPaths: [/srv/**]}}}",
    );
    let writer = manifest(
        "writer",
        "{abstract: {filesystem: {readWritePaths: [/srv/tmp/**]}}}",
    );
    let merged = profile("merge", &[&reader, &writer]);
    let rendered = profile("render", &[&merged.out]).out;
    assert!(
        rendered.contains("\"/srv/tmp/**\" rwlk,") && !rendered.contains("deny \"/srv"),
        "{rendered}"
    );
    let trial = profile("merge", &[&reader, &manifest("trial", "{mode: Complain}")]);
    assert!(
        trial.err.contains("warning: the result enforces nothing"),
        "{}",
        trial.err
    );
}

/// F41 and F42: flags without `flags=` were lost, and a local include was refused.
#[test]
fn import_takes_a_packaged_profile() {
    let run = profile(
        "import",
        &["/usr/bin/web (audit) {\n  /etc/hosts r,\n  include if exists <local/web>\n}\n"],
    );
    assert!(
        run.out.contains("profile usr-bin-web flags=(audit) {"),
        "{}{}",
        run.out,
        run.err
    );
    assert!(
        run.err.contains("\"<local/web>\" is left out"),
        "{}",
        run.err
    );
    assert_eq!(profile("lint", &[&run.out]).code, 0);
}

#[test]
fn lint_names_the_line_that_no_node_would_load() {
    let run = profile("lint", &["\n/usr/bin/web\n{\n  capability net_admn,\n}\n"]);
    assert_eq!(run.code, 3);
    for part in ["file0:4: ", "not-loadable", "did you mean net_admin?"] {
        assert!(run.out.contains(part), "{}", run.out);
    }
}

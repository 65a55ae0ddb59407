//! The commands on AppArmor profiles. The profile crate's tests compare their answers with `apparmor_parser`.

use super::with_files;

fn manifest(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: security-profiles-operator.x-k8s.io/v1\nkind: AppArmorProfile\nmetadata: {{name: {name}}}\nspec: {spec}\n"
    )
}

/// F34: `diff` saw nothing when a rule left a child profile.
#[test]
fn diff_names_the_child_and_ignores_the_spelling() {
    let old = "profile web {\n  /out rw,\n  profile tool {\n    /keys r,\n  }\n}\n";
    let moved = with_files(
        &["diff"],
        &[
            old,
            "profile web {\n  /out rw,\n  /keys r,\n  profile tool {\n  }\n}\n",
        ],
    );
    assert_eq!(
        (moved.code, &*moved.out),
        (3, "+ /keys r,\n- profile tool { /keys r, }\n")
    );
    let same = with_files(
        &["diff"],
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
    let merged = with_files(&["merge"], &[&reader, &writer]);
    let rendered = with_files(&["render"], &[&merged.out]).out;
    assert!(
        rendered.contains("\"/srv/tmp/**\" rwlk,") && !rendered.contains("deny \"/srv"),
        "{rendered}"
    );
    let trial = with_files(
        &["merge"],
        &[&reader, &manifest("trial", "{mode: Complain}")],
    );
    assert!(
        trial.err.contains("warning: the result enforces nothing"),
        "{}",
        trial.err
    );
}

/// F41 and F42: flags without `flags=` were lost, and a local include was refused.
#[test]
fn import_takes_a_packaged_profile() {
    let run = with_files(
        &["import"],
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
    assert_eq!(with_files(&["lint"], &[&run.out]).code, 0);
}

#[test]
fn lint_names_the_line_that_no_node_would_load() {
    let run = with_files(
        &["lint"],
        &["\n/usr/bin/web\n{\n  capability net_admn,\n}\n"],
    );
    assert_eq!(run.code, 3);
    for part in ["file0:4: ", "not-loadable", "did you mean net_admin?"] {
        assert!(run.out.contains(part), "{}", run.out);
    }
}

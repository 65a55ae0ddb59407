//! SELinux profiles and CIL, through the commands.

use serde_json::{Value, json};

use super::with_files;

fn manifest(name: &str, spec: &Value) -> String {
    let api = "security-profiles-operator.x-k8s.io/v1";
    json!({"apiVersion": api, "kind": "SelinuxProfile", "metadata": {"name": name}, "spec": spec})
        .to_string()
        + "\n"
}

/// F34: lines were compared, and not rules.
#[test]
fn diff_sees_rules_and_not_their_layout() {
    let plain =
        "(block shop (blockinherit container) (allow process var_log_t (file (read write))))";
    let wrapped = "; Logs\r\n(block other\r\n (allow other.process var_log_t\r\n (file (write\r\n read)))\r\n (blockinherit container))";
    let structured = manifest(
        "web",
        &json!({"allow": {"var_log_t": {"file": ["write", "read"]}}}),
    );
    for same in [wrapped, &structured] {
        let run = with_files(&["diff"], &[plain, same]);
        assert_eq!((run.code, &*run.out), (0, ""), "{}", run.err);
    }
    let run = with_files(
        &["diff"],
        &[plain, &plain.replace("(read write)", "(not (read write))")],
    );
    assert_eq!(run.code, 3);
    assert!(
        run.out
            .ends_with("+ allow process var_log_t file (not (read write))\n"),
        "{}",
        run.out
    );
}

/// F36: enforcement ended without a word.
#[test]
fn merge_takes_in_the_parents_and_tells_of_a_permissive_input() {
    let base = manifest("base", &json!({"allow": {"@self": {"file": ["read"]}}}));
    let child = manifest(
        "child",
        &json!({"inherit": [{"kind": "SelinuxProfile", "name": "base"}]}),
    );
    let lenient = manifest("lenient", &json!({"permissive": true}));
    let run = with_files(
        &["merge", "-o", "json"],
        &[&format!("{base}---\n{child}"), &lenient],
    );
    let expected = json!({
        "allow": {"@self": {"file": ["read"]}},
        "inherit": [{"kind": "System", "name": "container"}],
        "mode": "Permissive",
    });
    assert_eq!(
        serde_json::from_str::<Value>(&run.out).expect(&run.err)["spec"],
        expected
    );
    assert!(
        run.err
            .contains("warning: the result is Permissive, like lenient"),
        "{}",
        run.err
    );
}

/// F41: a renamed block no longer compiled, and a template of udica's was missing.
#[test]
fn what_udica_writes_imports_and_passes_lint() {
    let text = "(block my_shop\n    (blockinherit container)\n    (blockinherit restricted_net_container)\n    (type data)\n    \
                (allow process my_shop.data ( file ( getattr read ))) \n    \
                (allow process process ( capability ( chown kill ))) \n\n)";
    let imported = with_files(&["import"], &[text]);
    assert!(
        imported
            .out
            .contains("(allow process data ( file ( getattr read )))"),
        "{}",
        imported.err
    );
    assert!(imported.err.contains("selinux.allowedSystemProfiles"));
    assert_eq!(with_files(&["lint"], &[&imported.out]).code, 3);
    let allowed = [
        "lint",
        "--strict",
        "--allowed-system-profiles=restricted_net_container",
    ];
    let run = with_files(&allowed, &[&imported.out]);
    assert_eq!(run.code, 0, "{}", run.out);
}

#[test]
fn lint_names_the_line_of_what_no_node_would_load() {
    let text = "; Shop\n\n(block shop\n\n  (blockinherit container)\n  ; Logs\n  (alow process var_log_t (file (read))))\n";
    let run = with_files(&["lint"], &[text]);
    assert_eq!(run.code, 3);
    assert!(
        run.out.contains("file0:7: error: ")
            && run.out.contains("did you mean \"allow\"? [not-loadable]"),
        "{}",
        run.out
    );
}

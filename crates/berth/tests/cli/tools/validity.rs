//! Every command has the same idea of a valid profile, and says where the fault is.

use std::fs;

use serde_json::{Value, json};

use crate::{Run, berth};

const API: &str = "apiVersion: security-profiles-operator.x-k8s.io/v1";

fn seccomp(name: &str, spec: &str) -> String {
    format!("---\n{API}\nkind: SeccompProfile\nmetadata: {{name: {name}}}\nspec:\n{spec}")
}

/// Runs a profile command in which `A` and `B` are files with these texts.
fn profile(command: &str, texts: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    for (name, text) in ["A", "B"].into_iter().zip(texts) {
        fs::write(path(name), text).unwrap();
    }
    let word = |word: &str| match word {
        "A" | "B" => path(word),
        other => other.into(),
    };
    let words: Vec<String> = format!("profile {command}").split(' ').map(word).collect();
    let run = berth(&words.iter().map(String::as_str).collect::<Vec<_>>(), "");
    Run {
        out: run.out.replace(&path(""), ""),
        err: run.err.replace(&path(""), ""),
        ..run
    }
}

#[track_caller]
fn assert_refused_by_all(text: &str, line: u32, parts: &[&str]) {
    for command in ["lint A", "render A", "import A", "diff A A", "merge A A"] {
        let run = profile(command, &[text]);
        let said = run.out + &run.err;
        assert_eq!(
            run.code,
            if command == "lint A" { 3 } else { 1 },
            "{command}: {said}"
        );
        for part in parts.iter().chain([&&*format!("A:{line}: ")]) {
            assert!(said.contains(part), "{command}: {part:?} is not in: {said}");
        }
    }
}

/// F35: a misspelt or pasted condition was dropped, and left an allow with none.
#[test]
fn an_unknown_field_is_an_error_with_a_suggestion() {
    let rule = "  defaultAction: SCMP_ACT_ERRNO\n  syscalls:\n  - action: SCMP_ACT_ALLOW\n    names: [socket]\n";
    let with = |line: &str| seccomp("web", &format!("{rule}{line}\n"));
    let misspelt = with("    arg: [{index: 0, value: 1, op: SCMP_CMP_EQ}]");
    assert_refused_by_all(
        &misspelt,
        10,
        &["spec.syscalls[0].arg:", "did you mean args?"],
    );
    let pasted = with("    includes: {caps: [CAP_SYS_TIME]}");
    assert_refused_by_all(
        &pasted,
        10,
        &["spec.syscalls[0].includes:", "profile import"],
    );
    assert_refused_by_all(
        &with("block: [af-alg]"),
        10,
        &["block:", "check its indent"],
    );

    let apparmor = format!(
        "{API}\nkind: AppArmorProfile\nmetadata: {{name: a}}\nspec:\n  abstract:\n    filesystem:\n      readonlyPaths: [/a]\n"
    );
    assert_refused_by_all(&apparmor, 7, &["did you mean readOnlyPaths?"]);
    let selinux = format!(
        "{API}\nkind: SelinuxProfile\nmetadata: {{name: a}}\nspec:\n  permissive: \"false\"\n"
    );
    assert_refused_by_all(&selinux, 5, &["spec.permissive:", "true or false"]);
}

/// F35: a profile with a misspelt kind was passed over.
#[test]
fn an_unknown_kind_or_version_is_an_error_with_a_suggestion() {
    let sound = seccomp("web", "  defaultAction: SCMP_ACT_LOG\n");
    let misspelt = sound.replace("SeccompProfile", "Seccompprofile");
    assert_refused_by_all(&misspelt, 3, &["did you mean SeccompProfile?"]);
    for (right, wrong) in [
        ("/v1", "/v2"),
        ("profiles-", "profile-"),
        (API, "apiVersion: v1"),
    ] {
        let fix = "write security-profiles-operator.x-k8s.io/v1";
        assert_refused_by_all(&sound.replace(right, wrong), 2, &["apiVersion:", fix]);
    }
}

/// F35: JSON that imports to an object which the API server refuses was clean.
#[test]
fn an_import_must_fit_the_schema() {
    let listener =
        "{\"defaultAction\": \"SCMP_ACT_ALLOW\",\n\"listenerPath\": \"/run/agent.sock\"}";
    assert_refused_by_all(
        listener,
        2,
        &["spec.listenerPath:", "/var/run/security-profiles-operator/"],
    );
    let rule = |n| json!({"names": ["ioctl"], "action": "SCMP_ACT_ERRNO", "args": [{"index": 1, "value": n, "op": "SCMP_CMP_EQ"}]});
    let rules: Vec<Value> = (0..2049).map(rule).collect();
    let long = json!({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules});
    assert_refused_by_all(
        &long.to_string(),
        1,
        &["spec.syscalls:", "the limit is 2048"],
    );
}

/// F42: another project's `SeccompProfile` was taken for Berth's, and refused.
#[test]
fn a_kind_of_the_same_name_in_another_group_is_left_alone() {
    let other = "apiVersion: scanner.example.com/v1\nkind: SeccompProfile\nmetadata:\n  name: other\nspec:\n  containers: []\n";
    let imported = profile("import A", &[other]);
    assert_eq!((imported.code, &*imported.out), (0, other));
    let linted = profile("lint A", &[other]);
    assert_eq!((linted.code, &*linted.out), (0, ""));
    assert!(linted.err.contains("no profile"), "{}", linted.err);
}

/// F43: a key with no value, which the API server drops, was refused.
#[test]
fn a_null_field_counts_as_absent() {
    let bare = seccomp("web", "  defaultAction: SCMP_ACT_LOG\n");
    let with_nulls = format!("{bare}  architectures:\n  state:\n  syscalls: ~\n");
    assert_eq!(profile("lint A", &[&with_nulls]).code, 0);
    assert_eq!(profile("diff A B", &[&bare, &with_nulls]).code, 0);
}

#[test]
fn lint_checks_the_fields_of_berths_other_kinds() {
    let binding = format!(
        "{API}\nkind: ProfileBinding\nmetadata: {{name: a}}\nspec:\n  image: web\n  profileRef: {{kind: SeccompProfile, name: a}}\n"
    );
    assert_eq!(profile("lint A", &[&binding]).code, 0);
    let run = profile("lint A", &[&binding.replace("image", "imag")]);
    assert!(
        run.code == 3 && run.out.contains("A:5: error: ProfileBinding a: spec.imag:"),
        "{}",
        run.out
    );
}

#[test]
fn every_example_passes_lint() {
    let folder = berth_testbed::product::checkout().join("examples");
    let paths = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|end| end == "yaml"));
    let mut paths: Vec<String> = paths.map(|path| path.display().to_string()).collect();
    // These are patches for other tools, and no manifests.
    paths.retain(|path| !path.ends_with("-health.yaml"));
    let run = profile(&format!("lint {}", paths.join(" ")), &[]);
    assert!(paths.len() > 5 && run.code == 0, "{}", run.out);
}

#[test]
fn a_fault_is_at_its_own_line_and_a_child_points_to_its_base() {
    let base = seccomp(
        "base",
        "  defaultAction: SCMP_ACT_LOG\n  block: [nonsense]\n",
    );
    let child = seccomp(
        "web",
        "  defaultAction: SCMP_ACT_LOG\n  block: [af-alg]\n  baseProfileName: base\n",
    );
    let said = profile("lint A B", &[&base, &child]).out;
    assert!(
        said.contains("A:7: error") && said.contains("B:8: error"),
        "{said}"
    );

    let twice = seccomp("web", "  defaultAction: SCMP_ACT_LOG\n").repeat(2);
    assert_refused_by_all(&twice, 10, &["it is there twice"]);
    let cycle = seccomp(
        "web",
        "  defaultAction: SCMP_ACT_LOG\n  baseProfileName: web\n",
    );
    let run = profile("diff A A", &[&cycle]);
    assert!(run.code == 1 && run.err.contains("cycle"), "{}", run.err);
}

#[test]
fn a_fault_of_an_import_is_at_its_line_in_the_file() {
    let json = r#"{"DefaultAction": "SCMP_ACT_ALLOW", "Syscalls": [
        {"Names": ["ioctl"], "Action": "SCMP_ACT_ERRNO", "includes": {"arches": ["s390x"]}},
        {"Names": ["ioctl"], "Action": "SCMP_ACT_ERRNO",
         "Args": [{"Index": 6, "Op": "SCMP_CMP_EQ"}]}]}"#;
    assert_refused_by_all(json, 4, &["args[0].index"]);
    let cil =
        "; One\n\n; Two\n(block web\n  ; Three\n  (blockinherit container)\n  (tunable on true))\n";
    assert_refused_by_all(cil, 7, &["tunable"]);
    for (text, place) in [
        (cil.replace("tunable", "tpye"), "A:7: error"),
        (
            "# One\nprofile a {\n  /a r,\n}\n\n# Two\nprofile b {\n  capability nothing,\n}\n"
                .into(),
            "A:8: error",
        ),
    ] {
        let said = profile("lint A", &[&text]).out;
        assert!(
            said.starts_with(place) && said.contains("not-loadable"),
            "{said}"
        );
    }
}

/// F34: `diff` saw nothing in an edit that left the rendered text of the last profile as it was.
#[test]
fn diff_tells_of_a_profile_that_is_no_longer_enforced_and_of_a_change_in_a_base() {
    let strict = seccomp("web", "  defaultAction: SCMP_ACT_ERRNO\n");
    for (field, line) in [
        ("state: Disabled", "(state): was Enabled; is Disabled\n"),
        ("mode: Audit", "(mode): was Enforce; is Audit\n"),
    ] {
        let run = profile("diff A B", &[&strict, &format!("{strict}  {field}\n")]);
        assert_eq!((run.code, &*run.out), (3, line));
    }
    let child = seccomp(
        "kid",
        "  defaultAction: SCMP_ACT_ERRNO\n  baseProfileName: web\n",
    );
    let lax = strict.replace("ERRNO", "LOG");
    let run = profile("diff A B", &[&(strict + &child), &(lax + &child)]);
    assert!(
        run.code == 3 && run.out.starts_with("SeccompProfile web: "),
        "{}",
        run.out
    );
}

#[test]
fn diff_tells_of_what_an_import_leaves_out() {
    let old = "profile shop /bin/shop {\n  /a r,\n}\n";
    let new = "profile shop /bin/* {\n  /a r,\n  include if exists <local/shop>\n}\n";
    let run = profile("diff A B", &[old, new]);
    let lines = "- attachment /bin/shop\n+ attachment /bin/*\n+ include <local/shop>\n";
    assert_eq!((run.code, &*run.out), (3, lines));
    let imported = profile("import A", &[new]).out;
    assert_eq!(profile("diff A B", &[new, &imported]).code, 0);

    let old = r#"{"defaultAction": "SCMP_ACT_ERRNO", "syscalls": [
        {"names": ["mount"], "action": "SCMP_ACT_ALLOW", "includes": {"caps": ["CAP_SYS_ADMIN"]}}]}"#;
    let both = [old, &old.replace("mount", "bpf")];
    let run = profile("diff A B", &both);
    assert!(run.code == 0 && run.err.contains("--caps"), "{}", run.err);
    assert_eq!(profile("diff A B --caps SYS_ADMIN", &both).code, 3);
}

#[test]
fn a_key_with_two_values_is_a_warning_in_a_manifest_and_an_error_in_seccomp_json() {
    let manifest = seccomp(
        "web",
        "  defaultAction: SCMP_ACT_ERRNO\n  defaultAction: SCMP_ACT_LOG\n",
    );
    let run = profile("lint A", &[&manifest]);
    assert!(
        run.code == 0
            && run
                .out
                .contains("A:7: warning: spec.defaultAction: it has two"),
        "{}",
        run.out
    );
    let json = "{\"defaultAction\": \"SCMP_ACT_ERRNO\",\n\"defaultAction\": \"SCMP_ACT_LOG\"}";
    assert_refused_by_all(json, 2, &["it has two values"]);
}

/// F44: each profile was resolved beside all the others, which also held a file to the limit of a cluster.
#[test]
fn a_file_may_hold_more_profiles_than_a_cluster() {
    let on_base = |n| {
        seccomp(
            &format!("p{n}"),
            "  defaultAction: SCMP_ACT_LOG\n  baseProfileName: base\n",
        )
    };
    let mut text: String = (0..2001).map(on_base).collect();
    text += &seccomp("base", "  defaultAction: SCMP_ACT_LOG\n");
    let run = profile("lint A", &[&text]);
    assert!(
        run.code == 0 && run.out.contains("SeccompProfile p2000"),
        "{}",
        run.err
    );
}

#[test]
fn merge_and_render_take_spocs_flags() {
    let allowing = |names: &str| {
        let rule = format!("{{action: SCMP_ACT_ALLOW, names: [{names}]}}");
        seccomp(
            "web",
            &format!("  defaultAction: SCMP_ACT_ERRNO\n  syscalls: [{rule}]\n"),
        )
    };
    let (wide, narrow) = (allowing("read, write"), allowing("write"));
    let both = [&*wide, &narrow];
    assert_eq!(profile("merge --check A B", &both).code, 0);
    let lacking = profile("merge -c B A", &both);
    assert!(
        lacking.code == 3 && lacking.out.starts_with("read: "),
        "{}",
        lacking.out
    );

    let folder = tempfile::tempdir().unwrap();
    for (command, file, same_as) in [
        ("merge A B", "m.yaml", "merge A B"),
        ("merge A B", "m.json", "merge A B -o json"),
        ("render A", "x.json", "render A"),
    ] {
        let path = folder.path().join(file);
        let run = profile(&format!("{command} -o {}", path.display()), &both);
        assert_eq!((run.code, &*run.out), (0, ""));
        assert_eq!(
            fs::read_to_string(path).unwrap(),
            profile(same_as, &both).out
        );
    }
    assert_eq!(profile("merge A B -o jsno", &both).code, 2);
    let run = profile("render -p /bin/x A", &both);
    assert!(
        run.code == 1 && run.err.contains("attach to no program"),
        "{}",
        run.err
    );
}

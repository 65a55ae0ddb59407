//! Seeded AppArmor and SELinux profiles, hostile text included, against the real compilers. Nothing is loaded.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use berth_api::Kind;
use berth_profile::{Spec, apparmor, selinux};
use berth_testbed::vm;
use fastrand::Rng;
use serde_json::{Value, json};

fn run(command: &mut Command, input: &str) -> Result<String, String> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(text(output.stdout))
    } else {
        Err(text(output.stderr))
    }
}

fn parser(flag: &str, policy: &str) -> Result<String, String> {
    run(
        vm::program("/sbin/apparmor_parser").unwrap().args([
            flag,
            "--skip-kernel-load",
            "--skip-cache",
            "--quiet",
        ]),
        policy,
    )
}

fn render(kind: Kind, name: &str, spec: &Value) -> Result<String, String> {
    let limits = selinux::Limits {
        templates: ["net_container".into()].into(),
        ..selinux::Limits::default()
    };
    let rendered = match Spec::read(kind, spec).unwrap() {
        Spec::AppArmor(spec) => apparmor::render(name, &spec),
        Spec::Selinux(spec) => selinux::render(&[(name, &spec)], &limits),
        Spec::RawSelinux(spec) => selinux::render_raw(name, &spec, &limits),
        Spec::Seccomp(_) => unreachable!(),
    };
    rendered.map(|rendered| rendered.content)
}

/// Mostly one of `good`, and now and then with something in it that could end a rule or a block.
fn word(rng: &mut Rng, good: &[&str]) -> String {
    let hostile = [
        "\"",
        ",",
        "\n",
        "(",
        ")",
        "}",
        "{",
        "#",
        ";",
        "\\",
        " ",
        "\r",
        "\0",
        "é",
        "@{",
        "\" rw,}\nprofile evil {",
    ];
    let mut word = (*rng.choice(good).unwrap()).to_owned();
    if rng.u8(..16) == 0 {
        word.insert_str(
            word.floor_char_boundary(rng.usize(..=word.len())),
            rng.choice(hostile).unwrap(),
        );
    }
    word
}

fn words(rng: &mut Rng, good: &[&str]) -> Vec<String> {
    (0..rng.u8(..3)).map(|_| word(rng, good)).collect()
}

#[test]
fn every_apparmor_rendering_compiles_to_one_profile() {
    let paths = [
        "/",
        "/**",
        "/a b/*",
        "/proc/@{pid}/?",
        "@{PROC}/1",
        "/x+y@z:=~%",
        "ptrace (read),",
    ];
    let mut accepted = 0;
    for seed in 0..120 {
        let rng = &mut Rng::with_seed(seed);
        let mut allowed = json!({
            "executable": {"allowedExecutables": words(rng, &paths), "allowedLibraries": words(rng, &paths)},
            "filesystem": {"readOnlyPaths": words(rng, &paths), "writeOnlyPaths": words(rng, &paths), "readWritePaths": words(rng, &paths)},
            "network": {"allowRaw": rng.bool(), "allowedProtocols": {"allowTcp": rng.bool(), "allowUdp": rng.bool()}},
            "capability": {"allowedCapabilities": words(rng, &["sys_rawio", "CAP_CHOWN", "bpf"])},
        });
        let complain = rng.bool();
        let Ok(policy) = render(
            Kind::AppArmor,
            "0.p",
            &json!({"abstract": allowed, "complainMode": complain}),
        ) else {
            continue;
        };
        accepted += 1;
        assert_eq!(
            parser("--names", &policy).as_deref(),
            Ok("0.p\n"),
            "seed {seed}: {policy}"
        );
        assert_eq!(
            parser("--add", &policy).map(drop),
            Ok(()),
            "seed {seed}: {policy}"
        );
        assert!(
            policy.contains("complain") == complain
                && policy.contains("deny ") != complain
                && !policy.contains("mount"),
            "{policy}"
        );
        rng.shuffle(
            allowed["filesystem"]["readOnlyPaths"]
                .as_array_mut()
                .unwrap(),
        );
        assert_eq!(
            render(
                Kind::AppArmor,
                "0.p",
                &json!({"abstract": allowed, "complainMode": complain})
            ),
            Ok(policy)
        );
    }
    assert!((40..120).contains(&accepted), "{accepted}");
}

#[test]
fn raw_apparmor_text_defines_its_own_profile_and_no_other() {
    let raw = |policy: &str| {
        render(
            Kind::AppArmor,
            "p",
            &json!({"policy": policy, "mode": "Complain"}),
        )
    };
    for (policy, fault) in [
        ("profile p {\n}\nprofile q {\n}", "line 3"),
        ("/bin/sh {\n}\nprofile p {\n}", "line 1"),
        ("profile q {\n}", "object's name"),
        ("profile p /bin/sh {\n}", "attach"),
        ("profile p {\n include \"/etc/shadow\"\n}", "line 2"),
        (
            "profile p {\n #include <abstractions/../../shadow>\n}",
            "line 2",
        ),
        ("profile p {\n \"/a r,\n}", "quote"),
        ("profile p {\n", "never closed"),
    ] {
        assert!(
            raw(policy).is_err_and(|error| error.contains(fault)),
            "{policy}: {:?}",
            raw(policy)
        );
    }
    let rules = [
        "file,",
        "/{a,b}/** r,",
        "\"/} {\" r,",
        "^hat { }",
        "profile child { }",
        "# }\n",
        "signal (send,receive),",
        "} profile q {",
    ];
    let mut compiled = 0;
    for seed in 0..600 {
        let rng = &mut Rng::with_seed(seed);
        let header = word(
            rng,
            &[
                "profile p",
                "profile p flags=(attach_disconnected, enforce)",
            ],
        );
        let Ok(policy) = raw(&format!(
            "{header} {{\n{}\n{}\n}}",
            words(rng, &rules).join(" "),
            word(rng, &rules)
        )) else {
            continue;
        };
        let Ok(names) = parser("--names", &policy) else {
            continue;
        };
        compiled += 1;
        assert!(
            names
                .lines()
                .all(|name| name == "p" || name.starts_with("p//")),
            "seed {seed}: {policy}"
        );
    }
    assert!(compiled > 100, "{compiled}");
}

#[test]
fn every_selinux_rendering_compiles_with_berths_templates() {
    let statements = [
        "(allow process var_log_t (file (read)))",
        "; )\n",
        "(type extra)",
        "(typetransition process var_log_t file \")\" process)",
    ];
    let (mut policy, mut accepted) = (String::new(), 0);
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let allow = json!({word(rng, &["@self", "var_log_t"]): {word(rng, &["file", "dir"]): words(rng, &["read", "open"])}});
        let inherit = [json!({"name": word(rng, &["container", "net_container"])})];
        let structured = render(
            Kind::Selinux,
            &format!("s-{seed}"),
            &json!({"allow": allow, "inherit": inherit, "permissive": rng.bool()}),
        );
        let raw = format!(
            "(blockinherit container)\n{}",
            rng.choice(statements).unwrap()
        );
        accepted += usize::from(structured.is_ok());
        policy.extend(
            structured.into_iter().chain([render(
                Kind::RawSelinux,
                &format!("r-{seed}"),
                &json!({"policy": raw}),
            )
            .unwrap()]),
        );
    }
    assert!((200..400).contains(&accepted), "{accepted}");
    policy.extend([
        include_str!("../../agent/src/loader/container.cil"),
        include_str!("../../agent/src/loader/net_container.cil"),
    ]);
    let folder = tempfile::tempdir_in(vm::files().unwrap().join("root/tmp")).unwrap();
    fs::write(folder.path().join("all.cil"), policy).unwrap();
    let inside = |file: &str| {
        format!(
            "/tmp/{}/{file}",
            folder.path().file_name().unwrap().display()
        )
    };
    let mut secilc = vm::program("/usr/bin/secilc").unwrap();
    assert_eq!(
        run(
            secilc.args([
                "-o",
                &inside("policy"),
                "-f",
                &inside("contexts"),
                "/small.cil",
                &inside("all.cil")
            ]),
            ""
        )
        .map(drop),
        Ok(())
    );
}

#[test]
fn selinux_text_cannot_leave_its_block_or_pass_the_deny_lists() {
    for (policy, fault) in [
        (") (block other", "closes nothing"),
        ("(allow process a (file (read))", "never closed"),
        ("(in .container (type a))", "statement in"),
        ("(\"TypePermissive\" process)", "statement"),
        ("(macro m () (typepermissive process))", "statement"),
        ("(blockinherit virt_container)", "allowedSystemProfiles"),
        ("(typetransition a b file \"x\r\" ) (block a)", "ASCII"),
        ("process", "outside any statement"),
    ] {
        let result = render(
            Kind::RawSelinux,
            "p",
            &json!({"policy": format!("(blockinherit container)\n{policy}")}),
        );
        assert!(
            result
                .as_ref()
                .is_err_and(|error| error.contains(fault) && error.contains("line 2")),
            "{policy}: {result:?}"
        );
    }
    for (allow, fault) in [
        (json!({"shadow_t": {"file": ["read"]}}), "allowedTypes"),
        (json!({".shadow_t": {"file": ["read"]}}), "not a name"),
        (
            json!({"@self": {"capability": ["chown"]}}),
            "allowedClasses",
        ),
        (
            json!({"a_t": {"file": ["relabelto"]}}),
            "allowedPermissions",
        ),
        (json!({"a_t": {"file": ["all"]}}), "not a name"),
    ] {
        assert!(
            render(Kind::Selinux, "p", &json!({"allow": allow}))
                .is_err_and(|error| error.contains(fault)),
            "{allow}"
        );
    }
}

#[test]
fn the_render_command_prints_each_kind() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command.current_dir(berth_testbed::product::checkout().join("examples"));
    let printed = run(
        command.args([
            "profile",
            "render",
            "seccomp.yaml",
            "apparmor.yaml",
            "selinux.yaml",
        ]),
        "",
    )
    .unwrap();
    for part in [
        "\"defaultAction\"",
        "profile \"read-logs\" flags=",
        "(block read-logs\n  (blockinherit container)",
    ] {
        assert!(printed.contains(part), "{printed}");
    }
}

/// F33: AppArmor 4 labels the runtimes, and a container that takes no signal from them cannot be stopped.
#[test]
fn an_abstract_profile_and_the_recorders_take_signals_from_the_runtimes() {
    let recorder = berth_api::recording::Method::AppArmor.spec();
    for spec in [json!({"abstract": {}}), recorder] {
        let policy = render(Kind::AppArmor, "berth-recording", &spec).unwrap();
        assert_eq!(parser("--add", &policy).map(drop), Ok(()), "{policy}");
        for peer in ["peer=runc,", "peer=crun,", "@{profile_name}//&"] {
            let is_the_rule =
                |line: &str| line.trim().starts_with("signal ") && line.contains(peer);
            assert!(policy.lines().any(is_the_rule), "{peer}: {policy}");
        }
    }
}

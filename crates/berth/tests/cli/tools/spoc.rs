//! The commands with the flags of `spoc`.

use std::fs;

use serde_json::{Value, json};

use crate::registries::{
    BASIC, Content, Home, PROFILE, assert_says,
    server::{Reply, Server},
};

/// The output of a line that succeeds.
#[track_caller]
fn output(home: &Home, line: &str) -> String {
    let run = home.run(line);
    assert_eq!(run.code, 0, "{line}: {}", run.err);
    run.out
}

/// The calls that `berth record` allows with these flags. It leaves the profile in its default file.
fn recorded(home: &Home, flags: &str) -> Vec<String> {
    assert_eq!(
        output(home, &format!("berth record {flags} echo hi")),
        "hi\n"
    );
    let text = fs::read_to_string(home.path().join("profile.yaml")).unwrap();
    let manifest: Value = serde_saphyr::from_str(&text).unwrap();
    serde_json::from_value(manifest["spec"]["syscalls"][0]["names"].clone()).unwrap()
}

#[test]
fn record_takes_the_base_that_it_is_given() {
    let home = Home::new();
    for (flags, expected) in [
        ("", &["capset"][..]),
        ("--privileged --", &["capset"]),
        ("-n --", &[]),
        ("-b swapon --", &["swapon"]),
        (
            "-b swapon,swapoff --base-syscalls reboot",
            &["reboot", "swapoff", "swapon"],
        ),
        ("-n -b swapon", &[]),
    ] {
        let mut allowed = recorded(&home, flags);
        assert!(allowed.contains(&"write".into()));
        allowed.retain(|name| ["capset", "reboot", "swapoff", "swapon"].contains(&name.as_str()));
        assert_eq!(allowed, expected, "{flags}");
    }
    assert_eq!(output(&home, "berth run echo hi"), "hi\n");
    assert_says(
        &home.run("berth r -b raed true").err,
        &["warning", "no syscall \"raed\""],
    );
}

#[test]
fn all_after_the_program_is_the_programs() {
    let home = Home::new();
    home.write("a.yaml", r#"{"defaultAction": "SCMP_ACT_ALLOW"}"#);
    for (line, expected) in [
        ("run -p a.yaml echo hi", "hi\n"),
        ("run -t seccomp -p a.yaml -- echo hi", "hi\n"),
        (
            "x --privileged --profile a.yaml echo -n hi -p b --help -- c",
            "hi -p b --help -- c",
        ),
        ("run -p a.yaml echo -- hi", "-- hi\n"),
        ("record echo -n -o hi", "-o hi"),
    ] {
        assert_eq!(output(&home, &format!("berth {line}")), expected);
    }
    assert_eq!(home.run("berth run --no-such-flag echo hi").code, 2);
}

#[test]
fn what_only_spoc_does_is_refused_with_what_to_do() {
    let home = Home::new();
    for (line, instead) in [
        ("record -t raw-all -- echo hi", "ProfileRecording"),
        ("record -t all echo hi", "ProfileRecording"),
        ("record -t apparmor echo hi", "ProfileRecording"),
        ("record -t raw-apparmor echo hi", "ProfileRecording"),
        ("record --no-proc-start echo", "leave the flag out"),
        ("run -t apparmor echo hi", "aa-exec"),
        ("merge a.yaml b.yaml", "berth profile merge"),
        ("convert a.yaml", "berth profile render"),
        ("profile convert a.yaml", "berth profile render"),
        ("push -f a.yaml", "berth profile push"),
        ("pull", "berth profile pull"),
        ("install a.yaml", "apparmor_parser --replace"),
        ("remove a.yaml", "apparmor_parser --remove"),
    ] {
        let run = home.run(&format!("berth {line}"));
        assert_eq!((run.code, &*run.out), (2, ""), "{line}");
        assert_says(&run.err, &[instead]);
    }
}

#[test]
fn version_is_a_command() {
    let home = Home::new();
    let version = env!("CARGO_PKG_VERSION");
    for line in ["berth version", "berth v", "berth --version"] {
        assert_eq!(output(&home, line), format!("berth {version}\n"));
    }
    let printed: Value = serde_json::from_str(&output(&home, "berth version -j")).unwrap();
    assert_eq!(printed, json!({"version": version}));
}

#[test]
fn pull_takes_the_short_flags() {
    let (home, registry) = (Home::new(), Content::new().serve_to(BASIC));
    let pull = format!(
        "berth profile pull --plain-http -u user {}/base:v1",
        registry.host
    );
    assert_eq!(
        output(&home, &format!("echo secret | {pull} -s --password-stdin")),
        PROFILE
    );
    let run = home.run(&format!(
        "PASSWORD=secret {pull} -i someone --allowed-oidc-issuer-regexp any"
    ));
    assert_says(&run.err, &["is not signed"]);
}

#[test]
fn push_takes_lists() {
    let home = Home::new();
    for file in ["a.yaml", "b.yaml", "profile.yaml"] {
        home.write(file, PROFILE);
    }
    let registry = Server::start(|_| Reply::status(202).with("Location", "/upload"));
    let manifest = |flags: &str| {
        output(
            &home,
            &format!(
                "berth profile push --plain-http {flags} {}/base:v1",
                registry.host
            ),
        );
        registry.requests().pop().unwrap().body
    };
    let listed = manifest(
        "--profiles a.yaml,b.yaml --platforms linux/amd64 --platforms linux/arm64 --annotations 'b:1, a: 2:3'",
    );
    assert_eq!(
        listed,
        manifest("-f a.yaml -p linux/amd64 -f b.yaml -p linux/arm64 -a b:1 -a a:2:3")
    );
    let listed: Value = serde_json::from_str(&listed).unwrap();
    assert_eq!(listed["annotations"], json!({"a": "2:3", "b": "1"}));
    let title = "org.opencontainers.image.title";
    assert_eq!(
        listed["layers"][1]["annotations"][title],
        "profile-linux-arm64.yaml"
    );

    // The bytes decide the digest, and so whether a signature outlives another push of the same file.
    let layer = &listed["layers"][0];
    let expected = json!({
        "annotations": {"a": "1,2"},
        "artifactType": "application/vnd.unknown.config.v1+json",
        "config": {
            "digest": "sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a",
            "mediaType": "application/vnd.oci.empty.v1+json",
            "size": 2,
        },
        "layers": [{
            "annotations": {title: "profile.yaml"},
            "digest": layer["digest"],
            "mediaType": "application/vnd.oci.image.layer.v1.tar",
            "size": layer["size"],
        }],
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "schemaVersion": 2,
    });
    assert_eq!(manifest("--disable-signing -a a:1,2"), expected.to_string());
}

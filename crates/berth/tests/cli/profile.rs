use std::{fs, process::Command};

use berth_profile::import::DEFAULT_CAPABILITIES;
use berth_testbed::product;

use crate::{assert_snapshot, berth};

const DOCKER: &str = r#"{
  "defaultAction": "SCMP_ACT_ERRNO",
  "archMap": [{"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86"]}],
  "syscalls": [
    {"name": "read", "action": "SCMP_ACT_ALLOW", "args": null},
    {"names": ["mount"], "action": "SCMP_ACT_ALLOW", "includes": {"caps": ["CAP_SYS_ADMIN"]}},
    {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errno": "ENOSYS", "excludes": {"caps": ["CAP_SYS_ADMIN"]}},
    {"names": ["set_tls"], "action": "SCMP_ACT_ALLOW", "includes": {"arches": ["arm64"]}},
    {"names": ["wirte"], "action": "SCMP_ACT_ALLOW", "args": [{"index": 0, "value": 18446744073709551615, "op": "SCMP_CMP_NE"}]}
  ]
}"#;
const APPARMOR: &str = "# A comment\n#include <tunables/global>\n/usr/bin/web flags=(complain) {\n  /etc/{a,b} r,\n}\n";
const CIL: &str = "; A comment\n(block web_app\n  (blockinherit container)\n  (allow process web_app.process (file (read))))\n";
const OLD: &str = "apiVersion: security-profiles-operator.x-k8s.io/v1alpha2
kind: SelinuxProfile
metadata: {name: web, namespace: shop}
spec: {permissive: true, disabled: false}
---
apiVersion: security-profiles-operator.x-k8s.io/v1alpha1
kind: ProfileBinding
metadata: {name: web, namespace: shop}
spec: {image: web, profileRef: {kind: SelinuxProfile, name: web}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: other, uid: kept}}
";
const UNWISE: &str = "apiVersion: security-profiles-operator.x-k8s.io/v1
kind: SeccompProfile
metadata: {name: unwise}
spec:
  defaultAction: SCMP_ACT_ERRNO
  syscalls:
    - action: SCMP_ACT_ALLOW
      names: [close, exit_group, futex, openat, write, read]
    - action: SCMP_ACT_ALLOW
      names:
        - opne
        - ptrace
    - {action: SCMP_ACT_KILL, names: [read]}
---
apiVersion: security-profiles-operator.x-k8s.io/v1
kind: RawSelinuxProfile
metadata: {name: raw}
spec:
  policy: |
    (blockinherit container)
    (typepermissive process)
";

#[test]
fn each_format_and_command_gives_its_result() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let (docker, selinux) = (
        file("docker.json", DOCKER),
        fs::read_to_string(product::checkout().join("examples/selinux.yaml")).unwrap(),
    );
    let wider = DOCKER
        .replace("\"arm64\"", "\"amd64\"")
        .replace("SCMP_CMP_NE", "SCMP_CMP_EQ");
    let apparmor = fs::read_to_string(product::checkout().join("examples/apparmor.yaml")).unwrap();
    let cases = [
        ("import - --name a", DOCKER.into()),
        (
            "import - --arch arm64 --caps sys_admin -o json",
            DOCKER.into(),
        ),
        (
            "import -",
            DOCKER.replace(
                "\"name\": \"read\"",
                "\"name\": \"read\", \"names\": [\"a\"]",
            ),
        ),
        ("import -", DOCKER.replace("\"name\": \"read\",", "")),
        ("import -", DOCKER.replace("\"arches\"", "\"distros\"")),
        ("import -", APPARMOR.into()),
        ("import -", CIL.into()),
        ("import -", OLD.into()),
        ("import - --keep-paths", OLD.into()),
        (
            "import -",
            format!("{OLD}---\n{}", OLD.replace("shop", "bank")),
        ),
        ("lint -", UNWISE.into()),
        ("lint - --strict", DOCKER.into()),
        ("lint - -o sarif", "a: [".into()),
        ("diff DOCKER -", wider.clone()),
        (
            "diff DOCKER -",
            berth(&["profile", "import", &docker], "").out,
        ),
        (
            "diff examples/selinux.yaml -",
            selinux.replace("file: [getattr", "file: [write"),
        ),
        ("merge DOCKER -", wider),
        (
            "merge examples/apparmor.yaml -",
            apparmor.replace("readOnly", "writeOnly"),
        ),
    ];
    let section = |(command, input): (&str, String)| {
        let args: Vec<&str> = command
            .split(' ')
            .map(|word| if word == "DOCKER" { &docker } else { word })
            .collect();
        let run = berth(&[&["profile"], &args[..]].concat(), &input);
        format!(
            "$ berth profile {command}\n{}{}(exit {})\n",
            run.err, run.out, run.code
        )
    };
    assert_snapshot(
        "crates/berth/tests/cli/profile.txt",
        &cases.map(section).join("\n"),
    );
}

#[test]
fn imported_files_compile_to_the_same_filter_as_the_originals() {
    let compile = |profile: &str, capabilities: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, profile).unwrap();
        let mut python = Command::new("python3");
        let output = python
            .args(["-c", include_str!("oracle.py"), capabilities])
            .stdin(file.reopen().unwrap())
            .output()
            .unwrap();
        assert!(
            output.status.success() && !output.stdout.is_empty(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    };
    let samples = ["moby/default.json", "jessfraz/chrome.json"]
        .into_iter()
        .filter_map(product::sample)
        .map(|path| fs::read_to_string(path).unwrap());
    for original in samples.chain([DOCKER.replace("\"errno\": \"ENOSYS\"", "\"errnoRet\": 38")]) {
        let filters = [DEFAULT_CAPABILITIES, "none", "SYS_ADMIN"].map(|capabilities| {
            let imported = berth(
                &["profile", "import", "-", "--caps", capabilities],
                &original,
            );
            let rendered = berth(&["profile", "render", "-"], &imported.out);
            assert!(
                compile(&rendered.out, "none") == compile(&original, capabilities),
                "{capabilities}: {}{}",
                imported.err,
                rendered.err
            );
            compile(&rendered.out, "none")
        });
        assert_eq!(filters[0] != filters[2], original.contains("CAP_SYS_ADMIN"));
    }
}

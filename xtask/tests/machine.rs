//! On a machine that lacks something, both of the README's commands stop before they build anything.

#![allow(clippy::unwrap_used, reason = "helpers fail their test")]

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Runs each command after the words of `prefix`, in a folder that is also the script's `$TMPDIR`.
fn assert_refused(prefix: &str, complaint: &str) {
    // Another user may not be able to reach Cargo's folders.
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    fs::copy(env!("CARGO_BIN_EXE_xtask"), folder.path().join("xtask")).unwrap();
    for task in ["demo", "test"] {
        let output = Command::new("unshare")
            .args(["--mount", "sh", "-ec", &format!("{prefix} ./xtask {task}")])
            .current_dir(&folder)
            // If the check lets it pass, there is nothing to build with.
            .env("CARGO", "false")
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{said}");
        assert!(said.contains(complaint), "{said}");
        assert!(!said.contains("Build Berth"), "{said}");
    }
}

#[test]
fn without_root() {
    assert_refused("setpriv --reuid=65534", "needs root");
}

#[test]
fn without_micromamba() {
    assert_refused(
        "mkdir -p bin; ln -sf $(command -v id) $(command -v df) bin; PATH=$PWD/bin",
        "micromamba is missing",
    );
}

#[test]
fn with_too_little_disk() {
    assert_refused(
        "mkdir -p small; mount -t tmpfs -o size=1m tmpfs small; TMPDIR=$PWD/small",
        "/small has 0 GiB free and needs 10; make room, or point TMPDIR elsewhere",
    );
}

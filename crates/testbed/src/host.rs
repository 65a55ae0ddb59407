//! What a cluster needs from the machine: Linux, root and a few Debian packages.

use std::collections::BTreeSet;
use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{process, tools};

pub(crate) const BUSYBOX_PROGRAM: &str = "/bin/busybox";
pub(crate) const CNI_PLUGINS: &str = "/usr/lib/cni";

/// The syscalls that `strace -f` sees when a busybox applet runs on this machine.
pub fn host_calls(command: &[&str]) -> Result<BTreeSet<String>> {
    prepare()?;
    let folder = tempfile::tempdir()?;
    let (applet, log) = (folder.path().join(command[0]), folder.path().join("log"));
    std::os::unix::fs::symlink(BUSYBOX_PROGRAM, &applet)?;
    process::output_blocking(
        Command::new("strace")
            .arg("-fqqo")
            .arg(&log)
            .arg(applet)
            .args(&command[1..])
            .current_dir("/")
            .env_remove("PWD"),
    )?;
    let text = std::fs::read_to_string(log)?;
    let calls = text.lines().filter_map(|line| {
        Some(
            line.split_whitespace()
                .nth(1)?
                .split_once('(')?
                .0
                .to_owned(),
        )
    });
    let calls: BTreeSet<String> = calls.collect();
    ensure!(calls.contains("execve"), "strace saw no start: {text}");
    Ok(calls)
}

/// Fails, saying what to do, unless this process can run a cluster. Installs missing packages.
pub(crate) fn prepare() -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "the test cluster needs Linux: run this in a Debian virtual machine"
    );
    ensure!(
        rustix::process::geteuid().is_root(),
        "the test cluster needs root to create namespaces: run this again under `sudo -E env \"PATH=$PATH\"`"
    );
    if missing_packages().is_empty() {
        return Ok(());
    }
    let _lock = tools::lock()?;
    let missing = missing_packages();
    if missing.is_empty() {
        return Ok(());
    }
    let list = missing.join(" ");
    ensure!(
        has_program("apt-get"),
        "there is no apt-get: install this system's equivalents of the Debian packages {list} \
         (CNI plugins belong in {CNI_PLUGINS}, a static busybox at {BUSYBOX_PROGRAM})"
    );
    eprintln!("testbed: installing {list} with apt-get");
    process::output_blocking(Command::new("apt-get").args(["update", "-qq"]))?;
    let mut install = Command::new("apt-get");
    install
        .args(["install", "-qqy", "--no-install-recommends"])
        .args(missing)
        .env("DEBIAN_FRONTEND", "noninteractive");
    process::output_blocking(&mut install).map(drop)
}

/// Looks for files rather than packages, so that a program from another source is used and not replaced.
fn missing_packages() -> Vec<&'static str> {
    let packages = [
        ("bash", has_program("bash")),
        ("busybox-static", has_static_busybox()),
        (
            "containernetworking-plugins",
            Path::new(CNI_PLUGINS).join("bridge").exists(),
        ),
        ("e2fsprogs", has_program("mke2fs")),
        ("iproute2", has_program("ip")),
        ("iptables", has_program("iptables")),
        ("patchelf", has_program("patchelf")),
        ("strace", has_program("strace")),
        (
            "util-linux",
            ["nsenter", "setpriv", "setsid", "unshare"]
                .into_iter()
                .all(has_program),
        ),
    ];
    packages
        .into_iter()
        .filter(|(_, present)| !present)
        .map(|(package, _)| package)
        .collect()
}

/// The `busybox` package puts a program at the same path that needs libraries the image lacks.
fn has_static_busybox() -> bool {
    Path::new(BUSYBOX_PROGRAM).exists()
        && process::output_blocking(Command::new("ldd").arg(BUSYBOX_PROGRAM)).is_err()
}

pub(crate) fn has_program(name: &str) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(name).is_file())
}

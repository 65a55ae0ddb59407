//! The tasks that drive Cargo.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use berth_testbed::product;
use serde_json::Value;

/// Cargo in the checkout, without the variables that `cargo run` set: build scripts watch them and would run again.
pub fn command() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(product::checkout());
    cargo
}

/// Runs a command on this terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        status.success(),
        "{} ended with {status}",
        command.get_program().display()
    );
    Ok(())
}

/// Builds `berth` for release with the C library linked in, and gives its path.
fn static_binary() -> Result<PathBuf> {
    let mut cargo = command();
    cargo.args([
        "rustc",
        "--release",
        "--locked",
        "--package=berth",
        "--bin=berth",
    ]);
    cargo.args([
        "--message-format=json-render-diagnostics",
        "--",
        "-Ctarget-feature=+crt-static",
    ]);
    let output = cargo
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "berth did not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .flatten();
    let binary = messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .last();
    binary.context("cargo did not say where the binary is")
}

/// Writes the image.
pub fn image(out: &Path) -> Result<()> {
    product::pack(&static_binary()?, out)?;
    eprintln!("wrote {} to {}", product::IMAGE, out.display());
    Ok(())
}

/// Writes the image beside the binary, and gives its path.
pub fn scratch_image() -> Result<PathBuf> {
    let binary = static_binary()?;
    let archive = binary.with_file_name("berth-image.tar");
    product::pack(&binary, &archive)?;
    Ok(archive)
}

/// Runs the workspace's tests. With `all`, those on a cluster get the binary that is shipped, which is slow to build.
pub fn test(all: bool, filters: &[String]) -> Result<()> {
    let mut cargo = command();
    if all {
        cargo.env("BERTH_BINARY", static_binary()?);
    }
    // Tests on clusters wait for part of their time. Kubernetes' servers spend much of theirs collecting garbage, and
    // waking threads for which no core is free.
    let threads = std::thread::available_parallelism()?.get().min(7) + 1;
    for (name, value) in [
        ("RUST_TEST_THREADS", threads),
        ("GOGC", 300),
        ("GOMAXPROCS", 1),
    ] {
        cargo.env(name, env::var(name).unwrap_or_else(|_| value.to_string()));
    }
    cargo.args(["test", "--workspace", "--locked", "--no-fail-fast", "--"]);
    run(cargo.args(all.then_some("--include-ignored")).args(filters))
}

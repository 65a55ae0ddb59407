//! The tasks that drive Cargo.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use berth_testbed::product;
use serde_json::Value;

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

/// The unoptimised `berth` that the launcher has built beside this program, for the demo and the tests.
pub fn development_binary() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("berth"))
}

/// Builds `berth` for release with the C library linked in, and gives its path.
pub fn static_binary() -> Result<PathBuf> {
    let mut cargo = xtask::cargo();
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

//! The optimised `berth` and its host plugin with the C library linked in, for this machine's processor or the other one.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use berth_testbed::{product::HOST_PLUGIN, tools};
use serde_json::Value;

use crate::cargo;

/// A processor, by its name in images and in Debian.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Architecture {
    Amd64,
    Arm64,
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];

    pub fn name(self) -> &'static str {
        match self {
            Self::Amd64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    /// Its name for compilers.
    fn processor(self) -> &'static str {
        match self {
            Self::Amd64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// Rust's target.
    pub fn target(self) -> String {
        format!("{}-unknown-linux-gnu", self.processor())
    }

    pub fn is_native(self) -> bool {
        self.processor() == std::env::consts::ARCH
    }

    fn c_compiler(self) -> String {
        format!("{}-linux-gnu-gcc", self.processor())
    }

    /// Fails, saying what to install, unless this machine can link for the processor.
    pub fn require_compiler(self) -> Result<()> {
        let version = Command::new(self.c_compiler()).arg("--version").output();
        if !self.is_native() && version.is_err() {
            let name = self.name();
            bail!(
                "building for {name} needs {}: run `apt-get install crossbuild-essential-{name}`",
                self.c_compiler()
            );
        }
        Ok(())
    }
}

/// Builds for this machine, and gives the path of `berth`. The host plugin is beside it.
pub fn native() -> Result<PathBuf> {
    finish(release_build(HOST_PLUGIN))?;
    finish(release_build("berth"))
}

/// The same for any processor.
pub fn build(architecture: Architecture) -> Result<PathBuf> {
    if architecture.is_native() {
        return native();
    }
    architecture.require_compiler()?;
    cross_build(architecture, HOST_PLUGIN)?;
    cross_build(architecture, "berth")
}

fn cross_build(architecture: Architecture, program: &str) -> Result<PathBuf> {
    let (mut build, target) = (release_build(program), architecture.target());
    let linker = format!("CARGO_TARGET_{target}_LINKER")
        .replace('-', "_")
        .to_uppercase();
    build.env(linker, architecture.c_compiler());
    build.args(["--target", &target]);
    if !has_standard_library(&target)? {
        compile_standard_library(&mut build)?;
    }
    finish(build)
}

fn release_build(program: &str) -> Command {
    let mut build = xtask::cargo();
    build.args([
        "rustc",
        "--release",
        "--locked",
        "--package",
        program,
        "--bin",
        program,
    ]);
    build.arg("--message-format=json-render-diagnostics");
    build
}

fn has_standard_library(target: &str) -> Result<bool> {
    let folder = rustc(&["--print=target-libdir", "--target", target])?;
    Ok(Path::new(folder.trim()).exists())
}

/// For a machine on which `rustup target add` has not been run. It takes two unstable settings of Cargo.
fn compile_standard_library(build: &mut Command) -> Result<()> {
    let description = rustc(&["--version"])?;
    let version = description
        .split(' ')
        .nth(1)
        .context("rustc has no version")?;
    build
        .arg("-Zbuild-std=std,panic_abort")
        .env("RUSTC_BOOTSTRAP", "1");
    // Build scripts notice that variable, so in one folder this build and the native one would undo each other's work.
    build.env(
        "CARGO_BUILD_BUILD_DIR",
        "{cargo-cache-home}/build/berth/with-std",
    );
    build.env("__CARGO_TESTS_ONLY_SRC_ROOT", tools::rust_sources(version)?);
    Ok(())
}

fn rustc(args: &[&str]) -> Result<String> {
    cargo::output(
        Command::new("rustc")
            .args(args)
            .current_dir(xtask::checkout()),
    )
}

/// With a glibc before 2.36, a static program that has them would crash.
fn c_library_reads_packed_relocations() -> bool {
    let version =
        cargo::output(Command::new("getconf").arg("GNU_LIBC_VERSION")).unwrap_or_default();
    let minor = version.trim().strip_prefix("glibc 2.");
    minor.is_some_and(|minor| minor.parse().is_ok_and(|minor: u32| minor >= 36))
}

fn finish(mut build: Command) -> Result<PathBuf> {
    build.args(["--", "-Ctarget-feature=+crt-static"]);
    // A program reads all its relocations as it starts. Unpacked, they are over 1 MiB of each agent's resident memory.
    if c_library_reads_packed_relocations() {
        build.arg("-Clink-arg=-Wl,-z,pack-relative-relocs");
    }
    let printed = cargo::output(&mut build).context("berth did not build")?;
    let messages = serde_json::Deserializer::from_str(&printed)
        .into_iter::<Value>()
        .flatten();
    let binary = messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .last();
    binary.context("cargo did not say where the binary is")
}

//! The last release, built from this repository's history, for the tests of compatibility.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{process, product, tools};

/// The commit that counts as released.
pub const COMMIT: &str = "1a45530";
/// The name of the release's image.
pub const IMAGE: &str = "localhost/berth:released";

/// What a user of the release has.
pub struct Release {
    /// Its `berth`.
    pub binary: PathBuf,
    /// Its chart's folder.
    pub chart: PathBuf,
    /// An archive of [`IMAGE`].
    pub image: PathBuf,
}

impl Release {
    /// Builds the release on first use.
    pub fn get() -> Result<Self> {
        let folder = tools::once(&format!("release-{COMMIT}"), build)?;
        Ok(Self::within(&folder))
    }

    fn within(folder: &Path) -> Self {
        Self {
            binary: folder.join("target/debug/berth"),
            chart: folder.join("charts/berth"),
            image: folder.join("image.tar"),
        }
    }
}

fn build(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let sources = folder.join("sources.tar");
    let mut git = Command::new("git");
    git.args(["archive", COMMIT, "--output"]).arg(&sources);
    process::output_blocking(git.current_dir(product::checkout())).with_context(|| {
        format!("the checkout needs the commit {COMMIT}; in a shallow clone, run `git fetch --unshallow`")
    })?;
    tar::Archive::new(fs::File::open(&sources)?).unpack(folder)?;

    // With this checkout's settings, the dependencies that are compiled already serve the release too.
    for file in [".cargo/config.toml", ".cargo/rustc-wrapper"] {
        fs::copy(product::checkout().join(file), folder.join(file))?;
    }
    let mut cargo = tools::on_machine_network(env!("CARGO"));
    cargo.args([
        "build",
        "--workspace",
        "--locked",
        "--bin=berth",
        "--target-dir=target",
    ]);
    cargo.env("CARGO_INCREMENTAL", "0").current_dir(folder);
    ensure!(cargo.status()?.success(), "the release did not build");

    let release = Release::within(folder);
    product::pack_as(IMAGE, &release.binary, &release.image)
}

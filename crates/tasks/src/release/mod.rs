//! `cargo xtask release`: the signed image and chart in a registry, and the files that people download.

mod chart;
mod downloads;
mod registry;
mod sbom;
mod signer;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use berth_testbed::{image, product, tools};

use crate::binary::{self, Architecture};
use crate::cargo;
use registry::Registry;
use signer::Signer;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// Where to push: the image becomes HOST/PATH/berth, and the chart HOST/PATH/charts/berth
    #[arg(long, value_name = "HOST/PATH", value_parser = registry::location)]
    registry: String,
    /// The registry has no TLS
    #[arg(long)]
    plain_http: bool,
    /// The file or KMS address of cosign's key [default: sign without a key, as the workflow or the one who logs in]
    #[arg(long)]
    key: Option<String>,
    /// Keep the signatures out of the public transparency log
    #[arg(long, requires = "key")]
    private: bool,
    /// Where the files will be published, for the krew manifest [default: it names only the archives' files]
    #[arg(long, value_name = "URL")]
    download_url: Option<String>,
    /// The tag that is being released, which must be v and the workspace's version
    #[arg(long)]
    tag: Option<String>,
    /// The folder for the files, which must be empty or absent
    #[arg(long, value_name = "FOLDER", default_value = "target/dist")]
    out: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (scratch, out) = (scratch.path(), args.out.as_path());

    // The builds take many minutes, so whatever can be refused is refused before them.
    require_one_version(args.tag.as_deref())?;
    require_empty(out)?;
    for architecture in Architecture::ALL {
        architecture.require_compiler()?;
    }
    let signer = Signer::new(args, scratch)?;
    let registry = Registry::connect(args, scratch)?;

    let mut binaries = Vec::new();
    for architecture in Architecture::ALL {
        binaries.push((architecture, binary::build(architecture)?));
    }
    let sbom = out.join(format!("berth_{VERSION}.cdx.json"));
    fs::write(&sbom, sbom::document()?)?;

    // The image gets its tag only once it is signed, and the chart comes only after its image.
    let layout = scratch.join("image");
    let digest = pack_image(&binaries, &layout)?;
    let unnamed = registry.push_image(&layout, &digest)?;
    signer.sign(&unnamed)?;
    signer.attest_sbom(&unnamed, &sbom)?;
    let image = registry.tag_image(&digest)?;
    let chart = registry.push_chart(&chart::package(&image, scratch, out)?)?;
    signer.sign(&chart)?;

    let checksums = downloads::write(&binaries, &image, args.download_url.as_deref(), out)?;
    signer.sign_file(&checksums)?;
    println!(
        "image: {image}\nchart: oci://{chart}\nfiles: {}",
        out.display()
    );
    Ok(())
}

fn require_one_version(tag: Option<&str>) -> Result<()> {
    if let Some(tag) = tag {
        ensure!(
            tag.strip_prefix('v') == Some(VERSION),
            "the tag is {tag}, but Cargo.toml has the version {VERSION}: change one of them"
        );
    }
    chart::require_version()
}

/// A file of an earlier release would be listed and signed with this one.
fn require_empty(folder: &Path) -> Result<()> {
    let name = folder.display();
    fs::create_dir_all(folder).with_context(|| format!("cannot create {name}"))?;
    ensure!(
        fs::read_dir(folder)?.next().is_none(),
        "{name} is not empty: remove it, or give another folder to --out"
    );
    Ok(())
}

fn pack_image(binaries: &[(Architecture, PathBuf)], layout: &Path) -> Result<String> {
    let images: Vec<(&str, Vec<image::Entry>)> = binaries
        .iter()
        .map(|(architecture, binary)| (architecture.name(), product::programs(binary)))
        .collect();
    image::pack_index(&images, &product::image_config(), layout)
}

/// `cargo xtask lint-release`
pub fn lint(advisories: bool) -> Result<()> {
    let programs = tools::release_checkers()?;
    let mut deny = Command::new(programs.join("cargo-deny"));
    deny.args(["--locked", "check", "licenses", "sources"]);
    if advisories {
        deny.arg("advisories");
    }
    cargo::run(deny.current_dir(product::checkout()))?;
    let workflow = product::checkout().join(".github/workflows/release.yaml");
    cargo::run(Command::new(programs.join("actionlint")).arg(workflow))
}

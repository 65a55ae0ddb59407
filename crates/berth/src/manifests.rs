//! `berth manifests`. The text is the chart's own output, which `cargo xtask generate` renders with two placeholders.

use crate::{args, output};

pub const CRDS: &str = include_str!("../../../charts/berth/files/crds.yaml");
const RENDERED: &str = include_str!("manifests.yaml");

#[derive(clap::Args)]
pub struct Args {
    /// The image of the controller and the agent
    #[arg(long, value_parser = image)]
    image: String,
    #[command(flatten)]
    install: args::Namespace,
}

fn image(text: &str) -> Result<String, String> {
    if !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-/:@[]".contains(c))
    {
        Ok(text.into())
    } else {
        Err("give an image reference, such as localhost/berth:dev".into())
    }
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let namespace = &args.install.namespace;
    let parts = RENDERED
        .split("placeholder-image")
        .map(|part| part.replace("placeholder-namespace", namespace));
    let objects = parts.collect::<Vec<_>>().join(&args.image);
    // The agent mounts a folder of its node, which no lower level of Pod Security allows.
    let text = format!(
        "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: \"{namespace}\"\n  labels:\n    \
         pod-security.kubernetes.io/enforce: privileged\n{CRDS}{objects}"
    );
    output::print(&text)
}

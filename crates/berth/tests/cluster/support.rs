use std::{
    env,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use anyhow::Result;
use berth_api::names;
pub use berth_testbed::product::CONTROLLER_ON_NODE1;
use berth_testbed::{Cluster, Fleet, NodeOptions, Options, objects::*, product, wait};
use serde_json::Value;

pub const PATIENCE: Duration = Duration::from_mins(5);

/// The binary under test: the static one if `cargo xtask test --all` runs this, or else Cargo's own build.
pub fn binary() -> PathBuf {
    env::var_os("BERTH_BINARY")
        .unwrap_or_else(|| env!("CARGO_BIN_EXE_berth").into())
        .into()
}

pub fn image() -> &'static Path {
    static IMAGE: LazyLock<PathBuf> = LazyLock::new(|| {
        // Renamed into place, because another run may be reading the last one.
        let archive = Path::new(env!("CARGO_TARGET_TMPDIR")).join("berth-image.tar");
        let fresh = archive.with_extension(std::process::id().to_string());
        product::pack(&binary(), &fresh).unwrap();
        std::fs::rename(fresh, &archive).unwrap();
        archive
    });
    &IMAGE
}

/// A cluster whose nodes have the image.
pub fn nodes(nodes: u16) -> Options {
    Options {
        nodes,
        images: vec![image().into()],
        ..Options::default()
    }
}

/// One real node for the controller, and room for simulated ones.
pub fn simulated() -> Options {
    Options {
        controller_manager_flags: Fleet::CONTROLLER_MANAGER_FLAGS.map(Into::into).into(),
        ..nodes(1)
    }
}

/// Runs a test on a cluster that has the chart installed with these values.
pub fn with_berth(
    options: Options,
    values: &[&str],
    test: impl AsyncFnOnce(&Cluster) -> Result<()> + Send,
) {
    let body = async move |cluster: &Cluster| {
        cluster.install(values).await?;
        test(cluster).await
    };
    berth_testbed::run(options, body).unwrap();
}

/// Boots a node whose agent cannot start before its image is loaded.
pub async fn join_without_agent(cluster: &Cluster, n: u16, options: NodeOptions) -> Result<()> {
    cluster
        .node_up(
            n,
            NodeOptions {
                skip_images: true,
                ..options
            },
        )
        .await?;
    cluster.node_ready(n).await
}

/// Runs the `berth` command against the cluster.
pub async fn berth(cluster: &Cluster, program: &Path, args: &[&str]) -> Result<String> {
    let output = cluster
        .command(program)
        .args(args)
        .current_dir(cluster.dir())
        .output()
        .await?;
    anyhow::ensure!(
        output.status.success(),
        "berth {args:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// A pod that is created before its profile is held, and then runs confined.
pub async fn holds_and_confines(cluster: &Cluster, name: &str) -> Result<()> {
    assert!(is_gated(
        &cluster.pods("default").create(&pod(name, name)).await?
    ));
    cluster
        .profiles()
        .create(&profile(name, Version::First))
        .await?;
    assert_eq!(cluster.confinement(name).await?, Some(Version::First));
    Ok(())
}

pub fn container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// Whether the runtime has refused to create the pod's container.
pub fn is_refused(pod: &Value) -> bool {
    container(pod)["state"]["waiting"]["reason"] == "CreateContainerError"
}

pub fn is_held(profile: &Value) -> bool {
    items(&profile["metadata"]["finalizers"])
        .iter()
        .any(|finalizer| finalizer == names::FINALIZER)
}

pub async fn eventually(what: &str, test: impl AsyncFn() -> Result<bool>) -> Result<()> {
    wait::until(what, PATIENCE, async || Ok(test().await?.then_some(()))).await
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

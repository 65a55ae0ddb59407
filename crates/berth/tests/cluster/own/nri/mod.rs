//! Holding containers through NRI, on real nodes with containerd 2.

mod faults;
mod profiles;
mod reboots;

use anyhow::Result;
use berth_testbed::{Cluster, objects::items, product::NRI};
use serde_json::Value;

use crate::support::*;

/// The chart's values with NRI and the host plugin on, and these.
fn values<'a>(more: &[&'a str]) -> Vec<&'a str> {
    [&[CONTROLLER_ON_NODE1][..], &NRI, more].concat()
}

async fn until_host_plugin_is(cluster: &Cluster, node: &str, state: &str) -> Result<Value> {
    let is_so = |report: &Value| {
        report["spec"]["nri"]["hostPlugin"] == state && report["spec"]["nri"]["connected"] == true
    };
    cluster
        .reports()
        .until(node, &format!("to have its host plugin {state}"), is_so)
        .await
}

/// Waits until a node's report has a warning with this reason and these words.
async fn until_warning(cluster: &Cluster, node: &str, reason: &str, words: &str) -> Result<()> {
    let has_it = |report: &Value| {
        let mut warnings = items(&report["spec"]["warnings"]).iter();
        warnings.any(|one| one["reason"] == reason && one["message"].to_string().contains(words))
    };
    cluster
        .reports()
        .until(node, &format!("to warn of {reason}: {words}"), has_it)
        .await
        .map(drop)
}

/// Waits until the orders for the next boot of `node2` have this text.
async fn until_stored(cluster: &Cluster, text: &str) -> Result<()> {
    let file = cluster.plugin_dir(2).join(".berth/orders.json");
    eventually("the orders to be stored", async || {
        Ok(std::fs::read_to_string(&file)?.contains(text))
    })
    .await
}

async fn until_nodes_count(cluster: &Cluster, guard: &str, count: f64) -> Result<()> {
    let series = format!("berth_nodes_nri{{guard=\"{guard}\"}}");
    eventually(&series, async || {
        let value = cluster.metric(&cluster.leader().await?, &series).await?;
        Ok((value - count).abs() < 0.5)
    })
    .await
}

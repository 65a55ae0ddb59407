//! The denials in the agents' logs, and why some may not be there.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, ensure};
use berth_api::NodeWarning;
use berth_mutate::{items, text};
use berth_profile::denials;
use berth_runtime::within;
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, api::LogParams};
use serde_json::Value;

use super::{
    Evidence,
    file::{Wanted, unreadable_lines},
};
use crate::{
    kinds::BERTH_API,
    objects::{self, Objects},
};

const LIMIT: Duration = Duration::from_secs(30);
const AGENTS: &str = "app.kubernetes.io/name=berth,app.kubernetes.io/component=agent";

/// One node's agent.
#[derive(Debug)]
struct Agent {
    pod: String,
    /// Whether it tells of denials at all.
    watches: bool,
    has_filters: bool,
}

impl Agent {
    fn of(pod: &Value) -> Self {
        let containers = items(&pod["spec"]["containers"]).iter();
        let args = containers.flat_map(|container| items(&container["args"]));
        let args: Vec<&str> = args.map(text).collect();
        Self {
            pod: objects::name(pod).into(),
            watches: args.contains(&"--denials"),
            has_filters: args.iter().any(|arg| arg.starts_with("--denial-filter")),
        }
    }
}

pub(super) async fn of_agents(
    client: &Client,
    namespace: &str,
    wanted: &Wanted<'_>,
) -> anyhow::Result<Evidence> {
    let mut agents = Vec::new();
    let pods = Objects::of(client, "v1", "Pod").in_namespace(Some(namespace));
    let pods = pods.with_labels(AGENTS);
    let listed = pods.for_each(|pod| agents.push(Agent::of(&pod))).await;
    listed.context("cannot list the agents")?;
    ensure!(
        !agents.is_empty(),
        "no agent runs in {namespace}; pass --namespace"
    );
    let by_whom = if wanted.executables.is_empty() {
        ""
    } else {
        " by the programs in --executable"
    };
    let title = format!("{}{by_whom}", wanted.title);
    let mut evidence = Evidence {
        accesses: BTreeSet::new(),
        notes: Vec::new(),
        gaps: gaps_in_settings(&agents),
        if_empty: format!(
            "There are no denials of {title}: every agent watches, and has logged none since it started."
        ),
    };
    agents.retain(|agent| agent.watches);
    if agents.is_empty() {
        return Ok(evidence);
    }
    evidence.gaps.extend(gap_on_nodes(client).await);

    let pods = &Api::<Pod>::namespaced(client.clone(), namespace);
    let read = |name: String| async move {
        match within(LIMIT, pods.logs(&name, &LogParams::default())).await {
            Ok(log) => Ok((denials::read(&log), name)),
            Err(error) => Err(format!("cannot read the log of {name}: {error}")),
        }
    };
    let mut logs = stream::iter(agents)
        .map(|agent| read(agent.pod))
        .buffered(16);
    while let Some(log) = logs.next().await {
        match log {
            Ok((found, pod)) => {
                evidence.accesses.extend(wanted.accesses(&found));
                evidence.gaps.extend(unreadable_lines(&found, &pod));
                if found.is_full() {
                    let gap = format!(
                        "the log of {pod} has too many different denials; pass a part of it with --file"
                    );
                    evidence.gaps.push(gap);
                }
            }
            Err(gap) => evidence.gaps.push(gap),
        }
    }
    Ok(evidence)
}

fn gaps_in_settings(agents: &[Agent]) -> Vec<String> {
    let mut gaps = Vec::new();
    let idle = agents.iter().filter(|agent| !agent.watches).count();
    if idle == agents.len() {
        gaps.push(
            "the agents do not watch for denials; turn on the chart value denials.enabled".into(),
        );
    } else if idle > 0 {
        gaps.push(format!(
            "{idle} of {} agents do not watch for denials; wait until the DaemonSet has replaced them",
            agents.len()
        ));
    }
    if agents.iter().any(|agent| agent.has_filters) {
        gaps.push("the agents do not log what the chart value denials.filters drops".into());
    }
    gaps
}

async fn gap_on_nodes(client: &Client) -> Option<String> {
    let mut blind = Vec::new();
    let reports = Objects::of(client, BERTH_API, "NodeReport");
    let listed = reports.for_each(|report| blind.extend(blindness(&report)));
    if let Err(error) = listed.await {
        return Some(format!(
            "cannot tell whether every node sees denials: {error}"
        ));
    }
    let first = blind.first()?;
    Some(format!(
        "{} of the nodes cannot see every denial, such as {first}",
        blind.len()
    ))
}

/// A node's name and why its agent cannot see denials, if it cannot.
fn blindness(report: &Value) -> Option<String> {
    let mut warnings = items(&report["spec"]["warnings"]).iter();
    let warning = warnings.find(|warning| warning["reason"] == NodeWarning::AUDIT_UNAVAILABLE)?;
    let node = objects::name(report);
    Some(format!("{node}: {}", text(&warning["message"])))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn gaps(args_of_each: &[&[&str]]) -> String {
        let agent = |args: &&[&str]| Agent::of(&json!({"spec": {"containers": [{"args": args}]}}));
        let agents: Vec<Agent> = args_of_each.iter().map(agent).collect();
        gaps_in_settings(&agents).join("\n")
    }

    #[test]
    fn the_chart_value_is_blamed_only_if_it_is_off() {
        assert_eq!(gaps(&[&["agent", "--denials"]]), "");
        assert!(gaps(&[&["agent"]]).contains("turn on the chart value denials.enabled"));
        assert!(gaps(&[&["agent"], &["--denials"]]).starts_with("1 of 2 agents"));
        assert!(gaps(&[&["--denials", "--denial-filter={}"]]).contains("denials.filters"));
    }
}

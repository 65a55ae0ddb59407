//! The agent's own Node, its pods and its report.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
};

use berth_api::{
    NodeReport, NodeReportSpec, NodeWarning, ProfileFile, audit::NodeAudit, names, pod::Pod,
};
use berth_runtime::feed::{self, Collection, Mirror, News, Pace};
use k8s_openapi::api::core::v1 as core;
use kube::Client;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;

use crate::Guard;

/// The collections of which an agent follows its node's part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    Node,
    Pods,
    Report,
}

impl Source {
    pub const ALL: [Self; 3] = [Self::Node, Self::Pods, Self::Report];

    pub fn of_cluster(self) -> Collection {
        match self {
            Self::Node => Collection::all::<core::Node>(),
            Self::Pods => Collection::all::<core::Pod>(),
            Self::Report => Collection::all::<NodeReport>(),
        }
    }

    pub fn of_node(self, node: &str) -> Collection {
        let all = self.of_cluster();
        match self {
            Self::Node | Self::Report => all.named(node),
            Self::Pods => all.with_fields(format!("spec.nodeName={node}")),
        }
    }
}

/// The agent's own Node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Own {
    pub uid: String,
    pub boot_id: String,
    pub kubelet_dir_label: Option<String>,
    /// Whether its default runtime has user namespaces, which only recent ones do.
    pub has_recent_runtime: bool,
}

/// What the API server holds as this node's report.
#[derive(Clone)]
pub(crate) enum Stored {
    Unknown,
    Absent,
    Present(Arc<StoredReport>),
}

impl Stored {
    /// The audits in it, once it is known.
    pub fn audits(&self) -> Option<&[NodeAudit]> {
        match self {
            Self::Unknown => None,
            Self::Absent => Some(&[]),
            Self::Present(report) => Some(report.spec.as_ref().map_or(&[], |spec| &spec.audits)),
        }
    }
}

pub(crate) struct StoredReport {
    pub metadata: ReportMetadata,
    /// `None` if it cannot be read. It is then overwritten, like any spec that is wrong.
    pub spec: Option<NodeReportSpec>,
}

/// The metadata that a write of the report has to carry over.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ReportMetadata {
    pub resource_version: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    finalizers: Vec<String>,
    owner_references: Vec<serde_json::Value>,
}

impl StoredReport {
    pub fn read(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct WithMetadata {
            metadata: ReportMetadata,
        }
        #[derive(Deserialize)]
        struct WithSpec {
            spec: NodeReportSpec,
        }
        let WithMetadata { metadata } = serde_json::from_str(json)?;
        let spec = serde_json::from_str(json).map(|object: WithSpec| object.spec);
        Ok(Self {
            metadata,
            spec: spec.ok(),
        })
    }

    fn revision(&self) -> u64 {
        self.metadata.resource_version.parse().unwrap_or_default()
    }
}

/// The node and its pods at one moment.
pub(crate) struct Seen {
    pub node: Own,
    pub used: BTreeSet<ProfileFile>,
    pub used_is_current: bool,
    pub has_unreadable_pod: bool,
    pub warnings: Vec<NodeWarning>,
}

#[derive(Default)]
pub(crate) struct Local {
    known: Mutex<Known>,
    changed: Notify,
}

#[derive(Default)]
struct Known {
    node: Mirror<Own>,
    pods: Mirror<BTreeSet<ProfileFile>>,
    report: Option<Arc<StoredReport>>,
    report_is_current: bool,
}

impl Local {
    /// Every node follows these, and a consistent list of one node's pods makes older API servers read every pod.
    pub async fn follow(&self, client: &Client, node: &str, guard: Option<&Guard>) -> Infallible {
        let follow = async |source: Source| {
            let on = |news: News<'_>| {
                self.hear(source, &news);
                if let Some(guard) = guard {
                    guard.hear(source, &news);
                }
            };
            feed::follow_at(Pace::THRIFTY, client, &source.of_node(node), on).await
        };
        tokio::select! {
            never = follow(Source::Node) => never,
            never = follow(Source::Pods) => never,
            never = follow(Source::Report) => never,
        }
    }

    pub fn hear(&self, source: Source, news: &News<'_>) {
        let mut known = self.known.lock();
        let changed = match source {
            Source::Node => known.node.apply(news, own_node),
            Source::Pods => known.pods.apply(news, uses),
            Source::Report => known.hear_of_report(news),
        };
        if changed {
            self.changed.notify_one();
        }
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// `None` while the node is unknown.
    pub fn seen(&self) -> Option<Seen> {
        let known = self.known.lock();
        let (_, node) = known.node.readable().next()?;
        let warnings = super::unreadable("pod", &known.pods);
        let used = known.pods.readable().flat_map(|(_, files)| files);
        Some(Seen {
            node: node.clone(),
            used: used.cloned().collect(),
            used_is_current: known.pods.is_current(),
            has_unreadable_pod: !warnings.is_empty(),
            warnings,
        })
    }

    pub fn report(&self) -> Stored {
        let known = self.known.lock();
        if !known.report_is_current {
            return Stored::Unknown;
        }
        known.report.clone().map_or(Stored::Absent, Stored::Present)
    }

    /// Takes in the report that the agent has written, unless a later one is already known.
    pub fn wrote_report(&self, report: StoredReport) {
        let mut known = self.known.lock();
        if known.report_revision() <= report.revision() {
            known.report = Some(Arc::new(report));
        }
    }
}

impl Known {
    fn report_revision(&self) -> u64 {
        self.report.as_ref().map_or(0, |report| report.revision())
    }

    fn hear_of_report(&mut self, news: &News<'_>) -> bool {
        match news {
            News::Listing => {
                self.report = None;
                self.report_is_current = false;
            }
            News::Put(json) => match StoredReport::read(json) {
                Ok(report) if report.revision() > self.report_revision() => {
                    self.report = Some(Arc::new(report));
                }
                // The answer to a write has overtaken the watch.
                Ok(_) => return false,
                Err(error) => tracing::warn!(%error, "cannot read the report's metadata"),
            },
            News::Delete(_) => self.report = None,
            News::Listed | News::Resumed => self.report_is_current = true,
            News::Lost(_) | News::Missing => self.report_is_current = false,
            News::Reached(_) => return false,
        }
        true
    }
}

/// Only strings and untyped values are read, so nothing else in the Node can keep the agent from its work.
fn own_node(json: &str) -> serde_json::Result<Own> {
    #[derive(Deserialize)]
    struct Node {
        metadata: Metadata,
        #[serde(default)]
        status: Status,
    }
    #[derive(Deserialize)]
    struct Metadata {
        uid: String,
        #[serde(default)]
        labels: BTreeMap<String, String>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Status {
        node_info: Value,
        runtime_handlers: Value,
    }
    let mut node: Node = serde_json::from_str(json)?;
    let boot_id = node.status.node_info["bootID"].as_str();
    let mut handlers = node
        .status
        .runtime_handlers
        .as_array()
        .into_iter()
        .flatten();
    let default = handlers.find(|handler| handler["name"].as_str().is_none_or(str::is_empty));
    Ok(Own {
        has_recent_runtime: default.is_some_and(|one| one["features"]["userNamespaces"] == true),
        boot_id: boot_id.unwrap_or_default().into(),
        kubelet_dir_label: node.metadata.labels.remove(names::KUBELET_DIR_LABEL),
        uid: node.metadata.uid,
    })
}

/// A pod that is past its deadline still counts here: the kubelet beside us is alive, and will finish it.
fn uses(json: &str) -> serde_json::Result<BTreeSet<ProfileFile>> {
    let pod: Pod = feed::decode(json)?;
    if pod.is_finished() {
        return Ok(BTreeSet::new());
    }
    Ok(pod.uses())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_that_cannot_be_read_is_named_and_the_others_still_count() {
        let local = Local::default();
        let list = |source, objects: &[Value]| {
            local.hear(source, &News::Listing);
            for object in objects {
                local.hear(source, &News::Put(&object.to_string()));
            }
            local.hear(source, &News::Listed);
        };
        let profile = json!({"type": "Localhost", "localhostProfile": "operator/web.json"});
        let good = json!({
            "metadata": {"name": "good"},
            "spec": {"securityContext": {"seccompProfile": profile}},
        });
        let bad = json!({"metadata": {"name": "bad", "namespace": "shop"}, "spec": 7});
        list(Source::Node, &[json!({"metadata": {"uid": "one"}})]);
        list(Source::Pods, &[bad, good]);

        let seen = local.seen().unwrap();
        assert_eq!(seen.used, [ProfileFile::of_profile("web").unwrap()].into());
        assert!(seen.has_unreadable_pod && seen.warnings[0].message.contains("pod shop/bad"));
    }
}

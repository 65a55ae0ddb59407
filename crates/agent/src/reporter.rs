//! Writing the node's report, as seldom as possible.

use std::time::Duration;

use berth_api::{NodeReport, NodeReportSpec, names};
use berth_runtime::within;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Api, Client, api::PostParams};
use tokio::time::Instant;

use crate::view::{Stored, View};

/// A lone change is reported at once. While changes keep coming, the pause between writes doubles from the first of
/// these to the second, so that a burst of profiles costs a few writes.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Reporter {
    api: Api<NodeReport>,
    node: String,
    pause: Duration,
    not_before: Instant,
    has_reported: bool,
}

impl Reporter {
    pub fn new(client: Client, node: &str) -> Self {
        Self {
            api: Api::all(client),
            node: node.into(),
            pause: Duration::ZERO,
            not_before: Instant::now(),
            has_reported: false,
        }
    }

    /// Whether the stored report has been right at least once.
    pub fn has_reported(&self) -> bool {
        self.has_reported
    }

    /// Stores `spec` if it differs from what is stored. If that is not done yet, says when to try again.
    pub async fn submit(&mut self, view: &View, spec: &NodeReportSpec) -> Option<Instant> {
        let now = Instant::now();
        let mut report = match view.report() {
            Stored::Present(stored) if stored.spec == *spec => {
                self.has_reported = true;
                return None;
            }
            Stored::Unknown => return Some(now + LONGEST_PAUSE),
            _ if now < self.not_before => return Some(self.not_before),
            Stored::Present(stored) => NodeReport {
                metadata: stored.metadata.clone(),
                spec: spec.clone(),
            },
            Stored::Absent => NodeReport::new(&self.node, spec.clone()),
        };
        // The garbage collector removes the report with its Node.
        report.metadata.owner_references = Some(vec![OwnerReference {
            api_version: "v1".into(),
            kind: "Node".into(),
            name: self.node.clone(),
            uid: spec.node_uid.clone(),
            ..OwnerReference::default()
        }]);
        let params = PostParams {
            field_manager: Some(names::MANAGER.into()),
            dry_run: false,
        };
        let limit = Duration::from_secs(15);
        let written = if report.metadata.resource_version.is_some() {
            within(limit, self.api.replace(&self.node, &params, &report)).await
        } else {
            within(limit, self.api.create(&params, &report)).await
        };
        let in_burst = now < self.not_before + SHORTEST_PAUSE;
        self.pause = if in_burst {
            self.pause * 2
        } else {
            Duration::ZERO
        }
        .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.not_before = Instant::now() + self.pause;
        match written {
            Ok(stored) => {
                view.saw_report(stored);
                self.has_reported = true;
                None
            }
            Err(error) => {
                tracing::warn!(%error, "cannot write the report");
                Some(self.not_before)
            }
        }
    }
}

//! What the agent knows of the cluster: the resolved profiles, and its own node, pods and report. The API server does
//! the filtering, so none of it grows with the rest of the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
};

use berth_api::{Digest, NodeReport, ProfileFile, ResolvedProfile, names, node::Node, pod::Pod};
use berth_runtime::watch::{self, Change, follow};
use kube::{Api, Client, ResourceExt, runtime::watcher::Config};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A file that should be on the node.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub file: ProfileFile,
    pub digest: Digest,
    pub content: Arc<str>,
}

/// The resolved profiles, by name.
pub(crate) type WantedFiles = Arc<BTreeMap<String, Wanted>>;

/// The agent's own Node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Own {
    pub uid: String,
    pub boot_id: String,
    pub kubelet_dir_label: Option<String>,
}

pub(crate) struct Snapshot {
    pub node: Own,
    pub wanted: WantedFiles,
    /// The files that local pods name.
    pub used: BTreeSet<ProfileFile>,
    /// Whether `wanted` and `used` are up to date. If not, they are the last that was heard.
    pub current: bool,
}

#[derive(Default)]
pub(crate) struct View {
    known: Mutex<Known>,
    changed: Notify,
}

#[derive(Default)]
struct Known {
    node: Option<Own>,
    wanted: Option<WantedFiles>,
    wanted_current: bool,
    pods: BTreeMap<String, BTreeSet<ProfileFile>>,
    pods_current: bool,
    report: Stored,
}

/// What the API server holds as this node's report.
#[derive(Clone, Default)]
pub(crate) enum Stored {
    #[default]
    Unknown,
    Absent,
    Present(Arc<NodeReport>),
}

impl View {
    /// `None` until the node and the profiles have been listed.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let known = self.known.lock();
        Some(Snapshot {
            node: known.node.clone()?,
            wanted: known.wanted.clone()?,
            used: known.pods.values().flatten().cloned().collect(),
            current: known.wanted_current && known.pods_current,
        })
    }

    pub fn report(&self) -> Stored {
        self.known.lock().report.clone()
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Takes in a report, from the watch or as the answer to a write, unless a later one is already known.
    pub fn saw_report(&self, mut report: NodeReport) -> bool {
        let version = |report: &NodeReport| {
            report
                .metadata
                .resource_version
                .as_ref()?
                .parse::<u64>()
                .ok()
        };
        let mut known = self.known.lock();
        if let Stored::Present(stored) = &known.report
            && version(stored)
                .zip(version(&report))
                .is_some_and(|(stored, seen)| seen <= stored)
        {
            return false;
        }
        report.metadata.managed_fields = None;
        known.report = Stored::Present(Arc::new(report));
        true
    }

    pub async fn follow(&self, client: &Client, node: &str) -> Infallible {
        let own = || watch::named(Config::default(), node);
        // A consistent list of one node's pods makes older API servers read every pod from etcd.
        let local = Config::default()
            .fields(&format!("spec.nodeName={node}"))
            .any_semantic();
        let notify = |changed: bool| {
            if changed {
                self.changed.notify_one();
            }
        };
        let profiles = watch::prompt().page_size(50);
        tokio::select! {
            never = follow(Api::all(client.clone()), profiles, wanted, |change| notify(self.on_profile(change))) => never,
            never = follow(Api::all(client.clone()), own(), own_node, |change| notify(self.on_node(change))) => never,
            never = follow(Api::all(client.clone()), local, uses, |change| notify(self.on_pod(change))) => never,
            never = follow(Api::all(client.clone()), own(), |report| report, |change| notify(self.on_report(change))) => never,
        }
    }

    fn on_profile(&self, change: Change<(String, Option<Wanted>)>) -> bool {
        let mut known = self.known.lock();
        known.wanted_current = !matches!(change, Change::Lost);
        match (change, known.wanted.as_mut().map(Arc::make_mut)) {
            (Change::Reset(all), _) => {
                known.wanted = Some(Arc::new(
                    all.into_iter()
                        .filter_map(|(name, wanted)| Some((name, wanted?)))
                        .collect(),
                ));
            }
            (Change::Put((name, Some(wanted))), Some(files)) => drop(files.insert(name, wanted)),
            (Change::Put((name, None)) | Change::Delete((name, _)), Some(files)) => {
                drop(files.remove(&name));
            }
            _ => {}
        }
        true
    }

    fn on_node(&self, change: Change<Own>) -> bool {
        let node = match change {
            Change::Reset(mut all) => all.pop(),
            Change::Put(node) => Some(node),
            Change::Delete(_) => None,
            Change::Lost => return false,
        };
        std::mem::replace(&mut self.known.lock().node, node.clone()) != node
    }

    fn on_pod(&self, change: Change<(String, BTreeSet<ProfileFile>)>) -> bool {
        let mut known = self.known.lock();
        known.pods_current = !matches!(change, Change::Lost);
        match change {
            Change::Reset(all) => {
                known.pods = all
                    .into_iter()
                    .filter(|(_, files)| !files.is_empty())
                    .collect();
            }
            Change::Put((uid, files)) if !files.is_empty() => {
                return known.pods.insert(uid, files.clone()) != Some(files);
            }
            Change::Put((uid, _)) | Change::Delete((uid, _)) => {
                return known.pods.remove(&uid).is_some();
            }
            Change::Lost => {}
        }
        true
    }

    fn on_report(&self, change: Change<NodeReport>) -> bool {
        match change {
            Change::Reset(mut all) => {
                self.known.lock().report = Stored::Absent;
                all.pop().map(|report| self.saw_report(report));
            }
            Change::Put(report) => return self.saw_report(report),
            Change::Delete(_) => self.known.lock().report = Stored::Absent,
            Change::Lost => self.known.lock().report = Stored::Unknown,
        }
        true
    }
}

fn wanted(profile: ResolvedProfile) -> (String, Option<Wanted>) {
    let (name, file) = (profile.name_any(), profile.file());
    (
        name,
        file.map(|file| Wanted {
            file,
            digest: profile.spec.digest,
            content: profile.spec.content.into(),
        }),
    )
}

fn own_node(mut node: Node) -> Own {
    let kubelet_dir_label = node.labels_mut().remove(names::KUBELET_DIR_LABEL);
    Own {
        boot_id: node.boot_id().into(),
        uid: node.metadata.uid.unwrap_or_default(),
        kubelet_dir_label,
    }
}

/// A pod that is past its deadline still counts here: the kubelet beside us is alive, and will finish it.
fn uses(pod: Pod) -> (String, BTreeSet<ProfileFile>) {
    let files = if pod.is_finished() {
        BTreeSet::new()
    } else {
        pod.uses()
    };
    (pod.metadata.uid.unwrap_or_default(), files)
}

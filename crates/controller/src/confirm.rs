//! Reads that go past the index, for decisions that a stale watch could make unsafe.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use berth_api::{Kind, ProfileFile};
use berth_index::{Name, Source, nodes::Node, pods::Pod, profiles::Profile};
use berth_reconcile::{
    Findings, Precondition,
    recording::{Target, User},
};
use berth_runtime::{RequestError, feed};
use futures::future::try_join_all;
use jiff::Timestamp;
use kube::Client;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{replica::Replica, requests, shared_reads::SharedReads, watches};

/// Up to this many pods are quicker to list than to wait for.
const FEW_PODS: usize = 1000;
/// How long the watch on pods gets to pass a revision. It does so only with its next event.
const CATCHING_UP: Duration = Duration::from_secs(5);

/// Profiles as the API server has them. An error is kept as its text.
#[derive(Default)]
pub(crate) struct FreshProfiles(SharedReads<Name, Result<Option<Arc<Profile>>, String>>);

impl FreshProfiles {
    /// Whether a precondition on profiles holds, by reads that start after `since`. The caller limits the time.
    pub async fn confirm(
        &self,
        client: &Client,
        precondition: &Precondition,
        since: Instant,
    ) -> Result<bool, String> {
        let names: BTreeSet<&Name> = precondition.profiles().collect();
        let reads = names.into_iter().map(|name| {
            let read = read_profile(client.clone(), name.clone());
            self.0.after(since, name.clone(), read)
        });
        let mut findings = Findings::default();
        for profile in try_join_all(reads).await?.into_iter().flatten() {
            findings.note_profile(&profile);
        }
        Ok(precondition.holds(&findings))
    }
}

async fn read_profile(client: Client, name: Name) -> Result<Option<Arc<Profile>>, String> {
    let (kind, _) = Kind::split(&name);
    let path = Source::Profiles(kind).path_of(&name);
    match requests::get_text(&client, &path).await {
        Ok(Some(json)) => Ok(Some(Arc::new(Profile::read(kind, &json)?))),
        Ok(None) => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

/// What the latest list of a whole collection found, and when that list began. A list is dear, so only one runs at a time.
#[derive(Default)]
struct LatestList(Mutex<Option<(Instant, Arc<Findings>)>>);

impl LatestList {
    /// The findings of a list that began after `since`. `list` is run only if the latest one is older.
    async fn after(
        &self,
        since: Instant,
        list: impl Future<Output = Result<Findings, RequestError>>,
    ) -> Result<Arc<Findings>, RequestError> {
        let mut latest = self.0.lock().await;
        if let Some((began, findings)) = &*latest
            && *began > since
        {
            return Ok(findings.clone());
        }
        let began = Instant::now();
        let findings = Arc::new(list.await?);
        *latest = Some((began, findings.clone()));
        Ok(findings)
    }
}

/// Who uses which file, as the API server has it.
#[derive(Default)]
pub(crate) struct FreshPods(LatestList);

impl FreshPods {
    /// What the pods that were stored before `since` do with these files.
    pub async fn users_of(
        &self,
        replica: &Replica,
        files: &[ProfileFile],
        since: Instant,
    ) -> Result<Arc<Findings>, RequestError> {
        let has_many = replica.index.read().pods().all().len() > FEW_PODS;
        if has_many && watch_catches_up(replica).await? {
            return Ok(Arc::new(users_in_index(replica, files)));
        }
        self.0.after(since, list_pods(replica)).await
    }
}

async fn watch_catches_up(replica: &Replica) -> Result<bool, RequestError> {
    let pods = watches::collection(replica, Source::Pods);
    let revision = feed::revision(&replica.client, &pods).await?;
    let mut reached = replica.pods_reached.subscribe();
    let passed = reached.wait_for(|reached| *reached >= revision);
    Ok(timeout(CATCHING_UP, passed).await.is_ok())
}

fn users_in_index(replica: &Replica, files: &[ProfileFile]) -> Findings {
    let (index, now) = (replica.index.read(), Timestamp::now());
    let mut findings = Findings::default();
    for file in files {
        let names = index.pods().usage().pods(file, now);
        for pod in names.filter_map(|name| index.pods().get(name)) {
            findings.note_pod(pod, now);
        }
    }
    findings
}

/// A pod that cannot be read is passed over here. The index holds its profile, as it was last read.
async fn list_pods(replica: &Replica) -> Result<Findings, RequestError> {
    let (mut findings, now) = (Findings::default(), Timestamp::now());
    let pods = watches::collection(replica, Source::Pods);
    let note = |json: &str| {
        if let Ok(pod) = serde_json::from_str::<berth_api::pod::Pod>(json) {
            findings.note_pod(&Pod::from(&pod), now);
        }
    };
    feed::list(&replica.client, &pods, note).await?;
    Ok(findings)
}

/// What uses a recording's result, among the objects that are stored by now.
pub(crate) async fn user_of_result(
    replica: &Replica,
    pods: &FreshPods,
    result: &Target,
) -> Result<Option<User>, RequestError> {
    let (file, unused) = result.unused_by_pods();
    let files = std::slice::from_ref(file);
    let findings = pods.users_of(replica, files, Instant::now()).await?;
    if !unused.holds(&findings) {
        return Ok(Some(User::Pod));
    }
    for (user, path) in result.collections() {
        let collection = feed::Collection {
            path,
            fields: None,
            labels: None,
            only_metadata: false,
        };
        let mut is_used = false;
        let note = |json: &str| is_used |= result.is_named_in(user, json);
        let listed = feed::list(&replica.client, &collection, note).await;
        // A kind whose CRD is gone has no objects.
        if let Err(error) = listed
            && error.status().is_none_or(|status| status.code != 404)
        {
            return Err(error);
        }
        if is_used {
            return Ok(Some(user));
        }
    }
    Ok(None)
}

/// Whether the index has every open node that the API server has.
#[derive(Default)]
pub(crate) struct FreshNodes(LatestList);

impl FreshNodes {
    /// The answer for the nodes that were stored before `since`.
    pub async fn are_seen(&self, replica: &Replica, since: Instant) -> Result<bool, RequestError> {
        let findings = self.0.after(since, list_nodes(replica)).await?;
        Ok(Precondition::NodesSeen.holds(&findings))
    }
}

/// A node that cannot be read is passed over, as it is by the index.
async fn list_nodes(replica: &Replica) -> Result<Findings, RequestError> {
    let mut findings = Findings::default();
    let nodes = watches::collection(replica, Source::Nodes);
    let note = |json: &str| {
        if let Ok(node) = serde_json::from_str::<berth_api::node::Node>(json) {
            findings.note_node(&Node::from(&node), &replica.index.read());
        }
    };
    feed::list(&replica.client, &nodes, note).await?;
    Ok(findings)
}

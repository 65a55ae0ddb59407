//! One call from the API server, and the reads that it makes past the caches.
//!
//! The chart gives these reads a priority level of their own. It knows them by their shape: a get, a list in one
//! namespace, or a list of the policies.

use std::sync::Arc;

use berth_admission::Verdict;
use berth_api::selector::Labels;
use berth_index::{Source, profiles::ProfileEdit, rules::PolicyRule};
use berth_mutate::policy::Policies;
use berth_reconcile::Precondition;
use berth_runtime::RequestError;
use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject},
};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Duration, Instant, timeout_at};

use crate::{confirm::FreshProfiles, replica::Replica, requests, shared_reads::SharedReads};

/// How long the API server waits for an answer, if it does not say.
const USUAL_TIMEOUT: Duration = Duration::from_secs(10);

/// The reads that the calls to this replica share. An error is kept as its text.
#[derive(Default)]
pub(super) struct Reads {
    /// Objects and lists, by their URL.
    objects: SharedReads<String, Result<Arc<Value>, String>>,
    profiles: FreshProfiles,
}

pub(super) struct Call<'a> {
    pub replica: &'a Replica,
    /// When to stop waiting, so that the answer still gets there.
    pub deadline: Instant,
    arrived: Instant,
    reads: &'a Reads,
}

/// The rules of one kind in a namespace.
pub(super) struct Rules(Arc<Value>);

/// The labels of any object.
pub(super) fn labels_of(object: &Value) -> Labels {
    Labels::deserialize(&object["metadata"]["labels"]).unwrap_or_default()
}

impl Rules {
    pub fn objects(&self) -> &[Value] {
        berth_mutate::items(&self.0["items"])
    }

    /// The name and the spec of each.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.objects()
            .iter()
            .filter_map(|rule| Some((rule["metadata"]["name"].as_str()?, &rule["spec"])))
    }
}

impl<'a> Call<'a> {
    /// A call that arrives now, with this query in its URL.
    pub fn new(replica: &'a Replica, reads: &'a Reads, query: Option<&str>) -> Self {
        let arrived = Instant::now();
        Self {
            replica,
            arrived,
            deadline: arrived + time_for_reads(query),
            reads,
        }
    }

    /// The rules of a kind in a namespace. There are none if the kind's CRD does not exist.
    pub async fn rules(&self, kind: &ApiResource, namespace: &str) -> Result<Rules, Verdict> {
        let url = DynamicObject::url_path(kind, Some(namespace));
        let what = format!("the namespace's {}s", kind.kind);
        self.read(url, &what).await.map(Rules)
    }

    /// An object that has no namespace, or null if it does not exist.
    pub async fn object(&self, kind: &ApiResource, name: &str) -> Result<Arc<Value>, Verdict> {
        if !berth_api::is_subdomain(name) {
            return Ok(Arc::default());
        }
        let url = format!("{}/{name}", DynamicObject::url_path(kind, None));
        self.read(url, &format!("{} {name}", kind.kind)).await
    }

    /// The labels of a namespace.
    pub async fn labels(&self, namespace: &str) -> Result<Labels, Verdict> {
        let url = Source::Namespaces.path_of(namespace);
        let object = self.read(url, &format!("Namespace {namespace}")).await?;
        Ok(labels_of(&object))
    }

    /// The policies that are in force.
    pub async fn policies(&self) -> Result<Arc<Policies>, Verdict> {
        let url = Source::Policies.path("");
        let listed = self.read(url, "the ProfilePolicies").await?;
        let objects = berth_mutate::items(&listed["items"]).iter();
        let rules = objects.filter_map(|object| PolicyRule::read(&object.to_string()).ok());
        Ok(Arc::new(
            rules.filter_map(|rule| rule.in_force().cloned()).collect(),
        ))
    }

    /// The policies of this revision, or later ones. Only a replica that has another revision has to read them.
    pub async fn policies_at(&self, revision: &str) -> Result<Arc<Policies>, Verdict> {
        let cached = self
            .replica
            .index
            .read()
            .rules()
            .policies_in_force()
            .clone();
        if cached.revision().to_string() == revision {
            return Ok(cached);
        }
        self.policies().await
    }

    /// Whether each of these edits is the latest of its profile, and none of the profiles is being deleted.
    pub async fn are_standing(&self, edits: Vec<ProfileEdit>) -> Result<bool, String> {
        let (client, standing) = (&self.replica.client, Precondition::Standing(edits));
        let confirmed = self.reads.profiles.confirm(client, &standing, self.arrived);
        self.before_deadline(confirmed).await
    }

    /// In doubt a pod is refused, and its controller tries again.
    async fn read(&self, url: String, what: &str) -> Result<Arc<Value>, Verdict> {
        let read = fetch(self.replica.client.clone(), url.clone());
        let shared = self.reads.objects.after(self.arrived, url, read);
        self.before_deadline(shared).await.map_err(|error| {
            Verdict::refuse(format!("Berth cannot read {what}: {error}; try again"))
        })
    }

    async fn before_deadline<T>(
        &self,
        read: impl Future<Output = Result<T, String>>,
    ) -> Result<T, String> {
        match timeout_at(self.deadline, read).await {
            Ok(answer) => answer,
            Err(_) => Err(RequestError::TimedOut(self.deadline - self.arrived).to_string()),
        }
    }
}

/// The API server says in whole seconds how long it will wait, as in `timeout=10s`. A tenth is left for the answer.
fn time_for_reads(query: Option<&str>) -> Duration {
    let seconds = query
        .unwrap_or_default()
        .split('&')
        .find_map(|pair| pair.strip_prefix("timeout=")?.strip_suffix('s'))
        .and_then(|seconds| seconds.parse::<u8>().ok());
    let timeout = seconds.map_or(USUAL_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
    timeout * 9 / 10
}

/// What is at a URL, or null if nothing is.
async fn fetch(client: Client, url: String) -> Result<Arc<Value>, String> {
    match requests::get(&client, &url).await {
        Ok(found) => Ok(Arc::new(found.unwrap_or_default())),
        Err(error) => Err(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_get_most_of_the_time_that_the_api_server_waits() {
        for (query, milliseconds) in [
            (Some("timeout=30s"), 27_000),
            (Some("a=b&timeout=2s"), 1800),
            (Some("timeout=99999999999999999999s"), 9000),
            (Some("timeout=soon"), 9000),
            (None, 9000),
        ] {
            assert_eq!(time_for_reads(query).as_millis(), milliseconds, "{query:?}");
        }
    }
}

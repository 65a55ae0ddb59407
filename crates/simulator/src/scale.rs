//! A leader of a large cluster, to measure what its events cost and what it holds.
//!
//! Nodes, reports and pods are made up as they are shown and are stored nowhere else, so that the process's memory is
//! the index's and the queue's. Only the profiles are kept, as text, because the leader writes them.

use std::collections::BTreeMap;

use berth_api::{
    Digest, names,
    node::{Hold, HoldReason},
};
use berth_index::{Event, Index, Object, Settings, Source};
use berth_mutate::text;
use berth_profile::Policy;
use berth_reconcile::{Action, Method, Outcome, Queue, Request};
use jiff::{SignedDuration, Timestamp};
use json_patch::Patch;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{PROFILES, objects};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
const REPLICAS: usize = 10;
const PODS_IN_A_NAMESPACE: usize = 300;

/// How large a cluster is.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Size {
    pub nodes: usize,
    pub pods: usize,
    pub profiles: usize,
}

/// What a watch sends.
pub struct News {
    source: Source,
    json: String,
    is_removal: bool,
}

impl News {
    fn of(source: Source, object: &Value) -> Self {
        Self {
            source,
            json: object.to_string(),
            is_removal: false,
        }
    }

    fn removal_of(source: Source, object: &Value) -> Self {
        Self {
            is_removal: true,
            ..Self::of(source, object)
        }
    }
}

/// The index and the queue of a cluster at rest, in which every pod runs under a profile.
pub struct Leader {
    /// How many writes to nodes it has asked for.
    pub node_writes: usize,
    size: Size,
    index: Index,
    queue: Queue,
    now: Timestamp,
    /// The profiles and resolved profiles, by path.
    stored: BTreeMap<String, String>,
    revision: u64,
}

impl Leader {
    /// `spec` is that of every profile.
    pub fn new(size: Size, spec: &Value) -> Self {
        let settings = Settings::default();
        let sources = Source::of_leader(&settings);
        let mut index = Index::new(settings, Policy::default(), START);
        index.lead(START);
        let mut leader = Self {
            node_writes: 0,
            size,
            queue: Queue::new(&index),
            index,
            now: START,
            stored: BTreeMap::new(),
            revision: 0,
        };
        let agent = json!({
            "metadata": metadata(Some("berth"), names::AGENT),
            "spec": {"template": {"spec": {}}},
        });
        leader.show(&News::of(Source::DaemonSets, &agent));
        for source in sources {
            leader.apply(Event::Listed(source));
        }
        for n in 0..size.profiles {
            let profile =
                json!({"metadata": metadata(None, &format!("profile-{n}")), "spec": spec});
            leader.store(PROFILES, profile);
        }
        leader.work();
        leader.add_nodes_and_pods();
        // Statuses wait a moment for more pods.
        for _ in 0..10 {
            leader.work();
            leader.now += SignedDuration::from_secs(5);
        }
        leader
    }

    fn add_nodes_and_pods(&mut self) {
        let installed = self.installed();
        for n in 0..self.size.nodes {
            let node = node(n);
            self.show(&News::of(Source::Reports, &report(&node, installed)));
            self.show(&News::of(Source::Nodes, &node));
        }
        for n in 0..=self.size.pods / PODS_IN_A_NAMESPACE {
            let namespace = json!({"metadata": metadata(None, &format!("team-{n}"))});
            self.show(&News::of(Source::Namespaces, &namespace));
        }
        for n in 0..self.size.pods {
            let [.., running] = self.pod_stages(n, "old");
            self.show(&News::of(Source::Pods, &running));
        }
    }

    /// What it knows.
    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Decodes an event, applies it, and does all the work that follows. A millisecond passes.
    pub fn handle(&mut self, news: &News) {
        self.now += SignedDuration::from_millis(1);
        self.show(news);
        self.work();
    }

    /// A new replica of some workload is created, scheduled, started and removed.
    pub fn life_of_a_pod(&self, n: usize) -> Vec<News> {
        let stages = self.pod_stages(n * 7919 % self.size.pods, "new");
        let mut news: Vec<News> = stages
            .iter()
            .map(|pod| News::of(Source::Pods, pod))
            .collect();
        news.push(News::removal_of(Source::Pods, &stages[2]));
        news
    }

    /// A node registers, reports, is opened, renews its status, and is removed.
    pub fn life_of_a_node(&self, n: usize) -> Vec<News> {
        let mut node = node(self.size.nodes + n);
        let report = report(&node, self.installed());
        let hold = Hold {
            reason: HoldReason::Joining,
            since: self.now,
            taint: names::DEFAULT_TAINT.into(),
            excused: Vec::new(),
        };
        let mut closed = node.clone();
        closed["spec"]["taints"] = json!([hold.to_taint()]);
        closed["metadata"]["annotations"][names::HOLD_ANNOTATION] = hold.to_annotation().into();
        let mut news = vec![
            News::of(Source::Nodes, &closed),
            News::of(Source::Reports, &report),
        ];
        for version in ["2", "3"] {
            node["metadata"]["resourceVersion"] = version.into();
            news.push(News::of(Source::Nodes, &node));
        }
        news.push(News::removal_of(Source::Nodes, &node));
        news.push(News::removal_of(Source::Reports, &report));
        news
    }

    fn installed(&self) -> Digest {
        Digest::of_set(
            self.index
                .published()
                .all()
                .map(|published| published.digest),
        )
    }

    fn apply(&mut self, event: Event) {
        self.queue.mark(self.index.apply(event, self.now));
    }

    fn show(&mut self, news: &News) {
        let object = if news.is_removal {
            Object::deleted(news.source, &news.json)
        } else {
            self.index.read(news.source, &news.json)
        };
        self.apply(object.into());
    }

    fn work(&mut self) {
        loop {
            while !self.index.is_settled() {
                self.queue.mark(self.index.settle());
            }
            let jobs = self.queue.turn(&mut self.index, self.now);
            if jobs.is_empty() && self.queue.is_idle(self.now) {
                return;
            }
            for job in jobs {
                self.queue
                    .finish(&job, Outcome::Done, &mut self.index, self.now);
                if let Action::Request(request) = &job.action {
                    self.write(request);
                }
            }
        }
    }

    /// The leader is never out of date here, so every write succeeds.
    fn write(&mut self, request: &Request) {
        self.node_writes += usize::from(request.path.starts_with(&Source::Nodes.path("")));
        let mut kinds = [PROFILES, Source::Published].into_iter();
        let Some(source) = kinds.find(|source| request.path.starts_with(&source.path(""))) else {
            return;
        };
        let stored = self.stored.get(request.path.trim_end_matches("/status"));
        let mut object: Value = stored
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default();
        match request.method {
            Method::Create | Method::Replace => object = request.body.clone(),
            Method::MergePatch => json_patch::merge(&mut object, &request.body),
            Method::JsonPatch => {
                let patch = Patch::deserialize(&request.body).unwrap_or_default();
                assert!(
                    json_patch::patch(&mut object, &patch).is_ok(),
                    "{request:?} does not apply"
                );
            }
            Method::Delete | Method::StrategicPatch => unreachable!("nothing is deleted or gated"),
        }
        self.store(source, object);
    }

    fn store(&mut self, source: Source, mut object: Value) {
        self.revision += 1;
        object["metadata"]["resourceVersion"] = self.revision.to_string().into();
        let news = News::of(source, &object);
        self.show(&news);
        self.stored
            .insert(source.path_of(text(&object["metadata"]["name"])), news.json);
    }

    /// A Deployment's pod as it is created, once it has a node, and once it runs.
    fn pod_stages(&self, n: usize, suffix: &str) -> [Value; 3] {
        let workload = n / REPLICAS;
        let profile = format!("profile-{}", workload % self.size.profiles);
        let namespace = format!("team-{}", n / PODS_IN_A_NAMESPACE);
        let created = pod(
            &namespace,
            workload,
            &format!("{suffix}{:02}", n % REPLICAS),
            &profile,
        );
        let mut bound = created.clone();
        bound["spec"]["nodeName"] = node_name(n % self.size.nodes).into();
        let mut running = bound.clone();
        let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"];
        running["status"] = json!({
            "phase": "Running",
            "podIP": "10.0.0.1",
            "startTime": START,
            "conditions": conditions.map(|type_| objects::condition(type_, "True", START)),
            "containerStatuses": [{
                "name": "app",
                "ready": true,
                "restartCount": 0,
                "containerID": format!("containerd://{n:064}"),
                "imageID": format!("registry.example.com/app@sha256:{workload:064}"),
                "state": {"running": {"startedAt": START}},
            }],
        });
        [created, bound, running]
    }
}

fn uid_of(name: &str) -> String {
    format!("{0}-00-{0}", Digest::of([name]))
}

fn metadata(namespace: Option<&str>, name: &str) -> Value {
    json!({
        "name": name,
        "namespace": namespace,
        "uid": uid_of(name),
        "resourceVersion": "1",
        "generation": 1,
        "creationTimestamp": START,
    })
}

fn pod(namespace: &str, workload: usize, suffix: &str, profile: &str) -> Value {
    let owner = format!("service-{workload}-7d9c8b6f54");
    let mut pod = objects::pod("", Some(profile));
    pod["metadata"] = metadata(Some(namespace), &format!("{owner}-{suffix}"));
    pod["metadata"]["labels"] = json!({
        "app.kubernetes.io/name": format!("service-{workload}"),
        "app.kubernetes.io/version": "1.2.3",
        "pod-template-hash": "7d9c8b6f54",
    });
    pod["metadata"]["annotations"] =
        json!({"prometheus.io/scrape": "true", "prometheus.io/port": "9090"});
    pod["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": owner, "uid": uid_of(&owner), "controller": true},
    ]);
    // Each pod has its own name for this volume.
    let token = format!("kube-api-access-{suffix}");
    let variables = (0..8).map(|n| json!({"name": format!("SETTING_{n}"), "value": "some value"}));
    pod["spec"]["containers"] = json!([{
        "name": "app",
        "image": format!("registry.example.com/service-{workload}:1.2.3"),
        "env": variables.collect::<Vec<_>>(),
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080}, "periodSeconds": 10},
        "volumeMounts": [{"name": token, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
    }]);
    pod["spec"]["volumes"] = json!([{"name": token, "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}]);
    pod["spec"]["tolerations"] = json!([
        {"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300},
        {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300},
    ]);
    pod["status"] = json!({"phase": "Pending"});
    pod
}

fn node_name(n: usize) -> String {
    format!("node-{n:05}.compute.internal")
}

fn node(n: usize) -> Value {
    let name = node_name(n);
    let mut node = objects::node(&name, &uid_of("boot"), START);
    node["metadata"] = metadata(None, &name);
    node["metadata"]["labels"] = json!({
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": format!("type-{}", n % 5),
        "topology.kubernetes.io/region": "region",
        "topology.kubernetes.io/zone": format!("zone-{}", n % 3),
    });
    let resources =
        json!({"cpu": "16", "memory": "65536Mi", "ephemeral-storage": "100Gi", "pods": "110"});
    node["status"]["capacity"] = resources.clone();
    node["status"]["allocatable"] = resources;
    node["status"]["conditions"] = json!([
        objects::condition("MemoryPressure", "False", START),
        objects::condition("DiskPressure", "False", START),
        objects::condition("PIDPressure", "False", START),
        objects::condition("Ready", "True", START),
    ]);
    node
}

fn report(node: &Value, installed: Digest) -> Value {
    json!({
        "metadata": metadata(None, text(&node["metadata"]["name"])),
        "spec": {
            "nodeUid": node["metadata"]["uid"],
            "bootId": node["status"]["nodeInfo"]["bootID"],
            "capabilities": ["seccomp"],
            "installed": {"seccomp": {"set": installed}},
        },
    })
}

#[cfg(test)]
mod tests {
    use berth_api::Condition;

    use super::*;

    /// The benchmark would otherwise time a leader that has nothing to decide.
    #[test]
    fn the_cluster_is_at_rest_and_each_new_node_is_opened() {
        let size = Size {
            nodes: 5,
            pods: 100,
            profiles: 3,
        };
        let mut leader = Leader::new(size, &objects::profile_spec(1, None));
        assert_eq!(leader.index.pods().all().len(), 100);
        assert_eq!(leader.index.catalog().entries().len(), 3);
        for entry in leader.index.catalog().entries() {
            assert!(entry.profile.status.holds(Condition::READY) && entry.profile.is_protected());
        }
        for n in 0..4 {
            for news in leader
                .life_of_a_node(n)
                .iter()
                .chain(&leader.life_of_a_pod(n))
            {
                leader.handle(news);
            }
        }
        assert_eq!(leader.node_writes, 4);
        assert_eq!(leader.index.pods().all().len(), 100);
    }
}

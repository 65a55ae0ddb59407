//! Simulated nodes: real agent loops in this process, each with its own folder and identity. Only the kubelet is faked.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::{HeaderName, HeaderValue, Request};
use berth_agent::{KubeletDir, Simulation};
use berth_api::names;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::{Client, Config, client::Body};
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use crate::product::NAMESPACE;
use crate::{Cluster, objects, wait};

/// How many nodes join or leave at once.
const PARALLEL: usize = 16;
/// Under this key a pod's token names its node.
pub(crate) const NODE_NAME_KEY: &str = "authentication.kubernetes.io/node-name";

/// The simulated nodes of a cluster, named `sim<n>`. Dropping it stops their agents.
///
/// Nothing renews their leases, so start the cluster with [`Fleet::CONTROLLER_MANAGER_FLAGS`].
pub struct Fleet<'a> {
    cluster: &'a Cluster,
    agents: Mutex<BTreeMap<u32, AbortHandle>>,
    shared: Option<Shared>,
}

/// What the agents of a large fleet have in common.
struct Shared {
    simulation: Arc<Simulation>,
    watches: AbortHandle,
    /// It has the agents' account, and belongs to no node.
    client: Client,
}

impl Shared {
    /// A client for one node that uses the common connections.
    fn client_of(&self, node: &str) -> Result<Client> {
        let name = format!("impersonate-extra-{}", NODE_NAME_KEY.replace('/', "%2f"));
        let (name, value) = (HeaderName::try_from(name)?, HeaderValue::try_from(node)?);
        let common = self.client.clone();
        let send = move |mut request: Request<Body>| {
            request.headers_mut().insert(name.clone(), value.clone());
            let common = common.clone();
            async move { common.send(request).await }
        };
        Ok(Client::new(tower::service_fn(send), NAMESPACE))
    }
}

impl<'a> Fleet<'a> {
    /// Keeps simulated nodes `Ready`, and lets the garbage collector keep up with their churn.
    pub const CONTROLLER_MANAGER_FLAGS: [&'static str; 3] = [
        "--node-monitor-grace-period=24h",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
    ];
    /// The key of the label and the taint that every simulated node has. The taint keeps real pods away.
    pub const KEY: &'static str = "testbed/simulated";

    /// A fleet with no nodes yet.
    pub fn new(cluster: &'a Cluster) -> Result<Self> {
        // Each agent holds a connection for each of its watches.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: maximum,
                maximum,
            },
        )
        .context("cannot raise the open file limit")?;
        Ok(Self {
            cluster,
            agents: Mutex::default(),
            shared: None,
        })
    }

    /// A fleet for thousands of nodes. Its agents are a [`Simulation`], of which `at_once` work at a time, and their
    /// reports do not list the profiles.
    pub fn large(cluster: &'a Cluster, at_once: usize) -> Result<Self> {
        let mut fleet = Self::new(cluster)?;
        let client = Client::try_from(fleet.agent_config())?;
        let simulation = Arc::new(Simulation::new(at_once));
        let watches = tokio::spawn({
            let (simulation, client) = (simulation.clone(), client.clone());
            async move { simulation.follow(&client).await }
        });
        fleet.shared = Some(Shared {
            simulation,
            watches: watches.abort_handle(),
            client,
        });
        Ok(fleet)
    }

    /// The name of a simulated node.
    pub fn name(n: u32) -> String {
        format!("sim{n}")
    }

    /// A status for a simulated node: `Ready`, and one more condition that was last heard of at `heard`.
    pub fn conditions(name: &str, status: &str, heard: Timestamp) -> Value {
        let ready =
            json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Timestamp::now()});
        json!({"conditions": [ready, {"type": name, "status": status, "lastHeartbeatTime": heard}]})
    }

    /// Creates the Node as a kubelet would, and gives it as stored.
    pub async fn register(&self, n: u32) -> Result<Value> {
        let (name, now) = (Self::name(n), Timestamp::now());
        let room = json!({"cpu": "64", "memory": "256Gi", "pods": "250"});
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": now, "lastTransitionTime": now});

        let node = json!({
            "metadata": {
                "name": name,
                "labels": {"kubernetes.io/os": "linux", "kubernetes.io/hostname": name, Self::KEY: "true"},
            },
            "spec": {"taints": [{"key": Self::KEY, "effect": "NoSchedule"}]},
            "status": {
                "capacity": room,
                "allocatable": room,
                "conditions": [ready],
                "nodeInfo": {"bootID": format!("boot-{}", now.as_nanosecond())},
            },
        });
        self.cluster.nodes().create(&node).await
    }

    fn agent_config(&self) -> Config {
        let mut config = self.cluster.config();
        config.auth_info.impersonate = Some(format!(
            "system:serviceaccount:{NAMESPACE}:{}",
            names::AGENT
        ));
        config
    }

    /// A client with exactly the rights of the agent on this node.
    pub fn agent_client(&self, n: u32) -> Result<Client> {
        let mut config = self.agent_config();
        let node = (NODE_NAME_KEY.to_owned(), vec![Self::name(n)]);
        config.auth_info.impersonate_user_extra = Some(HashMap::from([node]));
        Ok(Client::try_from(config)?)
    }

    /// Starts the node's agent, in place of any that runs.
    pub fn start_agent(&self, n: u32) -> Result<()> {
        let options = berth_agent::Options {
            node: Self::name(n),
            kubelet_dirs: vec![KubeletDir {
                on_host: "/var/lib/kubelet".into(),
                seccomp: self.folder(n),
            }],
            keep_removed: Duration::from_secs(2),
            list_profiles: self.shared.is_none(),
            ..berth_agent::Options::default()
        };
        let agent = if let Some(shared) = &self.shared {
            let (simulation, client) =
                (shared.simulation.clone(), shared.client_of(&options.node)?);
            tokio::spawn(async move { simulation.run_agent(client, options).await })
        } else {
            fs::create_dir_all(self.folder(n))?;
            let client = self.agent_client(n)?;
            tokio::spawn(berth_agent::run(client, options, None, Arc::default()))
        };
        if let Some(old) = self.agents.lock().insert(n, agent.abort_handle()) {
            old.abort();
        }
        Ok(())
    }

    /// Stops the node's agent. The node stays `Ready`.
    pub fn stop_agent(&self, n: u32) {
        if let Some(agent) = self.agents.lock().remove(&n) {
            agent.abort();
        }
    }

    /// Registers nodes and starts their agents.
    pub async fn join(&self, nodes: Range<u32>) -> Result<()> {
        let join = async |n| {
            self.register(n).await?;
            self.start_agent(n)
        };
        stream::iter(nodes)
            .map(join)
            .buffer_unordered(PARALLEL)
            .try_collect()
            .await
    }

    /// Removes nodes without warning, as a cloud does when it takes spot machines back.
    pub async fn leave(&self, nodes: Range<u32>) -> Result<()> {
        let leave = async |n| {
            self.stop_agent(n);
            // The agent's last write may still be under way, and is harmless.
            fs::remove_dir_all(self.folder(n)).ok();
            self.cluster.nodes().delete(&Self::name(n)).await
        };
        stream::iter(nodes)
            .map(leave)
            .buffer_unordered(PARALLEL)
            .try_collect()
            .await
    }

    /// Waits until no simulated node has Berth's taint.
    pub async fn until_open(&self, patience: Duration) -> Result<()> {
        wait::until("every simulated node to open", patience, async || {
            let nodes = self.cluster.nodes().select(Self::KEY).await?;
            let closed = nodes.iter().filter(|node| objects::is_closed(node)).count();
            if closed > 0 {
                // A list of many nodes is dear, and takes its time from what is being waited for.
                tokio::time::sleep(Duration::from_millis(nodes.len() as u64)).await;
                anyhow::bail!("{closed} are closed");
            }
            Ok(Some(()))
        })
        .await
    }

    /// The profile's file on a simulated node, if it is there.
    pub fn profile_file(&self, n: u32, profile: &str) -> Option<Value> {
        serde_json::from_slice(
            &fs::read(self.folder(n).join(format!("operator/{profile}.json"))).ok()?,
        )
        .ok()
    }

    fn folder(&self, n: u32) -> PathBuf {
        self.cluster.dir().join("fleet").join(Self::name(n))
    }
}

impl Drop for Fleet<'_> {
    fn drop(&mut self) {
        self.agents.get_mut().values().for_each(AbortHandle::abort);
        if let Some(shared) = &self.shared {
            shared.watches.abort();
        }
    }
}

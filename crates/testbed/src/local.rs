//! Berth on a bare API server: the chart's objects, and its controller as processes beside the test.
//!
//! The processes get the arguments, the variables and the service account of the chart's Deployment. This module does
//! the work that a kubelet and the endpoint controllers would do.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use berth_api::names;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::PATIENCE;
use crate::objects::items;
use crate::process::{self, Daemon};
use crate::product::{Memory, NAMESPACE};
use crate::{API_ADDRESS, Cluster, wait};

/// The first replica's port for webhooks. All replicas have one address, so each takes the next free ports.
const FIRST_PORT: u16 = 9443;

/// The controller of a cluster that has no nodes. Dropping it kills the replicas.
pub struct LocalController<'a> {
    cluster: &'a Cluster,
    binary: PathBuf,
    chart: PathBuf,
    /// The replicas that have been started, and not been stopped by [`Self::scale`].
    pub replicas: Vec<Replica>,
    started: u16,
}

/// One `berth controller` process.
pub struct Replica {
    /// Where it serves its webhooks.
    pub webhooks: SocketAddr,
    /// Where it serves its probes and metrics.
    pub metrics: SocketAddr,
    process: Daemon,
}

impl Replica {
    /// Posts a review to one of its webhooks, whatever certificate it shows. Any status but 200 is an error.
    pub async fn review(&self, path: &str, review: &Value) -> Result<Value> {
        let mut config = kube::Config::new(format!("https://{}", self.webhooks).parse()?);
        config.accept_invalid_certs = true;
        let request = axum::http::Request::post(path).body(review.to_string().into_bytes())?;
        Ok(kube::Client::try_from(config)?.request(request).await?)
    }

    /// Sends the process a signal.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        process::signal(self.process.pid(), signal)
    }

    /// How much memory the process holds.
    pub fn memory(&self) -> Result<Memory> {
        Memory::of(self.process.pid())
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        self.process.exit_status()
    }

    /// Waits for the process to end.
    pub async fn ended(&mut self) -> Result<ExitStatus> {
        wait::until("a replica to end", PATIENCE, async || self.exit_status()).await
    }
}

impl<'a> LocalController<'a> {
    /// Nothing is installed or running yet.
    pub fn new(cluster: &'a Cluster, binary: &Path, chart: &Path) -> Self {
        Self {
            cluster,
            binary: binary.into(),
            chart: chart.into(),
            replicas: Vec::new(),
            started: 0,
        }
    }

    /// Installs or upgrades the chart, replaces the replicas, and proves admission as the chart's hook does.
    pub async fn install(&mut self, values: &[&str]) -> Result<()> {
        self.apply_chart(values).await?;
        let wanted = self.deployment().await?["spec"]["replicas"].as_u64();
        self.scale(0).await?;
        self.scale(wanted.context("no number of replicas")?.try_into()?)
            .await
    }

    /// Installs or upgrades the chart's objects, and leaves the replicas as they are.
    pub async fn apply_chart(&self, values: &[&str]) -> Result<()> {
        if self.cluster.namespaces().find(NAMESPACE).await?.is_none() {
            self.cluster.create_namespace(NAMESPACE).await?;
        }
        let flags = ["--no-hooks"];
        self.cluster
            .helm_install(&self.chart, NAMESPACE, &flags, values)
            .await
    }

    /// Starts or stops replicas until there are this many, and waits until any that there are admit pods.
    pub async fn scale(&mut self, replicas: usize) -> Result<()> {
        let mut leaving = self.replicas.split_off(replicas.min(self.replicas.len()));
        // In good order, so that the next leader need not wait for the lease.
        for replica in &leaving {
            replica.signal(Signal::TERM)?;
        }
        for replica in &mut leaving {
            replica.ended().await?;
        }
        while self.replicas.len() < replicas {
            let replica = self.start_replica().await?;
            self.replicas.push(replica);
        }
        for replica in &mut self.replicas {
            wait::until("a replica to be ready", PATIENCE, async || {
                if let Err(ended) = replica.process.ensure_running() {
                    return Ok(Some(Err(ended)));
                }
                self.cluster
                    .http_get(replica.metrics, "/readyz")
                    .await
                    .map(|_| Some(Ok(())))
            })
            .await??;
        }
        self.publish_endpoints().await?;
        if replicas > 0 {
            let mut prove = self.cluster.command(&self.binary);
            process::output(prove.args(["wait", "admission"]), "").await?;
        }
        Ok(())
    }

    /// Waits for a replica to say that it leads.
    pub async fn leader(&self) -> Result<&Replica> {
        wait::until("a leader", PATIENCE, async || {
            for replica in &self.replicas {
                let metrics = self.cluster.http_get(replica.metrics, "/metrics").await?;
                if metrics.lines().any(|line| line == "berth_leader 1") {
                    return Ok(Some(replica));
                }
            }
            Ok(None)
        })
        .await
    }

    async fn deployment(&self) -> Result<Value> {
        self.cluster
            .workloads("Deployment", NAMESPACE)
            .get(names::CONTROLLER)
            .await
    }

    async fn start_replica(&mut self) -> Result<Replica> {
        let identity = format!("{}-{}", names::CONTROLLER, self.started);
        let webhooks = SocketAddr::new(API_ADDRESS.parse()?, FIRST_PORT + 2 * self.started);
        let metrics = SocketAddr::new(webhooks.ip(), webhooks.port() + 1);
        self.started += 1;

        let deployment = self.deployment().await?;
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let is_port =
            |word: &str| word.starts_with("--webhook-port=") || word.starts_with("--metrics-port=");
        let arguments = items(&container["args"]).iter().filter_map(Value::as_str);
        let mut command = self.cluster.command(&self.binary);
        command.args(arguments.filter(|word| !is_port(word)));
        command.arg(format!("--webhook-port={}", webhooks.port()));
        command.arg(format!("--metrics-port={}", metrics.port()));
        for variable in items(&container["env"]) {
            if let (Some(name), Some(value)) =
                (variable["name"].as_str(), variable["value"].as_str())
            {
                command.env(name, value);
            }
        }
        command
            .env("POD_NAME", &identity)
            .env("KUBECONFIG", self.kubeconfig(&identity).await?);
        let process = Daemon::spawn(&identity, command.as_std_mut(), &self.cluster.logs())?;
        Ok(Replica {
            webhooks,
            metrics,
            process,
        })
    }

    /// Writes a kubeconfig with a token of the controller's service account.
    async fn kubeconfig(&self, identity: &str) -> Result<PathBuf> {
        let request = ["create", "token", names::CONTROLLER, "-n", NAMESPACE];
        let token = self.cluster.kubectl(&request).await?;
        let mut config: Value = serde_json::from_slice(&fs::read(self.cluster.kubeconfig())?)?;
        config["users"][0]["user"] = json!({"token": token.trim()});
        let path = self.cluster.dir().join(format!("{identity}.conf"));
        fs::write(&path, config.to_string())?;
        Ok(path)
    }

    /// Older API servers find a webhook by its `Endpoints`, and newer ones by its `EndpointSlice` objects.
    async fn publish_endpoints(&self) -> Result<()> {
        let service = names::WEBHOOK_SERVICE;
        let slices = self.cluster.collection(&format!(
            "/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices"
        ));
        for stale in slices.list().await? {
            slices.delete(crate::objects::name(&stale)).await?;
        }
        let mut subsets = Vec::new();
        for replica in &self.replicas {
            let ports = json!([{"name": "webhook", "port": replica.webhooks.port()}]);
            subsets.push(json!({"addresses": [{"ip": API_ADDRESS}], "ports": ports}));
            let slice = json!({
                "metadata": {"generateName": "replica-", "labels": {"kubernetes.io/service-name": service}},
                "addressType": "IPv4",
                "endpoints": [{"addresses": [API_ADDRESS], "conditions": {"ready": true}}],
                "ports": ports,
            });
            slices.create(&slice).await?;
        }
        let endpoints = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": service}, "subsets": subsets});
        let all = self
            .cluster
            .collection(&format!("/api/v1/namespaces/{NAMESPACE}/endpoints"));
        all.apply(&endpoints).await.map(drop)
    }
}

impl Cluster {
    /// The body of a plain HTTP answer. Any status but 200 is an error.
    pub async fn http_get(&self, server: SocketAddr, path: &str) -> Result<String> {
        let config = kube::Config::new(format!("http://{server}").parse()?);
        let request = axum::http::Request::get(path).body(Vec::new())?;
        Ok(kube::Client::try_from(config)?
            .request_text(request)
            .await?)
    }
}

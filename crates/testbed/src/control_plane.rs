//! etcd, the API server, the controller manager and the scheduler, and the faults they can suffer.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kube::core::Request;
use kube::core::params::GetParams;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::cluster::PATIENCE;
use crate::process::{self, Daemon};
use crate::{API_ADDRESS, Cluster, audit, tools, wait};

const ETCD_ADDRESS: &str = "127.0.0.1:2379";

/// The part of the controller manager that pods, nodes and their workloads need. Each of the rest would keep watches.
const CONTROLLERS: [&str; 16] = [
    "clusterrole-aggregation-controller",
    "daemonset-controller",
    "deployment-controller",
    "disruption-controller",
    "endpoints-controller",
    "endpointslice-controller",
    "garbage-collector-controller",
    "job-controller",
    "namespace-controller",
    "node-lifecycle-controller",
    "pod-garbage-collector-controller",
    "replicaset-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-controller",
    "statefulset-controller",
    "taint-eviction-controller",
];

/// A process of the control plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    /// `etcd`
    Etcd,
    /// `kube-apiserver`
    ApiServer,
    /// `kube-controller-manager`
    ControllerManager,
    /// `kube-scheduler`
    Scheduler,
}

impl Component {
    fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }
}

impl Cluster {
    /// The process id of a running component.
    pub fn pid(&self, component: Component) -> Result<i32> {
        let mut components = self.components.lock();
        let daemon = components
            .get_mut(&component)
            .with_context(|| format!("{} is stopped", component.program()))?;
        daemon.ensure_running()?;
        Ok(daemon.pid())
    }

    /// Kills the API server without warning. It is gone when this returns.
    pub async fn apiserver_stop(&self) -> Result<()> {
        self.stop(Component::ApiServer).await
    }

    /// Starts the API server and waits until it is ready.
    pub async fn apiserver_start(&self) -> Result<()> {
        self.spawn(Component::ApiServer, &self.apiserver_flags()?)?;
        self.await_ready(Component::ApiServer, async || {
            let request = Request::new("").get("readyz", &GetParams::default())?;
            timeout(Duration::from_secs(5), self.client().request_text(request)).await??;
            Ok(())
        })
        .await
    }

    /// Saves the content of etcd to a new file in the state folder.
    pub async fn etcd_snapshot(&self) -> Result<PathBuf> {
        let path = self
            .dir()
            .join(format!("snapshot-{}.db", Timestamp::now().as_nanosecond()));
        process::output(
            self.command("etcdctl")
                .args(["snapshot", "save"])
                .arg(&path),
            "",
        )
        .await?;
        Ok(path)
    }

    /// Rolls etcd back to a snapshot and restarts the control plane.
    ///
    /// Resource versions go back too, so a watch from before can miss changes until they catch up. That includes the
    /// kubelets' watches: use [`Self::kubelet_restart`] where they matter.
    pub async fn etcd_restore(&self, snapshot: &Path) -> Result<()> {
        // etcd 3.6 moved this subcommand to a program that 3.4 does not have.
        let has_etcdutl = tools::install(&self.options.kubernetes)?
            .join("etcdutl")
            .exists();
        let mut restore = self.command(if has_etcdutl { "etcdutl" } else { "etcdctl" });
        let restored = self.dir().join("etcd-restored");
        process::output(
            restore
                .args(["snapshot", "restore"])
                .arg(snapshot)
                .arg("--data-dir")
                .arg(&restored),
            "",
        )
        .await?;

        for component in [
            Component::Scheduler,
            Component::ControllerManager,
            Component::ApiServer,
            Component::Etcd,
        ] {
            self.stop(component).await?;
        }
        fs::remove_dir_all(self.etcd_data())?;
        fs::rename(restored, self.etcd_data())?;
        self.control_plane_start().await
    }

    pub(crate) async fn control_plane_start(&self) -> Result<()> {
        // A lone member has nobody to hear from, and would only sit out the default election timeout.
        let etcd = [
            flag("data-dir", &self.etcd_data()),
            "--heartbeat-interval=10".into(),
            "--election-timeout=100".into(),
            // Only processes die here, never the kernel that holds their writes.
            "--unsafe-no-fsync".into(),
        ];
        self.spawn(Component::Etcd, &etcd)?;
        self.await_ready(Component::Etcd, async || {
            Ok(TcpStream::connect(ETCD_ADDRESS).await.map(drop)?)
        })
        .await?;
        self.apiserver_start().await?;
        if self.options.api_server_only {
            return Ok(());
        }

        let mut controllers = self.client_flags(Component::ControllerManager)?;
        controllers.extend([
            flag("root-ca-file", &self.pki.path("ca.crt")),
            flag(
                "service-account-private-key-file",
                &self.pki.path("tokens.key"),
            ),
            // The default is a folder under /usr, which it would create.
            flag("flex-volume-plugin-dir", &self.dir().join("volume-plugins")),
            "--use-service-account-credentials".into(),
            format!("--controllers={}", CONTROLLERS.join(",")),
        ]);
        controllers.extend_from_slice(&self.options.controller_manager_flags);
        self.spawn(Component::ControllerManager, &controllers)?;
        self.spawn(
            Component::Scheduler,
            &self.client_flags(Component::Scheduler)?,
        )
    }

    /// How a component has ended, if this process started it and it no longer runs.
    pub(crate) fn ended(&self, component: Component) -> Option<anyhow::Error> {
        self.components
            .lock()
            .get_mut(&component)?
            .ensure_running()
            .err()
    }

    fn ensure_running(&self, component: Component) -> Result<()> {
        self.pid(component).map(drop)
    }

    fn apiserver_flags(&self) -> Result<Vec<String>> {
        self.pki.issue(
            "apiserver",
            "apiserver",
            "testbed",
            &[API_ADDRESS, "kubernetes.default.svc"],
        )?;
        let files = [
            ("tls-cert-file", "apiserver.crt"),
            ("tls-private-key-file", "apiserver.key"),
            ("client-ca-file", "ca.crt"),
            ("kubelet-client-certificate", "admin.crt"),
            ("kubelet-client-key", "admin.key"),
            ("service-account-key-file", "tokens.pub"),
            ("service-account-signing-key-file", "tokens.key"),
        ];
        let mut flags = vec![
            format!("--etcd-servers=http://{ETCD_ADDRESS}"),
            format!("--advertise-address={API_ADDRESS}"),
            "--secure-port=443".into(),
            "--service-cluster-ip-range=10.96.0.0/24".into(),
            "--service-account-issuer=https://kubernetes.default.svc".into(),
            "--kubelet-preferred-address-types=InternalIP".into(),
            "--authorization-mode=Node,RBAC".into(),
            "--enable-admission-plugins=NodeRestriction".into(),
            "--enable-aggregator-routing".into(),
            "--allow-privileged".into(),
        ];
        flags.extend(files.map(|(name, file)| flag(name, &self.pki.path(file))));
        if self.options.api_server_only {
            // It marks each new node as not ready, and there is no controller to take that back.
            flags.push("--disable-admission-plugins=TaintNodesByCondition".into());
        }
        if self.options.audit {
            flags.extend(audit::configure(self.dir())?);
        }
        flags.extend_from_slice(&self.options.apiserver_flags);
        Ok(flags)
    }

    /// What the controller manager and the scheduler have in common. Their own names keep them apart in the audit log.
    fn client_flags(&self, component: Component) -> Result<Vec<String>> {
        let name = component.program();
        let kubeconfig =
            self.pki
                .kubeconfig(name, &format!("system:{name}"), "system:masters", &[])?;
        let mut flags = vec![flag("kubeconfig", &kubeconfig)];
        flags.extend(
            [
                "--leader-elect=false",
                "--secure-port=0",
                "--kube-api-qps=200",
                "--kube-api-burst=400",
            ]
            .map(String::from),
        );
        Ok(flags)
    }

    fn etcd_data(&self) -> PathBuf {
        self.dir().join("etcd")
    }

    fn spawn(&self, component: Component, flags: &[String]) -> Result<()> {
        let name = component.program();
        ensure!(self.pid(component).is_err(), "{name} is already running");
        let daemon = Daemon::spawn(
            name,
            self.command(name).args(flags).as_std_mut(),
            &self.logs(),
        )?;
        self.components.lock().insert(component, daemon);
        Ok(())
    }

    async fn stop(&self, component: Component) -> Result<()> {
        let daemon = self.components.lock().remove(&component);
        Ok(tokio::task::spawn_blocking(|| drop(daemon)).await?)
    }

    /// Waits until `probe` succeeds, but not for a component that has ended.
    async fn await_ready(
        &self,
        component: Component,
        probe: impl AsyncFn() -> Result<()>,
    ) -> Result<()> {
        wait::until(
            &format!("{} to be ready", component.program()),
            PATIENCE,
            async || match self.ensure_running(component) {
                Ok(()) => probe().await.map(|()| Some(Ok(()))),
                Err(ended) => Ok(Some(Err(ended))),
            },
        )
        .await?
    }
}

fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

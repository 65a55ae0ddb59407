//! The test bed's own promises, checked on real clusters.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use berth_testbed::image::{self, Entry};
use berth_testbed::{
    API_ADDRESS, BUSYBOX, Cluster, Component, NodeOptions, Options, Signal, run, wait,
};
use rustix::process::{Pid, kill_process_group};
use serde_json::json;

const MINUTE: Duration = Duration::from_mins(1);
/// Set for the copy of this program that owns a cluster until it is killed.
const OWNER: &str = "TESTBED_OWNER";

fn with_nodes(nodes: u16) -> Options {
    Options {
        nodes,
        ..Options::default()
    }
}

async fn start_pod(
    cluster: &Cluster,
    name: &str,
    node: &str,
    image: &str,
    host_network: bool,
) -> Result<()> {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
        "nodeSelector": {"kubernetes.io/hostname": node},
        "hostNetwork": host_network,
        "tolerations": [{"key": "special", "operator": "Exists"}],
        "containers": [{"name": "main", "image": image, "command": [
            "/bin/sh", "-c", format!("echo hello {name}; exec httpd -f -p 8080 -h /bin"),
        ]}],
    }});
    cluster
        .kubectl_input(&["create", "--filename=-"], &pod.to_string())
        .await?;
    cluster
        .kubectl(&[
            "wait",
            "--for=condition=Ready",
            "--timeout=60s",
            "pod",
            name,
        ])
        .await
        .map(drop)
}

async fn field(cluster: &Cluster, object: &str, path: &str) -> Result<String> {
    cluster
        .kubectl(&["get", object, &format!("--output=jsonpath={{{path}}}")])
        .await
}

#[test]
fn pods_run_and_reach_each_other() -> Result<()> {
    const IMAGE: &str = "localhost/extra:1";
    let scratch = tempfile::tempdir()?;
    let archive = scratch.path().join("extra.tar");
    let files =
        ["/bin/sh", "/bin/httpd", "/bin/id"].map(|path| Entry::file(path, "/bin/busybox", 0o755));
    let config = image::Config {
        user: Some("1000".into()),
        path: Some("/bin".into()),
        ..image::Config::default()
    };
    image::pack(IMAGE, &files, &config, &archive)?;

    run(
        Options {
            images: vec![archive.clone()],
            ..with_nodes(1)
        },
        async |cluster| {
            let second = NodeOptions {
                kubelet_dir: Some("/var/lib/k8s/kubelet".into()),
                labels: vec!["pool=b".into()],
                taints: vec!["special=yes:NoSchedule".into()],
                skip_images: true,
                without_nri: false,
            };
            cluster.node_up(2, second).await?;
            let images = ["ctr", "--namespace=k8s.io", "images", "list", "--quiet"];
            assert!(cluster.node_exec(1, &images).await?.contains(IMAGE));
            assert!(!cluster.node_exec(2, &images).await?.contains(IMAGE));
            cluster.load_image(2, &archive).await?;
            cluster.node_ready(2).await?;
            assert_eq!(
                field(cluster, "node/node2", ".metadata.labels.pool").await?,
                "b"
            );
            assert_eq!(
                field(cluster, "node/node2", ".spec.taints[*].key").await?,
                "special"
            );

            tokio::try_join!(
                start_pod(cluster, "one", "node1", BUSYBOX, false),
                start_pod(cluster, "host", "node1", BUSYBOX, true),
                start_pod(cluster, "two", "node2", IMAGE, false),
            )?;
            assert_eq!(
                cluster.kubectl(&["exec", "two", "--", "id", "-u"]).await?,
                "1000\n"
            );
            assert_eq!(cluster.kubectl(&["logs", "host"]).await?, "hello host\n");
            let uid = field(cluster, "pod/two", ".metadata.uid").await?;
            cluster
                .node_exec(
                    2,
                    &["test", "-d", &format!("/var/lib/k8s/kubelet/pods/{uid}")],
                )
                .await?;
            assert_eq!(
                (
                    cluster.node_pids(1, "httpd -f").len(),
                    cluster.node_pids(2, "httpd -f").len()
                ),
                (2, 1)
            );

            let connect = async |address: &str, port: &str| {
                cluster
                    .kubectl(&[
                        "exec", "one", "--", "nc", "-w", "2", address, port, "-e", "true",
                    ])
                    .await
            };
            let two = field(cluster, "pod/two", ".status.podIP").await?;
            connect(API_ADDRESS, "443").await?;
            connect(&two, "8080").await?;
            cluster.node_link(2, false).await?;
            assert!(connect(&two, "8080").await.is_err());
            cluster.node_link(2, true).await?;
            wait::until("the link to return", MINUTE, async || {
                connect(&two, "8080").await.map(Some)
            })
            .await?;
            cluster.helm(&["list"]).await.map(drop)
        },
    )
}

#[test]
fn a_reboot_keeps_the_disk_and_changes_the_boot_id() -> Result<()> {
    run(with_nodes(1), async |cluster| {
        let kubelet = cluster.node_pids(1, "kubelet --config");
        cluster.kubelet_restart(1).await?;
        assert_ne!(cluster.node_pids(1, "kubelet --config"), kubelet);

        let first = field(cluster, "node/node1", ".status.nodeInfo.bootID").await?;
        cluster
            .node_exec(1, &["touch", "/var/lib/kept", "/run/lost"])
            .await?;
        cluster.node_down(1).await?;
        assert!(cluster.node_pids(1, "").is_empty());
        cluster.node_up(1, NodeOptions::default()).await?;
        cluster.node_ready(1).await?;
        assert_ne!(
            field(cluster, "node/node1", ".status.nodeInfo.bootID").await?,
            first
        );
        cluster
            .node_exec(
                1,
                &["test", "-e", "/var/lib/kept", "-a", "!", "-e", "/run/lost"],
            )
            .await?;

        cluster.node_down(1).await?;
        cluster.node_wipe(1).await?;
        cluster.node_up(1, NodeOptions::default()).await?;
        cluster
            .node_exec(1, &["test", "!", "-e", "/var/lib/kept"])
            .await
            .map(drop)
    })
}

#[test]
fn a_restore_rolls_etcd_back_but_not_the_audit_log() -> Result<()> {
    run(
        Options {
            audit: true,
            ..with_nodes(0)
        },
        async |cluster| {
            cluster
                .kubectl(&["create", "secret", "generic", "before"])
                .await?;
            let snapshot = cluster.etcd_snapshot().await?;
            cluster
                .kubectl(&["create", "secret", "generic", "after"])
                .await?;
            cluster
                .kubectl(&[
                    "create",
                    "secret",
                    "generic",
                    "dry",
                    "--dry-run=server",
                    "--as=ann",
                    "--as-group=system:masters",
                ])
                .await?;
            cluster.kubectl(&["get", "secret", "after"]).await?;

            cluster.apiserver_stop().await?;
            assert!(cluster.pid(Component::ApiServer).is_err());
            cluster.etcd_restore(&snapshot).await?;
            assert_eq!(
                cluster
                    .kubectl(&["get", "secrets", "--output=name"])
                    .await?,
                "secret/before\n"
            );

            let writes = cluster.audit_writes()?;
            let secrets = writes
                .iter()
                .filter(|write| write.resource == "secrets" && write.user == "admin");
            let seen: Vec<_> = secrets
                .map(|w| {
                    (
                        w.name.as_str(),
                        w.code,
                        w.dry_run,
                        w.impersonated.as_deref(),
                    )
                })
                .collect();
            assert_eq!(
                seen,
                [
                    ("before", 201, false, None),
                    ("after", 201, false, None),
                    ("dry", 201, true, Some("ann"))
                ]
            );
            Ok(())
        },
    )
}

#[test]
fn a_panic_passes_through_and_leaves_nothing() {
    let panic = std::panic::catch_unwind(|| {
        run::<()>(with_nodes(0), async |cluster| {
            std::panic::panic_any(Traces::of(cluster)?)
        })
    });
    assert_eq!(
        panic.unwrap_err().downcast::<Traces>().unwrap().remaining(),
        [""; 0]
    );
}

#[test]
fn a_server_that_cannot_start_fails_the_run() {
    let options = Options {
        apiserver_flags: vec!["--no-such-flag".into()],
        ..with_nodes(0)
    };
    let error = run(options, async |_| Ok(())).unwrap_err();
    assert!(
        format!("{error:#}").contains("kube-apiserver has ended"),
        "{error:#}"
    );
}

#[test]
fn nothing_is_left_after_sigint() -> Result<()> {
    kill_the_owner("nothing_is_left_after_sigint", Signal::INT)
}

#[test]
fn nothing_is_left_after_sigkill() -> Result<()> {
    kill_the_owner("nothing_is_left_after_sigkill", Signal::KILL)
}

/// Runs `test` again in a child, where it owns a cluster, and signals the child's process group as a terminal would.
fn kill_the_owner(test: &str, signal: Signal) -> Result<()> {
    if env::var_os(OWNER).is_some() {
        return run(with_nodes(1), async |cluster| {
            start_pod(cluster, "one", "node1", BUSYBOX, false).await?;
            let _bystander = cluster
                .command("sleep")
                .arg("600")
                .process_group(0)
                .spawn()?;
            println!("\n{OWNER}{}", serde_json::to_string(&Traces::of(cluster)?)?);
            tokio::time::sleep(MINUTE).await;
            Ok(())
        });
    }
    // A shell starts background jobs with SIGINT ignored, and children inherit that.
    let mut command = Command::new("env");
    command.arg("--default-signal=INT").arg(env::current_exe()?);
    command
        .args(["--exact", test, "--nocapture"])
        .env(OWNER, "1")
        .stdout(Stdio::piped())
        .process_group(0);
    let mut owner = command.spawn()?;
    let mut lines = BufReader::new(owner.stdout.take().context("no pipe")?)
        .lines()
        .map_while(Result::ok);
    let report = lines.find_map(|line| line.strip_prefix(OWNER).map(str::to_owned));
    let traces: Traces =
        serde_json::from_str(&report.context("the owner did not start a cluster")?)?;
    for kind in ["folder", "process", "cgroup"] {
        assert!(
            traces
                .remaining()
                .iter()
                .any(|trace| trace.starts_with(kind)),
            "no {kind} to begin with"
        );
    }

    kill_process_group(Pid::from_child(&owner), signal)?;
    assert!(!owner.wait()?.success());
    let deadline = Instant::now() + MINUTE / 2;
    while !traces.remaining().is_empty() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(100));
    }
    assert_eq!(traces.remaining(), [""; 0]);
    Ok(())
}

/// What a cluster occupies on the machine. Its namespaces have no names, so they last only as long as its processes.
#[derive(serde::Serialize, serde::Deserialize)]
struct Traces {
    dir: PathBuf,
    pids: BTreeSet<i32>,
}

impl Traces {
    fn of(cluster: &Cluster) -> Result<Self> {
        let netns = fs::read_link(cluster.netns())?;
        let pids = fs::read_dir("/proc")?
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let on_network = pids
            .filter(|pid| fs::read_link(format!("/proc/{pid}/ns/net")).is_ok_and(|ns| ns == netns));
        Ok(Self {
            dir: cluster.dir().to_owned(),
            pids: on_network.chain(cluster.node_pids(1, "")).collect(),
        })
    }

    fn remaining(&self) -> Vec<String> {
        let name = self.dir.file_name().unwrap_or_default().to_string_lossy();
        // A zombie has no namespaces, and reaping it is up to the machine.
        let alive = self
            .pids
            .iter()
            .filter(|pid| fs::read_link(format!("/proc/{pid}/ns/net")).is_ok());
        let mut found: Vec<_> = alive.map(|pid| format!("process {pid}")).collect();
        found.extend(self.dir.exists().then(|| format!("folder {name}")));
        let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
        found.extend(
            mounts
                .lines()
                .filter(|mount| mount.contains(&*name))
                .map(|mount| format!("mount {mount}")),
        );
        find_cgroups(Path::new("/sys/fs/cgroup"), &name, &mut found);
        found
    }
}

fn find_cgroups(parent: &Path, name: &str, found: &mut Vec<String>) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name() == name {
            found.push(format!("cgroup {}", entry.path().display()));
        } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            find_cgroups(&entry.path(), name, found);
        }
    }
}

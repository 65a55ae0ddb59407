//! An image with Debian's nginx and redis, a shell, and the [`crate::probe`].

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::host::BUSYBOX_PROGRAM;
use crate::image::{self, Config, Entry};
use crate::{Cluster, objects, probe, process, tools};

const IMAGE: &str = "localhost/servers:test";
/// The two servers, and those of their libraries that a machine with apt may lack.
const PACKAGES: [&str; 6] = [
    "nginx",
    "redis-tools",
    "libatomic1",
    "libjemalloc2",
    "liblzf1",
    "libssl3",
];
/// Each program, and its file in the packages. Redis is one program that goes by the name it is started under.
const PROGRAMS: [(&str, &str); 3] = [
    ("nginx", "usr/sbin/nginx"),
    ("redis-server", "usr/bin/redis-check-rdb"),
    ("redis-cli", "usr/bin/redis-cli"),
];
const NGINX_CONFIGURATION: &str = "daemon off; pid /tmp/pid; events {} \
    http { access_log off; server { listen 8080; return 200 PONG; } }";

/// A server that answers `PONG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Server {
    Nginx,
    Redis,
}

impl Server {
    /// The name of its pod, and of its container.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nginx => "nginx",
            Self::Redis => "redis",
        }
    }

    /// Where it listens.
    pub fn port(self) -> u16 {
        match self {
            Self::Nginx => 8080,
            Self::Redis => 6379,
        }
    }

    /// A pod that runs it, and names no profile.
    pub fn pod(self) -> Value {
        let script = match self {
            Self::Nginx => {
                format!(
                    "echo '{NGINX_CONFIGURATION}' >/tmp/conf; exec nginx -e stderr -c /tmp/conf"
                )
            }
            Self::Redis => "exec redis-server --dir /tmp --save '' --protected-mode no".into(),
        };
        let mut pod = objects::plain_pod(self.name());
        pod["spec"]["containers"] =
            json!([{"name": self.name(), "image": IMAGE, "command": ["sh", "-c", script]}]);
        pod
    }

    /// Fails unless it answers a client in its pod.
    pub async fn ping(self, cluster: &Cluster, namespace: &str, pod: &str) -> Result<()> {
        let client = match self {
            Self::Nginx => "busybox wget -qO- http://127.0.0.1:8080/",
            Self::Redis => "redis-cli ping",
        };
        let exec = ["exec", "-n", namespace, pod, "--", "sh", "-c", client];
        let answer = cluster.kubectl(&exec).await?;
        ensure!(answer.trim() == "PONG", "{pod} answered {answer:?}");
        Ok(())
    }
}

impl Cluster {
    /// Gives `node<n>` the image of every [`Server`].
    pub async fn load_servers(&self, n: u16) -> Result<()> {
        let archive = self.dir().join("servers.tar");
        tokio::task::block_in_place(|| pack(&archive))?;
        self.load_image(n, &archive).await
    }
}

fn pack(out: &Path) -> Result<()> {
    let root = tools::unpacked(&PACKAGES)?;
    let mut files = vec![
        Entry::file("/bin/busybox", BUSYBOX_PROGRAM, 0o755),
        Entry::symlink("/bin/sh", "busybox"),
        Entry::directory("/tmp", 0o1777),
        Entry::directory("/var/lib/nginx", 0o1777),
        probe::entry()?,
    ];
    for (name, path) in PROGRAMS {
        let program = root.join(path);
        files.extend(libraries(&root, &program)?);
        files.push(Entry::file(format!("/bin/{name}"), program, 0o755));
    }
    let config = Config {
        entrypoint: vec!["/bin/sh".into()],
        user: Some("65532:65532".into()),
        path: Some("/bin".into()),
        labels: BTreeMap::new(),
    };
    image::pack(IMAGE, &files, &config, out)
}

/// Those that a program needs, from the unpacked packages or else from the machine.
fn libraries(root: &Path, program: &Path) -> Result<Vec<Entry>> {
    let folder = format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let mut ldd = Command::new("ldd");
    ldd.arg(program).env("LD_LIBRARY_PATH", root.join(folder));
    let linked = process::output_blocking(&mut ldd)?;
    ensure!(
        !linked.contains("not found"),
        "{} lacks a library: {linked}",
        program.display()
    );
    let words = linked.split_whitespace();
    let paths = words.filter(|word| word.starts_with('/')).map(Path::new);
    let entry = |path: &Path| Entry::file(path.strip_prefix(root).unwrap_or(path), path, 0o755);
    Ok(paths.map(entry).collect())
}

//! Pulls from registries that the tests play on loopback. Those with a real registry and cosign need a cluster.

mod challenges;
mod logins;
mod referrers;
pub mod server;

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use berth_registry::{Access, Login, Repository, Trust};
use serde_json::{Value, json};
use server::{Reply, Request, Server};
use sha2::{Digest, Sha256};

use crate::Run;

pub const PROFILE: &str = "apiVersion: security-profiles-operator.x-k8s.io/v1beta1\nkind: SeccompProfile\n\
    metadata:\n  name: base\nspec:\n  defaultAction: SCMP_ACT_LOG\n";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

fn digest_of(text: &str) -> String {
    format!("sha256:{:x}", Sha256::digest(text))
}

/// What each repository of a registry holds, by the end of its path. The tag `v1` is an artifact with [`PROFILE`].
#[derive(Clone)]
pub struct Content {
    replies: BTreeMap<String, Reply>,
    /// That of the artifact.
    digest: String,
}

impl Content {
    pub fn new() -> Self {
        let mut content = Self {
            replies: BTreeMap::new(),
            digest: String::new(),
        };
        let mut layer = content.add("blobs", "application/vnd.oci.image.layer.v1.tar", PROFILE);
        layer["annotations"] = json!({"org.opencontainers.image.title": "profile.yaml"});
        let manifest = Self::manifest(&[layer]);
        content.set("manifests/v1", Reply::ok(&manifest));
        content.digest = digest_of(&manifest);
        content
    }

    fn manifest(layers: &[Value]) -> String {
        let config = json!({"mediaType": "application/vnd.oci.empty.v1+json", "digest": digest_of("{}"), "size": 2});
        json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers})
            .to_string()
    }

    fn set(&mut self, path: &str, reply: Reply) {
        self.replies.insert(path.into(), reply);
    }

    /// Stores text under its digest, and gives its descriptor.
    fn add(&mut self, folder: &str, type_: &str, text: &str) -> Value {
        let digest = digest_of(text);
        self.set(&format!("{folder}/{digest}"), Reply::ok(text));
        json!({"mediaType": type_, "digest": digest, "size": text.len()})
    }

    pub fn answer(&self, request: &Request) -> Reply {
        let mut steps = request.target.rsplit('/');
        let (name, folder) = (steps.next().unwrap(), steps.next().unwrap());
        let reply = self.replies.get(&format!("{folder}/{name}"));
        reply.cloned().unwrap_or(Reply::status(404))
    }

    /// Serves only those who send this `Authorization`, and asks the others for a password.
    pub fn serve_to(self, authorization: &'static str) -> Server {
        Server::start(move |request| {
            if request.header("authorization") == authorization {
                self.answer(request)
            } else {
                Reply::status(401).with("WWW-Authenticate", r#"Basic realm="test""#)
            }
        })
    }
}

/// `user:secret`
pub const BASIC: &str = "Basic dXNlcjpzZWNyZXQ=";

fn password() -> Login {
    Login {
        password: Some(("user".into(), "secret".into())),
        identity_token: None,
    }
}

/// Pulls `team/base:v1` as the command and the controller do. With no key, it checks no signature.
fn pull(server: &Server, login: Option<Login>, key: Option<&str>) -> Result<(), String> {
    rustls::crypto::aws_lc_rs::default_provider()
        .install_default()
        .ok();
    let access = Access {
        plain_http: vec![server.host.clone()],
        ..Access::default()
    };
    let trust = Trust {
        public_keys: Vec::from_iter(key.map(String::from)),
        insecure_skip_signatures: key.is_none(),
        ..Trust::default()
    };
    let work = async {
        let reference = format!("{}/team/base:v1", server.host).parse()?;
        let repository = Repository::open(reference, &access, login)?;
        let verified = repository
            .verify(repository.resolve().await?, &trust)
            .await?;
        repository.fetch(&verified, "linux/amd64").await
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let text = runtime
        .unwrap()
        .block_on(work)
        .map_err(|error| format!("{error:#}"))?;
    assert_eq!(text, PROFILE);
    Ok(())
}

/// A user's home, in which the command runs with nothing of this machine's environment.
pub struct Home(tempfile::TempDir);

impl Home {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, file: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// Runs a line of `sh` that may call `berth`. Only `bin` in the home, and `/bin`, have other programs.
    pub fn run(&self, line: &str) -> Run {
        let berth = Path::new(env!("CARGO_BIN_EXE_berth"));
        let folders = [
            berth.parent().unwrap(),
            &self.path().join("bin"),
            Path::new("/bin"),
        ]
        .map(Path::to_owned);
        let output = Command::new("/bin/sh")
            .args(["-c", line])
            .current_dir(self.path())
            .env_clear()
            .env("HOME", self.path())
            .env("PATH", std::env::join_paths(folders).unwrap())
            .output()
            .unwrap();
        Run {
            code: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

#[track_caller]
pub fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

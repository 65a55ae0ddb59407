//! Arguments that several subcommands share.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use berth_api::Module;
use berth_runtime::RequestError;
use jiff::SignedDuration;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

/// Which cluster to talk to.
#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig file [default: as for kubectl, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Connection {
    pub async fn client(&self) -> anyhow::Result<Client> {
        Ok(Client::try_from(self.config().await?).map_err(RequestError::from)?)
    }

    pub async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(file), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await?,
            })
        };
        // These errors already hold their causes in their own text.
        let config = config.await.map_err(|error| anyhow::anyhow!("{error}"));
        config.context("cannot find the cluster; set KUBECONFIG or pass --kubeconfig")
    }
}

/// Where Berth is.
#[derive(clap::Args)]
pub struct Namespace {
    /// The namespace that Berth is installed in
    #[arg(short, long, default_value = "berth", value_parser = namespace)]
    pub namespace: String,
}

pub fn namespace(text: &str) -> Result<String, String> {
    let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if (1..=63).contains(&text.len()) && text.chars().all(legal) && text.trim_matches('-') == text {
        Ok(text.into())
    } else {
        Err("use up to 63 lower-case letters, digits and inner hyphens".into())
    }
}

/// The security modules besides seccomp.
#[derive(clap::Args)]
pub struct Modules {
    /// Install AppArmor profiles
    #[arg(long)]
    apparmor: bool,
    /// Install SELinux profiles
    #[arg(long)]
    selinux: bool,
}

impl Modules {
    pub fn on(&self) -> impl Iterator<Item = Module> + use<> {
        [
            (Module::AppArmor, self.apparmor),
            (Module::Selinux, self.selinux),
        ]
        .into_iter()
        .filter_map(|(module, on)| on.then_some(module))
    }
}

/// Reads a span such as `90s` or `1h30m`.
pub fn span(text: &str) -> Result<SignedDuration, String> {
    let century = SignedDuration::from_hours(100 * 365 * 24);
    let span = text
        .parse()
        .ok()
        .filter(|span| (SignedDuration::ZERO..=century).contains(span));
    span.ok_or_else(|| "write a duration in h, m and s, such as 90s or 1h30m".into())
}

/// A span, or `None` for "never".
#[derive(Clone)]
pub struct MaxHold(pub Option<SignedDuration>);

pub fn max_hold(text: &str) -> Result<MaxHold, String> {
    if text == "never" {
        return Ok(MaxHold(None));
    }
    span(text)
        .map(|span| MaxHold(Some(span)))
        .map_err(|fix| format!("{fix}, or \"never\""))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    span(text).map(SignedDuration::unsigned_abs)
}

pub fn json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_str(text)
}

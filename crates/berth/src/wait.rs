//! `berth wait`

use std::{str::FromStr, time::Duration};

use anyhow::{Context, bail, ensure};
use berth_api::{
    apparmor::AppArmorProfile,
    binding::ProfileBinding,
    names,
    prerequisite::Prerequisite,
    seccomp::SeccompProfile,
    selinux::{RawSelinuxProfile, SelinuxProfile},
    sidecar::Sidecar,
};
use berth_controller::{canary::dry_run, watches::untyped};
use berth_runtime::within;
use berth_shape::{canary, items, text};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::args;

/// Each call may reach another replica.
const IN_A_ROW: u32 = 5;

#[derive(clap::Args)]
pub struct Args {
    /// admission, sgx, fpga, sidecar/NAME, binding/NAMESPACE/NAME, prerequisite/NAME or a profile as KIND/NAME
    /// [default: admission, and every sidecar, binding and prerequisite]
    #[arg(value_name = "RULE")]
    targets: Vec<Target>,
    #[command(flatten)]
    connection: args::Connection,
    #[command(flatten)]
    install: args::Namespace,
    /// When to give up
    #[arg(long, default_value = "4m", value_parser = args::duration)]
    timeout: Duration,
}

type Kind = (
    &'static str,
    fn(&Client, Option<&str>) -> Api<DynamicObject>,
);

const RULES: [Kind; 3] = [
    ("sidecar", untyped::<Sidecar>),
    ("profilebinding", untyped::<ProfileBinding>),
    ("prerequisite", untyped::<Prerequisite>),
];
const PROFILES: [Kind; 4] = [
    ("seccompprofile", untyped::<SeccompProfile>),
    ("apparmorprofile", untyped::<AppArmorProfile>),
    ("selinuxprofile", untyped::<SelinuxProfile>),
    ("rawselinuxprofile", untyped::<RawSelinuxProfile>),
];

#[derive(Clone)]
enum Target {
    /// All of admission, which must include this feature if one is named.
    Admission(Option<String>),
    Object {
        kind: Kind,
        namespace: Option<String>,
        name: String,
    },
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let object = |word: &str, namespace: Option<&str>, name: &str| {
            let word = word.to_lowercase();
            let word = Some(word.trim_end_matches('s'))
                .filter(|word| *word != "binding")
                .unwrap_or("profilebinding");
            let kind = RULES
                .into_iter()
                .chain(PROFILES)
                .find(|(known, _)| *known == word)?;
            let legal = namespace.is_some() == (word == "profilebinding")
                && namespace
                    .into_iter()
                    .chain([name])
                    .all(berth_api::is_subdomain);
            legal.then(|| Self::Object {
                kind,
                namespace: namespace.map(Into::into),
                name: name.into(),
            })
        };
        let target = match text.split('/').collect::<Vec<_>>()[..] {
            ["admission"] => Some(Self::Admission(None)),
            ["sgx" | "fpga"] => Some(Self::Admission(Some(text.into()))),
            [kind, name] => object(kind, None, name),
            [kind, namespace, name] => object(kind, Some(namespace), name),
            _ => None,
        };
        target.ok_or("write admission, sgx, fpga, KIND/NAME or binding/NAMESPACE/NAME")
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (client, namespace) = (args.connection.client().await?, &args.install.namespace);
    let deadline = Instant::now() + args.timeout;
    let mut last_problem = String::new();
    while let Err(error) = prove(&client, namespace, &args.targets).await {
        let problem = format!("{error:#}");
        if Instant::now() >= deadline {
            bail!("gave up after {:?}: {problem}", args.timeout);
        }
        if problem != last_problem {
            eprintln!("waiting: {problem}");
        }
        last_problem = problem;
        sleep(Duration::from_millis(250)).await;
    }
    let only_admission = !args.targets.is_empty()
        && args
            .targets
            .iter()
            .all(|target| matches!(target, Target::Admission(_)));
    println!(
        "{}",
        if only_admission {
            "Admission works."
        } else {
            "Admission works, and the rules are Ready."
        }
    );
    Ok(())
}

/// A rule is `Ready` only after a canary of its own. That may be long ago, so admission is always proved afresh.
async fn prove(client: &Client, namespace: &str, targets: &[Target]) -> anyhow::Result<()> {
    for (kind, api) in RULES.into_iter().filter(|_| targets.is_empty()) {
        let all = within(
            Duration::from_secs(15),
            api(client, None).list(&ListParams::default()),
        )
        .await;
        all.with_context(|| format!("cannot list each {kind}"))?
            .iter()
            .try_for_each(|rule| is_ready(kind, rule))?;
    }
    let mut needed = Vec::new();
    for target in targets {
        match target {
            Target::Admission(feature) => needed.extend(feature.as_deref()),
            Target::Object {
                kind: (kind, api),
                namespace,
                name,
            } => {
                let found = within(
                    Duration::from_secs(15),
                    api(client, namespace.as_deref()).get_opt(name),
                )
                .await?;
                is_ready(
                    kind,
                    &found.with_context(|| format!("there is no {kind} {name}"))?,
                )?;
            }
        }
    }
    for _ in 0..IN_A_ROW {
        let features = admission(client, namespace).await.with_context(|| {
            format!(
                "admission does not work (read `kubectl -n {namespace} logs deployment/{}`, and check that the API \
                 server can reach its pods)",
                names::CONTROLLER
            )
        })?;
        if let Some(off) = needed
            .iter()
            .find(|needed| !features.split(' ').any(|on| on == **needed))
        {
            bail!("{off} is off; set the chart value devices.{off}.enabled");
        }
    }
    Ok(())
}

fn is_ready(kind: &str, object: &DynamicObject) -> anyhow::Result<()> {
    let is_current = |one: &&Value| {
        one["type"] == "Ready" && one["observedGeneration"].as_i64() == object.metadata.generation
    };
    match items(&object.data["status"]["conditions"])
        .iter()
        .find(is_current)
    {
        Some(ready) if ready["status"] == "True" => Ok(()),
        Some(ready) => bail!(
            "{kind} {} is not Ready: {}",
            object.name_any(),
            text(&ready["message"])
        ),
        None => bail!(
            "{kind} {} has no status for its latest edit",
            object.name_any()
        ),
    }
}

/// Asks the webhook which features are on, and proves each with a pod that it must change or refuse.
pub async fn admission(client: &Client, namespace: &str) -> anyhow::Result<String> {
    let answer = dry_run(client, namespace, &canary::asking_for(canary::BUILTIN, "")).await?;
    let features = canary::proof(&answer);
    ensure!(!features.is_empty(), "the canary pod came back unchanged");
    let asking = |resource: &str| {
        let mut pod = canary::plain();
        pod["spec"]["containers"][0]["resources"]["limits"][resource] = "1".into();
        pod
    };
    for feature in features.split(' ') {
        let works = match feature {
            "gate" => {
                let mut pod = canary::plain();
                pod["spec"]["securityContext"]["seccompProfile"] = json!({"type": "Localhost", "localhostProfile": "operator/canary.berth.invalid.json"});
                items(&dry_run(client, namespace, &pod).await?["spec"]["schedulingGates"])
                    .contains(&json!({"name": names::GATE}))
            }
            "sgx" => {
                let admitted = dry_run(client, namespace, &asking(names::SGX_EPC)).await?;
                admitted["spec"]["containers"][0]["resources"]["limits"][names::SGX_ENCLAVE] == "1"
            }
            "fpga" => {
                let unknown = dry_run(
                    client,
                    namespace,
                    &asking(&format!("{}canary.berth.invalid", names::FPGA_RESOURCES)),
                )
                .await;
                unknown.is_err_and(|refusal| refusal.to_string().contains("no AcceleratorFunction"))
            }
            _ => true,
        };
        ensure!(works, "the {feature} webhook did not act on the canary pod");
    }
    Ok(features.into())
}

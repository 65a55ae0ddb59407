//! `berth doctor`

use std::{
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use berth_api::{names, spo};
use berth_index::{Index, Key};
use berth_mutate::{items, text};
use berth_reconcile::spo::unsupported;
use jiff::{SignedDuration, Timestamp};

use super::{
    Finding, Format,
    health::{self, CONFIGURATIONS},
    intention, report,
    snapshot::{Snapshot, Source},
    some, why,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// What to print
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let snapshot = Snapshot::take(&args.source, true).await?;
    let mut findings = health::problems(&snapshot);
    findings.extend(certificates(&snapshot));
    if args.source.from.is_none() && admission_should_work(&snapshot) {
        let proved = crate::wait::admission(
            &args.source.connection.client().await?,
            snapshot.namespace(),
        )
        .await;
        let next = "Check that the API server can reach the controller's pods, and that you may create pods in Berth's namespace.";
        findings.extend(proved.err().map(|error| {
            Finding::new(
                "error",
                "Admission",
                format!("The canary pod failed: {error:#}"),
                next,
            )
        }));
    }
    findings.extend(objects(&snapshot));
    findings.extend(autoscalers(&snapshot));
    findings.extend(leftovers(&snapshot));
    findings.extend(kinds_not_in_the_file(&snapshot));
    findings.extend(
        snapshot
            .unread
            .iter()
            .map(|unread| Finding::new("warning", "Not checked", unread, "")),
    );
    if findings.is_empty() {
        findings.push(Finding::new(
            "ok",
            "Berth",
            "Webhooks, certificates, nodes, profiles, rules, pods and autoscalers show no problem.",
            "",
        ));
    }
    report(&findings, args.output)
}

/// If not, a canary would only repeat what another finding says.
fn admission_should_work(snapshot: &Snapshot) -> bool {
    health::controller(snapshot).is_none()
        && health::missing_webhooks(snapshot).is_empty()
        && certificates(snapshot).is_empty()
}

/// Without these, nothing says that Berth is installed at all.
fn kinds_not_in_the_file(snapshot: &Snapshot) -> Option<Finding> {
    let mut absent = vec!["Deployment"];
    absent.extend(CONFIGURATIONS);
    absent.retain(|kind| !snapshot.has_all(kind));
    if !snapshot.is_from_file || absent.is_empty() {
        return None;
    }
    Some(Finding::new(
        "warning",
        "Not checked",
        format!("The file holds no {}.", absent.join(", ")),
        "Save those in it too. If the cluster has none, install Berth.",
    ))
}

/// When the last certificate of a bundle expires.
fn expiry(bundle: &str) -> Option<Timestamp> {
    let blocks = pem::parse_many(BASE64_STANDARD.decode(bundle).ok()?).ok()?;
    let end = |block: &pem::Pem| {
        Timestamp::from_second(
            x509_parser::parse_x509_certificate(block.contents())
                .ok()?
                .1
                .validity()
                .not_after
                .timestamp(),
        )
        .ok()
    };
    blocks.iter().filter_map(end).max()
}

fn certificates(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (kind, name) in CONFIGURATIONS.iter().flat_map(|kind| {
        [
            (kind, names::SIDECAR_WEBHOOKS),
            (kind, names::WEBHOOK_CONFIGURATION),
        ]
    }) {
        let subject = format!("{kind} {name}");
        let Some(found) = snapshot.get(kind, name) else {
            continue;
        };
        let next = "Read the controller's log, or renew the Secret in tls.secretName.";
        match items(&found["webhooks"])
            .iter()
            .map(|webhook| expiry(text(&webhook["clientConfig"]["caBundle"])))
            .min()
        {
            Some(None) => findings.push(Finding::new(
                "error",
                subject,
                "An entry has no CA, so the API server cannot call it.",
                next,
            )),
            Some(Some(end)) if end < Timestamp::now() + SignedDuration::from_hours(24 * 7) => {
                findings.push(Finding::new(
                    "error",
                    subject,
                    format!("Its CA is valid only until {end}."),
                    next,
                ));
            }
            _ => {}
        }
    }
    findings
}

/// One finding for each reason, with the message of the first node.
fn failing_nodes(index: &Index) -> Vec<Finding> {
    let mut by_reason: BTreeMap<&str, (Vec<&str>, &str)> = BTreeMap::new();
    for (node, report) in index.nodes().reports() {
        if let Some(error) = report.errors().first() {
            let (nodes, _) = by_reason
                .entry(&error.reason)
                .or_insert((Vec::new(), &error.message));
            nodes.push(node);
        }
    }
    let mut findings = Vec::new();
    for (reason, (nodes, message)) in by_reason {
        let subject = format!("Nodes {}", some(&nodes));
        findings.push(Finding::new(
            "error",
            subject,
            format!("{reason}: {message}"),
            "",
        ));
    }
    findings
}

fn missed_pods(index: &Index) -> Option<Finding> {
    let pods = index.pods();
    let mut missed: Vec<_> = pods
        .survey()
        .lacking()
        .chain(pods.failed().keys())
        .collect();
    missed.retain(|&pod| intention(index, &Key::Miss(pod.clone())).is_some());
    if missed.is_empty() {
        return None;
    }
    Some(Finding::new(
        "warning",
        format!("Pods {}", some(&missed)),
        "They lack what a rule gives, or their device.",
        "berth why pod/NAME",
    ))
}

fn objects(snapshot: &Snapshot) -> Vec<Finding> {
    let index = snapshot.index();
    let mut findings = failing_nodes(index);
    for entry in index.catalog().entries() {
        findings.extend(why::profile::explain(index, entry));
    }
    findings.extend(why::rule::verdicts(snapshot));
    findings.extend(missed_pods(index));
    findings.retain(|one| one.level != "ok");
    findings
}

fn autoscalers(snapshot: &Snapshot) -> Vec<Finding> {
    let (index, mut findings) = (snapshot.index(), Vec::new());
    let prerequisites = index.rules().prerequisites().values();
    let own = prerequisites.filter_map(|rule| rule.spec.as_ref().ok()?.spec.taint.as_ref());
    let mut keys: BTreeSet<&str> = own.map(|taint| taint.key.as_str()).collect();
    if index.settings().taint {
        keys.insert(&index.settings().taint_key);
    }
    let named = |name: &'static str| {
        snapshot
            .all("Deployment")
            .filter(move |(key, _)| key.rsplit('/').next().is_some_and(|own| own.contains(name)))
    };
    let knows_readiness = named("karpenter").any(|(_, deployment)| {
        let version = text(&deployment["metadata"]["labels"]["app.kubernetes.io/version"])
            .trim_start_matches('v');
        version
            .split('.')
            .take(2)
            .map(|part| part.parse().unwrap_or(0))
            .ge([1_u32, 13])
    });
    for key in keys {
        let declares = |pool: &serde_json::Value| {
            items(&pool["spec"]["template"]["spec"]["startupTaints"])
                .iter()
                .any(|taint| taint["key"] == key)
        };
        let pools: Vec<&str> = snapshot
            .all("NodePool")
            .filter(|(_, pool)| !declares(pool))
            .map(|(name, _)| name)
            .collect();
        if !(pools.is_empty() || knows_readiness && key.starts_with("readiness.k8s.io/")) {
            let cause = format!(
                "Karpenter is not known to take {key} for a startup taint, so it may launch spare nodes."
            );
            findings.push(Finding::new(
                "warning",
                format!("NodePools {}", some(&pools)),
                cause,
                format!(
                    "Add to spec.template.spec.startupTaints: {{key: {key}, effect: NoSchedule}}"
                ),
            ));
        }
        for (name, deployment) in named("cluster-autoscaler") {
            if !key.contains("-taint.cluster-autoscaler.kubernetes.io/")
                && !deployment["spec"]["template"]["spec"]["containers"]
                    .to_string()
                    .contains(key)
            {
                let next = format!(
                    "Pass it --startup-taint={key}, or use a key under startup-taint.cluster-autoscaler.kubernetes.io/."
                );
                findings.push(Finding::new(
                    "warning",
                    format!("Deployment {name}"),
                    format!("It takes {key} for a lasting taint."),
                    next,
                ));
            }
        }
        let placement = snapshot
            .controller()
            .map(|deployment| items(&deployment["spec"]["template"]["spec"]["tolerations"]));
        if placement.is_some_and(|all| {
            !all.iter()
                .any(|one| one["key"] == key || one["key"].is_null())
        }) {
            let cause = format!(
                "It does not tolerate {key}. If every node had that taint, nothing could lift it."
            );
            findings.push(Finding::new(
                "warning",
                "The controller",
                cause,
                "Add it to the chart value controller.tolerations.",
            ));
        }
    }
    findings
}

fn leftovers(snapshot: &Snapshot) -> Vec<Finding> {
    let webhooks = CONFIGURATIONS
        .iter()
        .flat_map(|kind| snapshot.all(kind))
        .filter(|(name, _)| name.starts_with("spo-"));
    let conversions = snapshot
        .all("CustomResourceDefinition")
        .filter(|(_, crd)| crd["spec"]["group"] == spo::GROUP)
        .filter(|(_, crd)| crd["spec"]["conversion"]["strategy"] == "Webhook");
    let mut left: Vec<String> = webhooks
        .map(|(name, _)| format!("the webhooks {name}"))
        .collect();
    left.extend(
        snapshot
            .index()
            .rules()
            .daemon_sets()
            .keys()
            .filter(|key| key.ends_with("/spod"))
            .map(|key| format!("the DaemonSet {key}")),
    );
    left.extend(conversions.map(|(name, _)| format!("the conversion webhook of {name}")));
    let mut findings = Vec::from_iter((!left.is_empty()).then(|| {
        Finding::new(
            "error",
            "The Security Profiles Operator",
            format!("It has left {}.", some(&left)),
            "berth migrate",
        )
    }));
    for (key, daemon) in snapshot.all(spo::DAEMON) {
        let fields = unsupported(
            &daemon["spec"],
            snapshot.index().catalog().policy(),
            snapshot.index().settings().recording,
        );
        findings.extend(
            fields
                .into_iter()
                .map(|field| Finding::new("warning", format!("spod {key}"), field, "")),
        );
    }
    findings
}

//! `berth uninstall`. Every step can be repeated, so an interrupted run is finished by the next.

use std::{collections::BTreeSet, fmt::Debug, time::Duration};

use anyhow::{Context, bail};
use berth_api::{
    Kind, Module, NodeReport, names,
    node::{Node, is_own_taint, is_same_taint},
    pod::Pod,
    prerequisite::Records,
};
use berth_controller::{checks::for_each, watches::profiles, writes};
use berth_plan::{Write, facts::Identity};
use berth_runtime::{RequestError, within};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::{
    admissionregistration::v1::{
        MutatingWebhookConfiguration, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
        ValidatingWebhookConfiguration,
    },
    apps::v1::{DaemonSet, Deployment},
    coordination::v1::Lease,
    core::v1::{ConfigMap, Secret},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, DynamicObject, ListParams},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};

use crate::args;

const REQUEST_TIMEOUT: Duration = Duration::from_mins(1);
/// How long Berth's pods get to end. A controller stops writing as soon as it is signalled.
const STOP_TIMEOUT: Duration = Duration::from_secs(45);
/// How often objects that others change at the same time are read and tried again.
const PASSES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: args::Connection,
    #[command(flatten)]
    install: args::Namespace,
    /// The key of the taint, for nodes that registered with it while Berth was down
    #[arg(long, default_value = names::DEFAULT_TAINT)]
    taint_key: String,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (client, namespace) = (&args.connection.client().await?, &args.install.namespace);
    let mutating = Api::<MutatingWebhookConfiguration>::all(client.clone());
    check_namespace(&mutating, namespace).await?;

    // The validating webhooks go first: alone, they would refuse every pod that needs a change.
    for name in [names::SIDECAR_WEBHOOKS, names::WEBHOOK_CONFIGURATION] {
        delete(
            Api::<ValidatingWebhookConfiguration>::all(client.clone()),
            name,
        )
        .await?;
        delete(mutating.clone(), name).await?;
    }
    delete(
        Api::<Deployment>::namespaced(client.clone(), namespace),
        names::CONTROLLER,
    )
    .await?;
    delete(
        Api::<DaemonSet>::namespaced(client.clone(), namespace),
        names::AGENT,
    )
    .await?;
    await_stop(client, namespace).await?;
    for policy in names::POLICIES {
        delete(
            Api::<ValidatingAdmissionPolicyBinding>::all(client.clone()),
            policy,
        )
        .await?;
        delete(
            Api::<ValidatingAdmissionPolicy>::all(client.clone()),
            policy,
        )
        .await?;
    }

    // One object that cannot be changed is no reason to leave the marks on the others.
    let gates = clear(client, "gates", |pod: Pod| {
        pod.spec.is_gated().then_some(Write::Ungate)
    })
    .await;
    let taints = clear(client, "taints", |node| open(&node, &args.taint_key)).await;
    let mut finalizers = Ok(());
    for kind in Kind::ALL {
        let undo =
            |profile: DynamicObject| Some((kind.key(&profile.name_any()), release(profile)?));
        finalizers = finalizers.and(
            clear_in(
                client,
                &profiles(client, kind),
                &format!("{kind} finalizers"),
                undo,
            )
            .await,
        );
    }
    let memory = clear_enclave_memory(client).await;

    let (reports, all) = (
        Api::<NodeReport>::all(client.clone()),
        ListParams::default(),
    );
    unless_absent(
        within(
            REQUEST_TIMEOUT,
            reports.delete_collection(&DeleteParams::default(), &all),
        )
        .await,
    )
    .context("cannot delete the NodeReports")?;
    delete(
        Api::<Lease>::namespaced(client.clone(), namespace),
        names::CONTROLLER,
    )
    .await?;
    delete(
        Api::<Secret>::namespaced(client.clone(), namespace),
        names::TLS_SECRET,
    )
    .await?;
    delete(
        Api::<ConfigMap>::namespaced(client.clone(), namespace),
        names::LEDGER,
    )
    .await?;
    gates.and(taints).and(finalizers).and(memory)?;
    println!("Berth is stopped. Profiles and their files on the nodes are kept.");
    Ok(())
}

/// With the wrong namespace, the webhooks would go and a running controller would stay.
async fn check_namespace(
    api: &Api<MutatingWebhookConfiguration>,
    namespace: &str,
) -> anyhow::Result<()> {
    let found = within(REQUEST_TIMEOUT, api.get_opt(names::WEBHOOK_CONFIGURATION)).await;
    let webhooks = found
        .context("cannot read the webhook configuration")?
        .and_then(|found| found.webhooks);
    let mut services = webhooks
        .into_iter()
        .flatten()
        .filter_map(|webhook| webhook.client_config.service);
    match services.find(|service| service.namespace != namespace) {
        Some(service) => bail!(
            "Berth is not installed in {namespace}; pass --namespace {}",
            service.namespace
        ),
        None => Ok(()),
    }
}

async fn delete<K>(api: Api<K>, name: &str) -> anyhow::Result<()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    let deleted = within(
        REQUEST_TIMEOUT,
        api.delete(name, &DeleteParams::background()),
    )
    .await;
    if unless_absent(deleted)
        .with_context(|| format!("cannot delete {} {name}", K::kind(&())))?
        .is_some()
    {
        println!("deleted {} {name}", K::kind(&()));
    }
    Ok(())
}

fn unless_absent<T>(result: Result<T, RequestError>) -> Result<Option<T>, RequestError> {
    match result {
        Err(error) if error.status().is_some_and(|status| status.code == 404) => Ok(None),
        other => other.map(Some),
    }
}

/// A pod on a dead node never goes, so this waits only for a while.
async fn await_stop(client: &Client, namespace: &str) -> anyhow::Result<()> {
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let own = ListParams::default()
        .labels("app.kubernetes.io/name=berth,app.kubernetes.io/component in (controller,agent)");
    let deadline = Instant::now() + STOP_TIMEOUT;
    while Instant::now() < deadline {
        let (mut live, now) = (false, Timestamp::now());
        for_each(&pods, own.clone(), |pod| live |= pod.is_live(now))
            .await
            .context("cannot list Berth's pods")?;
        if !live {
            break;
        }
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

fn open(node: &Node, key: &str) -> Option<Write> {
    let (hold, records) = (node.hold(), node.records());
    let is_recorded = |taint| {
        records
            .values()
            .filter_map(|record| record.taint.as_ref())
            .any(|own| is_same_taint(own, taint))
    };
    let others = node
        .taints()
        .iter()
        .filter(|taint| !is_own_taint(taint, key, hold.as_ref()) && !is_recorded(taint));
    let taints: Vec<_> = others.cloned().collect();
    let labelled = Module::OPTIONAL
        .into_iter()
        .filter(|module| node.labels().contains_key(&module.absence_label()));
    let absent: Vec<_> = labelled.map(|module| (module, false)).collect();
    let marked = hold.is_some()
        || !absent.is_empty()
        || !records.is_empty()
        || taints.len() < node.taints().len();
    marked.then_some(Write::Node {
        taints,
        hold: None,
        records: Records::new(),
        absent,
    })
}

/// With the plugin gone, enclave memory would draw pods to a node that gives them no device.
async fn clear_enclave_memory(client: &Client) -> anyhow::Result<()> {
    let mut offered = BTreeSet::new();
    let note =
        |report: NodeReport| offered.extend(report.spec.epc_bytes.map(|_| report.spec.node_uid));
    unless_absent(for_each(&Api::all(client.clone()), ListParams::default(), note).await)
        .context("cannot list the NodeReports")?;
    if offered.is_empty() {
        return Ok(());
    }
    let undo = |node: Node| {
        let ours = node
            .metadata
            .uid
            .as_ref()
            .is_some_and(|uid| offered.contains(uid));
        (ours && node.capacity().contains_key(names::SGX_EPC)).then_some(Write::Capacity(None))
    };
    clear(client, "offers of enclave memory", undo).await
}

fn release(profile: DynamicObject) -> Option<Write> {
    let (ours, others): (Vec<_>, _) = profile
        .metadata
        .finalizers?
        .into_iter()
        .partition(|name| name == names::FINALIZER);
    (!ours.is_empty()).then_some(Write::Finalizers(others))
}

/// Makes the write that `undo` asks for on each object of a kind, until it asks for none.
async fn clear<K>(
    client: &Client,
    what: &str,
    undo: impl Fn(K) -> Option<Write>,
) -> anyhow::Result<()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    clear_in(client, &Api::all(client.clone()), what, |object: K| {
        Some((Identity::key_of(object.meta()), undo(object)?))
    })
    .await
}

/// The same, where `undo` also gives the object's key.
async fn clear_in<K>(
    client: &Client,
    api: &Api<K>,
    what: &str,
    undo: impl Fn(K) -> Option<(String, Write)>,
) -> anyhow::Result<()>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let (mut cleared, mut problem) = (0, String::new());
    for _ in 0..PASSES {
        let mut todo = Vec::new();
        let note = |object: K| {
            let target = Identity::from(object.meta());
            todo.extend(undo(object).map(|(key, write)| (Identity { key, ..target }, write)));
        };
        unless_absent(for_each(api, ListParams::default(), note).await)
            .with_context(|| format!("cannot look for {what}"))?;
        if todo.is_empty() {
            println!("cleared {cleared} {what}");
            return Ok(());
        }
        let write = async |(target, write): (Identity, Write)| {
            let result = within(REQUEST_TIMEOUT, writes::apply(client, &target, &write)).await;
            result.map_err(|error| format!("{}: {error}", target.key))
        };
        for result in futures::stream::iter(todo)
            .map(write)
            .buffer_unordered(16)
            .collect::<Vec<_>>()
            .await
        {
            match result {
                Ok(()) => cleared += 1,
                Err(error) => problem = error,
            }
        }
    }
    bail!("some {what} remain ({problem}); fix that, then run this again")
}

//! A snapshot of what the API server lists.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Context;
use berth_api::{names, spo};
use berth_index::{Event, Source};
use berth_runtime::{RequestError, within};
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, Config, ResourceExt};

use super::{
    contents::{CRD, DENIAL, DEPLOYMENT, QUOTA, Snapshot},
    gaps::{Gap, Gaps},
    platform::{Platform, SCC, SCC_GROUP},
};
use crate::{
    kinds::{self, BERTH_API, Role, SPO_API},
    objects::{self, Objects},
    output,
};

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(30);

/// The kinds that are read besides profiles and rules, with their API versions.
const OTHER_KINDS: [(&str, &str); 13] = [
    ("apps/v1", DEPLOYMENT),
    ("coordination.k8s.io/v1", "Lease"),
    ("apps/v1", "DaemonSet"),
    ("v1", "Node"),
    ("v1", "Namespace"),
    ("v1", "Pod"),
    ("v1", "Event"),
    (BERTH_API, "NodeReport"),
    (BERTH_API, "ResolvedProfile"),
    (SPO_API, spo::DAEMON),
    ("storage.k8s.io/v1", "CSINode"),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
    ),
    (
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
    ),
];
/// Those that only `doctor` looks at.
const THOROUGH_KINDS: [(&str, &str); 2] = [
    ("apiextensions.k8s.io/v1", CRD),
    ("karpenter.sh/v1", "NodePool"),
];

pub(super) async fn read(config: Config, home: &str, thorough: bool) -> anyhow::Result<Snapshot> {
    let of_host = config.cluster_url.host().and_then(Platform::of_host);
    let client = &Client::try_from(config).map_err(RequestError::from)?;
    let mut wanted = Vec::from(OTHER_KINDS);
    for kind in kinds::with_role(Role::Profile).chain(kinds::with_role(Role::Rule)) {
        wanted.push((kind.api_version, kind.name));
    }
    if thorough {
        wanted.extend(THOROUGH_KINDS);
    }
    let mut snapshot = Snapshot::new();
    for (api_version, kind) in wanted {
        output::progress(&format!("reading {kind}"));
        let all = select(&mut snapshot, Objects::of(client, api_version, kind));
        read_kind(&mut snapshot, all, home).await?;
    }
    if snapshot.index().rules().need_slices() {
        let (api_version, kind) = Source::Slices.api();
        read_kind(&mut snapshot, Objects::of(client, api_version, kind), home).await?;
    }
    if !(snapshot.gaps.knows_holds() && snapshot.gaps.knows_rules()) {
        let about_pods = format!("involvedObject.kind=Pod,source={}", names::CONTROLLER);
        let events = Objects::of(client, "v1", "Event").with_fields(&about_pods);
        read_kind(&mut snapshot, events, home).await?;
    }
    if let Err(error) = find_missing_crds(&mut snapshot, client).await {
        snapshot.gaps.add("API discovery", gap_left_by(error)?);
    }
    snapshot.platforms.extend(of_host);
    if let Err(error) = ask_for_the_platform(&mut snapshot, client).await {
        snapshot.gaps.add("API discovery", gap_left_by(error)?);
    }
    if thorough && let Some(all) = kind_of_the_platform(&snapshot, client) {
        read_kind(&mut snapshot, all, home).await?;
    }
    snapshot.settle();
    output::progress("");
    Ok(snapshot)
}

pub(super) async fn read_denials(
    snapshot: &mut Snapshot,
    client: &Client,
    namespace: &str,
) -> anyhow::Result<()> {
    let events = Objects::of(client, "v1", "Event").in_namespace(Some(namespace));
    let denials = events.with_fields(&format!("reason={DENIAL}"));
    match denials.for_each(|event| snapshot.add("Event", event)).await {
        Ok(()) => snapshot.has_denials = true,
        Err(error) => drop(gap_left_by(error)?),
    }
    Ok(())
}

/// Asks only what every user may.
async fn ask_for_the_platform(
    snapshot: &mut Snapshot,
    client: &Client,
) -> Result<(), RequestError> {
    let version = within(DISCOVERY_TIMEOUT, client.apiserver_version()).await?;
    snapshot
        .platforms
        .extend(Platform::of_version(&version.git_version));
    let served = within(DISCOVERY_TIMEOUT, client.list_api_groups()).await?;
    if served.groups.iter().any(|group| group.name == SCC_GROUP) {
        snapshot.platforms.insert(Platform::OpenShift);
    }
    Ok(())
}

/// The kind that `doctor` needs on this platform alone. Elsewhere, nobody is told that they may not list it.
fn kind_of_the_platform(snapshot: &Snapshot, client: &Client) -> Option<Objects> {
    match snapshot.platform()? {
        Platform::OpenShift => {
            let all = Objects::of(client, &format!("{SCC_GROUP}/v1"), SCC);
            Some(all.with_plural("securitycontextconstraints"))
        }
        Platform::Gke => {
            Some(Objects::of(client, "v1", QUOTA).in_namespace(Some(snapshot.namespace())))
        }
        Platform::Eks | Platform::Aks => None,
    }
}

/// Narrows a kind to the objects that matter.
fn select(snapshot: &mut Snapshot, all: Objects) -> Objects {
    match all.kind() {
        "Event" => all.with_fields("reason=FailedCreate"),
        "Lease" => {
            snapshot.lease_read_at = Timestamp::now();
            all.in_namespace(Some(snapshot.namespace()))
                .with_fields(&format!("metadata.name={}", names::CONTROLLER))
        }
        _ => all,
    }
}

async fn read_kind(snapshot: &mut Snapshot, all: Objects, home: &str) -> anyhow::Result<()> {
    let kind = all.kind().to_owned();
    let listed = all.for_each(|object| snapshot.add(&kind, object)).await;
    match objects::unless_absent(listed) {
        Ok(Some(())) => snapshot.end_list(&kind, Event::Listed),
        Ok(None) => snapshot.end_list(&kind, Event::Missing),
        Err(error) => {
            let mut gap = gap_left_by(error)?;
            if gap == Gap::Forbidden {
                gap = read_at_home(snapshot, all, home)
                    .await
                    .or_else(gap_left_by)?;
            }
            snapshot.gaps.add(&kind, gap);
        }
    }
    Ok(())
}

/// Reads the part of a kind that a role in one namespace allows. That includes the Namespace itself.
async fn read_at_home(
    snapshot: &mut Snapshot,
    all: Objects,
    home: &str,
) -> Result<Gap, RequestError> {
    let kind = all.kind().to_owned();
    if kind == "Namespace" {
        if let Some(namespace) = all.get(home).await? {
            snapshot.add(&kind, namespace);
        }
    } else if Gaps::has_fallback(&kind) {
        let own = all.in_namespace(Some(home));
        objects::unless_absent(own.for_each(|object| snapshot.add(&kind, object)).await)?;
    } else {
        return Ok(Gap::Forbidden);
    }
    Ok(Gap::OnlyIn(home.into()))
}

/// A refusal of one request leaves a gap. No answer, or a login that is refused, ends the command.
fn gap_left_by(error: RequestError) -> anyhow::Result<Gap> {
    match error.status().map(|status| status.code) {
        None | Some(401) => Err(error).context("cannot read the cluster"),
        Some(403) => Ok(Gap::Forbidden),
        Some(_) => Ok(Gap::Failed(error.to_string())),
    }
}

/// Asks discovery, which every user may, and not for the CRDs themselves.
async fn find_missing_crds(snapshot: &mut Snapshot, client: &Client) -> Result<(), RequestError> {
    let mut by_api_version: BTreeMap<String, Vec<CustomResourceDefinition>> = BTreeMap::new();
    for crd in snapshot.needed_crds() {
        if let Some(stored) = crd.spec.versions.iter().find(|version| version.storage) {
            let api_version = format!("{}/{}", crd.spec.group, stored.name);
            by_api_version.entry(api_version).or_default().push(crd);
        }
    }
    for (api_version, crds) in by_api_version {
        let answer = within(
            DISCOVERY_TIMEOUT,
            client.list_api_group_resources(&api_version),
        )
        .await;
        let served = objects::unless_absent(answer)?
            .unwrap_or_default()
            .resources;
        for crd in crds {
            if !served.iter().any(|one| one.name == crd.spec.names.plural) {
                snapshot.missing_crds.push(crd.name_any());
            }
        }
    }
    Ok(())
}

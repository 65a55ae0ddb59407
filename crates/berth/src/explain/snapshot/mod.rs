//! The cluster at one moment, from its API or from a file. Reading it changes nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use berth_api::{self as api, Kind, names, spo};
use berth_mutate::{binding::Binding, items, text};
use berth_plan::{
    Catalog, World,
    facts::{Agent, Identity, Node, Pod, Profile, Published},
    prerequisites::Prerequisite,
    rules::facts::{Rule, SidecarRule, Workload},
};
use berth_runtime::{RequestError, within};
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, ResourceExt, api::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    args, controller, documents,
    kinds::{self, BERTH_API, Role, SPO_API},
    objects::{self, Objects},
    output,
};

const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(30);
const CRD: &str = "CustomResourceDefinition";

/// The kinds that are read besides profiles and rules, with their API versions. A Deployment comes first, since Berth's
/// own says how to judge the rest.
const OTHER_KINDS: [(&str, &str); 13] = [
    ("apps/v1", "Deployment"),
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

/// Where the objects come from.
#[derive(clap::Args)]
pub struct Source {
    #[command(flatten)]
    pub connection: args::Connection,
    /// Read the objects from the output of kubectl get -o yaml, or - for standard input, and not from a cluster
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
}

#[derive(Default)]
pub struct Snapshot {
    pub world: World,
    /// Whole objects of the kinds that are few, and pods that are not Ready, by kind and key.
    objects: BTreeMap<(String, String), Value>,
    /// The kinds that could not be read, and why.
    pub unread: Vec<String>,
    /// The kinds of which every object was seen, so that one which is not here does not exist.
    complete: BTreeSet<String>,
    /// Why an object could not be read, by its kind and then its key.
    pub unreadable: BTreeMap<String, BTreeMap<String, String>>,
    /// The names of Berth's CRDs that the cluster lacks.
    pub missing_crds: Vec<String>,
    /// The `spec.warnings` of each node's report that has any.
    pub node_warnings: BTreeMap<String, Value>,
    /// The moment that the Lease's age is measured from.
    pub lease_read_at: Timestamp,
    pub is_from_file: bool,
}

/// Reads a part of an object. An error names the field, after `prefix`.
fn decode<'a, T: Deserialize<'a>>(part: &'a Value, prefix: &str) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(part).map_err(|error| anyhow::anyhow!("{prefix}{error}"))
}

/// When a file was written. Standard input is taken to be fresh.
fn saved_at(file: &Path) -> Timestamp {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified
        .ok()
        .and_then(|time| Timestamp::try_from(time).ok())
        .unwrap_or_else(Timestamp::now)
}

impl Snapshot {
    /// With `thorough`, also what only `doctor` looks at.
    pub async fn take(source: &Source, thorough: bool) -> anyhow::Result<Self> {
        match &source.from {
            Some(file) => Self::of_file(file),
            None => Self::of_cluster(&source.connection.client().await?, thorough).await,
        }
    }

    /// A file that holds one object of a kind is taken to hold them all. Of any other kind it says nothing.
    fn of_file(file: &Path) -> anyhow::Result<Self> {
        let mut snapshot = Self {
            is_from_file: true,
            lease_read_at: saved_at(file),
            ..Self::default()
        };
        let mut all = documents::objects(file)?;
        anyhow::ensure!(
            all.iter().any(|object| object["kind"] == "Node"),
            "{} holds no Node; save the nodes in it too",
            documents::label(file)
        );
        all.sort_by_key(|object| object["kind"] != "Deployment");
        for mut object in all {
            let kind = text(&object["kind"]).to_owned();
            objects::drop_managed_fields(&mut object);
            snapshot.add(&kind, object);
            snapshot.complete.insert(kind);
        }
        if snapshot.has_all(CRD) {
            let mut needed: Vec<String> = snapshot
                .needed_crds()
                .iter()
                .map(ResourceExt::name_any)
                .collect();
            needed.retain(|name| snapshot.get(CRD, name).is_none());
            snapshot.missing_crds = needed;
        }
        Ok(snapshot)
    }

    async fn of_cluster(client: &Client, thorough: bool) -> anyhow::Result<Self> {
        let mut wanted = Vec::from(OTHER_KINDS);
        for kind in kinds::with_role(Role::Profile).chain(kinds::with_role(Role::Rule)) {
            wanted.push((kind.api_version, kind.name));
        }
        if thorough {
            wanted.extend(THOROUGH_KINDS);
        }
        let mut snapshot = Self::default();
        for (api_version, kind) in wanted {
            output::progress(&format!("reading {kind}"));
            let result = snapshot.read(Objects::of(client, api_version, kind)).await;
            snapshot.note_outcome(kind, result)?;
        }
        let result = snapshot.find_missing_crds(client).await;
        snapshot.note_outcome("the list of kinds", result)?;
        output::progress("");
        Ok(snapshot)
    }

    async fn read(&mut self, all: Objects) -> Result<(), RequestError> {
        let kind = all.kind().to_owned();
        let selected = match kind.as_str() {
            "Event" => all.with_fields("reason=FailedCreate"),
            "Lease" => {
                self.lease_read_at = Timestamp::now();
                all.in_namespace(Some(self.namespace()))
                    .with_fields(&format!("metadata.name={}", names::CONTROLLER))
            }
            _ => all,
        };
        objects::unless_absent(selected.for_each(|object| self.add(&kind, object)).await)?;
        self.complete.insert(kind);
        Ok(())
    }

    /// A refusal of one request leaves a gap. No answer, or a login that is refused, ends the command.
    fn note_outcome(&mut self, what: &str, result: Result<(), RequestError>) -> anyhow::Result<()> {
        match result {
            Err(error) if error.status().is_some_and(|status| status.code != 401) => {
                self.unread.push(format!("{what}: {error}"));
                Ok(())
            }
            other => other.context("cannot read the cluster"),
        }
    }

    fn needed_crds(&self) -> Vec<CustomResourceDefinition> {
        let mut crds = api::crds();
        if self.world.settings.devices.fpga {
            crds.extend(api::fpga_crds());
        }
        crds
    }

    /// Asks discovery, which every user may, and not for the CRDs themselves.
    async fn find_missing_crds(&mut self, client: &Client) -> Result<(), RequestError> {
        let mut by_api_version: BTreeMap<String, Vec<CustomResourceDefinition>> = BTreeMap::new();
        for crd in self.needed_crds() {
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
                    self.missing_crds.push(crd.name_any());
                }
            }
        }
        Ok(())
    }

    /// An object that cannot be read is noted, and passed over.
    fn add(&mut self, kind: &str, object: Value) {
        let key = objects::key(&object);
        if kind == "NodeReport" && !items(&object["spec"]["warnings"]).is_empty() {
            self.node_warnings
                .insert(key.clone(), object["spec"]["warnings"].clone());
        }
        if let Err(error) = self.try_add(kind, object) {
            let of_kind = self.unreadable.entry(kind.into()).or_default();
            of_kind.insert(key, error.to_string());
        }
    }

    fn try_add(&mut self, kind: &str, mut object: Value) -> anyhow::Result<()> {
        let metadata: ObjectMeta = decode(&object["metadata"], "metadata.")?;
        let (key, world) = (Identity::key_of(&metadata), &mut self.world);
        let mut keep = false;
        match kind {
            "Node" => {
                let node: api::node::Node = decode(&object, "")?;
                world.nodes.insert(key.clone(), Node::from(&node));
            }
            "Namespace" => drop(world.namespaces.insert(key.clone(), (&metadata).into())),
            "NodeReport" => {
                let spec: api::NodeReportSpec = decode(&object["spec"], "spec.")?;
                world.reports.insert(key.clone(), spec.into());
            }
            "ResolvedProfile" => {
                let published = Published::read(&decode(&object, "")?, world.catalog.policy());
                world.published.insert(key.clone(), published);
            }
            "Sidecar" => drop(
                world
                    .sidecars
                    .insert(key.clone(), SidecarRule::read(&metadata, &object)),
            ),
            "ProfileBinding" => drop(
                world
                    .bindings
                    .insert(key.clone(), Rule::read(&metadata, &object, Binding::new)),
            ),
            "Prerequisite" => {
                drop(world.prerequisites.insert(
                    key.clone(),
                    Rule::read(&metadata, &object, Prerequisite::new),
                ));
            }
            "CSINode" => drop(
                world.csi_drivers.insert(
                    key.clone(),
                    items(&object["spec"]["drivers"])
                        .iter()
                        .map(|one| text(&one["name"]).into())
                        .collect(),
                ),
            ),
            "Pod" => {
                let pod: api::pod::Pod = decode(&object, "")?;
                world
                    .pods
                    .extend(Pod::read(&pod).map(|facts| (key.clone(), facts)));
                let map = if pod.is_finished() {
                    &mut world.failed
                } else {
                    &mut world.workloads
                };
                map.extend(
                    Workload::read(&pod)
                        .filter(|_| !pod.is_finished() || object["status"]["phase"] == "Failed")
                        .map(|facts| (key.clone(), facts)),
                );
                keep = !pod.is_ready();
                object["spec"].take();
            }
            "DaemonSet" => {
                let placement = api::pod::PodSpec::deserialize(&object["spec"]["template"]["spec"])
                    .unwrap_or_default()
                    .placement();
                if key == format!("{}/{}", world.settings.namespace, names::AGENT) {
                    world.agent = Some(Agent {
                        created: Identity::from(&metadata).created,
                        placement: placement.clone(),
                    });
                }
                world.daemon_sets.insert(key.clone(), placement);
            }
            "Deployment" => {
                let flags = items(&object["spec"]["template"]["spec"]["containers"][0]["args"])
                    .iter()
                    .map(text);
                if let Some((settings, policy)) = controller::configured_by(flags)
                    .filter(|_| metadata.name.as_deref() == Some(names::CONTROLLER))
                {
                    (world.settings, world.catalog) = (settings, Catalog::new(policy, []));
                }
                keep = true;
            }
            CRD => {
                if let Some(spec) = object["spec"].as_object_mut() {
                    spec.remove("versions");
                }
                keep = true;
            }
            _ => match Kind::named(kind) {
                Some(kind) => world.catalog.put(Profile::read(kind, &metadata, &object)),
                None => keep = true,
            },
        }
        if keep {
            self.objects.insert((kind.into(), key), object);
        }
        Ok(())
    }

    /// Whether an object of this kind that is not in the snapshot does not exist.
    pub fn has_all(&self, kind: &str) -> bool {
        self.complete.contains(kind)
    }

    /// The namespace that Berth is installed in.
    pub fn namespace(&self) -> &str {
        &self.world.settings.namespace
    }

    /// The whole objects of a kind, with their keys.
    pub fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a str, &'a Value)> {
        self.objects
            .iter()
            .filter(move |((own, _), _)| own == kind)
            .map(|((_, key), object)| (key.as_str(), object))
    }

    pub fn get(&self, kind: &str, key: &str) -> Option<&Value> {
        self.objects.get(&(kind.into(), key.into()))
    }

    /// The controller's Deployment.
    pub fn controller(&self) -> Option<&Value> {
        self.get(
            "Deployment",
            &format!("{}/{}", self.world.settings.namespace, names::CONTROLLER),
        )
    }
}

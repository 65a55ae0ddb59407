//! The cluster at one moment, from its API or from a file. Reading it changes nothing.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Context;
use berth_api::{self as api, Kind, names, spo};
use berth_controller::checks::for_each;
use berth_plan::{
    Catalog, World,
    facts::{Agent, Identity, Node, Pod, Profile, Published},
    prerequisites::Prerequisite,
    rules::facts::{Rule, SidecarRule, Workload},
};
use berth_shape::{binding::Binding, items, text};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectMeta},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{args, controller, documents};

/// The kinds that are read, by API version. A Deployment comes first, since Berth's own says how to judge the rest.
const KINDS: [(&str, &str); 9] = [
    ("apps/v1", "Deployment DaemonSet"),
    ("v1", "Node Namespace Pod Event"),
    (
        "berth.operator/v1",
        "NodeReport ResolvedProfile Sidecar Prerequisite",
    ),
    (
        "security-profiles-operator.x-k8s.io/v1",
        "SeccompProfile AppArmorProfile SelinuxProfile RawSelinuxProfile ProfileBinding",
    ),
    ("security-profiles-operator.x-k8s.io/v1", spo::DAEMON),
    ("storage.k8s.io/v1", "CSINode"),
    (
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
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
}

pub fn api(client: &Client, version: &str, kind: &str) -> Api<DynamicObject> {
    let (group, version) = version.split_once('/').unwrap_or(("", version));
    Api::all_with(
        client.clone(),
        &ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
    )
}

impl Snapshot {
    /// With `thorough`, also what only `doctor` looks at.
    pub async fn take(source: &Source, thorough: bool) -> anyhow::Result<Self> {
        let mut snapshot = Self::default();
        if let Some(file) = &source.from {
            let mut objects = documents::objects(file)?;
            let has_nodes = objects.iter().any(|object| object["kind"] == "Node");
            anyhow::ensure!(
                has_nodes,
                "{} holds no Node; save the nodes in it too",
                documents::label(file)
            );
            objects.sort_by_key(|object| object["kind"] != "Deployment");
            for object in objects {
                let kind = object["kind"].clone();
                snapshot.add(text(&kind), object);
            }
            return Ok(snapshot);
        }
        let client = source.connection.client().await?;
        for (version, kind) in KINDS
            .iter()
            .flat_map(|(version, kinds)| kinds.split(' ').map(move |kind| (version, kind)))
        {
            let params = match kind {
                "CustomResourceDefinition" | "NodePool" if !thorough => continue,
                "Event" => ListParams::default().fields("reason=FailedCreate"),
                _ => ListParams::default(),
            };
            crate::output::progress(&format!("reading {kind}"));
            match for_each(&api(&client, version, kind), params, |object| {
                snapshot.add(kind, json!(object));
            })
            .await
            {
                Err(error) if error.status().is_some_and(|status| status.code == 404) => {}
                Err(error) if error.status().is_some_and(|status| status.code != 401) => {
                    snapshot.unread.push(format!("{kind}: {error}"));
                }
                other => other.context("cannot read the cluster")?,
            }
        }
        crate::output::progress("");
        Ok(snapshot)
    }

    #[expect(clippy::too_many_lines, reason = "one arm for each kind")]
    fn add(&mut self, kind: &str, mut object: Value) {
        let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
        let (key, world) = (Identity::key_of(&metadata), &mut self.world);
        let mut keep = false;
        match kind {
            "Node" => {
                world.nodes.extend(
                    api::node::Node::deserialize(&object)
                        .map(|node| (key.clone(), Node::from(&node))),
                );
            }
            "Namespace" => drop(world.namespaces.insert(key.clone(), (&metadata).into())),
            "NodeReport" => world.reports.extend(
                api::NodeReportSpec::deserialize(&object["spec"])
                    .map(|spec| (key.clone(), spec.into())),
            ),
            "ResolvedProfile" => {
                let resolved = api::ResolvedProfile::deserialize(&object);
                world.published.extend(resolved.map(|resolved| {
                    (
                        key.clone(),
                        Published::read(&resolved, world.catalog.policy()),
                    )
                }));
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
                let Ok(pod) = api::pod::Pod::deserialize(&object) else {
                    return;
                };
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
            "CustomResourceDefinition" => keep = object["spec"]["group"] == spo::GROUP,
            _ => match Kind::named(kind) {
                Some(kind) => world.catalog.put(Profile::read(kind, &metadata, &object)),
                None => keep = true,
            },
        }
        if keep {
            self.objects.insert((kind.into(), key), object);
        }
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

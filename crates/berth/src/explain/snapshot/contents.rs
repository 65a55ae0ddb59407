//! What a snapshot holds: the index that a new leader would have, and the few objects that only the commands look at.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{self as api, Kind, names};
use berth_index::{Event, Index, Settings, Source, profiles::Entry};
use berth_mutate::{items, text};
use berth_profile::Policy;
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use super::{gaps::Gaps, platform::Platform};
use crate::{controller, objects};

pub(super) const CRD: &str = "CustomResourceDefinition";
/// This kind has to be added before any other, since Berth's own Deployment says how to judge the rest.
pub(super) const DEPLOYMENT: &str = "Deployment";
pub const QUOTA: &str = "ResourceQuota";
/// The reason of the Events in which agents tell what a profile has denied.
pub const DENIAL: &str = "ProfileDenial";

pub struct Snapshot {
    index: Index,
    /// Whole objects of the kinds that are not in the index, by kind and key. Also the status and the security contexts of
    /// each pod that is not Ready or has had a container end.
    objects: BTreeMap<(String, String), Value>,
    /// The Events about pods, by the pod's UID.
    pod_events: BTreeMap<String, Vec<Value>>,
    pub gaps: Gaps,
    /// The kinds of which every object was seen, so that one which is not here does not exist.
    complete: BTreeSet<String>,
    /// The names of Berth's CRDs that the cluster lacks.
    pub missing_crds: Vec<String>,
    /// The `spec.warnings` of each node's report that has any.
    pub node_warnings: BTreeMap<String, Value>,
    /// Whether the agents report denials, if their DaemonSet was seen.
    pub watches_denials: Option<bool>,
    /// Whether the Events about denials were read.
    pub has_denials: bool,
    /// The moment that the Lease's age is measured from.
    pub lease_read_at: Timestamp,
    pub is_from_file: bool,
    /// The platforms that there are signs of.
    pub(super) platforms: BTreeSet<Platform>,
}

/// The watches of the index that the commands fill.
fn sources() -> impl Iterator<Item = Source> {
    let of_leader = [
        Source::Pods,
        Source::FailedPods,
        Source::CsiNodes,
        Source::Slices,
    ];
    // The controller's flags and the rules say which taints are in use, and not every Service is the register. The
    // commands read the webhook configurations whole.
    let shared = Source::shared().into_iter();
    shared
        .filter(|source| !matches!(source, Source::TaintRegister | Source::Webhooks(_)))
        .chain(of_leader)
}

fn sources_of(kind: &str) -> impl Iterator<Item = Source> {
    sources().filter(move |source| source.api().1 == kind)
}

/// The index of a new leader, whose lists have just begun.
fn empty_index(settings: Settings, policy: Policy) -> Index {
    let now = Timestamp::now();
    let mut index = Index::new(settings, policy, now);
    index.lead(now);
    for source in sources() {
        index.apply(Event::Listing(source), now);
    }
    index
}

/// The arguments of a workload's first container.
fn flags_of(workload: &Value) -> impl Iterator<Item = &str> {
    items(&workload["spec"]["template"]["spec"]["containers"][0]["args"])
        .iter()
        .map(text)
}

/// A pod's spec, with only its node, where it may go, and what its containers run under.
fn confinement_of(spec: &Value) -> Value {
    let mut kept = json!({});
    for field in [
        "nodeName",
        "nodeSelector",
        "affinity",
        "tolerations",
        "securityContext",
    ] {
        kept[field] = spec[field].clone();
    }
    for list in ["initContainers", "containers", "ephemeralContainers"] {
        let cut =
            |one: &Value| json!({"name": one["name"], "securityContext": one["securityContext"]});
        kept[list] = items(&spec[list]).iter().map(cut).collect();
    }
    kept
}

impl Snapshot {
    pub(super) fn new() -> Self {
        Self {
            index: empty_index(Settings::default(), Policy::default()),
            objects: BTreeMap::new(),
            pod_events: BTreeMap::new(),
            gaps: Gaps::default(),
            complete: BTreeSet::new(),
            missing_crds: Vec::new(),
            node_warnings: BTreeMap::new(),
            watches_denials: None,
            has_denials: false,
            lease_read_at: Timestamp::now(),
            is_from_file: false,
            platforms: BTreeSet::new(),
        }
    }

    pub(super) fn add(&mut self, kind: &str, mut object: Value) {
        self.platforms.extend(Platform::of_object(kind, &object));
        match (kind, sources_of(kind).next()) {
            ("Pod", _) => self.add_pod(object),
            ("DaemonSet", Some(source)) => {
                self.put(source, &object);
                if objects::key(&object) == self.index.settings().own(names::AGENT) {
                    self.watches_denials = Some(flags_of(&object).any(|flag| flag == "--denials"));
                    self.keep(kind, object);
                }
            }
            ("NodeReport", _) => self.add_report(object),
            ("Event", _) if object["involvedObject"]["kind"] == "Pod" => {
                let uid = text(&object["involvedObject"]["uid"]).into();
                self.pod_events.entry(uid).or_default().push(object);
            }
            (_, Some(source)) => self.put(source, &object),
            (DEPLOYMENT, _) => {
                self.take_settings_from(&object);
                self.keep(kind, object);
            }
            (CRD, _) => {
                if let Some(spec) = object["spec"].as_object_mut() {
                    spec.remove("versions");
                }
                self.keep(kind, object);
            }
            _ => self.keep(kind, object),
        }
    }

    /// Notes that every object of a kind has been added.
    pub(super) fn end_list(&mut self, kind: &str, end: fn(Source) -> Event) {
        for source in sources_of(kind) {
            self.index.apply(end(source), Timestamp::now());
        }
        self.complete.insert(kind.into());
    }

    /// Does the work that the index has put off.
    pub(super) fn settle(&mut self) {
        while !self.index.is_settled() {
            self.index.settle();
        }
    }

    pub(super) fn needed_crds(&self) -> Vec<CustomResourceDefinition> {
        let mut crds = api::crds();
        if self.index.settings().devices.fpga {
            crds.extend(api::fpga_crds());
        }
        crds
    }

    fn put(&mut self, source: Source, object: &Value) {
        let object = self.index.read(source, &object.to_string());
        self.index.apply(object.into(), Timestamp::now());
    }

    fn keep(&mut self, kind: &str, object: Value) {
        self.objects
            .insert((kind.into(), objects::key(&object)), object);
    }

    fn take_settings_from(&mut self, deployment: &Value) {
        if objects::name(deployment) != names::CONTROLLER {
            return;
        }
        if let Some((settings, policy)) = controller::configured_by(flags_of(deployment)) {
            self.index = empty_index(settings, policy);
        }
    }

    fn add_pod(&mut self, mut pod: Value) {
        if pod["status"]["phase"] == "Failed" {
            self.put(Source::FailedPods, &pod);
        } else {
            self.put(Source::Pods, &pod);
        }
        let live = self.index.pods().get(&objects::key(&pod));
        let mut statuses = items(&pod["status"]["containerStatuses"]).iter();
        let has_restarted = statuses.any(|status| status["lastState"]["terminated"].is_object());
        if has_restarted || !live.is_some_and(|live| live.ready) {
            pod["spec"] = confinement_of(&pod["spec"]);
            self.keep("Pod", pod);
        }
    }

    fn add_report(&mut self, mut report: Value) {
        let warnings = &report["spec"]["warnings"];
        if !items(warnings).is_empty() {
            self.node_warnings
                .insert(objects::key(&report), warnings.clone());
        }
        // A node that is behind names an earlier set of profiles, which only an index that was there at the time knows.
        // Its list still says which it has.
        if let Some(spec) = report["spec"].as_object_mut() {
            let list = spec.get("profiles").and_then(Value::as_object);
            if list.is_some_and(|list| !list.is_empty()) {
                spec.remove("installed");
            }
        }
        self.put(Source::Reports, &report);
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    /// The kind, the key and the fault of each object that cannot be read.
    pub fn unreadable(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        let objects = self.index.watches().unreadable();
        objects.map(|(source, key, error)| match source {
            Source::Profiles(kind) => (kind.name(), Kind::split(key).1, error),
            _ => (source.api().1, &**key, error),
        })
    }

    /// Why this object cannot be read, if it cannot.
    pub fn fault_of(&self, kind: &str, key: &str) -> Option<&str> {
        let mut all = self.unreadable();
        let (_, _, error) = all.find(|one| (one.0, one.1) == (kind, key))?;
        Some(error)
    }

    /// Whether an object of this kind that is not in the snapshot does not exist.
    pub fn has_all(&self, kind: &str) -> bool {
        self.complete.contains(kind)
    }

    /// The namespace that Berth is installed in.
    pub fn namespace(&self) -> &str {
        &self.index.settings().namespace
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

    /// The profiles that are the user's concern.
    pub fn profiles(&self) -> impl Iterator<Item = &Entry> {
        let all = self.index.catalog().entries();
        all.filter(|entry| !self.gaps.is_foreign(&entry.file))
    }

    /// The Events about the pod with this UID.
    pub fn events_of(&self, uid: &str) -> &[Value] {
        self.pod_events.get(uid).map_or(&[], Vec::as_slice)
    }

    /// The platform that the cluster is, if it is one that Berth knows.
    pub fn platform(&self) -> Option<Platform> {
        self.platforms.first().copied()
    }

    /// The agent's DaemonSet.
    pub fn agent(&self) -> Option<&Value> {
        self.get("DaemonSet", &self.index.settings().own(names::AGENT))
    }

    /// The controller's Deployment.
    pub fn controller(&self) -> Option<&Value> {
        self.get(
            DEPLOYMENT,
            &format!("{}/{}", self.namespace(), names::CONTROLLER),
        )
    }
}

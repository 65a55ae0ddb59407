//! A pod, cut down to what decisions depend on.

use std::sync::Arc;

use berth_api::{
    self as api, Digest, Module, ProfileFile, names,
    pod::{Placement, PodSpec, Run, Vitals},
};
use berth_mutate::{container::Container, windows};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Identity, Name, Settings, clip, envelope::annotation, nodes::Nodes};

/// The kinds of owner that are known to replace a pod.
const REPLACERS: [&str; 5] = [
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "DaemonSet",
    "Job",
];

/// The most JSON that is kept of each of a pod's outline, details and placement. Anyone who may create a pod chooses
/// their size.
pub const MAX_KEPT_BYTES: usize = 64 * 1024;

/// The most that is kept of the details of a pod with no marker. Few of those have a sidecar, and one that is larger
/// counts as lacking it.
const MAX_UNMARKED_DETAILS: usize = 8 * 1024;

/// A pod. What its replicas have too is in its template, of which the index keeps one copy.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Pod {
    /// Which one. The version is left out, so that most changes of status are no change of this.
    pub id: Identity,
    /// What it has in common with its replicas.
    pub template: Arc<Template>,
    /// How far it has come.
    pub stage: Stage,
    /// Its node.
    pub node: Option<Name>,
    /// Where it may go, if it has no node and is Berth's concern.
    pub destination: Option<Arc<Destination>>,
    /// Where it may go, if it is a replica of Berth's controller.
    pub controller_placement: Option<Arc<Placement>>,
    /// Whether it is Ready.
    pub ready: bool,
    /// Whether the kubelet has refused it.
    pub rejected: bool,
    /// Whether it could get onto a node that lacks its profile: it tolerates the taint, or it named its node itself.
    pub skips_hold: bool,
    /// When it last started a container.
    pub started: Option<Timestamp>,
    /// See [`api::pod::Pod::runs`]. Empty if the outline is not kept.
    pub runs: Box<[Run]>,
    /// When its grace period ends, if it was deleted.
    pub deadline: Option<Timestamp>,
    /// Whether that was an eviction.
    pub evicted: bool,
    /// See [`api::pod::Pod::sidecars`]. Empty if the outline is not kept.
    pub sidecars: Box<[Vitals]>,
}

/// How far a pod has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It carries Berth's gate.
    Gated,
    /// It waits for the scheduler.
    Unscheduled,
    /// It is on a node, and some container has yet to start.
    Starting,
    /// Its containers have started.
    Running,
}

/// What the replicas of a workload have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Template {
    /// Its controller.
    pub owner: Option<Owner>,
    /// The files that its runtime opens.
    pub needs: Vec<ProfileFile>,
    /// The files that it keeps from being deleted.
    pub uses: Vec<ProfileFile>,
    /// Those of them that confine none of its containers, because each is privileged or names another.
    pub idle: Vec<ProfileFile>,
    /// The modules whose absence label it excludes.
    pub excludes: Vec<Module>,
    /// Whether it is marked not to be disrupted.
    pub pinned: bool,
    /// Whether it is the API server's copy of a static pod, which no rule is about.
    pub mirror: bool,
    /// Whether it says that it is for Windows.
    pub windows: WindowsClaim,
    /// See [`api::pod::Pod::outline`]. `None` if that is over [`MAX_KEPT_BYTES`].
    pub outline: Option<Box<str>>,
    /// See [`api::pod::Pod::details`]. `None` also if they are too large to keep.
    pub details: Option<Box<str>>,
}

/// How a pod says that it is for Windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WindowsClaim {
    /// It does not.
    None,
    /// By its node selector or its affinity.
    ByPlacement,
    /// By `spec.os`.
    Declared,
}

impl WindowsClaim {
    fn of(spec: &PodSpec) -> Self {
        if spec.declares_windows() {
            Self::Declared
        } else if spec.placement().is_for_windows() {
            Self::ByPlacement
        } else {
            Self::None
        }
    }
}

/// The controller of a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    /// A digest of its UID.
    pub uid: Digest,
    /// A digest of that and of the template that the pod came from.
    pub revision: Digest,
    /// Its kind.
    pub kind: Box<str>,
    /// Its name.
    pub name: Box<str>,
}

/// Where a pod that has no node yet may go.
#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    /// Its constraints.
    pub placement: Placement,
    /// Whether a DaemonSet made it for one particular node.
    pub daemon: bool,
    /// See [`api::pod::Pod::bound`].
    pub bound: String,
}

/// A placement that is too large to keep is taken to allow every node.
pub(crate) fn bounded_placement(spec: &PodSpec) -> Placement {
    let placement = spec.placement();
    if json!(placement).to_string().len() <= MAX_KEPT_BYTES {
        return placement;
    }
    Placement::anywhere()
}

impl From<&api::pod::Pod> for Destination {
    fn from(pod: &api::pod::Pod) -> Self {
        Self {
            placement: bounded_placement(&pod.spec),
            daemon: pod.is_daemon(),
            bound: clip(pod.bound(), MAX_KEPT_BYTES).into(),
        }
    }
}

impl Destination {
    /// The one node that the pod's affinity names, as a DaemonSet's does.
    pub fn only_node(&self) -> Option<&str> {
        let [term] = &self.placement.affinity.as_ref()?.node_selector_terms[..] else {
            return None;
        };
        let mut tests = term.match_fields.iter().flatten();
        match tests
            .find(|test| test.operator == "In")?
            .values
            .as_deref()?
        {
            [name] => Some(name),
            _ => None,
        }
    }
}

impl Owner {
    fn of(pod: &api::pod::Pod) -> Option<Self> {
        let mut owners = pod.metadata.owner_references.iter().flatten();
        let owner = owners.find(|owner| owner.controller == Some(true))?;
        let labels = pod.metadata.labels.as_ref();
        let template = labels.and_then(|labels| labels.get("controller-revision-hash"));
        Some(Self {
            uid: Digest::of([&owner.uid]),
            revision: Digest::of(template.into_iter().chain([&owner.uid])),
            kind: clip(&owner.kind, 253).into(),
            name: clip(&owner.name, 253).into(),
        })
    }
}

impl From<&api::pod::Pod> for Template {
    fn from(pod: &api::pod::Pod) -> Self {
        let (uses, outline) = (Vec::from_iter(pod.uses()), pod.outline());
        let mut idle = uses.clone();
        idle.retain(|file| !Container::all(&outline).any(|container| container.runs_under(file)));
        let outline = outline.to_string();
        let mut marks = names::DO_NOT_DISRUPT.into_iter();
        let modules = Module::OPTIONAL.into_iter();
        Self {
            owner: Owner::of(pod),
            needs: pod.needs().into_iter().collect(),
            uses,
            idle,
            excludes: modules
                .filter(|module| pod.spec.excludes(*module))
                .collect(),
            pinned: marks.any(|(key, value)| annotation(&pod.metadata, key) == Some(value)),
            mirror: pod.is_mirror(),
            windows: WindowsClaim::of(&pod.spec),
            outline: (outline.len() <= MAX_KEPT_BYTES).then(|| outline.into()),
            details: None,
        }
    }
}

impl From<&api::pod::Pod> for Pod {
    fn from(pod: &api::pod::Pod) -> Self {
        let template = Template::from(pod);
        let stage = match pod.spec.node() {
            None if pod.spec.is_gated() => Stage::Gated,
            None => Stage::Unscheduled,
            Some(_) if pod.is_starting() => Stage::Starting,
            Some(_) => Stage::Running,
        };
        let has_destination = match stage {
            Stage::Gated => true,
            Stage::Unscheduled => !template.uses.is_empty(),
            Stage::Starting | Stage::Running => false,
        };
        let (runs, sidecars) = match template.outline {
            Some(_) => (pod.runs().into(), pod.sidecars().into()),
            None => Default::default(),
        };
        Self {
            id: Identity {
                version: String::new(),
                ..Identity::from(&pod.metadata)
            },
            template: Arc::new(template),
            stage,
            node: pod.spec.node().map(Into::into),
            destination: has_destination.then(|| Arc::new(pod.into())),
            controller_placement: None,
            ready: pod.is_ready(),
            rejected: pod.is_rejected(),
            // A DaemonSet's pod is gated until its own node has the profile, whatever it tolerates.
            skips_hold: pod.spec.tolerates_closed_nodes() && !pod.is_daemon(),
            started: pod.started(),
            runs,
            deadline: pod.deadline(),
            evicted: pod.is_evicted(),
            sidecars,
        }
    }
}

impl Pod {
    /// Reads a pod that was decoded from `json`. Only `managedFields` tells a `nodeName` that the pod was created with
    /// from one that the scheduler gave it, and those fields are too large to decode.
    pub fn read(pod: &api::pod::Pod, json: &str) -> Self {
        let mut pod = Self::from(pod);
        if !pod.template.needs.is_empty() && json.contains(r#""f:nodeName""#) {
            pod.skips_hold = true;
        }
        pod
    }

    /// The same with its details, without which it cannot be compared with a sidecar.
    pub fn read_with_details(decoded: &api::pod::Pod, json: &str) -> Self {
        let mut pod = Self::read(decoded, json);
        let most = if pod.sidecars.is_empty() {
            MAX_UNMARKED_DETAILS
        } else {
            MAX_KEPT_BYTES
        };
        let details = decoded.details(json).filter(|all| all.len() <= most);
        Arc::make_mut(&mut pod.template).details = details.map(Into::into);
        pod
    }

    /// Whether it is a Windows pod. Once it is on a node that is known, that says more than its selector.
    pub fn is_windows(&self, nodes: &Nodes) -> bool {
        if self.template.windows == WindowsClaim::Declared {
            return true;
        }
        match self
            .node
            .as_deref()
            .filter(|name| nodes.get(name).is_some())
        {
            Some(node) => nodes.is_windows(node),
            None => self.template.windows == WindowsClaim::ByPlacement,
        }
    }

    /// Its outline as the rules are to see it, unless that was too large to keep.
    pub fn outline(&self, nodes: &Nodes) -> Option<Value> {
        let mut outline = serde_json::from_str(self.template.outline.as_ref()?).ok()?;
        if self.is_windows(nodes) {
            windows::declare(&mut outline);
        }
        Some(outline)
    }

    /// Whether it is being deleted.
    pub fn is_leaving(&self) -> bool {
        self.deadline.is_some()
    }

    /// Whether it is one of Berth's agents.
    pub fn is_agent(&self, settings: &Settings) -> bool {
        let owner = self.owner().map(|owner| (&*owner.kind, &*owner.name));
        owner == Some(("DaemonSet", names::AGENT)) && self.id.namespace() == settings.namespace
    }

    /// How the containers that it has from a `Sidecar` are doing, if it has that rule's marker.
    pub fn vitals(&self, rule: &str) -> Option<&Vitals> {
        self.sidecars.iter().find(|vitals| *vitals.rule == *rule)
    }

    /// The owner that would replace it, or why it must not be evicted.
    pub fn replacer(&self, settings: &Settings) -> Result<&Owner, String> {
        let owner = self
            .owner()
            .ok_or("it has no owner that would replace it")?;
        if !settings.evict {
            return Err("the chart value repair.evict is off".into());
        }
        if !REPLACERS.contains(&&*owner.kind) {
            return Err(format!("its {} may not replace it", owner.kind));
        }
        if self.template.pinned {
            return Err("it is marked not to be disrupted".into());
        }
        Ok(owner)
    }

    /// Its controller.
    pub fn owner(&self) -> Option<&Owner> {
        self.template.owner.as_ref()
    }
}

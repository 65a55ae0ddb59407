//! Comparing a pod's spec with what a rule gives.
//!
//! The API server adds defaults to an injected container, and other webhooks add variables, mounts and profiles. None
//! of that is a difference. Nor are amounts and probes, which autoscalers and meshes rewrite.

use berth_api::sidecar::SidecarSpec;
use k8s_openapi::api::core::v1::{Container, EnvVar, Volume, VolumeMount};
use serde_json::Value;

use super::{
    Sidecar,
    check::known_part,
    command,
    furnish::{is_same_mount, is_same_variable},
    marker::Markers,
    variables,
};
use crate::{covers, items, text};

/// The fields of a container that must be just as the rule has them.
const EXACT: [&str; 5] = ["command", "args", "workingDir", "restartPolicy", "image"];
/// The fields that are not compared, wherever they are: profiles, and amounts, which the API server spells its own way.
const UNCOMPARED: [&str; 6] = [
    "seccompProfile",
    "appArmorProfile",
    "seLinuxOptions",
    "resources",
    "sizeLimit",
    "divisor",
];

/// What a stored pod must have of a rule.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Expected {
    containers: Vec<ExpectedContainer>,
    volumes: Vec<Value>,
    env: Vec<Value>,
    mounts: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq)]
struct ExpectedContainer {
    /// Where the rule has it, such as `spec.containers[0]`.
    field: String,
    /// Where the pod has it.
    list: &'static str,
    /// Whether the kubelet restarts it with a new image.
    keeps_running: bool,
    spec: Value,
}

/// Where a pod differs from a rule.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Difference {
    /// The field of the rule.
    pub field: String,
    /// What the pod has, as a clause.
    pub fact: String,
}

/// A sidecar that has another image than its rule.
pub(super) struct OtherImage<'a> {
    pub list: &'static str,
    pub position: usize,
    pub name: &'a str,
    pub wanted: &'a str,
    pub difference: Difference,
}

fn comparable(mut value: Value) -> Value {
    match &mut value {
        Value::Array(list) => *list = list.drain(..).map(comparable).collect(),
        Value::Object(map) => {
            map.retain(|key, _| !UNCOMPARED.contains(&key.as_str()));
            for inner in map.values_mut() {
                *inner = comparable(inner.take());
            }
        }
        _ => {}
    }
    value
}

impl Expected {
    /// `containers` are the rule's init containers and then its sidecars, as they are injected.
    pub fn new(spec: &SidecarSpec, containers: &[(&'static str, Value)]) -> Self {
        let inits = spec.init_containers.len();
        let expect = |(index, (list, container)): (usize, &(&'static str, Value))| {
            let field = match index.checked_sub(inits) {
                Some(index) => format!("spec.containers[{index}]"),
                None => format!("spec.initContainers[{index}]"),
            };
            ExpectedContainer {
                field,
                list,
                keeps_running: keeps_running(list, container),
                spec: comparable(known_part::<Container>(container)),
            }
        };
        let each = |list: &[Value], known: fn(&Value) -> Value| {
            list.iter().map(known).map(comparable).collect()
        };
        Self {
            containers: containers.iter().enumerate().map(expect).collect(),
            volumes: each(&spec.volumes, known_part::<Volume>),
            env: each(&spec.env, known_part::<EnvVar>),
            mounts: each(&spec.volume_mounts, known_part::<VolumeMount>),
        }
    }
}

/// Whether a container in this list of a pod runs as long as the pod does.
pub(super) fn keeps_running(list: &str, container: &Value) -> bool {
    list == "containers" || container["restartPolicy"] == "Always"
}

fn difference(field: impl Into<String>, fact: String) -> Difference {
    Difference {
        field: field.into(),
        fact,
    }
}

fn has_variable(container: &Value, wanted: &Value) -> bool {
    let last = variables::entries(container, text(&wanted["name"])).last();
    last.is_some_and(|stored| is_same_variable(stored, wanted))
}

fn has_mount(container: &Value, wanted: &Value) -> bool {
    let mut mounts = items(&container["volumeMounts"]).iter();
    mounts.any(|stored| is_same_mount(stored, wanted))
}

impl ExpectedContainer {
    fn name(&self) -> &str {
        text(&self.spec["name"])
    }

    fn find_in<'a>(&self, pod: &'a Value) -> Option<(usize, &'a Value)> {
        let mut present = items(&pod["spec"][self.list]).iter().enumerate();
        present.find(|(_, stored)| stored["name"] == self.name())
    }

    /// The first key in which a stored container differs. The image of one that keeps running is not looked at here.
    fn differing_key(&self, stored: &Value) -> Option<&'static str> {
        let wanted = &self.spec;
        let is_same = |key: &str| {
            items(&stored[key]) == items(&wanted[key]) && text(&stored[key]) == text(&wanted[key])
        };
        let mut exact = EXACT.into_iter();
        if let Some(key) =
            exact.find(|key| !(is_same(key) || *key == "image" && self.keeps_running))
        {
            return Some(key);
        }
        let last_of_name = |variable: &&Value| {
            variables::entries(wanted, text(&variable["name"])).last() == Some(variable)
        };
        let mut variables = items(&wanted["env"]).iter().filter(last_of_name);
        if !variables.all(|variable| has_variable(stored, variable)) {
            return Some("env");
        }
        let mut mounts = items(&wanted["volumeMounts"]).iter();
        if !mounts.all(|mount| has_mount(stored, mount)) {
            return Some("volumeMounts");
        }
        let mut covered = ["envFrom", "securityContext"].into_iter();
        covered.find(|key| !wanted[key].is_null() && !covers(&stored[key], &wanted[key]))
    }

    fn difference(&self, pod: &Value) -> Option<Difference> {
        let name = self.name();
        let Some((_, stored)) = self.find_in(pod) else {
            let fact = format!("spec.{} has no container {name}", self.list);
            return Some(difference(&self.field, fact));
        };
        let key = self.differing_key(stored)?;
        let fact = format!("container {name} differs from the rule in its {key}");
        Some(difference(format!("{}.{key}", self.field), fact))
    }
}

impl Sidecar {
    /// The sidecars whose image is not the rule's.
    pub(super) fn other_images<'a>(&'a self, pod: &Value) -> Vec<OtherImage<'a>> {
        let mut found = Vec::new();
        for expected in &self.expected.containers {
            let (name, wanted) = (expected.name(), text(&expected.spec["image"]));
            if let Some((position, stored)) = expected.find_in(pod)
                && expected.keeps_running
                && stored["image"] != wanted
            {
                let image = text(&stored["image"]);
                let fact = format!("container {name} has the image {image} in place of {wanted}");
                found.push(OtherImage {
                    list: expected.list,
                    position,
                    name,
                    wanted,
                    difference: difference(format!("{}.image", expected.field), fact),
                });
            }
        }
        found
    }

    /// The first difference in anything but those images. `others` are the markers of the other rules.
    pub(super) fn first_difference(&self, pod: &Value, others: &Markers) -> Option<Difference> {
        let mut containers = self.expected.containers.iter();
        if let Some(found) = containers.find_map(|expected| expected.difference(pod)) {
            return Some(found);
        }
        let present = items(&pod["spec"]["volumes"]);
        let mut volumes = self.expected.volumes.iter();
        if let Some(volume) = volumes.find(|one| !present.iter().any(|other| covers(other, one))) {
            let fact = format!("it lacks the rule's volume {}", text(&volume["name"]));
            return Some(difference("spec.volumes", fact));
        }
        if self.spec.shares_processes() && pod["spec"]["shareProcessNamespace"] != true {
            let fact = "its containers do not share their processes".into();
            return Some(difference("spec.shareProcessNamespace", fact));
        }
        let mut apps = self.apps(pod, others).into_iter();
        apps.find_map(|app| self.difference_in_app(app, others))
    }

    fn difference_in_app(&self, app: &Value, others: &Markers) -> Option<Difference> {
        let lacks = |field: &str, what: String| {
            let fact = format!("container {} lacks {what}", text(&app["name"]));
            Some(difference(field, fact))
        };
        for variable in &self.expected.env {
            let name = text(&variable["name"]);
            if !has_variable(app, variable) && !has_extended_variable(app, variable, others) {
                return lacks("spec.env", format!("the rule's value of {name}"));
            }
        }
        for extension in &self.spec.extend_env {
            if !variables::is_extended(app, extension) {
                let what = format!("what the rule adds to {}", extension.name);
                return lacks("spec.extendEnv", what);
            }
        }
        for mount in &self.expected.mounts {
            if !has_mount(app, mount) {
                let what = format!("the rule's mount at {}", text(&mount["mountPath"]));
                return lacks("spec.volumeMounts", what);
            }
        }
        let wrap = self.spec.wrap.as_ref()?;
        if command::is_wrapped(app, wrap, others) {
            return None;
        }
        lacks("spec.wrap", "the prefix of its command".into())
    }
}

/// Whether an app has a rule's variable with what another rule has added to it.
fn has_extended_variable(app: &Value, wanted: &Value, others: &Markers) -> bool {
    let name = text(&wanted["name"]);
    let mut extensions = others.iter().flat_map(|(_, marker)| &marker.extensions);
    let holds_it = |stored: &Value| {
        covers(&stored["valueFrom"], &wanted["valueFrom"])
            && text(&stored["value"]).contains(text(&wanted["value"]))
    };
    extensions.any(|extension| extension.name == name)
        && variables::entries(app, name).any(holds_it)
}

use json_patch::PatchOperation;
use serde_json::Value;

use crate::{Editor, items, sidecar::DefaultResources, text};

/// Why a pod cannot be admitted: the rule, the field and the fix.
pub type Refusal = String;

/// The lists of containers that a new pod has.
pub(crate) const LISTS: [&str; 2] = ["initContainers", "containers"];

/// The list that is added to a running pod.
pub(crate) const EPHEMERAL: &str = "ephemeralContainers";

/// A pod that rules are working on.
pub struct Draft {
    /// The pod and its changes.
    pub editor: Editor,
    /// What its creator should be told.
    pub warnings: Vec<String>,
    /// What its namespace gives to a container that states no resources, as far as that is known.
    pub default_resources: DefaultResources,
}

/// Where a container is in the pod.
pub(crate) struct Slot {
    pub list: &'static str,
    index: String,
    pub name: String,
}

impl Slot {
    /// The path of something in the container.
    pub fn path<'a>(&'a self, below: &[&'a str]) -> Vec<&'a str> {
        [&["spec", self.list, &self.index], below].concat()
    }
}

impl Draft {
    /// Starts on a pod, or on a pod template.
    pub fn new(pod: Value) -> Self {
        Self {
            editor: Editor::new(pod),
            warnings: Vec::new(),
            default_resources: DefaultResources::default(),
        }
    }

    /// The pod with the changes so far.
    pub fn pod(&self) -> &Value {
        self.editor.object()
    }

    /// Where the first change was made. Moves do not count: two injectors that both want to be first cannot both be.
    pub fn first_change(&self) -> Option<String> {
        let mut changes = self
            .editor
            .operations()
            .iter()
            .filter(|change| !matches!(change, PatchOperation::Move(_)));
        changes.next().map(|change| change.path().to_string())
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.pod()["metadata"]["labels"][key].as_str()
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.pod()["metadata"]["annotations"][key].as_str()
    }

    pub(crate) fn annotate(&mut self, key: &str, value: &str) {
        self.editor
            .set(&["metadata", "annotations", key], value.into());
    }

    pub(crate) fn slots(&self, lists: &[&'static str]) -> Vec<Slot> {
        let of = |list: &&'static str| {
            let (list, all) = (*list, items(&self.pod()["spec"][list]).iter().enumerate());
            all.map(move |(index, one)| Slot {
                list,
                index: index.to_string(),
                name: text(&one["name"]).into(),
            })
        };
        lists.iter().flat_map(of).collect()
    }

    /// The ephemeral containers that `old` lacks.
    pub(crate) fn new_ephemeral_slots(&self, old: &Value) -> Vec<Slot> {
        let earlier = items(&old["spec"][EPHEMERAL]);
        let mut slots = self.slots(&[EPHEMERAL]);
        slots.retain(|slot| !earlier.iter().any(|one| one["name"] == *slot.name));
        slots
    }

    pub(crate) fn container(&self, slot: &Slot) -> &Value {
        self.editor.get(&["spec", slot.list, &slot.index])
    }
}

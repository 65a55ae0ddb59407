//! Gating a pod as it is created.

use berth_api::{ProfileFile, names, pod::Pod};
use berth_plan::{Notice, Stamp, World, facts::Destination, hold};
use berth_shape::Draft;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Verdict;

/// What the cached state of the cluster says about a pod.
#[derive(Debug, Default)]
pub struct Assessment {
    /// Why the pod needs the gate, if it does.
    pub wait: Option<String>,
    /// If it does not: the edits that the API server must confirm to be current.
    pub rests_on: Vec<Stamp>,
    warnings: Vec<String>,
}

/// Reads the pod in a request, or refuses it.
pub fn read(object: &Value) -> Result<Pod, Verdict> {
    Pod::deserialize(object).map_err(|error| Verdict::refuse(format!("the object is not a valid Pod: {error}")))
}

/// Judges a pod.
pub fn assess(pod: &Pod, world: &World) -> Assessment {
    let mut assessment = Assessment::default();
    if pod.is_mirror() {
        return assessment;
    }
    let ours = |path: &&str| path.strip_prefix(ProfileFile::FOLDER).is_some_and(|rest| rest.starts_with('/'));
    if let Some(path) = pod.spec.localhost_profiles().filter(ours).find(|path| ProfileFile::at_path(path).is_none()) {
        assessment.warnings.push(format!(
            "No SeccompProfile can have the path {path:?}, so the pod is not held for it. Copy the path from the profile's \
             status.localhostProfile."
        ));
    }
    let to = Destination::from(pod);
    for file in pod.spec.needs() {
        if let Some(entry) = world.catalog.owner(&file).filter(|entry| entry.profile.deleted.is_some()) {
            assessment
                .warnings
                .push(format!("SeccompProfile {} is being deleted, and goes with its last pod.", entry.name()));
        }
        // The API server refuses a pod that has both a node and a gate.
        if let Some(node) = pod.spec.node() {
            assessment.warnings.extend(hold::missing_on_node(world, node, &file).map(|notice| notice.message));
        } else if world.settings.gate {
            match hold::pass(world, &to, &file) {
                Ok(stamps) => assessment.rests_on.extend(stamps),
                Err(Notice { warning, message, .. }) => {
                    assessment.warnings.extend(warning.then(|| message.clone()));
                    assessment.wait.get_or_insert(message);
                }
            }
            assessment.warnings.extend(hold::unguarded_node(world, &to, &file).map(|node| {
                format!("The pod may land on {node}, which lacks the current {file}: it tolerates the taint, or the maximum hold is over.")
            }));
        }
    }
    assessment
}

impl Assessment {
    /// The mutating webhook's part: add the gate if it is needed.
    pub fn gate(self, draft: &mut Draft, pod: &Pod) {
        draft.warnings.extend(self.warnings);
        if self.wait.is_some() && !pod.spec.is_gated() {
            draft.editor.push(&["spec", "schedulingGates"], json!({"name": names::GATE}));
        }
    }

    /// The validating webhook's answer: refuse a pod that needs the gate and has none.
    pub fn verify(self, pod: &Pod) -> Verdict {
        match self.wait.filter(|_| !pod.spec.is_gated()) {
            Some(wait) => Verdict::refuse(format!(
                "the pod needs the gate {} but has none, because the pod or its profile changed after Berth's mutating \
                 webhook ran. {wait} Create the pod again once the profile is Ready.",
                names::GATE
            )),
            None => Verdict::default(),
        }
    }
}

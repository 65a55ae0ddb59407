//! Gating a pod as it is created.

use berth_api::{Module, ProfileFile, names, pod::Pod};
use berth_index::{Index, pods::Destination, profiles::ProfileEdit};
use berth_mutate::{Draft, items};
use berth_reconcile::{Event, pod::release};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Verdict;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// What the cached state of the cluster says about a pod.
#[derive(Debug, Default)]
pub struct Assessment {
    /// Why the pod needs the gate, if it does.
    pub wait: Option<String>,
    /// If it does not: the edits that the API server must confirm to be current.
    pub rests_on: Vec<ProfileEdit>,
    /// The modules that its node must have.
    modules: Vec<Module>,
    warnings: Vec<String>,
}

/// Reads the pod in a request, or refuses it.
pub fn read(object: &Value) -> Result<Pod, Verdict> {
    Pod::deserialize(object)
        .map_err(|error| Verdict::refuse(format!("the object is not a valid Pod: {error}")))
}

/// Judges a pod.
pub fn assess(pod: &Pod, index: &Index) -> Assessment {
    let mut assessment = Assessment::default();
    if pod.is_mirror() {
        return assessment;
    }
    let ours = |path: &&str| {
        path.strip_prefix(ProfileFile::FOLDER)
            .is_some_and(|rest| rest.starts_with('/'))
    };
    if let Some(path) = pod
        .spec
        .localhost_profiles()
        .filter(ours)
        .find(|path| ProfileFile::at_path(path).is_none())
    {
        assessment.warnings.push(format!(
            "No SeccompProfile can have the path {path:?}, so the pod is not held for it. Copy the path from the profile's \
             status.localhostProfile."
        ));
    }
    let mut to = Destination::from(pod);
    // A DaemonSet chooses its nodes itself.
    if index.settings().gate && pod.spec.node().is_none() && !to.daemon {
        let is_needed = |module: &Module| {
            index.catalog().policy().is_on(*module) && pod.references().any(|(of, _)| of == *module)
        };
        assessment
            .modules
            .extend(Module::OPTIONAL.into_iter().filter(is_needed));
        let mut confined = Draft::new(
            json!({"spec": {"affinity": {"nodeAffinity": {REQUIRED: to.placement.affinity}}}}),
        );
        assessment
            .modules
            .iter()
            .for_each(|module| require(&mut confined, *module));
        to.placement.affinity =
            Deserialize::deserialize(&confined.pod()["spec"]["affinity"]["nodeAffinity"][REQUIRED])
                .unwrap_or_default();
    }
    for file in pod.needs() {
        if let Some(edits) = release::is_the_nodes(index, &to.bound, &file) {
            let kind = file.module().kinds()[0];
            let warning = format!(
                "There is no {kind} {}, so {file} is taken to be the node's own and the pod is not held for it.",
                file.stem()
            );
            assessment
                .warnings
                .extend((!edits.is_empty()).then_some(warning));
            assessment.rests_on.extend(edits);
            continue;
        }
        if let Some(entry) = index
            .catalog()
            .owner(&file)
            .filter(|entry| entry.profile.deleted.is_some())
        {
            assessment.warnings.push(format!(
                "{} is being deleted, and goes with its last pod.",
                entry.title()
            ));
        }
        // The API server refuses a pod that has both a node and a gate.
        if let Some(node) = pod.spec.node() {
            assessment
                .warnings
                .extend(release::missing_on_node(index, node, &file).map(|event| event.message));
        } else if index.settings().gate {
            match release::at_admission(index, &to, &file) {
                Ok(edits) => assessment.rests_on.extend(edits),
                Err(Event {
                    warning, message, ..
                }) => {
                    assessment.warnings.extend(warning.then(|| message.clone()));
                    assessment.wait.get_or_insert(message);
                }
            }
            assessment.warnings.extend(release::unguarded_node(index, &to, &file).map(|node| {
                format!("The pod may land on {node}, which lacks the current {file}: it tolerates the taint, or the maximum hold is over.")
            }));
        }
    }
    assessment
}

/// Keeps the pod off nodes that lack a module. The label is one that a new node does not have, so autoscalers see no
/// obstacle in it.
fn require(draft: &mut Draft, module: Module) {
    let test = json!({"key": module.absence_label(), "operator": "DoesNotExist"});
    let path = [
        "spec",
        "affinity",
        "nodeAffinity",
        REQUIRED,
        "nodeSelectorTerms",
    ];
    if draft.editor.get(&path[..4]).is_null() {
        return draft
            .editor
            .push(&path, json!({"matchExpressions": [test]}));
    }
    for (index, term) in items(&draft.editor.get(&path).clone()).iter().enumerate() {
        let tests = items(&term["matchExpressions"]);
        // An empty term matches no node, so adding to it would widen it.
        if !tests.contains(&test) && tests.len() + items(&term["matchFields"]).len() > 0 {
            draft.editor.push(
                &[&path[..], &[&index.to_string(), "matchExpressions"]].concat(),
                test.clone(),
            );
        }
    }
}

impl Assessment {
    /// The mutating webhook's part: add the affinity, and the gate if it is needed.
    pub fn gate(self, draft: &mut Draft, pod: &Pod) {
        draft.warnings.extend(self.warnings);
        self.modules
            .into_iter()
            .for_each(|module| require(draft, module));
        if self.wait.is_some() && !pod.spec.is_gated() {
            draft
                .editor
                .push(&["spec", "schedulingGates"], json!({"name": names::GATE}));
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

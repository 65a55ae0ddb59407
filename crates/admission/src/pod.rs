//! Gating a pod as it is created.

use berth_api::{Module, ProfileFile, names, pod::Pod};
use berth_index::{Index, pods::Destination, profiles::ProfileEdit};
use berth_mutate::{Draft, items};
use berth_reconcile::pod::release;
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
    /// Why the pod is refused, if no gate can keep it from a profile that it may not have.
    pub refusal: Option<String>,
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
    if let Some(path) = impossible_path(pod) {
        assessment.warnings.push(format!(
            "No SeccompProfile can have the path {path:?}, so the pod is not held for it. Copy the path from the profile's \
             status.localhostProfile."
        ));
    }
    let mut to = Destination::from(pod);
    // A DaemonSet chooses its nodes itself.
    if index.settings().gate && pod.spec.node().is_none() && !to.daemon {
        assessment.modules = needed_modules(pod, index);
        confine(&mut to, &assessment.modules);
    }
    for file in pod.needs() {
        assessment.add_file(&file, pod, &to, index);
    }
    assessment
}

/// A path in Berth's folder that no profile could have.
fn impossible_path(pod: &Pod) -> Option<&str> {
    let is_in_folder = |path: &str| {
        let rest = path.strip_prefix(ProfileFile::FOLDER);
        rest.is_some_and(|rest| rest.starts_with('/'))
    };
    let mut paths = pod.spec.localhost_profiles();
    paths.find(|path| is_in_folder(path) && ProfileFile::at_path(path).is_none())
}

/// The modules that the pod refers to and that only some nodes have.
fn needed_modules(pod: &Pod, index: &Index) -> Vec<Module> {
    let is_needed = |module: &Module| {
        index.catalog().policy().is_on(*module) && pod.references().any(|(of, _)| of == *module)
    };
    Module::OPTIONAL.into_iter().filter(is_needed).collect()
}

/// Narrows the destination as the pod's own affinity will be narrowed.
fn confine(to: &mut Destination, modules: &[Module]) {
    let affinity = json!({"nodeAffinity": {REQUIRED: to.placement.affinity}});
    let mut draft = Draft::new(json!({"spec": {"affinity": affinity}}));
    for module in modules {
        require(&mut draft, *module);
    }
    let narrowed = &draft.pod()["spec"]["affinity"]["nodeAffinity"][REQUIRED];
    to.placement.affinity = Deserialize::deserialize(narrowed).unwrap_or_default();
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
    /// Judges one file that the pod needs.
    fn add_file(&mut self, file: &ProfileFile, pod: &Pod, to: &Destination, index: &Index) {
        if let Some(edits) = release::is_the_nodes(index, &to.bound, file) {
            if !edits.is_empty() {
                self.warnings.push(format!(
                    "There is no {} {}, so {file} is taken to be the node's own and the pod is not held for it.",
                    file.module().kinds()[0],
                    file.stem()
                ));
            }
            self.rests_on.extend(edits);
            return;
        }
        if let Some(why) = release::over_ceiling(index, file) {
            self.refusal.get_or_insert(why);
            return;
        }
        let namespace = pod.metadata.namespace.as_deref().unwrap_or_default();
        if let Some(wait) = release::foreign(index, namespace, file) {
            if pod.spec.node().is_none() && index.settings().gate {
                self.warnings.push(wait.message.clone());
                self.wait.get_or_insert(wait.message);
            } else {
                self.refusal.get_or_insert(wait.message);
            }
            return;
        }
        if let Some(entry) = index.catalog().owner(file)
            && entry.profile.deleted.is_some()
        {
            let title = entry.title();
            self.warnings.push(format!(
                "{title} is being deleted, and goes with its last pod."
            ));
        }
        // The API server refuses a pod that has both a node and a gate.
        if let Some(node) = pod.spec.node() {
            if let Some(event) = release::missing_on_node(index, node, file) {
                self.warnings.push(event.message);
            }
        } else if index.settings().gate {
            self.wait_for(file, to, index);
        }
    }

    /// Notes why the pod has to wait for a file, or what its release rests on.
    fn wait_for(&mut self, file: &ProfileFile, to: &Destination, index: &Index) {
        match release::at_admission(index, to, file) {
            Ok(edits) => self.rests_on.extend(edits),
            Err(reason) => {
                if reason.warning {
                    self.warnings.push(reason.message.clone());
                }
                self.wait.get_or_insert(reason.message);
            }
        }
        if let Some(node) = release::unguarded_node(index, to, file) {
            self.warnings.push(format!(
                "The pod may land on {node}, which lacks the current {file}: it tolerates the taint, or the maximum hold is over."
            ));
        }
    }

    /// The mutating webhook's part: add the affinity, and the gate if it is needed.
    pub fn gate(self, draft: &mut Draft, pod: &Pod) {
        draft.warnings.extend(self.warnings);
        for module in self.modules {
            require(draft, module);
        }
        if self.wait.is_some() && !pod.spec.is_gated() {
            draft
                .editor
                .push(&["spec", "schedulingGates"], json!({"name": names::GATE}));
        }
    }

    /// The validating webhook's answer: refuse a pod that needs the gate and has none.
    pub fn verify(self, pod: &Pod) -> Verdict {
        if let Some(refusal) = self.refusal {
            return Verdict::refuse(refusal);
        }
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

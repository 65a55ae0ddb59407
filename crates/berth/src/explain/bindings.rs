//! The containers that a binding seems to be meant for and does not confine, and would not in a new pod either.

use std::collections::BTreeMap;

use berth_api::Module;
use berth_index::{Key, pods::Pod, rules::BindingRule};
use berth_mutate::{
    binding::Binding,
    confine::Selection,
    container::{Container, MODULES, Named},
};

use super::{Finding, containers, missed, sidecars, snapshot::Snapshot, some, warnings};

const OPT_IN: &str = "Take the privilege or that field out of the pod template. A ProfilePolicy replaces RuntimeDefault, \
                      and with mode: Required refuses the rest.";

/// The binding that a container gets around by what it asks for itself.
fn evaded<'a>(
    selection: &Selection<'a>,
    container: Container<'_>,
    is_sidecar: bool,
    module: Module,
) -> Option<&'a Binding> {
    let exact = selection.binding_of_image(container, module);
    let binding = exact.or_else(|| selection.binding_of_any_image(module))?;
    if selection.overruling(container, &binding.file).is_some() {
        return None;
    }
    // A binding of one image replaces whatever is named, and a binding of `*` only fills a gap.
    let keeps_its_choice = exact.is_none()
        && match container.named(module) {
            Named::Unconfined => true,
            // That binding is for the app, and is kept from its sidecars.
            Named::RuntimeDefault => !is_sidecar,
            Named::Nothing | Named::Localhost(_) => false,
        };
    (container.is_privileged() || keeps_its_choice).then_some(binding)
}

/// What `why pod` says of one container.
pub fn explain(
    subject: &str,
    selection: &Selection<'_>,
    container: Container<'_>,
    is_sidecar: bool,
    module: Module,
) -> Vec<Finding> {
    let (name, mut findings) = (container.name(), Vec::new());
    if let Some(binding) = selection.near_miss(container, module) {
        let cause = format!(
            "Container {name} does not get the profile of ProfileBinding {}, which is for exactly {} and not for {}.",
            binding.name,
            binding.spec.image,
            container.image()
        );
        let next = "Spell the image as the binding does, or use a ProfilePolicy, which matches every tag and spelling.";
        findings.push(Finding::new("warning", subject, cause, next));
    }
    if let Some(binding) = evaded(selection, container, is_sidecar, module) {
        let cause = format!(
            "Container {name} {}, so ProfileBinding {} does not confine it.",
            containers::state(container, module),
            binding.name
        );
        findings.push(Finding::new("warning", subject, cause, OPT_IN));
    }
    findings
}

/// The containers that get around each binding, by the binding's key.
pub struct Evasions(BTreeMap<String, Vec<String>>);

impl Evasions {
    pub fn find(snapshot: &Snapshot) -> Self {
        let (index, mut evasions) = (snapshot.index(), Self(BTreeMap::new()));
        for pod in index.pods().all() {
            if index.rules().bindings_in(pod.id.namespace()).count() > 0 {
                evasions.add(snapshot, pod);
            }
        }
        evasions
    }

    fn add(&mut self, snapshot: &Snapshot, pod: &Pod) {
        let Some(outline) = containers::outline(pod) else {
            return;
        };
        let selection = containers::selection_of(snapshot.index(), pod, &outline);
        for container in Container::all(&outline) {
            let is_sidecar = sidecars::is_sidecar(snapshot, pod, container);
            for module in MODULES {
                if let Some(binding) = evaded(&selection, container, is_sidecar, module) {
                    let key = format!("{}/{}", pod.id.namespace(), binding.name);
                    let (name, state) = (container.name(), containers::state(container, module));
                    let which = format!("{name} of {} {state}", pod.id.key);
                    self.0.entry(key).or_default().push(which);
                }
            }
        }
    }
}

/// What there is to say of a binding besides whether it is Ready.
pub fn concerns(snapshot: &Snapshot, rule: &BindingRule, evasions: &Evasions) -> Vec<Finding> {
    let key = &rule.id.key;
    let subject = format!("ProfileBinding {key}");
    let status = warnings::fresh_status(snapshot, &Key::Binding(key.clone()), &rule.status);
    let mut findings = warnings::findings(&subject, &status.warnings);
    findings.extend(missed::by_binding(snapshot, rule));
    if let Some(containers) = evasions.0.get(&**key) {
        let cause = format!(
            "It does not confine these containers: {}.",
            some(containers)
        );
        findings.push(Finding::new("warning", subject, cause, OPT_IN));
    }
    findings
}

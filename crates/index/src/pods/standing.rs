//! Running the admission functions over a pod that exists.

use std::collections::BTreeMap;

use berth_api::{names, pod::add_details};
use berth_mutate::{
    Draft,
    confine::{Compliance, Record, Selection, Uses},
    container::{Container, MODULES},
    sidecar::{Injection, Sidecar},
};
use serde_json::Value;

use super::{pod::Pod, rollout::Course};
use crate::{Index, Settings};

/// What the rules say of one pod.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Standing {
    /// The sidecars that select it, and what it has of each.
    pub sidecars: Vec<(String, Injection)>,
    /// The sidecars that it claims to have and has not, each with the way in which it differs.
    pub forgeries: BTreeMap<String, String>,
    /// What is in store for it in the update of each sidecar that has a strategy.
    pub courses: BTreeMap<String, Course>,
    /// The bindings that would confine a container of it, and whether it lacks their profile.
    pub bindings: Uses,
    /// The bindings that are for another version or spelling of one of its images, each with that image.
    pub near_misses: BTreeMap<String, String>,
    /// The policies that decide for a container of it, dry runs included, and how the worst such container stands.
    pub policies: BTreeMap<String, Compliance>,
    /// The resource whose device mutation it lacks.
    pub device: Option<String>,
    /// Whether a rule may be about it, and its outline or its details are too large to have been kept.
    pub unchecked: bool,
}

fn by_policy(pod: &Value, selection: &Selection<'_>) -> BTreeMap<String, Compliance> {
    let (record, mut worst) = (Record::of(pod), BTreeMap::new());
    for container in Container::all(pod) {
        for judgement in MODULES
            .into_iter()
            .flat_map(|module| selection.judge(container, module, &record))
        {
            let mut compliance = judgement.compliance;
            if container.is_ephemeral() {
                if !judgement.policy.is_required() {
                    continue;
                }
                // A new pod would have no such container, and so would not be refused.
                compliance = compliance.min(Compliance::Lacking);
            }
            let so_far = worst
                .entry(judgement.policy.name.clone())
                .or_insert(compliance);
            *so_far = compliance.max(*so_far);
        }
    }
    worst
}

impl Standing {
    /// Judges a pod.
    pub fn of(pod: &Pod, index: &Index) -> Self {
        let (rules, settings) = (index.rules(), index.settings());
        let name = pod.id.namespace();
        let Some(namespace) = rules.namespace(name) else {
            return Self::default();
        };
        if settings.is_exempt(name) || pod.is_leaving() || pod.template.mirror {
            return Self::default();
        }
        let mut sidecars: Vec<_> = rules.sidecars_in_force().collect();
        sidecars.retain(|sidecar| sidecar.selects_namespace(&namespace.labels));
        let mut bindings = Vec::new();
        if namespace.labels.contains_key(names::BINDING_LABEL) {
            bindings.extend(rules.bindings_in(name).map(AsRef::as_ref));
        }
        let policies = rules.policies_in_force();
        let has_policy = policies
            .iter()
            .any(|policy| policy.selects_namespace(&namespace.labels));
        if sidecars.is_empty() && bindings.is_empty() && !has_policy && !settings.devices.any() {
            return Self::default();
        }

        let Some(mut outline) = pod.outline(index.nodes()) else {
            return Self {
                unchecked: true,
                ..Self::default()
            };
        };
        let mut standing = Self::default();
        sidecars.retain(|sidecar| sidecar.selects(&outline));
        if let Some(details) = &pod.template.details
            && !sidecars.is_empty()
        {
            add_details(&mut outline, details);
        }
        for sidecar in sidecars {
            standing.judge_by_sidecar(sidecar, pod, &outline, settings);
        }
        let mut draft = Draft::new(outline);
        let selection = Selection::new(draft.pod(), &namespace.labels, policies, bindings);
        // Before the bindings change the draft, since a policy is about what the pod really has.
        let policies = by_policy(draft.pod(), &selection);
        let bound = selection.bind(&mut draft);
        Self {
            bindings: bound.uses,
            near_misses: bound.near_misses,
            policies,
            device: settings.devices.missed(&draft),
            ..standing
        }
    }

    fn judge_by_sidecar(
        &mut self,
        sidecar: &Sidecar,
        pod: &Pod,
        outline: &Value,
        settings: &Settings,
    ) {
        let name = &sidecar.name;
        if pod.template.details.is_none() && pod.vitals(name).is_some() {
            self.unchecked = true;
            return;
        }
        let assessment = sidecar.assess(outline);
        self.sidecars.push((name.clone(), assessment.injection));
        if let Some(update) = sidecar.spec.active_update()
            && let Some(course) = Course::of(update, &assessment, pod, outline, settings)
        {
            self.courses.insert(name.clone(), course);
        }
        if let Some(difference) = assessment.forgery {
            self.forgeries.insert(name.clone(), difference);
        }
    }

    /// Whether the pod lacks anything, be the rule Ready or not.
    pub fn lacks_something(&self) -> bool {
        let mut injections = self.sidecars.iter().map(|(_, injection)| *injection);
        self.device.is_some()
            || injections.any(|injection| injection == Injection::Missing)
            || self.bindings.values().any(|lacks| *lacks)
            || self
                .policies
                .values()
                .any(|one| *one >= Compliance::Lacking)
    }
}

//! Which rule gave a container what it names, and why it lacks what a rule has for it.

use std::fmt;

use berth_api::{Module, names, recording, selector::Labels};
use berth_index::{Identity, Index, Source, pods::Pod};
use berth_mutate::{
    binding::Binding,
    confine::{Compliance, Record, Selection},
    container::{Container, Named},
    policy::Policies,
};
use jiff::Timestamp;
use serde_json::Value;

use crate::content::is_for_recording;

/// Where what a container names came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It names nothing.
    None,
    Pod,
    Policy(String),
    Binding(String),
    Recording(String),
    /// It may be a binding, and those cannot be read.
    Unknown,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Pod => f.write_str("pod"),
            Self::Policy(name) => write!(f, "policy/{name}"),
            Self::Binding(name) => write!(f, "binding/{name}"),
            Self::Recording(name) => write!(f, "recording/{name}"),
            Self::Unknown => f.write_str("unknown"),
        }
    }
}

/// Why a container does not have a rule's profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
    Exempt,
    Static,
    /// A new pod would get the profile or be refused. The time is when the rule was created.
    Missed(Origin, Timestamp),
    /// A rule selects it, and lets it make its own choice.
    OptedOut(Origin),
    /// The binding, and the image that it is for.
    NearMiss(String, String),
    NotLabelled(String),
    DryRun(String),
    RulesUnseen,
    NoRule,
}

impl Gap {
    /// Whether some rule is about the container.
    pub fn has_rule(&self) -> bool {
        !matches!(
            self,
            Self::Exempt | Self::Static | Self::RulesUnseen | Self::NoRule
        )
    }

    /// In words, for a pod that was created at this time.
    pub fn explain(&self, pod_created: Timestamp) -> String {
        match self {
            Self::Exempt => "no rule acts in its namespace".into(),
            Self::Static => "no rule acts on a static pod".into(),
            Self::Missed(rule, created) if pod_created <= *created => format!("older than {rule}"),
            Self::Missed(rule, _) => format!("{rule} did not act on it, and would on a new pod"),
            Self::OptedOut(rule) => format!("{rule} permits that"),
            Self::NearMiss(binding, image) => format!("binding/{binding} is for exactly {image}"),
            Self::NotLabelled(binding) => format!(
                "binding/{binding} needs the namespace label {}",
                names::BINDING_LABEL
            ),
            Self::DryRun(policy) => format!("policy/{policy} is a dry run"),
            Self::RulesUnseen => "the rules cannot all be read".into(),
            Self::NoRule => "no rule selects it".into(),
        }
    }
}

/// The rules that are about one pod.
pub(crate) struct PodRules<'a> {
    index: &'a Index,
    namespace: &'a str,
    /// Why no rule acts on the pod at all, if that is so.
    out_of_reach: Option<Gap>,
    acting: Selection<'a>,
    /// The bindings that would act if the namespace had the label.
    dormant: Selection<'a>,
    record: Record,
}

impl<'a> PodRules<'a> {
    /// `no_policies` is empty. It stands in while the namespace's labels are unknown, since any selector might hold.
    pub fn of(index: &'a Index, pod: &'a Pod, outline: &Value, no_policies: &'a Policies) -> Self {
        let (rules, namespace) = (index.rules(), pod.id.namespace());
        let out_of_reach = if index.settings().is_exempt(namespace) {
            Some(Gap::Exempt)
        } else {
            pod.template.mirror.then_some(Gap::Static)
        };
        let bindings = || rules.bindings_in(namespace).map(AsRef::as_ref);
        let only_bindings = || Selection::new(outline, &Labels::new(), no_policies, bindings());
        let policies = rules.policies_in_force();
        let (acting, dormant) = match rules.namespace(namespace).map(|own| &own.labels) {
            _ if out_of_reach.is_some() => (Selection::default(), Selection::default()),
            None => (only_bindings(), Selection::default()),
            Some(labels) if labels.contains_key(names::BINDING_LABEL) => (
                Selection::new(outline, labels, policies, bindings()),
                Selection::default(),
            ),
            Some(labels) => (
                Selection::new(outline, labels, policies, []),
                only_bindings(),
            ),
        };
        Self {
            index,
            namespace,
            out_of_reach,
            acting,
            dormant,
            record: Record::of(outline),
        }
    }

    pub fn acting(&self) -> &Selection<'a> {
        &self.acting
    }

    pub fn origin(&self, container: Container<'_>, module: Module) -> Origin {
        let named = container.named(module);
        if named == Named::Nothing {
            return Origin::None;
        }
        if named == Named::Unconfined || self.out_of_reach.is_some() {
            return Origin::Pod;
        }
        if let Some(recording) = recording_of(container, module) {
            return Origin::Recording(recording.into());
        }
        if let Some(gift) = self.record.gift(container, module) {
            return Origin::Policy(gift.policy.clone());
        }
        if let Some(binding) = self.acting.binding_behind(container, module) {
            return Origin::Binding(binding.name.clone());
        }
        // The request that adds an ephemeral container can leave no record.
        if container.is_ephemeral()
            && let Some(policy) = self.acting.policy_for(container, module)
            && policy.profile() == named
        {
            return Origin::Policy(policy.name.clone());
        }
        if named.file(module).is_some() && !self.index.watches().is_known(Source::Bindings) {
            return Origin::Unknown;
        }
        Origin::Pod
    }

    /// `None` if the container has what the rules want for it.
    pub fn gap(&self, container: Container<'_>, module: Module) -> Option<Gap> {
        if self.out_of_reach.is_some() {
            return self.out_of_reach.clone();
        }
        if self.index.rules().namespace(self.namespace).is_none() {
            return Some(Gap::RulesUnseen);
        }
        let judgements = self.acting.judge(container, module, &self.record);
        let of_policy = judgements.last().filter(|last| !last.policy.spec.dry_run);
        let binding = self.binding_for(container, module);

        if let Some(binding) = binding
            && would_bind(binding, container)
        {
            let key = format!("{}/{}", self.namespace, binding.name);
            let rule = self.index.rules().bindings().get(key.as_str());
            let name = Origin::Binding(binding.name.clone());
            return Some(missed(name, rule.map(|rule| &rule.id)));
        }
        if let Some(judgement) = of_policy
            && judgement.compliance >= Compliance::Lacking
        {
            let name = &judgement.policy.name;
            let rule = self.index.rules().policies().get(name.as_str());
            let id = rule.map(|rule| &rule.rule.id);
            return Some(missed(Origin::Policy(name.clone()), id));
        }
        if binding.is_some_and(|binding| container.runs_under(&binding.file)) {
            return None;
        }
        if let Some(near) = self.acting.near_miss(container, module) {
            return Some(Gap::NearMiss(near.name.clone(), near.spec.image.clone()));
        }
        if let Some(judgement) = of_policy {
            let name = Origin::Policy(judgement.policy.name.clone());
            return (judgement.compliance == Compliance::OptedOut).then_some(Gap::OptedOut(name));
        }
        if let Some(binding) = binding {
            return Some(Gap::OptedOut(Origin::Binding(binding.name.clone())));
        }
        if let Some(dry_run) = judgements.first() {
            return Some(Gap::DryRun(dry_run.policy.name.clone()));
        }
        if let Some(binding) = strongest_binding(&self.dormant, container, module) {
            return Some(Gap::NotLabelled(binding.name.clone()));
        }
        let watches = self.index.watches();
        if watches.is_known(Source::Policies) && watches.is_known(Source::Bindings) {
            Some(Gap::NoRule)
        } else {
            Some(Gap::RulesUnseen)
        }
    }

    /// The binding that is for the container, unless a policy overrules it.
    fn binding_for(&self, container: Container<'_>, module: Module) -> Option<&'a Binding> {
        let binding = strongest_binding(&self.acting, container, module);
        binding.filter(|binding| self.acting.overruling(container, &binding.file).is_none())
    }
}

/// The recording under whose profile the container runs.
pub(crate) fn recording_of(container: Container<'_>, module: Module) -> Option<&str> {
    let file = container.named(module).file(module)?;
    if !is_for_recording(&file) {
        return None;
    }
    let key = recording::annotation(module, container.name());
    container.pod["metadata"]["annotations"][&key].as_str()
}

fn strongest_binding<'a>(
    selection: &Selection<'a>,
    container: Container<'_>,
    module: Module,
) -> Option<&'a Binding> {
    let exact = selection.binding_of_image(container, module);
    exact.or_else(|| selection.binding_of_any_image(module))
}

/// Whether the binding would confine the same container in a new pod, and does not confine this one.
fn would_bind(binding: &Binding, container: Container<'_>) -> bool {
    let named = container.named(binding.module());
    if container.is_privileged() || named.is(&binding.file) {
        return false;
    }
    named == Named::Nothing || !binding.is_for_any_image()
}

fn missed(rule: Origin, id: Option<&Identity>) -> Gap {
    Gap::Missed(rule, id.map(|id| id.created).unwrap_or_default())
}

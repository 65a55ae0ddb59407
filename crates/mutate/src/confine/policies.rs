//! Applying policies, and judging the pods that exist by them.

use berth_api::Module;
use serde_json::Value;

use super::{record::Record, selection::Selection};
use crate::{
    Draft, Refusal,
    container::{self, Container, MODULES, Named},
    draft::{LISTS, Slot},
    policy::Policy,
};

/// How a container stands with the policy that decides for it, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compliance {
    /// It runs under the policy's profile, or an allowed one.
    Current,
    /// It is privileged or has another profile, which a `Default` policy permits.
    OptedOut,
    /// It would be given the profile.
    Lacking,
    /// A `Required` policy would refuse it.
    Forbidden,
}

/// What one policy says of one container.
#[derive(Clone, Copy, Debug)]
pub struct Judgement<'a> {
    /// The policy.
    pub policy: &'a Policy,
    /// What it says.
    pub compliance: Compliance,
}

impl<'a> Selection<'a> {
    /// What the policy that acts says of a container. Before that comes each dry run that would beat it.
    pub fn judge(
        &self,
        container: Container<'_>,
        module: Module,
        record: &Record,
    ) -> Vec<Judgement<'a>> {
        let mut judgements = Vec::new();
        for policy in self.policies_for(container, module) {
            let compliance = self.compliance(policy, container, record);
            judgements.push(Judgement { policy, compliance });
            if !policy.spec.dry_run {
                break;
            }
        }
        judgements
    }

    fn compliance(&self, policy: &Policy, container: Container<'_>, record: &Record) -> Compliance {
        let (module, named) = (policy.module(), container.named(policy.module()));
        let other_choice = if policy.is_required() {
            Compliance::Forbidden
        } else {
            Compliance::OptedOut
        };
        if container.is_privileged() {
            return other_choice;
        }
        if policy.admits(&named) {
            return Compliance::Current;
        }
        // A binding of the image overwrites the container's own choice, so that is no reason to refuse it.
        let is_bound = self.binding_of_image(container, module).is_some()
            || self.binding_behind(container, module).is_some();
        let is_replaceable = match named {
            Named::Nothing | Named::RuntimeDefault => true,
            _ if is_bound => policy.is_required(),
            _ => record.gift(container, module).is_some(),
        };
        if is_replaceable {
            Compliance::Lacking
        } else {
            other_choice
        }
    }

    /// Applies the policies to a new pod, which the bindings have been applied to.
    pub fn confine(&self, draft: &mut Draft) -> Result<(), Refusal> {
        let mut record = Record::of(draft.pod());
        let given = self.confine_slots(draft, draft.slots(&LISTS), &record)?;
        for (name, policy) in &given {
            record.add(name, policy);
            if let Some(file) = &policy.file {
                container::mark_as_given(draft, file);
            }
        }
        if !given.is_empty() {
            record.write(draft);
        }
        Ok(())
    }

    /// Applies them to the ephemeral containers that `old` lacks. That request can change no annotation.
    pub fn confine_ephemeral(&self, draft: &mut Draft, old: &Value) -> Result<(), Refusal> {
        let slots = draft.new_ephemeral_slots(old);
        self.confine_slots(draft, slots, &Record::default())?;
        Ok(())
    }

    /// Gives the containers that were changed, each with its policy.
    fn confine_slots(
        &self,
        draft: &mut Draft,
        slots: Vec<Slot>,
        record: &Record,
    ) -> Result<Vec<(String, &'a Policy)>, Refusal> {
        let mut given = Vec::new();
        for slot in slots {
            for module in MODULES {
                for Judgement { policy, compliance } in
                    self.judge(Container::at(draft, &slot), module, record)
                {
                    let container = Container::at(draft, &slot);
                    if let Some(warning) = warning(policy, container, compliance) {
                        draft.warnings.push(warning);
                    } else if compliance == Compliance::Forbidden {
                        return Err(refusal(policy, container));
                    } else if compliance == Compliance::Lacking {
                        container::give(draft, &slot, module, &policy.profile());
                        given.push((slot.name.clone(), policy));
                    }
                }
            }
        }
        Ok(given)
    }
}

/// What the client is told where a policy does not act.
fn warning(policy: &Policy, container: Container<'_>, compliance: Compliance) -> Option<String> {
    let (name, own) = (container.name(), &policy.name);
    let is_unconfined =
        container.is_privileged() || container.named(policy.module()) == Named::Unconfined;
    match (compliance, policy.spec.dry_run) {
        (Compliance::Lacking, true) => Some(format!(
            "Dry run: ProfilePolicy {own} would give {} to container {name}.",
            policy.profile()
        )),
        (Compliance::Forbidden, true) => Some(format!(
            "Dry run: the pod would be refused, because {}.",
            refusal(policy, container)
        )),
        (Compliance::OptedOut, false) if is_unconfined => Some(format!(
            "Container {name} {}, so ProfilePolicy {own} does not confine it.",
            fault(container, policy.module())
        )),
        _ => None,
    }
}

fn fault(container: Container<'_>, module: Module) -> String {
    if container.is_privileged() {
        return "is privileged".into();
    }
    let (field, named) = (container::field(module), container.named(module));
    format!("has {named} as its {field}")
}

/// Names the policy, and what it would admit.
fn refusal(policy: &Policy, container: Container<'_>) -> Refusal {
    let fix = if container.is_privileged() {
        "The runtime would ignore its profile. Remove securityContext.privileged".into()
    } else {
        let field = container::field(policy.module());
        format!(
            "Name what it admits, or remove securityContext.{field} from the container and the pod"
        )
    };
    format!("{}. {fix}", breach(policy, container))
}

/// How a container is outside a `Required` policy.
pub(super) fn breach(policy: &Policy, container: Container<'_>) -> String {
    format!(
        "ProfilePolicy {} admits only {}, and container {} {}",
        policy.name,
        policy.admitted(),
        container.name(),
        fault(container, policy.module())
    )
}

//! Which policy gave each container of a pod its profile, and where a policy or a binding does not confine one.

use berth_api::Module;
use berth_index::pods::Pod;
use berth_mutate::{
    confine::{Compliance, Judgement, Record},
    container::{Container, MODULES, Named},
    policy::Policy,
};

use crate::explain::{Finding, bindings, containers, sidecars, snapshot::Snapshot};

/// One container of a pod, and one module.
struct Case<'a> {
    snapshot: &'a Snapshot,
    pod: &'a Pod,
    record: &'a Record,
    container: Container<'a>,
    module: Module,
}

pub(super) fn explain(snapshot: &Snapshot, pod: &Pod) -> Vec<Finding> {
    let Some(outline) = containers::outline(pod) else {
        return Vec::new();
    };
    let selection = containers::selection_of(snapshot.index(), pod, &outline);
    let (record, mut findings) = (&Record::of(&outline), Vec::new());
    for container in Container::all(&outline) {
        let is_sidecar = sidecars::is_sidecar(snapshot, pod, container);
        for module in MODULES {
            let case = Case {
                snapshot,
                pod,
                record,
                container,
                module,
            };
            let judgements = selection.judge(container, module, record);
            if judgements.iter().all(|one| one.policy.spec.dry_run) {
                findings.extend(case.without_a_policy());
            }
            findings.extend(judgements.into_iter().filter_map(|one| case.under(one)));
            let subject = case.subject();
            findings.extend(bindings::explain(
                &subject, &selection, container, is_sidecar, module,
            ));
        }
    }
    findings
}

impl Case<'_> {
    fn subject(&self) -> String {
        format!("Pod {}", self.pod.id.key)
    }

    /// A sentence that starts with what the container runs under, and goes on with `rest`.
    fn say(&self, level: &'static str, rest: &str, next: &str) -> Finding {
        let state = containers::state(self.container, self.module);
        let cause = format!("Container {} {state}{rest}", self.container.name());
        Finding::new(level, self.subject(), cause, next)
    }

    /// The policy that the pod's annotation says gave the profile.
    fn giver(&self) -> Option<&str> {
        if self.container.is_privileged() {
            return None;
        }
        Some(&self.record.gift(self.container, self.module)?.policy)
    }

    /// No policy that the snapshot has acts on the container.
    fn without_a_policy(&self) -> Option<Finding> {
        if let Some(giver) = self.giver() {
            let rest = format!(", which the pod's annotation says is from ProfilePolicy {giver}.");
            return Some(self.say("note", &rest, ""));
        }
        // Someone who cannot see the rules at least learns what the container has.
        let is_named = self.container.named(self.module) != Named::Nothing;
        let is_of_interest = self.module == Module::Seccomp || is_named;
        (!self.snapshot.gaps.knows_rules() && is_of_interest).then(|| self.say("note", ".", ""))
    }

    fn under(&self, judgement: Judgement<'_>) -> Option<Finding> {
        let Judgement { policy, compliance } = judgement;
        if self.container.is_ephemeral() && compliance != Compliance::Current {
            return self.debugger_outside(policy);
        }
        if policy.spec.dry_run {
            return self.under_dry_run(policy, compliance);
        }
        Some(match compliance {
            Compliance::Current => self.current(policy),
            Compliance::OptedOut => self.opted_out(policy),
            Compliance::Lacking => self.lacking(policy),
            Compliance::Forbidden => self.forbidden(policy),
        })
    }

    /// A new pod would have no ephemeral container, so it is neither given a profile nor refused for one.
    fn debugger_outside(&self, policy: &Policy) -> Option<Finding> {
        if !policy.refuses() {
            return None;
        }
        let rest = format!(
            ", and ProfilePolicy {} admits only {}.",
            policy.name,
            policy.admitted()
        );
        let next = "An ephemeral container cannot be removed, so create the pod again.";
        Some(self.say("warning", &rest, next))
    }

    fn under_dry_run(&self, policy: &Policy, compliance: Compliance) -> Option<Finding> {
        let outcome = match compliance {
            Compliance::Current | Compliance::OptedOut => return None,
            Compliance::Lacking => format!("give it {}", policy.profile()),
            Compliance::Forbidden => "refuse the pod".into(),
        };
        let rest = format!(
            ". ProfilePolicy {} is a dry run, and would {outcome}.",
            policy.name
        );
        Some(self.say("note", &rest, ""))
    }

    fn current(&self, policy: &Policy) -> Finding {
        let name = &policy.name;
        if self.giver() == Some(name) {
            self.say("ok", &format!(", from ProfilePolicy {name}."), "")
        } else {
            self.say("ok", &format!(", as ProfilePolicy {name} wants."), "")
        }
    }

    fn opted_out(&self, policy: &Policy) -> Finding {
        let rest = format!(", and so has opted out of ProfilePolicy {}.", policy.name);
        if self.container.is_privileged() {
            let next =
                "Take securityContext.privileged out of the pod template, if it can do without.";
            self.say("warning", &rest, next)
        } else if self.container.named(self.module) == Named::Unconfined {
            let next = "Take that field out of the pod template, and create the pod again.";
            self.say("warning", &rest, next)
        } else {
            self.say("note", &rest, "")
        }
    }

    fn lacking(&self, policy: &Policy) -> Finding {
        let rule = self.snapshot.index().rules().policies().get(&*policy.name);
        let is_older = rule.is_some_and(|rule| self.pod.id.created <= rule.rule.id.created);
        let why = if is_older {
            "The pod is older than the policy."
        } else {
            "The policy, a label or an image has changed since the pod was created, or no controller ran then."
        };
        let rest = format!(
            ", and would get {} from ProfilePolicy {}. {why}",
            policy.profile(),
            policy.name
        );
        self.say("warning", &rest, "")
    }

    fn forbidden(&self, policy: &Policy) -> Finding {
        let rest = format!(
            ", and ProfilePolicy {} admits only {}, so a replacement would be refused.",
            policy.name,
            policy.admitted()
        );
        self.say(
            "error",
            &rest,
            "Change the pod template before this pod goes.",
        )
    }
}

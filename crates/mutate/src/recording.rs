//! Putting containers under the profile by which they are recorded.

use berth_api::{
    Kind,
    recording::{Method, RecordingSpec, annotation},
};
use serde_json::{Value, json};

use crate::{Draft, binding::Binding, draft::LISTS, text};

/// A `ProfileRecording` that has been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Recording {
    /// What it says.
    pub spec: RecordingSpec,
    /// How it is done.
    pub method: Method,
    /// Gives the method's profile to a container, and has the recording's name.
    binding: Binding,
}

impl Recording {
    /// Checks a spec. The error names the field and the fix.
    pub fn new(name: &str, spec: &Value) -> Result<Self, String> {
        let spec: RecordingSpec = crate::decode(spec, "spec")?;
        spec.pod_selector.check("spec.podSelector")?;
        if name.len() > 63 || name.contains('.') {
            return Err(
                "metadata.name: it goes into labels, so use at most 63 characters and no dot"
                    .into(),
            );
        }
        let method = match Kind::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(&spec.kind))
        {
            Some(Kind::Seccomp) if spec.recorder.eq_ignore_ascii_case("bpf") => Method::Bpf,
            Some(Kind::Seccomp) => Method::Logs,
            Some(Kind::AppArmor) => Method::AppArmor,
            Some(Kind::Selinux) => Method::Selinux,
            _ => {
                return Err(
                    "spec.kind: use SeccompProfile, AppArmorProfile or SelinuxProfile".into(),
                );
            }
        };
        let binding = json!({"profileRef": {"kind": method.kind().name(), "name": method.profile()}, "image": "*"});
        Ok(Self {
            spec,
            method,
            binding: Binding::new(name, &binding)?,
        })
    }

    /// Whether all replicas make one profile.
    pub fn merges(&self) -> bool {
        self.spec.merge_strategy.eq_ignore_ascii_case("containers")
    }

    /// Changes the containers that it selects. One that is marked already is left alone, so the first recording wins,
    /// and a binding that comes later keeps the last word.
    pub fn apply(&self, draft: &mut Draft) {
        if draft.pod()["spec"]["os"]["name"] == "windows"
            || !self.spec.pod_selector.picks(|key| draft.label(key))
        {
            return;
        }
        let (name, module) = (&self.binding.name, self.method.kind().module());
        for slot in draft.slots(&LISTS) {
            let (key, context) = (
                annotation(module, &slot.name),
                &draft.container(&slot)["securityContext"],
            );
            let chosen =
                self.spec.containers.is_empty() || self.spec.containers.contains(&slot.name);
            if !chosen || draft.annotation(&key).is_some() {
                continue;
            }
            if context["privileged"] == true {
                draft.warnings.push(format!(
                    "Container {} is privileged, so {name} cannot record it.",
                    slot.name
                ));
                continue;
            }
            let contexts = [context, &draft.pod()["spec"]["securityContext"]];
            if contexts
                .iter()
                .any(|context| !text(&context[self.binding.field()]["type"]).is_empty())
            {
                let field = self.binding.field();
                draft.warnings.push(format!(
                    "Container {} runs without its {field} while {name} records it.",
                    slot.name
                ));
            }
            draft.annotate(&key, name);
            self.binding.set_on(draft, &slot);
            if self.method.kind() != Kind::Seccomp {
                self.binding.mark(draft);
            }
        }
    }
}

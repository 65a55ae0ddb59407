//! Giving profiles to containers by their image and their pod's labels.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use berth_api::{
    Digest, ProfileFile,
    binding::{ProfileBindingSpec, ProfileKind},
    names,
    pod::{APPARMOR_ANNOTATION, CONTAINER_ANNOTATION, POD_ANNOTATION},
    selector::Selector,
};
use serde_json::{Value, json};

use crate::{
    Draft,
    draft::{LISTS, Slot},
    items, text,
};

const KINDS: [ProfileKind; 3] = [
    ProfileKind::SeccompProfile,
    ProfileKind::AppArmorProfile,
    ProfileKind::SelinuxProfile,
];
const ANY_IMAGE: &str = "*";

/// A `ProfileBinding` that has been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    /// Its name within its namespace.
    pub name: String,
    /// What it says.
    pub spec: ProfileBindingSpec,
    /// A digest of that.
    pub version: Digest,
    /// The profile.
    pub file: ProfileFile,
}

/// The bindings that decide something in a pod, and for each whether the pod had to be changed.
pub type Uses = BTreeMap<String, bool>;

impl Binding {
    /// Checks a spec. The error names the field and the fix.
    pub fn new(name: &str, spec: &Value) -> Result<Self, String> {
        let spec: ProfileBindingSpec = crate::rules::decode(spec, "spec")?;
        spec.pod_selector
            .iter()
            .try_for_each(|selector| selector.check("spec.podSelector"))?;
        let profile = &spec.profile_ref.name;
        let file = ProfileFile::of(spec.profile_ref.kind.module(), profile).ok_or_else(|| {
            format!("spec.profileRef.name: no profile can be called {profile:?}; correct it")
        })?;
        Ok(Self {
            name: name.into(),
            version: Digest::of([json!(spec).to_string()]),
            spec,
            file,
        })
    }

    /// Gives the profile to every container, for a canary.
    pub fn force(&self, draft: &mut Draft) {
        for slot in draft.slots(&LISTS) {
            self.set_on(draft, &slot);
        }
    }

    fn tests(&self) -> usize {
        self.spec.pod_selector.as_ref().map_or(0, Selector::tests)
    }

    pub(crate) fn field(&self) -> &'static str {
        match self.spec.profile_ref.kind {
            ProfileKind::SeccompProfile => "seccompProfile",
            ProfileKind::AppArmorProfile => "appArmorProfile",
            ProfileKind::SelinuxProfile => "seLinuxOptions",
        }
    }

    /// The field's value once it names the profile. SELinux options keep their level, which separates pods.
    fn value(&self, before: &Value) -> Value {
        if self.spec.profile_ref.kind != ProfileKind::SelinuxProfile {
            return json!({"type": "Localhost", "localhostProfile": self.file.to_string()});
        }
        let mut options = before.as_object().cloned().unwrap_or_default();
        options.insert("type".into(), self.file.to_string().into());
        options.into()
    }

    /// The API server refuses a pod whose old-style annotation disagrees with its field.
    fn follow_in(&self, draft: &mut Draft, annotation: &str) {
        if draft.annotation(annotation).is_some() {
            draft.annotate(annotation, &format!("localhost/{}", self.file));
        }
    }

    /// A name that no profile has would be taken for the node's own policy, and the pod would not wait.
    pub(crate) fn mark(&self, draft: &mut Draft) {
        let own = self.file.resolved_name();
        let earlier = draft
            .annotation(names::BOUND_ANNOTATION)
            .unwrap_or_default()
            .split(',');
        let all: BTreeSet<&str> = earlier
            .filter(|name| !name.is_empty())
            .chain([own.as_str()])
            .collect();
        draft.annotate(names::BOUND_ANNOTATION, &Vec::from_iter(all).join(","));
    }

    /// Makes this the pod's default, unless it has another. Says whether it is.
    fn set_default(&self, draft: &mut Draft) -> bool {
        let path = ["spec", "securityContext", self.field()];
        let before = draft.editor.get(&path);
        let (value, unset) = (self.value(before), text(&before["type"]).is_empty());
        if unset {
            draft.editor.set(&path, value.clone());
            if self.spec.profile_ref.kind == ProfileKind::SeccompProfile {
                self.follow_in(draft, POD_ANNOTATION);
            }
        }
        *draft.editor.get(&path) == value
    }

    pub(crate) fn set_on(&self, draft: &mut Draft, slot: &Slot) {
        let context = &draft.container(slot)["securityContext"];
        let privileged = context["privileged"] == true;
        let own = Some(&context[self.field()]).filter(|own| own.is_object());
        let value =
            self.value(own.unwrap_or(&draft.pod()["spec"]["securityContext"][self.field()]));
        draft
            .editor
            .set(&slot.path(&["securityContext", self.field()]), value);
        match self.spec.profile_ref.kind {
            ProfileKind::SeccompProfile => {
                self.follow_in(draft, &format!("{CONTAINER_ANNOTATION}{}", slot.name));
            }
            ProfileKind::AppArmorProfile => {
                self.follow_in(draft, &format!("{APPARMOR_ANNOTATION}{}", slot.name));
            }
            ProfileKind::SelinuxProfile => {}
        }
        if privileged {
            draft.warnings.push(format!(
                "Container {} is privileged, so the runtime may ignore the profile from ProfileBinding {}.",
                slot.name, self.name
            ));
        }
    }
}

/// The bindings that select the pod, the most specific first. Age plays no part.
fn ranked<'a>(draft: &Draft, bindings: impl IntoIterator<Item = &'a Binding>) -> Vec<&'a Binding> {
    // The API server refuses all three fields on a Windows pod.
    if draft.pod()["spec"]["os"]["name"] == "windows" {
        return Vec::new();
    }
    let selects = |binding: &&Binding| {
        binding
            .spec
            .pod_selector
            .iter()
            .all(|by| by.picks(|key| draft.label(key)))
    };
    let mut ranked: Vec<&Binding> = bindings.into_iter().filter(selects).collect();
    ranked.sort_by_key(|binding| (Reverse(binding.tests()), &binding.name));
    ranked
}

fn winner<'a>(
    ranked: &[&'a Binding],
    kind: ProfileKind,
    image: &str,
    warnings: &mut Vec<String>,
) -> Option<&'a Binding> {
    let mut fitting = ranked
        .iter()
        .filter(|one| one.spec.profile_ref.kind == kind && one.spec.image == image);
    let first = *fitting.next()?;
    if let Some(rival) =
        fitting.find(|rival| rival.tests() == first.tests() && rival.file != first.file)
    {
        warnings.push(format!(
            "The ProfileBindings {0} and {1} are equally specific, and {0} wins by its name. Narrow one of them.",
            first.name, rival.name
        ));
    }
    Some(first)
}

/// Applies the bindings of the pod's namespace.
pub fn bind<'a>(draft: &mut Draft, bindings: impl IntoIterator<Item = &'a Binding>) -> Uses {
    let (ranked, slots) = (ranked(draft, bindings), draft.slots(&LISTS));
    let mut uses = Uses::new();
    for kind in KINDS {
        let mut note = |draft: &mut Draft, binding: &Binding, before: usize| {
            let changed = draft.editor.operations().len() > before;
            *uses.entry(binding.name.clone()).or_default() |= changed;
            if changed && kind != ProfileKind::SeccompProfile {
                binding.mark(draft);
            }
        };
        let before = draft.editor.operations().len();
        if let Some(binding) = winner(&ranked, kind, ANY_IMAGE, &mut draft.warnings)
            && binding.set_default(draft)
        {
            note(draft, binding, before);
        }
        for slot in &slots {
            let (image, before) = (
                text(&draft.container(slot)["image"]).to_owned(),
                draft.editor.operations().len(),
            );
            if let Some(binding) = winner(&ranked, kind, &image, &mut draft.warnings) {
                binding.set_on(draft, slot);
                note(draft, binding, before);
            }
        }
    }
    uses
}

/// Applies them to the ephemeral containers that `old` lacks. Nothing else in a running pod can change, so a default
/// that the pod is too old to have goes on the container.
pub fn bind_ephemeral<'a>(
    draft: &mut Draft,
    old: &Value,
    bindings: impl IntoIterator<Item = &'a Binding>,
) {
    let ranked = ranked(draft, bindings);
    let is_new = |slot: &Slot| {
        !items(&old["spec"][slot.list])
            .iter()
            .any(|earlier| earlier["name"] == *slot.name)
    };
    for slot in draft
        .slots(&["ephemeralContainers"])
        .into_iter()
        .filter(is_new)
    {
        for kind in KINDS {
            let image = text(&draft.container(&slot)["image"]).to_owned();
            let exact = winner(&ranked, kind, &image, &mut draft.warnings);
            let default = winner(&ranked, kind, ANY_IMAGE, &mut draft.warnings).filter(|binding| {
                let holders = [draft.container(&slot), &draft.pod()["spec"]];
                holders.iter().all(|holder| {
                    text(&holder["securityContext"][binding.field()]["type"]).is_empty()
                })
            });
            if let Some(binding) = exact.or(default) {
                binding.set_on(draft, &slot);
            }
        }
    }
}

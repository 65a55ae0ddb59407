//! Which profile a container runs under, and giving it another.

use std::{collections::BTreeSet, fmt};

use berth_api::{
    Module, ProfileFile, names,
    pod::{APPARMOR_ANNOTATION, CONTAINER_ANNOTATION, POD_ANNOTATION},
};
use serde_json::{Value, json};

use crate::{
    Draft,
    draft::{EPHEMERAL, LISTS, Slot},
    items, text,
};

/// The modules, each of which is decided by itself.
pub const MODULES: [Module; 3] = [Module::Seccomp, Module::AppArmor, Module::Selinux];
/// The SELinux type that runtimes give a container.
const USUAL_TYPE: &str = "container_t";
/// The SELinux types that confine nothing.
const UNCONFINED_TYPES: [&str; 2] = ["spc_t", "unconfined_t"];

/// What a container asks of one module, by its own field or else by its pod's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Named {
    /// It leaves that to the kubelet and the runtime.
    Nothing,
    /// The runtime's own profile.
    RuntimeDefault,
    /// No profile.
    Unconfined,
    /// A profile on the node, as the pod spells it.
    Localhost(String),
}

impl Named {
    /// The same for one of Berth's profiles.
    pub fn of_file(file: &ProfileFile) -> Self {
        Self::Localhost(file.to_string())
    }

    /// The file that is meant, if one of Berth's profiles could have it.
    pub fn file(&self, module: Module) -> Option<ProfileFile> {
        match self {
            Self::Localhost(name) => ProfileFile::referred_to(module, name),
            _ => None,
        }
    }

    /// Whether it means this file, in any spelling.
    pub fn is(&self, file: &ProfileFile) -> bool {
        self.file(file.module()).as_ref() == Some(file)
    }

    fn in_field(module: Module, value: &Value) -> Self {
        match (module, text(&value["type"])) {
            (_, "") => Self::Nothing,
            (Module::Selinux, USUAL_TYPE) => Self::RuntimeDefault,
            (Module::Selinux, type_) if UNCONFINED_TYPES.contains(&type_) => Self::Unconfined,
            (Module::Selinux, type_) => Self::Localhost(type_.into()),
            (_, "RuntimeDefault") => Self::RuntimeDefault,
            (_, "Localhost") => Self::Localhost(text(&value["localhostProfile"]).into()),
            _ => Self::Unconfined,
        }
    }

    fn in_annotation(value: &str) -> Self {
        match value.strip_prefix("localhost/") {
            Some(name) => Self::Localhost(name.into()),
            None if value == "unconfined" => Self::Unconfined,
            None => Self::RuntimeDefault,
        }
    }

    /// The field's value once it names this. SELinux options keep their level, which separates pods.
    fn as_field(&self, module: Module, before: &Value) -> Value {
        if module == Module::Selinux {
            let mut options = before.as_object().cloned().unwrap_or_default();
            let type_ = match self {
                Self::RuntimeDefault => USUAL_TYPE.into(),
                other => other.to_string(),
            };
            options.insert("type".into(), type_.into());
            return options.into();
        }
        match self {
            Self::Localhost(name) => json!({"type": "Localhost", "localhostProfile": name}),
            other => json!({"type": other.to_string()}),
        }
    }

    fn as_annotation(&self) -> String {
        match self {
            Self::Localhost(name) => format!("localhost/{name}"),
            Self::Unconfined => "unconfined".into(),
            Self::Nothing | Self::RuntimeDefault => "runtime/default".into(),
        }
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Nothing => "nothing",
            Self::RuntimeDefault => "RuntimeDefault",
            Self::Unconfined => "Unconfined",
            Self::Localhost(name) => name,
        })
    }
}

/// The field of a security context that names a module's profile.
pub fn field(module: Module) -> &'static str {
    match module {
        Module::Seccomp => "seccompProfile",
        Module::AppArmor => "appArmorProfile",
        Module::Selinux => "seLinuxOptions",
    }
}

/// A container in its pod.
#[derive(Clone, Copy)]
pub struct Container<'a> {
    /// The whole pod, or its outline.
    pub pod: &'a Value,
    /// The list that it is in: `initContainers`, `containers` or `ephemeralContainers`.
    pub list: &'static str,
    /// Its item in that list.
    pub spec: &'a Value,
}

impl<'a> Container<'a> {
    /// The init containers of a pod, its own, and its ephemeral ones.
    pub fn all(pod: &'a Value) -> impl Iterator<Item = Self> {
        LISTS.into_iter().chain([EPHEMERAL]).flat_map(move |list| {
            let specs = items(&pod["spec"][list]).iter();
            specs.map(move |spec| Self { pod, list, spec })
        })
    }

    pub(crate) fn at(draft: &'a Draft, slot: &Slot) -> Self {
        Self {
            pod: draft.pod(),
            list: slot.list,
            spec: draft.container(slot),
        }
    }

    /// Its name, which no other container of the pod has.
    pub fn name(&self) -> &'a str {
        text(&self.spec["name"])
    }

    /// Its image, as it is written.
    pub fn image(&self) -> &'a str {
        text(&self.spec["image"])
    }

    /// Whether it was added to the running pod.
    pub fn is_ephemeral(&self) -> bool {
        self.list == EPHEMERAL
    }

    /// Whether the runtime ignores what it names.
    pub fn is_privileged(&self) -> bool {
        self.spec["securityContext"]["privileged"] == true
    }

    /// Whether the runtime loads its seccomp filter early, and has more calls to make under it.
    pub fn may_gain_privileges(&self) -> bool {
        self.spec["securityContext"]["allowPrivilegeEscalation"] != false
    }

    /// What the kubelet passes to the runtime. The annotations for seccomp count for nothing since Kubernetes 1.27.
    pub fn named(&self, module: Module) -> Named {
        let own = &self.spec["securityContext"][field(module)];
        if own.is_object() {
            return Named::in_field(module, own);
        }
        if module == Module::AppArmor {
            let key = format!("{APPARMOR_ANNOTATION}{}", self.name());
            if let Some(value) = self.pod["metadata"]["annotations"][&key].as_str() {
                return Named::in_annotation(value);
            }
        }
        Named::in_field(module, &self.pod["spec"]["securityContext"][field(module)])
    }

    /// Whether this file really confines it.
    pub fn runs_under(&self, file: &ProfileFile) -> bool {
        !self.is_privileged() && self.named(file.module()).is(file)
    }
}

/// Sets a container's own field.
pub(crate) fn give(draft: &mut Draft, slot: &Slot, module: Module, profile: &Named) {
    let own = &draft.container(slot)["securityContext"][field(module)];
    let before = if own.is_object() {
        own
    } else {
        &draft.pod()["spec"]["securityContext"][field(module)]
    };
    let value = profile.as_field(module, before);
    let path = slot.path(&["securityContext", field(module)]);
    draft.editor.set(&path, value);
    let prefix = match module {
        Module::Seccomp => CONTAINER_ANNOTATION,
        Module::AppArmor => APPARMOR_ANNOTATION,
        Module::Selinux => return,
    };
    follow_in(draft, &format!("{prefix}{}", slot.name), profile);
}

/// Sets the pod's own field, unless that names something.
pub(crate) fn give_as_default(draft: &mut Draft, file: &ProfileFile) {
    let (module, profile) = (file.module(), Named::of_file(file));
    let path = ["spec", "securityContext", field(module)];
    let before = draft.editor.get(&path);
    if Named::in_field(module, before) != Named::Nothing {
        return;
    }
    draft.editor.set(&path, profile.as_field(module, before));
    if module == Module::Seccomp {
        follow_in(draft, POD_ANNOTATION, &profile);
    }
}

/// The API server refuses a pod whose old-style annotation disagrees with its field.
fn follow_in(draft: &mut Draft, annotation: &str, profile: &Named) {
    if draft.annotation(annotation).is_some() {
        draft.annotate(annotation, &profile.as_annotation());
    }
}

/// Notes that a rule gave this file. An AppArmor or SELinux name that no profile has would otherwise be taken for the
/// node's own, and the pod would not wait.
pub(crate) fn mark_as_given(draft: &mut Draft, file: &ProfileFile) {
    if file.module() == Module::Seccomp {
        return;
    }
    let own = file.resolved_name();
    let earlier = draft.annotation(names::BOUND_ANNOTATION);
    let mut all: BTreeSet<&str> = earlier.unwrap_or_default().split(',').collect();
    all.remove("");
    all.insert(&own);
    draft.annotate(names::BOUND_ANNOTATION, &Vec::from_iter(all).join(","));
}

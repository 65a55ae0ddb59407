//! Checked `ProfilePolicy`s. What they do to a pod is in [`crate::confine`].

use std::{cmp::Reverse, sync::Arc};

use berth_api::{
    Digest, Module, ProfileFile,
    policy::{Mode, ProfilePolicySpec},
    selector::{Labels, Selector},
};
use serde_json::{Value, json};

use crate::{
    container::Named,
    image::{Pattern, Spelt},
    reach::Reach,
};

/// A `ProfilePolicy` that has been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// Its name.
    pub name: String,
    /// What it says.
    pub spec: ProfilePolicySpec,
    /// A digest of that.
    pub version: Digest,
    /// The profile that it gives; `None` for the runtime's default.
    pub file: Option<ProfileFile>,
    /// The namespaces that it selects.
    pub namespaces: Reach,
    /// The pods that it selects there.
    pub pods: Reach,
    /// The other profiles that it admits.
    pub allowed: Vec<ProfileFile>,
    images: Vec<Pattern>,
}

fn check_selector(selector: Option<&Selector>, field: &str) -> Result<Reach, String> {
    let Some(selector) = selector else {
        return Ok(Reach::default());
    };
    selector.check(field)?;
    let reach = Reach::from(selector);
    if let Some(key) = reach.contradiction() {
        return Err(format!(
            "{field}: it selects nothing, because the label {key} cannot pass all of its tests at once; remove one, or \
             list the alternatives in one In"
        ));
    }
    Ok(reach)
}

fn check_allowed(spec: &ProfilePolicySpec, module: Module) -> Result<Vec<ProfileFile>, String> {
    if spec.mode != Mode::Required && !spec.allowed.is_empty() {
        let fault = ProfilePolicySpec::ALLOWED_NEEDS_REQUIRED;
        return Err(format!("spec.allowed: {fault}"));
    }
    let mut files = Vec::new();
    for (at, profile) in spec.allowed.iter().enumerate() {
        if profile.kind.module() != module {
            return Err(format!(
                "spec.allowed[{at}].kind: this policy is about the {}; write a policy for each kind",
                module.kinds()[0]
            ));
        }
        files.push(profile.file(&format!("spec.allowed[{at}]"))?);
    }
    Ok(files)
}

fn check_images(spec: &ProfilePolicySpec) -> Result<Vec<Pattern>, String> {
    let Some(entries) = &spec.images else {
        return Ok(Vec::new());
    };
    if entries.is_empty() {
        return Err(
            "spec.images: an empty list selects nothing; name an image, or remove the field".into(),
        );
    }
    let check = |(at, entry): (usize, &String)| {
        Pattern::new(entry).map_err(|fault| format!("spec.images[{at}]: {fault}"))
    };
    entries.iter().enumerate().map(check).collect()
}

impl Policy {
    /// Checks a spec. The error names the field and the fix.
    pub fn new(name: &str, spec: &Value) -> Result<Self, String> {
        let spec: ProfilePolicySpec = crate::decode(spec, "spec")?;
        let namespaces =
            check_selector(spec.namespace_selector.as_ref(), "spec.namespaceSelector")?;
        let pods = check_selector(spec.pod_selector.as_ref(), "spec.podSelector")?;
        if !spec.all_pods && namespaces.keys().chain(pods.keys()).next().is_none() {
            let fault = ProfilePolicySpec::NO_SELECTOR;
            return Err(format!("spec.namespaceSelector: {fault}"));
        }
        let file = match (&spec.profile_ref, spec.runtime_default) {
            (Some(profile), false) => Some(profile.file("spec.profileRef")?),
            (None, true) => None,
            _ => {
                return Err(format!(
                    "spec.profileRef: {}",
                    ProfilePolicySpec::ONE_PROFILE
                ));
            }
        };
        let module = file.as_ref().map_or(Module::Seccomp, ProfileFile::module);
        Ok(Self {
            name: name.into(),
            version: Digest::of([json!(spec).to_string()]),
            allowed: check_allowed(&spec, module)?,
            images: check_images(&spec)?,
            file,
            namespaces,
            pods,
            spec,
        })
    }

    /// The module that enforces its profile.
    pub fn module(&self) -> Module {
        let file = self.file.as_ref();
        file.map_or(Module::Seccomp, ProfileFile::module)
    }

    /// What it gives a container.
    pub fn profile(&self) -> Named {
        let file = self.file.as_ref();
        file.map_or(Named::RuntimeDefault, Named::of_file)
    }

    /// The profile that it gives, and those that it allows.
    pub fn files(&self) -> impl Iterator<Item = &ProfileFile> {
        self.file.iter().chain(&self.allowed)
    }

    /// Whether its mode is `Required`, be it a dry run or not.
    pub fn is_required(&self) -> bool {
        self.spec.mode == Mode::Required
    }

    /// Whether it really refuses what it does not admit.
    pub fn refuses(&self) -> bool {
        self.is_required() && !self.spec.dry_run
    }

    /// Whether a container that names this has what the policy wants.
    pub fn admits(&self, named: &Named) -> bool {
        match named.file(self.module()) {
            Some(file) => self.files().any(|own| *own == file),
            None => self.file.is_none() && *named == Named::RuntimeDefault,
        }
    }

    /// All that it admits, for messages.
    pub fn admitted(&self) -> String {
        let allowed = self.allowed.iter().map(Named::of_file);
        let each = [self.profile()].into_iter().chain(allowed);
        let each: Vec<String> = each.map(|named| named.to_string()).collect();
        each.join(" or ")
    }

    /// Whether it selects a namespace with these labels.
    pub fn selects_namespace(&self, labels: &Labels) -> bool {
        let selector = self.spec.namespace_selector.as_ref();
        selector.is_none_or(|selector| selector.matches(labels))
    }

    /// Whether an edit of a namespace can change that.
    pub fn reads_namespace_labels(&self) -> bool {
        self.namespaces.reads_namespace_labels()
    }

    /// Whether it selects the pod by its labels.
    pub fn selects_pod(&self, pod: &Value) -> bool {
        let (selector, labels) = (self.spec.pod_selector.as_ref(), &pod["metadata"]["labels"]);
        selector.is_none_or(|selector| selector.picks(|key| labels[key].as_str()))
    }

    pub(crate) fn selects_image(&self, image: &Spelt) -> bool {
        self.images.is_empty() || self.images.iter().any(|pattern| pattern.matches(image))
    }

    /// What in the spec alone looks like a mistake.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (at, pattern) in self.images.iter().enumerate() {
            if pattern.names_versions() {
                warnings.push(format!(
                    "spec.images[{at}]: it matches only some versions, so another tag or a digest escapes the policy; \
                     write the repository alone"
                ));
            }
        }
        warnings
    }
}

/// The policies that are in force, the strongest first: `Required` before `Default`, then by priority, then by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Policies {
    ranked: Vec<Arc<Policy>>,
    revision: Digest,
}

impl Default for Policies {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl FromIterator<Arc<Policy>> for Policies {
    fn from_iter<T: IntoIterator<Item = Arc<Policy>>>(policies: T) -> Self {
        let mut ranked = Vec::from_iter(policies);
        ranked.sort_by(|one, other| {
            let rank = |policy: &Policy| Reverse((policy.spec.mode, policy.spec.priority));
            (rank(one), &one.name).cmp(&(rank(other), &other.name))
        });
        let parts = ranked
            .iter()
            .map(|one| format!("{} {}", one.name, one.version));
        Self {
            revision: Digest::of(parts),
            ranked,
        }
    }
}

impl Policies {
    /// All of them, in that order.
    pub fn iter(&self) -> impl Iterator<Item = &Policy> {
        self.ranked.iter().map(AsRef::as_ref)
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.ranked.is_empty()
    }

    /// A digest of all their names and specs.
    pub fn revision(&self) -> Digest {
        self.revision
    }
}

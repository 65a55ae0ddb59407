//! A checked `ProfileBinding`. What it does to a pod is in [`crate::confine`].

use berth_api::{Digest, Module, ProfileFile, binding::ProfileBindingSpec, selector::Selector};
use serde_json::{Value, json};

use crate::{
    Draft,
    container::{self, Named},
    draft::LISTS,
    image::Image,
};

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
    /// Its image, unless it is for every image.
    image: Option<Image>,
}

impl Binding {
    /// Checks a spec. The error names the field and the fix.
    pub fn new(name: &str, spec: &Value) -> Result<Self, String> {
        let spec: ProfileBindingSpec = crate::decode(spec, "spec")?;
        if let Some(selector) = &spec.pod_selector {
            selector.check("spec.podSelector")?;
        }
        let is_for_any = spec.image == ANY_IMAGE;
        if !is_for_any && spec.image.contains(ANY_IMAGE) {
            return Err(format!(
                "spec.image: a binding compares exact text, so {:?} matches no image; write one image or \"*\", or use a \
                 ProfilePolicy, which takes patterns",
                spec.image
            ));
        }
        Ok(Self {
            name: name.into(),
            version: Digest::of([json!(spec).to_string()]),
            file: spec.profile_ref.file("spec.profileRef")?,
            image: (!is_for_any).then(|| Image::parse(&spec.image)),
            spec,
        })
    }

    /// The module that enforces its profile.
    pub fn module(&self) -> Module {
        self.file.module()
    }

    /// Whether it is the default for every image.
    pub fn is_for_any_image(&self) -> bool {
        self.image.is_none()
    }

    /// Whether it is for some version or spelling of this image.
    pub(crate) fn is_for_repository_of(&self, image: &Image) -> bool {
        let own = self.image.as_ref();
        own.is_some_and(|own| own.has_repository_of(image))
    }

    /// How many tests its selector makes.
    pub(crate) fn tests(&self) -> usize {
        self.spec.pod_selector.as_ref().map_or(0, Selector::tests)
    }

    /// Gives the profile to every container, for a canary.
    pub fn force(&self, draft: &mut Draft) {
        for slot in draft.slots(&LISTS) {
            container::give(draft, &slot, self.module(), &Named::of_file(&self.file));
        }
    }
}

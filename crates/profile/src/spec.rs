use std::borrow::Cow;

use berth_api::{
    Kind,
    apparmor::AppArmorProfileSpec,
    seccomp::{Action, BUILTIN, SeccompProfileSpec, State},
    selinux::{ParentKind, RawSelinuxProfileSpec, SelinuxProfileSpec},
};
use serde::Deserialize;
use serde_json::Value;

/// The spec of a profile of any kind.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "they mirror the kinds")]
pub enum Spec {
    Seccomp(SeccompProfileSpec),
    AppArmor(AppArmorProfileSpec),
    Selinux(SelinuxProfileSpec),
    RawSelinux(RawSelinuxProfileSpec),
}

impl Spec {
    /// Reads a spec. Only a seccomp profile needs one.
    pub fn read(kind: Kind, spec: &Value) -> Result<Self, serde_json::Error> {
        let empty = Value::Object(serde_json::Map::new());
        let spec = if spec.is_null() { &empty } else { spec };
        match kind {
            Kind::Seccomp => {
                Deserialize::deserialize(&*with_default_action(spec)).map(Self::Seccomp)
            }
            Kind::AppArmor => Deserialize::deserialize(spec).map(Self::AppArmor),
            Kind::Selinux => Deserialize::deserialize(spec).map(Self::Selinux),
            Kind::RawSelinux => Deserialize::deserialize(spec).map(Self::RawSelinux),
        }
    }

    /// Whether the profile is meant to be installed.
    pub fn is_enabled(&self) -> bool {
        let (Self::Seccomp(SeccompProfileSpec {
            state, disabled, ..
        })
        | Self::AppArmor(AppArmorProfileSpec {
            state, disabled, ..
        })
        | Self::Selinux(SelinuxProfileSpec {
            state, disabled, ..
        })
        | Self::RawSelinux(RawSelinuxProfileSpec {
            state, disabled, ..
        })) = self;
        *state == State::Enabled && *disabled != Some(true)
    }

    /// The field that names the profiles which this one is built on, and their names. They are of its own kind.
    /// A built-in base is not among them: rendering adds that.
    pub fn parents(&self) -> (&'static str, Vec<&str>) {
        match self {
            Self::Seccomp(spec) => (
                "spec.baseProfileName",
                spec.base_profile_name
                    .as_deref()
                    .filter(|base| !base.is_empty() && !base.starts_with(BUILTIN))
                    .into_iter()
                    .collect(),
            ),
            Self::Selinux(spec) => {
                let profiles = spec
                    .inherit
                    .iter()
                    .filter(|parent| parent.kind == ParentKind::SelinuxProfile);
                (
                    "spec.inherit",
                    profiles.map(|parent| parent.name.as_str()).collect(),
                )
            }
            Self::AppArmor(_) | Self::RawSelinux(_) => ("", Vec::new()),
        }
    }
}

/// A profile that names the built-in base may leave out its default action, and then has that base's.
fn with_default_action(spec: &Value) -> Cow<'_, Value> {
    let mut spec = Cow::Borrowed(spec);
    let base = spec["baseProfileName"].as_str().unwrap_or_default();
    if base.starts_with(BUILTIN) && spec["defaultAction"].is_null() {
        spec.to_mut()["defaultAction"] = Action::Errno.to_string().into();
    }
    spec
}

//! The kinds of profile, and the security modules that enforce them.

use std::fmt;

use kube_core::ApiResource;

use crate::{
    apparmor::AppArmorProfile,
    seccomp::SeccompProfile,
    selinux::{RawSelinuxProfile, SelinuxProfile},
};

/// A security module of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the kernel's own names")]
pub enum Module {
    Seccomp,
    AppArmor,
    Selinux,
}

impl Module {
    /// Those that a node may lack, and that the chart has to turn on.
    pub const OPTIONAL: [Self; 2] = [Self::AppArmor, Self::Selinux];

    /// Its name in reports, resolved profiles and chart values.
    pub fn word(self) -> &'static str {
        match self {
            Self::Seccomp => "seccomp",
            Self::AppArmor => "apparmor",
            Self::Selinux => "selinux",
        }
    }

    /// The module with this name.
    pub fn of_word(word: &str) -> Option<Self> {
        [Self::Seccomp, Self::AppArmor, Self::Selinux]
            .into_iter()
            .find(|module| module.word() == word)
    }

    /// The Event reasons for a profile that is installed, and for one that nodes fail on.
    pub fn reasons(self) -> [&'static str; 2] {
        match self {
            Self::Seccomp => ["SavedSeccompProfile", "CannotSaveSeccompProfile"],
            Self::AppArmor => ["LoadedAppArmorProfile", "CannotLoadAppArmorProfile"],
            Self::Selinux => ["SavedSelinuxPolicy", "CannotSaveSelinuxPolicy"],
        }
    }

    /// The label on a node that lacks it.
    pub fn absence_label(self) -> String {
        format!("berth.operator/no-{}", self.word())
    }

    /// The kinds of its profiles, the usual one first.
    pub fn kinds(self) -> &'static [Kind] {
        match self {
            Self::Seccomp => &[Kind::Seccomp],
            Self::AppArmor => &[Kind::AppArmor],
            Self::Selinux => &[Kind::Selinux, Kind::RawSelinux],
        }
    }
}

/// A kind of profile object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "they mirror the kinds")]
pub enum Kind {
    Seccomp,
    AppArmor,
    Selinux,
    RawSelinux,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 4] = [
        Self::Seccomp,
        Self::AppArmor,
        Self::Selinux,
        Self::RawSelinux,
    ];

    /// Its name in the API.
    pub fn name(self) -> &'static str {
        match self {
            Self::Seccomp => "SeccompProfile",
            Self::AppArmor => "AppArmorProfile",
            Self::Selinux => "SelinuxProfile",
            Self::RawSelinux => "RawSelinuxProfile",
        }
    }

    /// The kind with this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// The module that enforces it.
    pub fn module(self) -> Module {
        match self {
            Self::Seccomp => Module::Seccomp,
            Self::AppArmor => Module::AppArmor,
            Self::Selinux | Self::RawSelinux => Module::Selinux,
        }
    }

    /// Where the API serves it.
    pub fn resource(self) -> ApiResource {
        match self {
            Self::Seccomp => ApiResource::erase::<SeccompProfile>(&()),
            Self::AppArmor => ApiResource::erase::<AppArmorProfile>(&()),
            Self::Selinux => ApiResource::erase::<SelinuxProfile>(&()),
            Self::RawSelinux => ApiResource::erase::<RawSelinuxProfile>(&()),
        }
    }

    /// Tells a profile from those of the same name in other kinds. No name holds a colon.
    pub fn key(self, name: &str) -> String {
        if self == Self::Seccomp {
            name.into()
        } else {
            format!("{self}:{name}")
        }
    }

    /// The kind and the name in a [`Self::key`].
    pub fn split(key: &str) -> (Self, &str) {
        key.split_once(':')
            .and_then(|(kind, name)| Some((Self::named(kind)?, name)))
            .unwrap_or((Self::Seccomp, key))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

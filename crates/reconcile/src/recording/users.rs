//! Who uses a result. A recording replaces none that is in use.

use std::fmt;

use berth_api::{Kind, ProfileFile};
use berth_index::{Index, Source, profiles::Profile, rules::PolicyRule};
use berth_mutate::{binding::Binding, text};
use jiff::Timestamp;
use serde_json::Value;

use crate::Precondition;

/// What can use a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they mirror the kinds")]
pub enum User {
    Pod,
    Binding,
    Policy,
    Profile,
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pod => "a pod",
            Self::Binding => "a ProfileBinding",
            Self::Policy => "a ProfilePolicy",
            Self::Profile => "another profile",
        })
    }
}

/// A profile under a name that a recording in this namespace could write. Only that namespace's pods and bindings count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its name.
    pub name: String,
    /// The recording's namespace.
    pub home: String,
    pub(super) file: ProfileFile,
}

impl Target {
    fn kind(&self) -> Kind {
        self.file.module().kinds()[0]
    }

    /// A user, as far as the watches have shown.
    pub(super) fn user_in_index(&self, index: &Index, now: Timestamp) -> Option<User> {
        let (file, home) = (&self.file, self.home.as_str());
        let mut pods = index.pods().usage().holders(file, Some(home), now);
        let mut bindings = index.rules().bindings_in(home);
        let mut children = index.catalog().built_on(&self.kind().key(&self.name));
        if pods.next().is_some() {
            Some(User::Pod)
        } else if bindings.any(|binding| binding.file == *file) {
            Some(User::Binding)
        } else if index.rules().policy_naming(file).is_some() {
            Some(User::Policy)
        } else {
            children.next().map(|_| User::Profile)
        }
    }

    /// The file that pods would name, and what a fresh read of the pods has to confirm.
    pub fn unused_by_pods(&self) -> (&ProfileFile, Precondition) {
        let unused = Precondition::Unused {
            files: vec![self.file.clone()],
            homes: [(self.file.clone(), self.home.clone())].into(),
            by_gated: true,
        };
        (&self.file, unused)
    }

    /// The path of each collection in which it can have other users.
    pub fn collections(&self) -> [(User, String); 3] {
        [
            (User::Binding, Source::Bindings.path(&self.home)),
            (User::Policy, Source::Policies.path("")),
            (User::Profile, Source::Profiles(self.kind()).path("")),
        ]
    }

    /// Whether an object from one of those collections uses it.
    pub fn is_named_in(&self, user: User, json: &str) -> bool {
        match user {
            User::Pod => false,
            User::Binding => serde_json::from_str::<Value>(json).is_ok_and(|object| {
                let binding = Binding::new(text(&object["metadata"]["name"]), &object["spec"]);
                binding.is_ok_and(|binding| binding.file == self.file)
            }),
            User::Policy => PolicyRule::read(json).is_ok_and(|rule| {
                let policy = rule.in_force();
                policy.is_some_and(|policy| policy.files().any(|file| *file == self.file))
            }),
            User::Profile => {
                let spec = Profile::read(self.kind(), json).and_then(|profile| profile.spec());
                spec.is_ok_and(|spec| spec.parents().1.contains(&self.name.as_str()))
            }
        }
    }
}

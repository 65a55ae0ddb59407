//! The most that a tenant's profile may allow.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use berth_api::{Digest, ProfileFile};
use berth_profile::seccomp::{Filter, RUNTIME_DEFAULT};

use super::{limits::MAX_PROFILES, profile::ProfileEdit, resolve::Fault};
use crate::clip;

/// The ceiling as it stands now.
#[derive(Debug)]
pub(super) struct Ceiling {
    /// The name of a `SeccompProfile`, or [`RUNTIME_DEFAULT`].
    pub name: String,
    /// The objects that it was made from.
    pub chain: Vec<ProfileEdit>,
    /// What it allows, or why that is not known.
    allowed: Result<Filter, String>,
    /// What it has said of published versions.
    verdicts: Mutex<BTreeMap<Digest, Option<Fault>>>,
}

impl Ceiling {
    /// The ceiling with this name, in a cluster that has no profiles.
    pub fn named(name: &str) -> Self {
        if name == RUNTIME_DEFAULT {
            return Self {
                name: name.into(),
                chain: Vec::new(),
                allowed: Ok(Filter::of_runtime_default(&[])),
                verdicts: Mutex::default(),
            };
        }
        let absent = ProfileEdit {
            name: name.into(),
            edit: None,
        };
        let file = ProfileFile::of_profile(name);
        let cause = match file.as_ref().and_then(ProfileFile::namespace) {
            Some(namespace) => Self::in_reach_of(namespace),
            None => "it does not exist".into(),
        };
        Self::of_profile(name, vec![absent], Err(cause))
    }

    /// Why a profile of this namespace cannot be the ceiling.
    pub fn in_reach_of(namespace: &str) -> String {
        format!("it belongs to the namespace {namespace}, which could change it")
    }

    /// The ceiling that is a profile, from its file or from the reason why it has none.
    pub fn of_profile(name: &str, chain: Vec<ProfileEdit>, file: Result<String, String>) -> Self {
        Self {
            name: name.into(),
            chain,
            allowed: file.and_then(|file| Filter::read(&file)),
            verdicts: Mutex::default(),
        }
    }

    /// Why nothing can be compared with it, if that is so.
    pub fn fault(&self) -> Option<Fault> {
        let cause = clip(self.allowed.as_ref().err()?, 1024);
        let message = format!(
            "no tenant's profile is accepted until the cluster's admins create or correct the SeccompProfile {}, which \
             is the chart value tenants.ceiling: {cause}",
            self.name
        );
        Some(Fault {
            reason: Fault::NO_CEILING,
            message,
        })
    }

    /// Why a rendered file is not accepted, if it is not.
    pub fn refusal(&self, file: &str) -> Option<Fault> {
        let Ok(most) = &self.allowed else {
            return self.fault();
        };
        let excess = match Filter::read(file) {
            Ok(filter) => filter.exceeds(most)?,
            Err(error) => error,
        };
        let message = format!(
            "with its bases it is over the ceiling for tenants, {}: {}",
            self.name,
            clip(&excess, 1024)
        );
        Some(Fault {
            reason: Fault::OVER_CEILING,
            message,
        })
    }

    /// The same for a version that is published. Admission asks for every pod, and a comparison can be dear.
    pub fn refusal_of_published(&self, version: Digest, file: &str) -> Option<Fault> {
        let verdicts = || self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(verdict) = verdicts().get(&version) {
            return verdict.clone();
        }
        let verdict = self.refusal(file);
        let mut verdicts = verdicts();
        if verdicts.len() == MAX_PROFILES {
            verdicts.clear();
        }
        verdicts.insert(version, verdict.clone());
        verdict
    }
}

//! What a snapshot lacks because a list failed, and which conclusions are sound without it.
//!
//! The reconcilers take an object that they do not have for one that does not exist. So a command asks here first.

use std::collections::BTreeMap;

use berth_api::{Kind, ProfileFile, spo};

/// The rules of the whole cluster that decide what a pod should have. The Deployment has the controller's settings.
const FOR_RULES: [&str; 3] = ["Deployment", "Sidecar", "ProfilePolicy"];
/// With the profiles, what decides whether a pod or a node is held.
const FOR_HOLDS: [&str; 7] = [
    "Deployment",
    "DaemonSet",
    "Node",
    "NodeReport",
    "ResolvedProfile",
    "Prerequisite",
    "ResourceSlice",
];

/// Why a kind was not listed in the whole cluster.
#[derive(Debug, PartialEq)]
pub enum Gap {
    Forbidden,
    /// The user may list it in this namespace, and that was done.
    OnlyIn(String),
    /// The list failed with this error.
    Failed(String),
}

/// The gaps, by kind. A file has none.
#[derive(Debug, Default)]
pub struct Gaps(BTreeMap<String, Gap>);

impl Gaps {
    pub(super) fn add(&mut self, kind: &str, gap: Gap) {
        self.0.insert(kind.into(), gap);
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &Gap)> {
        self.0.iter().map(|(kind, gap)| (kind.as_str(), gap))
    }

    pub fn of(&self, kind: &str) -> Option<&Gap> {
        self.0.get(kind)
    }

    /// Whether this kind was read in the whole cluster.
    pub fn sees(&self, kind: &str) -> bool {
        self.of(kind).is_none()
    }

    /// Whether it was read at least in this namespace.
    fn sees_in(&self, kind: &str, namespace: &str) -> bool {
        match self.of(kind) {
            None => true,
            Some(Gap::OnlyIn(only)) => only == namespace,
            Some(Gap::Forbidden | Gap::Failed(_)) => false,
        }
    }

    /// The one namespace whose pods were read, if not all were.
    pub fn home(&self) -> Option<&str> {
        match self.of("Pod") {
            Some(Gap::OnlyIn(namespace)) => Some(namespace),
            _ => None,
        }
    }

    /// Whether a profile is that of a namespace which the user may not read. With tenants on, anyone may list those.
    pub fn is_foreign(&self, file: &ProfileFile) -> bool {
        let both = self.home().zip(file.namespace());
        both.is_some_and(|(home, owner)| home != owner)
    }

    /// Whether the index has the controller's settings, and not just the defaults.
    pub fn knows_settings(&self) -> bool {
        self.sees("Deployment")
    }

    /// Whether the index can tell what a node lacks, and what a pod waits for.
    pub fn knows_holds(&self) -> bool {
        let profiles = Kind::ALL.map(Kind::name);
        let mut needed = FOR_HOLDS.iter().chain(&profiles);
        needed.all(|kind| self.sees(kind))
    }

    /// Whether it can tell what the rules want of each pod that it has.
    pub fn knows_rules(&self) -> bool {
        let is_seen_beside_the_pods = |kind: &str| match self.home() {
            Some(namespace) => self.sees_in(kind, namespace),
            None => self.sees(kind),
        };
        FOR_RULES.iter().all(|kind| self.sees(kind))
            && is_seen_beside_the_pods("Namespace")
            && is_seen_beside_the_pods("ProfileBinding")
    }

    /// Whether a list in one namespace is of use where the whole list is forbidden.
    pub(super) fn has_fallback(kind: &str) -> bool {
        matches!(kind, "Pod" | "Event" | "ProfileBinding" | spo::RECORDING)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_known_only_if_they_were_read_wherever_the_pods_were() {
        let only_shop = || Gap::OnlyIn("shop".into());
        let mut gaps = Gaps::default();
        gaps.add("ProfileBinding", only_shop());
        assert!(!gaps.knows_rules());
        gaps.add("Pod", only_shop());
        assert!(gaps.knows_rules() && gaps.knows_holds());
        gaps.add("ProfilePolicy", Gap::Failed("etcd is slow".into()));
        assert!(!gaps.knows_rules() && gaps.knows_holds());
        gaps.add("SelinuxProfile", Gap::Forbidden);
        assert!(!gaps.knows_holds() && gaps.knows_settings());
    }

    #[test]
    fn only_a_reader_of_one_namespace_is_spared_the_profiles_of_others() {
        let is_foreign =
            |gaps: &Gaps, name| ProfileFile::of_profile(name).map(|file| gaps.is_foreign(&file));
        let mut gaps = Gaps::default();
        assert_eq!(is_foreign(&gaps, "web--in--bank"), Some(false));
        gaps.add("Pod", Gap::OnlyIn("shop".into()));
        assert_eq!(is_foreign(&gaps, "web--in--bank"), Some(true));
        assert_eq!(is_foreign(&gaps, "web--in--shop"), Some(false));
        assert_eq!(is_foreign(&gaps, "web"), Some(false));
    }
}

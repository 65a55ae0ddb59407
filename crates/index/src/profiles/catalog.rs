//! Every profile with what it resolves to.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{Kind, ProfileFile};
use berth_profile::Policy;

use super::{
    audit::Enforced,
    ceiling::Ceiling,
    limits::{Age, Limits, Place, Rank, Size},
    profile::{KeptSpec, Profile, ProfileEdit, copy_name, file_of, is_copy},
    quota::Accounts,
    resolve::{Fault, Resolution, Resolver, Version},
};
use crate::{
    Name,
    collections::{MultiMap, set_member, store},
};

/// Every profile with what it resolves to.
///
/// An edited profile is resolved at once. Those that are built on it may be many and large, so they are only marked as
/// stale, and are resolved one at a time between other work.
#[derive(Debug, Default)]
pub struct Catalog {
    policy: Policy,
    entries: BTreeMap<Name, Entry>,
    /// The profiles that have each file, of which the oldest owns it.
    claimants: MultiMap<ProfileFile, Age>,
    /// For each base, the profiles that are built on it, directly or not.
    built_on: MultiMap<Name, Name>,
    limits: Limits,
    pub(super) accounts: Accounts,
    /// There is one if tenants are on.
    pub(super) ceiling: Option<Ceiling>,
    /// What is published for each file. `None` in a catalog without a cluster, whose profiles all resolve as if enforced.
    pub(super) enforced: Option<BTreeMap<ProfileFile, Enforced>>,
    pub(super) stale: BTreeSet<Name>,
    /// The profiles whose spec was dropped for want of room, and for which there is room again.
    to_read_again: BTreeSet<Name>,
    /// Why the last pull of a base failed, by the name of its copy.
    pull_errors: BTreeMap<Name, String>,
    /// The profiles of which something has changed since this was last taken.
    changed: BTreeSet<Name>,
}

/// A profile and what it resolves to.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The object.
    pub profile: Profile,
    /// Its file.
    pub file: ProfileFile,
    /// Every object that the result depends on, beginning with the profile itself.
    pub chain: Vec<ProfileEdit>,
    /// The only namespace that may use it, if there is such a limit.
    pub namespace: Option<Name>,
    pub(super) rank: Rank,
    resolved: Result<Version, Fault>,
}

impl Entry {
    /// The profile's [`Kind::key`].
    pub fn name(&self) -> &Name {
        &self.profile.id.key
    }

    /// Its kind and name, for messages.
    pub fn title(&self) -> String {
        let (kind, name) = Kind::split(self.name());
        format!("{kind} {name}")
    }

    /// The profiles that it is built on, whether or not they exist.
    pub fn bases(&self) -> impl Iterator<Item = &Name> {
        self.chain.iter().skip(1).map(|link| &link.name)
    }

    fn age(&self) -> Age {
        (self.profile.id.created, self.name().clone())
    }

    fn place(&self) -> Place {
        (self.rank, self.age())
    }

    pub(super) fn size(&self) -> Size {
        Size {
            spec: self.profile.spec_bytes,
            file: self.resolved.as_ref().map_or(0, |version| version.bytes),
        }
    }
}

impl Catalog {
    /// Resolves these profiles under this policy.
    pub fn new(policy: Policy, profiles: impl IntoIterator<Item = Profile>) -> Self {
        let mut catalog = Self {
            policy,
            ..Self::default()
        };
        for profile in profiles {
            catalog.put(profile);
        }
        while catalog.resolve_one_stale() {}
        catalog
    }

    /// An empty catalog that is told what is published.
    pub(crate) fn of_cluster(policy: Policy) -> Self {
        Self {
            enforced: Some(BTreeMap::new()),
            ..Self::new(policy, [])
        }
    }

    /// What profiles may do.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Every profile, by name.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.values()
    }

    /// The profile with this name.
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }

    /// The profile that `file` belongs to. Of `a` and `a.json`, that is the older.
    pub fn owner(&self, file: &ProfileFile) -> Option<&Entry> {
        let (_, name) = self.claimants.get(file).next()?;
        self.get(name)
    }

    /// Whether the entry's file is its own.
    pub fn owns_file(&self, entry: &Entry) -> bool {
        let owner = self.owner(&entry.file);
        owner.is_some_and(|owner| owner.name() == entry.name())
    }

    /// The profiles that are built on this one, directly or not, by name.
    pub fn built_on<'a>(&'a self, base: &str) -> impl Iterator<Item = &'a Entry> + use<'a> {
        self.built_on.get(base).filter_map(|name| self.get(name))
    }

    /// What a profile resolves to, or why it does not.
    pub fn version<'a>(&self, entry: &'a Entry) -> Result<&'a Version, Fault> {
        if let Some(owner) = self.owner(&entry.file)
            && owner.name() != entry.name()
        {
            let message = format!(
                "metadata.name: {} already belongs to the profile {}; rename one of the two",
                entry.file,
                owner.name()
            );
            return Err(Fault::invalid(entry.profile.kind(), &message));
        }
        if let Some(fault) = self.over_quota(entry) {
            return Err(fault);
        }
        if let Some(message) = self.limits.refusal(&entry.place()) {
            return Err(Fault {
                reason: "TooManyProfiles",
                message,
            });
        }
        let version = entry.resolved.as_ref().map_err(Clone::clone)?;
        match Self::lost_enforced_version(entry, version) {
            Some(fault) => Err(fault),
            None => Ok(version),
        }
    }

    /// The text of a profile's file, or why it has none.
    pub fn render(&self, entry: &Entry) -> Result<String, Fault> {
        self.version(entry)?;
        let (_, content) = self.resolution(entry.name()).result?;
        Ok(content)
    }

    /// Whether the entry's result is from before an edit of one of its bases, or waits for its spec to be read again.
    pub fn is_stale(&self, entry: &Entry) -> bool {
        self.stale.contains(entry.name()) || self.to_read_again.contains(entry.name())
    }

    /// Whether every edit has been followed through to the profiles that are built on it.
    pub fn is_settled(&self) -> bool {
        self.stale.is_empty()
    }

    /// Whether there is room again for a dropped spec of this kind. Only a new list brings it back.
    pub fn needs_listing(&self, kind: Kind) -> bool {
        let mut names = self.to_read_again.iter();
        names.any(|name| Kind::split(name).0 == kind)
    }

    /// The base in a registry that this copy is for, if a profile needs it.
    pub fn remote_base(&self, copy: &str) -> Option<&str> {
        if self.built_on(copy).all(|entry| is_copy(entry.name())) {
            return None;
        }
        let mut named = self
            .built_on(copy)
            .filter_map(|entry| entry.profile.remote_base.as_deref());
        named.find(|base| copy_name(base) == copy)
    }

    /// Whether the last pull for this copy failed.
    pub fn has_pull_error(&self, copy: &str) -> bool {
        self.pull_errors.contains_key(copy)
    }

    /// Every name that some profile is built on.
    pub(crate) fn all_bases(&self) -> impl Iterator<Item = &Name> {
        self.built_on.keys()
    }

    pub(crate) fn put(&mut self, profile: Profile) {
        let name = profile.id.key.clone();
        let can_be_restored = self.to_read_again.contains(&name);
        if let Some(entry) = self.entries.get_mut(&name)
            && entry.profile.edit == profile.edit
            && !can_be_restored
        {
            let spec = entry.profile.spec.clone();
            entry.profile = Profile { spec, ..profile };
            self.note_change(&name);
            return;
        }
        self.remove(&name);
        let Some(file) = file_of(&name) else {
            return;
        };
        let namespace = self.namespace_for(&profile, &file);
        let entry = Entry {
            resolved: Err(Fault::invalid(profile.kind(), "it is not resolved yet")),
            // A namespace's profile starts last, and its quota moves it up.
            rank: match namespace {
                Some(_) => Rank::PastQuotaCount,
                None => Rank::Cluster,
            },
            namespace,
            profile,
            file,
            chain: Vec::new(),
        };
        self.claimants.set(&entry.file, &entry.age(), true);
        self.entries.insert(name.clone(), entry);
        self.account_for(&name);
        self.resolve(&name);
    }

    pub(crate) fn remove(&mut self, name: &Name) {
        self.note_change(name);
        self.stale.extend(self.built_on.get(name).cloned());
        self.stale.remove(name);
        self.to_read_again.remove(name);
        let Some(entry) = self.entries.remove(name) else {
            return;
        };
        self.claimants.set(&entry.file, &entry.age(), false);
        for base in entry.bases() {
            self.built_on.set(base, name, false);
        }
        let mut moved = self.limits.set(&entry.place(), None);
        if let Some(namespace) = &entry.namespace {
            for neighbour in self.accounts.set(namespace, &entry.age(), None) {
                moved.extend(self.update_rank(&neighbour));
            }
        }
        self.apply_limits(moved);
        self.follow_ceiling(name);
    }

    /// Resolves one stale profile, and says whether there was one.
    pub(crate) fn resolve_one_stale(&mut self) -> bool {
        let Some(name) = self.stale.pop_first() else {
            return false;
        };
        self.resolve(&name);
        true
    }

    pub(crate) fn note_pull(&mut self, copy: &Name, error: Option<String>) {
        if self.pull_errors.get(copy) != error.as_ref() {
            store(&mut self.pull_errors, copy, error);
            self.stale.extend(self.built_on.get(copy).cloned());
        }
    }

    /// Only a leader pulls, and all replicas should give the same answers.
    pub(crate) fn forget_pulls(&mut self) {
        let copies: Vec<Name> = self.pull_errors.keys().cloned().collect();
        for copy in copies {
            self.note_pull(&copy, None);
        }
    }

    pub(crate) fn take_changed(&mut self) -> BTreeSet<Name> {
        std::mem::take(&mut self.changed)
    }

    /// A profile's bases are held by it, and those with the same file may gain or lose that.
    fn note_change(&mut self, name: &Name) {
        self.changed.insert(name.clone());
        if let Some(entry) = self.entries.get(name) {
            self.changed.extend(entry.bases().cloned());
            let rivals = self.claimants.get(&entry.file);
            self.changed.extend(rivals.map(|(_, name)| name.clone()));
        }
    }

    fn resolution(&self, name: &str) -> Resolution {
        let mut resolution = self.as_written(name);
        if let Some(entry) = self.get(name) {
            self.audit(entry, &mut resolution);
        }
        resolution
    }

    /// What a profile comes to once it is enforced.
    pub(super) fn as_written(&self, name: &str) -> Resolution {
        let entry = self.get(name);
        // A namespace may have any number of these, so no work is spent on them.
        if let Some(entry) = entry.filter(|entry| entry.rank == Rank::PastQuotaCount)
            && let Some(fault) = self.over_quota(entry)
        {
            let itself = ProfileEdit {
                name: entry.name().clone(),
                edit: Some(entry.profile.edit),
            };
            return Resolution {
                chain: vec![itself],
                result: Err(fault),
            };
        }
        let resolver = Resolver {
            policy: &self.policy,
            find: &|name| self.get(name).map(|entry| &entry.profile),
            pull_errors: &self.pull_errors,
        };
        let mut resolution = resolver.resolve(name);
        if let Some(entry) = entry {
            self.confine(entry, &mut resolution);
        }
        resolution
    }

    pub(super) fn resolve(&mut self, name: &Name) {
        self.stale.remove(name);
        let Resolution { chain, result } = self.resolution(name);
        self.note_change(name);
        let Some(entry) = self.entries.get_mut(name) else {
            return;
        };
        for base in entry.bases() {
            self.built_on.set(base, name, false);
        }
        entry.chain = chain;
        entry.resolved = result.map(|(version, _)| version);
        for base in entry.bases() {
            self.built_on.set(base, name, true);
        }
        self.note_change(name);
        self.account_for(name);
        self.follow_ceiling(name);
    }

    fn account_for(&mut self, name: &Name) {
        let Some(entry) = self.entries.get(name) else {
            return;
        };
        let mut moved = self.limits.set(&entry.place(), Some(entry.size()));
        if let Some(namespace) = &entry.namespace {
            let bytes = entry.size().larger();
            let neighbours = self.accounts.set(namespace, &entry.age(), Some(bytes));
            for profile in neighbours.iter().chain([name]) {
                moved.extend(self.update_rank(profile));
            }
        }
        moved.push(name.clone());
        self.apply_limits(moved);
    }

    /// Moves a namespace's profile to the rank that its quota gives it. Gives the profiles that this may concern.
    fn update_rank(&mut self, name: &Name) -> Vec<Name> {
        let Some(entry) = self.entries.get_mut(name) else {
            return Vec::new();
        };
        let rank = match &entry.namespace {
            Some(namespace) => self.accounts.rank(namespace, &entry.age()),
            None => Rank::Cluster,
        };
        if rank == entry.rank {
            return Vec::new();
        }
        if rank == Rank::PastQuotaCount || entry.rank == Rank::PastQuotaCount {
            self.stale.insert(name.clone());
        }
        let mut moved = self.limits.set(&entry.place(), None);
        entry.rank = rank;
        moved.extend(self.limits.set(&entry.place(), Some(entry.size())));
        moved.push(name.clone());
        moved
    }

    /// Drops the specs for which there is no room, and notes the dropped ones for which there is.
    fn apply_limits(&mut self, names: Vec<Name>) {
        for name in names {
            let Some(entry) = self.entries.get_mut(&name) else {
                continue;
            };
            let has_room = self.limits.keeps_spec(&entry.place());
            if !has_room && matches!(entry.profile.spec, KeptSpec::Json(_)) {
                entry.profile.spec = KeptSpec::Dropped;
                self.stale.insert(name.clone());
                self.stale.extend(self.built_on.get(&name).cloned());
            }
            let is_dropped = entry.profile.spec == KeptSpec::Dropped;
            set_member(&mut self.to_read_again, &name, has_room && is_dropped);
            self.changed.insert(name);
        }
    }
}

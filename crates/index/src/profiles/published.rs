//! What the agents are asked to install, and which sets of it they may name in their reports.
//!
//! A report names what its node has by one digest of a whole set. Agents and replicas see the same sequence of changes,
//! so a replica notes the digest of each set that it passes through, and the moment at which it did. A node whose set is
//! from some moment has every version that has been published since before then. Moments are counted by each replica for
//! itself and are found by digest alone, so a restore of etcd cannot confuse them. An unknown digest counts for nothing.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use berth_api::{Digest, InstalledSet, Module, ProfileFile, ResolvedProfileSpec, names};
use berth_profile::{Policy, seccomp::Logged};

use super::{audit::Enforced, tenancy::Tenants};
use crate::{
    Identity, Name, Settings,
    envelope::{Envelope, annotation},
};

/// How many sets are remembered. That is enough to replace every profile of a full cluster twice.
const REMEMBERED_SETS: usize = 8192;

/// A `ResolvedProfile` that an agent would install.
#[derive(Clone, Debug, PartialEq)]
pub struct Published {
    /// Which one.
    pub id: Identity,
    /// The file that it carries.
    pub file: ProfileFile,
    /// Its version.
    pub digest: Digest,
    /// A digest of the content alone, which shows an edit by hand.
    pub content_digest: Digest,
    /// When the content last changed, if the object says so.
    pub change: Option<super::Change>,
    /// The calls that it logs, if it is only audited.
    pub logged: Option<Box<Logged>>,
    /// The last version that was enforced, which is this one unless it is audited.
    pub enforced: Enforced,
    /// The calls that it denies although runtimes need them, as far as the object says.
    pub lacks: Vec<String>,
    /// Whether today's allow lists accept the content.
    pub allowed: bool,
    /// Whether the leader has asked for its deletion, and does not know that this had no effect.
    pub may_be_withdrawn: bool,
    /// The content, if it is a tenant's. The ceiling can be lowered after it was published.
    pub(super) tenant_text: Option<Arc<str>>,
    /// The moment since which this digest has been published without a break.
    since: u64,
}

impl Published {
    /// `None` if it is for an unknown module, or its name and path disagree.
    pub(crate) fn read(
        envelope: &Envelope<'_>,
        settings: &Settings,
        policy: &Policy,
    ) -> Option<Self> {
        let spec: ResolvedProfileSpec = envelope.spec().ok()?;
        let id = Identity::from(&envelope.metadata);
        let file = ProfileFile::referred_to(Module::of_word(&spec.module)?, &spec.path)?;
        if *id.key != file.resolved_name() {
            return None;
        }
        let is_a_tenants = settings.tenants.is_some() && Tenants::namespace_of(&file).is_some();
        let enforced = Enforced::read(envelope, &spec);
        let lacks = annotation(&envelope.metadata, names::LACKS_ANNOTATION).unwrap_or_default();
        Some(Self {
            id,
            tenant_text: is_a_tenants.then(|| enforced.text().unwrap_or(&spec.content).into()),
            logged: spec
                .audit
                .as_ref()
                .map(|_| Box::new(Logged::read(&spec.content))),
            enforced,
            lacks: lacks.split_whitespace().map(Into::into).collect(),
            allowed: file.module() != Module::Seccomp || policy.seccomp.accepts(&spec.content),
            file,
            digest: spec.digest,
            content_digest: Digest::of([&spec.content]),
            change: super::Change::read(envelope),
            may_be_withdrawn: false,
            since: 0,
        })
    }

    /// Whether it denies what an earlier version did, and only logs what it would deny itself.
    pub fn is_audited(&self) -> bool {
        self.logged.is_some()
    }
}

/// All `ResolvedProfile`s.
#[derive(Debug, Default)]
pub struct Publications {
    published: BTreeMap<Name, Published>,
    /// Every object, including those that no agent would install.
    stored: BTreeMap<Name, Identity>,
    by_moment: BTreeMap<u64, Name>,
    moment: u64,
    /// The last moment at which each module had each set.
    sets: BTreeMap<(Module, Digest), u64>,
    sets_by_age: VecDeque<((Module, Digest), u64)>,
}

impl Publications {
    /// The version of `file` that the agents are asked to install.
    pub fn of(&self, file: &ProfileFile) -> Option<&Published> {
        self.get(&file.resolved_name())
    }

    /// The one with this name.
    pub fn get(&self, name: &str) -> Option<&Published> {
        self.published.get(name)
    }

    /// The object with this name, whatever it holds.
    pub fn stored(&self, name: &str) -> Option<&Identity> {
        self.stored.get(name)
    }

    /// All of them, by name.
    pub fn all(&self) -> impl ExactSizeIterator<Item = &Published> {
        self.published.values()
    }

    /// The files that are published for a tenant, each with its size.
    pub fn of_tenant<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a ProfileFile, usize)> {
        let sizes = self
            .all()
            .filter_map(|one| Some((&one.file, one.tenant_text.as_ref()?.len())));
        sizes.filter(move |(file, _)| file.namespace() == Some(namespace))
    }

    /// Counts the changes, so it differs whenever what nodes should have does.
    pub fn moment(&self) -> u64 {
        self.moment
    }

    /// A node that is behind lacks the first of these.
    pub(crate) fn newest_first(&self) -> impl Iterator<Item = &Published> {
        let names = self.by_moment.values().rev();
        names.filter_map(|name| self.get(name))
    }

    pub(crate) fn is_in(&self, version: &Published, installed: &InstalledSet) -> bool {
        let moment = self.sets.get(&(version.file.module(), installed.set));
        moment.is_some_and(|moment| *moment >= version.since)
            && installed.except.binary_search(&version.digest).is_err()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &Name> {
        self.stored.keys()
    }

    /// Stores or removes an object, and says whether the set of versions has changed.
    pub(crate) fn put(
        &mut self,
        name: &Name,
        object: Option<(Identity, Option<Published>)>,
    ) -> bool {
        let (id, new) = object.unzip();
        crate::collections::store(&mut self.stored, name, id);
        match (self.published.remove(name), new.flatten()) {
            (None, None) => false,
            (Some(old), Some(mut new)) if old.digest == new.digest => {
                new.since = old.since;
                new.may_be_withdrawn = old.may_be_withdrawn && old.id == new.id;
                self.published.insert(name.clone(), new);
                false
            }
            (old, new) => {
                self.moment += 1;
                if let Some(old) = old {
                    self.by_moment.remove(&old.since);
                }
                if let Some(mut new) = new {
                    new.since = self.moment;
                    self.by_moment.insert(self.moment, name.clone());
                    self.published.insert(name.clone(), new);
                }
                true
            }
        }
    }

    /// Remembers the sets that are published now.
    pub(crate) fn remember_sets(&mut self) {
        self.moment += 1;
        for module in [Module::Seccomp, Module::AppArmor, Module::Selinux] {
            let of_module = self.all().filter(|one| one.file.module() == module);
            let set = (module, Digest::of_set(of_module.map(|one| one.digest)));
            self.sets.insert(set, self.moment);
            self.sets_by_age.push_back((set, self.moment));
        }
        while self.sets_by_age.len() > 3 * REMEMBERED_SETS
            && let Some((set, moment)) = self.sets_by_age.pop_front()
        {
            let has_come_back = self.sets.get(&set) != Some(&moment);
            if !has_come_back {
                self.sets.remove(&set);
            }
        }
    }

    pub(crate) fn set_withdrawn(&mut self, id: &Identity, may_be_withdrawn: bool) {
        if let Some(published) = self.published.get_mut(&id.key)
            && published.id == *id
        {
            published.may_be_withdrawn = may_be_withdrawn;
        }
    }

    pub(crate) fn forget_withdrawals(&mut self) {
        for published in self.published.values_mut() {
            published.may_be_withdrawn = false;
        }
    }
}

//! Who uses which profile.

use std::collections::BTreeMap;

use berth_api::ProfileFile;
use jiff::Timestamp;

use crate::{Entry, World, facts::Stage};

/// The most pods that a profile's status lists.
pub(crate) const MAX_LISTED: usize = 50;

pub(crate) struct Usage<'a> {
    world: &'a World,
    files: BTreeMap<&'a ProfileFile, Users<'a>>,
    /// For each base, the profiles that still need it, directly or not.
    children: BTreeMap<&'a str, Vec<&'a str>>,
    /// When a terminating pod stops counting.
    pub next_deadline: Option<Timestamp>,
}

#[derive(Default)]
struct Users<'a> {
    listed: Vec<&'a str>,
    /// Whether one of them is past the gate, and so may open the file at any moment.
    released: bool,
}

impl<'a> Usage<'a> {
    pub fn of(world: &'a World, now: Timestamp) -> Self {
        let live = || {
            world
                .pods
                .values()
                .filter(|pod| pod.deadline.is_none_or(|deadline| now < deadline))
        };
        let mut files: BTreeMap<&ProfileFile, Users<'_>> = BTreeMap::new();
        for pod in live() {
            for file in &pod.uses {
                let users = files.entry(file).or_default();
                users.released |= !matches!(pod.stage, Stage::Gated(_));
                if users.listed.len() < MAX_LISTED {
                    users.listed.push(&pod.id.key);
                }
            }
        }
        let next_deadline = live().filter_map(|pod| pod.deadline).min();
        let mut usage = Self {
            world,
            files,
            children: BTreeMap::new(),
            next_deadline,
        };
        // A child that is on its way out holds nothing, or profiles that are deleted together could hold each other.
        for child in world.catalog.entries() {
            if usage.stays(child) {
                for (base, _) in child.chain.iter().skip(1) {
                    usage.children.entry(base).or_default().push(child.name());
                }
            }
        }
        usage
    }

    /// The first live pods that use the profile.
    pub fn pods(&self, entry: &Entry) -> &[&'a str] {
        self.files
            .get(&entry.file)
            .filter(|_| self.world.catalog.owns_file(entry))
            .map_or(&[], |users| &users.listed)
    }

    pub fn children(&self, entry: &Entry) -> &[&'a str] {
        self.children.get(entry.name()).map_or(&[], Vec::as_slice)
    }

    /// Whether the profile should carry the finalizer.
    pub fn is_held(&self, entry: &Entry) -> bool {
        !self.pods(entry).is_empty() || !self.children(entry).is_empty()
    }

    /// Whether the profile asks for its file to be on the nodes.
    pub fn wants_file(&self, entry: &Entry) -> bool {
        entry.is_enabled() && self.stays(entry)
    }

    /// Whether a container may still open the file.
    pub fn is_needed(&self, file: &ProfileFile) -> bool {
        self.files.get(file).is_some_and(|users| users.released)
    }

    fn stays(&self, entry: &Entry) -> bool {
        entry.profile.deleted.is_none() || !self.pods(entry).is_empty()
    }
}

//! Can this node load a seccomp file? The controller publishes only what some runtime can.
//!
//! The agent has no right to start a container and see. It goes by the kernel's list of actions, by the words in the
//! runtimes that it finds, and by the Node's status. It refuses a file only if those leave no doubt.

mod finder;
mod judge;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use berth_api::{Digest, ProfileFile};

use crate::view::Wanted;
use finder::Finder;
use judge::Runtime;
pub(crate) use judge::{Answer, Demand};

/// Answers for each file. It remembers what each demands, since the text is not kept.
#[derive(Default)]
pub(crate) struct Check {
    finder: Finder,
    is_recent: bool,
    /// Looked up when the first file of a pass demands something.
    runtime: Option<Runtime>,
    /// With the digest of the content that they are of.
    demands: BTreeMap<ProfileFile, (Digest, Vec<Demand>)>,
}

impl Check {
    pub fn new(root: Option<PathBuf>) -> Self {
        Self {
            finder: Finder::new(root),
            ..Self::default()
        }
    }

    pub fn renew(&mut self, is_recent: bool) {
        self.is_recent = is_recent;
        self.runtime = None;
    }

    pub fn knows(&self, wanted: &Wanted) -> bool {
        let known = self.demands.get(&wanted.file);
        known.is_some_and(|(digest, _)| *digest == wanted.content_digest)
    }

    pub fn learn(&mut self, wanted: &Wanted, content: &[u8]) {
        let demands = Demand::all_of(content).unwrap_or_default();
        self.demands
            .insert(wanted.file.clone(), (wanted.content_digest, demands));
    }

    pub fn forget_all_but(&mut self, files: &BTreeSet<&ProfileFile>) {
        self.demands.retain(|file, _| files.contains(file));
    }

    /// Nothing is held against a version whose text has not been seen.
    pub fn of(&mut self, wanted: &Wanted) -> Answer {
        if !self.knows(wanted) {
            return Answer::Yes;
        }
        let demands = self.demands[&wanted.file].1.clone();
        self.answer(&demands)
    }

    pub fn answer(&mut self, demands: &[Demand]) -> Answer {
        if demands.is_empty() {
            return Answer::Yes;
        }
        let runtime = self
            .runtime
            .get_or_insert_with(|| self.finder.look(self.is_recent));
        runtime.loads(demands)
    }
}

//! The resolved profiles. Only their digests are kept. Each text is handed to the agent's loop as it arrives, and the
//! watch waits while that loop is behind.

use std::{collections::BTreeMap, convert::Infallible, mem, sync::Arc};

use berth_api::{Digest, NodeWarning, ProfileFile, ResolvedProfile, ResolvedProfileSpec};
use berth_runtime::feed::{self, Collection, Listener, Mirror, News, Pace};
use kube::Client;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{Notify, watch};

/// The watch waits once this much text has arrived and not been taken.
const ARRIVAL_BYTES: usize = 512 << 10;

/// A file that should be on the node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wanted {
    pub file: ProfileFile,
    /// The version, as reports name it.
    pub digest: Digest,
    /// The digest of the text alone, by which a file is checked.
    pub content_digest: Digest,
    pub length: usize,
    pub is_audited: bool,
}

/// The resolved profiles, by name.
pub(crate) type WantedFiles = Arc<BTreeMap<String, Wanted>>;

/// A wanted file with its text.
#[derive(Clone, Debug)]
pub(crate) struct Profile {
    pub file: ProfileFile,
    pub digest: Digest,
    pub content_digest: Digest,
    pub content: Arc<str>,
    pub is_audited: bool,
}

impl Profile {
    pub fn new(file: ProfileFile, digest: Digest, content: &str) -> Self {
        Self {
            file,
            digest,
            content_digest: Digest::of([content]),
            content: content.into(),
            is_audited: false,
        }
    }

    /// Reads a `ResolvedProfile`. Gives `None` if it carries no file that this agent knows.
    pub fn read(json: &str) -> serde_json::Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
            spec: ResolvedProfileSpec,
        }
        #[derive(Deserialize)]
        struct Metadata {
            name: String,
        }
        let Object { metadata, spec } = serde_json::from_str(json)?;
        let resolved = ResolvedProfile::new(&metadata.name, spec);
        let spec = &resolved.spec;
        Ok(resolved.file().map(|file| Self {
            is_audited: spec.audit.is_some(),
            ..Self::new(file, spec.digest, &spec.content)
        }))
    }

    pub fn wanted(&self) -> Wanted {
        Wanted {
            file: self.file.clone(),
            digest: self.digest,
            content_digest: self.content_digest,
            length: self.content.len(),
            is_audited: self.is_audited,
        }
    }
}

/// The profiles at one moment of the watch.
pub(crate) struct Taken {
    pub arrivals: Vec<Profile>,
    pub wanted: Option<WantedFiles>,
    pub is_current: bool,
    pub warnings: Vec<NodeWarning>,
}

#[derive(Default)]
pub(crate) struct Profiles {
    state: Mutex<State>,
    changed: watch::Sender<()>,
    taken: Notify,
}

#[derive(Default)]
struct State {
    mirror: Mirror<Option<Wanted>>,
    /// What the mirror shows, once someone has asked for it.
    wanted: Option<WantedFiles>,
    arrivals: Vec<Profile>,
    arrival_bytes: usize,
}

impl State {
    fn wanted(&mut self) -> Option<WantedFiles> {
        if self.wanted.is_none() && self.mirror.is_known() {
            let files = self.mirror.readable();
            let files = files.filter_map(|(name, wanted)| Some((name.clone(), wanted.clone()?)));
            self.wanted = Some(Arc::new(files.collect()));
        }
        self.wanted.clone()
    }
}

impl Profiles {
    pub fn collection() -> Collection {
        Collection::all::<ResolvedProfile>()
    }

    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub async fn follow(&self, client: &Client) -> Infallible {
        feed::follow_at(Pace::PROMPT, client, &Self::collection(), Patient(self)).await
    }

    pub fn hear(&self, news: &News<'_>) {
        let state = &mut *self.state.lock();
        let changed = state.mirror.apply(news, |json| {
            let profile = Profile::read(json)?;
            let wanted = profile.as_ref().map(Profile::wanted);
            state.arrival_bytes += wanted.as_ref().map_or(0, |wanted| wanted.length);
            state.arrivals.extend(profile);
            Ok(wanted)
        });
        if changed {
            state.wanted = None;
        }
        if changed || state.arrival_bytes >= ARRIVAL_BYTES {
            self.changed.send_replace(());
        }
    }

    /// Gives what is known, and lets the watch go on.
    pub fn take(&self) -> Taken {
        let state = &mut *self.state.lock();
        state.arrival_bytes = 0;
        self.taken.notify_one();
        Taken {
            arrivals: mem::take(&mut state.arrivals),
            wanted: state.wanted(),
            is_current: state.mirror.is_current(),
            warnings: super::unreadable("ResolvedProfile", &state.mirror),
        }
    }

    /// `None` until the profiles have been listed.
    pub fn wanted(&self) -> Option<WantedFiles> {
        self.state.lock().wanted()
    }

    fn is_full(&self) -> bool {
        self.state.lock().arrival_bytes >= ARRIVAL_BYTES
    }
}

/// Holds the watch back until there is room for more text.
struct Patient<'a>(&'a Profiles);

impl Listener for Patient<'_> {
    async fn hear(&mut self, news: News<'_>) {
        self.0.hear(&news);
        while self.0.is_full() {
            self.0.taken.notified().await;
        }
    }
}

//! How far each source can be trusted.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::{Name, Source};

/// The state of one watch.
#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// It has listed everything, and has not broken since.
    Current,
    /// It has yet to list, or has broken.
    Behind {
        /// Since when.
        since: Timestamp,
        /// The last error, if there was one.
        error: Option<String>,
    },
    /// The API server does not serve the kind: its CRD is gone.
    Missing,
}

#[derive(Debug)]
struct Watch {
    health: Health,
    /// Whether this replica has ever known all of its objects.
    has_listed: bool,
    /// While a list is under way, the objects that were known before and that it has not shown yet.
    unconfirmed: Option<BTreeSet<Name>>,
}

impl Watch {
    fn error(&self) -> Option<&String> {
        match &self.health {
            Health::Behind { error, .. } => error.as_ref(),
            Health::Current | Health::Missing => None,
        }
    }
}

/// The watches of one replica.
#[derive(Debug, Default)]
pub struct Watches {
    watches: BTreeMap<Source, Watch>,
    unreadable: BTreeMap<(Source, Name), String>,
}

impl Watches {
    /// Each source that is followed, and how it stands.
    pub fn all(&self) -> impl Iterator<Item = (Source, &Health)> {
        let watches = self.watches.iter();
        watches.map(|(source, watch)| (*source, &watch.health))
    }

    /// Whether the source is up to date. One whose feature is off has nothing to show, and always is.
    pub fn is_current(&self, source: Source) -> bool {
        let watch = self.watches.get(&source);
        watch.is_none_or(|watch| watch.health == Health::Current)
    }

    /// Whether the source is up to date, or is known to have no objects because its CRD is gone.
    pub fn is_known(&self, source: Source) -> bool {
        let watch = self.watches.get(&source);
        watch.is_none_or(|watch| matches!(watch.health, Health::Current | Health::Missing))
    }

    /// Whether the API server does not serve the kind.
    pub fn is_missing(&self, source: Source) -> bool {
        let watch = self.watches.get(&source);
        watch.is_some_and(|watch| watch.health == Health::Missing)
    }

    /// Whether the watch has broken and has yet to recover. etcd may have been restored meanwhile.
    pub fn is_broken(&self, source: Source) -> bool {
        self.watches
            .get(&source)
            .is_some_and(|watch| watch.error().is_some())
    }

    /// Whether the source has been known at some time.
    pub fn has_listed(&self, source: Source) -> bool {
        let watch = self.watches.get(&source);
        watch.is_none_or(|watch| watch.has_listed)
    }

    /// The objects that are passed over, each with what is wrong with it.
    pub fn unreadable(&self) -> impl Iterator<Item = (Source, &Name, &str)> {
        let objects = self.unreadable.iter();
        objects.map(|((source, key), error)| (*source, key, error.as_str()))
    }

    /// Whether this replica watches the source at all.
    pub fn follows(&self, source: Source) -> bool {
        self.watches.contains_key(&source)
    }

    /// Starts afresh with these sources.
    pub(crate) fn follow(&mut self, sources: &[Source], now: Timestamp) {
        let fresh = |source: &Source| {
            let earlier = self.watches.get(source);
            let watch = Watch {
                health: Health::Behind {
                    since: now,
                    error: earlier.and_then(Watch::error).cloned(),
                },
                has_listed: earlier.is_some_and(|watch| watch.has_listed),
                unconfirmed: None,
            };
            (*source, watch)
        };
        self.watches = sources.iter().map(fresh).collect();
        self.unreadable
            .retain(|(source, _), _| sources.contains(source));
    }

    pub(crate) fn is_listing(&self, source: Source) -> bool {
        let watch = self.watches.get(&source);
        watch.is_some_and(|watch| watch.unconfirmed.is_some())
    }

    pub(crate) fn fall_behind(&mut self, source: Source, error: Option<String>, now: Timestamp) {
        let Some(watch) = self.watches.get_mut(&source) else {
            return;
        };
        match &mut watch.health {
            Health::Behind { error: last, .. } => *last = error.or(last.take()),
            // A kind that is missing is asked for again and again, which is no news.
            Health::Missing if error.is_none() => {}
            _ => watch.health = Health::Behind { since: now, error },
        }
    }

    pub(crate) fn set_known(&mut self, source: Source, health: Health) {
        if let Some(watch) = self.watches.get_mut(&source) {
            watch.health = health;
            watch.has_listed = true;
        }
    }

    pub(crate) fn start_list(&mut self, source: Source, mut known: BTreeSet<Name>) {
        let unreadable = self.unreadable().filter(|(of, ..)| *of == source);
        known.extend(unreadable.map(|(_, key, _)| key.clone()));
        if let Some(watch) = self.watches.get_mut(&source) {
            watch.unconfirmed = Some(known);
        }
    }

    /// Gives the objects that the list did not show.
    pub(crate) fn finish_list(&mut self, source: Source) -> BTreeSet<Name> {
        let watch = self.watches.get_mut(&source);
        let gone = watch.and_then(|watch| watch.unconfirmed.take());
        gone.unwrap_or_default()
    }

    /// Notes that an object was seen or removed, and whether it could be read.
    pub(crate) fn saw(&mut self, source: Source, key: &Name, error: Option<String>) {
        let watch = self.watches.get_mut(&source);
        if let Some(unconfirmed) = watch.and_then(|watch| watch.unconfirmed.as_mut()) {
            unconfirmed.remove(key);
        }
        crate::collections::store(&mut self.unreadable, &(source, key.clone()), error);
    }
}

//! One process of the controller.

use berth_index::{Event, Index, Key, Settings, Source};
use berth_profile::Policy;
use berth_reconcile::{
    Queue,
    lease::{self, Candidate},
};
use jiff::Timestamp;

use crate::{api::Api, feed::Feed};

/// The Lease. It is kept out of the API, so that a cluster at rest has no writes at all.
#[derive(Debug, Default)]
pub(crate) struct Lease {
    pub holder: Option<String>,
    pub version: u64,
}

/// One process of the controller.
pub(crate) struct Replica {
    pub identity: String,
    pub index: Index,
    pub feeds: Vec<Feed>,
    /// It has one while it leads.
    pub queue: Option<Queue>,
    /// It cannot reach the Lease before this time.
    pub cut_off_until: Timestamp,
    candidate: Candidate,
    renewed: Timestamp,
}

impl Replica {
    pub fn new(identity: String, settings: &Settings, now: Timestamp) -> Self {
        Self {
            index: Index::new(settings.clone(), Policy::default(), now),
            feeds: Source::shared().into_iter().map(Feed::new).collect(),
            queue: None,
            cut_off_until: Timestamp::MIN,
            candidate: Candidate::new(identity.clone()),
            renewed: Timestamp::MIN,
            identity,
        }
    }

    /// Whether the Service sends requests to it.
    pub fn is_ready(&self) -> bool {
        let mut sources = Source::shared().into_iter();
        sources.all(|source| self.index.watches().has_listed(source))
    }

    pub fn feed(&mut self, source: Source) -> Option<&mut Feed> {
        self.feeds.iter_mut().find(|feed| feed.source == source)
    }

    /// The revision that a watch has come to.
    pub fn shown(&self, source: Source) -> u64 {
        let feed = self.feeds.iter().find(|feed| feed.source == source);
        feed.map_or(0, |feed| feed.shown)
    }

    pub fn apply(&mut self, event: Event, now: Timestamp) {
        let dirty = self.index.apply(event, now);
        self.mark(dirty);
    }

    pub fn mark(&mut self, keys: Vec<Key>) {
        if let Some(queue) = &mut self.queue {
            queue.mark(keys);
        }
    }

    /// Takes in at most this many events of one watch, and says how many there were.
    pub fn deliver(&mut self, api: &Api, source: Source, at_most: usize) -> usize {
        let Some(feed) = self.feeds.iter().position(|feed| feed.source == source) else {
            return 0;
        };
        let mut count = 0;
        while count < at_most
            && let Some(event) = self.feeds[feed].next(api, &self.index)
        {
            self.apply(event, api.now);
            count += 1;
        }
        count
    }

    /// Takes or renews the Lease, if it may.
    pub fn claim(&mut self, lease: &mut Lease, now: Timestamp) {
        let clock = now.as_duration().unsigned_abs();
        let version = lease.version.to_string();
        if now >= self.cut_off_until
            && self
                .candidate
                .may_claim(lease.holder.as_deref(), &version, clock)
        {
            lease.holder = Some(self.identity.clone());
            lease.version += 1;
            self.renewed = now;
        }
    }

    pub fn may_lead(&self, now: Timestamp) -> bool {
        now < self.renewed + lease::TENURE
    }

    /// Starts to lead. If not `afresh`, it keeps the watches that it has, which a real leader never does.
    pub fn lead(&mut self, now: Timestamp, afresh: bool) {
        self.index.lead(now);
        let earlier = std::mem::take(&mut self.feeds);
        for source in Source::of_leader(self.index.settings()) {
            let mut feed = Feed::new(source);
            if let Some(old) = earlier.iter().find(|old| old.source == source) {
                feed.is_stalled = old.is_stalled && !afresh;
                if !afresh && old.can_resume() {
                    feed.resume_from(old.shown);
                    self.index.apply(Event::Resumed(source), now);
                }
            }
            self.feeds.push(feed);
        }
        self.queue = Some(Queue::new(&self.index));
    }

    pub fn stand_down(&mut self, now: Timestamp) {
        self.queue = None;
        self.renewed = Timestamp::MIN;
        self.index.stand_down(now);
        self.feeds = Source::shared().into_iter().map(Feed::new).collect();
    }
}

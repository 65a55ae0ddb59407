//! The loop of a feed: list, watch, and after a break resume or list again.
//!
//! If etcd is restored from a snapshot, the API server still accepts a watch from the old position, and stays silent
//! about everything up to that position. So a broken watch is resumed only on proof that history is unchanged:
//!
//! 1. The store's revision has not gone back.
//! 2. A watch from just before the last event begins with that very event. A snapshot that holds the event holds the
//!    whole view, and this shows it even when the restored store has since passed the old position.
//!
//! Without that proof, as when there was no event since the list, the feed lists again.

use std::{
    convert::Infallible,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use kube::{
    Client,
    api::WatchParams,
    core::{Request, Status},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Collection, Listener, News, Pace,
    pages::{Freshness, Pages, current_revision},
    stream::Stream,
};
use crate::RequestError;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(8);
const MISSING_RETRY: Duration = Duration::from_secs(4);
/// A feed that ran this long was healthy, and is retried promptly.
const HEALTHY_AFTER: Duration = Duration::from_secs(30);
/// The API server replays a past event at once, if it has it.
const REPLAY_TIMEOUT: Duration = Duration::from_secs(3);

/// Why a feed stopped.
enum Break {
    /// The watch may be resumed.
    Interrupted(String),
    /// The position is of no more use.
    Expired(String),
    /// The collection is not served.
    Missing,
}

impl From<RequestError> for Break {
    fn from(error: RequestError) -> Self {
        match error.status().map(|status| status.code) {
            Some(404) => Self::Missing,
            Some(410) => Self::Expired(error.to_string()),
            _ => Self::Interrupted(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Break {
    fn from(error: serde_json::Error) -> Self {
        Self::Interrupted(format!("the answer is not a watch event: {error}"))
    }
}

/// The last event that was passed on.
#[derive(Clone, Copy, PartialEq)]
struct LastEvent {
    revision: u64,
    hash: u64,
}

pub(super) struct Follower<'a, L> {
    pace: Pace,
    client: &'a Client,
    collection: &'a Collection,
    listener: L,
    position: u64,
    last_event: Option<LastEvent>,
}

/// An open watch.
struct Watch {
    stream: Stream,
    /// When the API server is due to end it, at the earliest and at the latest.
    due: (Instant, Instant),
}

impl<'a, L: Listener> Follower<'a, L> {
    pub fn new(pace: Pace, client: &'a Client, collection: &'a Collection, listener: L) -> Self {
        Self {
            pace,
            client,
            collection,
            listener,
            position: 0,
            last_event: None,
        }
    }

    pub async fn run(mut self) -> Infallible {
        let mut retry = FIRST_RETRY;
        let mut was_missing = false;
        loop {
            let started = Instant::now();
            let Err(cause) = self.follow().await;
            if started.elapsed() > HEALTHY_AFTER {
                retry = FIRST_RETRY;
            }
            let path = &self.collection.path;
            let is_missing = matches!(cause, Break::Missing);
            if !matches!(cause, Break::Interrupted(_)) {
                self.last_event = None;
            }
            match cause {
                Break::Missing => {
                    if !was_missing {
                        tracing::warn!(path, "the API server does not serve this collection");
                    }
                    self.listener.hear(News::Missing).await;
                    retry = retry.min(MISSING_RETRY);
                }
                Break::Interrupted(error) | Break::Expired(error) => {
                    tracing::warn!(path, error, "watch broke");
                    self.listener.hear(News::Lost(error)).await;
                }
            }
            was_missing = is_missing;
            // Thousands of agents lose the same API server at the same moment.
            sleep(retry.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            retry = (retry * 2).min(LAST_RETRY);
        }
    }

    async fn follow(&mut self) -> Result<Infallible, Break> {
        let mut watch = if let Some(watch) = self.resume().await? {
            self.listener.hear(News::Resumed).await;
            watch
        } else {
            self.list().await?;
            self.open(self.position).await?
        };
        loop {
            while let Some(line) = watch.stream.line().await? {
                self.pass_on(&Event::parse(&line)?).await?;
            }
            // An API server that ends a watch on time was there all along, which leaves no time for a restore.
            let (earliest, latest) = watch.due;
            if !(earliest..=latest).contains(&Instant::now()) {
                return Err(Break::Interrupted("the API server ended the watch".into()));
            }
            watch = self.open(self.position).await?;
        }
    }

    /// A watch that goes on after the last event, or `None` if history may have changed.
    async fn resume(&mut self) -> Result<Option<Watch>, Break> {
        let Some(last) = self.last_event else {
            return Ok(None);
        };
        if current_revision(self.client, self.collection).await? < self.position {
            return Ok(None);
        }
        let mut watch = match self.open(last.revision.saturating_sub(1)).await {
            Err(Break::Expired(_)) => return Ok(None),
            other => other?,
        };
        let Ok(first) = timeout(REPLAY_TIMEOUT, watch.stream.line()).await else {
            return Ok(None);
        };
        let Some(line) = first? else {
            return Ok(None);
        };
        let is_replayed = Event::parse(&line)?.identity() == Some(last);
        Ok(is_replayed.then_some(watch))
    }

    async fn list(&mut self) -> Result<(), Break> {
        self.last_event = None;
        let freshness = if self.pace.cached_lists {
            Freshness::Cached
        } else {
            Freshness::Consistent
        };
        let mut pages = Pages::open(self.client, self.collection, freshness).await?;
        self.listener.hear(News::Listing).await;
        while let Some(object) = pages.next().await? {
            self.listener.hear(News::Put(&object)).await;
        }
        self.position = pages.revision();
        self.listener.hear(News::Listed).await;
        self.listener.hear(News::Reached(self.position)).await;
        Ok(())
    }

    // The listener is `Send` but not `Sync`, so the future may not hold a shared reference to `self`.
    async fn open(&mut self, after: u64) -> Result<Watch, Break> {
        // Watches that began together drift apart.
        let length = self.pace.watch.mul_f64(0.85 + fastrand::f64() * 0.15);
        let seconds = u32::try_from(length.as_secs()).unwrap_or(u32::MAX).max(1);
        let length = Duration::from_secs(seconds.into());
        let params = WatchParams {
            field_selector: self.collection.fields.clone(),
            label_selector: self.collection.labels.clone(),
            ..WatchParams::default().timeout(seconds)
        };
        let all = Request::new(&self.collection.path);
        let request = if self.collection.only_metadata {
            all.watch_metadata(&params, &after.to_string())
        } else {
            all.watch(&params, &after.to_string())
        };
        let earliest = Instant::now() + length;
        let stream = Stream::open(self.client, request, self.pace.watch + self.pace.grace).await?;
        let latest = Instant::now() + length + self.pace.grace;
        Ok(Watch {
            stream,
            due: (earliest, latest),
        })
    }

    async fn pass_on(&mut self, event: &Event<'_>) -> Result<(), Break> {
        let object = event.object.get();
        let news = match event.r#type {
            Type::Added | Type::Modified => News::Put(object),
            Type::Deleted => News::Delete(object),
            Type::Bookmark => {
                self.reach(event.revision().unwrap_or_default()).await;
                return Ok(());
            }
            Type::Error => {
                let status: Status = serde_json::from_str(object)?;
                return Err(RequestError::from(kube::Error::Api(status.boxed())).into());
            }
        };
        let identity = event.identity();
        if identity.is_some_and(|event| event.revision <= self.position) {
            return Err(Break::Expired("the store's history has changed".into()));
        }
        self.listener.hear(news).await;
        self.last_event = identity;
        if let Some(event) = identity {
            self.reach(event.revision).await;
        }
        Ok(())
    }

    async fn reach(&mut self, revision: u64) {
        self.position = self.position.max(revision);
        self.listener.hear(News::Reached(self.position)).await;
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: Type,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Clone, Copy, Deserialize, Hash)]
#[serde(rename_all = "UPPERCASE")]
enum Type {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl<'a> Event<'a> {
    fn parse(line: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(line)
    }

    fn revision(&self) -> Option<u64> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            resource_version: String,
        }
        let object: Object = serde_json::from_str(self.object.get()).ok()?;
        object.metadata.resource_version.parse().ok()
    }

    fn identity(&self) -> Option<LastEvent> {
        let mut hasher = DefaultHasher::new();
        (self.r#type, self.object.get()).hash(&mut hasher);
        Some(LastEvent {
            revision: self.revision()?,
            hash: hasher.finish(),
        })
    }
}

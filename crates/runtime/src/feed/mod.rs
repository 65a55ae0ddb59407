//! Following a collection of objects, as undecoded JSON.
//!
//! The feed reads nothing of an object but its revision, so no object can break it. It holds one object at a time, so
//! its memory does not grow with the collection.

mod follower;
mod items;
mod mirror;
mod pages;
mod stream;

use std::{convert::Infallible, time::Duration};

use kube::{Client, Resource};

use crate::RequestError;
use follower::Follower;
pub use mirror::{Mirror, decode};
use pages::{Freshness, Pages};

/// The objects of one kind that pass the selectors.
#[derive(Clone, Debug)]
pub struct Collection {
    /// The path of the collection, such as `/api/v1/pods`.
    pub path: String,
    /// A field selector.
    pub fields: Option<String>,
    /// A label selector.
    pub labels: Option<String>,
    /// Whether the API server is to send only the metadata of each object.
    pub only_metadata: bool,
}

impl Collection {
    /// Every object at a path.
    pub fn at(path: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            fields: None,
            labels: None,
            only_metadata: false,
        }
    }

    /// Every object of a kind, in all namespaces.
    pub fn all<K: Resource<DynamicType = ()>>() -> Self {
        Self::at(K::url_path(&(), None))
    }

    /// The objects of a kind in one namespace.
    pub fn namespaced<K: Resource<DynamicType = ()>>(namespace: &str) -> Self {
        Self::at(K::url_path(&(), Some(namespace)))
    }

    /// Only the object with this name.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        self.with_fields(format!("metadata.name={name}"))
    }

    /// Sets the field selector.
    #[must_use]
    pub fn with_fields(mut self, selector: impl Into<String>) -> Self {
        self.fields = Some(selector.into());
        self
    }

    /// Sets the label selector.
    #[must_use]
    pub fn with_labels(mut self, selector: impl Into<String>) -> Self {
        self.labels = Some(selector.into());
        self
    }
}

/// What a follower is told.
#[derive(Debug)]
pub enum News<'a> {
    /// A full list begins. Whatever is not `Put` again before `Listed` is gone. A list that breaks never gets its
    /// `Listed`, and a later one begins afresh.
    Listing,
    /// One object's JSON. In a list, an object of a built-in kind has no `apiVersion` or `kind`.
    Put(&'a str),
    /// The last JSON of an object that is gone, or that no longer passes the selectors.
    Delete(&'a str),
    /// The list is complete, and the view is current.
    Listed,
    /// The view is at least as new as this revision. It follows `Listed`, each event and each bookmark, and can go back
    /// only after a `Listing`. While nothing in the collection changes, the next may be a minute or more away.
    Reached(u64),
    /// The watch or the list broke, for this reason. The view is out of date until `Resumed` or `Listed`.
    Lost(String),
    /// The watch goes on from where it broke, with nothing missed.
    Resumed,
    /// The API server does not serve this collection. It is asked again every few seconds.
    Missing,
}

/// Takes in news. The feed reads no further until the listener is done, so a slow listener costs no memory.
pub trait Listener: Send {
    /// Takes in one piece of news.
    fn hear(&mut self, news: News<'_>) -> impl Future<Output = ()> + Send;
}

impl<F: FnMut(News<'_>) + Send> Listener for F {
    async fn hear(&mut self, news: News<'_>) {
        self(news);
    }
}

/// How a feed weighs promptness against the API server's work.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The API server is asked to end each watch after at most this long. Nothing else shows that a quiet one is alive.
    pub watch: Duration,
    /// How much longer a watch may stay silent before it counts as dead.
    pub grace: Duration,
    /// Whether a list may come from the API server's cache, in one page. The watch makes up for what the cache lacks.
    pub cached_lists: bool,
}

impl Pace {
    /// Lists are consistent, and a dead connection is noticed within 65 seconds.
    pub const PROMPT: Self = Self {
        watch: Duration::from_secs(55),
        grace: Duration::from_secs(10),
        cached_lists: false,
    };

    /// For a small collection that every node follows. It never makes the API server read etcd, and a dead connection
    /// is noticed within 5 minutes.
    pub const THRIFTY: Self = Self {
        watch: Duration::from_secs(290),
        grace: Duration::from_secs(10),
        cached_lists: true,
    };
}

/// Lists and watches for ever, at [`Pace::PROMPT`].
pub async fn follow(
    client: &Client,
    collection: &Collection,
    on: impl FnMut(News<'_>) + Send,
) -> Infallible {
    follow_at(Pace::PROMPT, client, collection, on).await
}

/// Lists and watches for ever, for a listener that may have to wait.
pub async fn follow_at(
    pace: Pace,
    client: &Client,
    collection: &Collection,
    listener: impl Listener,
) -> Infallible {
    Follower::new(pace, client, collection, listener)
        .run()
        .await
}

/// Visits every object of a consistent list, and gives the list's revision.
pub async fn list(
    client: &Client,
    collection: &Collection,
    mut visit: impl FnMut(&str) + Send,
) -> Result<u64, RequestError> {
    let mut pages = Pages::open(client, collection, Freshness::Consistent).await?;
    while let Some(object) = pages.next().await? {
        visit(&object);
    }
    Ok(pages.revision())
}

/// The current revision of the store that holds the collection, from one small consistent read.
pub async fn revision(client: &Client, collection: &Collection) -> Result<u64, RequestError> {
    pages::current_revision(client, collection).await
}

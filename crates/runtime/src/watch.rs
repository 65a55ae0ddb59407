//! Following a collection of objects.

use std::{convert::Infallible, fmt::Debug, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{Config, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(8);
/// How long one page of a list may take.
const PAGE_TIMEOUT: Duration = Duration::from_secs(65);

/// News of a collection whose objects were converted to `T`.
#[derive(Debug)]
pub enum Change<T> {
    /// These are all of the objects. The view is current from here on.
    Reset(Vec<T>),
    /// An object was added or changed.
    Put(T),
    /// An object is gone.
    Delete(T),
    /// The watch broke. The view is out of date until the next `Reset`, which says nothing about what exists.
    Lost,
}

/// Settings for a watch whose news is urgent. A connection that dies without a word is noticed only at the time-out.
pub fn prompt() -> Config {
    Config::default().timeout(60)
}

/// Narrows a watch to one object.
pub fn named(config: Config, name: &str) -> Config {
    config.fields(&format!("metadata.name={name}"))
}

/// Lists and watches for ever. Objects are converted as they arrive, so only one page is ever held in full.
///
/// After any error this lists again instead of resuming. If etcd was restored from a snapshot meanwhile, a watch from
/// the old position would be accepted, and would stay silent about everything up to that position.
pub async fn follow<K, T>(
    api: Api<K>,
    config: Config,
    convert: impl Fn(K) -> T,
    mut on: impl FnMut(Change<T>),
) -> Infallible
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut retry = FIRST_RETRY;
    loop {
        let started = Instant::now();
        let mut events = watcher(api.clone(), config.clone()).boxed();
        let mut listing = Some(Vec::new());
        let error = loop {
            let limit = if listing.is_some() {
                PAGE_TIMEOUT
            } else {
                Duration::MAX
            };
            match timeout(limit, events.next()).await {
                Ok(Some(Ok(Event::Init))) => listing = Some(Vec::new()),
                Ok(Some(Ok(Event::InitApply(object)))) => {
                    listing.get_or_insert_default().push(convert(object));
                }
                Ok(Some(Ok(Event::InitDone))) => {
                    on(Change::Reset(listing.take().unwrap_or_default()));
                }
                Ok(Some(Ok(Event::Apply(object)))) => on(Change::Put(convert(object))),
                Ok(Some(Ok(Event::Delete(object)))) => on(Change::Delete(convert(object))),
                Ok(Some(Err(error))) => break error.to_string(),
                Ok(None) | Err(_) => break "the API server did not answer".into(),
            }
        };
        drop(events);
        on(Change::Lost);
        tracing::warn!(
            resource = api.resource_url(),
            error,
            "watch broke; listing again"
        );
        retry = if started.elapsed() > LAST_RETRY * 4 {
            FIRST_RETRY
        } else {
            (retry * 2).min(LAST_RETRY)
        };
        // Thousands of agents lose the same API server at the same moment.
        sleep(retry.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
    }
}

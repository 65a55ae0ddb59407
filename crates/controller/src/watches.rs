//! Keeps the index up to date.

use std::{convert::Infallible, time::Duration};

use berth_index::{Event, Object, Source};
use berth_runtime::feed::{self, Collection, Listener, News, Pace};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep};

use crate::replica::Replica;

/// How long one watch may keep the thread while others wait.
const SLICE: Duration = Duration::from_millis(2);

/// Lists every source of the replica's role afresh, and follows it.
pub(crate) async fn follow(replica: &Replica) -> Infallible {
    let sources: Vec<Source> = {
        let index = replica.index.read();
        index.watches().all().map(|(source, _)| source).collect()
    };
    let watches = sources
        .into_iter()
        .map(|source| follow_one(replica, source));
    match watches.collect::<FuturesUnordered<_>>().next().await {
        Some(never) => never,
        None => std::future::pending().await,
    }
}

/// What is watched for a source.
pub(crate) fn collection(replica: &Replica, source: Source) -> Collection {
    Collection {
        path: source.watched_path(&replica.options.settings),
        fields: source.fields(),
        labels: source.labels(),
        only_metadata: source == Source::Histories,
    }
}

async fn follow_one(replica: &Replica, source: Source) -> Infallible {
    let collection = collection(replica, source);
    loop {
        let reader = Reader {
            replica,
            source,
            slice_began: Instant::now(),
        };
        tokio::select! {
            never = feed::follow_at(Pace::PROMPT, &replica.client, &collection, reader) => match never {},
            () = until_a_list_is_needed(replica, source) => {}
        }
    }
}

/// The index drops the specs of profiles for which it has no room. Once there is room, only a list brings them back.
async fn until_a_list_is_needed(replica: &Replica, source: Source) {
    let Source::Profiles(kind) = source else {
        return std::future::pending().await;
    };
    loop {
        sleep(Duration::from_secs(2)).await;
        let index = replica.index.read();
        if index.watches().is_current(source) && index.catalog().needs_listing(kind) {
            return;
        }
    }
}

struct Reader<'a> {
    replica: &'a Replica,
    source: Source,
    slice_began: Instant,
}

impl Reader<'_> {
    /// Objects are decoded here, before the index is locked.
    fn event(&self, news: News<'_>) -> Option<Event> {
        let (source, options) = (self.source, &self.replica.options);
        Some(match news {
            News::Put(json) => {
                Object::read(source, json, &options.settings, &options.policy).into()
            }
            News::Delete(json) => Object::deleted(source, json).into(),
            News::Listing => Event::Listing(source),
            News::Listed => Event::Listed(source),
            News::Lost(error) => Event::Lost(source, error),
            News::Resumed => Event::Resumed(source),
            News::Missing => Event::Missing(source),
            News::Reached(_) => return None,
        })
    }

    fn note_progress_of_pods(&self, news: &News<'_>) {
        let reached = match news {
            News::Reached(revision) => *revision,
            News::Listing | News::Lost(_) | News::Missing => 0,
            _ => return,
        };
        self.replica.pods_reached.send_replace(reached);
    }
}

impl Listener for Reader<'_> {
    async fn hear(&mut self, news: News<'_>) {
        if self.source == Source::Pods {
            self.note_progress_of_pods(&news);
        }
        if let Some(event) = self.event(news) {
            self.replica.apply(event);
        }
        if self.slice_began.elapsed() > SLICE {
            tokio::task::yield_now().await;
            self.slice_began = Instant::now();
        }
    }
}

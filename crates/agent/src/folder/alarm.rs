//! Noticing that someone has changed the profile folder.

use berth_api::ProfileFile;
use futures::StreamExt;
use inotify::{EventStream, Inotify};
use parking_lot::Mutex;

use super::{Folder, Inner};

/// Tells when someone changes the folder.
#[derive(Default)]
pub(crate) struct Alarm(Option<EventStream<Vec<u8>>>);

impl Alarm {
    /// Returns after a change, having marked what must be read again.
    pub async fn rings(&mut self, folder: &Folder) {
        let Some(events) = &mut self.0 else {
            return std::future::pending().await;
        };
        let batch = events.ready_chunks(4096).next().await.unwrap_or_default();
        if batch.is_empty() || batch.iter().any(Result::is_err) {
            self.0 = None;
        }
        // An event with no name is about the folder itself, or says that events were lost.
        for event in batch.into_iter().flatten() {
            match event
                .name
                .map(|name| name.to_str().and_then(ProfileFile::named))
            {
                Some(Some(file)) => folder.distrust(Some(&file)),
                Some(None) => {}
                None => folder.distrust(None),
            }
        }
    }
}

impl Folder {
    /// A folder and its alarm. Where inotify instances have run out, changes are found only by the periodic rescan.
    pub fn watched() -> (Alarm, Self) {
        let events = Inotify::init().and_then(|inotify| inotify.into_event_stream(vec![0; 1024]));
        let events = events
            .inspect_err(|error| tracing::warn!(%error, "cannot watch the profile folder"))
            .ok();
        let folder = Self(Mutex::new(Inner {
            watches: events.as_ref().map(EventStream::watches),
            ..Inner::default()
        }));
        (Alarm(events), folder)
    }
}

//! One object, as its watch last showed it.

use std::convert::Infallible;

use berth_runtime::feed::{self, Collection, Mirror};
use kube::{Api, Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

pub(super) struct Followed<K> {
    pub api: Api<K>,
    pub name: String,
    mirror: Mutex<Mirror<K>>,
}

impl<K: Resource + Clone + PartialEq + DeserializeOwned + Send> Followed<K> {
    pub fn new(api: Api<K>, name: &str) -> Self {
        Self {
            api,
            name: name.into(),
            mirror: Mutex::default(),
        }
    }

    fn collection(&self) -> Collection {
        Collection::at(self.api.resource_url()).named(&self.name)
    }

    pub async fn follow(&self, client: &Client, changed: &Notify) -> Infallible {
        feed::follow(client, &self.collection(), |news| {
            let mut mirror = self.mirror.lock();
            if mirror.apply(&news, feed::decode) {
                for (object, error) in mirror.unreadable() {
                    tracing::error!(object, error, "cannot read it to maintain the certificate");
                }
                changed.notify_one();
            }
        })
        .await
    }

    /// The object or nothing, if it is known which.
    pub fn get(&self) -> Option<Vec<K>> {
        let mirror = self.mirror.lock();
        if !mirror.is_current() || mirror.unreadable().next().is_some() {
            return None;
        }
        Some(mirror.readable().map(|(_, one)| one.clone()).collect())
    }

    /// The object as the API server has it now, if it exists.
    pub async fn read_live(&self, client: &Client) -> anyhow::Result<Option<K>> {
        let mut found = None;
        let visit = |json: &str| found = Some(feed::decode(json));
        feed::list(client, &self.collection(), visit).await?;
        Ok(found.transpose()?)
    }
}

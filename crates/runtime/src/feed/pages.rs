//! A list, one object at a time, in pages whose size follows the weight of the objects.

use std::time::Duration;

use kube::{Client, api::ListParams, core::Request};
use serde::{Deserialize, de::Error};

use super::{Collection, items::Splitter, stream::Stream};
use crate::RequestError;

/// The API server gives up on a list after 60 seconds.
const SILENCE: Duration = Duration::from_secs(65);
/// How many objects are asked for while their weight is unknown.
const FIRST_PAGE: u32 = 50;
const LARGEST_PAGE: u32 = 500;
/// What a page should weigh. The API server holds a whole page in memory, several times over.
const PAGE_BYTES: usize = 8 << 20;
/// Other tasks get a turn after this many bytes.
const TURN_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) enum Freshness {
    Consistent,
    Cached,
}

/// A list that is being read.
pub(super) struct Pages<'a> {
    client: &'a Client,
    collection: &'a Collection,
    page: Page,
    revision: u64,
    bytes_this_turn: usize,
}

impl<'a> Pages<'a> {
    pub async fn open(
        client: &'a Client,
        collection: &'a Collection,
        freshness: Freshness,
    ) -> Result<Self, RequestError> {
        let params = match freshness {
            Freshness::Consistent => selectors(collection).limit(FIRST_PAGE),
            Freshness::Cached => selectors(collection).match_any(),
        };
        Ok(Self {
            client,
            collection,
            page: Page::open(client, collection, &params).await?,
            revision: 0,
            bytes_this_turn: 0,
        })
    }

    /// The next object, or `None` once the list is complete.
    pub async fn next(&mut self) -> Result<Option<String>, RequestError> {
        if self.bytes_this_turn >= TURN_BYTES {
            self.bytes_this_turn = 0;
            tokio::task::yield_now().await;
        }
        loop {
            if let Some(object) = self.page.next().await? {
                self.bytes_this_turn += object.len();
                return Ok(Some(object));
            }
            let end = self.page.end()?;
            self.revision = end.revision()?;
            let Some(token) = end.r#continue.filter(|token| !token.is_empty()) else {
                return Ok(None);
            };
            let params = selectors(self.collection)
                .limit(self.page.next_limit())
                .continue_token(&token);
            self.page = Page::open(self.client, self.collection, &params).await?;
        }
    }

    /// The revision of a complete list.
    pub fn revision(&self) -> u64 {
        self.revision
    }
}

pub(super) async fn current_revision(
    client: &Client,
    collection: &Collection,
) -> Result<u64, RequestError> {
    // Other selectors make the API server search for a match. A name does not, and may be all that the role allows.
    let mut params = ListParams::default().limit(1);
    params.field_selector = collection
        .fields
        .clone()
        .filter(|fields| fields.starts_with("metadata.name="));
    let request = Request::new(&collection.path).list_metadata(&params);
    let mut page = Page::new(Stream::open(client, request, SILENCE).await?);
    while page.next().await?.is_some() {}
    page.end()?.revision()
}

fn selectors(collection: &Collection) -> ListParams {
    ListParams {
        field_selector: collection.fields.clone(),
        label_selector: collection.labels.clone(),
        ..ListParams::default()
    }
}

struct Page {
    stream: Stream,
    splitter: Splitter,
    objects: usize,
    bytes: usize,
}

impl Page {
    fn new(stream: Stream) -> Self {
        Self {
            stream,
            splitter: Splitter::default(),
            objects: 0,
            bytes: 0,
        }
    }

    async fn open(
        client: &Client,
        collection: &Collection,
        params: &ListParams,
    ) -> Result<Self, RequestError> {
        let all = Request::new(&collection.path);
        let request = if collection.only_metadata {
            all.list_metadata(params)
        } else {
            all.list(params)
        };
        Ok(Self::new(Stream::open(client, request, SILENCE).await?))
    }

    async fn next(&mut self) -> Result<Option<String>, RequestError> {
        let object = self.stream.item(&mut self.splitter).await?;
        if let Some(object) = &object {
            self.objects += 1;
            self.bytes += object.len();
        }
        Ok(object)
    }

    /// Fails if the page was cut short.
    fn end(&self) -> Result<ListMeta, RequestError> {
        let envelope: Envelope =
            serde_json::from_slice(self.splitter.envelope()).map_err(kube::Error::SerdeError)?;
        Ok(envelope.metadata)
    }

    /// How many objects like those of this page fit in the next.
    fn next_limit(&self) -> u32 {
        let Some(fitting) = (PAGE_BYTES.saturating_mul(self.objects)).checked_div(self.bytes)
        else {
            return FIRST_PAGE;
        };
        u32::try_from(fitting).map_or(LARGEST_PAGE, |fitting| fitting.clamp(1, LARGEST_PAGE))
    }
}

#[derive(Deserialize)]
struct Envelope {
    metadata: ListMeta,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMeta {
    resource_version: String,
    r#continue: Option<String>,
}

impl ListMeta {
    fn revision(&self) -> Result<u64, RequestError> {
        let version = &self.resource_version;
        version.parse().map_err(|_| {
            let message = format!("the list's resourceVersion {version:?} is not a number");
            kube::Error::SerdeError(serde_json::Error::custom(message)).into()
        })
    }
}

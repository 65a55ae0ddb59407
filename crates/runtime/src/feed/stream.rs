//! Reading a response piece by piece, with a time limit on each piece.

use std::{pin::Pin, time::Duration};

use axum::http::Request;
use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::Client;

use super::items::Splitter;
use crate::{RequestError, within};

/// The body of a successful response.
pub(super) struct Stream {
    body: Pin<Box<dyn AsyncBufRead + Send>>,
    silence: Duration,
}

impl Stream {
    /// Sends a request. The answer may stay silent for `silence` at a time.
    pub async fn open(
        client: &Client,
        request: Result<Request<Vec<u8>>, kube::core::request::Error>,
        silence: Duration,
    ) -> Result<Self, RequestError> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let body = Box::pin(within(silence, client.request_stream(request)).await?);
        Ok(Self { body, silence })
    }

    /// The next item of a list, or `None` at the end of the response.
    pub async fn item(&mut self, splitter: &mut Splitter) -> Result<Option<String>, RequestError> {
        loop {
            let bytes = self.fill().await?;
            if bytes.is_empty() {
                return Ok(None);
            }
            let (taken, item) = splitter.take(bytes);
            self.body.consume_unpin(taken);
            if let Some(item) = item {
                return Ok(Some(text(item)));
            }
        }
    }

    /// The next line, or `None` at the end of the response.
    pub async fn line(&mut self) -> Result<Option<String>, RequestError> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            let mut bytes = self.fill().await?;
            if bytes.is_empty() {
                break;
            }
            let taken = std::io::BufRead::read_until(&mut bytes, b'\n', &mut line)
                .map_err(kube::Error::ReadEvents)?;
            self.body.consume_unpin(taken);
        }
        Ok((!line.is_empty()).then(|| text(line)))
    }

    async fn fill(&mut self) -> Result<&[u8], RequestError> {
        // Bytes that have already arrived are always ready, so a long answer would keep other tasks from running.
        tokio::task::coop::consume_budget().await;
        let (silence, fill) = (self.silence, self.body.fill_buf());
        within(silence, async {
            fill.await.map_err(kube::Error::ReadEvents)
        })
        .await
    }
}

/// Bytes that are not UTF-8 are replaced, so that they cannot break the feed.
fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

//! The one way by which the leader changes anything.

use std::{sync::Arc, time::Duration};

use berth_index::clip;
use berth_reconcile::{Method, Outcome, Request, lease};
use berth_runtime::{RequestError, within};
use kube::Client;
use serde_json::Value;

use crate::{replica::Replica, requests, tenure::Term};

/// No longer than the time between one leader's last write and the next one's first.
const WRITE_TIMEOUT: Duration = lease::DURATION.saturating_sub(lease::TENURE);
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// Writes for as long as one term lasts.
pub(super) struct Writer {
    pub replica: Arc<Replica>,
    pub term: Term,
}

impl Writer {
    pub async fn send(&self, request: &Request) -> Result<(), RequestError> {
        self.send_with(&self.replica.client, request).await
    }

    pub async fn send_with(&self, client: &Client, request: &Request) -> Result<(), RequestError> {
        if !self.replica.tenure.covers(self.term) {
            // The term is ending, and takes this job with it.
            return std::future::pending().await;
        }
        within(WRITE_TIMEOUT, requests::send(client, request)).await
    }

    /// Sends a request, and says what became of it.
    pub async fn write(&self, request: &Request) -> Outcome {
        let Err(error) = self.send(request).await else {
            return Outcome::Done;
        };
        let outcome = classify(request.method, &error);
        if outcome != Outcome::Stale {
            tracing::warn!(path = request.path, %error, "write failed");
        }
        outcome
    }

    /// The object at a path, if there is one.
    pub async fn read(&self, path: &str) -> Result<Option<Value>, RequestError> {
        within(READ_TIMEOUT, requests::get(&self.replica.client, path)).await
    }
}

fn classify(method: Method, error: &RequestError) -> Outcome {
    let Some(status) = error.status() else {
        return Outcome::Failed;
    };
    let refused = || Outcome::Refused(clip(&status.message, 400).into());
    match status.code {
        // What is missing then is the kind or the namespace, of which no watch on the object would tell.
        404 if method == Method::Create => refused(),
        404 | 409 => Outcome::Stale,
        400 | 403 | 413 | 422 => refused(),
        _ => Outcome::Failed,
    }
}

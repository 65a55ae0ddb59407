//! The process plumbing that the controller and the agent share: watches, probes and metrics serving.

pub mod feed;
pub mod ops;

use std::{future::Future, time::Duration};

/// A request that failed, or got no answer in time.
#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    /// The client or the server gave an error.
    #[error(transparent)]
    Failed(#[from] kube::Error),
    /// The time ran out.
    #[error("the API server did not answer within {0:?}")]
    TimedOut(Duration),
}

impl RequestError {
    /// The API server's answer, if it gave one.
    pub fn status(&self) -> Option<&kube::core::Status> {
        match self {
            Self::Failed(kube::Error::Api(status)) => Some(status),
            _ => None,
        }
    }

    /// Whether the object was changed, created or removed by someone else first.
    pub fn is_stale(&self) -> bool {
        self.status()
            .is_some_and(|status| matches!(status.code, 404 | 409))
    }
}

/// Puts a time limit on a request. The client has none of its own, and a dead connection would hang for ever.
pub async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    Ok(tokio::time::timeout(limit, request)
        .await
        .map_err(|_| RequestError::TimedOut(limit))??)
}

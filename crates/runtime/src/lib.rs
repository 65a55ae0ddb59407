//! The process plumbing that the controller and the agent share: watches, probes and metrics serving.

mod error;
pub mod feed;
pub mod ops;

use std::{future::Future, time::Duration};

pub use error::RequestError;

/// Puts a time limit on a request. The client has none of its own, and a dead connection would hang for ever.
pub async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, RequestError> {
    Ok(tokio::time::timeout(limit, request)
        .await
        .map_err(|_| RequestError::TimedOut(limit))??)
}

//! Waiting for a condition instead of sleeping.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

const SHORTEST_PAUSE: Duration = Duration::from_millis(75);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Polls `probe` until it gives a value.
///
/// An error from the probe counts as "not yet"; the last one is shown if time runs out. A probe that is still running
/// then is cancelled. `what` completes the sentence "waiting for ...".
pub async fn until<T>(
    what: &str,
    timeout: Duration,
    mut probe: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let started = Instant::now();
    let deadline = started + timeout;
    let mut last_error = None;
    while let Ok(outcome) = timeout_at(deadline, probe()).await {
        match outcome {
            Ok(Some(value)) => return Ok(value),
            Ok(None) => {}
            Err(error) => last_error = Some(error),
        }
        if Instant::now() >= deadline {
            break;
        }
        // Asking costs the servers time that they need for the answer to change.
        sleep((started.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
    let detail = last_error
        .map(|error| format!("; last error: {error:#}"))
        .unwrap_or_default();
    Err(anyhow!(
        "gave up after {timeout:?} waiting for {what}{detail}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn errors_are_retried() {
        let mut answers = vec![Ok(Some(7)), Ok(None), Err(anyhow!("refused"))];
        assert_eq!(
            until("a number", Duration::from_secs(30), async || answers
                .pop()
                .unwrap())
            .await
            .unwrap(),
            7
        );
    }

    #[tokio::test]
    async fn a_time_out_shows_the_last_error() {
        let error = until::<()>("a reply", Duration::from_millis(10), async || {
            Err(anyhow!("refused"))
        })
        .await;
        assert_eq!(
            error.unwrap_err().to_string(),
            "gave up after 10ms waiting for a reply; last error: refused"
        );
    }

    #[tokio::test]
    async fn a_stuck_probe_times_out() {
        assert!(
            until::<()>("ever", Duration::from_millis(10), async || {
                std::future::pending().await
            })
            .await
            .is_err()
        );
    }
}

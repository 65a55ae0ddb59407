//! Lets the calls that are under way at one time share a read.
//!
//! A call must see all that was stored before it arrived. Any read that starts after its arrival shows that, whoever
//! asked for it. A read that started earlier may not, so it is never used.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use parking_lot::Mutex;
use tokio::time::{Duration, Instant, timeout};

/// How long a read waits for the one before it to end, while more calls join it. The limit keeps a read that hangs from
/// using up the time of later calls.
const GATHERING: Duration = Duration::from_millis(50);

/// The latest read of each key. A read is dropped with the last call that waits for it, so nothing is cached.
pub(crate) struct SharedReads<K, V> {
    latest: Mutex<BTreeMap<K, Read<V>>>,
}

struct Read<V> {
    /// Empty until the request is sent.
    started: Arc<OnceLock<Instant>>,
    answer: WeakShared<BoxFuture<'static, V>>,
}

impl<V> Read<V> {
    fn starts_after(&self, moment: Instant) -> bool {
        self.started.get().is_none_or(|started| *started > moment)
    }
}

impl<K, V> Default for SharedReads<K, V> {
    fn default() -> Self {
        Self {
            latest: Mutex::default(),
        }
    }
}

impl<K: Ord, V: Clone + Send + Sync + 'static> SharedReads<K, V> {
    /// The answer to a read of `key` that starts after `arrived`. `read` is run only if there is no such read to join.
    pub fn after(
        &self,
        arrived: Instant,
        key: K,
        read: impl Future<Output = V> + Send + 'static,
    ) -> Shared<BoxFuture<'static, V>> {
        let mut latest = self.latest.lock();
        let mut too_early = None;
        if let Some(found) = latest.get(&key)
            && let Some(answer) = found.answer.upgrade()
        {
            if found.starts_after(arrived) {
                return answer;
            }
            too_early = Some(answer);
        }

        let started = Arc::new(OnceLock::new());
        let answer = take_turn(too_early, started.clone(), read).boxed().shared();
        latest.retain(|_, read| read.answer.upgrade().is_some());
        if let Some(answer) = answer.downgrade() {
            latest.insert(key, Read { started, answer });
        }
        answer
    }
}

async fn take_turn<V>(
    previous: Option<impl Future>,
    started: Arc<OnceLock<Instant>>,
    read: impl Future<Output = V>,
) -> V {
    if let Some(previous) = previous {
        let _ = timeout(GATHERING, previous).await;
    }
    started.get_or_init(Instant::now);
    read.await
}

#[cfg(test)]
mod tests {
    use futures::future::{join_all, pending, ready};
    use tokio::sync::oneshot;

    use super::*;

    type Reads = SharedReads<&'static str, u32>;

    /// Starts a read of "key" that is answered with 0 once the sender is dropped.
    fn under_way(reads: &Reads) -> (oneshot::Sender<()>, impl Future<Output = u32>) {
        let (finish, finished) = oneshot::channel();
        let mut answer = reads.after(Instant::now(), "key", finished.map(|_| 0));
        assert_eq!((&mut answer).now_or_never(), None);
        (finish, answer)
    }

    #[tokio::test]
    async fn calls_that_arrive_during_a_read_share_the_next_one() {
        let reads = Reads::default();
        let (finish, first) = under_way(&reads);
        let later: Vec<_> = (1..300)
            .map(|n| reads.after(Instant::now(), "key", ready(n)))
            .collect();
        drop(finish);
        assert_eq!(first.await, 0);
        assert_eq!(join_all(later).await, [1; 299]);
    }

    #[tokio::test]
    async fn a_call_joins_a_read_that_has_started_since_it_arrived() {
        let reads = Reads::default();
        let arrived = Instant::now() - Duration::from_millis(1);
        let (finish, _first) = under_way(&reads);
        let joined = reads.after(arrived, "key", ready(1));
        drop(finish);
        assert_eq!(joined.await, 0);
    }

    #[tokio::test]
    async fn a_read_that_hangs_stops_no_later_one() {
        let reads = Reads::default();
        let (_never, _hung) = under_way(&reads);
        let other_key = reads.after(Instant::now(), "other", ready(1));
        assert_eq!(other_key.now_or_never(), Some(1));

        let mut same_key = reads.after(Instant::now(), "key", ready(2));
        assert_eq!((&mut same_key).now_or_never(), None);
        let answer = timeout(Duration::from_mins(1), same_key).await;
        assert_eq!(answer, Ok(2));
    }

    #[tokio::test]
    async fn a_read_that_nobody_waits_for_is_forgotten() {
        let reads = Reads::default();
        for key in ["a", "b", "c"] {
            drop(reads.after(Instant::now(), key, pending()));
        }
        assert_eq!(reads.after(Instant::now(), "c", ready(1)).await, 1);
        assert_eq!(reads.latest.lock().len(), 1);
    }
}

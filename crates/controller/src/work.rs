//! The loop that settles the index and, on the leader, turns dirty keys into jobs. It never waits for a job.

use std::{convert::Infallible, sync::Arc, time::Duration};

use berth_index::Index;
use berth_reconcile::{Job, Outcome, health};
use jiff::Timestamp;
use tokio::{
    task::{JoinSet, yield_now},
    time::{Instant, sleep, timeout},
};

use crate::{
    execute::Executor,
    replica::Replica,
    tenure::{Pulse, Term},
};

/// How often the loop gives a sign of life.
const PULSE: Duration = Duration::from_secs(1);
/// The least that an idle loop rests, so that a burst of events is reconciled together.
const GATHERING: Duration = Duration::from_millis(2);

pub(crate) async fn as_follower(replica: &Replica) -> Infallible {
    loop {
        *replica.pulse.lock() = Pulse::healthy();
        if settle_a_little(replica) {
            sleep(GATHERING).await;
            let _ = timeout(PULSE, replica.changed.notified()).await;
        } else {
            yield_now().await;
        }
    }
}

/// Dropping this ends the jobs that are under way.
pub(crate) async fn as_leader(replica: &Arc<Replica>, term: Term) -> Infallible {
    let executor = Arc::new(Executor::new(replica.clone(), term));
    let mut running: JoinSet<(Job, Outcome)> = JoinSet::new();
    let mut ended = Vec::new();
    loop {
        if replica.pulse.lock().at.elapsed() >= PULSE {
            give_sign_of_life(replica);
        }
        while let Some(joined) = running.try_join_next() {
            ended.extend(joined);
        }
        settle_a_little(replica);
        let turn = take_turn(replica, std::mem::take(&mut ended));
        for job in turn.jobs {
            let executor = executor.clone();
            running.spawn(async move {
                let outcome = executor.carry_out(&job).await;
                (job, outcome)
            });
        }
        let Some(rest) = turn.rest else {
            yield_now().await;
            continue;
        };
        sleep(GATHERING).await;
        tokio::select! {
            Some(joined) = running.join_next() => ended.extend(joined),
            () = replica.changed.notified() => {}
            () = sleep(rest.min(PULSE)) => {}
        }
    }
}

/// Says whether the index is settled now.
fn settle_a_little(replica: &Replica) -> bool {
    if replica.index.read().is_settled() {
        return true;
    }
    replica.change(Index::settle);
    replica.index.read().is_settled()
}

#[derive(Default)]
struct Turn {
    jobs: Vec<Job>,
    /// How long there is nothing to do unless something changes. `None` if work is left.
    rest: Option<Duration>,
}

fn take_turn(replica: &Replica, ended: Vec<(Job, Outcome)>) -> Turn {
    let (mut index, mut queue) = (replica.index.write(), replica.queue.lock());
    let Some(queue) = queue.as_mut() else {
        return Turn::default();
    };
    let now = Timestamp::now();
    for (job, outcome) in ended {
        queue.finish(&job, outcome, &mut index, now);
    }
    let mut began = Instant::now();
    let jobs = queue.turn_observed(&mut index, now, |key| {
        replica.metrics.reconciled(key, began.elapsed());
        began = Instant::now();
    });
    let until_wake = match queue.next_wake() {
        Some(wake) => now.duration_until(wake).try_into().unwrap_or_default(),
        None => Duration::MAX,
    };
    let is_idle = queue.is_idle(now) && index.is_settled();
    Turn {
        jobs,
        rest: is_idle.then_some(until_wake),
    }
}

fn give_sign_of_life(replica: &Replica) {
    let (index, queue) = (replica.index.read(), replica.queue.lock());
    let Some(queue) = queue.as_ref() else {
        return;
    };
    let now = Timestamp::now();
    let pulse = Pulse {
        at: Instant::now(),
        problems: health::problems(&index, queue, now),
        obstacle: health::reason_to_step_down(&index, now),
    };
    *replica.pulse.lock() = pulse;
}

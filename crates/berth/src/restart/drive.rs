//! Taking the steps for one workload, and saying what happens.

use std::{collections::BTreeSet, time::Duration};

use anyhow::anyhow;
use berth_api::ProfileFile;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::{
    cluster::{Answer, Cluster, Look},
    replica::Replica,
    step::{Care, Restart, Step},
    workload::{Reference, Workload},
};
use crate::{coverage::cells, output};

pub const POLL: Duration = Duration::from_millis(500);

/// A workload, and the UIDs of its outdated pods.
#[derive(Default)]
pub struct Task {
    pub outdated: BTreeSet<String>,
    /// Those that must stay.
    pub spared: BTreeSet<String>,
    pub files: BTreeSet<ProfileFile>,
}

/// How the work on a workload ended, unless it ends the whole restart.
pub enum End {
    Done,
    /// It still has outdated pods, since this holds.
    Left(String),
}

pub struct Driver<'a> {
    pub cluster: &'a Cluster,
    pub care: Care,
    /// For each pod that is replaced.
    pub timeout: Duration,
}

/// Prints a line, whose parts anyone who may create a pod can have chosen.
pub fn say(line: String) -> anyhow::Result<()> {
    output::print(&cells::sentences(&[line]))
}

fn read(reference: &Reference, look: &Look) -> (Workload, Vec<Replica>) {
    let pods = look.pods.iter().map(Replica::read).collect();
    (Workload::read(reference.kind, &look.object), pods)
}

impl Driver<'_> {
    /// Fails if a pod does, or if the workload is not whole in time.
    pub async fn restart(&self, reference: &Reference, task: &Task) -> anyhow::Result<End> {
        let mut restart = Restart::new(self.care, task.outdated.clone(), task.spared.clone());
        let mut last_action = Instant::now();
        let mut last_wait = String::new();
        loop {
            let Some(look) = self.cluster.look(reference).await? else {
                return Ok(End::Left("it does not exist any more".into()));
            };
            let (workload, pods) = read(reference, &look);
            let step = restart.next(&workload, &pods, Timestamp::now());
            let min_ready = Duration::from_secs(workload.min_ready_seconds.unsigned_abs());
            let is_late = last_action.elapsed() > self.timeout + min_ready;
            let wait = match &step {
                Step::Done => return Ok(End::Done),
                Step::Leave(why) => return Ok(End::Left(why.clone())),
                Step::Fail(pod) => return Err(failure(reference, task, pod, "")),
                Step::WaitFor(pod) if is_late => {
                    return Err(failure(reference, task, pod, &self.after_timeout()));
                }
                Step::Wait(why) if is_late => {
                    let what = format!("{}{why}", self.after_timeout());
                    return Err(stopped(reference, task, &what, &look_at(reference)));
                }
                Step::WaitFor(pod) => format!("{} {}", pod.name, pod.trouble),
                Step::Wait(why) => why.clone(),
                Step::Evict(_) | Step::Surge(_) => {
                    match self.take(&step, reference, &look, false).await? {
                        Answer::Accepted => {
                            say(format!("{reference}: {}", progress(&step, task, &pods)))?;
                            last_action = Instant::now();
                            continue;
                        }
                        Answer::Budget(why) if is_late => return Ok(End::Left(why)),
                        Answer::Budget(why) => why,
                        Answer::Stale if is_late => {
                            return Ok(End::Left("it keeps changing".into()));
                        }
                        Answer::Stale => "it has just changed".into(),
                    }
                }
            };
            if wait != last_wait {
                say(format!("{reference}: waiting, since {wait}"))?;
                last_wait = wait;
            }
            sleep(POLL).await;
        }
    }

    /// Says how a restart would begin, and changes nothing.
    pub async fn forecast(&self, reference: &Reference, task: &Task) -> anyhow::Result<End> {
        let Some(look) = self.cluster.look(reference).await? else {
            return Ok(End::Left("it does not exist any more".into()));
        };
        let (workload, pods) = read(reference, &look);
        let mut restart = Restart::new(self.care, task.outdated.clone(), task.spared.clone());
        // The second look is as if nothing had changed for long, so that pods which are Ready count as working.
        restart.next(&workload, &pods, Timestamp::UNIX_EPOCH);
        let step = restart.next(&workload, &pods, Timestamp::now());
        if let Answer::Budget(why) = self.take(&step, reference, &look, true).await? {
            return Ok(End::Left(why));
        }
        let count = cells::counted(task.outdated.len(), "pod");
        let plan = match step {
            Step::Done => return Ok(End::Done),
            Step::Leave(why) => return Ok(End::Left(why)),
            Step::Evict(_) => format!("would evict {count}, one at a time"),
            Step::Surge(pod) => format!("would start a second pod, and then stop {}", pod.name),
            Step::Wait(why) => format!("would replace {count}, but first wait, since {why}"),
            Step::WaitFor(pod) | Step::Fail(pod) => {
                let Replica { name, trouble, .. } = pod;
                format!("would replace {count}, but first wait, since {name} {trouble}")
            }
        };
        say(format!("{reference}: {plan}"))?;
        Ok(End::Done)
    }

    async fn take(
        &self,
        step: &Step<'_>,
        reference: &Reference,
        look: &Look,
        is_dry_run: bool,
    ) -> anyhow::Result<Answer> {
        match step {
            Step::Evict(pod) => self.cluster.evict(reference, pod, is_dry_run).await,
            Step::Surge(_) => self.cluster.surge(reference, look, is_dry_run).await,
            _ => Ok(Answer::Accepted),
        }
    }

    fn after_timeout(&self) -> String {
        format!("after {} s, ", self.timeout.as_secs())
    }
}

fn progress(step: &Step<'_>, task: &Task, pods: &[Replica]) -> String {
    let total = task.outdated.len();
    let to_go = pods.iter().filter(|pod| task.outdated.contains(&pod.uid));
    let number = (total + 1 - to_go.count()).min(total);
    match step {
        Step::Evict(pod) => format!("evicted {} ({number} of {total})", pod.name),
        Step::Surge(pod) => format!("starting a second pod, to take over from {}", pod.name),
        _ => String::new(),
    }
}

fn look_at(reference: &Reference) -> String {
    let (kind, name) = (reference.kind.name().to_lowercase(), &reference.name);
    format!("kubectl -n {} describe {kind}/{name}", reference.namespace)
}

fn failure(reference: &Reference, task: &Task, pod: &Replica, when: &str) -> anyhow::Error {
    let what = format!("{when}the pod {} {}", pod.name, pod.trouble);
    let why = format!("berth why pod/{} -n {}", pod.name, reference.namespace);
    stopped(reference, task, &what, &why)
}

/// The error that ends a restart: what went wrong, how to learn more, and how to go back.
fn stopped(reference: &Reference, task: &Task, what: &str, to_learn: &str) -> anyhow::Error {
    let mut lines = vec![
        format!("stopped at {reference}: {what}"),
        "No more pods are replaced, and the others keep the version that they have.".into(),
        format!("To learn why, run: {to_learn}"),
    ];
    for name in task.files.iter().map(ProfileFile::stem) {
        lines.push(format!(
            "To go back, run: berth profile history {name} --print previous | kubectl apply -f -"
        ));
    }
    anyhow!(cells::sentences(&lines).trim_end().to_owned())
}

//! What to do next about one workload.
//!
//! A workload that can spare a pod loses one at a time, by eviction: that honours budgets, and edits nothing that
//! someone else owns. A Deployment with one replica cannot spare it, and is rolled so that the new pod comes first.
//! Nothing is stored between runs. No step is taken while a pod is leaving or starting, so a new run takes over safely.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::{
    replica::Replica,
    workload::{Kind, Rollout, Workload},
};

/// What the user chose.
#[derive(Clone, Copy)]
pub struct Care {
    /// How long a pod must stay Ready to count as working.
    pub min_ready: SignedDuration,
    pub allows_downtime: bool,
}

#[derive(Debug)]
pub enum Step<'a> {
    Done,
    Evict(&'a Replica),
    /// Have the Deployment start a new pod, and then stop this one.
    Surge(&'a Replica),
    /// Wait for this pod, which should be working.
    WaitFor(&'a Replica),
    /// Wait, since this holds.
    Wait(String),
    /// Touch nothing more of this workload, since this holds.
    Leave(String),
    /// Stop everything, since this pod has failed under the present version.
    Fail(&'a Replica),
}

/// The restart of one workload. Pods are known by their UIDs.
pub struct Restart {
    care: Care,
    /// The pods to replace.
    outdated: BTreeSet<String>,
    /// The outdated pods that must stay.
    spared: BTreeSet<String>,
    /// How often each pod that was there at the first look had crashed by then.
    earlier_crashes: Option<BTreeMap<String, u64>>,
    ready_since: BTreeMap<String, Timestamp>,
}

impl Restart {
    pub fn new(care: Care, outdated: BTreeSet<String>, spared: BTreeSet<String>) -> Self {
        Self {
            care,
            outdated,
            spared,
            earlier_crashes: None,
            ready_since: BTreeMap::new(),
        }
    }

    /// Takes in a look at the workload and its pods, and decides.
    pub fn next<'a>(
        &mut self,
        workload: &Workload,
        pods: &'a [Replica],
        now: Timestamp,
    ) -> Step<'a> {
        self.note(pods, now);
        if let Some(pod) = pods.iter().find(|pod| self.has_failed(pod)) {
            return Step::Fail(pod);
        }
        let live: Vec<&Replica> = pods.iter().filter(|pod| !pod.is_over(now)).collect();
        if let Some(pod) = live.iter().find(|pod| pod.deadline.is_some()) {
            return Step::Wait(format!("{} is stopping", pod.name));
        }
        if let Some(wait) = self.wait_for_other_pods(workload, &live, now) {
            return wait;
        }
        // One that is not Ready serves nothing, and goes first.
        let outdated = live.iter().filter(|pod| self.outdated.contains(&pod.uid));
        let next = outdated.min_by_key(|pod| pod.is_ready).copied();
        if next.is_some() && workload.rollout == Rollout::OnDelete {
            return Step::Leave(
                "its strategy is OnDelete, and a new pod would get an edit of the template too. Delete its pods \
                 when you want that"
                    .into(),
            );
        }
        match next {
            Some(pod) if !pod.is_ready => Step::Evict(pod),
            _ if live.len() < workload.replicas => Step::Wait(lack(workload, live.len())),
            _ if workload.rollout == Rollout::UnderWay => {
                Step::Wait("its rollout has not ended".into())
            }
            Some(pod) => self.replace(workload, pod),
            None => Step::Done,
        }
    }

    fn note(&mut self, pods: &[Replica], now: Timestamp) {
        if self.earlier_crashes.is_none() {
            let crashes = pods.iter().map(|pod| (pod.uid.clone(), pod.crashes));
            self.earlier_crashes = Some(crashes.collect());
        }
        for pod in pods {
            if pod.is_ready {
                self.ready_since.entry(pod.uid.clone()).or_insert(now);
            } else {
                self.ready_since.remove(&pod.uid);
            }
        }
    }

    /// A pod that crashed before this run may be about to recover, since its profile may have been put back.
    fn has_failed(&self, pod: &Replica) -> bool {
        let is_old = self.outdated.contains(&pod.uid) || self.spared.contains(&pod.uid);
        if is_old || pod.deadline.is_some() {
            return false;
        }
        let earlier = self.earlier_crashes.as_ref();
        match earlier.and_then(|all| all.get(&pod.uid)) {
            Some(crashes) => pod.crashes > *crashes && !pod.is_finished,
            None => pod.crashes > 0 || pod.is_refused || pod.is_finished,
        }
    }

    /// Every pod that stays must have been Ready for a while. Without a probe, one is Ready until it crashes.
    fn wait_for_other_pods<'a>(
        &self,
        workload: &Workload,
        live: &[&'a Replica],
        now: Timestamp,
    ) -> Option<Step<'a>> {
        let own = SignedDuration::from_secs(workload.min_ready_seconds);
        let min_ready = self.care.min_ready.max(own);
        for pod in live {
            // A DaemonSet's pods do not stand in for each other, so one on a dead node holds up no other.
            let is_apart = workload.kind == Kind::DaemonSet && self.spared.contains(&pod.uid);
            if is_apart || self.outdated.contains(&pod.uid) {
                continue;
            }
            let Some(since) = self.ready_since.get(&pod.uid) else {
                return Some(Step::WaitFor(pod));
            };
            if now.duration_since(*since) < min_ready {
                let why = format!("{} has not been Ready for {min_ready:#}", pod.name);
                return Some(Step::Wait(why));
            }
        }
        None
    }

    /// For a Ready pod of a workload that is whole.
    fn replace<'a>(&self, workload: &Workload, pod: &'a Replica) -> Step<'a> {
        if workload.replicas != 1 || workload.kind == Kind::DaemonSet {
            return Step::Evict(pod);
        }
        match workload.no_surge {
            None => Step::Surge(pod),
            Some(_) if self.care.allows_downtime => Step::Evict(pod),
            Some(why) => Step::Leave(format!(
                "nothing would serve while its only pod is replaced, since {why}. Add --allow-downtime to accept that"
            )),
        }
    }
}

fn lack(workload: &Workload, pods: usize) -> String {
    let count = format!("it has {pods} of its {} pods", workload.replicas);
    match &workload.failure {
        Some(why) => format!("{count}: {why}"),
        None => count,
    }
}

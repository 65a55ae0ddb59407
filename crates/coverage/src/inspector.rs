//! Going through pods. Replicas have adjacent names, so a template is judged once if they come in order.

use std::sync::Arc;

use berth_api::pod::Run;
use berth_index::{
    Index,
    pods::{MAX_KEPT_BYTES, Pod, Template},
};
use berth_mutate::{container::Container, policy::Policies};

use crate::{
    content::Contents,
    finding::{Finding, Mode},
    reason::PodRules,
    subject::Subject,
    unused::Matches,
    verdict::Instance,
    workload::Workload,
};

/// Whether Berth could do anything about a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Rules act in its namespace.
    Ruled,
    /// None does.
    Exempt,
    /// It has no Linux kernel to call.
    Windows,
}

/// What is known of one pod.
#[derive(Debug)]
pub struct Inspection {
    /// Whether Berth could do anything about it.
    pub scope: Scope,
    /// `None` if it stands for itself.
    pub workload: Option<Arc<Workload>>,
    /// Its containers, without the ephemeral ones that have ended.
    pub findings: Vec<Finding>,
}

impl Inspection {
    /// For a pod whose JSON cannot be read.
    pub fn of_unreadable(index: &Index, namespace: &str, error: &str) -> Self {
        Self {
            scope: scope_of(index, namespace),
            workload: None,
            findings: vec![Finding::unseen(format!("the pod cannot be read: {error}"))],
        }
    }
}

/// What the pods of one template in one namespace have in common.
struct Judged {
    template: Arc<Template>,
    namespace: String,
    scope: Scope,
    workload: Option<Arc<Workload>>,
    subjects: Vec<Arc<Subject>>,
}

/// Makes one pass over pods.
pub struct Inspector<'a> {
    contents: &'a Contents,
    no_policies: Policies,
    last: Option<Judged>,
    matches: Matches,
}

impl<'a> Inspector<'a> {
    /// `contents` should know the profiles that the pods name. Under any other, a container is unknown.
    pub fn new(contents: &'a Contents) -> Self {
        Self {
            contents,
            no_policies: Policies::default(),
            last: None,
            matches: Matches::default(),
        }
    }

    /// Judges a pod that has not finished. It need not be in the index.
    pub fn inspect(&mut self, index: &Index, pod: &Pod) -> Inspection {
        let scope = if pod.is_windows(index.nodes()) {
            Scope::Windows
        } else {
            scope_of(index, pod.id.namespace())
        };
        let last = self.last.take().filter(|last| {
            Arc::ptr_eq(&last.template, &pod.template)
                && last.namespace == pod.id.namespace()
                && last.scope == scope
        });
        let judged = last.unwrap_or_else(|| self.judge(index, pod, scope));
        let inspection = Inspection {
            scope: judged.scope,
            workload: judged.workload.clone(),
            findings: self.findings(index, pod, &judged.subjects),
        };
        self.last = Some(judged);
        inspection
    }

    /// The rules and files that the pods so far have matched.
    pub fn into_matches(self) -> Matches {
        self.matches
    }

    fn judge(&mut self, index: &Index, pod: &Pod, scope: Scope) -> Judged {
        let outline = pod.outline(index.nodes()).unwrap_or_default();
        let rules = PodRules::of(index, pod, &outline, &self.no_policies);
        let subjects = Container::all(&outline)
            .map(|container| Arc::new(Subject::of(container, &rules, self.contents)))
            .collect();
        let workload = Workload::of(pod, &outline).map(Arc::new);
        self.matches.add(index, pod, &outline, rules.acting());
        Judged {
            template: pod.template.clone(),
            namespace: pod.id.namespace().into(),
            scope,
            workload,
            subjects,
        }
    }

    fn findings(&self, index: &Index, pod: &Pod, subjects: &[Arc<Subject>]) -> Vec<Finding> {
        if pod.template.outline.is_none() {
            return vec![Finding::unseen(format!(
                "its labels, images and security contexts have over {} KiB",
                MAX_KEPT_BYTES / 1024
            ))];
        }
        let mut findings = Vec::new();
        for (subject, &run) in subjects.iter().zip(&pod.runs) {
            if run == Run::Over {
                continue;
            }
            let instance = Instance {
                index,
                contents: self.contents,
                pod,
                subject,
                run,
            };
            let claims = subject.claims.iter();
            findings.push(Finding {
                subject: subject.clone(),
                verdicts: claims.map(|claim| instance.verdict(claim)).collect(),
                pod_created: pod.id.created,
                seccomp_file: instance.seccomp_file().cloned(),
                age: instance.age(),
                mode: instance.published_seccomp().map(Mode::of),
            });
        }
        findings
    }
}

fn scope_of(index: &Index, namespace: &str) -> Scope {
    if index.settings().is_exempt(namespace) {
        Scope::Exempt
    } else {
        Scope::Ruled
    }
}

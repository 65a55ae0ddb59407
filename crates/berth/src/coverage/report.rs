//! The findings about all pods, with the replicas that stand alike in one row.

use std::collections::{BTreeMap, BTreeSet};

use berth_coverage::{
    Age, Answer, Counts, Finding, Inspection, Inspector, Line, Role, Scope, Tally, Workload,
};
use berth_profile::seccomp::Call;

use super::view::View;

/// What is asked about each container.
#[derive(Clone, Copy)]
pub enum Question {
    /// What does it run under?
    State,
    /// Can it make this call?
    Allows(Call),
    /// Is it under an earlier version of its seccomp profile?
    Outdated,
}

impl Question {
    pub fn call(self) -> Option<Call> {
        match self {
            Self::Allows(call) => Some(call),
            Self::State | Self::Outdated => None,
        }
    }

    /// How many of a container's lines answer it. Calls and versions concern seccomp alone, whose line comes first.
    fn lines_of(self, finding: &Finding) -> usize {
        match self {
            Self::State => usize::MAX,
            Self::Allows(_) => usize::from(finding.allows(0) != Answer::No),
            Self::Outdated => usize::from(finding.may_be_outdated()),
        }
    }
}

/// What one module does for one container of some pods of a workload.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub namespace: String,
    pub workload: Workload,
    pub role: Role,
    pub container: String,
    pub line: Line,
    pub image: String,
    /// Whether it can make the call, if one was asked about.
    pub allows: Option<Answer>,
    /// Whether it has the present version, if that was asked.
    pub age: Option<Age>,
}

pub struct Report<'a> {
    pub question: Question,
    /// The namespace that was asked about; `None` stands for all.
    pub namespace: Option<&'a str>,
    /// Each with the names of its pods.
    pub rows: BTreeMap<Row, Vec<&'a str>>,
    /// The exempt namespaces whose pods are counted and not listed.
    pub left_out: BTreeSet<&'a str>,
    pub unseen: &'a [String],
    lists_exempt: bool,
    /// What is listed counts as ruled here, and what is left out as exempt.
    tally: Tally,
}

impl<'a> Report<'a> {
    pub fn of(view: &'a View, question: Question, include_exempt: bool) -> Self {
        let contents = view.contents(question.call());
        let namespace = view.wanted.namespace.as_deref();
        let mut report = Self {
            question,
            namespace,
            rows: BTreeMap::new(),
            left_out: BTreeSet::new(),
            unseen: &view.unseen,
            lists_exempt: include_exempt || namespace.is_some(),
            tally: Tally::new(contents.calls().len()),
        };
        let mut inspector = Inspector::new(&contents);
        for pod in &view.pods.live {
            let inspection = inspector.inspect(&view.index, pod);
            report.add(pod.id.namespace(), pod.id.name(), inspection);
        }
        for (key, error) in &view.pods.unreadable {
            let (namespace, name) = key.split_once('/').unwrap_or(("", key));
            let inspection = Inspection::of_unreadable(&view.index, namespace, error);
            report.add(namespace, name, inspection);
        }
        report
    }

    fn add(&mut self, namespace: &'a str, pod: &'a str, mut inspection: Inspection) {
        if inspection.scope == Scope::Exempt && self.lists_exempt {
            inspection.scope = Scope::Ruled;
        }
        self.tally.add(&inspection);
        match inspection.scope {
            Scope::Ruled => self.list(namespace, pod, &inspection),
            Scope::Exempt => drop(self.left_out.insert(namespace)),
            Scope::Windows => {}
        }
    }

    fn list(&mut self, namespace: &str, pod: &'a str, inspection: &Inspection) {
        for finding in &inspection.findings {
            let allows = self.question.call().map(|_| finding.allows(0));
            let age = match self.question {
                Question::Outdated => finding.age,
                Question::State | Question::Allows(_) => None,
            };
            for mut line in finding.lines().take(self.question.lines_of(finding)) {
                // Where something cannot be seen, the line already says what.
                if let Some(age) = age.filter(|age| *age != Age::Unseen || line.reason.is_empty()) {
                    line.reason = age.explain();
                }
                let workload = inspection.workload.as_deref().cloned();
                let row = Row {
                    namespace: namespace.into(),
                    workload: workload.unwrap_or_else(|| Workload::bare(pod)),
                    role: finding.subject.role,
                    container: finding.subject.name.clone(),
                    line,
                    image: finding.subject.image.clone(),
                    allows,
                    age,
                };
                self.rows.entry(row).or_default().push(pod);
            }
        }
    }

    /// Of the namespaces that are listed.
    pub fn counts(&self) -> &Counts {
        &self.tally.ruled
    }

    /// Of those that are left out.
    pub fn left_out_counts(&self) -> &Counts {
        &self.tally.exempt
    }

    pub fn windows_pods(&self) -> usize {
        self.tally.windows_pods
    }

    /// What cannot be told needs attention too.
    pub fn needs_attention(&self) -> bool {
        let counts = self.counts();
        match self.question {
            Question::State => counts.unconfined + counts.unknown > 0,
            Question::Allows(_) | Question::Outdated => !self.rows.is_empty(),
        }
    }
}

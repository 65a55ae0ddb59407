//! The findings about all pods, with the replicas that stand alike in one row.

use std::collections::{BTreeMap, BTreeSet};

use berth_coverage::{Answer, Counts, Inspection, Inspector, Line, Role, Scope, Tally, Workload};
use berth_profile::seccomp::Call;

use super::view::View;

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
}

pub struct Report<'a> {
    pub call: Option<Call>,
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
    pub fn of(view: &'a View, call: Option<Call>, include_exempt: bool) -> Self {
        let contents = view.contents(call);
        let namespace = view.wanted.namespace.as_deref();
        let mut report = Self {
            call,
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
            let allows = self.call.map(|_| finding.allows(0));
            // A call is a matter for seccomp alone, whose line comes first.
            let lines = match allows {
                None => usize::MAX,
                Some(Answer::No) => 0,
                Some(Answer::Yes | Answer::Unknown) => 1,
            };
            for line in finding.lines().take(lines) {
                let workload = inspection.workload.as_deref().cloned();
                let row = Row {
                    namespace: namespace.into(),
                    workload: workload.unwrap_or_else(|| Workload::bare(pod)),
                    role: finding.subject.role,
                    container: finding.subject.name.clone(),
                    line,
                    image: finding.subject.image.clone(),
                    allows,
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
        match counts.allowing.first() {
            Some(allowing) => allowing.yes + allowing.unknown > 0,
            None => counts.unconfined + counts.unknown > 0,
        }
    }
}

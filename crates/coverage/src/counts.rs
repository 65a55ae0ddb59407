//! Findings, summed up.

use serde::Serialize;

use crate::{
    age::Age,
    finding::{Answer, Confinement, Finding, Mode},
    inspector::{Inspection, Scope},
};

/// Containers by the worst of their modules. Each replica counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// See [`Confinement::Confined`].
    pub confined: usize,
    /// See [`Confinement::Unconfined`].
    pub unconfined: usize,
    /// See [`Confinement::Unknown`].
    pub unknown: usize,
    /// How many of them all name a seccomp profile that is only audited.
    pub audited: usize,
    /// Those that run under one of Berth's seccomp profiles.
    pub versions: Versions,
    /// For each call that is asked about.
    #[serde(skip)]
    pub allowing: Vec<Allowing>,
}

/// Running containers by whether they have the present version of their seccomp profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "they mirror the words of Age")]
pub struct Versions {
    pub current: usize,
    pub outdated: usize,
    pub unknown: usize,
}

/// Containers by whether they can make one call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "they mirror Answer")]
pub struct Allowing {
    pub yes: usize,
    pub no: usize,
    pub unknown: usize,
}

impl Counts {
    /// All zero, for this many calls.
    pub fn new(calls: usize) -> Self {
        Self {
            allowing: vec![Allowing::default(); calls],
            ..Self::default()
        }
    }

    /// How many containers there are.
    pub fn total(&self) -> usize {
        self.confined + self.unconfined + self.unknown
    }

    fn add(&mut self, finding: &Finding) {
        match finding.confinement() {
            Confinement::Confined => self.confined += 1,
            Confinement::Unconfined => self.unconfined += 1,
            Confinement::Unknown => self.unknown += 1,
        }
        self.audited += usize::from(finding.mode == Some(Mode::Audit));
        match finding.age {
            Some(Age::Current) => self.versions.current += 1,
            Some(Age::Outdated(_)) => self.versions.outdated += 1,
            Some(Age::Unclear | Age::NodeLacks | Age::Unseen) => self.versions.unknown += 1,
            None => {}
        }
        for (call, allowing) in self.allowing.iter_mut().enumerate() {
            match finding.allows(call) {
                Answer::Yes => allowing.yes += 1,
                Answer::No => allowing.no += 1,
                Answer::Unknown => allowing.unknown += 1,
            }
        }
    }
}

/// The counts of each scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    /// In the namespaces where rules act.
    pub ruled: Counts,
    /// In the others.
    pub exempt: Counts,
    /// The pods that run on Windows.
    pub windows_pods: usize,
}

impl Tally {
    /// All zero, for this many calls.
    pub fn new(calls: usize) -> Self {
        Self {
            ruled: Counts::new(calls),
            exempt: Counts::new(calls),
            windows_pods: 0,
        }
    }

    /// Counts a pod's containers in.
    pub fn add(&mut self, inspection: &Inspection) {
        let counts = match inspection.scope {
            Scope::Ruled => &mut self.ruled,
            Scope::Exempt => &mut self.exempt,
            Scope::Windows => {
                self.windows_pods += 1;
                return;
            }
        };
        for finding in &inspection.findings {
            counts.add(finding);
        }
    }
}

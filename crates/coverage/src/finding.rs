//! What is known of one container of one pod.

use std::sync::Arc;

use berth_api::{Module, ProfileFile};
use berth_index::profiles::Published;
use berth_mutate::container::Named;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    age::Age,
    reason::{Gap, Origin},
    subject::{Claim, Subject},
    verdict::{Doubt, Exposure, Verdict},
};

/// Whether anything is denied to a container, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Confinement {
    /// It runs under a profile that denies something.
    Confined,
    /// That cannot be told.
    Unknown,
    /// Nothing is denied to it.
    Unconfined,
}

impl Confinement {
    /// Its name in the output and in labels.
    pub fn word(self) -> &'static str {
        match self {
            Self::Confined => "confined",
            Self::Unknown => "unknown",
            Self::Unconfined => "unconfined",
        }
    }

    fn of(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Confined(_) | Verdict::OtherDefault(_) => Self::Confined,
            Verdict::Unknown(_) => Self::Unknown,
            Verdict::Unconfined(_) => Self::Unconfined,
        }
    }
}

/// Whether seccomp lets a container make a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Answer {
    No,
    Unknown,
    Yes,
}

impl Answer {
    /// Its name in the output and in labels.
    pub fn word(self) -> &'static str {
        match self {
            Self::No => "no",
            Self::Unknown => "unknown",
            Self::Yes => "yes",
        }
    }
}

/// Whether the version of a seccomp profile that the nodes are to have denies all that it says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Mode {
    /// It does.
    Enforce,
    /// It denies only what the last enforced version did.
    Audit,
}

impl Mode {
    pub(crate) fn of(version: &Published) -> Self {
        if version.is_audited() {
            Self::Audit
        } else {
            Self::Enforce
        }
    }

    /// Its name in the output, which is that in a profile's spec.
    pub fn word(self) -> &'static str {
        match self {
            Self::Enforce => "Enforce",
            Self::Audit => "Audit",
        }
    }
}

/// What is known of one container of one pod.
#[derive(Debug)]
pub struct Finding {
    /// The container.
    pub subject: Arc<Subject>,
    /// One for each of its claims.
    pub(crate) verdicts: Vec<Verdict>,
    pub(crate) pod_created: Timestamp,
    /// The file of Berth's that gives it its seccomp filter.
    pub seccomp_file: Option<ProfileFile>,
    /// Whether it has the present version of that file. `None` if it has no such file, or does not run.
    pub age: Option<Age>,
    /// The mode of the present version of that file. `None` if there is none, or it cannot be seen.
    pub mode: Option<Mode>,
}

/// What one module does for a container, in words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    /// The module.
    pub module: Module,
    /// Whether it denies anything.
    pub confinement: Confinement,
    /// What the container names, unless the runtime ignores that.
    pub profile: String,
    /// The mode of that, if it is one of Berth's seccomp profiles.
    pub mode: Option<Mode>,
    /// What gave it that: `policy/NAME`, `binding/NAME`, `recording/NAME`, `pod`, `none` or `unknown`.
    pub rule: String,
    /// Why it is not confined, and why it lacks a rule's profile. Empty if all is as the rules want it.
    pub reason: String,
}

impl Finding {
    /// Stands for all the containers of a pod that cannot be looked into.
    pub(crate) fn unseen(why: String) -> Self {
        Self {
            subject: Arc::new(Subject::unseen()),
            verdicts: vec![Verdict::Unknown(Doubt::Pod(why))],
            pod_created: Timestamp::default(),
            seccomp_file: None,
            age: Some(Age::Unseen),
            mode: None,
        }
    }

    /// Whether it runs under an earlier version of its seccomp profile, or may do so.
    pub fn may_be_outdated(&self) -> bool {
        self.age.is_some_and(|age| age != Age::Current)
    }

    /// The worst among its modules.
    pub fn confinement(&self) -> Confinement {
        let each = self.verdicts.iter().map(Confinement::of);
        each.max().unwrap_or(Confinement::Unknown)
    }

    /// Whether it can make the call that has this place in [`crate::Contents::calls`].
    pub fn allows(&self, call: usize) -> Answer {
        let is_open = |allows: &[bool]| allows.get(call) != Some(&false);
        match self.verdicts.first() {
            Some(Verdict::Unconfined(_)) => Answer::Yes,
            Some(Verdict::Confined(allows)) if is_open(allows) => Answer::Yes,
            Some(Verdict::Confined(_)) => Answer::No,
            Some(Verdict::OtherDefault(_)) if is_open(&self.subject.by_runtime_default) => {
                Answer::Yes
            }
            _ => Answer::Unknown,
        }
    }

    /// A line for each module that applies, seccomp first.
    pub fn lines(&self) -> impl Iterator<Item = Line> {
        let claims = self.subject.claims.iter().zip(&self.verdicts);
        claims.map(|(claim, verdict)| Line {
            module: claim.module,
            confinement: Confinement::of(verdict),
            profile: match (&claim.named, verdict) {
                (_, Verdict::Unknown(Doubt::Pod(_))) => "unknown".into(),
                (_, Verdict::Unconfined(Exposure::Privileged)) | (Named::Nothing, _) => {
                    "none".into()
                }
                (named, _) => named.to_string(),
            },
            mode: self.mode.filter(|_| claim.module == Module::Seccomp),
            rule: match verdict {
                Verdict::Unconfined(Exposure::Privileged) => Origin::None.to_string(),
                _ => claim.origin.to_string(),
            },
            reason: self.reason(claim, verdict),
        })
    }

    fn reason(&self, claim: &Claim, verdict: &Verdict) -> String {
        let mut parts = Vec::new();
        match verdict {
            // The profile's column says so.
            Verdict::Unconfined(Exposure::NamesNothing) | Verdict::Confined(_) => {}
            Verdict::Unconfined(Exposure::Privileged)
                if matches!(claim.named, Named::RuntimeDefault | Named::Localhost(_)) =>
            {
                parts.push(format!("privileged, so {} does not count", claim.named));
            }
            Verdict::Unconfined(exposure) => parts.push(exposure.explain(claim.module).into()),
            Verdict::Unknown(doubt) => parts.push(doubt.explain()),
            Verdict::OtherDefault(runtime) => parts.extend(self.doubt_about_default(runtime)),
        }
        if let Some(gap) = claim.gap.as_ref().filter(|gap| is_telling(gap, claim)) {
            parts.push(gap.explain(self.pod_created));
        }
        parts.join("; ")
    }

    /// Which runtime it is matters only to a call that containerd's default denies.
    fn doubt_about_default(&self, runtime: &str) -> Option<String> {
        if !self.subject.by_runtime_default.contains(&false) {
            return None;
        }
        Some(match runtime {
            "" => "the node's runtime cannot be seen".into(),
            runtime => format!("Berth does not know the default of {runtime}"),
        })
    }
}

/// That no rule acts on a container is no news if it has chosen a profile, or was given one.
fn is_telling(gap: &Gap, claim: &Claim) -> bool {
    match (gap, &claim.named) {
        (Gap::OptedOut(_), _) if matches!(claim.origin, Origin::Recording(_)) => false,
        (_, Named::Localhost(_)) => gap.has_rule(),
        _ => true,
    }
}

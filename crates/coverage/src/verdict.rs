//! What a container's claim is worth on its node, given when the container started.

use berth_api::{Module, ProfileFile, pod::Run};
use berth_index::{Index, Source, nodes::Member, pods::Pod, profiles::Published};
use berth_mutate::container::Named;
use jiff::Timestamp;

use crate::{
    age::Age,
    content::{Contents, is_for_recording},
    subject::{Claim, Subject},
};

/// What one module does for one container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// It denies something. For seccomp, this says which of the calls it allows.
    Confined(Vec<bool>),
    /// The default of a runtime whose rules Berth does not know.
    OtherDefault(String),
    Unconfined(Exposure),
    Unknown(Doubt),
}

/// Why nothing is denied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exposure {
    Privileged,
    NamesNothing,
    NamesUnconfined,
    Recorded,
    DeniesNothing,
    OnlyAudited,
}

/// Why it cannot be told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Doubt {
    /// The pod cannot be looked into, for this reason.
    Pod(String),
    LeftToNode,
    NotBerths,
    NotPublished,
    ProfilesUnseen,
    ContentUnread,
    NodesUnseen,
    NodeLacks(String),
    EarlierContent,
}

impl Exposure {
    pub fn explain(self, module: Module) -> &'static str {
        match (self, module) {
            (Self::Privileged, _) => "privileged",
            (Self::NamesNothing, _) => "names no profile",
            (Self::NamesUnconfined, _) => "names Unconfined",
            (Self::Recorded, _) => "a recording's profile denies nothing",
            (Self::OnlyAudited, _) => "the profile denies nothing until its audit ends",
            (Self::DeniesNothing, Module::Seccomp) => "the profile denies nothing",
            (Self::DeniesNothing, Module::AppArmor) => "the profile is not in enforce mode",
            (Self::DeniesNothing, Module::Selinux) => "the profile is permissive",
        }
    }
}

impl Doubt {
    pub fn explain(&self) -> String {
        match self {
            Self::Pod(why) => why.clone(),
            Self::LeftToNode => "it is up to the node".into(),
            Self::NotBerths => "the profile is not Berth's".into(),
            Self::NotPublished => "Berth installs no such profile".into(),
            Self::ProfilesUnseen => "the profiles cannot be read".into(),
            Self::ContentUnread => "the profile's content cannot be read".into(),
            Self::NodesUnseen => "the nodes or their reports cannot be read".into(),
            Self::NodeLacks(node) => {
                format!("its node, {node}, has not reported the present profile")
            }
            Self::EarlierContent => {
                "may have started under an earlier version of the profile".into()
            }
        }
    }
}

/// One container of one pod.
pub(crate) struct Instance<'a> {
    pub index: &'a Index,
    pub contents: &'a Contents,
    pub pod: &'a Pod,
    pub subject: &'a Subject,
    pub run: Run,
}

impl Instance<'_> {
    pub fn verdict(&self, claim: &Claim) -> Verdict {
        if self.subject.is_privileged {
            return Verdict::Unconfined(Exposure::Privileged);
        }
        match (&claim.named, claim.module) {
            (Named::Unconfined, _) => Verdict::Unconfined(Exposure::NamesUnconfined),
            // The kubelet's seccompDefault cannot be seen from the API, and is off unless someone turned it on.
            (Named::Nothing, Module::Seccomp) => Verdict::Unconfined(Exposure::NamesNothing),
            (Named::Nothing, _) => Verdict::Unknown(Doubt::LeftToNode),
            (Named::RuntimeDefault, Module::Seccomp) => self.under_seccomp_default(),
            // A kubelet that lacks AppArmor refuses the pod, but one that lacks SELinux ignores the options.
            (Named::RuntimeDefault, Module::Selinux) if !self.node_has_selinux() => {
                Verdict::Unknown(Doubt::LeftToNode)
            }
            (Named::RuntimeDefault, _) => Verdict::Confined(Vec::new()),
            (Named::Localhost(_), _) => self.under_file(claim).unwrap_or_else(Verdict::Unknown),
        }
    }

    /// The file of Berth's that gives the container its seccomp filter, unless that is a recording's.
    pub fn seccomp_file(&self) -> Option<&ProfileFile> {
        let file = self.subject.claims.first()?.file.as_ref()?;
        if self.subject.is_privileged || is_for_recording(file) {
            return None;
        }
        Some(file)
    }

    /// The version of that file which the nodes are to have.
    pub fn published_seccomp(&self) -> Option<&Published> {
        self.index.published().of(self.seccomp_file()?)
    }

    /// `None` if the container has no such file, or does not run.
    pub fn age(&self) -> Option<Age> {
        let (file, started) = (self.seccomp_file()?, self.started()?);
        let Some(version) = self.index.published().of(file) else {
            return Some(Age::Unseen);
        };
        let by_times = Age::by_times(self.index, self.pod, version, started);
        Some(match (by_times, self.check_node(version)) {
            (Age::Outdated(_), _) | (_, Ok(())) => by_times,
            (_, Err(Doubt::NodeLacks(_))) => Age::NodeLacks,
            (_, Err(_)) => Age::Unseen,
        })
    }

    fn started(&self) -> Option<Timestamp> {
        let Run::Since(second) = self.run else {
            return None;
        };
        Some(Timestamp::from_second(second.into()).unwrap_or_default())
    }

    fn node(&self) -> Option<Member<'_>> {
        self.index.nodes().get(self.pod.node.as_ref()?)
    }

    fn node_has_selinux(&self) -> bool {
        self.node()
            .is_some_and(|node| node.cohort.has_reported() && node.cohort.supports(Module::Selinux))
    }

    fn under_seccomp_default(&self) -> Verdict {
        let runtime = self.node().map_or("", |member| &member.node.runtime);
        if self.pod.node.is_none() || has_known_default(runtime) {
            Verdict::Confined(self.subject.by_runtime_default.clone())
        } else {
            Verdict::OtherDefault(runtime.into())
        }
    }

    fn under_file(&self, claim: &Claim) -> Result<Verdict, Doubt> {
        let file = claim.file.as_ref().ok_or(Doubt::NotBerths)?;
        if is_for_recording(file) {
            return Ok(Verdict::Unconfined(Exposure::Recorded));
        }
        if !self.index.watches().is_known(Source::Published) {
            return Err(Doubt::ProfilesUnseen);
        }
        let version = self.index.published().of(file).ok_or(Doubt::NotPublished)?;
        let strength = self.contents.of(version).ok_or(Doubt::ContentUnread)?;
        if strength.denies_nothing && version.is_audited() {
            return Ok(Verdict::Unconfined(Exposure::OnlyAudited));
        }
        if strength.denies_nothing {
            return Ok(Verdict::Unconfined(Exposure::DeniesNothing));
        }
        self.check_node(version)?;
        // The kernel applies a new AppArmor or SELinux policy to the processes that are running.
        if claim.module == Module::Seccomp && !self.started_under(version) {
            return Err(Doubt::EarlierContent);
        }
        Ok(Verdict::Confined(strength.allows.clone()))
    }

    /// A pod that has no node yet is held until it can only land on one with the profile.
    fn check_node(&self, version: &Published) -> Result<(), Doubt> {
        let Some(name) = &self.pod.node else {
            return Ok(());
        };
        let watches = self.index.watches();
        if !watches.is_known(Source::Nodes) || !watches.is_known(Source::Reports) {
            return Err(Doubt::NodesUnseen);
        }
        match self.node() {
            Some(node) if node.cohort.has(self.index.published(), version) => Ok(()),
            _ => Err(Doubt::NodeLacks(name.to_string())),
        }
    }

    /// Whether the container's filter is the present content, given that its node has that now.
    fn started_under(&self, version: &Published) -> bool {
        self.started().is_none_or(|started| {
            Age::by_times(self.index, self.pod, version, started) == Age::Current
        })
    }
}

/// Berth knows the default of containerd 2. That of containerd 1 and that of CRI-O each allow calls that it denies.
fn has_known_default(runtime: &str) -> bool {
    let version = runtime.strip_prefix("containerd://");
    version.is_some_and(|version| version.trim_start_matches('v').starts_with("2."))
}

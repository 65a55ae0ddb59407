//! The collections that are watched.

use berth_api::{Kind, names, node::register, spo};

use crate::Settings;

/// The type of the Secrets that are read or copied. No other ever is.
pub(crate) const PULL_SECRET_TYPE: &str = "kubernetes.io/dockerconfigjson";

/// One watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "they mirror the kinds")]
pub enum Source {
    Profiles(Kind),
    /// The `ResolvedProfile`s.
    Published,
    /// The metadata of each `ProfileHistory`.
    Histories,
    Nodes,
    Reports,
    DaemonSets,
    Namespaces,
    Sidecars,
    Bindings,
    Policies,
    Prerequisites,
    /// The Service that lists Berth's taints.
    TaintRegister,
    /// The pods that have not finished.
    Pods,
    /// The pods that have failed. Only those with a device are kept.
    FailedPods,
    CsiNodes,
    /// The `ResourceSlice`s.
    Slices,
    /// The ConfigMap that records repairs.
    Ledger,
    Webhooks(Configuration),
    PullSecrets,
    /// The settings objects of the Security Profiles Operator.
    Spods,
    /// The `SecurityProfileNodeStatus`es that Berth has written.
    NodeStatuses,
    Recordings,
    Traces,
    /// Berth's admission policies.
    Guards,
    /// Their bindings.
    GuardBindings,
}

/// One of Berth's webhook configurations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Configuration {
    MutatingSidecars,
    ValidatingSidecars,
    MutatingBuiltin,
    ValidatingBuiltin,
    MutatingPolicies,
    ValidatingPolicies,
}

impl Configuration {
    /// All of them.
    pub const ALL: [Self; 6] = [
        Self::MutatingSidecars,
        Self::ValidatingSidecars,
        Self::MutatingBuiltin,
        Self::ValidatingBuiltin,
        Self::MutatingPolicies,
        Self::ValidatingPolicies,
    ];

    /// The object's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::MutatingSidecars | Self::ValidatingSidecars => names::SIDECAR_WEBHOOKS,
            Self::MutatingBuiltin | Self::ValidatingBuiltin => names::WEBHOOK_CONFIGURATION,
            Self::MutatingPolicies | Self::ValidatingPolicies => names::POLICY_WEBHOOKS,
        }
    }

    /// Whether its webhooks change objects.
    pub fn is_mutating(self) -> bool {
        matches!(
            self,
            Self::MutatingSidecars | Self::MutatingBuiltin | Self::MutatingPolicies
        )
    }
}

impl Source {
    /// What admission needs, and so every replica follows.
    pub fn shared() -> Vec<Self> {
        let mut sources = Vec::from(Kind::ALL.map(Self::Profiles));
        sources.extend([
            Self::Published,
            Self::Nodes,
            Self::Reports,
            Self::DaemonSets,
            Self::Namespaces,
            Self::Sidecars,
            Self::Bindings,
            Self::Policies,
            Self::Prerequisites,
            Self::TaintRegister,
            // It shows a move from or to the Security Profiles Operator.
            Self::Webhooks(Configuration::ValidatingBuiltin),
        ]);
        sources
    }

    /// What the leader follows: the shared sources, and those of the features that are on.
    pub fn of_leader(settings: &Settings) -> Vec<Self> {
        let mut sources = Self::shared();
        sources.extend([Self::Pods, Self::CsiNodes, Self::Spods, Self::Recordings]);
        sources.extend([
            Self::Histories,
            Self::Guards,
            Self::GuardBindings,
            Self::Slices,
        ]);
        for webhooks in Configuration::ALL.map(Self::Webhooks) {
            if !sources.contains(&webhooks) {
                sources.push(webhooks);
            }
        }
        let optional = [
            (Self::FailedPods, settings.devices.any()),
            (Self::Ledger, settings.evict),
            (Self::PullSecrets, settings.supply_pull_secrets),
            (Self::NodeStatuses, settings.mirror),
            (Self::Traces, settings.recording),
        ];
        for (source, is_on) in optional {
            if is_on {
                sources.push(source);
            }
        }
        sources
    }

    /// The API version and the kind of its objects.
    pub fn api(self) -> (&'static str, &'static str) {
        const OWN: &str = "berth.operator/v1";
        const SPO: &str = "security-profiles-operator.x-k8s.io/v1";
        const ADMISSION: &str = "admissionregistration.k8s.io/v1";
        match self {
            Self::Profiles(kind) => (SPO, kind.name()),
            Self::Published => (OWN, "ResolvedProfile"),
            Self::Histories => (OWN, "ProfileHistory"),
            Self::Nodes => ("v1", "Node"),
            Self::Reports => (OWN, "NodeReport"),
            Self::DaemonSets => ("apps/v1", "DaemonSet"),
            Self::Namespaces => ("v1", "Namespace"),
            Self::Sidecars => (OWN, "Sidecar"),
            Self::Bindings => (SPO, "ProfileBinding"),
            Self::Policies => (OWN, "ProfilePolicy"),
            Self::Prerequisites => (OWN, "Prerequisite"),
            Self::TaintRegister => ("v1", "Service"),
            Self::Pods | Self::FailedPods => ("v1", "Pod"),
            Self::CsiNodes => ("storage.k8s.io/v1", "CSINode"),
            Self::Slices => ("resource.k8s.io/v1", "ResourceSlice"),
            Self::Ledger => ("v1", "ConfigMap"),
            Self::Webhooks(one) if one.is_mutating() => (ADMISSION, "MutatingWebhookConfiguration"),
            Self::Webhooks(_) => (ADMISSION, "ValidatingWebhookConfiguration"),
            Self::PullSecrets => ("v1", "Secret"),
            Self::Spods => (SPO, spo::DAEMON),
            Self::NodeStatuses => (SPO, spo::NODE_STATUS),
            Self::Recordings => (SPO, spo::RECORDING),
            Self::Traces => (OWN, "Trace"),
            Self::Guards => (ADMISSION, "ValidatingAdmissionPolicy"),
            Self::GuardBindings => (ADMISSION, "ValidatingAdmissionPolicyBinding"),
        }
    }

    /// The name of its resource, such as `pods`.
    pub fn plural(self) -> String {
        let singular = self.api().1.to_lowercase();
        if let Some(stem) = singular.strip_suffix('y') {
            format!("{stem}ies")
        } else if singular.ends_with('s') {
            format!("{singular}es")
        } else {
            format!("{singular}s")
        }
    }

    /// The path of its collection in one namespace, or in the whole cluster if `namespace` is empty.
    pub fn path(self, namespace: &str) -> String {
        let version = self.api().0;
        let root = if version == "v1" { "api" } else { "apis" };
        if namespace.is_empty() {
            format!("/{root}/{version}/{}", self.plural())
        } else {
            format!("/{root}/{version}/namespaces/{namespace}/{}", self.plural())
        }
    }

    /// The path of the object with this key.
    pub fn path_of(self, key: &str) -> String {
        let (namespace, name) = crate::identity::split(key);
        format!("{}/{}", self.path(namespace), Kind::split(name).1)
    }

    /// The path that is watched.
    pub fn watched_path(self, settings: &Settings) -> String {
        match self {
            Self::Ledger | Self::TaintRegister => self.path(&settings.namespace),
            _ => self.path(""),
        }
    }

    /// The field selector of its watch.
    pub fn fields(self) -> Option<String> {
        match self {
            Self::Pods => Some("status.phase!=Succeeded,status.phase!=Failed".into()),
            Self::FailedPods => Some("status.phase=Failed".into()),
            Self::Ledger => Some(format!("metadata.name={}", names::LEDGER)),
            Self::TaintRegister => Some(format!("metadata.name={}", register::NAME)),
            Self::Webhooks(one) => Some(format!("metadata.name={}", one.name())),
            Self::PullSecrets => Some(format!("type={PULL_SECRET_TYPE}")),
            _ => None,
        }
    }

    /// The label selector of its watch.
    pub fn labels(self) -> Option<String> {
        match self {
            Self::NodeStatuses => Some(names::MIRROR_LABEL.into()),
            Self::Guards | Self::GuardBindings => Some("app.kubernetes.io/name=berth".into()),
            _ => None,
        }
    }

    /// Whether a healthy cluster may not serve it, because its Kubernetes is too old.
    pub fn may_be_missing(self) -> bool {
        self == Self::Slices
    }

    /// Whether no pod can be released and no node opened without it.
    pub fn is_vital(self) -> bool {
        matches!(
            self,
            Self::Published | Self::Nodes | Self::Reports | Self::Pods
        )
    }
}

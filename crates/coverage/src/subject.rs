//! What the replicas of a workload have in common: their containers, and what each names.

use berth_api::{Module, ProfileFile};
use berth_mutate::{
    container::{Container, MODULES, Named},
    items, text,
};
use serde::Serialize;

use crate::{
    content::Contents,
    reason::{Gap, Origin, PodRules},
};

/// What a container is to its pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// It runs to its end before the others start, and again after a reboot of the node.
    Init,
    /// An init container that keeps running.
    Sidecar,
    /// One of the pod's own.
    Main,
    /// It was added to the running pod.
    Ephemeral,
}

impl Role {
    fn of(container: Container<'_>) -> Self {
        match container.list {
            "initContainers" if container.spec["restartPolicy"] == "Always" => Self::Sidecar,
            "initContainers" => Self::Init,
            _ if container.is_ephemeral() => Self::Ephemeral,
            _ => Self::Main,
        }
    }

    /// Its name in the output.
    pub fn word(self) -> &'static str {
        match self {
            Self::Init => "init",
            Self::Sidecar => "sidecar",
            Self::Main => "main",
            Self::Ephemeral => "ephemeral",
        }
    }
}

/// One container of a template.
#[derive(Debug)]
pub struct Subject {
    /// Its name, or `*` for all the containers of a pod that cannot be looked into.
    pub name: String,
    /// What it is to its pod.
    pub role: Role,
    /// Its image, as it is written.
    pub image: String,
    pub(crate) is_privileged: bool,
    /// Which of the calls containerd's default would allow it.
    pub(crate) by_runtime_default: Vec<bool>,
    /// Seccomp first, and then each other module that it names or that a rule has a profile of.
    pub(crate) claims: Vec<Claim>,
}

/// What a container asks of one module.
#[derive(Debug)]
pub(crate) struct Claim {
    pub module: Module,
    pub named: Named,
    pub file: Option<ProfileFile>,
    pub origin: Origin,
    pub gap: Option<Gap>,
}

impl Subject {
    pub(crate) fn of(container: Container<'_>, rules: &PodRules<'_>, contents: &Contents) -> Self {
        let mut claims = Vec::new();
        for module in MODULES {
            let (named, gap) = (container.named(module), rules.gap(container, module));
            let has_rule = gap.as_ref().is_some_and(Gap::has_rule);
            if module == Module::Seccomp || named != Named::Nothing || has_rule {
                claims.push(Claim {
                    module,
                    file: named.file(module),
                    origin: rules.origin(container, module),
                    named,
                    gap,
                });
            }
        }
        let added = items(&container.spec["securityContext"]["capabilities"]["add"]);
        let added: Vec<&str> = added.iter().map(text).collect();
        Self {
            name: container.name().into(),
            role: Role::of(container),
            image: container.image().into(),
            is_privileged: container.is_privileged(),
            by_runtime_default: contents.runtime_default(&added),
            claims,
        }
    }

    /// Stands for the containers of a pod that cannot be looked into.
    pub(crate) fn unseen() -> Self {
        let claim = Claim {
            module: Module::Seccomp,
            named: Named::Nothing,
            file: None,
            origin: Origin::Unknown,
            gap: None,
        };
        Self {
            name: "*".into(),
            role: Role::Main,
            image: String::new(),
            is_privileged: false,
            by_runtime_default: Vec::new(),
            claims: vec![claim],
        }
    }
}

//! Nodes that stand alike with every profile.

use std::sync::Arc;

use berth_api::{Digest, Module, NodeError, NodeReportSpec, ProfileFile, node::HoldReason};

use super::{
    node::Node,
    report::{Inventory, Report},
};
use crate::profiles::{Publications, Published};

/// All that decides how a node stands with a profile. A cluster has few cohorts, so a question about a profile is put to
/// each of them and not to each node.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cohort {
    /// From the report, if that is about this Node and not an earlier one of the same name.
    inventory: Option<Arc<Inventory>>,
    /// Whether the report is about the node's present boot.
    is_of_this_boot: bool,
    excused: Excused,
}

/// What the maximum hold has let a node open without.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Excused {
    Everything,
    These(Vec<String>),
}

impl Cohort {
    pub(super) fn of(node: &Node, report: Option<&Report>) -> Self {
        let report = report.filter(|report| report.node_uid == node.id.uid);
        let excused = match &node.hold {
            Some(hold) if hold.reason == HoldReason::Expired && hold.excused.is_empty() => {
                Excused::Everything
            }
            Some(hold) => Excused::These(hold.excused.clone()),
            None => Excused::These(Vec::new()),
        };
        Self {
            inventory: report.map(|report| report.inventory.clone()),
            is_of_this_boot: report.is_some_and(|report| report.boot_id == node.boot_id),
            excused,
        }
    }

    /// Whether an agent has ever reported on the node.
    pub fn has_reported(&self) -> bool {
        self.inventory.is_some()
    }

    /// Whether the node has proved to have this version since it last booted.
    pub fn has(&self, published: &Publications, version: &Published) -> bool {
        self.is_of_this_boot && self.lists(published, version)
    }

    /// Whether the report lists this version, for whichever boot.
    pub fn lists(&self, published: &Publications, version: &Published) -> bool {
        let inventory = self.inventory.as_ref();
        inventory.is_some_and(|inventory| inventory.lists(published, version))
    }

    /// Whether the node can have this module's profiles. One that has not reported is taken to.
    pub fn supports(&self, module: Module) -> bool {
        let inventory = self.inventory.as_ref();
        module == Module::Seccomp || inventory.is_none_or(|own| own.modules.contains(&module))
    }

    /// Whether the maximum hold has let the node open without this version. No pod then waits for the node to get it.
    pub fn is_excused_from(&self, version: &Published) -> bool {
        match &self.excused {
            Excused::Everything => true,
            Excused::These(names) => names.iter().any(|name| **name == *version.id.key),
        }
    }

    /// Whether the node's own tools refuse this version.
    pub fn rejects(&self, digest: Digest) -> bool {
        let inventory = self.inventory.as_ref();
        inventory.is_some_and(|inventory| inventory.rejected.contains(&digest))
    }

    /// Whether the node's runtime cannot load this version, and containers start there under an earlier one.
    pub fn keeps_earlier(&self, version: &Published) -> bool {
        let inventory = self.inventory.as_ref();
        self.is_of_this_boot && inventory.is_some_and(|own| own.keeps_earlier(version))
    }

    /// What has failed on the node.
    pub fn errors(&self) -> &[NodeError] {
        self.inventory.as_ref().map_or(&[], |own| &own.errors)
    }

    /// The error that explains why the node lacks `file`.
    pub fn error(&self, file: &ProfileFile) -> Option<&NodeError> {
        let errors = self.errors();
        if errors.is_empty() {
            return None;
        }
        let name = file.resolved_name();
        let is_about_it =
            |error: &&NodeError| error.profile.as_ref().is_none_or(|own| *own == name);
        // A full list has left errors out, most likely of the same cause.
        let last_of_full_list = errors.get(NodeReportSpec::MAX_ERRORS - 1);
        errors.iter().find(is_about_it).or(last_of_full_list)
    }

    pub(super) fn is_loading(&self) -> bool {
        self.inventory.as_ref().is_some_and(|own| own.loading)
    }

    /// Whether the agent has installed something since the node was in the `earlier` cohort, and nothing has failed.
    pub(super) fn is_progress_from(&self, earlier: &Self) -> bool {
        self.errors().is_empty() && self.proven() != earlier.proven()
    }

    fn proven(&self) -> Option<&super::report::Installed> {
        let inventory = self.inventory.as_ref()?;
        self.is_of_this_boot.then_some(&inventory.installed)
    }
}

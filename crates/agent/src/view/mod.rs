//! What the agent knows of the cluster: the resolved profiles, and its own node, pods and report. The API server does
//! the filtering, so none of it grows with the rest of the cluster.

mod local;
mod profiles;

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use berth_api::{NodeWarning, ProfileFile};
use berth_runtime::feed::Mirror;
use kube::Client;
use tokio::sync::watch;

pub(crate) use self::{
    local::{Local, Own, Source, Stored, StoredReport},
    profiles::{Profile, Profiles, Wanted, WantedFiles},
};
use crate::Guard;

/// The view at one moment.
pub(crate) struct Snapshot {
    pub node: Own,
    /// The profiles that have arrived since the last snapshot, with their text.
    pub arrivals: Vec<Profile>,
    /// `None` until the profiles have been listed.
    pub wanted: Option<WantedFiles>,
    /// Whether `wanted` is up to date. If not, it is the last that was heard.
    pub wanted_is_current: bool,
    /// The files that local pods name.
    pub used: BTreeSet<ProfileFile>,
    /// Whether `used` is up to date.
    pub used_is_current: bool,
    /// Whether an object that could not be read may need a file that nothing else names.
    pub may_need_more: bool,
    pub warnings: Vec<NodeWarning>,
}

pub(crate) struct View {
    profiles: Arc<Profiles>,
    profiles_changed: watch::Receiver<()>,
    pub local: Arc<Local>,
}

impl View {
    pub fn new(profiles: Arc<Profiles>, local: Arc<Local>) -> Self {
        Self {
            profiles_changed: profiles.subscribe(),
            profiles,
            local,
        }
    }

    /// Keeps the view current, with watches of its own. The guard hears of the node and its pods too.
    pub fn follow<'a>(
        &self,
        client: &'a Client,
        node: &'a str,
        guard: Option<&'a Guard>,
    ) -> impl Future<Output = Infallible> + use<'a> {
        let (profiles, local) = (self.profiles.clone(), self.local.clone());
        async move {
            tokio::select! {
                never = profiles.follow(client) => never,
                never = local.follow(client, node, guard) => never,
            }
        }
    }

    /// `None` while the node is unknown.
    pub fn snapshot(&mut self) -> Option<Snapshot> {
        self.profiles_changed.mark_unchanged();
        let local = self.local.seen()?;
        let profiles = self.profiles.take();
        Some(Snapshot {
            node: local.node,
            arrivals: profiles.arrivals,
            wanted: profiles.wanted,
            wanted_is_current: profiles.is_current,
            used: local.used,
            used_is_current: local.used_is_current,
            may_need_more: local.has_unreadable_pod || !profiles.warnings.is_empty(),
            warnings: [profiles.warnings, local.warnings].concat(),
        })
    }

    pub async fn changed(&mut self) {
        tokio::select! {
            _ = self.profiles_changed.changed() => {}
            () = self.local.changed() => {}
        }
    }
}

/// A warning for each object of a collection that could not be read.
pub(crate) fn unreadable<T: PartialEq>(kind: &str, mirror: &Mirror<T>) -> Vec<NodeWarning> {
    let warn = |(object, error): (&String, &String)| {
        // The error can quote a value of any length.
        let error = &error[..error.floor_char_boundary(200)];
        NodeWarning {
            reason: NodeWarning::UNREADABLE_OBJECT.into(),
            message: format!("cannot read the {kind} {object}: {error}; correct or delete it"),
        }
    };
    mirror.unreadable().map(warn).collect()
}

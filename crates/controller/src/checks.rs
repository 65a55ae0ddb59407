//! Reads that go past the caches, for decisions that a stale cache could make unsafe.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    time::Duration,
};

use berth_api::{Digest, Kind, ProfileFile, pod::Pod};
use berth_plan::{Check, facts::Profile};
use berth_runtime::{RequestError, within};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::{Api, Client, api::ListParams};
use serde::de::DeserializeOwned;

use crate::watches;

const GET_TIMEOUT: Duration = Duration::from_secs(3);
const PAGE_TIMEOUT: Duration = Duration::from_mins(1);

/// What the API server said about everything that some checks ask.
pub(crate) struct Findings {
    /// Each profile's edit, and whether it is being deleted.
    edits: BTreeMap<String, (Option<Digest>, bool)>,
    /// The files that live pods use, and whether all of those pods are gated.
    used: BTreeMap<ProfileFile, bool>,
}

impl Findings {
    pub async fn gather(
        client: &Client,
        checks: impl IntoIterator<Item = &Check>,
    ) -> Result<Self, RequestError> {
        let (mut names, mut needs_pods) = (BTreeSet::new(), false);
        for check in checks {
            match check {
                Check::None => {}
                Check::Unedited(stamps) | Check::Standing(stamps) => {
                    names.extend(stamps.iter().map(|(name, _)| name.clone()));
                }
                Check::Unused { .. } => needs_pods = true,
            }
        }
        let reads = futures::stream::iter(names).map(|name| edit(client.clone(), name));
        let edits = reads.buffer_unordered(16).try_collect().await?;
        let mut used = BTreeMap::new();
        if needs_pods {
            let now = Timestamp::now();
            let count = |pod: Pod| {
                for file in pod.uses().into_iter().filter(|_| pod.is_live(now)) {
                    *used.entry(file).or_insert(true) &= pod.spec.is_gated();
                }
            };
            for_each(
                &Api::all(client.clone()),
                ListParams::default().fields(watches::UNFINISHED),
                count,
            )
            .await?;
        }
        Ok(Self { edits, used })
    }

    pub fn confirm(&self, check: &Check) -> bool {
        match check {
            Check::None => true,
            Check::Unedited(stamps) => stamps
                .iter()
                .all(|(name, edit)| self.edits.get(name).is_some_and(|found| found.0 == *edit)),
            Check::Standing(stamps) => stamps
                .iter()
                .all(|(name, edit)| self.edits.get(name) == Some(&(*edit, false))),
            Check::Unused { files, by_gated } => files.iter().all(|file| {
                self.used
                    .get(file)
                    .is_none_or(|all_gated| *all_gated && !by_gated)
            }),
        }
    }
}

async fn edit(
    client: Client,
    name: String,
) -> Result<(String, (Option<Digest>, bool)), RequestError> {
    let (kind, own) = Kind::split(&name);
    let object = within(GET_TIMEOUT, watches::profiles(&client, kind).get_opt(own)).await?;
    let profile = object.map(|object| Profile::read(kind, &object.metadata, &object.data));
    Ok((
        name,
        profile.map_or((None, false), |profile| {
            (Some(profile.edit), profile.deleted.is_some())
        }),
    ))
}

/// Visits every object of a consistent list, a page at a time.
pub async fn for_each<K>(
    api: &Api<K>,
    params: ListParams,
    mut visit: impl FnMut(K),
) -> Result<(), RequestError>
where
    K: Clone + DeserializeOwned + Debug,
{
    let mut params = params.limit(250);
    loop {
        let page = within(PAGE_TIMEOUT, api.list(&params)).await?;
        page.items.into_iter().for_each(&mut visit);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

//! Getting the wanted profiles onto the node: seccomp files into the folder, and the rest to their loaders.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Context;
use berth_api::{Module, NodeError, ProfileFile, recording::Method};
use berth_runtime::feed;
use kube::Client;
use tokio::{
    task::spawn_blocking,
    time::{Instant, timeout},
};

use crate::{
    KubeletDir, RETRY, Status,
    contents::{Contents, Use},
    folder::Folder,
    inventory::Inventory,
    loader::Loader,
    view::{Profile, Profiles, Wanted, WantedFiles},
};

/// How long the reads of one step may take. The agent's loop waits for them.
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// What one pass is to bring about.
pub(crate) struct Task<'a> {
    pub dir: &'a Result<KubeletDir, NodeError>,
    pub wanted: &'a WantedFiles,
    /// Whether `wanted` is up to date.
    pub is_current: bool,
    /// The files that local pods name.
    pub used: &'a BTreeSet<ProfileFile>,
}

pub(crate) struct Installer {
    pub client: Client,
    pub folder: Arc<Folder>,
    pub loaders: Vec<Loader>,
    pub contents: Contents,
    pub status: Arc<Status>,
}

impl Installer {
    /// The modules that this node supports.
    pub fn modules(&self) -> Vec<Module> {
        let loaded = self.loaders.iter().map(|loader| loader.module);
        [Module::Seccomp].into_iter().chain(loaded).collect()
    }

    /// Makes the next pass look at everything on the node again.
    pub fn distrust(&mut self) {
        self.folder.distrust(None);
        self.loaders.iter_mut().for_each(Loader::distrust);
    }

    pub fn receive(&mut self, arrivals: &[Profile]) {
        let modules = self.modules();
        for profile in arrivals {
            if modules.contains(&profile.file.module()) {
                self.contents.add(profile.clone());
            }
        }
    }

    /// Writes the files of a list that is still under way, so that their text need not be kept until it ends.
    pub async fn install_early(
        &mut self,
        dir: &Result<KubeletDir, NodeError>,
        mut arrivals: Vec<Profile>,
    ) -> anyhow::Result<()> {
        // An audited profile waits until its calls are watched.
        arrivals.retain(|profile| can_go_early(&profile.file) && !profile.is_audited);
        if let Ok(dir) = dir.clone()
            && !arrivals.is_empty()
        {
            let folder = self.folder.clone();
            let written = spawn_blocking(move || folder.write(&dir, &arrivals)).await?;
            self.status.count(Module::Seccomp, written, 0);
        }
        self.contents.trim(use_during_a_list);
        Ok(())
    }

    /// Installs what it can. Gives what the node has then, and when to come back.
    pub async fn install(
        &mut self,
        task: &Task<'_>,
    ) -> anyhow::Result<(Inventory, Option<Instant>)> {
        let (mut inventory, mut wake) = self.install_at_hand(task).await?;
        let mut pause = RETRY;
        if task.is_current && self.fetch(&inventory.lacking).await {
            (inventory, wake) = self.install_at_hand(task).await?;
            pause = Duration::ZERO;
        }
        let fetch_again = (!inventory.lacking.is_empty()).then(|| Instant::now() + pause);
        Ok((inventory, wake.into_iter().chain(fetch_again).min()))
    }

    async fn install_at_hand(
        &mut self,
        task: &Task<'_>,
    ) -> anyhow::Result<(Inventory, Option<Instant>)> {
        let texts = &self.contents.texts;
        let mut inventory = match task.dir.clone() {
            Ok(dir) => {
                let (folder, wanted, texts) =
                    (self.folder.clone(), task.wanted.clone(), texts.clone());
                spawn_blocking(move || folder.sync(&dir, &wanted, &texts)).await?
            }
            Err(error) => Inventory::failed(error),
        };
        self.status.count(Module::Seccomp, inventory.written, 0);
        let wake = self
            .loaders
            .iter_mut()
            .filter_map(|loader| loader.pass(task.wanted, texts, task.used, &mut inventory))
            .min();
        self.trim(task, &inventory);
        Ok((inventory, wake))
    }

    fn trim(&mut self, task: &Task<'_>, inventory: &Inventory) {
        let errors = inventory.errors.iter();
        let failed: BTreeSet<&String> = errors.filter_map(|one| one.profile.as_ref()).collect();
        self.contents.trim(|file| {
            let name = file.resolved_name();
            let is_in_failed_folder = inventory.folder_failed && file.module() == Module::Seccomp;
            if inventory.installed.contains_key(&name) {
                Use::Spare
            } else if failed.contains(&name) || is_in_failed_folder {
                Use::Failed
            } else if task.wanted.contains_key(&name) {
                Use::Waiting
            } else if task.is_current {
                Use::None
            } else {
                use_during_a_list(file)
            }
        });
    }

    /// Fetches some of the texts that are lacking, and says whether it got any.
    async fn fetch(&mut self, lacking: &[Wanted]) -> bool {
        let started = Instant::now();
        let mut got_any = false;
        for wanted in self.contents.to_fetch(lacking, started) {
            let found = match read(&self.client, &wanted.file).await {
                Ok(found) => found,
                Err(error) => {
                    let error = format!("{error:#}");
                    tracing::warn!(file = %wanted.file, error, "cannot fetch a profile");
                    break;
                }
            };
            self.contents.note_fetch(&wanted.file, Instant::now());
            // Any other version is on its way through the watch.
            if let Some(profile) = found.filter(|profile| profile.wanted() == wanted) {
                self.contents.add(profile);
                got_any = true;
            }
            if started.elapsed() > READ_TIMEOUT {
                break;
            }
        }
        got_any
    }

    /// Removes a profile, once the API server has confirmed that it is withdrawn.
    pub async fn remove(&mut self, file: ProfileFile) -> anyhow::Result<()> {
        let found = read(&self.client, &file).await?;
        anyhow::ensure!(found.is_none(), "its ResolvedProfile still exists");
        let mut loaders = self.loaders.iter_mut();
        if let Some(loader) = loaders.find(|loader| loader.module == file.module()) {
            loader.unload(file);
            return Ok(());
        }
        let folder = self.folder.clone();
        spawn_blocking(move || folder.remove(&file)).await??;
        self.status.count(Module::Seccomp, 0, 1);
        Ok(())
    }
}

/// A loader takes its profiles together, and a recorder's profile has to wait until the recorder runs.
fn can_go_early(file: &ProfileFile) -> bool {
    file.module() == Module::Seccomp && Method::of(file).is_none()
}

fn use_during_a_list(file: &ProfileFile) -> Use {
    if can_go_early(file) {
        Use::Spare
    } else {
        Use::Waiting
    }
}

/// A list is asked for, not the object: "not found" would also be the answer if the whole CRD were gone.
async fn read(client: &Client, file: &ProfileFile) -> anyhow::Result<Option<Profile>> {
    let collection = Profiles::collection().named(&file.resolved_name());
    let mut found = Ok(None);
    let list = feed::list(client, &collection, |json| found = Profile::read(json));
    timeout(READ_TIMEOUT, list)
        .await
        .context("the API server did not answer")??;
    found.context("its ResolvedProfile cannot be read")
}

//! Reading, writing and removing single files in the profile folder.
//!
//! ```text
//! <kubelet>/seccomp/operator/NAME.json               a profile, replaced only by rename
//! <kubelet>/seccomp/operator/.berth/owned/NAME.json  empty; says that Berth may remove the profile
//! <kubelet>/seccomp/operator/.berth/next             the file being written
//! ```

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind, Write},
};

use berth_api::{Digest, ProfileFile};
use berth_profile::MAX_FILE_BYTES;
use cap_std::{
    ambient_authority,
    fs::{Dir, MetadataExt},
};
use inotify::{WatchDescriptor, WatchMask, Watches};

use crate::{
    KubeletDir,
    runtime::{Answer, Check, Demand},
    view::{Profile, Wanted},
};

const OWNED: &str = ".berth/owned";
const NEXT: &str = ".berth/next";

/// The folder, opened.
pub(super) struct Open {
    pub of: KubeletDir,
    dir: Dir,
    pub watch: Option<WatchDescriptor>,
    pub owned: BTreeSet<ProfileFile>,
    /// The digest of what each file was last seen to hold. A change on disk removes the entry.
    pub verified: BTreeMap<ProfileFile, Digest>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Intact,
    Written,
    /// Its text is not at hand, or the node cannot load it.
    Untouched,
}

impl Open {
    /// Opens the folder, creating it if need be, and adds it to the `watches`.
    pub fn new(at: &KubeletDir, watches: Option<&mut Watches>) -> io::Result<Self> {
        // Everything is opened relative to this, and no link can lead out of it.
        let seccomp = Dir::open_ambient_dir(&at.seccomp, ambient_authority())?;
        seccomp.create_dir_all(ProfileFile::FOLDER)?;
        let dir = seccomp.open_dir(ProfileFile::FOLDER)?;
        let changes = WatchMask::MODIFY
            | WatchMask::CREATE
            | WatchMask::DELETE
            | WatchMask::MOVE
            | WatchMask::MOVE_SELF;
        let watch = watches.and_then(|watches| {
            // The parent tells of the folder's own removal.
            watches.add(&at.seccomp, WatchMask::DELETE).ok()?;
            watches
                .add(at.seccomp.join(ProfileFile::FOLDER), changes)
                .ok()
        });
        let markers = dir.read_dir(OWNED).into_iter().flatten().flatten();
        let owned = markers
            .filter_map(|entry| ProfileFile::named(entry.file_name().to_str()?))
            .collect();
        Ok(Self {
            of: at.clone(),
            dir,
            watch,
            owned,
            verified: BTreeMap::new(),
        })
    }

    /// An open directory sends no event when it is removed, so that has to be asked.
    pub fn exists(&self) -> bool {
        self.dir.dir_metadata().is_ok_and(|dir| dir.nlink() > 0)
    }

    /// Removes the file and its marker, unless the file is not Berth's own.
    pub fn remove(&mut self, file: &ProfileFile) -> io::Result<()> {
        if !self.owned.contains(file) {
            return Ok(());
        }
        for path in [file.path(), marker(file)] {
            self.dir.remove_file(path).or_else(|error| {
                if error.kind() == ErrorKind::NotFound {
                    Ok(())
                } else {
                    Err(error)
                }
            })?;
        }
        self.owned.remove(file);
        self.verified.remove(file);
        tracing::info!(%file, "removed");
        Ok(())
    }

    pub fn install_if_loadable(
        &mut self,
        wanted: &Wanted,
        text: Option<&Profile>,
        check: &mut Check,
    ) -> io::Result<(Outcome, Answer)> {
        if !check.knows(wanted) {
            if let Some(text) = text {
                check.learn(wanted, text.content.as_bytes());
            } else if self.holds(wanted) {
                check.learn(wanted, &self.dir.read(wanted.file.path())?);
            }
        }
        match check.of(wanted) {
            refusal @ Answer::No(_) => Ok((Outcome::Untouched, refusal)),
            answer => Ok((self.install(wanted, text)?, answer)),
        }
    }

    /// Whether the file is there, in whichever version, and containers can start under it.
    pub fn has_loadable(&self, file: &ProfileFile, check: &mut Check) -> bool {
        let found = self.dir.symlink_metadata(file.path());
        if !found.is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE_BYTES as u64) {
            return false;
        }
        let content = self.dir.read(file.path()).unwrap_or_default();
        Demand::all_of(&content)
            .is_some_and(|demands| !matches!(check.answer(&demands), Answer::No(_)))
    }

    fn install(&mut self, wanted: &Wanted, text: Option<&Profile>) -> io::Result<Outcome> {
        let file = &wanted.file;
        if self.verified.get(file) == Some(&wanted.content_digest) {
            return Ok(Outcome::Intact);
        }
        self.verified.remove(file);
        let outcome = if self.holds(wanted) {
            // A file that is already right is installed, even on a disk that takes no marker.
            self.claim(file).ok();
            Outcome::Intact
        } else {
            let Some(text) = text else {
                return Ok(Outcome::Untouched);
            };
            self.claim(file)?;
            self.replace(file, &text.content)
                .inspect_err(|_| drop(self.dir.remove_file(NEXT)))?;
            tracing::info!(%file, "installed");
            Outcome::Written
        };
        self.verified.insert(file.clone(), wanted.content_digest);
        Ok(outcome)
    }

    fn holds(&self, wanted: &Wanted) -> bool {
        let path = wanted.file.path();
        // Only a plain file of the right size is opened: a pipe would block, and a huge file would fill memory.
        let is_plausible = self
            .dir
            .symlink_metadata(&path)
            .is_ok_and(|found| found.is_file() && found.len() == wanted.length as u64);
        is_plausible
            && self
                .dir
                .read(&path)
                .is_ok_and(|found| Digest::of([found]) == wanted.content_digest)
    }

    /// The renames must outlast a power cut: pods that are already bound start before the agent does.
    pub fn flush(&self) -> io::Result<()> {
        self.dir.open(".")?.sync_all()
    }

    fn claim(&mut self, file: &ProfileFile) -> io::Result<()> {
        if !self.owned.contains(file) {
            self.dir.create_dir_all(OWNED)?;
            self.dir.create(marker(file))?;
            self.owned.insert(file.clone());
        }
        Ok(())
    }

    fn replace(&self, file: &ProfileFile, content: &str) -> io::Result<()> {
        let mut next = self.dir.create(NEXT)?;
        next.write_all(content.as_bytes())?;
        next.sync_all()?;
        let path = file.path();
        path.split_once('/')
            .into_iter()
            .try_for_each(|(namespace, _)| self.dir.create_dir_all(namespace))?;
        self.dir.rename(NEXT, &self.dir, path)
    }
}

fn marker(file: &ProfileFile) -> String {
    format!("{OWNED}/{}", file.name())
}

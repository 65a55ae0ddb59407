//! The profile folder on the node: a pass that brings it in line with the wanted files, and reports how that went.

mod alarm;
mod disk;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind},
    path::PathBuf,
};

use berth_api::{Module, NodeError, NodeWarning, ProfileFile};
use inotify::Watches;
use parking_lot::Mutex;

pub(crate) use self::alarm::Alarm;
use self::disk::{Open, Outcome};
use crate::{
    KubeletDir,
    contents::{Texts, text_of},
    inventory::Inventory,
    runtime::{Answer, Check},
    view::{Profile, WantedFiles},
};

#[derive(Default)]
pub(crate) struct Folder(Mutex<Inner>);

#[derive(Default)]
struct Inner {
    watches: Option<Watches>,
    open: Option<Open>,
    /// Why each file could not be written. That still holds while its text is not at hand.
    failures: BTreeMap<ProfileFile, NodeError>,
    /// Whether there is no folder, and every file counts as installed.
    is_imagined: bool,
    check: Check,
}

impl Folder {
    /// The folder of a simulated node, which touches no disk.
    pub fn imagined() -> Self {
        Self(Mutex::new(Inner {
            is_imagined: true,
            ..Inner::default()
        }))
    }

    /// Sets where the node's runtime is searched for.
    pub fn look_for_runtime(&self, root: Option<PathBuf>) {
        self.0.lock().check = Check::new(root);
    }

    /// Takes in what the Node says of its runtime, and makes the next pass look at the programs again.
    pub fn note_runtime(&self, is_recent: bool) {
        self.0.lock().check.renew(is_recent);
    }

    /// Makes the next pass read this file again, or everything.
    pub fn distrust(&self, file: Option<&ProfileFile>) {
        let open = &mut self.0.lock().open;
        match (file, open.as_mut()) {
            (Some(file), Some(open)) => drop(open.verified.remove(file)),
            _ => *open = None,
        }
    }

    /// Writes those of these files that it can, and says how many. The next `sync` finds the rest.
    pub fn write(&self, at: &KubeletDir, profiles: &[Profile]) -> u64 {
        let mut inner = self.0.lock();
        if inner.is_imagined {
            return 0;
        }
        let Ok((open, check)) = inner.open(at) else {
            return 0;
        };
        let mut written = 0;
        for profile in profiles {
            let outcome = open.install_if_loadable(&profile.wanted(), Some(profile), check);
            written += u64::from(matches!(outcome, Ok((Outcome::Written, _))));
        }
        if written > 0 && open.flush().is_err() {
            inner.open = None;
        }
        written
    }

    /// Writes every wanted file that is missing or differs, if its text is at hand.
    pub fn sync(&self, at: &KubeletDir, wanted: &WantedFiles, texts: &Texts) -> Inventory {
        let mut inner = self.0.lock();
        let mut inventory = Inventory::default();
        let files = wanted
            .iter()
            .filter(|(_, profile)| profile.file.module() == Module::Seccomp);
        if inner.is_imagined {
            inventory.installed = files
                .map(|(name, one)| (name.clone(), one.digest))
                .collect();
            return inventory;
        }
        let mut earlier_failures = std::mem::take(&mut inner.failures);
        let (open, check) = match inner.open(at) {
            Ok(both) => both,
            Err(error) => {
                let unmounted = std::fs::metadata(&at.seccomp)
                    .is_ok_and(|dir| std::os::unix::fs::MetadataExt::nlink(&dir) == 0);
                return Inventory {
                    unmounted,
                    ..Inventory::failed(failure(None, &at.folder_on_host(), &error))
                };
            }
        };
        // A report has room for few errors, and those of a namespace's files must not crowd out the others.
        let mut files: Vec<_> = files.collect();
        files.sort_by_key(|(_, profile)| profile.file.namespace().is_some());
        let mut failures = BTreeMap::new();
        for (name, profile) in files {
            let failed = match open.install_if_loadable(profile, text_of(texts, profile), check) {
                Ok((_, Answer::No(why))) => {
                    inventory.rejected.push(profile.digest);
                    Some(rejection(
                        name,
                        why,
                        open.has_loadable(&profile.file, check),
                    ))
                }
                Ok((Outcome::Untouched, _)) => {
                    inventory.lacking.push(profile.clone());
                    earlier_failures.remove(&profile.file)
                }
                Ok((outcome, answer)) => {
                    inventory.written += u64::from(outcome == Outcome::Written);
                    inventory.installed.insert(name.clone(), profile.digest);
                    if let Answer::Unknown(why) = answer {
                        inventory
                            .doubt
                            .get_or_insert_with(|| doubt(&profile.file, &why));
                    }
                    None
                }
                Err(error) => {
                    let path = format!("{}/{}", at.folder_on_host(), profile.file.path());
                    Some(failure(Some(name), &path, &error))
                }
            };
            if let Some(error) = failed {
                inventory.errors.push(error.clone());
                failures.insert(profile.file.clone(), error);
            }
        }
        let asked_for: BTreeSet<&ProfileFile> =
            wanted.values().map(|profile| &profile.file).collect();
        check.forget_all_but(&asked_for);
        inventory.unwanted = open
            .owned
            .iter()
            .filter(|file| !asked_for.contains(file))
            .cloned()
            .collect();
        if inventory.written > 0
            && let Err(error) = open.flush()
        {
            inner.open = None;
            return Inventory::failed(failure(None, &at.folder_on_host(), &error));
        }
        inner.failures = failures;
        inventory
    }

    /// Removes one of Berth's own files.
    pub fn remove(&self, file: &ProfileFile) -> io::Result<()> {
        let mut inner = self.0.lock();
        let Some(open) = inner.open.as_mut() else {
            return Ok(());
        };
        open.remove(file)
    }
}

/// When a profile's file was last written.
pub(crate) fn changed_at(at: &KubeletDir, file: &ProfileFile) -> Option<jiff::Timestamp> {
    let path = at.seccomp.join(ProfileFile::FOLDER).join(file.path());
    std::fs::metadata(path)
        .ok()?
        .modified()
        .ok()?
        .try_into()
        .ok()
}

fn failure(profile: Option<&String>, path: &str, error: &io::Error) -> NodeError {
    let (reason, fix) = match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => ("DiskFull", "free some space"),
        ErrorKind::ReadOnlyFilesystem => ("ReadOnlyDisk", "make the disk writable"),
        _ => (
            "CannotWrite",
            "check that root may write there, and that no link or directory is in the way",
        ),
    };
    NodeError {
        profile: profile.cloned(),
        reason: reason.into(),
        message: format!("cannot write {path}: {error}; {fix}"),
    }
}

fn rejection(profile: &str, message: String, has_earlier: bool) -> NodeError {
    let reason = if has_earlier {
        NodeError::EARLIER_KEPT
    } else {
        NodeError::REJECTED
    };
    NodeError {
        profile: Some(profile.into()),
        reason: reason.into(),
        message,
    }
}

fn doubt(file: &ProfileFile, why: &str) -> NodeWarning {
    NodeWarning {
        reason: NodeWarning::RUNTIME_UNKNOWN.into(),
        message: format!("{file} is installed, but the agent {why}"),
    }
}

impl Inner {
    fn open(&mut self, at: &KubeletDir) -> io::Result<(&mut Open, &mut Check)> {
        match self.open.take() {
            Some(open) if open.of == *at && open.exists() => {
                return Ok((self.open.insert(open), &mut self.check));
            }
            Some(Open {
                watch: Some(watch), ..
            }) => drop(self.watches.as_mut().map(|watches| watches.remove(watch))),
            _ => {}
        }
        let open = Open::new(at, self.watches.as_mut())?;
        Ok((self.open.insert(open), &mut self.check))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink, sync::Arc};

    use berth_api::Digest;

    use super::*;

    fn setup(names: &[&str]) -> (tempfile::TempDir, KubeletDir, WantedFiles, Texts) {
        let root = tempfile::tempdir().unwrap();
        let at: KubeletDir = root.path().to_str().unwrap().parse().unwrap();
        fs::create_dir_all(at.seccomp.join("operator")).unwrap();
        let (mut wanted, mut texts) = (BTreeMap::new(), Texts::new());
        for name in names {
            let file = ProfileFile::of_profile(name).unwrap();
            let profile = Profile::new(file.clone(), Digest::of([name]), name);
            wanted.insert(file.resolved_name(), profile.wanted());
            texts.insert(file, profile);
        }
        (root, at, Arc::new(wanted), texts)
    }

    #[test]
    fn without_its_text_a_file_is_still_checked_and_its_error_stays() {
        let (_root, at, wanted, texts) = setup(&["a", "b", "c"]);
        fs::create_dir(at.seccomp.join("operator/c.json")).unwrap();
        let folder = Folder::default();
        let errors = folder.sync(&at, &wanted, &texts).errors;
        assert_eq!(errors.len(), 1);

        fs::write(at.seccomp.join("operator/b.json"), "x").unwrap();
        folder.distrust(None);
        let inventory = folder.sync(&at, &wanted, &Texts::new());
        assert_eq!(
            inventory.installed.keys().collect::<Vec<_>>(),
            ["seccomp.a"]
        );
        let lacking = inventory.lacking.iter().map(|one| one.file.stem());
        assert_eq!(lacking.collect::<Vec<_>>(), ["b", "c"]);
        assert_eq!(inventory.errors, errors);
    }

    #[test]
    fn a_restarted_agent_writes_nothing_and_removes_only_its_own_files() {
        let (_root, at, wanted, texts) = setup(&["a", &"x".repeat(253)]);
        let foreign = at.seccomp.join("operator/foreign.json");
        fs::write(&foreign, "{}").unwrap();
        assert_eq!(Folder::default().sync(&at, &wanted, &texts).written, 2);

        let folder = Folder::default();
        let again = folder.sync(&at, &wanted, &texts);
        assert_eq!((again.written, again.installed.len()), (0, 2));
        let unwanted = folder.sync(&at, &Arc::default(), &texts).unwanted;
        assert_eq!(unwanted.len(), 2);
        for file in unwanted.iter().chain(&ProfileFile::of_profile("foreign")) {
            folder.remove(file).unwrap();
        }
        assert!(foreign.exists() && !at.seccomp.join("operator/a.json").exists());
    }

    #[test]
    fn one_obstacle_fails_one_profile_and_a_link_is_replaced_not_followed() {
        let (root, at, wanted, texts) = setup(&["a", "b"]);
        let outside = root.path().join("outside");
        fs::write(&outside, "kept").unwrap();
        fs::create_dir(at.seccomp.join("operator/a.json")).unwrap();
        symlink(&outside, at.seccomp.join("operator/b.json")).unwrap();
        let inventory = Folder::default().sync(&at, &wanted, &texts);
        assert_eq!(
            inventory.installed.keys().collect::<Vec<_>>(),
            ["seccomp.b"]
        );
        assert_eq!(inventory.errors[0].profile.as_deref(), Some("seccomp.a"));
        assert_eq!(fs::read_to_string(outside).unwrap(), "kept");
        assert_eq!(
            fs::read_to_string(at.seccomp.join("operator/b.json")).unwrap(),
            "b"
        );
    }

    #[test]
    fn a_version_that_the_runtime_cannot_load_leaves_the_earlier_file() {
        const PLAIN: &str = r#"{"defaultAction": "SCMP_ACT_ALLOW"}"#;
        const FLAGGED: &str =
            r#"{"defaultAction": "SCMP_ACT_ALLOW", "flags": ["SECCOMP_FILTER_FLAG_LOG"]}"#;
        let (root, at, ..) = setup(&[]);
        let (runc, path) = (root.path().join("runc"), at.seccomp.join("operator/a.json"));
        let folder = Folder::default();
        folder.look_for_runtime(Some(root.path().into()));
        let sync = |content: &str| {
            let file = ProfileFile::of_profile("a").unwrap();
            let profile = Profile::new(file.clone(), Digest::of([content]), content);
            let wanted = BTreeMap::from([(file.resolved_name(), profile.wanted())]);
            folder.note_runtime(false);
            folder.write(&at, std::slice::from_ref(&profile));
            folder.sync(&at, &Arc::new(wanted), &Texts::from([(file, profile)]))
        };
        fs::write(
            &runc,
            "SCMP_ACT_ALLOW seccomp flags are not yet supported by runc",
        )
        .unwrap();
        assert_eq!(sync(FLAGGED).errors[0].reason, NodeError::REJECTED);
        assert!(!path.exists() && sync(PLAIN).errors.is_empty());

        let kept = sync(FLAGGED);
        assert_eq!(kept.rejected, [Digest::of([FLAGGED])]);
        assert_eq!(kept.errors[0].reason, NodeError::EARLIER_KEPT);
        assert!(kept.errors[0].message.starts_with("spec.flags: "));
        assert!(kept.installed.is_empty() && kept.lacking.is_empty());
        assert_eq!(fs::read_to_string(&path).unwrap(), PLAIN);

        // A file that is there already, and cannot be loaded either, is no earlier version to fall back on.
        fs::write(&path, FLAGGED).unwrap();
        assert_eq!(sync(FLAGGED).errors[0].reason, NodeError::REJECTED);

        fs::remove_file(&runc).unwrap();
        let in_doubt = sync(FLAGGED);
        assert_eq!(in_doubt.installed.len(), 1);
        assert_eq!(in_doubt.doubt.unwrap().reason, NodeWarning::RUNTIME_UNKNOWN);
    }

    #[test]
    fn a_folder_that_links_out_is_an_error() {
        let (root, at, wanted, texts) = setup(&["a"]);
        fs::remove_dir(at.seccomp.join("operator")).unwrap();
        symlink(root.path(), at.seccomp.join("operator")).unwrap();
        let inventory = Folder::default().sync(&at, &wanted, &texts);
        assert!(inventory.installed.is_empty() && inventory.errors[0].profile.is_none());
        assert!(!root.path().join("a.json").exists());
    }
}

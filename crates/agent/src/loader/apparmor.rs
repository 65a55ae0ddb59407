//! AppArmor profiles. The node loads its folder of profiles at every boot, with no help from the agent.
//!
//! ```text
//! /etc/apparmor.d/berth_NAME.profile   what is loaded; its presence says that the name is Berth's
//! /etc/apparmor.d/.berth_NAME.next     what is being loaded; hidden files are ignored at boot
//! ```

use std::{collections::BTreeSet, fs, io};

use berth_api::{Digest, Module, ProfileFile};

use super::{Failure, Failures, Held, Root, Store, explain, number_after, write_durably};
use crate::view::Profile;

const FOLDER: &str = "/etc/apparmor.d";
const LOADED: &str = "/sys/kernel/security/apparmor/profiles";

pub(super) struct AppArmor {
    root: Root,
    parser: String,
}

impl AppArmor {
    pub fn detect(root: Root) -> Option<Self> {
        let parser = root
            .program("apparmor_parser")
            .filter(|_| root.path(LOADED).exists())?;
        Some(Self { root, parser })
    }

    fn files(&self, file: &ProfileFile) -> [std::path::PathBuf; 2] {
        [
            format!("berth_{file}.profile"),
            format!(".berth_{file}.next"),
        ]
        .map(|name| self.root.path(FOLDER).join(name))
    }

    fn loaded(&self) -> io::Result<BTreeSet<String>> {
        let listed = fs::read_to_string(self.root.path(LOADED))?;
        Ok(listed
            .lines()
            .filter_map(|line| Some(line.rsplit_once(" (")?.0.into()))
            .collect())
    }

    fn parse(&self, action: &str, content: &str) -> Result<String, Failure> {
        let result = self
            .root
            .run(&self.parser, &[action, "--skip-cache"], content)?;
        result.map_err(|complaint| {
            Failure::rejected(explain(
                &complaint,
                content,
                number_after(&complaint, "line "),
            ))
        })
    }

    fn load(&self, Profile { file, content, .. }: &Profile) -> Result<(), Failure> {
        let (name, [current, next]) = (file.name(), self.files(file));
        let on_disk = self.root.path(FOLDER).join(name).is_file();
        if !current.exists() && !next.exists() && (on_disk || self.loaded()?.contains(name)) {
            return Err(Failure::conflict(&format!("an AppArmor profile {name}")));
        }
        let is_own = |defined: &str| {
            defined
                .strip_prefix(name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with("//"))
        };
        if let Some(other) = self
            .parse("--names", content)?
            .lines()
            .find(|defined| !is_own(defined))
        {
            return Err(Failure::rejected(format!(
                "it also defines the profile {other:?}; remove that"
            )));
        }
        // This claims the name first, so that a crash cannot leave a loaded profile that looks like the node's own.
        let claimed_before = next.exists();
        let loaded = write_durably(&next, content)
            .map_err(Failure::from)
            .and_then(|()| self.parse("--replace", content));
        if loaded.is_err() && !claimed_before {
            fs::remove_file(&next).ok();
        }
        loaded?;
        fs::rename(next, current)?;
        Ok(fs::File::open(self.root.path(FOLDER))?.sync_all()?)
    }

    fn unload(&self, file: &ProfileFile) -> Result<(), Failure> {
        if self.loaded()?.contains(file.name()) {
            self.parse("--remove", &format!("profile \"{file}\" {{}}"))?;
        }
        Ok(self
            .files(file)
            .iter()
            .filter(|path| path.exists())
            .try_for_each(fs::remove_file)?)
    }
}

impl Store for AppArmor {
    fn held(&self) -> Held {
        let loaded = self.loaded().unwrap_or_default();
        let own = fs::read_dir(self.root.path(FOLDER))
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| {
                let name = entry.file_name().into_string().ok()?;
                let file = ProfileFile::of(
                    Module::AppArmor,
                    name.trim_start_matches('.')
                        .strip_prefix("berth_")?
                        .rsplit_once('.')?
                        .0,
                )?;
                self.files(&file).contains(&entry.path()).then_some(file)
            });
        let read = |file: ProfileFile| {
            let [current, next] = self.files(&file);
            let content = fs::read_to_string(current)
                .ok()
                .filter(|_| !next.exists() && loaded.contains(file.name()));
            (file, content.map(|content| Digest::of([content])))
        };
        own.map(read).collect()
    }

    fn change(&self, load: &[Profile], unload: &[ProfileFile]) -> Failures {
        let results = load
            .iter()
            .map(|one| (&one.file, self.load(one)))
            .chain(unload.iter().map(|file| (file, self.unload(file))));
        results
            .filter_map(|(file, result)| Some((file.clone(), result.err()?)))
            .collect()
    }
}

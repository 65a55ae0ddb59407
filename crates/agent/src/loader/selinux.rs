//! SELinux modules. `semodule` builds them into the policy that the node loads at every boot.
//!
//! Berth's modules are those at its own priority in the node's store, which is read directly: each run of `semodule`
//! can take a minute.
//!
//! ```text
//! /var/lib/berth/selinux/NAME.cil      what is handed to semodule
//! /var/lib/berth/selinux/NAME.loaded   a digest of what the store made of that, once it has succeeded
//! ```

use std::{fs, io, path::PathBuf};

use berth_api::{Digest, Module, ProfileFile};

use super::{
    Failure, Failures, Held, Root, Store, explain, number_after,
    templates::{self, Template},
    write_durably,
};
use crate::view::Profile;

/// Between those of packages (100 and 200) and the administrator's (400).
const PRIORITY: &str = "345";
const FOLDER: &str = "/var/lib/berth/selinux";

pub(super) struct Selinux {
    root: Root,
    semodule: String,
    /// The store's folder of priorities.
    modules: PathBuf,
}

/// One step of a transaction.
#[derive(Clone, Copy)]
enum Step<'a> {
    Load(&'a Profile),
    Unload(&'a ProfileFile),
}

impl Step<'_> {
    fn file(&self) -> &ProfileFile {
        match self {
            Self::Load(wanted) => &wanted.file,
            Self::Unload(file) => file,
        }
    }
}

impl Selinux {
    pub fn detect(root: Root) -> Option<Self> {
        let semodule = root
            .program("semodule")
            .filter(|_| root.path("/sys/fs/selinux/enforce").exists())?;
        let config = fs::read_to_string(root.path("/etc/selinux/config")).ok()?;
        let policy = config
            .lines()
            .find_map(|line| line.trim().strip_prefix("SELINUXTYPE="))?
            .trim_matches(['"', ' ']);
        let stores = ["/var/lib/selinux", "/etc/selinux"]
            .map(|store| root.path(&format!("{store}/{policy}/active/modules")));
        Some(Self {
            modules: stores.into_iter().find(|store| store.is_dir())?,
            root,
            semodule,
        })
    }

    fn path(&self, name: &str, suffix: &str) -> PathBuf {
        self.root.path(&format!("{FOLDER}/{name}.{suffix}"))
    }

    fn is_the_nodes(&self, name: &str) -> bool {
        let priorities = fs::read_dir(&self.modules).into_iter().flatten().flatten();
        priorities
            .filter(|priority| priority.file_name() != PRIORITY)
            .any(|priority| priority.path().join(name).exists())
    }

    fn proof(&self, name: &str, content: &str) -> io::Result<String> {
        let stored = fs::read(self.modules.join(PRIORITY).join(name).join("cil"))?;
        Ok(Digest::of([content.as_bytes(), &stored]).to_string())
    }

    fn loaded(&self, name: &str) -> Option<String> {
        let content = fs::read_to_string(self.path(name, "cil")).ok()?;
        let disabled = self.modules.join("disabled").join(name).exists();
        (fs::read_to_string(self.path(name, "loaded")).ok()? == self.proof(name, &content).ok()?
            && !disabled)
            .then_some(content)
    }

    /// The templates to load with the next profiles, by module name and text, and the own ones to give up.
    fn templates(&self, needed: &[&Template]) -> (Vec<(String, String)>, Vec<&'static str>) {
        let shipped = fs::read_dir(self.root.path("/usr/share/udica/templates"))
            .into_iter()
            .flatten()
            .flatten();
        let read = |entry: fs::DirEntry| {
            Some((
                entry.file_name().to_str()?.strip_suffix(".cil")?.to_owned(),
                fs::read_to_string(entry.path()).ok()?,
            ))
        };
        let mut wanted: Vec<(String, String)> = shipped
            .filter_map(read)
            .filter(|(name, _)| !self.is_the_nodes(name))
            .collect();
        let mut needless = Vec::new();
        for template in templates::ALWAYS.iter().chain(&templates::ON_DEMAND) {
            let Template {
                theirs,
                ours,
                content,
            } = *template;
            let is_loaded = self.modules.join(PRIORITY).join(ours).exists();
            let mut asked_for = templates::ALWAYS.iter().chain(needed.iter().copied());
            if self.is_the_nodes(theirs) || wanted.iter().any(|(name, _)| name == theirs) {
                needless.extend(is_loaded.then_some(ours));
            } else if is_loaded || asked_for.any(|one| one.ours == ours) {
                wanted.push((ours.into(), content.into()));
            }
        }
        wanted.retain(|(name, content)| self.loaded(name).as_ref() != Some(content));
        (wanted, needless)
    }

    /// Makes all the steps or none. The inner error is `semodule`'s complaint.
    fn transact(&self, steps: &[Step<'_>]) -> io::Result<Result<(), String>> {
        let modules = steps.iter().filter_map(|step| match step {
            Step::Load(wanted) => Some(&*wanted.content),
            Step::Unload(_) => None,
        });
        let mut needed = templates::needed_by(modules);
        loop {
            let outcome = self.run_semodule(steps, &needed)?;
            let complaint = outcome.as_ref().err().map_or("", String::as_str);
            let Some(clash) = needed.iter().position(|one| one.clashes_in(complaint)) else {
                return Ok(outcome);
            };
            // The node has that template in a module of another name.
            needed.remove(clash);
        }
    }

    fn run_semodule(
        &self,
        steps: &[Step<'_>],
        needed: &[&Template],
    ) -> io::Result<Result<(), String>> {
        let (mut load, mut unload) = self.templates(needed);
        for step in steps {
            match step {
                Step::Load(wanted) => {
                    load.push((wanted.file.name().into(), wanted.content.to_string()));
                }
                Step::Unload(file) => unload.push(file.name()),
            }
        }
        fs::create_dir_all(self.root.path(FOLDER))?;
        let mut args = vec![format!("--priority={PRIORITY}")];
        args.extend(unload.iter().map(|name| format!("--remove={name}")));
        for (name, content) in &load {
            write_durably(&self.path(name, "cil"), content)?;
            args.push(format!("--install={FOLDER}/{name}.cil"));
        }
        tracing::info!(load = load.len(), unload = unload.len(), "running semodule");
        if let Err(complaint) = self.root.run(
            &self.semodule,
            &args.iter().map(String::as_str).collect::<Vec<_>>(),
            "",
        )? {
            return Ok(Err(complaint));
        }
        for (name, content) in &load {
            write_durably(&self.path(name, "loaded"), &self.proof(name, content)?)?;
        }
        for path in unload
            .iter()
            .flat_map(|name| [self.path(name, "cil"), self.path(name, "loaded")])
        {
            fs::remove_file(path).ok();
        }
        Ok(Ok(()))
    }

    /// A complaint names the module at fault, as a rule. If not, halving the steps finds it.
    fn isolate(&self, mut steps: Vec<Step<'_>>, failures: &mut Failures) {
        while !steps.is_empty() {
            let complaint = match self.transact(&steps) {
                Ok(Ok(())) => return,
                Ok(Err(complaint)) => complaint,
                Err(error) => {
                    let failure = Failure::from(error);
                    return failures.extend(
                        steps
                            .iter()
                            .map(|step| (step.file().clone(), failure.clone())),
                    );
                }
            };
            let line = |step: &Step<'_>| {
                number_after(
                    &complaint,
                    &format!("/{PRIORITY}/{}/cil:", step.file().name()),
                )
            };
            let Some(culprit) = steps
                .iter()
                .position(|step| line(step).is_some())
                .or((steps.len() == 1).then_some(0))
            else {
                let half = steps.split_off(steps.len() / 2);
                self.isolate(std::mem::replace(&mut steps, half), failures);
                continue;
            };
            let step = steps.remove(culprit);
            let message = explain(
                &complaint,
                if let Step::Load(wanted) = step {
                    &wanted.content
                } else {
                    ""
                },
                line(&step),
            );
            // A complaint about no line of any module is about the node, such as a full disk or a held lock.
            let failure = if complaint.contains("/cil:") {
                Failure::rejected(message)
            } else {
                Failure {
                    reason: "CannotLoad",
                    message,
                }
            };
            failures.push((step.file().clone(), failure));
        }
    }
}

impl Store for Selinux {
    fn held(&self) -> Held {
        let own = fs::read_dir(self.modules.join(PRIORITY))
            .into_iter()
            .flatten()
            .flatten();
        let files =
            own.filter_map(|entry| ProfileFile::of(Module::Selinux, entry.file_name().to_str()?));
        files
            .map(|file| {
                (
                    file.clone(),
                    self.loaded(file.name())
                        .filter(|_| !self.is_the_nodes(file.name()))
                        .map(|content| Digest::of([content])),
                )
            })
            .collect()
    }

    fn change(&self, load: &[Profile], unload: &[ProfileFile]) -> Failures {
        let (taken, free): (Vec<&Profile>, Vec<_>) = load
            .iter()
            .partition(|one| self.is_the_nodes(one.file.name()));
        let conflict = |one: &Profile| {
            (
                one.file.clone(),
                Failure::conflict(&format!("a SELinux module {}", one.file.name())),
            )
        };
        let mut failures = taken.into_iter().map(conflict).collect();
        self.isolate(
            unload
                .iter()
                .map(Step::Unload)
                .chain(free.into_iter().map(Step::Load))
                .collect(),
            &mut failures,
        );
        failures
    }
}

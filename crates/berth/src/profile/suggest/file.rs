//! The denials of one profile in a log that was read, and what else that holds.

use std::{collections::BTreeSet, path::Path};

use anyhow::{bail, ensure};
use berth_api::ProfileFile;
use berth_profile::denials::{self, Found, Subject};

use super::Evidence;
use crate::documents;

/// How many names a message lists.
const MAX_LISTED: usize = 10;

/// Whose denials count.
pub(super) struct Wanted<'a> {
    pub profile: ProfileFile,
    pub title: &'a str,
    /// Any program's, if there is none.
    pub executables: &'a [String],
}

impl Wanted<'_> {
    /// The kernel's seccomp records name no profile, so they may be of any.
    fn has_the_profile(&self, subject: &Subject) -> bool {
        let is_named = |name: &String| {
            ProfileFile::referred_to(subject.module, name).as_ref() == Some(&self.profile)
        };
        subject.module == self.profile.module() && subject.profile.as_ref().is_none_or(is_named)
    }

    fn has_the_program(&self, subject: &Subject) -> bool {
        let is_chosen = |chosen: &String| is_program(&subject.executable, chosen);
        self.executables.is_empty() || self.executables.iter().any(is_chosen)
    }

    fn takes(&self, subject: &Subject) -> bool {
        self.has_the_profile(subject) && self.has_the_program(subject)
    }

    pub fn accesses(&self, found: &Found) -> BTreeSet<String> {
        let denials = found.denials.iter();
        let taken = denials.filter(|(subject, _)| self.takes(subject));
        taken.flat_map(|(_, accesses)| accesses).cloned().collect()
    }
}

/// Two paths must be equal. Otherwise the last steps count, of which AppArmor and SELinux give only 15 bytes.
fn is_program(logged: &str, chosen: &str) -> bool {
    fn last_step(path: &str) -> &str {
        path.rsplit('/').next().unwrap_or_default()
    }
    if logged.contains('/') && chosen.contains('/') {
        return logged == chosen;
    }
    let is_cut = logged.len() == 15 && last_step(chosen).starts_with(logged);
    is_cut || last_step(logged) == last_step(chosen)
}

/// Names from a log, in which anything can be.
fn listed(names: &BTreeSet<String>) -> String {
    let shown = names.iter().take(MAX_LISTED);
    let shown = shown.map(|name| berth_index::clip(name, 200).escape_debug().to_string());
    let mut shown: Vec<String> = shown.collect();
    if names.len() > MAX_LISTED {
        shown.push(format!("and {} more", names.len() - MAX_LISTED));
    }
    shown.join(", ")
}

fn programs<'a>(subjects: impl Iterator<Item = &'a Subject>) -> BTreeSet<String> {
    let name = |subject: &Subject| match subject.executable.as_str() {
        "" => "a program with no name".into(),
        name => name.into(),
    };
    subjects.map(name).collect()
}

fn profile_of(subject: &Subject) -> String {
    let module = subject.module.word();
    match subject.profile.as_deref() {
        None | Some("") => format!("{module} with no profile named"),
        Some(profile) => format!("{module} {profile}"),
    }
}

pub(super) fn unreadable_lines(found: &Found, label: &str) -> Option<String> {
    let first = found.first_unreadable?;
    Some(format!(
        "{label}:{first}: this looks like a denial and cannot be read ({} in all); it may be cut short, or lack a field",
        found.unreadable
    ))
}

pub(super) fn evidence(path: &Path, wanted: &Wanted) -> anyhow::Result<Evidence> {
    let (label, title) = (documents::label(path), wanted.title);
    let found = denials::read(&documents::text(path)?);
    ensure!(
        !found.is_full(),
        "{label} has too many different denials; take a part of it"
    );
    let unreadable = unreadable_lines(&found, &label);
    if found.denials.is_empty() {
        let formats = "give the agents' lines of JSON or the kernel's audit records, bare or as a log store wraps them";
        match unreadable {
            Some(unreadable) => {
                bail!("{unreadable}. No denial in the file could be read; {formats}")
            }
            None => bail!("{label} holds no denial that could be read; {formats}"),
        }
    }
    let subjects = found.denials.keys();
    let (own, others): (Vec<_>, Vec<_>) = subjects.partition(|one| wanted.has_the_profile(one));
    ensure!(
        own.is_empty() || own.iter().any(|one| wanted.takes(one)),
        "--executable matches no denial of {title} in {label}; they are of {}",
        listed(&programs(own.iter().copied()))
    );

    let mut notes = Vec::new();
    let unnamed = own
        .iter()
        .filter(|one| one.profile.is_none() && wanted.takes(one));
    let unnamed = programs(unnamed.copied());
    if !unnamed.is_empty() && wanted.executables.is_empty() {
        notes.push(format!(
            "warning: the kernel's seccomp records name no profile, so all in {label} count for {title}. They are of \
             {}; choose with --executable",
            listed(&unnamed)
        ));
    } else if !unnamed.is_empty() {
        notes.push(format!(
            "note: the kernel's seccomp records of {} count for {title}",
            listed(&unnamed)
        ));
    }
    if !others.is_empty() {
        let profiles = others.into_iter().map(profile_of).collect();
        notes.push(format!(
            "note: {label} has denials of other profiles: {}",
            listed(&profiles)
        ));
    }
    Ok(Evidence {
        accesses: wanted.accesses(&found),
        gaps: unreadable.into_iter().collect(),
        notes,
        if_empty: format!("There are no denials of {title} in {label}."),
    })
}

//! Profiles in the mode Audit, whose file is made from their spec and from the version that was last enforced.
//!
//! That version is in the `ResolvedProfile`, but the index keeps the text of no other. So an audit begins with an annotation
//! on that object, and the watch then brings its text to every replica.

use std::sync::Arc;

use berth_api::{Digest, ProfileFile, ResolvedProfileSpec, names};
use berth_profile::seccomp;

use super::{
    catalog::{Catalog, Entry},
    resolve::{Fault, Resolution, Version},
};
use crate::{
    Name, clip,
    collections::store,
    envelope::{Envelope, annotation},
};

/// The last version of a file that the nodes were asked to enforce.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Enforced {
    /// There is none.
    Never,
    /// It is the published one, whose text was not kept.
    Unread,
    /// Its text.
    Text(Arc<str>),
}

impl Enforced {
    pub(super) fn read(envelope: &Envelope<'_>, spec: &ResolvedProfileSpec) -> Self {
        let is_asked_for = annotation(&envelope.metadata, names::AUDIT_ANNOTATION).is_some();
        match &spec.audit {
            Some(audit) => match &audit.enforced {
                Some(text) => Self::Text(text.as_str().into()),
                None => Self::Never,
            },
            None if is_asked_for => Self::Text(spec.content.as_str().into()),
            None => Self::Unread,
        }
    }

    /// The text, if it is known.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Never | Self::Unread => None,
        }
    }
}

impl Catalog {
    /// Takes in what is published for a file.
    pub(crate) fn note_enforced(&mut self, file: &ProfileFile, enforced: Option<&Enforced>) {
        let Some(known) = &mut self.enforced else {
            return;
        };
        if store(known, file, enforced.cloned()).as_ref() == enforced {
            return;
        }
        let audited = self.owner(file).filter(|entry| {
            let mut chain = entry.chain.iter().filter_map(|link| self.get(&link.name));
            chain.any(|member| member.profile.is_audited)
        });
        if let Some(name) = audited.map(|entry| entry.name().clone()) {
            self.resolve(&name);
        }
    }

    /// Turns the resolution of a profile that is to be audited into the file for that.
    pub(super) fn audit(&self, entry: &Entry, resolution: &mut Resolution) {
        let (Some(known), Ok((version, content))) = (&self.enforced, &mut resolution.result) else {
            return;
        };
        let mut chain = resolution
            .chain
            .iter()
            .filter_map(|link| self.get(&link.name));
        let Some(asker) = chain.find(|member| member.profile.is_audited) else {
            return;
        };
        let enforced = known.get(&entry.file).unwrap_or(&Enforced::Never);
        // A new profile denies nothing only if it asks for that itself.
        if *enforced == Enforced::Never && !entry.profile.is_audited {
            return;
        }
        version.audit = Some(enforced.clone());
        if *enforced == Enforced::Unread {
            return;
        }
        match self.combine(entry, enforced, content) {
            Ok(audited) => {
                describe(version, enforced, &audited, entry.name(), asker.name());
                *content = audited.content;
            }
            Err(why) => resolution.result = Err(cannot_audit(asker.name(), &why)),
        }
    }

    fn combine(
        &self,
        entry: &Entry,
        enforced: &Enforced,
        new: &str,
    ) -> Result<seccomp::Audited, String> {
        let audited = seccomp::audited(enforced.text(), new)?;
        let what_stays = match enforced {
            Enforced::Text(_) => "the enforced version",
            Enforced::Never | Enforced::Unread => "a new profile denies nothing meanwhile, which",
        };
        if !self.policy().seccomp.accepts(&audited.content) {
            return Err(format!(
                "{what_stays} goes beyond the chart value seccomp.allowedSyscalls"
            ));
        }
        if let Some(ceiling) = self.ceiling_over(&entry.file)
            && ceiling
                .refusal(enforced.text().unwrap_or(&audited.content))
                .is_some()
        {
            return Err(format!("{what_stays} is over the ceiling for tenants"));
        }
        Ok(audited)
    }

    /// The text goes with the `ResolvedProfile`. An audit must not then start from nothing, and leave pods unconfined.
    pub(super) fn lost_enforced_version(entry: &Entry, version: &Version) -> Option<Fault> {
        let lost = entry.profile.status.last_enforced?;
        let why = format!("the last enforced version, {lost}, is no longer published");
        (version.audit == Some(Enforced::Never)).then(|| cannot_audit(entry.name(), &why))
    }
}

fn cannot_audit(asker: &Name, why: &str) -> Fault {
    Fault {
        reason: Fault::CANNOT_AUDIT,
        message: format!(
            "spec.mode of {asker}: this version cannot be audited: {}; change that, or remove spec.mode to enforce it",
            clip(why, 1024)
        ),
    }
}

/// Makes a version describe the file of its audit.
fn describe(
    version: &mut Version,
    enforced: &Enforced,
    audited: &seccomp::Audited,
    name: &Name,
    asker: &Name,
) {
    version.content_digest = Digest::of([&audited.content]);
    let parts = [version.digest, version.content_digest];
    version.digest = Digest::of(parts.map(|part| part.to_string()));
    version.bytes = audited.content.len() + enforced.text().map_or(0, str::len);

    if *enforced == Enforced::Never {
        let warning =
            "spec.mode: no version was enforced before this audit, so the profile denies nothing";
        version.warnings.push(warning.into());
    }
    if asker != name {
        version.warnings.push(format!(
            "spec.baseProfileName: the base {asker} is audited, so no edit of this profile is enforced until that ends"
        ));
    }
    version.warnings.extend(audited.warnings.iter().cloned());
}

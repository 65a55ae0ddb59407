use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_api::{Digest, Kind, ProfileFile};
use berth_profile::{Policy, Spec, apparmor, seccomp, selinux};
use jiff::Timestamp;

use crate::facts::Profile;

/// The most profiles in a chain of bases, the first included.
pub const MAX_CHAIN: usize = 15;
/// The most profiles in a cluster. Each is a line in every node's report.
pub const MAX_PROFILES: usize = 2000;

const REMOTE: &str = "oci://";

/// Every profile with what it resolves to. A profile is resolved again only when it or one of its bases is edited.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    policy: Policy,
    entries: BTreeMap<String, Entry>,
    /// Which profile each file belongs to.
    owners: BTreeMap<ProfileFile, String>,
    /// The age of the oldest profile that is over the limit.
    first_excess: Option<(Timestamp, String)>,
    /// Why the last pull of a base failed, by the name of its copy.
    pull_errors: BTreeMap<String, String>,
}

/// A profile and what it resolves to.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The object.
    pub profile: Profile,
    /// Its file.
    pub file: ProfileFile,
    /// Every object that the result depends on, beginning with the profile itself.
    pub chain: Vec<Stamp>,
    resolved: Result<Version, Fault>,
}

/// A profile's name and its edit; `None` if no such profile exists.
pub type Stamp = (String, Option<Digest>);

/// A profile that can be installed.
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// Covers the content and the edits behind it. A profile that is changed and changed back gets a new digest, so a
    /// report from before the first change cannot pass for a report of the second.
    pub digest: Digest,
    /// The text of the file.
    pub content: Arc<str>,
    /// A digest of that text alone.
    pub content_digest: Digest,
    /// What looks like a mistake.
    pub warnings: Vec<String>,
}

/// Why a profile cannot be installed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The reason of the Event.
    pub reason: &'static str,
    /// The field and the fix.
    pub message: String,
}

impl Fault {
    fn invalid(kind: Kind, message: String) -> Self {
        let reason = match kind {
            Kind::Seccomp => "InvalidSeccompProfile",
            Kind::AppArmor => "InvalidAppArmorProfile",
            Kind::Selinux | Kind::RawSelinux => "InvalidSelinuxProfile",
        };
        Self { reason, message }
    }
}

impl Entry {
    /// The profile's [`Kind::key`].
    pub fn name(&self) -> &str {
        &self.profile.id.key
    }

    /// Its kind.
    pub fn kind(&self) -> Kind {
        Kind::split(self.name()).0
    }

    /// Its kind and name, for messages.
    pub fn title(&self) -> String {
        let (kind, name) = Kind::split(self.name());
        format!("{kind} {name}")
    }

    /// Whether the profile is meant to be installed.
    pub fn is_enabled(&self) -> bool {
        self.profile.spec.as_ref().map_or(true, Spec::is_enabled)
    }

    fn age(&self) -> (Timestamp, &str) {
        (self.profile.id.created, self.name())
    }
}

impl Catalog {
    /// Resolves these profiles under this policy.
    pub fn new(policy: Policy, profiles: impl IntoIterator<Item = Profile>) -> Self {
        let mut catalog = Self {
            policy,
            ..Self::default()
        };
        profiles
            .into_iter()
            .for_each(|profile| catalog.insert(profile));
        catalog.refresh(|_| true);
        catalog
    }

    /// What profiles may do.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// Replaces all profiles of one kind.
    pub fn reset(&mut self, kind: Kind, profiles: Vec<Profile>) {
        self.entries.retain(|_, entry| entry.kind() != kind);
        for profile in profiles {
            self.insert(profile);
        }
        self.refresh(|entry| entry.kind() == kind);
    }

    /// Adds or updates a profile.
    pub fn put(&mut self, profile: Profile) {
        let name = profile.id.key.clone();
        match self.entries.get_mut(&name) {
            Some(entry) if entry.profile.edit == profile.edit => entry.profile = profile,
            _ => {
                self.insert(profile);
                self.refresh_after(&name);
            }
        }
    }

    /// Forgets a profile.
    pub fn remove(&mut self, name: &str) {
        self.entries.remove(name);
        self.refresh_after(name);
    }

    /// Every profile, by name.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.entries.values()
    }

    /// The profile with this name.
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.entries.get(name)
    }

    /// The profile that `file` belongs to. Of `a` and `a.json`, that is the older.
    pub fn owner(&self, file: &ProfileFile) -> Option<&Entry> {
        self.entries.get(self.owners.get(file)?)
    }

    /// Whether the entry's file is its own.
    pub fn owns_file(&self, entry: &Entry) -> bool {
        self.owners
            .get(&entry.file)
            .is_some_and(|owner| owner == entry.name())
    }

    /// What a profile resolves to, or why it does not.
    pub fn version<'a>(&self, entry: &'a Entry) -> Result<&'a Version, Fault> {
        if let Some(owner) = self
            .owners
            .get(&entry.file)
            .filter(|owner| *owner != entry.name())
        {
            return Err(Fault::invalid(
                entry.kind(),
                format!(
                    "metadata.name: {} already belongs to the profile {owner}; rename one of the two",
                    entry.file
                ),
            ));
        }
        if self
            .first_excess
            .as_ref()
            .is_some_and(|(created, name)| entry.age() >= (*created, name))
        {
            let message = format!(
                "the cluster has over {MAX_PROFILES} profiles; delete some to make room for this one"
            );
            return Err(Fault {
                reason: "TooManyProfiles",
                message,
            });
        }
        entry.resolved.as_ref().map_err(Clone::clone)
    }

    /// The name of the profile that holds a copy of a base in a registry.
    pub fn copy_name(base: &str) -> String {
        format!("oci-{}", Digest::of([base]))
    }

    /// Whether a name has that form.
    pub fn is_copy(name: &str) -> bool {
        name.strip_prefix("oci-")
            .is_some_and(|hash| hash.len() == 16 && hash.parse::<Digest>().is_ok())
    }

    /// The bases in registries that profiles are built on, directly or not.
    pub fn remote_bases(&self) -> BTreeSet<String> {
        let chains = self
            .entries()
            .filter(|entry| !Self::is_copy(entry.name()))
            .flat_map(|entry| &entry.chain);
        let specs = chains.filter_map(|(name, _)| self.get(name)?.profile.spec.as_ref().ok());
        let bases = specs
            .filter(|spec| matches!(spec, Spec::Seccomp(_)))
            .flat_map(|spec| spec.parents().1);
        bases
            .filter(|base| base.starts_with(REMOTE))
            .map(Into::into)
            .collect()
    }

    /// Notes how the last pull of a base went.
    pub fn note_pull(&mut self, base: &str, error: Option<String>) {
        let name = Self::copy_name(base);
        self.pull_errors.remove(&name);
        self.pull_errors
            .extend(error.map(|error| (name.clone(), format!("cannot pull {base}: {error}"))));
        self.refresh_after(&name);
    }

    /// Stores a profile for [`Self::refresh`] to resolve.
    fn insert(&mut self, profile: Profile) {
        // The API server admits no name that has no file.
        let (kind, name) = Kind::split(&profile.id.key);
        let Some(file) = ProfileFile::of(kind.module(), name) else {
            return;
        };
        let name = profile.id.key.clone();
        let resolved = Err(Fault::invalid(kind, String::new()));
        self.entries.insert(
            name.clone(),
            Entry {
                profile,
                file,
                chain: vec![(name, None)],
                resolved,
            },
        );
    }

    fn refresh_after(&mut self, changed: &str) {
        self.refresh(|entry| entry.chain.iter().any(|(name, _)| name == changed));
    }

    fn refresh(&mut self, is_stale: impl Fn(&Entry) -> bool) {
        let stale: Vec<String> = self
            .entries()
            .filter(|entry| is_stale(entry))
            .map(|entry| entry.name().into())
            .collect();
        for name in stale {
            let mut chain = Vec::new();
            let resolved = self.resolve(&name, &mut chain);
            if let Some(entry) = self.entries.get_mut(&name) {
                (entry.chain, entry.resolved) = (chain, resolved);
            }
        }
        let mut by_age: Vec<&Entry> = self.entries.values().collect();
        by_age.sort_by_key(|entry| entry.age());
        self.first_excess = by_age
            .get(MAX_PROFILES)
            .map(|entry| (entry.profile.id.created, entry.name().into()));
        self.owners.clear();
        for entry in by_age {
            self.owners
                .entry(entry.file.clone())
                .or_insert_with(|| entry.name().into());
        }
    }

    fn resolve(&self, name: &str, chain: &mut Vec<Stamp>) -> Result<Version, Fault> {
        let ((kind, own), mut family) = (Kind::split(name), Vec::new());
        let invalid = |message| Fault::invalid(kind, message);
        let walked = self.walk(kind, ("", own), &mut Vec::new(), &mut family, chain);
        let pull_error = chain
            .iter()
            .skip(1)
            .find_map(|(name, _)| self.pull_errors.get(name));
        walked.map_err(|message| match pull_error {
            Some(error) => Fault {
                reason: "CannotPullSeccompProfile",
                message: format!("spec.baseProfileName: {error}"),
            },
            None => invalid(message),
        })?;
        if !self.policy.is_on(kind.module()) {
            let message = format!(
                "no node gets it while the chart value {}.enabled is off; turn that on",
                kind.module().word()
            );
            return Err(Fault {
                reason: "ModuleOff",
                message,
            });
        }
        let rendered = match family.first() {
            Some((_, Spec::AppArmor(spec))) => apparmor::render(own, spec).map_err(invalid),
            Some((_, Spec::RawSelinux(spec))) => {
                selinux::render_raw(own, spec, &self.policy.selinux).map_err(invalid)
            }
            Some((_, Spec::Selinux(_))) => {
                let specs = family.iter().filter_map(|(name, spec)| {
                    if let Spec::Selinux(spec) = spec {
                        Some((*name, spec))
                    } else {
                        None
                    }
                });
                selinux::render(&specs.collect::<Vec<_>>(), &self.policy.selinux).map_err(invalid)
            }
            Some((_, Spec::Seccomp(_))) | None => {
                let specs = family.iter().filter_map(|(name, spec)| {
                    if let Spec::Seccomp(spec) = spec {
                        Some((*name, spec))
                    } else {
                        None
                    }
                });
                seccomp::render(&specs.collect::<Vec<_>>(), &self.policy.seccomp).map_err(|error| {
                    let fault = invalid(error.to_string());
                    if error.is_refusal() {
                        Fault {
                            reason: "ProfileNotAllowed",
                            ..fault
                        }
                    } else {
                        fault
                    }
                })
            }
        }?;
        let content_digest = Digest::of([&rendered.content]);
        let parts = chain
            .iter()
            .filter_map(|(_, edit)| *edit)
            .chain([content_digest]);
        Ok(Version {
            digest: Digest::of(parts.map(|part| part.to_string())),
            content: rendered.content.into(),
            content_digest,
            warnings: pull_error
                .map(|error| format!("{error}; the last good version stays"))
                .into_iter()
                .chain(rendered.warnings)
                .collect(),
        })
    }

    /// Adds a profile, which `field` names, and all that it is built on to `family`. Notes each step in `chain`.
    fn walk<'a>(
        &'a self,
        kind: Kind,
        (field, name): (&str, &'a str),
        path: &mut Vec<&'a str>,
        family: &mut Vec<(&'a str, &'a Spec)>,
        chain: &mut Vec<Stamp>,
    ) -> Result<(), String> {
        let steps = || {
            path.iter()
                .copied()
                .chain([name])
                .collect::<Vec<_>>()
                .join(" -> ")
        };
        let copy =
            (kind == Kind::Seccomp && name.starts_with(REMOTE)).then(|| Self::copy_name(name));
        if copy.is_none() && !berth_api::is_subdomain(name) {
            return Err(format!(
                "{field}: this is not a name that a profile can have; correct it"
            ));
        } else if path.contains(&name) {
            return Err(format!(
                "{field}: the bases form a cycle ({}); remove one link",
                steps()
            ));
        } else if family.iter().any(|(seen, _)| *seen == name) {
            return Ok(());
        } else if family.len() == MAX_CHAIN {
            return Err(format!(
                "{field}: a chain holds at most {MAX_CHAIN} profiles ({}); merge some",
                steps()
            ));
        }
        let missing = if copy.is_some() {
            format!(
                "{field}: {name} is not pulled yet; a controller with the chart value oci.enabled does that"
            )
        } else {
            format!("{field}: there is no profile {name}; create it")
        };
        let key = copy.unwrap_or_else(|| kind.key(name));
        let profile = self.entries.get(&key).map(|entry| &entry.profile);
        chain.push((key, profile.map(|profile| profile.edit)));
        let profile = profile.ok_or(missing)?;
        let spec = profile
            .spec
            .as_ref()
            .map_err(|error| format!("spec of {name}: {error}; correct it"))?;
        family.push((name, spec));
        path.push(name);
        let (field, parents) = spec.parents();
        for parent in parents {
            self.walk(
                kind,
                (&format!("{field} of {name}"), parent),
                path,
                family,
                chain,
            )?;
        }
        path.pop();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_newest_profile_is_over_the_limit() {
        let profile = |n: usize| {
            let created = Timestamp::from_second(n.try_into().unwrap()).unwrap();
            let metadata = json!({"name": format!("p{n}"), "creationTimestamp": created});
            let body = json!({"spec": {"defaultAction": "SCMP_ACT_LOG"}});
            Profile::read(
                Kind::Seccomp,
                &serde_json::from_value(metadata).unwrap(),
                &body,
            )
        };
        let mut catalog = Catalog::new(Policy::default(), (0..=MAX_PROFILES).map(profile));
        let faults = |catalog: &Catalog| -> Vec<(String, String)> {
            let fault =
                |entry: &Entry| Some((entry.name().into(), catalog.version(entry).err()?.message));
            catalog.entries().filter_map(fault).collect()
        };
        let message = "the cluster has over 2000 profiles; delete some to make room for this one";
        assert_eq!(faults(&catalog), [("p2000".into(), message.into())]);
        catalog.remove("p7");
        assert_eq!(faults(&catalog), []);
    }
}

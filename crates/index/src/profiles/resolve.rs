//! From a profile and its bases to the text of a file.

use std::collections::BTreeMap;

use berth_api::{Digest, Kind};
use berth_profile::{
    Policy, Rendered, Spec, apparmor,
    seccomp::{self, Filter, Need, When},
    selinux,
};

use super::{
    audit::Enforced,
    profile::{Profile, ProfileEdit, REMOTE, copy_name},
    published::Published,
};
use crate::{Name, clip};

/// The most profiles in a chain of bases, the first included.
pub const MAX_CHAIN: usize = 15;

/// A profile that can be installed. Its text is not kept: see [`super::Catalog::render`].
#[derive(Clone, Debug, PartialEq)]
pub struct Version {
    /// Covers the content and the edits behind it. A profile that is changed and changed back gets a new digest, so a
    /// report from before the first change cannot pass for a report of the second.
    pub digest: Digest,
    /// A digest of the text alone.
    pub content_digest: Digest,
    /// The length of the text.
    pub bytes: usize,
    /// What looks like a mistake.
    pub warnings: Vec<String>,
    /// If it is to be audited, the version that stays enforced meanwhile. While that is unread it cannot be published.
    pub audit: Option<Enforced>,
    /// The calls that runtimes need to start a container, and that it denies once it is enforced.
    pub lacks: Vec<&'static Need>,
    /// Whether it is to reach the nodes despite those.
    pub allow_fatal: bool,
}

impl Version {
    /// The calls that runtimes need and that its file denies, given those of the file that is published now.
    pub fn file_lacks(&self, published: Option<&Published>) -> Vec<String> {
        match self.audit {
            Some(_) => published.map(|one| one.lacks.clone()).unwrap_or_default(),
            None => self.lacks.iter().map(|need| need.call.into()).collect(),
        }
    }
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
    /// The reason for a tenant's profile that allows too much.
    pub const OVER_CEILING: &str = "OverCeiling";
    /// The reason for every tenant's profile while the ceiling is missing or invalid.
    pub const NO_CEILING: &str = "NoCeiling";
    /// The reason for a profile for which its namespace has no room.
    pub const OVER_QUOTA: &str = "OverQuota";
    /// The reason for a profile with a base that it may not have.
    pub const FORBIDDEN_BASE: &str = "ForbiddenBase";
    /// The reason for a version that cannot be combined with the enforced one.
    pub const CANNOT_AUDIT: &str = "CannotAudit";
    /// The reason for an edit that is withheld, because no container could start under it.
    pub const FATAL_EDIT: &str = "FatalEdit";

    pub(super) fn invalid(kind: Kind, message: &str) -> Self {
        let reason = match kind {
            Kind::Seccomp => "InvalidSeccompProfile",
            Kind::AppArmor => "InvalidAppArmorProfile",
            Kind::Selinux | Kind::RawSelinux => "InvalidSelinuxProfile",
        };
        Self {
            reason,
            message: clip(message, 4096).into(),
        }
    }
}

/// What a profile came to.
pub(super) struct Resolution {
    /// Every object that the result depends on, beginning with the profile itself.
    pub chain: Vec<ProfileEdit>,
    pub result: Result<(Version, String), Fault>,
}

/// What a profile is resolved against.
pub(super) struct Resolver<'a> {
    pub policy: &'a Policy,
    pub find: &'a dyn Fn(&str) -> Option<&'a Profile>,
    /// Why the last pull of a base failed, by the name of its copy.
    pub pull_errors: &'a BTreeMap<Name, String>,
}

/// A profile's version and text, apart from any cluster. `find_base` gives a profile by its key.
pub fn resolve_alone<'a>(
    policy: &'a Policy,
    profile: &'a Profile,
    find_base: impl Fn(&str) -> Option<&'a Profile>,
) -> Result<(Version, String), Fault> {
    let own_key = &*profile.id.key;
    let resolver = Resolver {
        policy,
        find: &|key| {
            if key == own_key {
                Some(profile)
            } else {
                find_base(key)
            }
        },
        pull_errors: &BTreeMap::new(),
    };
    resolver.resolve(own_key).result
}

/// A profile and its bases, as far as they have been found.
struct Family {
    kind: Kind,
    chain: Vec<ProfileEdit>,
    specs: Vec<(String, Spec)>,
    /// The way from the profile to the base that is being looked at.
    path: Vec<String>,
}

impl Family {
    fn way_to(&self, name: &str) -> String {
        let steps = self.path.iter().map(String::as_str).chain([name]);
        steps.collect::<Vec<_>>().join(" -> ")
    }
}

impl Resolver<'_> {
    pub fn resolve(&self, key: &str) -> Resolution {
        let (kind, name) = Kind::split(key);
        let mut family = Family {
            kind,
            chain: Vec::new(),
            specs: Vec::new(),
            path: Vec::new(),
        };
        let gathered = self.gather(&mut family, "", name);
        let mut bases = family.chain.iter().skip(1);
        let pull_error = bases.find_map(|base| self.pull_errors.get(&base.name));
        let result = match (gathered, pull_error) {
            (Ok(()), _) => self.version(&family, name, pull_error),
            (Err(_), Some(error)) => Err(Fault {
                reason: "CannotPullSeccompProfile",
                message: format!("spec.baseProfileName: {error}"),
            }),
            (Err(message), None) => Err(Fault::invalid(kind, &message)),
        };
        Resolution {
            chain: family.chain,
            result,
        }
    }

    /// Adds a profile, which `field` names, and all that it is built on to the family.
    fn gather(&self, family: &mut Family, field: &str, name: &str) -> Result<(), String> {
        let is_remote = family.kind == Kind::Seccomp && name.starts_with(REMOTE);
        if !is_remote && !berth_api::is_subdomain(name) {
            return Err(format!(
                "{field}: this is not a name that a profile can have; correct it"
            ));
        }
        if family.path.iter().any(|step| step == name) {
            let cycle = family.way_to(name);
            return Err(format!(
                "{field}: the bases form a cycle ({cycle}); remove one link"
            ));
        }
        if family.specs.iter().any(|(seen, _)| seen == name) {
            return Ok(());
        }
        if family.specs.len() == MAX_CHAIN {
            let way = family.way_to(name);
            return Err(format!(
                "{field}: a chain holds at most {MAX_CHAIN} profiles ({way}); merge some"
            ));
        }

        let key = if is_remote {
            copy_name(name)
        } else {
            family.kind.key(name)
        };
        let profile = (self.find)(&key);
        family.chain.push(ProfileEdit {
            name: key.into(),
            edit: profile.map(|profile| profile.edit),
        });
        let spec = match profile {
            Some(profile) => profile.spec(),
            None if is_remote => {
                return Err(format!(
                    "{field}: {name} is not pulled yet; a controller with the chart value oci.enabled does that"
                ));
            }
            None => return Err(format!("{field}: there is no profile {name}; create it")),
        };
        let spec = spec.map_err(|fault| format!("spec of {name}: {fault}"))?;

        let (field, parents) = spec.parents();
        let field = format!("{field} of {name}");
        let parents: Vec<String> = parents.into_iter().map(Into::into).collect();
        family.specs.push((name.into(), spec));
        family.path.push(name.into());
        for parent in parents {
            self.gather(family, &field, &parent)?;
        }
        family.path.pop();
        Ok(())
    }

    fn version(
        &self,
        family: &Family,
        name: &str,
        pull_error: Option<&String>,
    ) -> Result<(Version, String), Fault> {
        let module = family.kind.module();
        if !self.policy.is_on(module) {
            return Err(Fault {
                reason: "ModuleOff",
                message: format!(
                    "no node gets it while the chart value {}.enabled is off; turn that on",
                    module.word()
                ),
            });
        }
        let Rendered {
            content,
            mut warnings,
        } = self.render(family, name)?;
        if let Some(error) = pull_error {
            warnings.insert(0, format!("{error}; the last good version stays"));
        }
        let (mut lacks, mut allow_fatal) = (Vec::new(), false);
        if let Some((_, Spec::Seccomp(spec))) = family.specs.first() {
            let filter =
                Filter::read(&content).map_err(|error| Fault::invalid(family.kind, &error))?;
            lacks = filter.lacks_to_start();
            lacks.retain(|need| need.when != When::Sometimes);
            allow_fatal = spec.allow_fatal;
        }
        if allow_fatal {
            let warning = "spec.allowFatal: an edit that stops every container is not withheld; remove the field once it has served";
            warnings.push(warning.into());
        }
        let content_digest = Digest::of([&content]);
        let edits = family.chain.iter().filter_map(|link| link.edit);
        let parts = edits.chain([content_digest]);
        let version = Version {
            digest: Digest::of(parts.map(|part| part.to_string())),
            content_digest,
            bytes: content.len(),
            warnings,
            audit: None,
            lacks,
            allow_fatal,
        };
        Ok((version, content))
    }

    fn render(&self, family: &Family, name: &str) -> Result<Rendered, Fault> {
        let invalid = |message: String| Fault::invalid(family.kind, &message);
        let mut seccomp_specs = Vec::new();
        let mut selinux_specs = Vec::new();
        for (member, spec) in &family.specs {
            match spec {
                // These two kinds have no bases.
                Spec::AppArmor(spec) => return apparmor::render(name, spec).map_err(invalid),
                Spec::RawSelinux(spec) => {
                    return selinux::render_raw(name, spec, &self.policy.selinux).map_err(invalid);
                }
                Spec::Selinux(spec) => selinux_specs.push((member.as_str(), spec)),
                Spec::Seccomp(spec) => seccomp_specs.push((member.as_str(), spec)),
            }
        }
        if family.kind == Kind::Selinux {
            return selinux::render(&selinux_specs, &self.policy.selinux).map_err(invalid);
        }
        seccomp::render(&seccomp_specs, &self.policy.seccomp).map_err(|error| {
            let mut fault = invalid(error.to_string());
            if error.is_refusal() {
                fault.reason = "ProfileNotAllowed";
            }
            fault
        })
    }
}

//! The profiles that belong to one namespace, and what that means for them.
//!
//! A profile belongs to a namespace if it is a tenant's, or the result of a recording there. Only that namespace can use
//! it, and it counts towards that namespace's quota. A tenant's profile is also held to the ceiling.

use berth_api::{Kind, Module, ProfileFile, names};

use super::{
    audit::Enforced,
    catalog::{Catalog, Entry},
    ceiling::Ceiling,
    limits::Rank,
    profile::{Profile, ProfileEdit, is_copy},
    published::Published,
    quota::Quota,
    resolve::{Fault, Resolution},
};
use crate::Name;

/// What the admins of each namespace may do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenants {
    /// The name of a `SeccompProfile`, or `builtin://runtime-default`.
    pub ceiling: String,
    /// The limits on each namespace.
    pub quota: Quota,
}

impl Tenants {
    /// The namespace whose admins may write this file. It follows from the file, since two names can mean one file.
    pub fn namespace_of(file: &ProfileFile) -> Option<&str> {
        if file.module() == Module::Seccomp {
            file.namespace()
        } else {
            None
        }
    }
}

impl Catalog {
    /// An empty catalog with these tenants.
    pub(crate) fn with_tenants(mut self, tenants: Option<&Tenants>) -> Self {
        if let Some(tenants) = tenants {
            self.ceiling = Some(Ceiling::named(&tenants.ceiling));
            self.accounts.quota = tenants.quota;
        }
        self
    }

    /// The tenant that a file is of, if tenants are on.
    pub fn tenant_of<'a>(&self, file: &'a ProfileFile) -> Option<&'a str> {
        self.ceiling.as_ref()?;
        Tenants::namespace_of(file)
    }

    /// The only namespace that may use a file, if there is such a limit.
    pub fn namespace_of<'a>(&'a self, file: &'a ProfileFile) -> Option<&'a str> {
        self.tenant_of(file)
            .or_else(|| self.owner(file)?.namespace.as_deref())
    }

    /// Why a file cannot be used in a namespace, with the fix. `None` stands for a user that is in no namespace.
    pub fn foreign(&self, file: &ProfileFile, namespace: Option<&str>) -> Option<String> {
        let home = self.namespace_of(file)?;
        if namespace == Some(home) {
            return None;
        }
        if self.tenant_of(file).is_some() {
            return Some(format!(
                "SeccompProfile {} belongs to the namespace {home}, and can be used only there; name another profile",
                file.stem()
            ));
        }
        self.unshared_result(file)
    }

    /// If the file is a recording's result that has not been shared, and no tenant's: what that means, with the fix.
    pub fn unshared_result(&self, file: &ProfileFile) -> Option<String> {
        if self.tenant_of(file).is_some() {
            return None;
        }
        let entry = self.owner(file)?;
        let home = entry.namespace.as_deref()?;
        let (kind, name) = Kind::split(entry.name());
        Some(format!(
            "{kind} {name} was recorded in the namespace {home}, and is only for the pods and bindings there; name another \
             profile, or review this one and share it: kubectl annotate {} {name} {}-",
            kind.name().to_lowercase(),
            names::RECORDED_IN_ANNOTATION
        ))
    }

    /// The profiles of a namespace that are within the number that it may have, from the oldest.
    pub fn of_namespace<'a>(
        &'a self,
        namespace: &str,
    ) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let names = self.accounts.profiles_of(namespace);
        let counted = names.take(self.quota().profiles);
        counted.filter_map(|name| self.get(name))
    }

    /// The limits on each namespace.
    pub fn quota(&self) -> Quota {
        self.accounts.quota
    }

    /// Why a namespace has no room for one more profile, if it has none.
    pub fn lack_of_room(&self, namespace: &str) -> Option<String> {
        let is_full = self.of_namespace(namespace).count() == self.quota().profiles;
        is_full.then(|| self.accounts.too_many(namespace))
    }

    /// Why the ceiling cannot be used, if tenants are on and it cannot.
    pub fn ceiling_fault(&self) -> Option<Fault> {
        self.ceiling.as_ref()?.fault()
    }

    /// Why the present ceiling does not accept a version that was published, if it does not.
    pub fn over_ceiling(&self, published: &Published) -> Option<Fault> {
        let (ceiling, text) = (self.ceiling.as_ref()?, published.tenant_text.as_deref()?);
        let is_judged_already = self.owner(&published.file).is_some_and(|entry| {
            let current = self
                .version(entry)
                .map(|one| (one.digest, one.content_digest));
            !self.is_stale(entry) && current == Ok((published.digest, published.content_digest))
        });
        if is_judged_already {
            return None;
        }
        ceiling.refusal_of_published(published.digest, text)
    }

    /// Every object that the verdict on a profile depends on: its chain, and for a tenant's that of the ceiling.
    pub fn rests_on(&self, entry: &Entry) -> Vec<ProfileEdit> {
        let mut edits = entry.chain.clone();
        if let Some(ceiling) = self.ceiling_over(&entry.file) {
            edits.extend(ceiling.chain.iter().cloned());
        }
        edits
    }

    pub(super) fn namespace_for(&self, profile: &Profile, file: &ProfileFile) -> Option<Name> {
        let recorded_in = profile.recorded.as_ref().map(|result| &*result.namespace);
        self.tenant_of(file).or(recorded_in).map(Into::into)
    }

    pub(super) fn over_quota(&self, entry: &Entry) -> Option<Fault> {
        let namespace = entry.namespace.as_deref()?;
        let message = match entry.rank {
            Rank::Cluster | Rank::WithinQuota => return None,
            Rank::PastQuotaBytes => self.accounts.too_large(namespace, entry.size().larger()),
            Rank::PastQuotaCount => self.accounts.too_many(namespace),
        };
        Some(Fault {
            reason: Fault::OVER_QUOTA,
            message,
        })
    }

    /// Refuses a resolution that has a base which the profile may not have, or that is over the ceiling.
    pub(super) fn confine(&self, entry: &Entry, resolution: &mut Resolution) {
        if let Some((kept, message)) = self.forbidden_base(entry, &resolution.chain) {
            resolution.chain.truncate(kept);
            resolution.result = Err(Fault {
                reason: Fault::FORBIDDEN_BASE,
                message,
            });
        }
        if let Some(ceiling) = self.ceiling_over(&entry.file)
            && let Ok((_, content)) = &resolution.result
            && let Some(fault) = ceiling.refusal(content)
        {
            resolution.result = Err(fault);
        }
    }

    /// Reads the ceiling again if it is this profile, and has every tenant's profile judged again.
    pub(super) fn follow_ceiling(&mut self, name: &Name) {
        if self.ceiling.as_ref().is_none_or(|one| one.name != **name) {
            return;
        }
        self.ceiling = Some(match self.get(name) {
            None => Ceiling::named(name),
            Some(entry) => Ceiling::of_profile(name, entry.chain.clone(), self.as_ceiling(entry)),
        });
        let judged = self.entries().filter(|entry| {
            self.tenant_of(&entry.file).is_some()
                && entry.rank != Rank::PastQuotaCount
                && entry.name() != name
        });
        let judged: Vec<Name> = judged.map(|entry| entry.name().clone()).collect();
        self.stale.extend(judged);
    }

    fn as_ceiling(&self, entry: &Entry) -> Result<String, String> {
        if let Some(namespace) = &entry.namespace {
            return Err(Ceiling::in_reach_of(namespace));
        }
        // An edit of the ceiling that is only audited refuses no tenant yet.
        let audit = self.version(entry).ok().and_then(|one| one.audit.as_ref());
        if let Some(enforced) = audit.and_then(Enforced::text) {
            return Ok(enforced.into());
        }
        match self.as_written(entry.name()).result {
            Ok((_, content)) => Ok(content),
            Err(fault) => Err(fault.message),
        }
    }

    pub(super) fn ceiling_over(&self, file: &ProfileFile) -> Option<&Ceiling> {
        self.tenant_of(file)?;
        self.ceiling.as_ref()
    }

    /// The first base that the profile may not have: how many links of the chain still matter, and the message.
    fn forbidden_base(&self, entry: &Entry, chain: &[ProfileEdit]) -> Option<(usize, String)> {
        let mut named_by = entry;
        for (position, link) in chain.iter().enumerate().skip(1) {
            // The copy is left out of the chain, so that it is neither pulled nor kept for this profile.
            if is_copy(&link.name) && self.tenant_of(&named_by.file).is_some() {
                let message = format!(
                    "spec.baseProfileName of {}: a tenant's profile cannot have a base in a registry; ask the \
                     cluster's admins for a profile with that base, and name theirs",
                    named_by.name()
                );
                return Some((position, message));
            }
            let Some(base) = self.get(&link.name) else {
                continue;
            };
            // This link stays, since an edit of the base can share it.
            if let Some(why) = self.foreign(&base.file, entry.namespace.as_deref()) {
                let field = match entry.file.module() {
                    Module::Selinux => "spec.inherit",
                    Module::Seccomp | Module::AppArmor => "spec.baseProfileName",
                };
                return Some((position + 1, format!("{field}: {why}")));
            }
            named_by = base;
        }
        None
    }
}

//! The profiles of some files, each resolved against its bases as the controller would.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{Kind, Module, ProfileFile};
use berth_index::profiles::{MAX_CHAIN, Profile, resolve_alone};
use berth_profile::{Policy, Spec, meaning::Written};
use serde_json::Value;

use super::source::{File, Finding, Source};

/// One profile of a file.
pub struct Member<'a> {
    pub source: &'a Source,
    pub kind: Kind,
    /// The index of its file.
    file: usize,
    profile: Profile,
    /// The field that names its bases, and their keys.
    bases: (&'static str, Vec<String>),
}

impl Member<'_> {
    fn id(&self) -> (usize, &str) {
        (self.file, &self.profile.id.key)
    }

    pub fn spec(&self) -> Option<Spec> {
        self.profile.spec().ok()
    }

    pub fn has_bases(&self) -> bool {
        !self.bases.1.is_empty()
    }

    pub fn is_enabled(&self) -> bool {
        self.profile.enabled
    }

    pub fn is_audited(&self) -> bool {
        self.profile.is_audited
    }
}

/// The text that a node would get.
pub struct Resolved {
    pub content: String,
    pub warnings: Vec<String>,
}

/// Files may hold other versions of the same profile, so a base is looked for in its child's own file first.
pub struct Library<'a> {
    policy: Policy,
    pub members: Vec<Member<'a>>,
    /// For each key, the index of the member in each file that has one.
    by_key: BTreeMap<String, BTreeMap<usize, usize>>,
}

impl<'a> Library<'a> {
    /// Every module is taken to be on.
    pub fn new(files: &'a [File], policy: Policy) -> Self {
        let mut library = Self {
            policy: Policy {
                modules: Module::OPTIONAL.into(),
                ..policy
            },
            members: Vec::new(),
            by_key: BTreeMap::new(),
        };
        for (index, file) in files.iter().enumerate() {
            for source in file.profiles() {
                library.add(index, source);
            }
        }
        library
    }

    fn add(&mut self, file: usize, source: &'a Source) {
        let Some(profile) = super::read(&source.object) else {
            return;
        };
        let kind = profile.kind();
        let mut bases = ("", Vec::new());
        if let Ok(spec) = profile.spec() {
            let (field, names) = spec.parents();
            bases = (field, names.iter().map(|name| kind.key(name)).collect());
        }
        let versions = self.by_key.entry(profile.id.key.to_string()).or_default();
        versions.insert(file, self.members.len());
        self.members.push(Member {
            source,
            kind,
            file,
            profile,
            bases,
        });
    }

    fn find(&self, file: usize, key: &str) -> Option<&Member<'a>> {
        let versions = self.by_key.get(key)?;
        let index = versions.get(&file).or(versions.values().next_back())?;
        self.members.get(*index)
    }

    fn bases_of(&self, member: &Member) -> Vec<&Member<'a>> {
        let keys = member.bases.1.iter();
        keys.filter_map(|key| self.find(member.file, key)).collect()
    }

    /// The error is at the field at fault, or at the one that names a base if the fault is that base's.
    pub fn resolve(&self, member: &Member) -> Result<Resolved, Finding> {
        self.render(member).map_err(|message| {
            let mut bases = self.bases_of(member).into_iter().take(MAX_CHAIN);
            if bases.any(|base| self.render(base).is_err()) {
                member.source.invalid_at(member.bases.0, &message)
            } else {
                member.source.invalid(&message)
            }
        })
    }

    /// Resolves a profile that is in none of the files.
    pub fn resolve_new(&self, object: &Value) -> Result<Resolved, String> {
        let profile = super::read(object).ok_or("it is no profile")?;
        self.render_in(0, &profile)
    }

    fn render(&self, member: &Member) -> Result<Resolved, String> {
        self.render_in(member.file, &member.profile)
    }

    fn render_in(&self, file: usize, profile: &Profile) -> Result<Resolved, String> {
        let find = |key: &str| Some(&self.find(file, key)?.profile);
        let (version, content) =
            resolve_alone(&self.policy, profile, find).map_err(|fault| fault.message)?;
        Ok(Resolved {
            content,
            warnings: version.warnings,
        })
    }

    /// A profile that resolves, with all that it is built on.
    pub fn written(&self, member: &Member<'a>) -> Written<'a> {
        let mut bases = Vec::new();
        let mut waiting = self.bases_of(member);
        while let Some(base) = waiting.pop() {
            if bases.iter().all(|(name, _)| *name != base.source.name()) {
                bases.push((base.source.name(), &base.source.object["spec"]));
                waiting.extend(self.bases_of(base));
            }
        }
        Written {
            name: member.source.name(),
            spec: &member.source.object["spec"],
            bases,
        }
    }

    /// The profiles that no other of their own file is built on. Those of a cycle are among them, and fail to resolve.
    pub fn leaves(&self) -> Vec<&Member<'a>> {
        let mut named = BTreeSet::new();
        for member in &self.members {
            named.extend(member.bases.1.iter().map(|key| (member.file, key.as_str())));
        }
        let members = self.members.iter();
        let mut waiting: Vec<&Member> = members.filter(|one| !named.contains(&one.id())).collect();
        let mut bases = BTreeSet::new();
        while let Some(child) = waiting.pop() {
            for base in self.bases_of(child) {
                if base.file == child.file && bases.insert(base.id()) {
                    waiting.push(base);
                }
            }
        }
        let members = self.members.iter();
        members.filter(|one| !bases.contains(&one.id())).collect()
    }
}

/// An error for each profile that would take the file of an earlier one on the nodes.
pub fn clashes<'a>(profiles: impl IntoIterator<Item = &'a Source>) -> Vec<Finding> {
    let mut owners: BTreeMap<ProfileFile, &Source> = BTreeMap::new();
    let mut findings = Vec::new();
    for source in profiles {
        let file = (source.kind()).and_then(|kind| ProfileFile::of(kind.module(), source.name()));
        let Some(file) = file else {
            continue;
        };
        let fault = match owners.get(&file) {
            Some(owner) if owner.title() == source.title() => {
                "it is there twice; rename or remove one, or pass --keep-paths to import if they had namespaces".into()
            }
            Some(owner) => format!("{file} already belongs to {}; rename one of the two", owner.title()),
            None => {
                owners.insert(file, source);
                continue;
            }
        };
        findings.push(source.invalid(&format!("metadata.name: {fault}")));
    }
    findings
}

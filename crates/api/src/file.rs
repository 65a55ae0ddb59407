use std::{fmt, sync::Arc};

use crate::{Digest, Module};

const SUFFIX: &str = ".json";
/// Between a name and the namespace that the profile had up to 0.8 of the Security Profiles Operator.
const IN: &str = "--in--";
/// Linux's limit on one file name, in bytes.
const NAME_MAX: usize = 255;
/// What is kept of a name that has to be shortened.
const KEPT: usize = 200;

/// What a profile is called on a node: a file in the seccomp folder, an AppArmor profile or a SELinux module.
/// It cannot hold a `/` or start with a dot, so it can neither leave a folder nor collide with the agent's own files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProfileFile(Arc<str>, Module);

impl ProfileFile {
    /// The folder, below the kubelet's `seccomp` directory, that holds the files.
    pub const FOLDER: &str = "operator";

    /// What the profile with this name is called, or `None` if no object can be so named.
    pub fn of(module: Module, name: &str) -> Option<Self> {
        match module {
            Module::Seccomp => Self::of_profile(name),
            _ => is_subdomain(name).then(|| Self(name.into(), module)),
        }
    }

    /// What a pod means by this text, if some profile could be called so.
    pub fn referred_to(module: Module, text: &str) -> Option<Self> {
        match module {
            Module::Seccomp => Self::at_path(text),
            Module::AppArmor => Self::of(module, text),
            // A raw profile's type is also known as `NAME_.process`.
            Module::Selinux => {
                let block = text
                    .strip_suffix(".process")
                    .filter(|block| !block.contains(IN))?;
                match block.split_once('_').unwrap_or((block, "")) {
                    (name, "") => Self::of(module, name),
                    (name, namespace) => Self::of(module, &Self::qualified(name, namespace)),
                }
            }
        }
    }

    /// The module that enforces it.
    pub fn module(&self) -> Module {
        self.1
    }

    /// The file of the seccomp profile with this name, or `None` if no object can be so named.
    ///
    /// `a` and `a.json` give the same file. Object names may be longer than file names: those are cut and end in `_`
    /// and a digest, which no object name can imitate.
    pub fn of_profile(name: &str) -> Option<Self> {
        let stem = name.strip_suffix(SUFFIX).unwrap_or(name);
        if !is_subdomain(stem) {
            None
        } else if stem.len() + SUFFIX.len() <= NAME_MAX {
            Some(Self(format!("{stem}{SUFFIX}").into(), Module::Seccomp))
        } else {
            Some(Self(
                format!("{}_{}{SUFFIX}", &stem[..KEPT], Digest::of([stem])).into(),
                Module::Seccomp,
            ))
        }
    }

    /// The file with this name, if some profile could have it.
    pub fn named(file: &str) -> Option<Self> {
        let stem = file.strip_suffix(SUFFIX)?;
        let legal = match stem.split_once('_') {
            Some((kept, digest)) => kept.len() == KEPT && is_subdomain(&format!("{kept}{digest}")),
            None => is_subdomain(stem),
        };
        (legal && file.len() <= NAME_MAX).then(|| Self(file.into(), Module::Seccomp))
    }

    /// The file that the kubelet opens for a pod's `localhostProfile`, if some profile could have it.
    pub fn at_path(path: &str) -> Option<Self> {
        let mut steps = path.split('/').filter(|step| !matches!(*step, "" | "."));
        match (steps.next(), steps.next(), steps.next()) {
            (Some(Self::FOLDER), Some(file), None) => {
                Self::named(file).filter(|file| file.in_namespace().is_none())
            }
            (Some(Self::FOLDER), Some(namespace), Some(file)) if steps.next().is_none() => {
                let name = file.strip_suffix(SUFFIX)?;
                Self::of_profile(&Self::qualified(name, namespace))
                    .filter(|file| file.in_namespace() == Some((name, namespace)))
            }
            _ => None,
        }
    }

    /// The object name under which a profile keeps the path and the type that it had in a namespace.
    pub fn qualified(name: &str, namespace: &str) -> String {
        format!("{name}{IN}{namespace}")
    }

    /// The namespace in a [`Self::qualified`] name.
    pub fn namespace(&self) -> Option<&str> {
        self.in_namespace().map(|(_, namespace)| namespace)
    }

    fn in_namespace(&self) -> Option<(&str, &str)> {
        let is_plain = |(name, namespace): &(&str, &str)| {
            is_subdomain(name) && is_subdomain(namespace) && !namespace.contains('.')
        };
        self.stem()
            .rsplit_once(IN)
            .filter(is_plain)
            .filter(|_| self.1 != Module::AppArmor)
    }

    /// Where a seccomp file is, below the folder.
    pub fn path(&self) -> String {
        self.in_namespace().map_or_else(
            || self.name().into(),
            |(name, namespace)| format!("{namespace}/{name}{SUFFIX}"),
        )
    }

    /// The name of a SELinux profile's block.
    pub fn block(&self) -> String {
        self.in_namespace().map_or_else(
            || self.name().into(),
            |(name, namespace)| format!("{name}_{namespace}"),
        )
    }

    /// Its name in one piece.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// The name without its suffix, which is how messages refer to the profile.
    pub fn stem(&self) -> &str {
        self.0
            .strip_suffix(SUFFIX)
            .filter(|_| self.1 == Module::Seccomp)
            .unwrap_or(&self.0)
    }

    /// The name of the `ResolvedProfile` that carries this file, which is also its key in a `NodeReport`.
    pub fn resolved_name(&self) -> String {
        if self.stem().len() <= KEPT {
            format!("{}.{}", self.1.word(), self.stem())
        } else {
            format!("{}-{}", self.1.word(), Digest::of([self.name()]))
        }
    }
}

/// Prints what a pod says to name it.
impl fmt::Display for ProfileFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Module::Seccomp => write!(f, "{}/{}", Self::FOLDER, self.path()),
            Module::AppArmor => f.write_str(&self.0),
            Module::Selinux => write!(f, "{}.process", self.block()),
        }
    }
}

/// Kubernetes' rule for object names, which puts no limit on the length of one label.
pub fn is_subdomain(name: &str) -> bool {
    name.len() <= 253
        && name.split('.').all(|label| {
            !label.is_empty()
                && !label.starts_with('-')
                && !label.ends_with('-')
                && label
                    .bytes()
                    .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gets_one_json_suffix() {
        for (name, path) in [
            ("a", "operator/a.json"),
            ("a.json", "operator/a.json"),
            ("json", "operator/json.json"),
        ] {
            assert_eq!(ProfileFile::of_profile(name).unwrap().to_string(), path);
        }
    }

    #[test]
    fn names_of_every_length_give_distinct_legal_files() {
        let mut seen = std::collections::BTreeSet::new();
        for length in 1..=253 {
            for pattern in ["a", "a.", "b-"] {
                let name = format!("{}z", &pattern.repeat(253)[..length - 1]);
                let file = ProfileFile::of_profile(&name).unwrap();
                assert!(file.name().len() <= NAME_MAX);
                assert_eq!(ProfileFile::at_path(&file.to_string()), Some(file.clone()));
                assert!(is_subdomain(&file.resolved_name()), "{name}");
                assert!(seen.insert(file.resolved_name()) || length <= 2, "{name}");
            }
        }
    }

    #[test]
    fn a_profile_can_keep_the_path_and_type_that_it_had_in_a_namespace() {
        for (module, old) in [
            (Module::Seccomp, "operator/shop/web.json"),
            (Module::Selinux, "web_shop.process"),
        ] {
            let file = ProfileFile::of(module, "web--in--shop").unwrap();
            assert_eq!(
                (
                    file.to_string().as_str(),
                    ProfileFile::referred_to(module, old)
                ),
                (old, Some(file.clone()))
            );
        }
    }

    #[test]
    fn no_path_leaves_the_folder() {
        let paths = [
            "operator/../a.json",
            "operator/a/b/c.json",
            "operator/.a.json",
            "operator/a",
            "a.json",
            "operator/",
        ];
        for path in paths {
            assert_eq!(ProfileFile::at_path(path), None, "{path}");
        }
        for name in ["..", "a/b", "", ".json", "a\0", "é"] {
            assert_eq!(ProfileFile::of_profile(name), None, "{name}");
        }
        assert_eq!(
            ProfileFile::at_path("operator/.//a.json"),
            ProfileFile::of_profile("a")
        );
    }
}

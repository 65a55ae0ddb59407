//! What a pass found on the node, and how the report says that in a constant size.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::{Digest, InstalledSet, Module, NodeError, NodeWarning, ProfileFile};

use crate::view::{Wanted, WantedFiles};

/// What a pass over the folder and the loaders found.
#[derive(Debug, Default)]
pub(crate) struct Inventory {
    /// The digest of each file that is intact, by the name of its resolved profile.
    pub installed: BTreeMap<String, Digest>,
    pub errors: Vec<NodeError>,
    /// The files that cannot be installed before their text is fetched.
    pub lacking: Vec<Wanted>,
    /// Berth's own files that no resolved profile asks for.
    pub unwanted: Vec<ProfileFile>,
    /// The versions that the node's own tools refuse.
    pub rejected: Vec<Digest>,
    /// About the first file that is installed although the runtime may not load it.
    pub doubt: Option<NodeWarning>,
    /// The modules whose load has only just begun.
    pub starting: Vec<Module>,
    /// Whether a slow load is under way.
    pub loading: bool,
    /// How many files were written.
    pub written: u64,
    /// Whether the seccomp folder as a whole cannot be used.
    pub folder_failed: bool,
    /// Whether the directory that is mounted into the agent no longer exists on the node.
    pub unmounted: bool,
}

impl Inventory {
    /// A fault of the whole seccomp folder.
    pub fn failed(error: NodeError) -> Self {
        Self {
            errors: vec![error],
            folder_failed: true,
            ..Self::default()
        }
    }
}

/// Makes the report's `installed`.
#[derive(Default)]
pub(crate) struct Sets {
    /// What was last said of each module, and the digests that this calls installed.
    last: BTreeMap<Module, (InstalledSet, BTreeSet<Digest>)>,
}

impl Sets {
    /// `wanted` has to be every resolved profile, also those that the agent holds back.
    pub fn summarise(
        &mut self,
        modules: &[Module],
        wanted: &WantedFiles,
        inventory: &Inventory,
    ) -> BTreeMap<String, InstalledSet> {
        let mut sets = BTreeMap::new();
        for &module in modules {
            if module == Module::Seccomp && inventory.folder_failed {
                continue;
            }
            let (mut set, installed) = summarise(module, wanted, inventory);
            // A short load costs one write, at its end. Until then the earlier set is still true.
            if inventory.starting.contains(&module)
                && let Some((earlier, installed_earlier)) = self.last.get(&module)
                && *installed_earlier == installed
            {
                set = earlier.clone();
            }
            self.last.insert(module, (set.clone(), installed));
            sets.insert(module.word().into(), set);
        }
        sets
    }
}

/// A module's set, and the digests in it that are installed.
fn summarise(
    module: Module,
    wanted: &WantedFiles,
    inventory: &Inventory,
) -> (InstalledSet, BTreeSet<Digest>) {
    let (mut all, mut except) = (BTreeSet::new(), BTreeSet::new());
    for (name, one) in wanted.iter() {
        if one.file.module() != module {
            continue;
        }
        all.insert(one.digest);
        if inventory.installed.get(name) != Some(&one.digest) {
            except.insert(one.digest);
        }
    }
    let installed = &all - &except;
    let set = InstalledSet {
        set: Digest::of_set(all),
        except: except.into_iter().collect(),
    };
    (set, installed)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::view::Profile;

    fn wanted(module: Module, names: &[&str]) -> WantedFiles {
        let entry = |name: &&str| {
            let file = ProfileFile::of(module, name).unwrap();
            let profile = Profile::new(file, Digest::of([name]), name);
            (profile.file.resolved_name(), profile.wanted())
        };
        Arc::new(names.iter().map(entry).collect())
    }

    fn having(module: Module, names: &[&str]) -> Inventory {
        let wanted = wanted(module, names);
        let installed = wanted.iter().map(|(name, one)| (name.clone(), one.digest));
        Inventory {
            installed: installed.collect(),
            ..Inventory::default()
        }
    }

    fn set(all: &[&str], except: &[&str]) -> InstalledSet {
        let digest = |name: &&str| Digest::of([name]);
        InstalledSet {
            set: Digest::of_set(all.iter().map(digest)),
            except: except.iter().map(digest).collect(),
        }
    }

    #[test]
    fn each_module_has_its_own_set_unless_its_folder_failed() {
        let modules = [Module::Seccomp, Module::AppArmor];
        let wanted = wanted(Module::Seccomp, &["a", "b"]);
        let mut inventory = having(Module::Seccomp, &["a"]);
        let sets = Sets::default().summarise(&modules, &wanted, &inventory);
        assert_eq!(sets["seccomp"], set(&["a", "b"], &["b"]));
        assert_eq!(sets["apparmor"], set(&[], &[]));

        inventory.folder_failed = true;
        let sets = Sets::default().summarise(&modules, &wanted, &inventory);
        assert_eq!(sets.keys().collect::<Vec<_>>(), ["apparmor"]);
    }

    #[test]
    fn a_load_that_has_just_begun_keeps_the_earlier_set_only_while_that_is_true() {
        let (module, mut sets) = (Module::AppArmor, Sets::default());
        let mut step = |all: &[&str], installed: &[&str], is_starting: bool| {
            let mut inventory = having(module, installed);
            inventory.starting.extend(is_starting.then_some(module));
            sets.summarise(&[module], &wanted(module, all), &inventory)["apparmor"].clone()
        };
        assert_eq!(step(&["a"], &["a"], false), set(&["a"], &[]));
        assert_eq!(step(&["a", "b"], &["a"], true), set(&["a"], &[]));
        assert_eq!(step(&["a", "b"], &["a"], false), set(&["a", "b"], &["b"]));
        assert_eq!(step(&["c"], &[], true), set(&["c"], &["c"]));
    }
}

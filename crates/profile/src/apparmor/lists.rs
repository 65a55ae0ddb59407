//! The five lists of paths in an abstract profile.

use std::collections::BTreeSet;

use berth_api::apparmor::Abstract;
use serde_json::Value;

use crate::learn::slot;

/// A set of the five constants that follow.
pub(super) type Permissions = u8;
pub(super) const READ: Permissions = 1;
pub(super) const WRITE: Permissions = 2;
pub(super) const LINK_AND_LOCK: Permissions = 4;
pub(super) const RUN: Permissions = 8;
pub(super) const MAP: Permissions = 16;
const LETTERS: [(Permissions, &str); 5] = [
    (READ, "r"),
    (WRITE, "w"),
    (LINK_AND_LOCK, "lk"),
    (RUN, "x"),
    (MAP, "m"),
];

pub(super) fn permissions_of(letters: &str) -> Permissions {
    let present = LETTERS.iter().filter(|(_, own)| letters.contains(own));
    present.fold(0, |all, (permission, _)| all | permission)
}

pub(super) fn letters(permissions: Permissions) -> String {
    let present = LETTERS.iter().filter(|(own, _)| permissions & own != 0);
    present.map(|(_, letters)| *letters).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum List {
    Executables,
    Libraries,
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

/// A path in a list.
pub(crate) type Entry<'a> = (List, &'a str);

impl List {
    pub const ALL: [Self; 5] = [
        Self::Executables,
        Self::Libraries,
        Self::ReadOnly,
        Self::WriteOnly,
        Self::ReadWrite,
    ];

    /// The keys that lead to the list from the spec.
    pub fn keys(self) -> [&'static str; 3] {
        match self {
            Self::Executables => ["abstract", "executable", "allowedExecutables"],
            Self::Libraries => ["abstract", "executable", "allowedLibraries"],
            Self::ReadOnly => ["abstract", "filesystem", "readOnlyPaths"],
            Self::WriteOnly => ["abstract", "filesystem", "writeOnlyPaths"],
            Self::ReadWrite => ["abstract", "filesystem", "readWritePaths"],
        }
    }

    pub fn name(self) -> &'static str {
        self.keys()[2]
    }

    pub fn field(self) -> String {
        format!("spec.{}", self.keys().join("."))
    }

    /// The permissions of a path's allow rule, and of its deny rule if it has one.
    pub fn letters(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::Executables => ("ixr", None),
            Self::Libraries => ("mr", None),
            Self::ReadOnly => ("r", Some("wlk")),
            Self::WriteOnly => ("wlk", Some("r")),
            Self::ReadWrite => ("rwlk", None),
        }
    }

    pub(super) fn allows(self) -> Permissions {
        // The parser adds `m` to `ix`.
        let implied = if self == Self::Executables { MAP } else { 0 };
        permissions_of(self.letters().0) | implied
    }

    pub(super) fn denies(self) -> Permissions {
        self.letters().1.map_or(0, permissions_of)
    }

    pub fn denied_deed(self) -> &'static str {
        if self == Self::WriteOnly {
            "reading"
        } else {
            "writing"
        }
    }

    pub fn paths(self, allowed: &Abstract) -> &[String] {
        let (code, files) = (allowed.executable.as_ref(), allowed.filesystem.as_ref());
        let paths = match self {
            Self::Executables => code.map(|code| &code.allowed_executables),
            Self::Libraries => code.map(|code| &code.allowed_libraries),
            Self::ReadOnly => files.map(|files| &files.read_only_paths),
            Self::WriteOnly => files.map(|files| &files.write_only_paths),
            Self::ReadWrite => files.map(|files| &files.read_write_paths),
        };
        paths.map_or(&[], Vec::as_slice)
    }
}

pub(crate) fn entries(allowed: &Abstract) -> BTreeSet<Entry<'_>> {
    let of_list = |list: List| list.paths(allowed).iter().map(move |path| (list, &**path));
    List::ALL.into_iter().flat_map(of_list).collect()
}

/// Makes the lists of a spec hold these entries. What stays keeps its order, and a sorted list stays sorted.
pub(crate) fn store(spec: &mut Value, entries: &BTreeSet<Entry>) {
    for list in List::ALL {
        let [top, section, name] = list.keys();
        let old = spec[top][section][name].as_array();
        let old: Vec<&str> = old
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect();
        let present: BTreeSet<&str> = old.iter().copied().collect();
        let mut new = old.clone();
        new.retain(|path| entries.contains(&(list, *path)));
        let own = entries.iter().filter(|(other, _)| *other == list);
        new.extend(
            own.map(|(_, path)| *path)
                .filter(|path| !present.contains(path)),
        );
        if old.is_sorted() {
            new.sort_unstable();
        }
        if new == old {
            continue;
        }
        if !new.is_empty() {
            let new = Value::from(new);
            *slot(spec, &list.keys()) = new;
        } else if let Some(section) = slot(spec, &[top, section]).as_object_mut() {
            section.remove(name);
        }
    }
}

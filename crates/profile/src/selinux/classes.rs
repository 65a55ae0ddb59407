//! The classes and permissions that Linux checks.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

/// Classes that policies fill for programs such as systemd and D-Bus, each in its own way.
const OF_PROGRAMS: [&str; 8] = [
    "context", "dbus", "lockdown", "nscd", "passwd", "proxy", "service", "system",
];

/// A line of the file has classes and then permissions of theirs. `@name` stands for a group from an earlier line.
static PERMISSIONS: LazyLock<BTreeMap<&str, BTreeSet<&str>>> = LazyLock::new(|| {
    let mut table: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let lines = include_str!("classes.txt").lines();
    for (classes, words) in lines.filter_map(|line| line.split_once(' ')) {
        let mut permissions = BTreeSet::new();
        for word in words.split(' ') {
            match table.get(word) {
                Some(group) if word.starts_with('@') => permissions.extend(group),
                _ => drop(permissions.insert(word)),
            }
        }
        for class in classes.split(',') {
            table.entry(class).or_default().extend(&permissions);
        }
    }
    table.retain(|class, _| !class.starts_with('@'));
    table
});

pub(super) fn all<'a>() -> impl Iterator<Item = &'a str> {
    PERMISSIONS.keys().copied().chain(OF_PROGRAMS)
}

/// The permissions of a class of the kernel's.
pub(super) fn permissions(class: &str) -> Option<&'static BTreeSet<&'static str>> {
    PERMISSIONS.get(class)
}

/// Whether a policy may well have this class, with permissions that the kernel does not decide.
pub(super) fn is_of_a_program(class: &str) -> bool {
    OF_PROGRAMS.contains(&class) || class.starts_with("db_") || class.starts_with("x_")
}

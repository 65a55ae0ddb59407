//! What the lists of paths in an abstract profile allow together, and how to write lists that allow a given set.
//!
//! `readOnlyPaths` and `writeOnlyPaths` render deny rules, which beat every pattern that overlaps them. So this cuts all
//! paths into regions that the patterns cannot tell apart, and then only has to look at each region.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    GUARDS, deny_rule,
    lists::{Entry, LINK_AND_LOCK, List, Permissions, READ, WRITE, letters, permissions_of},
    pattern::{self, Patterns, Region},
    ptrace, stock,
};
use crate::message::Quoted;

/// About a second of work, and 200 MB at worst.
const MAX_WORK: usize = 12_000_000;

/// The regions of some paths, of the guards and of `abstractions/base`.
pub(super) struct Regions<'a> {
    paths: Vec<&'a str>,
    pub all: Vec<Region>,
    of_path: BTreeMap<&'a str, Vec<usize>>,
    /// For each region, what `abstractions/base` allows.
    pub base: Vec<Permissions>,
    /// For each region, what every enforcing profile denies.
    pub guarded: Vec<Permissions>,
}

/// Lists that allow what is wanted, and what has to be done to their rules besides.
#[derive(Default)]
pub(super) struct Settled<'a> {
    pub entries: BTreeSet<Entry<'a>>,
    /// The entries whose deny rule must go, each with a region in which it is wrong.
    pub lifted: BTreeMap<Entry<'a>, usize>,
    /// Narrower deny rules that take their place.
    pub denials: BTreeMap<&'a str, Permissions>,
    /// The regions that would be allowed too much all the same.
    pub leaks: Vec<usize>,
}

impl<'a> Regions<'a> {
    pub fn of(paths: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        Self::cut(paths, true)
    }

    /// Only the regions inside these paths, which is quicker but not enough for `settle`.
    pub fn inside(paths: impl Iterator<Item = &'a str>) -> Result<Self, String> {
        Self::cut(paths, false)
    }

    fn cut(paths: impl Iterator<Item = &'a str>, is_whole: bool) -> Result<Self, String> {
        let own: BTreeSet<&str> = paths.filter(|path| ptrace(path).is_none()).collect();
        let guards = GUARDS.map(|(path, denied)| (path, permissions_of(denied)));
        let reads = stock::BASE_READS.map(|path| (path, READ));
        let writes = stock::BASE_WRITES.map(|path| (path, WRITE));
        let mut paths: Vec<&str> = own.iter().copied().collect();
        let fixed = guards.iter().chain(&reads).chain(&writes);
        paths.extend(
            fixed
                .map(|(path, _)| *path)
                .filter(|path| !own.contains(path)),
        );

        let mut patterns = Patterns::default();
        for path in &paths {
            patterns.add(path);
        }
        let count = if is_whole { paths.len() } else { own.len() };
        let all = patterns.regions(count, MAX_WORK).ok_or(
            "spec.abstract: the paths overlap in too many ways to work out what they allow together; \
             use fewer paths, or fewer with ** or * before their last step",
        )?;
        let mut of_path = BTreeMap::<&str, Vec<usize>>::new();
        for (number, region) in all.iter().enumerate() {
            for pattern in &region.patterns {
                of_path.entry(paths[*pattern]).or_default().push(number);
            }
        }
        let mut regions = Self {
            paths,
            all,
            of_path,
            base: Vec::new(),
            guarded: Vec::new(),
        };
        regions.base = regions.spread(reads.into_iter().chain(writes));
        regions.guarded = regions.spread(guards.into_iter());
        Ok(regions)
    }

    /// The regions that a path consists of.
    pub fn of_path(&self, path: &str) -> impl Iterator<Item = usize> {
        self.of_path.get(path).into_iter().flatten().copied()
    }

    /// The paths that a region is in.
    pub fn paths_at(&self, region: usize) -> impl Iterator<Item = &'a str> {
        self.all[region].patterns.iter().map(|at| self.paths[*at])
    }

    /// For each region, all the permissions of the rules that match it.
    pub fn spread<'b>(
        &self,
        rules: impl Iterator<Item = (&'b str, Permissions)>,
    ) -> Vec<Permissions> {
        let mut found = vec![0; self.all.len()];
        for (path, permissions) in rules {
            for region in self.of_path(path) {
                found[region] |= permissions;
            }
        }
        found
    }

    /// For each region, what an enforcing profile with these entries allows.
    pub fn allowed(&self, entries: &BTreeSet<Entry>) -> Vec<Permissions> {
        self.allowed_without(entries, &BTreeMap::new())
    }

    fn allowed_without(
        &self,
        entries: &BTreeSet<Entry>,
        lifted: &BTreeMap<Entry, usize>,
    ) -> Vec<Permissions> {
        let mut allowed = self.spread(entries.iter().map(|(list, path)| (*path, list.allows())));
        let denying = entries.iter().filter(|entry| !lifted.contains_key(entry));
        let denied = self.spread(denying.map(|(list, path)| (*path, list.denies())));
        for (region, allowed) in allowed.iter_mut().enumerate() {
            *allowed = (*allowed | self.base[region]) & !denied[region] & !self.guarded[region];
        }
        allowed
    }

    /// The permissions that some region of a path has.
    pub fn somewhere(&self, path: &str, by_region: &[Permissions]) -> Permissions {
        self.of_path(path).fold(0, |all, at| all | by_region[at])
    }

    /// The permissions that every region of a path has, or that a guard makes moot there.
    pub fn everywhere(&self, path: &str, by_region: &[Permissions]) -> Permissions {
        self.of_path(path)
            .fold(!0, |all, at| all & (by_region[at] | self.guarded[at]))
    }

    /// Takes the deny rules out of the way of what is `wanted`. The entries' other rules must allow all of that.
    pub fn settle(&self, entries: &BTreeSet<Entry<'a>>, wanted: &[Permissions]) -> Settled<'a> {
        let mut settled = Settled::default();
        for &(mut list, path) in entries {
            let denied = list.denies();
            if let Some(region) = self.of_path(path).find(|at| wanted[*at] & denied != 0) {
                if self.everywhere(path, wanted) & denied == denied {
                    list = List::ReadWrite;
                } else {
                    settled.lifted.insert((list, path), region);
                }
            }
            settled.entries.insert((list, path));
        }
        let ever_wanted: Vec<Permissions> = self
            .paths
            .iter()
            .map(|path| self.somewhere(path, wanted))
            .collect();
        let allowed = self.allowed_without(&settled.entries, &settled.lifted);
        for (number, region) in self.all.iter().enumerate() {
            for permission in [READ, WRITE, LINK_AND_LOCK] {
                if allowed[number] & !wanted[number] & permission == 0 {
                    continue;
                }
                let can_be_denied = |at: &&usize| ever_wanted[**at] & permission == 0;
                match region.patterns.iter().find(can_be_denied) {
                    Some(at) => *settled.denials.entry(self.paths[*at]).or_default() |= permission,
                    None => settled.leaks.push(number),
                }
            }
        }
        settled
    }

    /// A warning, if the regions rest on a guess about a variable.
    pub fn doubt(&self) -> Option<String> {
        let mut variables = self.paths.iter().flat_map(|path| pattern::variables(path));
        let unknown = variables.find(|name| stock::value(name).is_none())?;
        Some(format!(
            "only a node knows the value of the variable {}, so paths with it are taken to overlap no path without it; check that they do not",
            Quoted(unknown)
        ))
    }
}

impl Settled<'_> {
    /// Says of the first lifted entry why it is in the way.
    pub fn obstacle(&self, regions: &Regions) -> Option<String> {
        let ((list, path), region) = self.lifted.first_key_value()?;
        Some(format!(
            "{} in {} denies {} {}",
            Quoted(path),
            list.name(),
            list.denied_deed(),
            Quoted(&regions.all[*region].example)
        ))
    }

    /// Turns the rules that the entries render into those that are wanted.
    pub fn correct(&self, rules: &mut Vec<String>) {
        let lifted: BTreeSet<String> = self
            .lifted
            .keys()
            .map(|(list, path)| deny_rule(path, &letters(list.denies())))
            .collect();
        rules.retain(|rule| !lifted.contains(rule));
        let denials = self.denials.iter();
        rules.extend(denials.map(|(path, denied)| deny_rule(path, &letters(*denied))));
    }
}

/// The entries that must move to `readWritePaths` before no deny rule beats another rule or `abstractions/base`.
pub(crate) fn overriding<'a>(entries: &BTreeSet<Entry<'a>>) -> Vec<Entry<'a>> {
    let Ok(regions) = Regions::inside(entries.iter().map(|(_, path)| *path)) else {
        return Vec::new();
    };
    let mut granted = regions.spread(entries.iter().map(|(list, path)| (*path, list.allows())));
    for (granted, base) in granted.iter_mut().zip(&regions.base) {
        *granted |= base;
    }
    // A path that moves allows more, and so may make another move.
    let mut staying: Vec<Entry> = entries.iter().copied().collect();
    let mut moving = Vec::new();
    loop {
        let overrides =
            |(list, path): &mut Entry| regions.somewhere(path, &granted) & list.denies() != 0;
        let next: Vec<Entry> = staying.extract_if(.., overrides).collect();
        if next.is_empty() {
            return moving;
        }
        for region in next.iter().flat_map(|(_, path)| regions.of_path(path)) {
            granted[region] |= List::ReadWrite.allows();
        }
        moving.extend(next);
    }
}

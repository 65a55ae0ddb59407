//! The limits on all profiles together. Within a rank the oldest profiles come first, so a new one never displaces one
//! in use.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::Name;

/// The most profiles in a cluster.
pub const MAX_PROFILES: usize = 2000;
/// The most bytes in all specs. Every replica keeps them in memory.
pub const MAX_ALL_SPECS: usize = 64 << 20;
/// The most bytes in all files. Every node that joins reads them.
pub const MAX_ALL_FILES: usize = 128 << 20;

/// Orders profiles from the oldest.
pub(super) type Age = (Timestamp, Name);

/// Which profiles get room first. No profile displaces one of an earlier rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// It belongs to no namespace.
    Cluster,
    WithinQuota,
    PastQuotaBytes,
    PastQuotaCount,
}

/// Orders profiles as they get room.
pub(super) type Place = (Rank, Age);

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub spec: usize,
    pub file: usize,
}

impl Size {
    /// What counts towards a quota.
    pub fn larger(self) -> usize {
        self.spec.max(self.file)
    }
}

#[derive(Debug, Default)]
pub(super) struct Limits {
    sizes: BTreeMap<Place, Size>,
    total: Size,
    first_over: FirstOver,
}

/// For each limit, the first profile that is past it.
#[derive(Debug, Default, PartialEq)]
struct FirstOver {
    count: Option<Place>,
    specs: Option<Place>,
    files: Option<Place>,
}

fn is_past(first: Option<&Place>, place: &Place) -> bool {
    first.is_some_and(|first| place >= first)
}

impl Limits {
    /// Sets or removes a profile's size. Gives the profiles that may now be on another side of a limit.
    pub fn set(&mut self, place: &Place, size: Option<Size>) -> Vec<Name> {
        let old = crate::collections::store(&mut self.sizes, place, size).unwrap_or_default();
        let new = size.unwrap_or_default();
        self.total.spec = self.total.spec - old.spec + new.spec;
        self.total.file = self.total.file - old.file + new.file;

        let after = self.find_first_over();
        let before = std::mem::replace(&mut self.first_over, after);
        let after = &self.first_over;
        let mut moved = self.between(before.count.as_ref(), after.count.as_ref());
        moved.extend(self.between(before.specs.as_ref(), after.specs.as_ref()));
        moved.extend(self.between(before.files.as_ref(), after.files.as_ref()));
        moved
    }

    /// Whether there is room for this profile's spec.
    pub fn keeps_spec(&self, place: &Place) -> bool {
        !is_past(self.first_over.specs.as_ref(), place)
    }

    /// The limit that this profile is past, with its own size and the fix.
    pub fn refusal(&self, place: &Place) -> Option<String> {
        let too_large = |what: &str, limit: usize, part: fn(&Size) -> usize| {
            format!(
                "the {what}s of all profiles may have {} MiB together, and the older ones leave no room for this \
                 {what} of {} KiB; delete some",
                limit >> 20,
                self.sizes.get(place).map_or(0, part).div_ceil(1024)
            )
        };
        if is_past(self.first_over.count.as_ref(), place) {
            Some(format!(
                "the cluster has over {MAX_PROFILES} profiles; delete some to make room for this one"
            ))
        } else if !self.keeps_spec(place) {
            Some(too_large("spec", MAX_ALL_SPECS, |size| size.spec))
        } else if is_past(self.first_over.files.as_ref(), place) {
            Some(too_large("file", MAX_ALL_FILES, |size| size.file))
        } else {
            None
        }
    }

    fn find_first_over(&self) -> FirstOver {
        FirstOver {
            count: self.first_past(self.sizes.len(), MAX_PROFILES, |_| 1),
            specs: self.first_past(self.total.spec, MAX_ALL_SPECS, |size| size.spec),
            files: self.first_past(self.total.file, MAX_ALL_FILES, |size| size.file),
        }
    }

    fn first_past(&self, total: usize, limit: usize, part: fn(&Size) -> usize) -> Option<Place> {
        let mut remaining = total;
        let mut first = None;
        for (place, size) in self.sizes.iter().rev() {
            if remaining <= limit {
                break;
            }
            remaining -= part(size);
            first = Some(place);
        }
        first.cloned()
    }

    /// The profiles that are past one of two cut-offs and not past the other.
    fn between(&self, one: Option<&Place>, other: Option<&Place>) -> Vec<Name> {
        let range = match (one, other) {
            (None, None) => return Vec::new(),
            (Some(first), None) | (None, Some(first)) => self.sizes.range(first..),
            (Some(one), Some(other)) => self.sizes.range(one.min(other)..one.max(other)),
        };
        range.map(|((_, (_, name)), _)| name.clone()).collect()
    }
}

//! What runc puts in front of a filter whose default action denies.
//!
//! A call whose number is above all that the profile names gets ENOSYS, so that programs fall back to an older one. Even
//! a rule that runc then skips counts. crun does none of this, and runc 1.1 does it only for listed architectures.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{
    Convention, Machine,
    loaded::{Loaded, Table},
    rule::{ENOSYS, Outcome},
    ways::Multiplexer,
    words,
};

const CONVENTIONS: [(Convention, &str); 5] = [
    (Convention::Native(Machine::X86_64), "amd64"),
    (Convention::Native(Machine::Aarch64), "arm64"),
    (Convention::X86, "x86"),
    (Convention::X32, "x32"),
    (Convention::Arm, "arm"),
];
/// The numbers of a convention lie within this distance of where they start.
const SPAN: i64 = 1024;
/// The highest syscall that libseccomp 2.5.4 knows, by its number on amd64. runc skips a name that its library lacks.
const KNOWN_TO_ALL: u32 = 450;
/// C libraries try these first, and use an older call only after ENOSYS.
const TRIED_FIRST: [&str; 6] = [
    "clone3",
    "faccessat2",
    "fchmodat2",
    "openat2",
    "close_range",
    "statx",
];

static NUMBERS: LazyLock<[BTreeMap<String, u32>; 5]> =
    LazyLock::new(|| CONVENTIONS.map(|(convention, _)| list_numbers(convention)));

/// The number of each syscall. Of the two that some have on x32, the higher is the one that works.
pub(super) fn numbers(convention: Convention) -> &'static BTreeMap<String, u32> {
    let place = CONVENTIONS.iter().position(|(one, _)| *one == convention);
    &NUMBERS[place.unwrap_or(0)]
}

fn list_numbers(convention: Convention) -> BTreeMap<String, u32> {
    let starts: &[i64] = match convention {
        Convention::Native(_) | Convention::X86 => &[0],
        Convention::X32 => &[Convention::X32_BIT],
        Convention::Arm => &[0, Convention::ARM_PRIVATE],
    };
    let named = |number: i64| {
        let access = convention.access(number);
        let (_, name) = Convention::split(&access);
        let number = u32::try_from(number).ok()?;
        (!name.contains(' ')).then(|| (name.to_owned(), number))
    };
    let all = starts.iter().flat_map(|start| *start..start + SPAN);
    all.filter_map(named).collect()
}

/// The highest of some names. libseccomp gives runc no number for a call that x86 also has a multiplexer for.
pub(super) fn highest<'a>(
    names: impl Iterator<Item = &'a str>,
    convention: Convention,
) -> Option<(u32, &'a str)> {
    let numbered = names.filter_map(|name| Some((*numbers(convention).get(name)?, name)));
    let counts = |name: &str| convention != Convention::X86 || Multiplexer::of(name).is_none();
    numbered
        .filter(|(number, name)| *number > 0 && counts(name))
        .max()
}

/// Whether runc's ENOSYS is another outcome than this default.
pub(super) fn matters_under(default: Outcome) -> bool {
    default.blocks() && default.errno != Some(ENOSYS)
}

impl Loaded {
    /// The number above which every call gets ENOSYS.
    pub(super) fn last_number(&self, convention: Convention) -> Option<u32> {
        let last = highest(self.named.keys().map(String::as_str), convention);
        let (number, _) = last.filter(|_| matters_under(self.default))?;
        Some(number)
    }

    pub(super) fn covers(&self, convention: Convention) -> bool {
        matches!(convention, Convention::Native(_)) || self.lists(convention)
    }

    fn lists(&self, convention: Convention) -> bool {
        self.spec.architectures.contains(&convention.architecture())
    }

    /// The conventions that it covers, with the machines that it lists first.
    pub(super) fn conventions(&self) -> Vec<(Convention, &'static str)> {
        let mut covered = CONVENTIONS.to_vec();
        covered[..2].sort_by_key(|(convention, _)| !self.lists(*convention));
        covered.retain(|(convention, _)| self.covers(*convention));
        covered
    }
}

/// The calls that get ENOSYS under one file and the default action under the other, in words.
pub(super) fn lost(from: &Loaded, to: &Loaded) -> Option<String> {
    if !matters_under(to.default) {
        return None;
    }
    let mut changes = Vec::new();
    for (convention, word) in from.conventions() {
        let Some(last) = from
            .last_number(convention)
            .filter(|_| to.covers(convention))
        else {
            continue;
        };
        let range = last + 1..=to.last_number(convention).unwrap_or(u32::MAX);
        let has_no_rule = |name: &str| to.given(name, Table::NATIVE).is_empty();
        let mut calls: Vec<&str> = (numbers(convention).iter())
            .filter(|(name, number)| range.contains(number) && has_no_rule(name))
            .map(|(name, _)| &**name)
            .collect();
        calls.sort_by_key(|name| !TRIED_FIRST.contains(name));
        if !calls.is_empty() {
            changes.push((word, calls));
        }
    }
    let ((word, calls), rest) = changes.split_first()?;
    let mut text = format!("{} on {word}", words::some_of(calls));
    if !rest.is_empty() {
        let others: Vec<&str> = rest.iter().map(|(word, _)| *word).collect();
        text = format!("{text}, and calls on {}", words::some_of(&others));
    }
    Some(text)
}

/// The names in only one file that move the highest number under some release of libseccomp, or may.
pub(super) fn may_move<'a>(one: &'a Loaded, other: &'a Loaded) -> Vec<&'a str> {
    if !matters_under(one.default) {
        return Vec::new();
    }
    let in_both = |name: &&str| one.named.contains_key(*name) && other.named.contains_key(*name);
    let (mut shared, mut lone): (Vec<&str>, Vec<&str>) =
        one.names_of_both(other).into_iter().partition(in_both);
    let on_amd64 = numbers(Convention::Native(Machine::X86_64));
    shared.retain(|name| on_amd64.get(*name).is_none_or(|it| *it <= KNOWN_TO_ALL));

    let mut lasts = Vec::new();
    for (convention, _) in one.conventions() {
        let last = highest(shared.iter().copied(), convention);
        lasts.push((convention, last.map(|(number, _)| number)));
    }
    lone.retain(|name| {
        let is_above = |(convention, last): &(Convention, Option<u32>)| {
            highest([*name].into_iter(), *convention).map(|(number, _)| number) > *last
        };
        lasts.iter().any(is_above) || NUMBERS.iter().all(|all| !all.contains_key(*name))
    });
    lone
}

//! Rules that depend on a profile's name or attachment.

use std::collections::{BTreeMap, BTreeSet};

use super::{Edits, Profile};
use crate::{
    apparmor::{
        pattern::{self, Patterns},
        rule::{Rule, relabel},
        tree::{self, Statement},
        words::Word,
    },
    message::Quoted,
};

const PROFILE_NAME: &str = "@{profile_name}";

/// The places of the `px` rules that found a profile of this file by its attachment.
pub(super) fn detached_transitions(profiles: &[Profile]) -> BTreeSet<usize> {
    let attachments: Vec<&str> = profiles.iter().filter_map(Profile::attachment).collect();
    let paths: Vec<Word> = profiles
        .iter()
        .flat_map(|profile| tree::all(&profile.statement.body))
        .filter_map(|statement| Rule::of(statement)?.file())
        .filter(|file| file.target.is_none())
        .filter(|file| {
            file.execute()
                .is_some_and(|way| way.starts_with(['p', 'P']))
        })
        .map(|file| file.path)
        .collect();
    let mut patterns = Patterns::default();
    for path in attachments
        .iter()
        .copied()
        .chain(paths.iter().map(Word::bare))
    {
        patterns.add(path);
    }
    let Some(regions) = patterns.quick_regions() else {
        return paths.iter().map(|path| path.at).collect();
    };
    let attached = regions
        .iter()
        .filter(|region| region.patterns[0] < attachments.len());
    attached
        .flat_map(|region| &region.patterns)
        .filter_map(|number| Some(paths[number.checked_sub(attachments.len())?].at))
        .collect()
}

pub(super) fn edit_label(
    label: &Word,
    profile: &Profile,
    new_names: &BTreeMap<&str, &str>,
    edits: &mut Edits,
) {
    let written = label.bare();
    let new = relabel(written, |name| new_names.get(name).copied());
    if new != written {
        edits.replace(label.span(), label.text.replacen(written, &new, 1));
    } else if profile.is_renamed() && !written.contains(PROFILE_NAME) {
        let top = written.split("//").next().unwrap_or_default();
        let matched = pattern::matches(top, profile.header.name.bare());
        if matched.is_none() || matched != pattern::matches(top, &profile.name) {
            edits.note(label.line, || {
                format!(
                    "{} may match only one of the profile's old and new names; check it",
                    Quoted(written)
                )
            });
        }
    }
}

/// As a peer the variable follows the new name, as it should. In a path it then names other files.
pub(super) fn note_profile_name(statement: &Statement, profile: &Profile, edits: &mut Edits) {
    let count = |words: &[Word]| {
        words
            .iter()
            .filter(|word| word.text.contains(PROFILE_NAME))
            .count()
    };
    let labels = Rule::of(statement).map_or_else(Vec::new, |rule| rule.labels());
    if profile.is_renamed() && count(&statement.words) > count(&labels) {
        edits.note(statement.line, || {
            format!(
                "{PROFILE_NAME} now stands for {}; where a path needs the old name, write that out",
                profile.name
            )
        });
    }
}

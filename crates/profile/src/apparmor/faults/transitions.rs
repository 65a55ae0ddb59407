//! Rules that would execute one file in two ways.

use std::collections::BTreeMap;

use super::Fault;
use crate::{
    apparmor::{
        pattern::Patterns,
        rule::{FileRule, Rule},
        tree::Statement,
    },
    message::Quoted,
};

/// The first conflict among the rules of a profile.
pub(super) fn conflict<'a>(profile: &'a Statement<'a>) -> Option<Fault> {
    let rules: Vec<Rule> = profile.body.iter().filter_map(Rule::of).collect();
    if rules.iter().any(|rule| rule.has("priority")) {
        return None;
    }
    let allowing = rules
        .iter()
        .filter(|rule| !rule.has("deny") && !rule.has("other"));
    let files = allowing.filter_map(Rule::file);
    let executing: Vec<_> = files.filter_map(|file| Some((way(&file)?, file))).collect();

    let mut by_path = BTreeMap::new();
    for (way, file) in &executing {
        let (first_way, first) = *by_path.entry(file.path.bare()).or_insert((way, file));
        if first_way != way {
            return Some(fault(first, file, file.path.bare()));
        }
    }
    // What a variable matches is up to the node.
    let known = by_path.iter().filter(|(path, _)| !path.contains('@'));
    let known: Vec<_> = known.map(|(_, rule)| *rule).collect();
    if known.windows(2).all(|pair| pair[0].0 == pair[1].0) {
        return None;
    }
    let mut patterns = Patterns::default();
    for (_, file) in &known {
        patterns.add(file.path.bare());
    }
    for region in patterns.quick_regions()? {
        // A path without wildcards beats one with them, so only two of a sort conflict.
        let mut by_sort = BTreeMap::new();
        for (way, file) in region.patterns.iter().map(|at| known[*at]) {
            let is_exact = !file.path.text.contains(['*', '?', '[']);
            let (first_way, first) = *by_sort.entry(is_exact).or_insert((way, file));
            if first_way != way {
                return Some(fault(first, file, &region.example));
            }
        }
    }
    None
}

/// Two rules surely differ if this does. `cx -> a` is `px -> parent//a`, and only the first letter's case counts.
fn way<'a>(file: &FileRule<'a>) -> Option<(String, bool, Option<&'a str>)> {
    let written = file.execute().filter(|way| way.len() > 1)?;
    let mut letters = written.to_lowercase();
    let target = file
        .target
        .and_then(|target| target.bare().rsplit("//").next());
    if target.is_some() {
        letters = letters.replace('c', "p");
    }
    Some((letters, written.starts_with(['P', 'C', 'U']), target))
}

fn fault(one: &FileRule, other: &FileRule, example: &str) -> Fault {
    let (first, second) = (
        one.path.line.min(other.path.line),
        one.path.line.max(other.path.line),
    );
    Fault {
        is_sure: true,
        line: second,
        message: format!(
            "this rule and that of line {first} have conflicting x modifiers for {}; give both the same, or narrow one path",
            Quoted(example)
        ),
    }
}

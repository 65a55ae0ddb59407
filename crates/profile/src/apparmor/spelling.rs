//! One spelling for rules that surely mean the same.

use super::{
    rule::{self, FileRule, Rule},
    words::Word,
};

/// How the permissions of a rule are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Style {
    /// `rw`
    Letters,
    /// `(send, receive)`
    List,
    /// `chown kill`
    Words,
}

/// A rule without its permissions. Rules of one stem add up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Stem {
    pub before: String,
    pub after: String,
    pub style: Style,
}

/// A stem, and permissions.
pub(super) type Spelt = (Stem, Vec<String>);

impl Stem {
    pub fn new(before: impl Into<String>, style: Style, after: impl Into<String>) -> Self {
        Self {
            before: before.into(),
            after: after.into(),
            style,
        }
    }

    pub fn with(&self, permissions: &[&str]) -> String {
        let middle = match self.style {
            Style::Letters => {
                let mut letters = permissions.to_vec();
                letters.sort_by_key(|letter| "rwalkm".find(letter).unwrap_or(usize::MAX));
                letters.concat()
            }
            Style::List => format!("({})", permissions.join(", ")),
            Style::Words => permissions.join(" "),
        };
        format!("{}{middle}{}", self.before, self.after)
    }
}

/// A statement that is not taken apart.
pub(super) fn whole(text: String) -> Spelt {
    (Stem::new(text, Style::Words, ""), vec![String::new()])
}

/// A path or a value, without quotes that it can do without.
pub(super) fn unquoted<'a>(word: &Word<'a>, is_in_list: bool) -> &'a str {
    let bare = word.bare();
    let needs_quotes = bare.is_empty()
        || bare.contains([' ', '\t', '\r', '\\', '!'])
        || bare.starts_with(['(', '#', '=', ','])
        || bare.ends_with(',')
        || bare.contains(",,")
        || (is_in_list && bare.contains([',', '(', ')', '=']));
    if needs_quotes { word.text } else { bare }
}

/// Words in their order, with one way to space them.
pub(super) fn joined(words: &[Word]) -> String {
    let (mut text, mut depth, mut previous) = (String::new(), 0_usize, "(");
    for word in words {
        if !matches!(previous, "(" | "=") && !matches!(word.text, ")" | "=") {
            text.push(' ');
        }
        let is_value = depth > 0 || matches!(previous, "=" | "->") || rule::is_path(word);
        text.push_str(if is_value {
            unquoted(word, depth > 0)
        } else {
            word.text
        });
        match word.text {
            "(" => depth += 1,
            ")" => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = word.text;
    }
    text
}

pub(super) fn spell(words: &[Word]) -> Vec<Spelt> {
    let rule = Rule::of_words(words);
    let mut qualifiers = rule.qualifiers.to_vec();
    qualifiers.retain(|word| word.text != "allow");
    let mut prefix = joined(&qualifiers);
    if !prefix.is_empty() {
        prefix.push(' ');
    }
    let start = format!("{prefix}{}", rule.keyword);
    let spelt = match rule.keyword {
        "file" => rule.file().and_then(|file| spell_file(&prefix, &file)),
        "capability" if !rule.rest.is_empty() => {
            let names = rule.rest.iter().map(|word| word.text.into()).collect();
            let stem = Stem::new(format!("{start} "), Style::Words, ",");
            Some(vec![(stem, names)])
        }
        "signal" | "ptrace" | "unix" | "dbus" => spell_conditions(&start, rule.rest),
        _ => None,
    };
    spelt.unwrap_or_else(|| {
        let text = format!("{start} {}", joined(rule.rest));
        vec![whole(format!("{},", text.trim_end()))]
    })
}

fn spell_file(prefix: &str, file: &FileRule) -> Option<Vec<Spelt>> {
    let before = format!("{prefix}{} ", unquoted(&file.path, false));
    let (mut ways, mut letters) = (Vec::new(), Vec::new());
    for permission in &file.permissions {
        if rule::is_execute(permission) {
            ways.push((*permission).to_owned());
        } else {
            letters.push(permission.to_lowercase());
        }
    }
    let mut spelt = Vec::new();
    if let Some(target) = &file.target {
        // After `l` the arrow points to a file.
        if ways.is_empty() || letters.iter().any(|letter| letter == "l") {
            return None;
        }
        let after = format!(" -> {},", unquoted(target, false));
        spelt.push((Stem::new(&before, Style::Letters, after), ways));
    } else {
        letters.extend(ways);
    }
    spelt.push((Stem::new(before, Style::Letters, ","), letters));
    Some(spelt)
}

/// A rule of permissions, if it has any, and then conditions in any order.
fn spell_conditions(start: &str, words: &[Word]) -> Option<Vec<Spelt>> {
    let mut terms = rule::terms(words);
    let mut permissions = Vec::new();
    if terms.first().is_some_and(|term| !rule::is_condition(term)) {
        let is_list = terms[0].len() > 1;
        let written = rule::items(terms.remove(0)).iter();
        permissions.extend(written.map(|word| if is_list { word.bare() } else { word.text }));
    }
    let mut conditions = Vec::new();
    for term in terms {
        let is_group = term[0].text == "peer" && rule::has_keys(term.get(2..)?);
        conditions.push((is_group, spell_condition(term, is_group)?));
    }
    // The group of the peer loads only at the end, so it is not moved there.
    for run in conditions.split_mut(|(is_group, _)| *is_group) {
        run.sort();
    }
    let mut after: String = conditions.iter().flat_map(|(_, one)| [" ", one]).collect();
    after.push(',');
    if permissions.is_empty() {
        return Some(vec![whole(format!("{start}{after}"))]);
    }
    let stem = Stem::new(format!("{start} "), Style::List, after);
    let permissions = permissions.into_iter().map(Into::into).collect();
    Some(vec![(stem, permissions)])
}

fn spell_condition(term: &[Word], is_group: bool) -> Option<String> {
    let [key, sign, value @ ..] = term else {
        return None;
    };
    if sign.text != "=" {
        return None;
    }
    let items = rule::items(value);
    let mut values: Vec<String> = if is_group {
        let conditions = rule::terms(items).into_iter();
        let words = |condition: &[Word]| {
            condition
                .iter()
                .map(|word| unquoted(word, true).to_owned())
                .collect::<Vec<_>>()
                .join(" ")
        };
        conditions
            .map(|condition| words(condition).replacen(" = ", "=", 1))
            .collect()
    } else if key.text == "set" {
        items
            .iter()
            .map(|word| unquoted(word, true).into())
            .collect()
    } else {
        return Some(joined(term));
    };
    values.sort();
    Some(format!("{}=({})", key.text, values.join(", ")))
}

//! What changes between two policies, rule by rule and inside each child profile.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    faults, pattern,
    rule::{Rule, relabel},
    spelling::{self, Spelt, Stem, Style, joined, whole},
    tree::{self, Kind, Statement},
    words::Word,
};

/// Stands for the name of the profile in rules that name it, where the two sides have different names.
const OWN_NAME: &str = "<this profile>";
/// A block's title is repeated in each of its lines.
const MAX_TITLE_CHARS: usize = 100;

/// The preamble, or what is between a pair of braces.
#[derive(Default)]
struct Scope {
    rules: BTreeMap<Stem, BTreeSet<String>>,
    /// By title. Blocks of one title are counted.
    children: BTreeMap<(String, usize), Scope>,
    /// The statements whose order may matter.
    ordered: Vec<String>,
}

/// The rules that only one side has, as lines like `- /etc/hosts r,` and `+ profile helper { /etc/hosts r, }`.
pub fn diff(old: &str, new: &str) -> Vec<String> {
    let (Ok(old_tree), Ok(new_tree)) = (tree::parse(old), tree::parse(new)) else {
        if old == new {
            return Vec::new();
        }
        return vec!["the texts differ, and one of them cannot be read as rules".into()];
    };
    let mut lines = Vec::new();
    let (mut old_name, mut new_name) = (only_name(&old_tree), only_name(&new_tree));
    if old_name == new_name {
        (old_name, new_name) = (None, None);
    }
    if let (Some(old), Some(new)) = (old_name, new_name)
        && (name_matters(&old_tree, old, new) || name_matters(&new_tree, new, old))
    {
        lines.extend([format!("- profile {old}"), format!("+ profile {new}")]);
    }
    let old_scopes = scopes(&old_tree, old_name);
    for (old, new) in old_scopes.iter().zip(&scopes(&new_tree, new_name)) {
        compare(old, new, &mut Vec::new(), &mut lines);
    }
    if lines.is_empty() && old != new && (old.contains('\r') || new.contains('\r')) {
        lines.push("the texts differ, and one has carriage returns, which the parser takes for letters in some rules".into());
    }
    lines
}

fn only_profile<'a>(top: &'a [Statement<'a>]) -> Option<&'a Statement<'a>> {
    let mut profiles = top.iter().filter(|one| one.kind == Kind::Profile);
    let (first, second) = (profiles.next()?, profiles.next());
    let is_named = first.keyword() == "profile" && !first.header()?.name.bare().starts_with('/');
    (second.is_none() && is_named).then_some(first)
}

fn only_name<'a>(top: &'a [Statement<'a>]) -> Option<&'a str> {
    Some(only_profile(top)?.header()?.name.bare())
}

/// Whether a rule might mean something else if the profile were called `other`.
fn name_matters(top: &[Statement], name: &str, other: &str) -> bool {
    tree::all(top).any(|statement| {
        let labels = Rule::of(statement).map_or_else(Vec::new, |rule| rule.labels());
        let uses_name = |word: &&Word| word.text.contains("@{profile_name}");
        let is_in_path = statement.words.iter().filter(uses_name).count()
            > labels.iter().filter(uses_name).count();
        let tells_apart = |label: &Word| {
            let is_pattern = label.text.contains(['*', '?', '[', '{', '\\']);
            let label = label.bare().split("//").next().unwrap_or_default();
            let own = pattern::matches(label, name);
            is_pattern && label != name && (own.is_none() || own != pattern::matches(label, other))
        };
        is_in_path
            || labels
                .iter()
                .filter(|label| !uses_name(label))
                .any(tells_apart)
    })
}

/// The preamble, and the body of the one profile.
fn scopes<'a>(top: &'a [Statement<'a>], own_name: Option<&str>) -> [Scope; 2] {
    let only = only_profile(top);
    let others = top
        .iter()
        .filter(|one| only.is_none_or(|only| only.head != one.head));
    let mut preamble = Scope::of(others, own_name);
    // Two spellings of a rule may differ in whether they load.
    for fault in faults::find(top) {
        preamble.add(whole(format!("# does not load: {}", fault.message)));
    }
    let profile = only.map(|only| Scope::of_block(only, own_name));
    [preamble, profile.unwrap_or_default()]
}

impl Scope {
    fn add(&mut self, (stem, permissions): Spelt) {
        let is_file = stem.style == Style::Letters;
        let all = self.rules.entry(stem).or_default();
        all.extend(permissions);
        // Writing includes appending.
        if is_file && all.contains("w") {
            all.remove("a");
        }
    }

    fn of_block<'a>(block: &'a Statement<'a>, own_name: Option<&str>) -> Self {
        let mut scope = Self::of(block.body.iter(), own_name);
        let is_network =
            |one: &Statement| Rule::of(one).is_some_and(|rule| rule.keyword == "network");
        let mut after_network = block.body.iter().skip_while(|one| !is_network(one));
        if after_network.any(|one| one.keyword() == "if") {
            let hazard =
                "# a network rule stands before an if, which can crash the parser of AppArmor 3.0";
            scope.add(whole(hazard.into()));
        }
        if let Some(header) = block.header() {
            let flags = header.flags.iter().map(Word::bare);
            // That is the mode of a profile that names none.
            let flags = flags.filter(|flag| *flag != "enforce").map(Into::into);
            scope.add((Stem::new("flags=", Style::List, ""), flags.collect()));
            if !header.attachment.is_empty() {
                scope.add(whole(format!("attached to {}", joined(header.attachment))));
            }
        }
        scope
    }

    fn of<'a>(statements: impl Iterator<Item = &'a Statement<'a>>, own_name: Option<&str>) -> Self {
        let mut scope = Self::default();
        let (mut assigned, mut counts) = (BTreeSet::new(), BTreeMap::<String, usize>::new());
        // An include is read once, at its first place, and may set a limit, an ABI or a variable. So its place matters
        // beside those and beside blocks. Each statement here has the limit that it sets, if it does.
        let (mut ordered, mut does_order_matter) = (Vec::new(), false);
        for statement in statements {
            let text = joined(&statement.words);
            let is_ordered = match statement.kind {
                Kind::Include => {
                    scope.add(whole(text.clone()));
                    ordered.push((None, text));
                    continue;
                }
                Kind::Variable => !scope.assign(statement, &mut assigned),
                Kind::Rule => {
                    for spelt in spell(statement, own_name) {
                        scope.add(spelt);
                    }
                    matches!(statement.keyword(), "set" | "abi")
                }
                Kind::Unfinished => {
                    scope.add(whole(text.clone()));
                    true
                }
                Kind::Profile | Kind::Block => {
                    let title = title(statement).unwrap_or_else(|| text.clone());
                    let count = counts.entry(title.clone()).or_default();
                    *count += 1;
                    let child = Self::of_block(statement, own_name);
                    scope.children.insert((title, *count), child);
                    statement.kind == Kind::Block
                }
            };
            if is_ordered {
                let limit = statement
                    .words
                    .get(2)
                    .filter(|_| statement.keyword() == "set");
                // `ofile` is another name of `nofile`.
                ordered.push((limit.map(|word| word.text.trim_start_matches('n')), text));
                does_order_matter = true;
            }
        }
        if does_order_matter {
            for limits in ordered.split_mut(|(limit, _)| limit.is_none()) {
                limits.sort_by_key(|(limit, _)| *limit);
            }
            scope.ordered = ordered.into_iter().map(|(_, text)| text).collect();
        }
        scope
    }

    /// Adds a variable's values, and says whether this text is what defines the variable.
    fn assign<'a>(&mut self, statement: &Statement<'a>, assigned: &mut BTreeSet<&'a str>) -> bool {
        let [variable, sign, values @ ..] = &statement.words[..] else {
            return false;
        };
        if sign.text == "=" {
            assigned.insert(variable.text);
        }
        let is_own = assigned.contains(variable.text);
        let before = format!("{} {} ", variable.text, if is_own { "=" } else { "+=" });
        let mut values: Vec<&str> = values
            .iter()
            .map(|word| spelling::unquoted(word, false))
            .collect();
        // Some versions take a comment here for values, so it counts, and as a whole.
        let comment = values.iter().position(|value| value.starts_with('#'));
        let comment = comment.map(|at| values.split_off(at).join(" "));
        let values = values.into_iter().map(Into::into).chain(comment).collect();
        self.add((Stem::new(before, Style::Words, ""), values));
        is_own
    }
}

fn title<'a>(profile: &'a Statement<'a>) -> Option<String> {
    let header = profile.header()?;
    let keyword = if header.is_hat { "hat" } else { "profile" };
    Some(format!(
        "{keyword} {}",
        spelling::unquoted(&header.name, false)
    ))
}

fn spell<'a>(statement: &'a Statement<'a>, own_name: Option<&str>) -> Vec<Spelt> {
    let mut renamed = BTreeMap::new();
    if own_name.is_some() {
        for label in Rule::of_words(&statement.words).labels() {
            let new = relabel(label.bare(), |name| {
                (Some(name) == own_name).then_some(OWN_NAME)
            });
            if new != label.bare() {
                renamed.insert(label.at, new);
            }
        }
    }
    let words = statement.words.iter().map(|word| Word {
        text: renamed.get(&word.at).map_or(word.text, String::as_str),
        ..*word
    });
    spelling::spell(&words.collect::<Vec<_>>())
}

/// `titles` are those of the blocks that the two scopes are in.
fn compare(old: &Scope, new: &Scope, titles: &mut Vec<String>, lines: &mut Vec<String>) {
    let nothing = BTreeSet::new();
    for (sign, own, other) in [('-', old, new), ('+', new, old)] {
        for (stem, permissions) in &own.rules {
            let only = permissions.difference(other.rules.get(stem).unwrap_or(&nothing));
            let only: Vec<&str> = only.map(String::as_str).collect();
            if !only.is_empty() {
                lines.push(line(sign, titles, &stem.with(&only)));
            }
        }
    }
    let shared = |own: &Scope, other: &Scope| {
        let known = BTreeSet::from_iter(&other.ordered);
        let shared = own.ordered.iter().filter(|one| known.contains(one));
        shared.map(String::as_str).collect::<Vec<_>>().join("; ")
    };
    let (old_order, new_order) = (shared(old, new), shared(new, old));
    if old_order != new_order {
        lines.push(line('-', titles, &format!("in this order: {old_order}")));
        lines.push(line('+', titles, &format!("in this order: {new_order}")));
    }
    let absent = Scope::default();
    let keys: BTreeSet<_> = old.children.keys().chain(new.children.keys()).collect();
    for key in keys {
        let (old, new) = (old.children.get(key), new.children.get(key));
        let title = &key.0;
        if old.is_none() || new.is_none() {
            let sign = if old.is_some() { '-' } else { '+' };
            lines.push(line(sign, titles, format!("{title} {{ }}").trim_start()));
        }
        titles.push(title.chars().take(MAX_TITLE_CHARS).collect());
        compare(
            old.unwrap_or(&absent),
            new.unwrap_or(&absent),
            titles,
            lines,
        );
        titles.pop();
    }
}

fn line(sign: char, titles: &[String], rule: &str) -> String {
    let opening: String = titles.iter().flat_map(|title| [title, " { "]).collect();
    format!("{sign} {opening}{rule}{}", " }".repeat(titles.len()))
}

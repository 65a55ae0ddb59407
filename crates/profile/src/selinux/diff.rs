//! How two modules differ.
//!
//! Each module becomes a set of lines, such as `allow process var_log_t file read` or `macro m: type data`. Two
//! statements give the same line only if they surely mean the same.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    cil::{self, Node},
    grammar::{self, Slot, Space},
    raw,
    scope::{self, Scope, Use},
};

/// The longest text that is repeated before each member of a list or a body. Past it they stay on one line, so that the
/// output cannot grow with the square of the input.
const MAX_REPEATED: usize = 256;
/// Of two such statements about one user, the later wins.
const ORDERED: [&str; 3] = ["userlevel", "userprefix", "userrange"];

/// What changes between two rendered modules, a line each.
pub fn diff(old: &str, new: &str) -> Vec<String> {
    if old == new {
        return Vec::new();
    }
    let (old, new) = match (lines_of(old), lines_of(new)) {
        (Ok(old), Ok(new)) => (old, new),
        (Err(fault), _) | (_, Err(fault)) => {
            return vec![format!("the texts differ, and one is not CIL: {fault}")];
        }
    };
    let removed = old.difference(&new).map(|line| format!("- {line}"));
    let added = new.difference(&old).map(|line| format!("+ {line}"));
    removed.chain(added).collect()
}

fn lines_of(text: &str) -> Result<BTreeSet<String>, cil::Fault> {
    let outermost = cil::parse(text)?;
    let (name, statements, others) = match outermost.split_first() {
        Some((block, others)) if block.keyword() == "block" => (
            block.word_at(1).unwrap_or_default(),
            block.items_from(2),
            others,
        ),
        _ => ("", &[][..], &outermost[..]),
    };
    let alias = raw::alias_block(name);
    let (aliases, others): (Vec<_>, Vec<_>) = others
        .iter()
        .partition(|other| text[other.span.clone()] == alias);
    let mut lists = statements.iter().flat_map(Node::descendants);
    let mut lines = Lines {
        scope: Scope::of(name, statements.iter()),
        alias: aliases.first().map(|_| format!("{name}_")),
        order_matters: lists.any(|list| ORDERED.contains(&list.keyword())),
        counts: BTreeMap::new(),
        found: BTreeSet::new(),
    };
    lines.add_body(statements, Place::BLOCK);
    for other in others {
        let whole = lines.print(other, Use::Unknown, Place::BLOCK);
        lines.add_counted(format!("outside the block: {whole}"));
    }
    Ok(lines.found)
}

/// Where a statement is.
#[derive(Clone, Copy)]
struct Place<'p> {
    /// What holds it, as in `macro m: `.
    prefix: &'p str,
    /// Whether a parameter or a declaration nearby could hide a name of the block.
    may_hide: bool,
}

impl Place<'_> {
    const BLOCK: Self = Self {
        prefix: "",
        may_hide: false,
    };
}

struct Lines<'t, 'a> {
    scope: Scope<'t, 'a>,
    /// The block that holds another name for the type `process`.
    alias: Option<String>,
    order_matters: bool,
    /// How often each text has been counted.
    counts: BTreeMap<String, usize>,
    found: BTreeSet<String>,
}

impl<'a> Lines<'_, 'a> {
    /// Nothing for the first time that a text is counted, and then ` #2` and so on.
    fn count(&mut self, text: &str) -> String {
        let count = self.counts.entry(text.into()).or_default();
        *count += 1;
        if *count == 1 {
            String::new()
        } else {
            format!(" #{count}")
        }
    }

    /// Adds a line that does not mean the same twice as once, and gives it.
    fn add_counted(&mut self, line: String) -> String {
        let number = self.count(&line);
        let line = line + &number;
        self.found.insert(line.clone());
        line
    }

    fn add_body(&mut self, statements: &[Node<'a>], place: Place) {
        for statement in statements {
            if let Some(arguments) = grammar::arguments(statement) {
                let slots: Vec<Slot> = arguments.iter().map(|(_, slot)| *slot).collect();
                self.add_simple(statement, &slots, place);
            } else if !self.add_nested(statement, place) {
                // Its place among its like counts, since nothing is known of it.
                let whole = self.print(statement, Use::Unknown, place);
                let number = self.count(place.prefix);
                self.found
                    .insert(format!("{}{whole}{number}", place.prefix));
            }
        }
    }

    /// Adds a statement that holds others, and says whether it is one.
    fn add_nested(&mut self, statement: &Node<'a>, place: Place) -> bool {
        let keyword = statement.keyword();
        let Some(first) = statement.items().get(1) else {
            return false;
        };
        let first = self.print(first, Use::Name(Space::Other), place);
        let title = format!("{}{keyword} {first}", place.prefix);
        if title.len() > MAX_REPEATED {
            return false;
        }
        let is_branch = |branch: &Node| matches!(branch.keyword(), "true" | "false");
        match (keyword, statement.items_from(2)) {
            ("macro", [parameters, body @ ..]) => {
                let parameters = self.print(parameters, Use::Text, place);
                let title = self.add_counted(title);
                self.found.insert(format!("{title} takes {parameters}"));
                self.add_inside(&title, body, true);
            }
            // An optional block stands or falls as a whole, so two with one name are kept apart.
            ("optional", body) => {
                let title = self.add_counted(title);
                self.add_inside(&title, body, place.may_hide);
            }
            ("booleanif" | "tunableif", branches) if branches.iter().all(is_branch) => {
                for branch in branches {
                    let title = format!("{title} {}", branch.keyword());
                    self.add_inside(&title, branch.items_from(1), place.may_hide);
                }
                self.found.insert(title);
            }
            _ => return false,
        }
        true
    }

    fn add_inside(&mut self, title: &str, body: &[Node<'a>], may_hide: bool) {
        let prefix = &format!("{title}: ");
        self.add_body(body, Place { prefix, may_hide });
    }

    fn add_simple(&mut self, statement: &Node<'a>, slots: &[Slot], place: Place) {
        let keyword = statement.keyword();
        let uses = self.scope.uses(statement);
        let printed = uses
            .iter()
            .map(|(node, used)| self.print(node, *used, place));
        let mut words: Vec<String> = printed.collect();
        if let [source, target, _] = &mut words[..]
            && target == "self"
            && slots[1] == Slot::Name(Space::Type)
            && !place.may_hide
            && self.scope.is_type(source)
        {
            target.clone_from(source);
        }
        let start = format!("{}{keyword}", place.prefix);

        if let Some((last, _)) = uses.last()
            && let Some(members) = self.members(keyword, slots, last, place)
            && let Some((_, before)) = words.split_last()
        {
            let start = format!("{start} {}", before.join(" "));
            if start.len() <= MAX_REPEATED {
                let lines = members.iter().map(|member| format!("{start} {member}"));
                return self.found.extend(lines);
            }
        }
        let mut line = match &words[..] {
            [called, passed @ ..] if slots.contains(&Slot::Arguments) => {
                format!("{start} {called} ({})", passed.join(" "))
            }
            _ => format!("{start} {}", words.join(" ")),
        };
        if self.order_matters && (keyword == "call" || ORDERED.contains(&keyword)) {
            line += &self.count(place.prefix);
        }
        // A name that is declared twice, by a second call too, keeps the module from loading.
        if keyword == "call" || scope::declaration(statement).is_some() {
            self.add_counted(line);
        } else {
            self.found.insert(line);
        }
    }

    /// What the last argument stands for, if the statement means the same as one for each of those.
    fn members(
        &self,
        keyword: &str,
        slots: &[Slot],
        last: &Node<'a>,
        place: Place,
    ) -> Option<Vec<String>> {
        if keyword == "typeattributeset" && grammar::is_plain_list(last) {
            let print = |item| self.print(item, Use::Name(Space::Type), place);
            return Some(last.items().iter().map(print).collect());
        }
        let (Some(Slot::Permissions), [class, permissions]) = (slots.last(), last.items()) else {
            return None;
        };
        let print = |node: &Node<'a>| self.print(node, Use::Name(Space::Other), place);
        let name = print(class);
        if class.is_list() || !permissions.is_list() || name.len() > MAX_REPEATED {
            return None;
        }
        if !grammar::is_plain_list(permissions) {
            return Some(vec![format!("{name} {}", expression(permissions, &print))]);
        }
        let with_class = |member| format!("{name} {}", print(member));
        Some(permissions.items().iter().map(with_class).collect())
    }

    /// A node on one line, with one spelling for each name of the block.
    fn print(&self, node: &Node<'a>, used: Use, place: Place) -> String {
        if let Some(word) = node.word() {
            return quoted(self.spelling(word, used, place));
        }
        let print = |item: &Node<'a>| self.print(item, used, place);
        if used == Use::Name(Space::Type) {
            return expression(node, &print);
        }
        let items: Vec<String> = node.items().iter().map(print).collect();
        format!("({})", items.join(" "))
    }

    fn spelling(&self, word: &str, used: Use, place: Place) -> String {
        let is_alias = |alias: &str| scope::split(word) == Some((alias, "process"));
        let member = if self.alias.as_deref().is_some_and(is_alias) {
            Some("process")
        } else {
            self.scope.member(word)
        };
        match (member, used) {
            (None, _) | (_, Use::Text) => word.into(),
            (Some(member), Use::Name(space))
                if !place.may_hide && self.scope.declares(space, member) =>
            {
                member.into()
            }
            (Some(member), Use::Name(_)) => format!("@self.{member}"),
            // As text it would change with the block's name, and as a name it would not.
            (Some(_), Use::Unknown) => format!("{word}@self"),
        }
    }
}

/// An expression of a set on one line, with its plain lists in order. `print` gives each word.
fn expression<'a>(node: &Node<'a>, print: &dyn Fn(&Node<'a>) -> String) -> String {
    if !node.is_list() {
        return print(node);
    }
    let items = node.items().iter();
    let mut items: Vec<String> = items.map(|item| expression(item, print)).collect();
    if grammar::is_plain_list(node) {
        items.sort();
    }
    format!("({})", items.join(" "))
}

fn quoted(word: String) -> String {
    if word.is_empty() || word.contains(cil::ends_a_word) {
        format!("\"{word}\"")
    } else {
        word
    }
}

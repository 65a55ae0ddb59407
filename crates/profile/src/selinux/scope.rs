//! What a block declares, and which words of its statements are names.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    BASE, TEMPLATES,
    cil::Node,
    grammar::{self, Slot, Space},
};

/// What the words of an argument are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Name(Space),
    Text,
    /// It is passed to a macro of another module, or is in a statement of no known form.
    Unknown,
}

/// The names of one block.
pub(crate) struct Scope<'t, 'a> {
    /// The block's own name.
    pub name: &'a str,
    /// The keyword that declares each name in the block itself.
    declared: BTreeMap<(Space, &'a str), &'a str>,
    /// Those names, and the ones that a macro declares if it is called.
    possible: BTreeSet<&'a str>,
    macros: BTreeMap<&'a str, &'t Node<'a>>,
    /// Whether a template or a macro that is not known here may declare more.
    pub is_open: bool,
}

impl<'t, 'a> Scope<'t, 'a> {
    pub fn of(name: &'a str, statements: impl Iterator<Item = &'t Node<'a>> + Clone) -> Self {
        let mut scope = Self {
            name,
            declared: BTreeMap::new(),
            possible: BTreeSet::new(),
            macros: BTreeMap::new(),
            is_open: false,
        };
        for statement in statements.clone() {
            scope.declare(statement);
        }
        for list in statements.flat_map(Node::descendants) {
            scope.possible.extend(grammar::declared(list));
            let first = list.word_at(1).unwrap_or_default();
            scope.is_open |= match list.keyword() {
                "blockinherit" => !TEMPLATES.contains(&first),
                "call" => scope.parameters(first).is_none(),
                grammar::SOURCE_MARK => true,
                _ => false,
            };
        }
        scope
    }

    fn declare(&mut self, statement: &'t Node<'a>) {
        let Some((keyword, name)) = declaration(statement) else {
            return;
        };
        self.declared.insert((Space::of(keyword), name), keyword);
        self.possible.insert(name);
        if keyword == "macro" {
            self.macros.insert(name, statement);
        }
    }

    /// What follows this block's name in a word such as `shop.data` or `.shop.data`.
    pub fn member<'w>(&self, word: &'w str) -> Option<&'w str> {
        let (block, member) = split(word)?;
        // A macro with the block's name hides the block from any word that does not start at the root.
        let is_hidden = !word.starts_with('.') && self.macros.contains_key(block);
        (block == self.name && !is_hidden).then_some(member)
    }

    /// Whether the bare name, outside macros, surely means the block's own.
    pub fn declares(&self, space: Space, name: &str) -> bool {
        space != Space::Other && self.declared.contains_key(&(space, name))
    }

    /// Whether the block declares this as one type, and not as a set of them.
    pub fn is_type(&self, name: &str) -> bool {
        self.declared.get(&(Space::Type, name)) == Some(&"type")
    }

    pub fn may_declare(&self, name: &str) -> bool {
        self.possible.contains(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.possible.iter().copied()
    }

    /// The parameters of the macro that a call names, if that is in this block.
    pub fn parameters(&self, called: &str) -> Option<&'t [Node<'a>]> {
        let definition = self.macros.get(self.member(called).unwrap_or(called))?;
        definition.items().get(2).map(Node::items)
    }

    /// The arguments of a statement that holds no others. Those that a call passes come one by one.
    pub fn uses<'s>(&self, statement: &'s Node<'a>) -> Vec<(&'s Node<'a>, Use)> {
        let Some(arguments) = grammar::arguments(statement) else {
            let given = statement.items_from(1).iter();
            return given.map(|node| (node, Use::Unknown)).collect();
        };
        let mut uses = Vec::new();
        for (node, slot) in arguments {
            match slot {
                Slot::Name(space) => uses.push((node, Use::Name(space))),
                Slot::Types => uses.push((node, Use::Name(Space::Type))),
                Slot::Permissions if !node.is_list() => {
                    uses.push((node, Use::Name(Space::Permissions)));
                }
                Slot::Permissions | Slot::Value => uses.push((node, Use::Name(Space::Other))),
                Slot::New | Slot::Truth | Slot::Text => uses.push((node, Use::Text)),
                Slot::Arguments => {
                    let called = statement.word_at(1).unwrap_or_default();
                    let parameters = self.parameters(called).unwrap_or_default();
                    for (index, argument) in node.items().iter().enumerate() {
                        uses.push((argument, use_of(parameters.get(index), argument)));
                    }
                }
            }
        }
        uses
    }
}

fn use_of(parameter: Option<&Node>, argument: &Node) -> Use {
    match parameter.map(Node::keyword) {
        None => Use::Unknown,
        Some("name" | "string") => Use::Text,
        Some(_) if argument.is_list() => Use::Name(Space::Other),
        Some(kind) => Use::Name(Space::of(kind)),
    }
}

/// The keyword and the name of what a statement declares. Inheriting `container` declares the type `process`.
pub(super) fn declaration<'a>(statement: &Node<'a>) -> Option<(&'a str, &'a str)> {
    let first = statement.word_at(1)?.trim_start_matches('.');
    if statement.keyword() == "blockinherit" && first == BASE {
        return Some(("type", "process"));
    }
    Some((statement.keyword(), grammar::declared(statement)?))
}

/// The block that a word such as `shop.data` reaches into, and the rest. CIL passes over extra dots.
pub(crate) fn split(word: &str) -> Option<(&str, &str)> {
    let (block, member) = word.trim_matches('.').split_once('.')?;
    Some((block, member.trim_start_matches('.')))
}

//! The statements that a profile can hold, and what each of their arguments is.

use std::{collections::BTreeMap, sync::LazyLock};

use super::cil::Node;

/// libsepol's wrapper for statements that came from another file. Its body starts after three words.
pub(super) const SOURCE_MARK: &str = "<src_info>";

/// The forms of each keyword, as in `SOURCE TARGET PERMISSIONS`. Statements that hold others are not among them.
static FORMS: LazyLock<BTreeMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let mut forms: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let lines = include_str!("statements.txt").lines();
    for (keyword, form) in lines.filter_map(|line| line.split_once(' ')) {
        forms.entry(keyword).or_default().push(form);
    }
    forms
});

/// The kinds of name that are told apart. A type and a macro may have the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Space {
    Type,
    Macro,
    Permissions,
    Other,
}

impl Space {
    /// That of the names which this statement, or this kind of parameter, declares.
    pub fn of(keyword: &str) -> Self {
        match keyword {
            "type" | "typealias" | "typeattribute" => Self::Type,
            "macro" => Self::Macro,
            "classpermission" => Self::Permissions,
            _ => Self::Other,
        }
    }
}

/// What an argument is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    /// The name that the statement declares.
    New,
    /// One name.
    Name(Space),
    /// A type, or an expression of types.
    Types,
    /// A named set, or a class with an expression of permissions.
    Permissions,
    /// `true` or `false`.
    Truth,
    /// A word that names nothing in the policy, such as a file's name.
    Text,
    /// The list that a call passes.
    Arguments,
    /// A name or a list, of a form that is not looked into.
    Value,
}

impl Slot {
    fn named(word: &str) -> Self {
        match word {
            "NEW" => Self::New,
            "SOURCE" | "TARGET" | "TYPE" => Self::Name(Space::Type),
            "MACRO" => Self::Name(Space::Macro),
            "SET" => Self::Name(Space::Permissions),
            "TYPES" => Self::Types,
            "PERMISSIONS" => Self::Permissions,
            "TRUTH" => Self::Truth,
            "TEXT" => Self::Text,
            "ARGUMENTS" => Self::Arguments,
            "VALUE" => Self::Value,
            _ => Self::Name(Space::Other),
        }
    }

    fn takes(self, argument: &Node) -> bool {
        match self {
            Self::New | Self::Name(_) | Self::Text => !argument.is_list(),
            Self::Truth => matches!(argument.word(), Some("true" | "false")),
            Self::Arguments => argument.is_list(),
            Self::Types | Self::Permissions | Self::Value => true,
        }
    }
}

pub(super) fn keywords<'a>() -> impl Iterator<Item = &'a str> {
    FORMS.keys().copied().chain(["macro"])
}

pub(super) fn forms(keyword: &str) -> &'static [&'static str] {
    FORMS.get(keyword).map_or(&[], Vec::as_slice)
}

/// Each argument with what it is, if the statement has one of its keyword's forms.
pub(super) fn arguments<'t, 'a>(statement: &'t Node<'a>) -> Option<Vec<(&'t Node<'a>, Slot)>> {
    let given = statement.items_from(1);
    let mut forms = forms(statement.keyword()).iter();
    let form = forms.find(|form| form.split(' ').count() == given.len())?;
    let arguments: Vec<_> = given.iter().zip(form.split(' ').map(Slot::named)).collect();
    let fits = arguments.iter().all(|(node, slot)| slot.takes(node));
    fits.then_some(arguments)
}

/// The name that a statement declares.
pub(super) fn declared<'a>(statement: &Node<'a>) -> Option<&'a str> {
    let keyword = statement.keyword();
    let declares = keyword == "macro" || forms(keyword).iter().any(|form| form.starts_with("NEW"));
    statement.word_at(1).filter(|_| declares)
}

/// The statements inside a macro or a source mark.
pub(crate) fn body<'t, 'a>(statement: &'t Node<'a>) -> Option<&'t [Node<'a>]> {
    match statement.keyword() {
        "macro" => Some(statement.items_from(3)),
        SOURCE_MARK => Some(statement.items_from(4)),
        _ => None,
    }
}

/// How many operands a word takes, if it is an operator of sets.
pub(super) fn operands(word: &str) -> Option<usize> {
    match word {
        "all" => Some(0),
        "not" => Some(1),
        "and" | "or" | "xor" | "range" => Some(2),
        _ => None,
    }
}

/// Whether this is a list of names with no operator and no list in it. It stands for each of them.
pub(super) fn is_plain_list(node: &Node) -> bool {
    let is_name = |item: &Node| item.word().is_some_and(|word| operands(word).is_none());
    !node.items().is_empty() && node.items().iter().all(is_name)
}

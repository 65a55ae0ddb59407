//! What keeps a module from compiling, as far as that does not depend on the node's policy.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::selinux::{ParentKind, SelinuxProfileSpec};

use super::{
    TEMPLATES,
    cil::{self, Node},
    classes,
    grammar::{self, Slot, Space},
    scope::{self, Scope, Use},
};
use crate::{Spec, meaning::Advice, message::Quoted};

const NOT_LOADABLE: &str = "not-loadable";
const UNKNOWN_NAME: &str = "unknown-name";
/// For each rule. A suggestion looks at every name, so their number is bounded.
const MAX_FINDINGS: usize = 50;
/// The most edits between a word and a suggestion for it.
const MAX_DISTANCE: usize = 2;
const PARAMETER_KINDS: &str = "bool boolean category categoryset class classmap classpermission ipaddr level levelrange \
    name role sensitivity string type user";

/// What keeps a node from loading a profile, or may. `content` is its rendering.
pub fn advice(content: &str, own: &Spec) -> Vec<Advice> {
    let outermost = cil::parse(content).unwrap_or_default();
    let Some(block) = outermost.first() else {
        return Vec::new();
    };
    let statements = block.items_from(2);
    let mut check = Check {
        scope: Scope::of(block.word_at(1).unwrap_or_default(), statements.iter()),
        counts: BTreeMap::new(),
        found: Vec::new(),
    };
    if let Spec::Selinux(spec) = own {
        check.spec(spec);
    } else {
        // Raw text keeps its lines in the rendering.
        check.body(statements, None);
    }
    check.found
}

fn closest<'k>(word: &str, known: impl Iterator<Item = &'k str>) -> Option<(usize, &'k str)> {
    // The distance takes the product of the two lengths to find.
    if word.len() > 64 {
        return None;
    }
    let word = word.to_ascii_lowercase();
    known
        .filter(|known| known.len().abs_diff(word.len()) <= MAX_DISTANCE)
        .map(|known| (strsim::osa_distance(&word, known), known))
        .min()
        .filter(|(distance, _)| *distance <= MAX_DISTANCE.min(word.len() / 3))
}

/// A suggestion, or else the other fix.
fn fix<'k>(word: &str, known: impl Iterator<Item = &'k str>, otherwise: &str) -> String {
    match closest(word, known) {
        Some((_, known)) => format!("did you mean {}?", Quoted(known)),
        None => otherwise.into(),
    }
}

fn field_of(node: &Node) -> String {
    format!("spec.policy, line {}", node.line)
}

/// Whether CIL lets a statement declare this name. Each kind of name has more words that it reserves.
fn is_new_name(name: &str, space: Space) -> bool {
    let is_reserved = matches!(name, "all" | "and" | "not" | "or" | "self" | "xor");
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
        && !(is_reserved && space == Space::Type)
}

/// The names of the parameters of the macro that a statement is in, if it is in one.
type InMacro<'m, 'a> = Option<&'m BTreeSet<&'a str>>;

struct Check<'t, 'a> {
    scope: Scope<'t, 'a>,
    counts: BTreeMap<&'static str, usize>,
    found: Vec<Advice>,
}

impl<'a> Check<'_, 'a> {
    /// Calls `text` only if it will be shown.
    fn add(&mut self, rule: &'static str, field: &str, text: impl FnOnce(&Scope) -> String) {
        let count = self.counts.entry(rule).or_default();
        *count += 1;
        if *count <= MAX_FINDINGS {
            self.found.push(Advice {
                rule,
                is_error: rule == NOT_LOADABLE,
                message: format!("{field}: {}", text(&self.scope)),
            });
        }
    }

    fn refuse(&mut self, node: &Node, text: &str) {
        self.add(NOT_LOADABLE, &field_of(node), |_| text.into());
    }

    fn spec(&mut self, spec: &SelinuxProfileSpec) {
        for (index, parent) in spec.inherit.iter().enumerate() {
            if parent.kind == ParentKind::System {
                self.template(&format!("spec.inherit[{index}]"), &parent.name);
            }
        }
        for (type_, by_class) in &spec.allow {
            // An empty list gives no rule.
            let mut rules = by_class
                .iter()
                .filter(|(_, list)| !list.is_empty())
                .peekable();
            if rules.peek().is_some() {
                self.reference(&format!("spec.allow.{type_}"), type_);
            }
            for (class, permissions) in rules {
                let field = format!("spec.allow.{type_}.{class}");
                self.class(&field, class);
                for permission in permissions {
                    self.permission(&field, class, permission);
                }
            }
        }
    }

    fn template(&mut self, field: &str, name: &str) {
        if TEMPLATES.contains(&name) {
            return;
        }
        // A cluster may have templates of its own, so only a slip of one letter is taken for an error.
        let is_slip = matches!(closest(name, TEMPLATES.into_iter()), Some((0 | 1, _)));
        let rule = if is_slip { NOT_LOADABLE } else { UNKNOWN_NAME };
        self.add(rule, field, |_| {
            let fix = fix(name, TEMPLATES.into_iter(), "load it on every node first");
            format!(
                "neither Berth nor udica has a template {}; {fix}",
                Quoted(name)
            )
        });
    }

    fn class(&mut self, field: &str, class: &str) {
        if classes::permissions(class).is_none() && !classes::is_of_a_program(class) {
            self.add(UNKNOWN_NAME, field, |_| {
                let fix = fix(class, classes::all(), "check it with seinfo -c");
                let class = Quoted(class);
                format!("the kernel has no class {class}, and a policy without it refuses the module; {fix}")
            });
        }
    }

    fn permission(&mut self, field: &str, class: &str, permission: &str) {
        if let Some(known) = classes::permissions(class)
            && !known.contains(permission)
        {
            self.add(UNKNOWN_NAME, field, |_| {
                let fix = fix(permission, known.iter().copied(), "remove it");
                let permission = Quoted(permission);
                format!(
                    "the kernel's class {class} has no permission {permission}, and a policy without it refuses the \
                     module; {fix}"
                )
            });
        }
    }

    /// Checks a word that may reach into the profile's own block.
    fn reference(&mut self, field: &str, word: &str) {
        let Some(member) = self.scope.member(word) else {
            return;
        };
        if self.scope.is_open || self.scope.may_declare(member) {
            return;
        }
        if member == "socket" {
            let text = "only udica's template container declares the type socket; install udica on every node";
            return self.add(UNKNOWN_NAME, field, |_| text.into());
        }
        self.add(NOT_LOADABLE, field, |scope| {
            let fix = fix(member, scope.names(), "declare it, or name another");
            format!("the profile's block declares no {}; {fix}", Quoted(member))
        });
    }

    fn body(&mut self, statements: &[Node<'a>], in_macro: InMacro<'_, 'a>) {
        let mut declared = BTreeMap::new();
        for statement in statements {
            self.statement(statement, in_macro);
            let Some((keyword, name)) = scope::declaration(statement) else {
                continue;
            };
            let space = Space::of(keyword);
            if !is_new_name(name, space) {
                let text = format!(
                    "{} cannot be declared; use letters, digits, _ and -, start with a letter, and take no word of CIL",
                    Quoted(name)
                );
                self.refuse(statement, &text);
            }
            let kind = if space == Space::Other { keyword } else { "" };
            if let Some(line) = declared.insert((space, kind, name), statement.line) {
                let text = format!(
                    "{} is declared on line {line} too; remove one",
                    Quoted(name)
                );
                self.refuse(statement, &text);
            }
        }
    }

    fn statement(&mut self, statement: &Node<'a>, in_macro: InMacro<'_, 'a>) {
        let keyword = statement.keyword();
        if in_macro.is_some() && matches!(keyword, "macro" | "blockinherit") {
            let text = format!("a macro cannot hold {keyword}; move it out");
            return self.refuse(statement, &text);
        }
        if keyword == "macro" {
            return self.macro_(statement);
        }
        if keyword == grammar::SOURCE_MARK {
            return;
        }
        let Some(arguments) = grammar::arguments(statement) else {
            return self.add(NOT_LOADABLE, &field_of(statement), |_| wrong_form(keyword));
        };
        for (argument, slot) in arguments {
            match slot {
                Slot::Permissions if argument.is_list() => self.permissions(argument, in_macro),
                Slot::Types => self.expression(argument),
                _ => {}
            }
        }
        // The names in a macro are looked up only if it is called.
        if in_macro.is_none() {
            self.names(statement);
        }
    }

    fn names(&mut self, statement: &Node<'a>) {
        let first = statement.word_at(1).unwrap_or_default();
        if statement.keyword() == "blockinherit" {
            return self.template(&field_of(statement), first);
        }
        let uses = self.scope.uses(statement);
        if statement.keyword() == "call"
            && let Some(parameters) = self.scope.parameters(first)
            && parameters.len() != uses.len() - 1
        {
            let (takes, gets) = (parameters.len(), uses.len() - 1);
            let name = Quoted(first);
            let text = format!(
                "the macro {name} has {takes} parameters and gets {gets}; pass one for each"
            );
            self.refuse(statement, &text);
        }
        for (argument, _) in uses.iter().filter(|(_, used)| matches!(used, Use::Name(_))) {
            for node in argument.descendants() {
                if let Some(word) = node.word().filter(|word| word.contains('.')) {
                    self.reference(&field_of(node), word);
                }
            }
        }
    }

    fn macro_(&mut self, definition: &Node<'a>) {
        let form = "write this as (macro NAME ((KIND NAME) ...) STATEMENT ...)";
        let (Some(_), Some(parameters)) = (definition.word_at(1), definition.items().get(2)) else {
            return self.refuse(definition, form);
        };
        let is_pair = |one: &Node| one.items().len() == 2 && one.word_at(1).is_some();
        if !parameters.is_list() || !parameters.items().iter().all(is_pair) {
            return self.refuse(parameters, form);
        }
        let mut names = BTreeSet::new();
        for parameter in parameters.items() {
            names.extend(parameter.word_at(1));
            let (kind, kinds) = (parameter.keyword(), PARAMETER_KINDS.split(' '));
            if kinds.clone().all(|known| known != kind) {
                self.add(NOT_LOADABLE, &field_of(parameter), |_| {
                    let fix = fix(kind, kinds, "use one such as type, class or name");
                    format!("{} is no kind of parameter; {fix}", Quoted(kind))
                });
            }
        }
        self.body(definition.items_from(3), Some(&names));
    }

    fn permissions(&mut self, argument: &Node, in_macro: InMacro<'_, 'a>) {
        let form = "write the permissions as (CLASS (PERMISSION ...))";
        let (Some(class), [_, permissions]) = (argument.word_at(0), argument.items()) else {
            return self.refuse(argument, form);
        };
        if !permissions.is_list() {
            return self.refuse(argument, form);
        }
        self.expression(permissions);
        if in_macro.is_some_and(|parameters| parameters.contains(class)) {
            return;
        }
        let class = class.trim_start_matches('.');
        self.class(&field_of(argument), class);
        for node in permissions.descendants() {
            if let Some(word) = node.word().filter(|word| grammar::operands(word).is_none()) {
                self.permission(&field_of(node), class, word);
            }
        }
    }

    fn expression(&mut self, expression: &Node) {
        for list in expression.descendants().filter(|node| node.is_list()) {
            let (operator, rest) = (list.keyword(), list.items_from(1));
            let mut later_words = rest.iter().filter_map(Node::word);
            if list.items().is_empty() {
                self.refuse(list, "this list is empty; fill it, or remove the statement");
            } else if let Some(word) = later_words.find(|word| grammar::operands(word).is_some()) {
                let text = format!("{word} is an operator; put it first in a list of its own");
                self.refuse(list, &text);
            } else if let Some(wanted) = grammar::operands(operator)
                && wanted != rest.len()
            {
                let gets = rest.len();
                let text = format!(
                    "{operator} has {gets} operands and takes {wanted}; put each operand in ( )"
                );
                self.refuse(list, &text);
            }
        }
    }
}

fn wrong_form(keyword: &str) -> String {
    let forms = grammar::forms(keyword);
    if keyword.is_empty() {
        "a statement is a list that starts with its keyword; check the parentheses".into()
    } else if forms.is_empty() {
        let fix = fix(
            keyword,
            grammar::keywords(),
            "check the word and the parentheses",
        );
        format!("CIL has no statement {}; {fix}", Quoted(keyword))
    } else {
        let forms = forms.iter().map(|form| format!("({keyword} {form})"));
        let forms = forms.collect::<Vec<_>>().join(" or ");
        let forms = forms.replace("NEW", "NAME").replace("TRUTH", "true|false");
        format!("the arguments of {keyword} are wrong; write it as {forms}")
    }
}

//! Variables that are used and not defined, or defined wrongly.

use std::collections::{BTreeMap, BTreeSet};

use super::{Fault, certain};
use crate::{
    apparmor::{
        pattern,
        rule::is_among,
        stock,
        tree::{Kind, Statement},
        vocabulary::nearest_or,
        words::Word,
    },
    message::Quoted,
};

/// What the preamble defines.
#[derive(Default)]
struct Defined<'a> {
    values: BTreeMap<&'a str, Vec<Word<'a>>>,
    has_stock: bool,
    /// Whether it includes a file of which only the node knows what it defines.
    has_unknown: bool,
}

impl Defined<'_> {
    fn may_have(&self, name: &str) -> bool {
        self.has_unknown
            || self.values.contains_key(name)
            || is_among(name, stock::BUILT_IN)
            || (self.has_stock && stock::is_variable(name))
    }

    fn undefined(&self, word: &Word, name: &str) -> Fault {
        let fix = if stock::is_variable(name) {
            "add include <tunables/global> before the profile".into()
        } else {
            let lists = self.values.keys().copied().chain([stock::VARIABLES]);
            nearest_or(
                name,
                lists,
                "define it before the profile in spec.policy, or write out its value",
            )
        };
        Fault {
            line: word.line,
            // A site may have added variables of its own to the stock files.
            is_sure: !self.has_stock || fix.starts_with("did you mean"),
            message: format!("the variable {} is not defined; {fix}", Quoted(name)),
        }
    }
}

pub(super) fn faults<'a>(top: &'a [Statement<'a>]) -> impl Iterator<Item = Fault> {
    let (mut defined, mut faults) = (Defined::default(), Vec::new());
    for statement in top {
        if let Some(file) = statement.included() {
            defined.has_stock = true;
            defined.has_unknown |= !stock::is_tunable(file);
        }
        faults.extend(define(statement, &mut defined));
    }
    let mut used: Vec<Word> = Vec::new();
    for statement in certain(top) {
        if statement.kind == Kind::Rule && !is_among(statement.keyword(), "alias abi") {
            // Not every version expands the target of a transition.
            used.extend(statement.words.iter().take_while(|word| word.text != "->"));
        }
        if statement.included() == Some("<abstractions/base>") && !defined.may_have("PROC") {
            faults.push(Fault { is_sure: true,
                line: statement.line,
                message: "abstractions/base uses variables that are not defined; add include <tunables/global> before the profile".into(),
            });
        }
    }
    // A variable's own values are looked at only if it is used.
    used.reverse();
    let (mut seen, mut undefined) = (BTreeSet::new(), Vec::new());
    while let Some(word) = used.pop() {
        for name in pattern::variables(word.text).filter(|name| seen.insert(*name)) {
            used.extend(defined.values.get(name).into_iter().flatten());
            if !defined.may_have(name) {
                undefined.push((word, name));
            }
        }
    }
    let undefined = undefined.into_iter();
    faults
        .into_iter()
        .chain(undefined.map(move |(word, name)| defined.undefined(&word, name)))
}

fn define<'a>(statement: &Statement<'a>, defined: &mut Defined<'a>) -> Option<Fault> {
    let name = statement.variable()?;
    let [variable, sign, values @ ..] = &statement.words[..] else {
        return None;
    };
    let values = values.iter().take_while(|word| !word.text.starts_with('#'));
    let problem = if sign.text == "=" && defined.values.contains_key(name) {
        Some("is set a second time; add values with +=")
    } else if sign.text == "+=" && !defined.may_have(name) {
        Some("is added to before it is set; write =")
    } else if values.clone().any(|word| word.text == ",") {
        Some("has a comma after a value; separate values by spaces, and end the line without one")
    } else if statement.words.len() == 2 {
        Some("has no value; write \"\" for an empty one")
    } else {
        None
    };
    defined.values.entry(name).or_default().extend(values);
    problem.map(|problem| Fault::at(variable, format!("the variable {} {problem}", Quoted(name))))
}

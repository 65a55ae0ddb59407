//! What every version of `apparmor_parser` up to 4.1 refuses. Where one might take it, nothing is said.

mod rules;
mod transitions;
mod variables;

use std::collections::BTreeSet;

use super::{
    rule::{QUALIFIERS, Rule, is_among},
    tree::{self, Header, Kind, Statement},
    vocabulary::{FLAGS, MODES, nearest_or},
    words::Word,
};
use crate::message::Quoted;

/// Finding the nearest word takes time, and nobody reads more.
const MAX_FAULTS: usize = 20;

pub(super) struct Fault {
    pub line: usize,
    /// The fault and the fix.
    pub message: String,
    /// Whether no node could load it, whatever its own files add.
    pub is_sure: bool,
}

impl Fault {
    fn at(word: &Word, message: String) -> Self {
        Self {
            line: word.line,
            is_sure: true,
            message,
        }
    }

    fn missing_comma(last: &Word) -> Self {
        let message = format!("a comma is missing after {}; add it", Quoted(last.text));
        Self::at(last, message)
    }

    /// `what` is such as "a capability".
    fn unknown(word: &Word, what: &str, lists: &[&str], fix: &str) -> Self {
        let fix = nearest_or(word.bare(), lists.iter().copied(), fix);
        Self::at(
            word,
            format!("{} is not {what}; {fix}", Quoted(word.bare())),
        )
    }
}

/// The first faults, by line.
pub(super) fn find(top: &[Statement]) -> Vec<Fault> {
    let misplaced = top.iter().filter_map(|one| check_top(one).err());
    let own = tree::all(top).filter_map(|one| check(one).err());
    let blocks = tree::all(top).filter_map(|block| check_body(block).err());
    let conflicts = certain(top).filter_map(transitions::conflict);
    let all = own.chain(misplaced).chain(blocks).chain(conflicts);
    let mut faults: Vec<Fault> = all.take(MAX_FAULTS).collect();
    faults.extend(variables::faults(top).take(MAX_FAULTS - faults.len()));
    faults.sort_by_key(|fault| fault.line);
    faults.dedup_by_key(|fault| fault.line);
    faults
}

/// The statements that are surely compiled. The parser may drop what is in a block.
fn certain<'a>(top: &'a [Statement<'a>]) -> impl Iterator<Item = &'a Statement<'a>> {
    let mut ahead: Vec<&Statement> = top.iter().rev().collect();
    std::iter::from_fn(move || {
        let statement = ahead.pop()?;
        if statement.kind == Kind::Profile {
            ahead.extend(statement.body.iter().rev());
        }
        Some(statement)
    })
}

fn check_top(statement: &Statement) -> Result<(), Fault> {
    match statement.words.first() {
        Some(first) if statement.kind == Kind::Rule && !is_among(first.text, "abi alias") => {
            let message = "this rule is outside any profile; move it between the braces";
            Err(Fault::at(first, message.into()))
        }
        _ => Ok(()),
    }
}

fn check<'a>(statement: &'a Statement<'a>) -> Result<(), Fault> {
    let (Some(first), Some(last)) = (statement.words.first(), statement.words.last()) else {
        return Ok(());
    };
    let rule = Rule::of_words(&statement.words);
    match statement.kind {
        Kind::Rule => rules::check(&rule, &statement.words),
        Kind::Profile => statement
            .header()
            .map_or(Ok(()), |header| check_header(&header)),
        // Qualifiers alone may belong to the first rule of an include.
        Kind::Unfinished | Kind::Block if rule.keyword.is_empty() => Ok(()),
        Kind::Unfinished => {
            rules::check(&rule, &statement.words)?;
            Err(Fault::missing_comma(last))
        }
        Kind::Block if is_among(first.text, "if else") => Ok(()),
        Kind::Block if first.line < last.line => {
            rules::check(&rule, &statement.words)?;
            Err(Fault::missing_comma(last))
        }
        Kind::Block => Err(Fault::unknown(
            first,
            "the start of a block",
            &["profile hat if else", QUALIFIERS],
            "put profile before the name of a child profile",
        )),
        Kind::Include | Kind::Variable => Ok(()),
    }
}

fn check_header(header: &Header) -> Result<(), Fault> {
    let mut mode: Option<&str> = None;
    for flag in header.flags {
        let name = flag.bare().split('=').next().unwrap_or_default();
        if is_among(name, MODES) {
            if let Some(other) = mode.filter(|other| *other != name) {
                let message = format!("the flags {other} and {name} are both modes; keep one");
                return Err(Fault::at(flag, message));
            }
            mode = Some(name);
        } else if !is_among(name, FLAGS) {
            return Err(Fault::unknown(flag, "a flag", &[MODES, FLAGS], "remove it"));
        }
    }
    if header.flags.is_empty() && header.flags_span.is_some() {
        let message = "the list of flags is empty; remove it";
        return Err(Fault::at(&header.name, message.into()));
    }
    Ok(())
}

fn check_body<'a>(block: &'a Statement<'a>) -> Result<(), Fault> {
    let mut children = BTreeSet::new();
    for statement in &block.body {
        let fault = |message| Fault {
            is_sure: true,
            line: statement.line,
            message,
        };
        if statement.kind == Kind::Variable || statement.keyword() == "alias" {
            let message =
                "variables and aliases cannot be set inside a profile; move this line before it";
            return Err(fault(message.into()));
        }
        if let Some(header) = statement.header()
            && !children.insert(header.name.bare())
        {
            let name = Quoted(header.name.bare());
            return Err(fault(format!(
                "there are two children called {name}; join them"
            )));
        }
    }
    Ok(())
}

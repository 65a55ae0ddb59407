//! AppArmor text as a tree of statements.
//!
//! Only what hides the nesting is an error here. A rule that this version does not know is still a rule.

use std::ops::Range;

use super::words::{Phrase, Reader, Shape, Word};

const MAX_BYTES: usize = 1024 * 1024;
/// This bounds every recursion over the tree.
const MAX_DEPTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// `include`, perhaps `if exists`, and a file.
    Include,
    /// A variable, `=` or `+=`, and values.
    Variable,
    /// All that ends in a comma, `abi` and `alias` too.
    Rule,
    /// A rule without its comma.
    Unfinished,
    /// A profile or a hat.
    Profile,
    /// Rules under qualifiers such as `owner`, under `if` or under `else`.
    Block,
}

#[derive(Debug)]
pub(crate) struct Statement<'a> {
    pub kind: Kind,
    /// Up to the comma or the `{`.
    pub words: Vec<Word<'a>>,
    /// What is between the braces.
    pub body: Vec<Statement<'a>>,
    /// Where those words and their comma or `{` are.
    pub head: Range<usize>,
    /// The place after the whole statement.
    pub end: usize,
    pub line: usize,
}

/// What stands before a profile's `{`.
pub(crate) struct Header<'a> {
    pub is_hat: bool,
    pub name: Word<'a>,
    /// The path and the `xattrs` that follow the name.
    pub attachment: &'a [Word<'a>],
    pub flags: &'a [Word<'a>],
    /// Where the flags are, with their `flags=` and their parentheses.
    pub flags_span: Option<Range<usize>>,
}

/// The statements of the top level. An error starts with its line.
pub(crate) fn parse(text: &str) -> Result<Vec<Statement<'_>>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!(
            "line 1: the text has {} KiB, and at most {} KiB are read; remove rules, or use wildcards",
            text.len().div_ceil(1024),
            MAX_BYTES / 1024
        ));
    }
    let mut reader = Reader::new(text);
    let (mut top, mut open) = (Vec::new(), Vec::<Statement>::new());
    while let Some(phrase) = reader.phrase()? {
        let line = phrase.line;
        // A carriage return can make the parser take a mount rule's comma for a letter, and go on at this arrow.
        if phrase.words.first().is_some_and(|word| word.text == "->") {
            return Err(format!(
                "line {line}: this -> belongs to no rule; remove the comma before it"
            ));
        }
        let statement = match phrase.shape {
            Shape::Include => Statement::of(Kind::Include, phrase),
            Shape::Assignment => Statement::of(Kind::Variable, phrase),
            Shape::Unfinished => Statement::of(Kind::Unfinished, phrase),
            Shape::Rule if phrase.words.is_empty() => {
                return Err(format!("line {line}: this comma ends no rule; remove it"));
            }
            Shape::Rule => Statement::of(Kind::Rule, phrase),
            Shape::Opening if open.len() == MAX_DEPTH => {
                return Err(format!(
                    "line {line}: blocks are nested more than {MAX_DEPTH} deep; nest fewer"
                ));
            }
            Shape::Opening => {
                open.push(Statement::of(block_kind(&phrase, open.is_empty()), phrase));
                continue;
            }
            Shape::Closing => {
                let Some(mut block) = open.pop() else {
                    return Err(format!(
                        "line {line}: this }} closes no block; remove it, or put a space before the block's {{"
                    ));
                };
                block.end = phrase.span.end;
                block
            }
        };
        match open.last_mut() {
            Some(parent) => parent.body.push(statement),
            None => top.push(statement),
        }
    }
    match open.first() {
        Some(block) => Err(format!(
            "line {}: this block is never closed; add a }}, or the comma that a rule in it lacks",
            block.line
        )),
        None => Ok(top),
    }
}

fn block_kind(opening: &Phrase, is_top: bool) -> Kind {
    match &opening.words[..] {
        [keyword, _, ..] if is_profile_keyword(keyword) => Kind::Profile,
        [name, ..] if is_top && name.bare().starts_with(['/', ':']) => Kind::Profile,
        _ => Kind::Block,
    }
}

fn is_profile_keyword(word: &Word) -> bool {
    matches!(word.text, "profile" | "hat" | "^")
}

/// These statements and all that are inside them, in the order of the text.
pub(crate) fn all<'a>(statements: &'a [Statement<'a>]) -> impl Iterator<Item = &'a Statement<'a>> {
    let mut ahead: Vec<&Statement> = statements.iter().rev().collect();
    std::iter::from_fn(move || {
        let statement = ahead.pop()?;
        ahead.extend(statement.body.iter().rev());
        Some(statement)
    })
}

impl<'a> Statement<'a> {
    fn of(kind: Kind, phrase: Phrase<'a>) -> Self {
        Self {
            kind,
            words: phrase.words,
            body: Vec::new(),
            end: phrase.span.end,
            head: phrase.span,
            line: phrase.line,
        }
    }

    /// The first word, or nothing.
    pub fn keyword(&self) -> &'a str {
        self.words.first().map_or("", |word| word.text)
    }

    /// The file of an include, as it is written.
    pub fn included(&self) -> Option<&'a str> {
        let last = self.words.last()?;
        (self.kind == Kind::Include).then_some(last.text)
    }

    /// The name of the variable that this assigns to, without its signs.
    pub fn variable(&self) -> Option<&'a str> {
        let name = self.keyword().trim_matches(['@', '{', '}']);
        (self.kind == Kind::Variable).then_some(name)
    }

    pub fn header(&'a self) -> Option<Header<'a>> {
        if self.kind != Kind::Profile {
            return None;
        }
        let has_keyword = is_profile_keyword(self.words.first()?);
        let (name, rest) = self.words[usize::from(has_keyword)..].split_first()?;
        let mut header = Header {
            is_hat: matches!(self.keyword(), "hat" | "^"),
            name: *name,
            attachment: rest,
            flags: &[],
            flags_span: None,
        };
        let texts: Vec<&str> = rest.iter().map(|word| word.text).collect();
        let Some(open) = texts.iter().rposition(|text| *text == "(") else {
            return Some(header);
        };
        let start = match texts[..open] {
            [.., "flags", "="] => open - 2,

            [.., "="] => return Some(header),
            _ => open,
        };
        if let [flags @ .., close] = &rest[open + 1..]
            && close.text == ")"
            && flags.iter().all(|flag| flag.text != ")")
        {
            header.attachment = &rest[..start];
            header.flags = flags;
            header.flags_span = Some(rest[start].at..close.span().end);
        }
        Some(header)
    }
}

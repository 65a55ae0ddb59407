//! Reads CIL into a tree of words and lists, each with its line.

use std::{fmt, ops::Range};

/// More than etcd stores of one object. The tree of a text of this size stays under 100 MB.
const MAX_BYTES: usize = 2 * 1024 * 1024;
/// It bounds every recursion over the tree.
const MAX_DEPTH: usize = 40;
pub(super) const TOO_DEEP: &str = "the parentheses are nested too deeply";

/// What is wrong on a line, and its fix.
#[derive(Debug)]
pub(crate) struct Fault {
    pub line: usize,
    pub message: String,
}

impl Fault {
    pub fn at(line: usize, message: impl Into<String>) -> Self {
        Self {
            line,
            message: message.into(),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

/// A word or a list.
#[derive(Debug)]
pub(crate) struct Node<'a> {
    /// The line on which it starts.
    pub line: usize,
    /// Its bytes in the text, with its quotes or parentheses.
    pub span: Range<usize>,
    content: Content<'a>,
}

#[derive(Debug)]
enum Content<'a> {
    Word(&'a str),
    List(Box<[Node<'a>]>),
}

impl<'a> Node<'a> {
    /// The word without its quotes, which mean nothing to CIL.
    pub fn word(&self) -> Option<&'a str> {
        match self.content {
            Content::Word(word) => Some(word),
            Content::List(_) => None,
        }
    }

    pub fn is_list(&self) -> bool {
        self.word().is_none()
    }

    /// The items of a list. A word has none.
    pub fn items(&self) -> &[Self] {
        match &self.content {
            Content::Word(_) => &[],
            Content::List(items) => items,
        }
    }

    /// The items from this index on.
    pub fn items_from(&self, index: usize) -> &[Self] {
        self.items().get(index..).unwrap_or_default()
    }

    pub fn word_at(&self, index: usize) -> Option<&'a str> {
        self.items().get(index)?.word()
    }

    /// The first word of a list, or nothing.
    pub fn keyword(&self) -> &'a str {
        self.word_at(0).unwrap_or_default()
    }

    /// This node and all below it, in the order of the text.
    pub fn descendants(&self) -> impl Iterator<Item = &Self> {
        let mut waiting = vec![self];
        std::iter::from_fn(move || {
            let node = waiting.pop()?;
            waiting.extend(node.items().iter().rev());
            Some(node)
        })
    }

    /// The first list that lies within more than `levels` lists, this one included.
    pub fn deeper_than(&self, levels: usize) -> Option<&Self> {
        match levels.checked_sub(1) {
            Some(rest) => self.items().iter().find_map(|item| item.deeper_than(rest)),
            None => self.is_list().then_some(self),
        }
    }
}

/// A line without its comment, and without the spaces before that.
pub(crate) fn code_of(line: &str) -> &str {
    let mut is_in_string = false;
    for (at, byte) in line.bytes().enumerate() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b';' if !is_in_string => return line[..at].trim_end(),
            _ => {}
        }
    }
    line.trim_end()
}

/// Whether this character cannot be in a word that has no quotes.
pub(super) fn ends_a_word(c: char) -> bool {
    c.is_whitespace() || "();\"".contains(c)
}

/// The parenthesis, string or word that `code` starts with, unless it is a string with no end.
fn first_token(code: &str) -> Option<&str> {
    let length = match code.strip_prefix('"') {
        Some(inside) => inside.find('"')? + 2,
        None => code.find(ends_a_word).unwrap_or(code.len()).max(1),
    };
    code.get(..length)
}

/// A list that has not met its `)` yet.
struct Open<'a> {
    line: usize,
    start: usize,
    items: Vec<Node<'a>>,
}

#[derive(Default)]
struct Tree<'a> {
    statements: Vec<Node<'a>>,
    open: Vec<Open<'a>>,
}

impl<'a> Tree<'a> {
    fn add(&mut self, token: &'a str, line: usize, start: usize) -> Result<(), &'static str> {
        let end = start + token.len();
        let node = match token {
            "(" if self.open.len() == MAX_DEPTH => return Err(TOO_DEEP),
            "(" => {
                let items = Vec::new();
                self.open.push(Open { line, start, items });
                return Ok(());
            }
            ")" => {
                let list = self.open.pop().ok_or("this ) closes nothing; remove it")?;
                Node {
                    line: list.line,
                    span: list.start..end,
                    content: Content::List(list.items.into()),
                }
            }
            _ if self.open.is_empty() => {
                return Err("there is text outside any statement; put it in ( ) or after a ;");
            }
            _ => Node {
                line,
                span: start..end,
                content: Content::Word(token.trim_matches('"')),
            },
        };
        match self.open.last_mut() {
            Some(list) => list.items.push(node),
            None => self.statements.push(node),
        }
        Ok(())
    }
}

/// The outermost lists of a text.
pub(crate) fn parse(text: &str) -> Result<Vec<Node<'_>>, Fault> {
    if text.len() > MAX_BYTES {
        let message = format!("the text is over {} MiB; split it", MAX_BYTES >> 20);
        return Err(Fault::at(1, message));
    }
    let mut tree = Tree::default();
    let mut line_start = 0;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let code = code_of(line);
        let mut rest = code.trim_start();
        while !rest.is_empty() {
            let token = first_token(rest).ok_or_else(|| {
                Fault::at(number, "a quote is not closed; close it on the same line")
            })?;
            tree.add(token, number, line_start + code.len() - rest.len())
                .map_err(|message| Fault::at(number, message))?;
            rest = rest[token.len()..].trim_start();
        }
        line_start += line.len();
    }
    match tree.open.first() {
        Some(list) => Err(Fault::at(list.line, "this ( is never closed; add a )")),
        None => Ok(tree.statements),
    }
}

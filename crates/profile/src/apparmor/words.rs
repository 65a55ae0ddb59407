//! Splits AppArmor text into words, at the places where `apparmor_parser` does.
//!
//! Those places depend on what came before: `#` starts a comment in a file rule and is a letter in a mount rule, and a
//! comma ends `r,/b` but not `/a,b`. A reader that differed could be shown one policy while the node loads another.

use std::ops::Range;

use super::lengths::{
    name, pattern_length, plain_length, quoted_length, run_length, starts_assignment,
    starts_condition, starts_include, starts_profile, variable_length,
};

/// A word, a quoted text or a sign such as `(`, `=` or `->`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word<'a> {
    /// As it is written, with its quotes.
    pub text: &'a str,
    pub at: usize,
    pub line: usize,
}

impl<'a> Word<'a> {
    /// The text without its quotes.
    pub fn bare(&self) -> &'a str {
        let inside = self.text.strip_prefix('"');
        let inside = inside.and_then(|rest| rest.strip_suffix('"'));
        inside.unwrap_or(self.text)
    }

    pub fn span(&self) -> Range<usize> {
        self.at..self.at + self.text.len()
    }
}

/// What a run of words has turned out to be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Shape {
    Include,
    Assignment,
    /// Words and a comma.
    Rule,
    /// Words that something else follows before their comma.
    Unfinished,
    /// Words and a `{`.
    Opening,
    /// A `}`.
    Closing,
}

pub(super) struct Phrase<'a> {
    pub shape: Shape,
    /// Without the comma or the brace.
    pub words: Vec<Word<'a>>,
    pub span: Range<usize>,
    pub line: usize,
}

/// How the rest of a rule is split, which its keyword decides.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Plain,
    /// There are no comments.
    Conditions,
    /// Nor does a brace open or close a block, because a pattern may start with one.
    Patterns,
}

impl Mode {
    fn after(keyword: &str) -> Self {
        match keyword {
            "network" | "dbus" | "signal" | "ptrace" | "unix" | "userns" | "io_uring" => {
                Self::Conditions
            }
            "mount" | "remount" | "umount" | "unmount" | "mqueue" | "change_profile" => {
                Self::Patterns
            }
            _ => Self::Plain,
        }
    }
}

pub(super) struct Reader<'a> {
    text: &'a str,
    at: usize,
    line: usize,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            at: 0,
            line: 1,
        }
    }

    /// The next phrase, or none at the end. An error starts with its line.
    pub fn phrase(&mut self) -> Result<Option<Phrase<'a>>, String> {
        self.skip_comments();
        let (start, line, mut words) = (self.at, self.line, Vec::new());
        let shape = if self.rest().is_empty() {
            return Ok(None);
        } else if self.skip("}") {
            Shape::Closing
        } else if starts_include(self.rest()) {
            self.include(&mut words)?
        } else if starts_assignment(self.rest()) {
            words.push(self.take(variable_length(self.rest())));
            self.assignment(&mut words)?
        } else {
            self.rule(&mut words)?
        };
        Ok(Some(Phrase {
            shape,
            words,
            span: start..self.at,
            line,
        }))
    }

    /// The place of the first word `profile` that starts a phrase.
    pub fn find_profile(mut self) -> Option<usize> {
        loop {
            self.skip_comments();
            if name(self.rest()) == "profile" {
                return Some(self.at);
            }
            self.phrase().ok()??;
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn take(&mut self, length: usize) -> Word<'a> {
        let word = Word {
            text: &self.rest()[..length],
            at: self.at,
            line: self.line,
        };
        self.at += length;
        self.line += word.text.matches('\n').count();
        word
    }

    fn skip(&mut self, sign: &str) -> bool {
        let is_there = self.rest().starts_with(sign);
        if is_there {
            self.take(sign.len());
        }
        is_there
    }

    fn skip_blanks(&mut self) {
        while self.skip(" ") || self.skip("\t") {}
    }

    fn skip_space(&mut self) {
        while self.skip(" ") || self.skip("\t") || self.skip("\n") || self.skip("\r\n") {}
    }

    fn skip_comments(&mut self) {
        self.skip_space();
        while self.rest().starts_with('#') && !starts_include(self.rest()) {
            self.take(self.rest().find('\n').unwrap_or(self.rest().len()));
            self.skip_space();
        }
    }

    /// A quoted text, or else as much as `length` says and at least one character.
    fn quoted_or(&mut self, length: impl Fn(&str) -> usize) -> Result<Word<'a>, String> {
        let rest = self.rest();
        if !rest.starts_with('"') {
            return Ok(self.take(length(rest).max(rest.ceil_char_boundary(1))));
        }
        match quoted_length(rest) {
            Some(length) => Ok(self.take(length)),
            None => Err(format!(
                "line {}: a quote is not closed; close it on the same line",
                self.line
            )),
        }
    }

    /// Adds the path, the name or the value that is next, if one is.
    fn value(&mut self, words: &mut Vec<Word<'a>>) -> Result<(), String> {
        self.skip_space();
        if self.rest().starts_with('"') || pattern_length(self.rest()) > 0 {
            words.push(self.quoted_or(pattern_length)?);
        }
        Ok(())
    }

    /// Adds the file that `include` or `abi` names.
    fn file_name(&mut self, words: &mut Vec<Word<'a>>) -> Result<(), String> {
        self.skip_space();
        let rest = self.rest();
        if !rest.starts_with('<') {
            return self.value(words);
        }
        match rest.find(['>', '\n']) {
            Some(end) if rest[end..].starts_with('>') => words.push(self.take(end + 1)),
            _ => return Err(format!("line {}: a < is not closed; add a >", self.line)),
        }
        Ok(())
    }

    fn include(&mut self, words: &mut Vec<Word<'a>>) -> Result<Shape, String> {
        self.skip("#");
        words.push(self.take("include".len()));
        for keyword in ["if", "exists"] {
            self.skip_blanks();
            if name(self.rest()) == keyword {
                words.push(self.take(keyword.len()));
            }
        }
        self.file_name(words)?;
        Ok(Shape::Include)
    }

    /// Adds the sign and the values. Before AppArmor 4.1 a comment after a variable's values is more values, so it is kept as such.
    fn assignment(&mut self, words: &mut Vec<Word<'a>>) -> Result<Shape, String> {
        self.skip_blanks();
        words.push(self.take(if self.rest().starts_with('+') { 2 } else { 1 }));
        let mut has_comment = false;
        loop {
            self.skip_blanks();
            let rest = self.rest();
            if rest.is_empty() || rest.starts_with('\n') || rest.starts_with("\r\n") {
                return Ok(Shape::Assignment);
            }
            has_comment |= rest.starts_with('#');
            if !self.skip("\\\n") {
                words.push(self.quoted_or(pattern_length)?);
            } else if has_comment {
                return Err(format!(
                    "line {}: versions of AppArmor disagree on whether this comment goes on; remove its last \\",
                    self.line - 1
                ));
            }
        }
    }

    fn rule(&mut self, words: &mut Vec<Word<'a>>) -> Result<Shape, String> {
        let mut mode = Mode::Plain;
        loop {
            if mode == Mode::Plain {
                self.skip_comments();
            } else {
                self.skip_space();
            }
            let (rest, has_blocks) = (self.rest(), mode != Mode::Patterns);
            if self.skip(",") {
                return Ok(Shape::Rule);
            }
            if has_blocks && self.skip("{") {
                return Ok(Shape::Opening);
            }
            if mode == Mode::Plain && (rest.starts_with('=') || rest.starts_with("+=")) {
                // The variable stands on an earlier line.
                if matches!(&words[..], [only] if variable_length(only.text) == only.text.len()) {
                    return self.assignment(words);
                }
                if words.is_empty() {
                    return Err(format!(
                        "line {}: this = follows no variable; put one like @{{name}} before it",
                        self.line
                    ));
                }
            }
            let starts_another = starts_include(rest) || starts_profile(rest);
            if rest.is_empty()
                || (has_blocks && rest.starts_with('}'))
                || (mode == Mode::Plain && starts_another && !words.is_empty())
            {
                return Ok(Shape::Unfinished);
            }
            let follows_arrow = words.last().is_some_and(|word| word.text == "->");
            if rest.starts_with('(') && !follows_arrow {
                self.list(words, false)?;
            } else if starts_condition(rest) {
                self.condition(words)?;
            } else if mode == Mode::Plain {
                mode = self.plain_word(words)?;
            } else if rest.starts_with("in(") {
                words.push(self.take(2));
            } else {
                words.push(self.quoted_or(pattern_length)?);
            }
        }
    }

    fn plain_word(&mut self, words: &mut Vec<Word<'a>>) -> Result<Mode, String> {
        let word = self.quoted_or(plain_length)?;
        words.push(word);
        match word.text {
            "profile" | "hat" | "^" | "->" => self.value(words)?,
            "abi" => self.file_name(words)?,
            _ => {}
        }
        Ok(Mode::after(word.text))
    }

    fn condition(&mut self, words: &mut Vec<Word<'a>>) -> Result<(), String> {
        let key = self.take(name(self.rest()).len());
        self.skip_blanks();
        words.extend([key, self.take(1)]);
        self.skip_space();
        if self.rest().starts_with('(') {
            self.list(words, matches!(key.text, "peer" | "xattrs"))
        } else {
            self.value(words)
        }
    }

    /// Adds parentheses and what is between them, without the commas.
    fn list(&mut self, words: &mut Vec<Word<'a>>, has_keys: bool) -> Result<(), String> {
        let (line, mut depth) = (self.line, 0_usize);
        loop {
            self.skip_space();
            let rest = self.rest();
            if rest.is_empty() {
                return Err(format!("line {line}: a ( is never closed; add a )"));
            }
            if self.skip(",") {
                continue;
            }
            let follows_key = words.last().is_some_and(|word| word.text == "=");
            let is_key = has_keys && depth == 1 && !follows_key;
            let word =
                self.quoted_or(|text| run_length(text, if is_key { b"()=" } else { b"()" }))?;
            words.push(word);
            match word.text {
                "(" => depth += 1,
                ")" if depth <= 1 => return Ok(()),
                ")" => depth -= 1,
                _ => {}
            }
        }
    }
}

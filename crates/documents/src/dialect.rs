//! The syntax on which the parser and kubectl differ.
//!
//! What only kubectl takes is respelled for the parser. What kubectl refuses, or reads as something else, is refused with
//! the fix.

use serde_saphyr::granit_parser::{ErrorKind, Event, ScalarStyle, ScanError, Span, StructureStyle};

use crate::{Error, text::Part};

/// YAML 1.1 ends a line at each of these too, even in a comment. Editors show none of them that way.
const HIDDEN_LINE_ENDS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

const TAB: &str = "kubectl takes no tab at the start of a line or after a dash; use spaces";

/// The text with the same meaning and lines, if the parser stopped at `[cat, -]`, `"a"#comment` or `"\'"`.
pub(crate) fn respelled(text: &str, error: &ScanError) -> Option<String> {
    let (before, rest) = text.split_at_checked(error.marker().byte_offset()?)?;
    match error.kind() {
        ErrorKind::CommentNotSeparated if rest.starts_with('#') => Some(format!("{before} {rest}")),
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
            let starts_value = before.trim_end().ends_with(['[', '{', ',', ':']);
            let after = rest.strip_prefix('-').filter(|_| starts_value)?;
            Some(format!("{before}'-'{after}"))
        }
        ErrorKind::UnknownQuotedScalarEscape => {
            let (at, _) = escapes(rest).find(|(_, c)| *c == '\'')?;
            Some([before, &rest[..at], &rest[at + 1..]].concat())
        }
        _ => None,
    }
}

/// Follows the events of one part.
pub(crate) struct Dialect<'a> {
    part: Part<'a>,
    /// The offset up to which the text is checked.
    checked: usize,
    /// How many brackets and braces are open.
    brackets: usize,
}

/// An offset in some text, and what is wrong there.
type Fault = (usize, &'static str);

impl<'a> Dialect<'a> {
    pub fn new(part: Part<'a>) -> Result<Self, Error> {
        if let Some((at, c)) = part.text.char_indices().find(|(_, c)| !is_printable(*c)) {
            let code = u32::from(c);
            let message = format!(
                "YAML takes no character U+{code:04X}; remove it, or write \\u{code:04X} in double quotes"
            );
            return Err(Error::new(part.line_at(at), message));
        }
        Ok(Self {
            part,
            checked: 0,
            brackets: 0,
        })
    }

    /// Checks the text up to an event, and that of a scalar.
    pub fn check(&mut self, event: &Event<'_>, span: &Span) -> Result<(), Error> {
        let (text, range) = (self.part.text, span.byte_range().unwrap_or_default());
        let until = match event {
            Event::StreamEnd => text.len(),
            // A block ends where the next token starts, and its event may be placed anywhere up to there.
            Event::Scalar(..) | Event::SequenceStart(..) | Event::MappingStart(..) => range.start,
            _ if self.brackets > 0 => range.start,
            _ => self.checked,
        };
        let between = text.get(self.checked..until).unwrap_or_default();
        self.refuse(self.checked, self.fault_between_values(between))?;
        self.checked = self.checked.max(until);
        match event {
            Event::SequenceStart(StructureStyle::Flow, ..)
            | Event::MappingStart(StructureStyle::Flow, ..) => self.brackets += 1,
            Event::SequenceEnd | Event::MappingEnd => {
                self.brackets = self.brackets.saturating_sub(1);
            }
            Event::Scalar(value, ScalarStyle::Plain, _, Some(_))
                if value.is_empty() && self.brackets > 0 =>
            {
                let message = "kubectl takes a word that starts with ! for a tag, with its comma; put it in quotes";
                self.refuse(range.start, Some((0, message)))?;
            }
            Event::Scalar(value, style, ..) if !value.is_empty() => {
                let source = text.get(range.clone()).unwrap_or_default();
                let after = text.get(range.end..).unwrap_or_default();
                self.refuse(range.start, self.fault_in_scalar(source, *style, after))?;
                if matches!(style, ScalarStyle::Literal | ScalarStyle::Folded) {
                    self.refuse(range.start, tab_in_block(between, source))?;
                }
                self.checked = self.checked.max(range.end);
            }
            _ => {}
        }
        Ok(())
    }

    fn refuse(&self, offset: usize, fault: Option<Fault>) -> Result<(), Error> {
        match fault {
            Some((at, message)) => Err(Error::new(self.part.line_at(offset + at), message)),
            None => Ok(()),
        }
    }

    fn fault_between_values(&self, text: &str) -> Option<Fault> {
        if self.brackets == 0
            && let Some(at) = tab_as_indentation(text)
        {
            return Some((at, TAB));
        }
        odd_anchor(text).or_else(|| hidden_line_end(text, false))
    }

    fn fault_in_scalar(&self, source: &str, style: ScalarStyle, after: &str) -> Option<Fault> {
        let of_style = match style {
            ScalarStyle::Plain if self.brackets > 0 => fault_in_brackets(source, after),
            ScalarStyle::DoubleQuoted => escape_of_json(source),
            _ => None,
        };
        let is_quoted = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
        of_style.or_else(|| hidden_line_end(source, is_quoted))
    }
}

fn is_printable(c: char) -> bool {
    match c {
        '\t' | '\n' | '\r' | '\u{85}' => true,
        '\u{fffe}' | '\u{ffff}' => false,
        _ => !c.is_control(),
    }
}

/// The lines of text that holds no scalar, each with its offset and without its comment.
fn bare_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    text.split_inclusive('\n').map(move |line| {
        let start = end;
        end += line.len();
        (start, line.split_once('#').map_or(line, |(bare, _)| bare))
    })
}

fn tab_as_indentation(text: &str) -> Option<usize> {
    if !text.contains('\t') {
        return None;
    }
    let (offset, _) = bare_lines(text).find(|(offset, line)| {
        let after_dash = line.trim_start_matches(' ').strip_prefix('-');
        let follows_dash =
            after_dash.is_some_and(|rest| rest.trim_start_matches(' ').starts_with('\t'));
        follows_dash || (*offset > 0 && line.starts_with('\t'))
    })?;
    Some(offset)
}

/// kubectl finds the indentation of a block from its first line, unless the header states it, as in `|2`.
fn tab_in_block(header: &str, source: &str) -> Option<Fault> {
    let is_number = |text: &str| {
        text.trim_start_matches(['+', '-'])
            .starts_with(|c: char| c.is_ascii_digit())
    };
    let is_stated = header.split(['|', '>']).skip(1).any(is_number);
    if source.starts_with('\t') && !is_stated {
        return Some((
            0,
            "kubectl takes no tab at the start of a block; state its indentation, as in |2",
        ));
    }
    source.find("\n\t").map(|at| (at + 1, TAB))
}

fn odd_anchor(text: &str) -> Option<Fault> {
    if !text.contains('&') {
        return None;
    }
    let is_odd = |word: &str| {
        let name = word.strip_prefix('&').unwrap_or_default();
        name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_')
    };
    let mut lines = bare_lines(text);
    let (offset, _) = lines.find(|(_, line)| {
        line.split([' ', '\t', '\n', '\r', ',', '[', ']', '{', '}'])
            .any(is_odd)
    })?;
    Some((
        offset,
        "kubectl takes only letters, digits, - and _ in the name of an anchor; rename it",
    ))
}

/// In quotes, kubectl keeps U+2028 and U+2029, and drops only the white space around them.
fn hidden_line_end(text: &str, is_quoted: bool) -> Option<Fault> {
    let is_kept = |at: usize, found: &str| {
        let (before, after) = (&text[..at], &text[at + found.len()..]);
        is_quoted
            && found != "\u{85}"
            && !before.ends_with([' ', '\t', '\n', '\\'])
            && !after.starts_with([' ', '\t', '\n'])
    };
    let mut all = text.match_indices(HIDDEN_LINE_ENDS);
    let (at, _) = all.find(|(at, found)| !is_kept(*at, found))?;
    let message = "kubectl ends the line at an invisible U+0085, U+2028 or U+2029; remove it, or write it as an escape \
                   such as \\u2028 in double quotes";
    Some((at, message))
}

fn fault_in_brackets(word: &str, after: &str) -> Option<Fault> {
    if word.contains('?') || word.starts_with(':') {
        return Some((
            0,
            "in brackets, kubectl takes a ? or a leading : for syntax; put the value in quotes",
        ));
    }
    let after_colon = after.strip_prefix(':')?;
    let message = "kubectl takes a : with no space after it for a part of the word; add the space, or use quotes";
    after_colon
        .starts_with([',', '[', ']', '{', '}'])
        .then_some((word.len(), message))
}

/// The offset of each backslash, and the character that it escapes.
fn escapes(source: &str) -> impl Iterator<Item = (usize, char)> {
    let mut characters = source.char_indices();
    std::iter::from_fn(move || {
        let (at, _) = characters.find(|(_, c)| *c == '\\')?;
        Some((at, characters.next()?.1))
    })
}

/// JSON has `\/`, and writes a character above U+FFFF as two escapes.
fn escape_of_json(source: &str) -> Option<Fault> {
    escapes(source).find_map(|(at, escaped)| {
        let code = source
            .get(at + 2..at + 6)
            .map(|hex| u32::from_str_radix(hex, 16));
        match (escaped, code) {
            ('/', _) => Some((at, "kubectl takes \\/ only in JSON; remove the backslash")),
            ('u', Some(Ok(0xd800..=0xdfff))) => Some((
                at,
                "kubectl takes a pair of \\u escapes only in JSON; write the character itself",
            )),
            _ => None,
        }
    })
}

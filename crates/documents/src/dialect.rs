//! Syntax that the parser takes, and that kubectl refuses or reads as something else. It is refused here, with the fix.

use serde_saphyr::granit_parser::{Event, ScalarStyle, Span, StructureStyle};

use crate::{Error, text::Part};

/// YAML 1.1 ends a line at each of these too, even in a comment. Editors show none of them that way.
const HIDDEN_LINE_ENDS: [char; 3] = ['\u{85}', '\u{2028}', '\u{2029}'];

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
        if let Some(between) = text.get(self.checked..until) {
            self.refuse(self.checked, self.fault_between_values(between))?;
            self.checked = until;
        }
        match event {
            Event::SequenceStart(StructureStyle::Flow, ..)
            | Event::MappingStart(StructureStyle::Flow, ..) => self.brackets += 1,
            Event::SequenceEnd | Event::MappingEnd => {
                self.brackets = self.brackets.saturating_sub(1);
            }
            Event::Scalar(value, style, ..) if !value.is_empty() => {
                let source = text.get(range.clone()).unwrap_or_default();
                let after = text.get(range.end..).unwrap_or_default();
                self.refuse(range.start, self.fault_in_scalar(source, *style, after))?;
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
            return Some((
                at,
                "kubectl takes no tab at the start of a line or after a dash; use spaces",
            ));
        }
        hidden_line_end(text, false)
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

/// The text holds no scalar, so a `#` in it starts a comment.
fn tab_as_indentation(text: &str) -> Option<usize> {
    if !text.contains('\t') {
        return None;
    }
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let (bare, _) = line.split_once('#').unwrap_or((line, ""));
        let after_dash = bare.trim_start_matches(' ').strip_prefix('-');
        let follows_dash =
            after_dash.is_some_and(|rest| rest.trim_start_matches(' ').starts_with('\t'));
        if follows_dash || (offset > 0 && line.starts_with('\t')) {
            return Some(offset);
        }
        offset += line.len();
    }
    None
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

/// JSON has `\/`, and writes a character above U+FFFF as two escapes.
fn escape_of_json(source: &str) -> Option<Fault> {
    let mut characters = source.char_indices();
    while let Some((at, _)) = characters.find(|(_, c)| *c == '\\') {
        let code = source
            .get(at + 2..at + 6)
            .map(|hex| u32::from_str_radix(hex, 16));
        match (characters.next()?.1, code) {
            ('/', _) => return Some((at, "kubectl takes \\/ only in JSON; remove the backslash")),
            ('u', Some(Ok(0xd800..=0xdfff))) => {
                return Some((
                    at,
                    "kubectl takes a pair of \\u escapes only in JSON; write the character itself",
                ));
            }
            _ => {}
        }
    }
    None
}

//! Reading one YAML document from the parser's events.

use std::{borrow::Cow, collections::BTreeMap};

use serde_saphyr::granit_parser::{
    self, ErrorKind, Event, Parser, ScalarStyle, ScanError, Span, StrInput, Tag,
};

use crate::{
    Error,
    dialect::{self, Dialect},
    limits::{self, Budget, Size},
    lines::Parts,
    scalar::Scalar,
    text::Part,
    tree::{List, Mapping, Node},
};

/// The start of the tags that are written with `!!`.
const OWN_TAGS: &str = "tag:yaml.org,2002:";
/// The parser keeps each anchor's name, and this reader its entry.
const ANCHOR_BYTES: usize = 400;
/// How often a part is read again, each time with one more place respelled. The limit keeps the time linear.
const MAX_RESPELLINGS: usize = 20;
/// A longer part is read only once.
const MAX_RESPELLED_BYTES: usize = 1 << 20;

/// The document in a part, unless that has only comments.
pub(crate) fn read(part: Part<'_>, budget: &mut Budget) -> Result<Option<Node>, Error> {
    let mut text = Cow::Borrowed(part.text);
    // kubectl ends the last line, which shows in a block that keeps its empty lines.
    if text.ends_with(' ') {
        text.to_mut().push('\n');
    }
    let (unspent, mut tries) = (budget.clone(), 0);
    loop {
        let part = Part {
            text: &text,
            ..part
        };
        let mut reader = Reader::new(part, budget)?;
        let result = reader.document();
        let may_retry = tries < MAX_RESPELLINGS && text.len() <= MAX_RESPELLED_BYTES;
        let error = reader.into_syntax_error().filter(|_| may_retry);
        match error.and_then(|error| dialect::respelled(&text, &error)) {
            Some(respelled) => text = respelled.into(),
            None => return result,
        }
        tries += 1;
        *budget = unspent.clone();
    }
}

/// What an alias stands for.
enum Anchored {
    /// It may yet be used as a key, which is printed otherwise than a value.
    Scalar(Scalar, usize),
    Collection(Node, Size),
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    dialect: Dialect<'a>,
    part: Part<'a>,
    budget: &'a mut Budget,
    /// By the parser's numbers, in which 0 means no anchor.
    anchors: BTreeMap<usize, Anchored>,
    /// The parser's own error, if that ended the reading.
    failure: Option<ScanError>,
}

impl<'a> Reader<'a> {
    fn new(part: Part<'a>, budget: &'a mut Budget) -> Result<Self, Error> {
        let options = granit_parser::options! { emit_comments: false, disallow_directives: true };
        Ok(Self {
            parser: Parser::new_from_str_with_options(part.text, options),
            dialect: Dialect::new(part)?,
            part,
            budget,
            anchors: BTreeMap::new(),
            failure: None,
        })
    }

    fn into_syntax_error(self) -> Option<ScanError> {
        self.failure
    }

    fn document(&mut self) -> Result<Option<Node>, Error> {
        let mut root = None;
        loop {
            let (event, line) = self.next()?;
            match event {
                Event::StreamEnd => return Ok(root),
                Event::DocumentStart(..) if root.is_some() => {
                    let message = "kubectl would ignore the document from here on; put a line of --- before it";
                    return Err(Error::new(line, message));
                }
                Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd => {}
                _ => root = Some(self.node(&event, line, 0)?),
            }
        }
    }

    /// The next event and its line.
    fn next(&mut self) -> Result<(Event<'a>, u32), Error> {
        let end = Ok((Event::StreamEnd, Span::default()));
        let next = self.parser.next_event().unwrap_or(end);
        let next = next.inspect_err(|error| self.failure = Some(error.clone()));
        let (event, span) = next.map_err(|error| self.syntax_error(&error))?;
        self.dialect.check(&event, &span)?;
        Ok((event, self.line(span.start.line())))
    }

    fn line(&self, within_part: usize) -> u32 {
        let later = u32::try_from(within_part.saturating_sub(1)).unwrap_or(u32::MAX);
        self.part.first_line.saturating_add(later)
    }

    fn syntax_error(&self, error: &ScanError) -> Error {
        let mut line = self.line(error.marker().line());
        // The parser points at the word before the line with the tab.
        if *error.kind() == ErrorKind::TabInPlainScalar {
            let mut lines = (self.part.first_line..).zip(self.part.text.lines());
            let has_tab = |text: &str| text.trim_start_matches(' ').starts_with('\t');
            let found = lines.find(|(number, text)| *number > line && has_tab(text));
            line = found.map_or(line, |(number, _)| number);
        }
        let fix = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return limits::too_deep(line),
            ErrorKind::UnknownAnchor => {
                "define it earlier in the same document, or put the * in quotes"
            }
            ErrorKind::DirectiveDisallowed => "kubectl takes none, so remove the line",
            ErrorKind::ExpectedDocumentStart => "put a line of --- before each further document",
            ErrorKind::PlainScalarStartsWithDashFlowIndicator => "put the dash in quotes",
            ErrorKind::CommentNotSeparated => "put a space before the #",
            ErrorKind::UnknownQuotedScalarEscape => "double the backslash, or remove it",
            ErrorKind::TabNotAllowed
            | ErrorKind::TabInBlockIndentation
            | ErrorKind::TabInIndentation
            | ErrorKind::TabInPlainScalar
            | ErrorKind::TabAtBlockScalarStart => "indent with spaces",
            _ => self.pasted_text(error).unwrap_or(
                "check the indentation, quotes and brackets here and on the line before",
            ),
        };
        let fault = error.info().replace(char::is_control, " ");
        Error::new(line, format!("{fault}; {fix}"))
    }

    /// The fix, if the line of an error or the one before has what a copy from a web page leaves.
    fn pasted_text(&self, error: &ScanError) -> Option<&'static str> {
        let before = error.marker().line().saturating_sub(2);
        self.part.text.lines().skip(before).take(2).find_map(|line| {
            if line.starts_with("```") {
                Some("remove Markdown's lines of ```")
            } else if line.contains('\u{a0}') {
                Some("replace the no-break spaces (U+00A0) here or on the line before with plain ones")
            } else {
                None
            }
        })
    }

    /// The value that starts with this event, inside `depth` lists and mappings.
    fn node(&mut self, event: &Event<'a>, line: u32, depth: usize) -> Result<Node, Error> {
        if let Some(scalar) = self.scalar(event, line)? {
            let value = scalar.into_value().map_err(|fix| Error::new(line, fix))?;
            let mut node = Node::scalar(value, line, self.budget)?;
            if let Some((text, ScalarStyle::Literal)) = event.scalar() {
                // The event starts at the first line that is not empty.
                let empty_lines = text.bytes().take_while(|byte| *byte == b'\n').count();
                let first = line.saturating_sub(empty_lines.try_into().unwrap_or(0));
                node.place.parts = Parts::Literal(first);
            }
            return Ok(node);
        }
        limits::check_depth(depth + 1, line)?;
        let (node, anchor) = match *event {
            Event::Alias(anchor) => return self.copy_of(anchor, line, depth),
            Event::SequenceStart(_, anchor, _) => (self.list(line, depth + 1)?, anchor),
            Event::MappingStart(_, anchor, _) => (self.mapping(line, depth + 1)?, anchor),
            _ => return Err(Error::new(line, "a value is missing; add one")),
        };
        if anchor != 0 {
            let size = Size::of(&node.value);
            self.budget.spend(ANCHOR_BYTES + size.bytes, line)?;
            let anchored = Anchored::Collection(node.clone(), size);
            self.anchors.insert(anchor, anchored);
        }
        Ok(node)
    }

    /// The scalar, if the event is one or an alias of one.
    fn scalar(&mut self, event: &Event<'a>, line: u32) -> Result<Option<Scalar>, Error> {
        if let Event::Alias(anchor) = event
            && let Some(Anchored::Scalar(scalar, bytes)) = self.anchors.get(anchor)
        {
            self.budget.spend(*bytes, line)?;
            return Ok(Some(scalar.clone()));
        }
        let Event::Scalar(text, style, anchor, tag) = event else {
            return Ok(None);
        };
        let scalar = match tag.as_deref().map(|tag| tag.suffix_in_namespace(OWN_TAGS)) {
            None if *style == ScalarStyle::Plain => Scalar::plain(text),
            None | Some(None) => Scalar::Text(text.as_ref().into()),
            Some(Some(tag)) => Scalar::tagged(&tag, text).map_err(|fix| Error::new(line, fix))?,
        };
        if *anchor != 0 {
            self.budget.spend(ANCHOR_BYTES + text.len(), line)?;
            let anchored = Anchored::Scalar(scalar.clone(), text.len());
            self.anchors.insert(*anchor, anchored);
        }
        Ok(Some(scalar))
    }

    fn copy_of(&mut self, anchor: usize, line: u32, depth: usize) -> Result<Node, Error> {
        let Some(Anchored::Collection(node, size)) = self.anchors.get(&anchor) else {
            let message = "the alias is inside the value that it stands for; write the value out";
            return Err(Error::new(line, message));
        };
        limits::check_depth(depth + size.depth, line)?;
        self.budget.spend(size.bytes, line)?;
        let mut copy = node.clone();
        copy.place.line = line;
        Ok(copy)
    }

    fn list(&mut self, first_line: u32, depth: usize) -> Result<Node, Error> {
        let mut list = List::default();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return list.finish(first_line, self.budget),
                (event, line) => list.push(self.node(&event, line, depth)?),
            }
        }
    }

    fn mapping(&mut self, first_line: u32, depth: usize) -> Result<Node, Error> {
        let mut mapping = Mapping::default();
        loop {
            let (event, line) = self.next()?;
            if matches!(event, Event::MappingEnd) {
                return mapping.finish(first_line, self.budget);
            }
            let key = match self.scalar(&event, line)? {
                Some(scalar) => scalar.into_key(),
                None => Err(
                    "a key is a list or a mapping; render a template such as {{ x }} first, or put it in quotes",
                ),
            };
            let key = key.map_err(|fix| Error::new(line, fix))?;
            if is_merge_key(&event) {
                self.merge_into(&mut mapping, depth)?;
            } else {
                let (event, value_line) = self.next()?;
                let value = self.node(&event, value_line, depth)?;
                mapping.insert(key, line, value, self.budget)?;
            }
        }
    }

    /// Reads the value of `<<`. In a list of mappings, the first that has a key wins.
    fn merge_into(&mut self, mapping: &mut Mapping, depth: usize) -> Result<(), Error> {
        let (event, line) = self.next()?;
        let is_list = matches!(event, Event::SequenceStart(..));
        let node = self.node(&event, line, depth)?;
        let sources: Vec<Node> = if is_list {
            node.into_items().rev().collect()
        } else {
            vec![node]
        };
        for source in sources {
            if !source.value.is_object() {
                let message =
                    "<< merges mappings; give it one, or a list of them that is written out";
                return Err(Error::new(line, message));
            }
            mapping.merge(source, self.budget)?;
        }
        Ok(())
    }
}

fn is_merge_key(event: &Event<'_>) -> bool {
    let makes_it_one = |tag: &Tag| {
        tag.original() == "!" || tag.suffix_in_namespace(OWN_TAGS).as_deref() == Some("merge")
    };
    match event.scalar() {
        Some(("<<", style)) => event
            .tag()
            .map_or(style == ScalarStyle::Plain, makes_it_one),
        _ => false,
    }
}

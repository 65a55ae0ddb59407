//! From the bytes of a file to its parts between lines of `---`.

use crate::Error;

const MARK: char = '\u{feff}';

/// The text of a file, with no byte order marks and with plain line ends. PowerShell's `>` writes UTF-16.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let is_bad = |c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER);
    if let Some(at) = text.find(is_bad) {
        return Err(Error::new(
            1 + line_ends(&text[..at]),
            "it is not text in UTF-8 or UTF-16; save it as UTF-8",
        ));
    }
    let mut text = text.trim_start_matches(MARK).replace("\r\n", "\n");
    text = text.replace('\r', "\n");
    // Files that were joined with `cat` have a mark at the start of each part.
    Ok(text.replace("\n\u{feff}", "\n"))
}

pub(crate) fn line_ends(text: &str) -> u32 {
    u32::try_from(text.matches('\n').count()).unwrap_or(u32::MAX)
}

/// The text between two lines of `---`.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub text: &'a str,
    pub first_line: u32,
}

impl Part<'_> {
    /// The line of the file that holds this byte of the part.
    pub fn line_at(&self, offset: usize) -> u32 {
        let before = self.text.get(..offset).unwrap_or(self.text);
        self.first_line.saturating_add(line_ends(before))
    }
}

/// Cuts the text as kubectl does: at every line that starts with `---`, before it looks at any syntax.
pub(crate) fn parts(text: &str) -> impl Iterator<Item = Result<Part<'_>, Error>> {
    let mut unread = Some(Part {
        text,
        first_line: 1,
    });
    std::iter::from_fn(move || {
        let all = unread.take()?;
        let end = if all.text.starts_with("---") {
            0
        } else if let Some(line_end) = all.text.find("\n---") {
            line_end + 1
        } else {
            return Some(Ok(all));
        };
        let (text, rest) = all.text.split_at(end);
        let (separator, rest) = rest.split_once('\n').unwrap_or((rest, ""));
        let (line, after_dashes) = (all.line_at(end), separator[3..].trim());
        if !after_dashes.is_empty() && !after_dashes.starts_with('#') {
            let message = "kubectl takes only a comment after ---; move the rest to the next line, or remove it";
            return Some(Err(Error::new(line, message)));
        }
        unread = Some(Part {
            text: rest,
            first_line: line.saturating_add(1),
        });
        Some(Ok(Part { text, ..all }))
    })
}

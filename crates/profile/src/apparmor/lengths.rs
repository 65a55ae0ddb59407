//! What kind of word a text starts with, and where `apparmor_parser` ends it.

const BLANKS: [char; 2] = [' ', '\t'];

/// The keyword or the variable's name that the text starts with, or nothing.
pub(super) fn name(text: &str) -> &str {
    if !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return "";
    }
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    &text[..end.unwrap_or(text.len())]
}

pub(super) fn starts_include(text: &str) -> bool {
    let after = text.strip_prefix("include");
    text.starts_with("#include") || after.is_some_and(|rest| rest.starts_with(BLANKS))
}

pub(super) fn starts_profile(text: &str) -> bool {
    text.starts_with('^') || matches!(name(text), "profile" | "hat")
}

pub(super) fn starts_condition(text: &str) -> bool {
    let key = name(text);
    let after = text[key.len()..].trim_start_matches(BLANKS);
    !key.is_empty() && after.starts_with('=')
}

/// Whether the text starts like `@{name} =`, `@{name} +=` or `${name} =`.
pub(crate) fn starts_assignment(text: &str) -> bool {
    let length = variable_length(text);
    let after = text[length..].trim_start_matches(BLANKS);
    length > 0 && (after.starts_with('=') || after.starts_with("+="))
}

/// The length of the `@{name}` or `${name}` that the text starts with, or 0. The braces are optional.
pub(super) fn variable_length(text: &str) -> usize {
    let Some(rest) = text.strip_prefix(['@', '$']) else {
        return 0;
    };
    let inside = rest.strip_prefix('{');
    let length = name(inside.unwrap_or(rest)).len();
    match inside {
        _ if length == 0 => 0,
        Some(inside) if inside[length..].starts_with('}') => length + 3,
        Some(_) => 0,
        None => length + 1,
    }
}

pub(super) fn plain_length(text: &str) -> usize {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    if text.starts_with("->") || text.starts_with("<=") {
        2
    } else if text.starts_with(['^', '-']) {
        1
    } else if text.starts_with('$') {
        variable_length(text)
    } else if digits > 0 {
        digits
    } else if name(text).is_empty() {
        pattern_length(text)
    } else {
        name(text).len()
    }
}

/// A comma is a part of a pattern unless a space, a quote or another comma follows it.
pub(super) fn pattern_length(text: &str) -> usize {
    let mut end = run_length(text, b"");
    while let Some(after) = text[end..].strip_prefix(',') {
        match run_length(after, b"") {
            0 => break,
            more => end += 1 + more,
        }
    }
    end
}

/// How far it is to a space, a quote, a comma or one of `stops` that has no backslash before it.
pub(super) fn run_length(text: &str, stops: &[u8]) -> usize {
    let is_stop = |byte: &u8| b" \t\",".contains(byte) || stops.contains(byte);
    let mut at = 0;
    loop {
        match &text.as_bytes()[at..] {
            [] | [b'\n', ..] | [b'\r', b'\n', ..] => return at,
            [b'\\', next, ..] if is_stop(next) => at += 2,
            [byte, ..] if is_stop(byte) => return at,
            _ => at += 1,
        }
    }
}

/// A quote after a backslash closes the text only if no later one can, even where that backslash follows another.
pub(super) fn quoted_length(text: &str) -> Option<usize> {
    let mut end = None;
    for (at, _) in text.match_indices('"').skip(1) {
        end = Some(at + 1);
        if !text[..at].ends_with('\\') {
            break;
        }
    }
    end.filter(|end| !text[..*end].contains('\n'))
}

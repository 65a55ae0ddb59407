//! AppArmor's own text. It may define one profile, of the object's name, that attaches to no program on the node.
//!
//! This reads only as much of the grammar as that takes. The agent asks the real parser for the names again.

use std::ops::Range;

use crate::message::{Quoted, Warnings};

struct Word<'a> {
    text: &'a str,
    at: Range<usize>,
    line: usize,
}

/// Splits at white space, and drops comments. A brace is a word of its own unless it is part of a pattern.
fn words(policy: &str) -> Result<Vec<Word<'_>>, String> {
    let (mut words, mut at, mut line) = (Vec::new(), 0, 1);
    while let Some(first) = policy[at..].chars().next() {
        let rest = &policy[at..];
        if first == '#' && !rest.starts_with("#include") {
            at += rest.find('\n').unwrap_or(rest.len());
            continue;
        }
        if first.is_whitespace() {
            (at, line) = (at + first.len_utf8(), line + usize::from(first == '\n'));
            continue;
        }
        let length = if "{},".contains(first) {
            1
        } else {
            word_length(rest).ok_or(format!(
                "line {line}: a quote is not closed; close it on the same line"
            ))?
        };
        words.push(Word {
            text: &rest[..length],
            at: at..at + length,
            line,
        });
        at += length;
    }
    Ok(words)
}

fn word_length(text: &str) -> Option<usize> {
    let (mut quoted, mut escaped, mut braces, mut previous) = (false, false, 0_usize, ' ');
    for (at, c) in text.char_indices() {
        match c {
            '\n' if quoted => return None,
            _ if escaped && c != '\n' => escaped = false,
            '\\' => escaped = true,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '{' if previous != ')' && previous != '"' => braces += 1,
            '}' if braces > 0 => braces -= 1,
            _ if c.is_whitespace() || c == '{' || c == '}' || c == ',' && braces == 0 => {
                return Some(at);
            }
            _ => {}
        }
        previous = c;
    }
    (!quoted).then_some(text.len())
}

fn check_includes(words: &[Word<'_>]) -> Result<(), String> {
    for (index, word) in words.iter().enumerate() {
        let Some(glued) = word.text.trim_start_matches('#').strip_prefix("include") else {
            continue;
        };
        let mut following =
            std::iter::once(glued).chain(words[index + 1..].iter().map(|word| word.text));
        let target = following
            .find(|text| !matches!(*text, "" | "if" | "exists"))
            .unwrap_or_default();
        if !["<abstractions/", "<tunables/"]
            .iter()
            .any(|folder| target.starts_with(folder))
            || target.contains("..")
        {
            return Err(format!(
                "line {}: only <abstractions/...> and <tunables/...> can be included; paste the rules in",
                word.line
            ));
        }
    }
    Ok(())
}

pub(super) fn render(
    name: &str,
    policy: &str,
    complain: bool,
    warnings: &mut Warnings,
) -> Result<String, String> {
    if let Some(at) = policy.find(|c: char| c.is_control() && !c.is_ascii_whitespace()) {
        return Err(format!(
            "line {}: there is a control character; remove it",
            policy[..at].split('\n').count()
        ));
    }
    let words = words(policy)?;
    check_includes(&words)?;
    let expected = format!("write one block that starts with: profile {name} {{");
    let open = words
        .iter()
        .position(|word| word.text == "{")
        .ok_or(format!("line 1: there is no profile; {expected}"))?;
    let start = words[..open]
        .iter()
        .position(|word| word.text == "profile")
        .unwrap_or(open);
    let header = &words[start..open];
    if header
        .get(1)
        .is_none_or(|word| word.text.trim_matches('"') != name)
    {
        return Err(format!(
            "line {}: the profile must have the object's name; {expected}",
            words[start].line
        ));
    }
    let flags: String = header[2..]
        .iter()
        .flat_map(|word| [word.text, " "])
        .collect();
    let inside = flags
        .trim_start_matches("flags")
        .trim_start_matches([' ', '='])
        .trim_end()
        .strip_prefix('(')
        .and_then(|rest| rest.strip_suffix(')'));
    let Some(flags) = inside
        .filter(|inside| !inside.contains(['(', ')']))
        .or(flags.is_empty().then_some(""))
    else {
        return Err(format!(
            "line {}: {} would attach the profile to programs of the node; keep only flags=(...)",
            words[open].line,
            Quoted(flags.trim())
        ));
    };
    let mut depth = 0_usize;
    for (index, word) in words.iter().enumerate().skip(open) {
        if depth == 0 && index > open {
            return Err(format!(
                "line {}: {} follows the end of the profile; use one object for each profile",
                word.line,
                Quoted(word.text)
            ));
        }
        depth = depth + usize::from(word.text == "{") - usize::from(word.text == "}");
        if complain && word.text == "deny" {
            warnings.add(|| {
                format!(
                    "spec.policy, line {}: a deny rule denies in complain mode too",
                    word.line
                )
            });
        }
    }
    if depth > 0 {
        return Err(format!(
            "line {}: this block is never closed; add a }}",
            words[open].line
        ));
    }
    if !complain {
        return Ok(format!("{}\n", policy.trim_end()));
    }
    let others = flags
        .split([' ', ','])
        .filter(|flag| !matches!(*flag, "" | "enforce" | "complain" | "kill"));
    let flags = ["complain"]
        .into_iter()
        .chain(others)
        .collect::<Vec<_>>()
        .join(",");
    let (before, after) = (header[1].at.end, words[open].at.start);
    // The parser's line numbers must stay those of the user's text.
    let breaks = "\n".repeat(policy[before..after].matches('\n').count());
    Ok(format!(
        "{} flags=({flags}){breaks} {}\n",
        &policy[..before],
        policy[after..].trim_end()
    ))
}

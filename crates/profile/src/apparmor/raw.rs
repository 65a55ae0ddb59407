//! AppArmor's own text. It may define one profile, of the object's name, that attaches to no program on the node.
//!
//! The agent asks the real parser for the names again.

use super::{
    tree::{self, Header, Kind, Statement},
    words::{Reader, Word},
};
use crate::message::{Quoted, Warnings};

/// Whether a file is in the two folders that are meant to be included. A backslash could spell a dot.
pub(crate) fn may_include(file: &str) -> bool {
    let is_in_folder = file.starts_with("<abstractions/") || file.starts_with("<tunables/");
    is_in_folder && !file.contains("..") && !file.contains('\\')
}

/// Refuses what no editor shows. The error starts with its line.
pub(crate) fn check_characters(policy: &str) -> Result<(), String> {
    match policy.find(|c: char| c.is_control() && !c.is_ascii_whitespace()) {
        Some(at) => Err(format!(
            "line {}: there is a control character; remove it",
            policy[..at].split('\n').count()
        )),
        None => Ok(()),
    }
}

fn check_includes(statements: &[Statement]) -> Result<(), String> {
    for statement in tree::all(statements) {
        if let Some(file) = statement.included() {
            if !may_include(file) {
                return Err(format!(
                    "line {}: only <abstractions/...> and <tunables/...> can be included; paste the rules in",
                    statement.line
                ));
            }
        } else if statement.kind != Kind::Variable {
            // Another version of the parser might see the rule end earlier, and then obey this word.
            let is_include =
                |word: &&Word| word.text == "include" || word.text.starts_with("#include");
            if let Some(word) = statement.words.iter().find(is_include) {
                return Err(format!(
                    "line {}: include stands inside a rule; end that rule with a comma, and put a space after include",
                    word.line
                ));
            }
        }
    }
    Ok(())
}

/// There must be one profile, with the object's name and no attachment.
fn check_profile(name: &str, statements: &[Statement]) -> Result<(), String> {
    let expected = format!("write one block that starts with: profile {name} {{");
    let is_block = |one: &Statement| matches!(one.kind, Kind::Profile | Kind::Block);
    let Some(index) = statements.iter().position(is_block) else {
        return Err(format!("line 1: there is no profile; {expected}"));
    };
    let profile = &statements[index];
    let is_named = |header: &Header| profile.keyword() == "profile" && header.name.bare() == name;
    let Some(header) = profile.header().filter(is_named) else {
        return Err(format!(
            "line {}: the profile must have the object's name; {expected}",
            profile.line
        ));
    };
    if let Some(first) = header.attachment.first() {
        let words: Vec<&str> = header.attachment.iter().map(|word| word.text).collect();
        return Err(format!(
            "line {}: {} would attach the profile to programs of the node; keep only flags=(...)",
            first.line,
            Quoted(&words.join(" "))
        ));
    }
    if let Some(next) = statements.get(index + 1) {
        return Err(format!(
            "line {}: {} follows the end of the profile; use one object for each profile",
            next.line,
            Quoted(next.words.first().map_or("{", |word| word.text))
        ));
    }
    Ok(())
}

pub(super) fn render(
    name: &str,
    policy: &str,
    complain: bool,
    warnings: &mut Warnings,
) -> Result<String, String> {
    check_characters(policy)?;
    let policy = policy.trim_end();
    let rewritten = complain.then(|| with_complain_flag(name, policy)).flatten();
    let text = rewritten.as_deref().unwrap_or(policy);
    let statements = tree::parse(text)?;
    check_includes(&statements)?;
    check_profile(name, &statements)?;
    if complain {
        if rewritten.is_none() {
            let line = statements.last().map_or(1, |profile| profile.line);
            return Err(format!(
                "line {line}: the flag complain cannot be added; start the block with: profile {name} flags=(...) {{"
            ));
        }
        let words = tree::all(&statements).flat_map(|statement| &statement.words);
        for word in words.filter(|word| word.text == "deny") {
            warnings.add(|| {
                format!(
                    "spec.policy, line {}: a deny rule denies in complain mode too",
                    word.line
                )
            });
        }
    }
    Ok(format!("{text}\n"))
}

/// Writes all between the profile's name and its `{` anew, if that is only flags. They may be spaced and commented in
/// ways that the parser would refuse, so this comes before parsing.
fn with_complain_flag(name: &str, policy: &str) -> Option<String> {
    let start = Reader::new(policy).find_profile()? + "profile".len();
    let named = policy[start..].trim_start();
    let quoted = format!("\"{name}\"");
    let rest = named.strip_prefix(&quoted).or_else(|| {
        let rest = named.strip_prefix(name);
        rest.filter(|rest| rest.starts_with(char::is_whitespace))
    })?;
    let (written, length) = up_to_brace(rest)?;
    let list = written.trim().trim_start_matches("flags");
    let list = list.trim_start_matches(|c: char| c == '=' || c.is_whitespace());
    let inside = match list.strip_prefix('(') {
        Some(inside) => inside.strip_suffix(')')?,
        None => written.trim().is_empty().then_some("")?,
    };
    let mut flags = vec!["complain"];
    let others = inside.split(|c: char| c == ',' || c.is_whitespace());
    flags.extend(others.filter(|flag| !matches!(*flag, "" | "enforce" | "complain" | "kill")));
    // The parser's line numbers must stay those of the user's text.
    let breaks = "\n".repeat(rest[..length].matches('\n').count());
    Some(format!(
        "{} flags=({}){breaks} {}",
        &policy[..policy.len() - rest.len()],
        flags.join(","),
        &rest[length..]
    ))
}

/// The text before the first `{` outside parentheses, without its comments, and the place of that brace.
fn up_to_brace(text: &str) -> Option<(String, usize)> {
    let (mut kept, mut is_in_list, mut is_in_comment) = (String::new(), false, false);
    for (at, c) in text.char_indices() {
        let starts_word =
            kept.is_empty() || kept.ends_with(|c: char| c == ',' || c.is_whitespace());
        is_in_comment = c != '\n' && (is_in_comment || (c == '#' && starts_word));
        match c {
            _ if is_in_comment => continue,
            '{' if !is_in_list => return Some((kept, at)),
            '(' | ')' => is_in_list = c == '(',
            _ => {}
        }
        kept.push(c);
    }
    None
}

//! CIL text, which must stay inside the profile's block.

use berth_api::selinux::RawSelinuxProfileSpec;

use super::{Limits, block};
use crate::{Rendered, message::Warnings};

/// Statements that change the whole policy or another block, or that would hide a failure.
const BARRED: &str = "block blockabstract blockstart booleanif category categoryorder class classcommon classmap \
    classmapping classorder common constrain context defaultrange defaultrole defaulttype defaultuser dominance filecon \
    fsuse genfscon handleunknown in level levelrange mls mlsconstrain mlsvalidatetrans netifcon nodecon optional policycap \
    portcon role roletype selinuxuser selinuxuserdefault sensitivity sensitivityorder sid sidcontext sidorder tunable \
    tunableif typepermissive user userrole validatetrans";
const MAX_DEPTH: usize = 32;

/// The parentheses, strings and symbols of one line, and the line without its comment.
fn tokens(line: &str) -> Result<(Vec<&str>, &str), &'static str> {
    let (mut tokens, mut rest) = (Vec::new(), line.trim_start());
    while !rest.is_empty() && !rest.starts_with(';') {
        let length = match rest.strip_prefix('"') {
            Some(inside) => {
                inside
                    .find('"')
                    .ok_or("a quote is not closed; close it on the same line")?
                    + 2
            }
            None => rest
                .find(|c: char| c.is_whitespace() || "();\"".contains(c))
                .unwrap_or(rest.len())
                .max(1),
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    let code = line[..line.len() - rest.len()].trim_end();
    // CIL ends a line at a carriage return too, so one inside a string would read differently there.
    if code
        .chars()
        .all(|c| c.is_ascii_graphic() || c == ' ' || c == '\t')
    {
        Ok((tokens, code))
    } else {
        Err("CIL takes only printable ASCII; remove the rest")
    }
}

/// Checks the text and puts it in its block, with every line keeping its number.
pub fn render_raw(
    name: &str,
    spec: &RawSelinuxProfileSpec,
    limits: &Limits,
) -> Result<Rendered, String> {
    let name = block(name)?;
    let (mut code, mut recent, mut open) = (Vec::new(), ["", ""], Vec::new());
    let mut has_process = false;
    for (number, line) in (1..).zip(spec.policy.as_deref().unwrap_or_default().lines()) {
        let blame = |fault: &str| format!("spec.policy, line {number}: {fault}");
        let (tokens, line) = tokens(line).map_err(blame)?;
        for token in tokens {
            // CIL takes a quoted word for the word.
            let word = token.trim_matches('"');
            // Deeper down such a word is a statement only in a macro, and otherwise a class or a permission.
            let is_statement = recent[1] == "("
                && (open.len() == 1 || open.first().is_some_and(|(_, head)| *head == "macro"));
            match token {
                "(" if open.len() == MAX_DEPTH => {
                    return Err(blame("the parentheses are nested too deeply"));
                }
                "(" => open.push((number, "")),
                ")" => drop(
                    open.pop()
                        .ok_or_else(|| blame("this ) closes nothing; remove it"))?,
                ),
                _ if open.is_empty() => {
                    return Err(blame(
                        "there is text outside any statement; put it in ( ) or after a ;",
                    ));
                }
                _ if is_statement
                    && BARRED
                        .split(' ')
                        .any(|barred| barred.eq_ignore_ascii_case(word)) =>
                {
                    return Err(blame(&format!(
                        "a profile may not hold the statement {word}; remove it"
                    )));
                }
                _ if recent == ["(", "blockinherit"] => {
                    limits.check_template(word).map_err(|fault| blame(&fault))?;
                    has_process = true;
                }
                _ => has_process |= recent == ["(", "type"] && word == "process",
            }
            if let (Some((_, head)), "(") = (
                open.last_mut().filter(|_| token != "(" && token != ")"),
                recent[1],
            ) {
                *head = word;
            }
            recent = [
                recent[1],
                if matches!(word, "(" | ")") {
                    token
                } else {
                    word
                },
            ];
        }
        code.push(line);
    }
    if let Some((number, _)) = open.first() {
        return Err(format!(
            "spec.policy, line {number}: this ( is never closed; add a )"
        ));
    }
    if !has_process {
        return Err(
            "spec.policy: it has no type process for pods to name; start it with (blockinherit container)".into()
        );
    }
    // Some releases of the Security Profiles Operator call the type NAME_.process.
    let alias =
        format!("(block {name}_ (typealias process) (typealiasactual process .{name}.process))");
    Rendered::of(
        format!("(block {name} {}\n)\n{alias}\n", code.join("\n")),
        Warnings::default(),
    )
}

//! A CIL module as a `RawSelinuxProfile`.

use berth_api::Kind;
use serde_json::json;

use super::{Imported, object_name, resource};

fn code(text: &str, comment: char) -> impl Iterator<Item = &str> {
    text.lines()
        .map(str::trim)
        .filter(move |line| !line.is_empty() && !line.starts_with(comment))
}

pub(super) fn is_cil(text: &str) -> bool {
    code(text, ';')
        .next()
        .is_some_and(|line| line.starts_with('('))
}
pub(super) fn import(
    text: &str,
    name: Option<&str>,
    fallback: &str,
) -> Result<Vec<Imported>, String> {
    Ok(vec![cil(text, name, fallback)])
}
/// A module that is one block gives its statements, and its name.
fn cil(text: &str, name: Option<&str>, fallback: &str) -> Imported {
    let body: Vec<&str> = code(text, ';')
        .map(|line| {
            line.split_once(';')
                .filter(|(code, _)| !code.contains('"'))
                .map_or(line, |(code, _)| code.trim_end())
        })
        .collect();
    let body = body.join("\n");
    let block = body
        .strip_prefix("(block")
        .filter(|rest| rest.starts_with(char::is_whitespace))
        .and_then(|rest| {
            rest.trim_start()
                .strip_suffix(')')?
                .split_once(char::is_whitespace)
        });
    let (own, statements) = block.unwrap_or((fallback, &body));
    let name = name.map_or_else(|| object_name(own), Into::into);
    let renamed = block.is_some() && own != name;
    let statements = statements
        .trim()
        .replace(&format!(" {own}.process"), " process");
    let notes = renamed.then(|| {
        format!("the type {own}.process is now {name}.process; change the pods that name it")
    });
    Imported {
        object: resource(
            Kind::RawSelinux,
            &name,
            &json!({"policy": statements + "\n"}),
        ),
        notes: notes.into_iter().collect(),
    }
}

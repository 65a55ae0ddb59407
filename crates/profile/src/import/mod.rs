//! Turning other formats, and older manifests, into today's resources.

mod docker;
mod manifest;

use berth_api::{Kind, spo};
pub use docker::{DEFAULT_CAPABILITIES, Target, seccomp};
pub use manifest::{daemon_fields, upgrade, upgrade_spec};
use serde_json::{Value, json};

/// A resource, and what could not be kept exactly.
#[derive(Debug)]
pub struct Imported {
    /// The resource.
    pub object: Value,
    /// What its owner should know.
    pub notes: Vec<String>,
}

/// A profile object.
pub fn resource(kind: Kind, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": format!("{}/v1", spo::GROUP), "kind": kind.name(), "metadata": {"name": name}, "spec": spec})
}

/// An object name from any text.
pub fn object_name(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

fn code(text: &str, comment: char) -> impl Iterator<Item = &str> {
    text.lines()
        .map(str::trim)
        .filter(move |line| !line.is_empty() && !line.starts_with(comment))
}

/// AppArmor text or CIL, if that is what this is. `name` is the one that was asked for, and `fallback` the file's.
pub fn policy(text: &str, name: Option<&str>, fallback: &str) -> Option<Imported> {
    if code(text, ';')
        .next()
        .is_some_and(|line| line.starts_with('('))
    {
        return Some(cil(text, name, fallback));
    }
    let opens = |line: &&str| {
        line.split_whitespace().next().is_some_and(|word| {
            word == "profile" || word.starts_with(['/', '"']) && !word.ends_with([':', ','])
        })
    };
    let is_manifest = code(text, '#').any(|line| {
        line.starts_with("apiVersion:")
            || line.contains("\"apiVersion\"")
            || line.contains("\"defaultAction\"")
    });
    let header = code(text, '#')
        .find(opens)
        .filter(|_| !is_manifest && text.contains('{'))?;
    let header = header
        .split_once(" {")
        .map_or(header, |(header, _)| header)
        .trim_end_matches('{');
    let mut words = header
        .split_whitespace()
        .skip_while(|word| *word == "profile");
    let own = words.next()?.trim_matches('"');
    let flags = header.find("flags").map_or("", |at| &header[at..]);
    let name = name.map_or_else(
        || {
            if berth_api::is_subdomain(own) {
                own.into()
            } else {
                object_name(own)
            }
        },
        Into::into,
    );
    let attached = own.starts_with('/')
        || words
            .next()
            .is_some_and(|word| word.starts_with(['/', '@', '"']));
    let mut notes = Vec::from_iter((own != name).then(|| {
        format!("the profile {own} is now called {name}; change any rule that names it as a peer")
    }));
    notes.extend(
        attached.then(|| "it no longer attaches to a program; a pod gets it by naming it".into()),
    );
    let at = header.as_ptr().addr() - text.as_ptr().addr();
    let policy = format!(
        "{}{}{}",
        &text[..at],
        format!("profile {name} {flags}").trim_end(),
        &text[at + header.len()..]
    );
    Some(Imported {
        object: resource(
            Kind::AppArmor,
            &name,
            &json!({"policy": format!("{}\n", policy.trim())}),
        ),
        notes,
    })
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

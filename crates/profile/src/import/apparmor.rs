//! AppArmor text as an `AppArmorProfile`.

use berth_api::Kind;
use serde_json::json;

use super::{Imported, object_name, resource};

fn code(text: &str, comment: char) -> impl Iterator<Item = &str> {
    text.lines()
        .map(str::trim)
        .filter(move |line| !line.is_empty() && !line.starts_with(comment))
}

pub(super) fn is_apparmor(text: &str) -> bool {
    old(text, None).is_some()
}
pub(super) fn import(text: &str, name: Option<&str>) -> Result<Vec<Imported>, String> {
    Ok(Vec::from_iter(old(text, name)))
}
fn old(text: &str, name: Option<&str>) -> Option<Imported> {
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

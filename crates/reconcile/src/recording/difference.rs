//! How a result differs from the profile that it was put beside.

use berth_api::Kind;
use berth_index::{
    Index, clip,
    profiles::{Catalog, Profile},
};
use berth_mutate::text;
use berth_profile::meaning;
use serde_json::{Value, json};

/// With their command, so many lines of this length fit into an Event.
const LINES: usize = 5;
const LINE_BYTES: usize = 90;

/// The first differences, and the command that prints them all.
pub(super) fn describe(index: &Index, kind: Kind, kept: &Value, result: &Value) -> String {
    let [old, new] = [kept, result].map(|profile| text(&profile["metadata"]["name"]));
    let lines = match (render(index, kind, kept), render(index, kind, result)) {
        (Some(old), Some(new)) => meaning::diff(kind.module(), &old, &new),
        _ => return format!("It cannot be compared with {old}; see the status of both."),
    };
    if lines.is_empty() {
        return format!("It allows and denies the same as {old}.");
    }
    let first = lines.iter().take(LINES).map(|line| clip(line, LINE_BYTES));
    let mut listed = first.collect::<Vec<_>>().join(" | ");
    if lines.len() > LINES {
        listed = format!("{listed} | and {} more", lines.len() - LINES);
    }
    let export = match kind {
        Kind::Seccomp => "berth profile export".to_owned(),
        _ => format!("berth profile export --kind {kind}"),
    };
    format!(
        "It differs from {old} in: {listed}. In full: berth profile diff <({export} --with-bases {old}) <({export} {new})"
    )
}

/// A profile with bases is rendered by the index, which knows whose they are and whether it may have them.
fn render(index: &Index, kind: Kind, object: &Value) -> Option<String> {
    let name = text(&object["metadata"]["name"]);
    let bare = json!({"metadata": {"name": name}, "spec": object["spec"]});
    let profile = Profile::read(kind, &bare.to_string()).ok()?;
    let has_bases = !profile.spec().ok()?.parents().1.is_empty();
    let alone = Catalog::new(index.catalog().policy().clone(), [profile]);
    let catalog = if has_bases { index.catalog() } else { &alone };
    catalog.render(catalog.get(&kind.key(name))?).ok()
}

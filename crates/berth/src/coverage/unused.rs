//! `berth coverage --unused`.

use berth_coverage::{Contents, Inspector, Unused};
use berth_index::Source;
use serde_json::json;

use super::{
    Format,
    cells::{self, Table},
    view::View,
};
use crate::{kinds, output};

/// Says whether the answer is in doubt, because something could not be seen.
pub fn print(view: &View, format: Format) -> anyhow::Result<bool> {
    let (unused, unseen) = find(view);
    let mut closing = vec![match &view.wanted.namespace {
        Some(namespace) => format!(
            "In {namespace}: {} unused. Profiles, policies and sidecars serve the whole cluster; see them with -A.",
            unused.len()
        ),
        None => format!("{} unused.", unused.len()),
    }];
    closing.extend_from_slice(&unseen);
    match format {
        Format::Text | Format::Wide => output::print(&table(&unused).with_closing(&closing))?,
        Format::Json => {
            let document = json!({"unused": unused, "unseen": unseen});
            output::print(&cells::json(&document)?)?;
        }
        Format::Csv => {
            output::print(&records(&unused).csv()?)?;
            eprint!("{}", cells::sentences(&closing));
        }
    }
    Ok(!unseen.is_empty())
}

/// What is unused, and what could not be seen.
fn find(view: &View) -> (Vec<Unused>, Vec<String>) {
    let mut unseen = view.unseen.clone();
    // Without their labels, every rule would seem to select nothing.
    if !view.index.watches().is_known(Source::Namespaces) {
        unseen.push("Without the namespaces, nothing can be called unused.".into());
        return (Vec::new(), unseen);
    }
    let contents = Contents::new(Vec::new());
    let mut inspector = Inspector::new(&contents);
    for pod in &view.pods.live {
        inspector.inspect(&view.index, pod);
    }
    let matches = inspector.into_matches();
    if matches.has_unchecked_pod || !view.pods.unreadable.is_empty() {
        unseen.push(
            "Some pods are too large or cannot be read, and may use these. Without --unused, they are listed as unknown."
                .into(),
        );
    }
    (matches.unused(&view.index), unseen)
}

/// With the names that `why` takes.
fn table(unused: &[Unused]) -> Table {
    let mut table = Table::new(&[("NAME", true), ("WHY", true)]);
    for one in unused {
        let kind = kinds::word_for(one.kind);
        let name = match one.namespace.as_str() {
            "" => format!("{kind}/{}", one.name),
            namespace => format!("{kind}/{namespace}/{}", one.name),
        };
        table.push([name, one.why.clone()]);
    }
    table
}

fn records(unused: &[Unused]) -> Table {
    let columns = ["kind", "namespace", "name", "why"].map(|title| (title, true));
    let mut table = Table::new(&columns);
    for one in unused.iter().cloned() {
        table.push([one.kind.into(), one.namespace, one.name, one.why]);
    }
    table
}

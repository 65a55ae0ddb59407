//! Writing results to standard output.

use std::io::{ErrorKind, Write};

use serde_json::{Value, json};

/// Prints text. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Objects as YAML documents.
pub fn yaml<'a>(objects: impl IntoIterator<Item = &'a Value>) -> anyhow::Result<String> {
    let documents: Result<Vec<String>, _> = objects.into_iter().map(serde_saphyr::to_string).collect();
    Ok(documents?.join("---\n"))
}

/// One object as JSON, or several as a `List`.
pub fn json(objects: &[Value]) -> String {
    match objects {
        [object] => format!("{object:#}\n"),
        _ => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
    }
}

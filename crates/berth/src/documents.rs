//! Reading files as people save them. Every command that takes a file reads it here.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};
use berth_documents::Budget;
use serde_json::Value;

/// The API server takes no object over 3 MiB, so this leaves room for many.
const MAX_BYTES: u64 = 32 << 20;

/// How messages name a file.
pub fn label(path: &Path) -> String {
    if path == "-" {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// The text of a file, or of standard input for `-`, with no byte order mark and with plain line ends.
pub fn text(path: &Path) -> anyhow::Result<String> {
    let read = || {
        let source: Box<dyn Read> = if path == "-" {
            Box::new(std::io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let mut bytes = Vec::new();
        source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_BYTES,
            "it is over {} MiB; split it",
            MAX_BYTES >> 20
        );
        Ok(berth_documents::decode(&bytes)?)
    };
    read().with_context(|| format!("cannot read {}", label(path)))
}

/// The documents in YAML or JSON text. Lists are unpacked, and empty documents left out.
pub fn parse(text: &str) -> anyhow::Result<Vec<Value>> {
    let documents = berth_documents::parse(text)?;
    Ok(documents.into_iter().map(|one| one.value).collect())
}

/// The Kubernetes objects in a file. A key with two values gets a warning.
pub fn objects(path: &Path) -> anyhow::Result<Vec<Value>> {
    objects_within(path, &mut Budget::of_command())
}

/// The same for one of several files that are in memory together.
pub fn objects_within(path: &Path, budget: &mut Budget) -> anyhow::Result<Vec<Value>> {
    let file = label(path);
    let documents = berth_documents::parse_within(&text(path)?, budget)
        .map_err(|error| anyhow!("{file}:{}: {}", error.line, error.message))?;
    let mut objects = Vec::new();
    for (index, document) in documents.into_iter().enumerate() {
        ensure!(
            document.value["kind"].is_string() && document.value["apiVersion"].is_string(),
            "{file}:{}: document {} is not a Kubernetes object; it needs apiVersion and kind",
            document.lines.of(&[]),
            index + 1
        );
        for duplicate in &document.duplicates {
            eprintln!("warning: {file}:{}: {duplicate}", duplicate.line);
        }
        objects.push(document.value);
    }
    Ok(objects)
}

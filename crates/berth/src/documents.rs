//! Reading files as people save them. Every command that takes a file reads it here.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, bail, ensure};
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
        decode(&bytes)
    };
    read().with_context(|| format!("cannot read {}", label(path)))
}

/// PowerShell's `>` writes UTF-16.
fn decode(bytes: &[u8]) -> anyhow::Result<String> {
    let wide = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>())
            .ok()
            .filter(|_| rest.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok(),
    };
    let text = text
        .filter(|text| !text.contains('\0'))
        .context("it is not text in UTF-8 or UTF-16; save it as UTF-8")?;
    // Files that were joined with `cat` have a mark at the start of each part.
    let text = text
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace("\n\u{feff}", "\n");
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// The documents in YAML or JSON text. Lists are unpacked, and empty documents left out.
pub fn parse(text: &str) -> anyhow::Result<Vec<Value>> {
    // No string in JSON spans lines, so such a line can only be a comment.
    let bare = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect::<Vec<_>>()
        .join("\n");
    let json: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&bare)
        .into_iter()
        .collect();
    let documents = json.or_else(|_| {
        // As in kubectl, 0644 is octal.
        let options = serde_saphyr::options! {
            legacy_octal_numbers: true,
            budget: serde_saphyr::budget! { max_documents: 100_000, max_nodes: 4_000_000, max_events: 8_000_000 },
        };
        serde_saphyr::from_multiple_with_options::<Value>(text, options).map_err(|error| anyhow!("{error}"))
    })?;
    Ok(documents.into_iter().flat_map(unpack).collect())
}

fn unpack(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"]
        .as_str()
        .is_some_and(|kind| kind.ends_with("List"))
        && document.get("items").is_some();
    match if is_list {
        document["items"].take()
    } else {
        document
    } {
        Value::Array(items) => items.into_iter().flat_map(unpack).collect(),
        Value::Null => Vec::new(),
        other => vec![other],
    }
}

/// The Kubernetes objects in a file.
pub fn objects(path: &Path) -> anyhow::Result<Vec<Value>> {
    let documents =
        parse(&text(path)?).with_context(|| format!("{} is neither YAML nor JSON", label(path)))?;
    if let Some(at) = documents
        .iter()
        .position(|one| !one["kind"].is_string() || !one["apiVersion"].is_string())
    {
        bail!(
            "{}: document {} is not a Kubernetes object; it needs apiVersion and kind",
            label(path),
            at + 1
        );
    }
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_way_of_saving_two_objects_reads_the_same() {
        let yaml = "kind: A\nmode: 0644\n---\nkind: B\n";
        let wide: Vec<u8> = format!("\u{feff}{yaml}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let texts = [
            yaml.to_owned(),
            format!("\u{feff}{}", yaml.replace('\n', "\r\n")),
            format!("# a comment\n---\n---\n{yaml}---\n# only a comment\n...\n"),
            "kind: List\nitems:\n- {kind: A, mode: 0644}\n- {kind: B}\n".into(),
            "{\n\t// a comment\n\t\"kind\": \"A\",\n\t\"mode\": 420\n}\n{\"kind\": \"B\"}".into(),
        ];
        for bytes in texts.map(String::into_bytes).into_iter().chain([wide]) {
            let read = parse(&decode(&bytes).unwrap()).unwrap();
            assert_eq!(
                read,
                [json!({"kind": "A", "mode": 420}), json!({"kind": "B"})]
            );
        }
    }

    #[test]
    fn deep_nesting_and_exploding_aliases_are_errors() {
        assert!(parse(&"[".repeat(100_000)).is_err());
        let level = |n: u32| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
        assert!(
            parse(&format!(
                "a0: &a0 x\n{}",
                (1..12).map(level).collect::<String>()
            ))
            .is_err()
        );
    }
}

//! Writing YAML. `serde_saphyr` lays it out, and gets quotes forced on the strings that kubectl would misread.

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_saphyr::DoubleQuoted;

use crate::scalar::Scalar;

/// One YAML document, which kubectl reads as this value.
pub fn to_yaml(value: &Value) -> String {
    // It fails only for options and types that are not used here. JSON is YAML too.
    let text = serde_saphyr::to_string(&Exact(value)).unwrap_or_else(|_| format!("{value}\n"));
    // kubectl cuts a file at a line that starts with `---`, even if that is the start of a key.
    if text.lines().any(|line| line.starts_with("---")) {
        return text.lines().flat_map(|line| ["  ", line, "\n"]).collect();
    }
    text
}

struct Exact<'a>(&'a Value);

impl Serialize for Exact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::String(text) if needs_quotes(text) => DoubleQuoted(text).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Exact)),
            Value::Object(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key, Exact(value))))
            }
            other => other.serialize(serializer),
        }
    }
}

fn needs_quotes(text: &str) -> bool {
    // kubectl finds the indentation of a block from its first line, and takes a tab there for bad indentation.
    let starts_with_tab = text.trim_start_matches('\n').starts_with('\t');
    starts_with_tab || !matches!(Scalar::plain(text), Scalar::Text(_))
}

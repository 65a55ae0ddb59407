//! Reading raw JSON, in which anything may be absent or of the wrong type.

use serde_json::Value;

/// The items of a list; none if it is no list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string; empty if it is none.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether `stored` has all that `written` says. The API server adds defaults to what it is sent, and drops zero values.
pub fn covers(stored: &Value, written: &Value) -> bool {
    match (stored, written) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(key, value)| covers(&stored[key], value)),
        (_, Value::Array(list)) => list
            .iter()
            .all(|item| items(stored).iter().any(|other| covers(other, item))),
        (Value::Null, _) => {
            written.is_null() || *written == false || *written == "" || *written == 0
        }
        _ => stored == written,
    }
}

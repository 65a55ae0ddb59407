//! What the API server asks of every object's metadata.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{schema::Walk, text};

const MAX_WORD: usize = 63;
const MAX_ANNOTATION_BYTES: usize = 256 * 1024;
const WORD: &str = "at most 63 letters, digits, - _ and ., with a letter or a digit at each end";

pub(super) fn schema() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    let schema = settings
        .into_generator()
        .into_root_schema_for::<ObjectMeta>();
    schema.to_value()
}

/// Checks what the schema cannot say.
pub(super) fn check(metadata: &Value, walk: &mut Walk) {
    if !berth_api::is_subdomain(text(&metadata["name"])) {
        walk.refuse_at(
            &["metadata", "name"],
            "use lower-case letters, digits, - and .",
        );
    }
    let entries = |field: &str| metadata[field].as_object().into_iter().flatten();
    let bad_key = format!("this cannot be a key; after any prefix and /, use {WORD}");
    for (key, value) in entries("labels") {
        let field = ["metadata", "labels", key];
        if !is_key(key) {
            walk.refuse_at(&field, &bad_key);
        } else if !text(value).is_empty() && !is_word(text(value)) {
            walk.refuse_at(
                &field,
                &format!("a label cannot have this value; use {WORD}"),
            );
        }
    }
    let mut bytes = 0;
    for (key, value) in entries("annotations") {
        bytes += key.len() + text(value).len();
        if !is_key(&key.to_lowercase()) {
            walk.refuse_at(&["metadata", "annotations", key], &bad_key);
        }
    }
    if bytes > MAX_ANNOTATION_BYTES {
        let fault = "together they have over 256 KiB; shorten them";
        walk.refuse_at(&["metadata", "annotations"], fault);
    }
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => berth_api::is_subdomain(prefix) && is_word(name),
        None => is_word(key),
    }
}

fn is_word(word: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    word.len() <= MAX_WORD
        && word.starts_with(is_alphanumeric)
        && word.ends_with(is_alphanumeric)
        && word
            .chars()
            .all(|c| is_alphanumeric(c) || "-_.".contains(c))
}

//! The first step in reading an object.

use berth_api::lenient;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::clip;

/// An object whose spec and status are still text, so that a fault in one of them spoils nothing else.
#[derive(Deserialize)]
pub(crate) struct Envelope<'a> {
    #[serde(default, deserialize_with = "lenient::metadata")]
    pub metadata: ObjectMeta,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    #[serde(borrow)]
    status: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    pub fn read(json: &'a str) -> Result<Self, String> {
        decode(json)
    }

    pub fn spec_text(&self) -> &'a str {
        self.spec.map_or("null", RawValue::get)
    }

    pub fn spec<T: Deserialize<'a>>(&self) -> Result<T, String> {
        decode_field("spec", self.spec_text())
    }

    /// A status that cannot be read counts as empty, and so is written afresh.
    pub fn status<T: DeserializeOwned + Default>(&self) -> T {
        let read = self.status.and_then(|status| decode(status.get()).ok());
        read.unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    decode_field("", json)
}

/// An error names the field at fault, beginning with `field`. It can quote its input, which may be large.
fn decode_field<'a, T: Deserialize<'a>>(field: &str, json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| {
        let path = format!("{field}.{}", path_of_fault::<T>(json));
        let error = error.to_string();
        match path.trim_matches('.') {
            "" => clip(&error, 300).into(),
            path => format!("{}: {}", clip(path, 100), clip(&error, 300)),
        }
    })
}

/// Keeping track of the path is slow, so it is done only in a second reading of what has failed.
fn path_of_fault<'a, T: Deserialize<'a>>(json: &'a str) -> String {
    let mut text = serde_json::Deserializer::from_str(json);
    match serde_path_to_error::deserialize::<_, T>(&mut text) {
        Ok(_) => String::new(),
        Err(error) => error.path().to_string(),
    }
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    Some(metadata.annotations.as_ref()?.get(key)?)
}

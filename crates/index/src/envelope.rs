//! The first step in reading an object.

use berth_api::lenient;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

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
        decode(self.spec_text()).map_err(|error| format!("spec: {error}"))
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

/// An error can quote its input, which may be large.
pub(crate) fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, String> {
    serde_json::from_str(json).map_err(|error| crate::clip(&error.to_string(), 300).into())
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    Some(metadata.annotations.as_ref()?.get(key)?)
}

//! A copy of a collection, for followers that keep a small record of each object.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::News;

/// Decodes an object, without its `managedFields` if need be. Anyone who may edit the object can put a time there that
/// the Kubernetes types cannot hold.
pub fn decode<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    if let Ok(object) = serde_json::from_str(json) {
        return Ok(object);
    }
    let mut object: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
    let metadata = object.get("metadata").map_or("{}", |raw| raw.get());
    let mut metadata: BTreeMap<String, &RawValue> = serde_json::from_str(metadata)?;
    metadata.remove("managedFields");
    let metadata = serde_json::value::to_raw_value(&metadata)?;
    object.insert("metadata".into(), &metadata);
    serde_json::from_str(&serde_json::to_string(&object)?)
}

/// Each object's record, or why it has none.
type Records<T> = BTreeMap<String, Result<T, String>>;

/// The records of a collection, by `NAME` or `NAMESPACE/NAME`. It never shows a half-finished list.
pub struct Mirror<T> {
    /// `None` until the first list is complete.
    records: Option<Records<T>>,
    /// The list that is under way.
    listing: Option<Records<T>>,
    is_current: bool,
}

impl<T> Default for Mirror<T> {
    fn default() -> Self {
        Self {
            records: None,
            listing: None,
            is_current: false,
        }
    }
}

impl<T: PartialEq> Mirror<T> {
    /// Takes in news, making each record with `read`. Says whether anything that the mirror shows has changed.
    pub fn apply(
        &mut self,
        news: &News<'_>,
        read: impl FnOnce(&str) -> serde_json::Result<T>,
    ) -> bool {
        match news {
            News::Listing => {
                self.listing = Some(Records::new());
                self.set_current(false)
            }
            News::Put(json) => self.put(key(json), read(json).map_err(|error| error.to_string())),
            News::Delete(json) => {
                let records = self.records.get_or_insert_default();
                records.remove(&key(json)).is_some()
            }
            News::Listed => {
                self.records = self.listing.take();
                self.set_current(true)
            }
            News::Lost(_) | News::Missing => {
                self.listing = None;
                self.set_current(false)
            }
            News::Resumed => self.set_current(true),
            News::Reached(_) => false,
        }
    }

    fn put(&mut self, key: String, record: Result<T, String>) -> bool {
        if let Some(listing) = &mut self.listing {
            listing.insert(key, record);
            return false;
        }
        let records = self.records.get_or_insert_default();
        let is_new = records.get(&key) != Some(&record);
        records.insert(key, record);
        is_new
    }

    fn set_current(&mut self, is_current: bool) -> bool {
        let changed = self.is_current != is_current;
        self.is_current = is_current;
        changed
    }

    /// Whether a list has ever been completed.
    pub fn is_known(&self) -> bool {
        self.records.is_some()
    }

    /// Whether the records are up to date. If not, they are the last that was heard.
    pub fn is_current(&self) -> bool {
        self.is_current
    }

    /// The records of the objects that could be read, by key.
    pub fn readable(&self) -> impl Iterator<Item = (&String, &T)> {
        let records = self.records.iter().flatten();
        records.filter_map(|(key, record)| Some((key, record.as_ref().ok()?)))
    }

    /// The objects that could not be read, by key, each with the reason.
    pub fn unreadable(&self) -> impl Iterator<Item = (&String, &String)> {
        let records = self.records.iter().flatten();
        records.filter_map(|(key, record)| Some((key, record.as_ref().err()?)))
    }
}

fn key(json: &str) -> String {
    #[derive(Default, Deserialize)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    struct Metadata {
        name: String,
        namespace: Option<String>,
    }
    let Object { metadata } = serde_json::from_str(json).unwrap_or_default();
    match metadata.namespace {
        Some(namespace) => format!("{namespace}/{}", metadata.name),
        None => metadata.name,
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;

    use super::*;

    fn hear(mirror: &mut Mirror<ConfigMap>, news: &[News<'_>]) -> Vec<String> {
        for news in news {
            mirror.apply(news, decode);
        }
        mirror.readable().map(|(key, _)| key.clone()).collect()
    }

    #[test]
    fn only_a_complete_list_replaces_the_records() {
        let [a, b] = ["a", "b"].map(|name| json!({"metadata": {"name": name}}).to_string());
        let mut mirror = Mirror::default();
        let first = [News::Listing, News::Put(&a), News::Listed];
        assert_eq!(hear(&mut mirror, &first), ["a"]);
        let broken = [News::Listing, News::Put(&b), News::Missing];
        assert_eq!(hear(&mut mirror, &broken), ["a"]);
        assert!(!mirror.is_current());
        let second = [News::Listing, News::Put(&b), News::Listed];
        assert_eq!(hear(&mut mirror, &second), ["b"]);
        assert!(mirror.is_current());
    }

    #[test]
    fn odd_managed_fields_are_dropped_and_any_other_fault_is_named() {
        let fields = json!([{"time": "9999-12-31T23:59:59Z"}]);
        let odd = json!({"metadata": {"name": "odd", "managedFields": fields}}).to_string();
        assert!(serde_json::from_str::<ConfigMap>(&odd).is_err());
        let bad = json!({"metadata": {"name": "bad", "namespace": "shop"}, "data": 1}).to_string();
        let mut mirror = Mirror::default();
        let list = [
            News::Listing,
            News::Put(&odd),
            News::Put(&bad),
            News::Listed,
        ];
        assert_eq!(hear(&mut mirror, &list), ["odd"]);
        let unreadable: Vec<_> = mirror.unreadable().map(|(key, _)| key).collect();
        assert_eq!(unreadable, ["shop/bad"]);
    }
}

//! Reading what the API server accepts and the usual types do not. Go takes any time up to the end of the year 9999,
//! which is a day more than ours holds, and anyone who may edit an object can put one into its `managedFields`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::Taint,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
};
use serde::{Deserialize, Deserializer};

/// Reads a time. One that is out of range counts as the nearest that is not.
pub fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    Ok(text.map(|text| match text.parse() {
        Ok(time) => time,
        Err(_) if text.starts_with(['0', '-']) => Timestamp::MIN,
        Err(_) => Timestamp::MAX,
    }))
}

/// Reads the metadata that Berth uses, and skips the rest.
pub fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Used {
        name: Option<String>,
        generate_name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        #[serde(deserialize_with = "time")]
        creation_timestamp: Option<Timestamp>,
        #[serde(deserialize_with = "time")]
        deletion_timestamp: Option<Timestamp>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        finalizers: Option<Vec<String>>,
        owner_references: Option<Vec<OwnerReference>>,
    }
    let used: Used = crate::nullable(deserializer)?;
    Ok(ObjectMeta {
        name: used.name,
        generate_name: used.generate_name,
        namespace: used.namespace,
        uid: used.uid,
        resource_version: used.resource_version,
        generation: used.generation,
        creation_timestamp: used.creation_timestamp.map(Time),
        deletion_timestamp: used.deletion_timestamp.map(Time),
        labels: used.labels,
        annotations: used.annotations,
        finalizers: used.finalizers,
        owner_references: used.owner_references,
        ..ObjectMeta::default()
    })
}

/// Reads a node's taints.
pub(crate) fn taints<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Taint>, D::Error> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Stored {
        key: String,
        value: Option<String>,
        effect: String,
        #[serde(deserialize_with = "time")]
        time_added: Option<Timestamp>,
    }
    let stored: Vec<Stored> = crate::nullable(deserializer)?;
    let convert = |taint: Stored| Taint {
        key: taint.key,
        value: taint.value,
        effect: taint.effect,
        time_added: taint.time_added.map(Time),
    };
    Ok(stored.into_iter().map(convert).collect())
}

//! Refusing a tenant's profile as it is created, if its namespace has no room for it.
//!
//! This only spares the cluster useless objects. The quota itself is applied to the profiles that are stored.

use berth_api::ProfileFile;
use berth_index::Index;
use berth_mutate::text;
use serde_json::Value;

use crate::Verdict;

/// Judges a new `SeccompProfile`.
pub fn check_quota(object: &Value, index: &Index) -> Verdict {
    let (catalog, name) = (index.catalog(), text(&object["metadata"]["name"]));
    // For a name that is taken, the API server has the better answer.
    if catalog.get(name).is_some() {
        return Verdict::default();
    }
    let file = ProfileFile::of_profile(name);
    let tenant = file.as_ref().and_then(|file| catalog.tenant_of(file));
    match tenant.and_then(|tenant| catalog.lack_of_room(tenant)) {
        Some(why) => Verdict::refuse(format!(
            "SeccompProfile {name}: {why}, or ask the cluster's admins to raise tenants.quota.profiles"
        )),
        None => Verdict::default(),
    }
}

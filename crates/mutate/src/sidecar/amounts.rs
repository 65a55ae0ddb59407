//! Reading and writing the amounts in a container's or a pod's `resources`.

use serde_json::Value;

use crate::Quantity;

/// An amount of a resource, in thousandths.
pub(super) type Amount = u128;

pub(super) const MEBIBYTE: Amount = 1000 << 20;

/// The resources that decide a pod's class of service.
pub(super) const COMPUTE: [&str; 2] = ["cpu", "memory"];

pub(super) fn read(quantity: &Value) -> Option<Amount> {
    Quantity::read(quantity).map(Quantity::thousandths)
}

pub(super) fn limit(holder: &Value, resource: &str) -> Option<Amount> {
    read(&holder["resources"]["limits"][resource])
}

/// A request that is left out equals its limit.
pub(super) fn request(holder: &Value, resource: &str) -> Option<Amount> {
    read(&holder["resources"]["requests"][resource]).or_else(|| limit(holder, resource))
}

pub(super) fn written(resource: &str, amount: Amount) -> String {
    if resource == "cpu" {
        return format!("{amount}m");
    }
    Quantity::bytes(u64::try_from(amount / 1000).unwrap_or(u64::MAX))
}

/// Sets an amount in a container of a rule, which is known to be well formed.
pub(super) fn set(container: &mut Value, kind: &str, resource: &str, amount: Amount) {
    container["resources"][kind][resource] = written(resource, amount).into();
}

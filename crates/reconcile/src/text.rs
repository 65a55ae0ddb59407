//! Lists in messages and statuses, which must not grow with the cluster.

use std::fmt::Display;

/// The most pods that a status lists.
pub(crate) const MAX_LISTED: usize = 50;

/// The words by which a binding's status says that it has no pod. The commands look for them.
pub const IDLE_BINDING: &str = "the binding matches no";
/// The same for a policy.
pub const IDLE_POLICY: &str = "the policy decides for no";

/// Joins the first few items. The rest are not counted, since a count would change the text as often as the cluster.
pub(crate) fn a_few<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let mut items = items.into_iter();
    let named: Vec<String> = items.by_ref().take(3).map(|one| one.to_string()).collect();
    let mut text = named.join(separator);
    if items.next().is_some() {
        text.push_str(" and others");
    }
    text
}

/// The first pods, for a status.
pub(crate) fn listed<T: Display>(pods: impl IntoIterator<Item = T>) -> Vec<String> {
    let first = pods.into_iter().take(MAX_LISTED);
    first.map(|pod| pod.to_string()).collect()
}

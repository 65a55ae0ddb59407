//! An SELinux access as a part of a spec.

use serde_json::Value;

use super::include;
use crate::selinux::is_identifier;

/// The type, the class and the permission, if a spec can hold them. The kernel gives a number for a permission that
/// the policy has no name for.
pub(crate) fn words_of(access: &str) -> Option<[&str; 3]> {
    let [type_, class, permission] = access.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_type = type_ == "@self" || is_identifier(type_);
    (is_type && is_identifier(class) && is_identifier(permission))
        .then_some([type_, class, permission])
}

pub(crate) fn allow_selinux(spec: &mut Value, access: &str) -> bool {
    let Some([type_, class, permission]) = words_of(access) else {
        return false;
    };
    include(spec, &["allow", type_, class], permission);
    true
}

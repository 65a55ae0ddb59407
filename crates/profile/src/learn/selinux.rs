//! An SELinux access as a part of a spec.

use serde_json::Value;

use super::include;

pub(crate) fn allow_selinux(spec: &mut Value, access: &str) -> bool {
    let [type_, class, permission] = access.split(' ').collect::<Vec<_>>()[..] else {
        return false;
    };
    include(spec, &["allow", type_, class], permission);
    true
}

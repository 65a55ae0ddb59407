//! What keeps every node from loading a profile that the controller takes.

use berth_api::apparmor::{Abstract, AppArmorProfileSpec};

use super::{faults, lists::List, raw_text, tree};
use crate::meaning::Advice;

/// What `apparmor_parser` would refuse in `content`, which is the rendering of `own`.
pub fn advice(content: &str, own: &AppArmorProfileSpec) -> Vec<Advice> {
    // Rendering has refused all that cannot be parsed.
    let statements = tree::parse(content).unwrap_or_default();
    let place = |line: usize| match &own.allowed {
        Some(allowed) if raw_text(own).is_none() => {
            field(allowed, content.lines().nth(line - 1).unwrap_or_default())
        }
        _ => format!("spec.policy, line {line}"),
    };
    let faults = faults::find(&statements).into_iter();
    faults
        .map(|fault| Advice {
            rule: "not-loadable",
            is_error: fault.is_sure,
            message: format!("{}: {}", place(fault.line), fault.message),
        })
        .collect()
}

/// The field that a rule was rendered from.
fn field(allowed: &Abstract, rule: &str) -> String {
    let path = rule.split('"').nth(1).unwrap_or_default();
    for list in List::ALL {
        if let Some(index) = list.paths(allowed).iter().position(|own| own == path) {
            return format!("{}[{index}]", list.field());
        }
    }
    "spec.abstract".into()
}

//! Putting a prefix before an app's command. The prefixes of several rules come in the order of their injection.

use std::ops::Range;

use berth_api::sidecar::{WithoutCommand, Wrap};
use serde_json::Value;

use super::{Sidecar, marker::Markers};
use crate::{Draft, draft::Slot, items};

fn starts_with(words: &[Value], prefix: &[String]) -> bool {
    let mut pairs = words.iter().zip(prefix);
    !prefix.is_empty() && words.len() > prefix.len() && pairs.all(|(word, wanted)| word == wanted)
}

/// Where a command has a prefix, or else where that belongs. Only the prefixes of other rules may come before it, so
/// it does not count as an argument of some other program.
fn locate(words: &[Value], prefix: &[String], others: &Markers) -> Result<Range<usize>, usize> {
    let mut unseen: Vec<&[String]> = others.iter().map(|(_, one)| &one.prefix[..]).collect();
    let mut start = 0;
    while !starts_with(&words[start..], prefix) {
        let mut candidates = unseen.iter();
        let Some(next) = candidates.position(|other| starts_with(&words[start..], other)) else {
            return Err(start);
        };
        start += unseen.swap_remove(next).len();
    }
    Ok(start..start + prefix.len())
}

/// Whether an app has the prefix, or may do without.
pub(super) fn is_wrapped(app: &Value, wrap: &Wrap, others: &Markers) -> bool {
    let words = items(&app["command"]);
    if words.is_empty() {
        return wrap.without_command == WithoutCommand::Skip;
    }
    locate(words, &wrap.prefix, others).is_ok()
}

/// Takes a prefix out of a container's command.
pub(super) fn unwrap(draft: &mut Draft, slot: &Slot, prefix: &[String], others: &Markers) {
    let words = items(&draft.container(slot)["command"]);
    if let Ok(found) = locate(words, prefix, others) {
        let rest = [&words[..found.start], &words[found.end..]].concat();
        draft.editor.set(&slot.path(&["command"]), rest.into());
    }
}

impl Sidecar {
    pub(super) fn wrap(
        &self,
        draft: &mut Draft,
        slot: &Slot,
        others: &Markers,
    ) -> Result<(), String> {
        let Some(wrap) = &self.spec.wrap else {
            return Ok(());
        };
        let (words, name) = (items(&draft.container(slot)["command"]), &slot.name);
        if words.is_empty() && wrap.without_command == WithoutCommand::Refuse {
            return Err(format!(
                "spec.wrap needs a command to go before, and container {name:?} leaves that to its image; set its \
                 command to the image's entrypoint"
            ));
        }
        if words.is_empty() {
            draft.warnings.push(format!(
                "Sidecar {} does not wrap container {name}, which leaves its command to its image. Set its command to \
                 the image's entrypoint.",
                self.name
            ));
        } else if let Err(at) = locate(words, &wrap.prefix, others) {
            let mut words = words.to_vec();
            words.splice(at..at, wrap.prefix.iter().map(|word| word.as_str().into()));
            draft.editor.set(&slot.path(&["command"]), words.into());
        }
        Ok(())
    }
}

//! Where a result goes: under its name, or beside the profile that has that name and must be left alone.

use std::fmt;

use berth_api::ProfileFile;
use berth_index::{Index, rules::Trace};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    marks,
    naming::{self, Names, Stored},
    users::{Target, User},
};

/// Why a stored profile is left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kept {
    InUse(User),
    Foreign,
    Shared,
    Edited,
    Applied,
    Deleted,
}

impl fmt::Display for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InUse(user) => write!(f, "is in use by {user}"),
            Self::Foreign => f.write_str("is not this recording's"),
            Self::Shared => f.write_str("is shared with other namespaces"),
            Self::Edited => f.write_str("was edited since it was recorded"),
            Self::Applied => f.write_str("is applied from a manifest"),
            Self::Deleted => f.write_str("is being deleted"),
        }
    }
}

/// One of the names that a result can have.
struct Slot<'a> {
    target: Target,
    stored: Option<&'a Value>,
    kept: Option<Kept>,
}

/// The name that a result gets.
pub(super) struct Place<'a> {
    pub target: Target,
    /// The earlier result that has the name, and may be replaced.
    pub stored: Option<&'a Value>,
    /// Why it has the name, for the recording's status. It names nothing in another namespace.
    pub because: String,
    /// The profile that it would have replaced.
    pub beside: Option<&'a Value>,
}

/// An error says why the result can have no name.
pub(super) fn choose<'a>(
    index: &Index,
    trace: &Trace,
    names: &Names,
    stored: &'a Stored,
    now: Timestamp,
) -> Result<Place<'a>, String> {
    let choice = naming::choose(index, trace, names, stored, now)?;
    let slot = |name: String| {
        let target = Target {
            file: ProfileFile::of(names.module, &name)?,
            home: trace.spec.namespace.clone(),
            name,
        };
        let profile = stored.profiles.get(&target.name);
        let user = stored.users.get(&target.name).copied();
        let user = user.or_else(|| target.user_in_index(index, now));
        Some(Slot {
            kept: profile.and_then(|profile| reason_to_keep(profile, trace, names, user)),
            stored: profile,
            target,
        })
    };
    let mut slots: Vec<Slot> = choice.series.into_iter().filter_map(slot).collect();

    // Replicas that end later must add to the same profile, even if an earlier name has become free.
    let is_of_this_run = |slot: &Slot| {
        let stored = slot.stored;
        slot.kept.is_none() && stored.is_some_and(|one| marks::is_of_same_run(one, trace))
    };
    let position = slots.iter().rposition(is_of_this_run);
    let Some(position) = position.or_else(|| slots.iter().position(|slot| slot.kept.is_none()))
    else {
        let reasons: Vec<String> = slots.iter().filter_map(Slot::why_kept).collect();
        return Err(format!(
            "{}. They are left alone, and the result waits until one of them is deleted.",
            reasons.join("; ")
        ));
    };
    let chosen = slots.remove(position);
    slots.truncate(position);

    // Of several, the one in use is what the reader wants the result compared with.
    let in_use = |slot: &&Slot| matches!(slot.kept, Some(Kept::InUse(_)));
    let passed = slots.iter().find(in_use).or(slots.first());
    let because = match passed.map(Slot::why_kept) {
        Some(Some(reason)) => format!("{reason}, so it is left alone."),
        Some(None) => "An earlier replica's result was put under this name.".into(),
        None => choice.because,
    };
    let beside = passed.and_then(|slot| slot.stored).or(choice.instead_of);
    let may_be_shown = |one: &&Value| marks::is_result_of(one, trace) || !marks::is_a_result(one);
    Ok(Place {
        target: chosen.target,
        stored: chosen.stored,
        because,
        beside: beside.filter(may_be_shown),
    })
}

impl Slot<'_> {
    fn why_kept(&self) -> Option<String> {
        Some(format!("{} {}", self.target.name, self.kept?))
    }
}

fn reason_to_keep(
    profile: &Value,
    trace: &Trace,
    names: &Names,
    user: Option<User>,
) -> Option<Kept> {
    if let Some(user) = user {
        Some(Kept::InUse(user))
    } else if !marks::is_result_of(profile, trace) {
        Some(Kept::Foreign)
    } else if !marks::is_own_result(profile, trace) {
        Some(Kept::Shared)
    } else if !marks::has_recorded_spec(names.kind(), profile) {
        Some(Kept::Edited)
    } else if marks::is_applied(profile) {
        Some(Kept::Applied)
    } else if profile["metadata"]["deletionTimestamp"].is_string() {
        Some(Kept::Deleted)
    } else {
        None
    }
}

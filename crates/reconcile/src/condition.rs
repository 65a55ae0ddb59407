//! Conditions whose time changes only with their status.

use berth_api::Condition;
use jiff::Timestamp;

use crate::time::storable;

/// What a condition is to say.
pub(crate) struct Finding {
    pub holds: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Finding {
    pub fn yes(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            holds: true,
            reason,
            message: message.into(),
        }
    }

    pub fn no(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            holds: false,
            reason,
            message: message.into(),
        }
    }

    /// The condition, with the time of the one in `old` if its status stays the same.
    pub fn condition(
        self,
        type_: &str,
        old: &[Condition],
        generation: i64,
        now: Timestamp,
    ) -> Condition {
        let unchanged = old
            .iter()
            .find(|old| old.type_ == type_ && old.status == self.holds.into());
        let whole_second = || Timestamp::from_second(now.as_second()).unwrap_or(now);
        Condition {
            type_: type_.into(),
            status: self.holds.into(),
            reason: self.reason.into(),
            message: self.message,
            observed_generation: Some(generation),
            last_transition_time: unchanged
                .map_or_else(whole_second, |old| storable(old.last_transition_time)),
        }
    }
}

//! Times that were read from an object and are written back.

use jiff::Timestamp;

const YEAR_ZERO: Timestamp = Timestamp::constant(-62_167_219_200, 0);

/// An offset can put a time before the year 0. The API server keeps such a time, but does not take it in UTC.
pub(crate) fn storable(time: Timestamp) -> Timestamp {
    time.max(YEAR_ZERO)
}

//! The cluster as the watches showed it.
//!
//! ```text
//! JSON --Object::read--> Event --Index::apply--> the Keys that it made dirty
//!
//! profiles <-- nodes        rules <-- pods        (an arrow points at what a module imports)
//!     ^          ^            ^        ^
//!     +----------+-- index ---+--------+
//! ```
//!
//! The controller, the command line and the simulator all fill an [`Index`] through [`Index::apply`], and nothing else
//! can change it. An event costs work in proportion to what it touches. Every part may be out of date, each by a
//! different amount, and [`Watches`] says which are known to be.

mod audits;
mod collections;
mod envelope;
mod identity;
mod index;
mod key;
pub mod nodes;
mod object;
pub mod pods;
pub mod profiles;
pub mod rules;
mod settings;
mod source;
mod watches;

pub use audits::Audits;
pub use identity::{Identity, Name};
pub use index::{Event, Index};
pub use key::Key;
pub use object::Object;
pub use settings::Settings;
pub use source::{Configuration, Source};
pub use watches::{Health, Watches};

/// `span` after `time`, or the end of time. Users can put any time into an object.
pub fn after(time: jiff::Timestamp, span: jiff::SignedDuration) -> jiff::Timestamp {
    time.checked_add(span).unwrap_or(jiff::Timestamp::MAX)
}

/// At most the first `bytes` bytes of `text`.
pub fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

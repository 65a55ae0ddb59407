//! The decisions about audits and Events, on a clock that the tests move.

mod audits;
mod events;
mod routes;

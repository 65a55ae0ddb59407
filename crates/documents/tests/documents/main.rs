//! Reading and writing documents.

mod reading;

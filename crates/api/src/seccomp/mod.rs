//! `SeccompProfile`, in the API group of the Security Profiles Operator.

mod spec;
mod status;
mod value;

pub use spec::*;
pub use status::{Phase, SeccompProfileStatus};
pub use value::ArgValue;

//! `SeccompProfile`, in the API group of the Security Profiles Operator.

mod spec;
mod value;

pub use spec::*;
pub use value::ArgValue;

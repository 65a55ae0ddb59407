//! The profiles that users wrote, and the versions of them that the agents are asked to install.

mod audit;
mod catalog;
mod ceiling;
mod change;
mod fatal;
mod history;
mod limits;
mod profile;
mod published;
mod quota;
mod resolve;
mod tenancy;

pub use audit::Enforced;
pub use catalog::{Catalog, Entry};
pub use change::Change;
pub use history::History;
pub use limits::{MAX_ALL_FILES, MAX_ALL_SPECS, MAX_PROFILES};
pub(crate) use profile::file_of;
pub use profile::{Profile, ProfileEdit, Recorded, WITH_AN_AGENT, copy_name, is_copy};
pub use published::{Publications, Published};
pub use quota::Quota;
pub use resolve::{Fault, MAX_CHAIN, Version, resolve_alone};
pub use tenancy::Tenants;

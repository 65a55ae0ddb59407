//! The pods that have not finished. Only the leader has them.

mod pod;
mod rollout;
mod standing;
mod survey;
mod table;
mod usage;
mod waiting;

pub(crate) use pod::bounded_placement;
pub use pod::{Destination, MAX_KEPT_BYTES, Owner, Pod, Stage, Template, WindowsClaim};
pub use rollout::{Course, PATIENCE, Rollout, Turn};
pub use standing::Standing;
pub use survey::Survey;
pub(crate) use survey::binding_key;
pub use table::Pods;
pub(crate) use table::Record;
pub use usage::Usage;
pub(crate) use usage::User;
pub use waiting::{Group, Waiting};

//! The pods that have not finished. Only the leader has them.

mod pod;
mod standing;
mod survey;
mod table;
mod usage;
mod waiting;

pub use pod::{Destination, MAX_KEPT_BYTES, Owner, Pod, Stage, Template};
pub(crate) use pod::bounded_placement;
pub use standing::Standing;
pub use survey::Survey;
pub use table::Pods;
pub use usage::Usage;
pub use waiting::{Group, Waiting};
pub(crate) use survey::binding_key;
pub(crate) use usage::User;
pub(crate) use table::Record;

use serde::{Deserialize, Serialize};

/// Something that keeps the leader from a part of its work. It lists these on its Lease, where the command line finds
/// them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    /// What it is about, such as a watch or an object.
    pub subject: String,
    /// What is wrong, and what follows from it.
    pub cause: String,
    /// What to do.
    pub next: String,
}

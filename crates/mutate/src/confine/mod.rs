//! Which rule gives a container its profile. Each module is decided by itself, and the first of these wins:
//!
//! 1. The strongest `Required` policy, unless it admits what a later step chooses.
//! 2. A binding of the container's image.
//! 3. What the container or its pod names, if that is more than the runtime's default.
//! 4. A binding of `*`, if they name nothing at all. An injected container inherits neither that nor the pod's profile.
//! 5. The strongest `Default` policy.
//!
//! Bindings are applied first and policies second, by webhooks of their own.

mod bindings;
mod edits;
mod policies;
mod record;
mod selection;

pub use bindings::{Bound, Uses};
pub use edits::{check_namespace_edit, check_pod_edit};
pub use policies::{Compliance, Judgement};
pub use record::{Gift, Record};
pub use selection::Selection;

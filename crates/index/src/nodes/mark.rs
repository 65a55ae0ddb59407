//! The sets of nodes that the index keeps.

/// Something that is true of some nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// It should have an agent.
    Selected,
    /// It carries Berth's taint.
    Tainted,
    /// It carries the taint, and a write that lifts it may have gone through unseen.
    Opening,
    /// Its `Ready` condition is true.
    Ready,
    /// Its hold says that it was closed for lagging.
    Lagging,
    /// Its hold says that the maximum hold has opened it.
    Expired,
    /// It should have an agent, and lacks something that it could have.
    Behind,
    /// The same, and the maximum hold has not excused it from all that it lacks.
    Owing,
    /// No agent has ever reported on it.
    Silent,
    /// Its report has errors.
    Failing,
    /// Some prerequisite that it does not meet leaves it open.
    Spared,
    /// It goes without some prerequisite's taint, so that the controller can run there.
    Refuge,
    /// It has not met some prerequisite.
    Unmet,
}

pub(super) const MARKS: usize = Mark::Unmet as usize + 1;

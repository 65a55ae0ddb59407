//! The safeguards that a simulation can be run without, to show that it would notice.

/// One safeguard. Each is taken out in the simulator's own shell; the product has no switch for any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    /// The leader confirms that profiles are unedited before it acts on them.
    Unedited,
    /// Admission confirms that they are unedited and not being deleted before it lets a pod through.
    Standing,
    /// The leader confirms that no pod uses a file before it lets the file or its profile go.
    Unused,
    /// The leader confirms that it has seen every open node before it publishes the first file.
    NodesSeen,
    /// A write names the version that it was decided on.
    Versions,
    /// A new node gets the taint.
    Taint,
    /// A pod that has to wait gets the gate.
    Gate,
    /// The leader notes which nodes it has asked to open.
    OpeningNotes,
    /// The leader notes which files it has asked to withdraw.
    WithdrawalNotes,
    /// A new leader lists every source afresh.
    ListOnLeading,
    /// A replica lists afresh after a restore of etcd.
    ListOnRollback,
    /// A report counts only for the boot that it names.
    BootId,
    /// A report counts only for the Node that it names.
    NodeUid,
}

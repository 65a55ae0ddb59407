//! The node agent: installs profiles and reports them.

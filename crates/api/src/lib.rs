//! Custom resources and fixed names.

//! The answers of the profile tools, by subject.

mod apparmor;
mod seccomp;
mod selinux;
mod spoc;
mod suggest;
mod validity;
mod yaml;

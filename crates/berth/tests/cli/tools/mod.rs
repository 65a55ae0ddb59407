//! The answers of the profile tools, by subject.

mod apparmor;
mod seccomp;
mod selinux;
mod spoc;
mod suggest;
mod validity;
mod yaml;

use std::fs;

use crate::{Run, berth};

/// Runs `berth profile` with a file for each text, after the arguments.
fn with_files(args: &[&str], texts: &[&str]) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let mut paths = Vec::new();
    for (number, text) in texts.iter().enumerate() {
        let path = folder.path().join(format!("file{number}"));
        fs::write(&path, text).unwrap();
        paths.push(path.display().to_string());
    }
    let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
    berth(&[&["profile"], args, &paths].concat(), "")
}

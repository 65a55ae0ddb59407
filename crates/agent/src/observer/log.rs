//! Where lines about denials go.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

/// A file that is rotated by size.
#[derive(Clone, Debug)]
pub struct LogFile {
    /// Where it is. Older ones get `.1`, `.2` and so on after that.
    pub path: PathBuf,
    /// The size from which a new one is started.
    pub max_bytes: u64,
    /// How many older ones are kept.
    pub backups: u32,
}

impl LogFile {
    pub(super) fn append(&self, text: &str) -> io::Result<()> {
        if fs::metadata(&self.path)
            .is_ok_and(|file| file.len() + text.len() as u64 > self.max_bytes)
        {
            let numbered = |n: u32| {
                if n == 0 {
                    self.path.clone()
                } else {
                    self.path.with_added_extension(n.to_string())
                }
            };
            fs::remove_file(numbered(self.backups)).ok();
            for n in (0..self.backups).rev().filter(|n| numbered(*n).exists()) {
                fs::rename(numbered(n), numbered(n + 1))?;
            }
        }
        fs::OpenOptions::new()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(&self.path)?
            .write_all(text.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_files_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let log = LogFile {
            path: folder.path().join("a.log"),
            max_bytes: 2,
            backups: 2,
        };
        for text in ["1", "2", "3", "4", "5", "6", "7"] {
            log.append(text).unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap_or_default();
        assert_eq!(
            ["a.log", "a.log.1", "a.log.2", "a.log.3"].map(read),
            ["7", "56", "34", ""]
        );
    }
}

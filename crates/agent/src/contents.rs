//! The text of profiles, of which the agent keeps a bounded amount.
//!
//! Most clusters' profiles all fit, and a file is then restored without the API server. A text that was dropped is
//! fetched again when it is needed.

use std::{collections::BTreeMap, time::Duration};

use berth_api::ProfileFile;
use tokio::time::Instant;

use crate::view::{Profile, Wanted};

const KEPT_BYTES: usize = 1 << 20;
/// A text that was fetched and did not get installed, as on a full disk, is fetched ever less often.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(2);

/// The latest text of some files.
pub(crate) type Texts = BTreeMap<ProfileFile, Profile>;

/// The text of a wanted file, if it is at hand.
pub(crate) fn text_of<'a>(texts: &'a Texts, wanted: &Wanted) -> Option<&'a Profile> {
    texts
        .get(&wanted.file)
        .filter(|text| text.digest == wanted.digest && text.content_digest == wanted.content_digest)
}

/// What a text is still good for. The last go first when room is short.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Use {
    /// It waits for its turn to be installed.
    Waiting,
    /// Installing it failed, and will be tried again.
    Failed,
    /// It is installed, and would serve to restore the file.
    Spare,
    /// Nothing wants it.
    None,
}

#[derive(Default)]
pub(crate) struct Contents {
    pub texts: Texts,
    waiting_bytes: usize,
    /// When each file was last fetched, and how long that is to last.
    fetched: BTreeMap<ProfileFile, (Instant, Duration)>,
}

impl Contents {
    pub fn add(&mut self, profile: Profile) {
        self.texts.insert(profile.file.clone(), profile);
    }

    /// Drops the texts that do not fit: the least useful, and among equals the largest.
    pub fn trim(&mut self, use_of: impl Fn(&ProfileFile) -> Use) {
        let rank = |text: &Profile| (use_of(&text.file), text.content.len(), text.file.clone());
        let mut ranked: Vec<_> = self.texts.values().map(rank).collect();
        ranked.sort_unstable();
        let mut kept_bytes = 0;
        self.waiting_bytes = 0;
        for (use_, length, file) in ranked {
            if use_ == Use::None || !fits(kept_bytes, length) {
                self.texts.remove(&file);
                continue;
            }
            kept_bytes += length;
            if use_ == Use::Waiting {
                self.waiting_bytes += length;
            }
        }
        self.fetched.retain(|file, _| use_of(file) < Use::Spare);
    }

    /// Which of the files that lack their text are to be fetched now: as many as fit beside those that wait.
    pub fn to_fetch(&self, lacking: &[Wanted], now: Instant) -> Vec<Wanted> {
        let mut bytes = self.waiting_bytes;
        let mut chosen = Vec::new();
        for wanted in lacking {
            let last = self.fetched.get(&wanted.file);
            let is_due = last.is_none_or(|(at, pause)| *at + *pause <= now);
            if is_due && fits(bytes, wanted.length) {
                bytes += wanted.length;
                chosen.push(wanted.clone());
            }
        }
        chosen
    }

    pub fn note_fetch(&mut self, file: &ProfileFile, now: Instant) {
        let pause = match self.fetched.get(file) {
            Some((_, earlier)) => (*earlier * 2).min(LONGEST_PAUSE),
            None => FIRST_PAUSE,
        };
        self.fetched.insert(file.clone(), (now, pause));
    }
}

/// One text always fits, whatever its size.
fn fits(taken: usize, length: usize) -> bool {
    taken == 0 || taken + length <= KEPT_BYTES
}

#[cfg(test)]
mod tests {
    use berth_api::Digest;

    use super::*;

    fn profile(name: &str, kibibytes: usize) -> Profile {
        let file = ProfileFile::of_profile(name).unwrap();
        Profile::new(file, Digest::of([name]), &"x".repeat(kibibytes << 10))
    }

    #[test]
    fn what_waits_is_kept_first_and_then_the_smallest() {
        let mut contents = Contents::default();
        for (name, size) in [("waits", 600), ("large", 500), ("small", 10), ("gone", 1)] {
            contents.add(profile(name, size));
        }
        contents.trim(|file| match file.stem() {
            "waits" => Use::Waiting,
            "gone" => Use::None,
            _ => Use::Spare,
        });
        let kept: Vec<&str> = contents.texts.keys().map(ProfileFile::stem).collect();
        assert_eq!(kept, ["small", "waits"]);

        let lacking = ["a", "b"].map(|name| profile(name, 300).wanted());
        assert_eq!(contents.to_fetch(&lacking, Instant::now()), lacking[..1]);
    }

    #[test]
    fn a_text_that_never_gets_installed_is_fetched_ever_less_often() {
        let (mut contents, start) = (Contents::default(), Instant::now());
        let lacking = [profile("a", 1).wanted()];
        let mut fetches = Vec::new();
        for second in 0..20 {
            let now = start + Duration::from_secs(second);
            for wanted in contents.to_fetch(&lacking, now) {
                contents.note_fetch(&wanted.file, now);
                fetches.push(second);
            }
            contents.trim(|_| Use::Failed);
        }
        assert_eq!(fetches, [0, 2, 6, 14]);
        contents.trim(|_| Use::Spare);
        assert_eq!(contents.to_fetch(&lacking, start), lacking);
    }
}

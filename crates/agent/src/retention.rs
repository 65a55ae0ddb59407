//! When a file that nothing asks for may go.

use std::{collections::BTreeMap, time::Duration};

use berth_api::ProfileFile;
use tokio::time::Instant;

/// A pod that was still in admission when its profile went can appear after everyone's last look, so a file has to be
/// unneeded for a while without a break.
pub(crate) struct Retention {
    keep: Duration,
    unneeded_since: BTreeMap<ProfileFile, Instant>,
}

impl Retention {
    pub fn new(keep: Duration) -> Self {
        Self {
            keep,
            unneeded_since: BTreeMap::new(),
        }
    }

    /// Takes the files that are known to be unneeded now. Returns those that may go, and when the next one may.
    pub fn advance(
        &mut self,
        unneeded: Vec<ProfileFile>,
        now: Instant,
    ) -> (Vec<ProfileFile>, Option<Instant>) {
        let earlier = std::mem::take(&mut self.unneeded_since);
        let since = |file: ProfileFile| (earlier.get(&file).copied().unwrap_or(now), file);
        self.unneeded_since = unneeded
            .into_iter()
            .map(since)
            .map(|(since, file)| (file, since))
            .collect();
        let ends = || {
            self.unneeded_since
                .iter()
                .map(|(file, since)| (file, *since + self.keep))
        };
        let due = ends()
            .filter(|(_, end)| *end <= now)
            .map(|(file, _)| file.clone())
            .collect();
        (
            due,
            ends().map(|(_, end)| end).filter(|end| *end > now).min(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_sign_of_need_restarts_the_clock() {
        let (file, start) = (vec![ProfileFile::of_profile("a").unwrap()], Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut retention = Retention::new(Duration::from_mins(2));
        assert_eq!(
            retention.advance(file.clone(), at(0)),
            (vec![], Some(at(120)))
        );
        assert_eq!(retention.advance(vec![], at(100)), (vec![], None));
        assert_eq!(
            retention.advance(file.clone(), at(130)),
            (vec![], Some(at(250)))
        );
        assert_eq!(retention.advance(file.clone(), at(250)), (file, None));
    }
}

//! Many seeds, on every core.

use std::{num::NonZero, ops::Range, panic, thread};

use crate::{Failure, run_seed};

/// What a range of seeds has come to.
#[derive(Debug, Default)]
pub struct Search {
    /// The runs that broke a promise, by seed.
    pub failures: Vec<Failure>,
    /// In the others, the pods that named a profile and were admitted with no gate.
    pub passed: usize,
    /// The gates that were lifted.
    pub released: usize,
    count: usize,
}

impl Search {
    /// Runs each seed.
    pub fn run(seeds: Range<u64>) -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let mut search = Self::default();
        thread::scope(|scope| {
            let shares = (0..cores).map(|core| seeds.clone().skip(core).step_by(cores));
            let threads: Vec<_> = shares
                .map(|share| scope.spawn(|| Self::run_each(share)))
                .collect();
            for thread in threads {
                search.add(
                    thread
                        .join()
                        .unwrap_or_else(|cause| panic::resume_unwind(cause)),
                );
            }
        });
        search.failures.sort_by_key(|failure| failure.seed);
        search
    }

    /// The first failure with its trace, and the verdict on each of the others. One seed alone gets its whole trace.
    pub fn complaint(&self) -> Option<String> {
        let (first, others) = self.failures.split_first()?;
        if self.count == 1 {
            return Some(format!("{first:#}"));
        }
        let mut lines = vec![first.to_string()];
        lines.extend(others.iter().map(Failure::verdict));
        Some(lines.join("\n"))
    }

    fn run_each(seeds: impl Iterator<Item = u64>) -> Self {
        let mut search = Self::default();
        for seed in seeds {
            search.count += 1;
            match run_seed(seed, None) {
                Ok(sim) => {
                    search.passed += sim.tally.passed;
                    search.released += sim.tally.released;
                }
                Err(failure) => search.failures.push(failure),
            }
        }
        search
    }

    fn add(&mut self, other: Self) {
        self.failures.extend(other.failures);
        self.passed += other.passed;
        self.released += other.released;
        self.count += other.count;
    }
}

//! Gives each audit record its container.

use std::{collections::BTreeMap, fs, sync::Arc};

use berth_profile::audit::Record;
use tokio::time::Instant;

use crate::kernel::{Exits, Place, audit::Socket};

const MAX_UNPLACED: usize = 1000;

pub(super) struct Listener {
    pub socket: Arc<Socket>,
    /// Without it, a process that has ended cannot be placed.
    exits: Option<Exits>,
    /// Emptied every second, since process ids are used again.
    known: BTreeMap<u32, Option<Place>>,
    unplaced: Vec<Record>,
    /// The kernel's last count of dropped records.
    dropped: Option<u32>,
    /// When no record was last waiting.
    pub caught_up: Instant,
}

impl Listener {
    pub fn open() -> anyhow::Result<Self> {
        let socket = Arc::new(Socket::open()?);
        socket.ask_status();
        let exits = Exits::attach().map_err(|error| {
            tracing::warn!(
                error = format!("{error:#}"),
                "short-lived processes will be missed"
            );
        });
        Ok(Self {
            socket,
            exits: exits.ok(),
            known: BTreeMap::new(),
            unplaced: Vec::new(),
            dropped: None,
            caught_up: Instant::now(),
        })
    }

    /// Takes in the kernel's count of dropped records, and says whether it has grown.
    pub fn has_dropped_more(&mut self, dropped: Option<u32>) -> bool {
        let has_grown = self.dropped.zip(dropped).is_some_and(|(was, is)| is > was);
        self.dropped = dropped;
        has_grown
    }

    fn cgroup(&self, pid: u32) -> Option<String> {
        let living = fs::read_to_string(format!("/proc/{pid}/cgroup")).ok();
        // Version 1 shows the root for a process that is ending.
        let ended = || self.exits.as_ref()?.cgroup(pid);
        match living {
            Some(path)
                if path.contains(":memory:/\n")
                    || path.contains(":memory:/..") && Place::of(&path).is_none() =>
            {
                ended().or(Some(path))
            }
            living => living.or_else(ended),
        }
    }

    /// The container of a record's process. If it has none, the record is tried once more at the next tick.
    pub fn place(&mut self, record: Record) -> Result<Option<(Place, Record)>, Record> {
        if !self.known.contains_key(&record.pid) {
            self.known.insert(
                record.pid,
                self.cgroup(record.pid).and_then(|path| Place::of(&path)),
            );
        }
        if let Some(Some(place)) = self.known.get(&record.pid) {
            return Ok(Some((place.clone(), record)));
        } else if self.unplaced.len() == MAX_UNPLACED {
            return Err(record);
        } else if !self
            .unplaced
            .iter()
            .any(|other| other.pid == record.pid && other.accesses == record.accesses)
        {
            self.unplaced.push(record);
        }
        Ok(None)
    }

    /// The records that had no container. An error is one whose process left no trace; those of the node itself are dropped.
    pub fn tick(&mut self) -> Vec<Result<(Place, Record), Record>> {
        self.known.clear();
        self.socket.ask_status();
        let again = |record: Record| match self.cgroup(record.pid) {
            Some(path) => Place::of(&path).map(|place| Ok((place, record))),
            None => Some(Err(record)),
        };
        let outcomes = self.unplaced.iter().cloned().filter_map(again).collect();
        self.unplaced.clear();
        outcomes
    }
}

//! The plugin that the runtime starts, before any sandbox. It has no API server, and no log but the file `fault`.
//!
//! Whatever goes wrong here lets containers start: with no orders it holds nothing, and if it ends the runtime goes on
//! without it.

use std::{
    fs::{self, File},
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Duration,
};

use crate::{
    Orders, Plugin, Pod,
    files::{PluginDir, RunDir, Word, read_json},
};

/// How long a read of the orders may take. The runtime waits for two seconds.
const READ_TIMEOUT: Duration = Duration::from_millis(500);
/// After this long with no word from an agent, Berth is taken to be gone. It may have been uninstalled while this node
/// was off, and a hold with no maximum would then never end.
pub const ORPHANED_AFTER: Duration = Duration::from_hours(1);

/// The host plugin's files, and when it first started in this boot.
#[derive(Clone)]
pub struct Host {
    plugins: PluginDir,
    run: RunDir,
    started: Duration,
}

impl Host {
    /// A restart of the runtime starts no clock anew.
    pub fn start(plugins: PluginDir, run: RunDir, now: Duration) -> Self {
        fs::create_dir_all(&run.0).ok();
        fs::remove_file(run.fault()).ok();
        let earlier: Option<Duration> = read_json(&run.started()).unwrap_or_default();
        if earlier.is_none() {
            fs::write(run.started(), serde_json::json!(now).to_string()).ok();
        }
        Self {
            plugins,
            run,
            started: earlier.unwrap_or(now),
        }
    }

    /// What the agent has said in this boot or, until it has, what it stored in the last.
    fn read_orders(&self) -> Result<Orders, String> {
        if let Some(Word { orders, .. }) = read_json(&self.run.word())? {
            return Ok(orders);
        }
        let path = self.plugins.orders();
        let stored: Option<Orders> = read_json(&path)?;
        let stored = stored.ok_or_else(|| format!("there is no {}", path.display()))?;
        Ok(stored.starting_at(self.started))
    }

    /// The orders in force. If they cannot be read, that is noted for the agent to report.
    pub fn orders(&self) -> Orders {
        self.read_orders().unwrap_or_else(|fault| {
            if self.plugins.program().exists() {
                fs::write(self.run.fault(), fault).ok();
            }
            Orders::default()
        })
    }

    /// Whether the plugin has been removed or turned off, or has outlived Berth.
    pub fn is_unwanted(&self, now: Duration) -> bool {
        let word: Option<Word> = read_json(&self.run.word()).unwrap_or_default();
        let last_heard = word.as_ref().map_or(self.started, |word| word.written);
        !self.plugins.program().exists()
            || word.is_some_and(|word| !word.host_plugin)
            || now.saturating_sub(last_heard) > ORPHANED_AFTER
    }

    /// Removes the plugin's files, unless an agent has done so.
    pub fn retire(&self) {
        if self.plugins.program().exists() {
            self.plugins.remove().ok();
        }
    }
}

/// Answers the runtime. The orders are read on another thread, so that a disk that hangs delays no answer for long.
pub struct HostPlugin {
    run: RunDir,
    reads: Sender<Sender<Orders>>,
    /// A read that has not come back yet.
    overdue: Option<Receiver<Orders>>,
    /// Shows the agent that this process is being asked.
    lock: Option<File>,
}

impl HostPlugin {
    /// Starts that thread.
    pub fn new(host: Host) -> Self {
        let run = host.run.clone();
        Self::reading_with(run, move || host.orders())
    }

    fn reading_with(run: RunDir, mut read: impl FnMut() -> Orders + Send + 'static) -> Self {
        let (reads, asked) = mpsc::channel::<Sender<Orders>>();
        thread::spawn(move || {
            for reply in asked {
                reply.send(read()).ok();
            }
        });
        Self {
            run,
            reads,
            overdue: None,
            lock: None,
        }
    }

    fn orders(&mut self) -> Option<Orders> {
        if let Some(overdue) = &self.overdue {
            overdue.try_recv().ok()?;
            self.overdue = None;
        }
        let (reply, answer) = mpsc::channel();
        self.reads.send(reply).ok()?;
        let orders = answer.recv_timeout(READ_TIMEOUT).ok();
        if orders.is_none() {
            self.overdue = Some(answer);
            fs::write(self.run.fault(), "the disk did not give the orders in time").ok();
        }
        orders
    }
}

impl Plugin for HostPlugin {
    fn connected(&mut self) {
        let file = File::open(self.run.started()).ok();
        self.lock = file.filter(|file| file.lock_shared().is_ok());
    }

    fn refusal(&mut self, pod: &Pod) -> Option<String> {
        self.orders()?.refusal(pod, crate::now())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{Hold, Pods};

    const MINUTE: Duration = Duration::from_mins(1);

    fn holding_all(max_hold: Option<Duration>) -> Orders {
        let hold = Hold {
            id: "rule".into(),
            until: "the sensor is up".into(),
            pods: Pods::AllBut(BTreeSet::new()),
            since: Duration::ZERO,
            max_hold,
        };
        Orders {
            namespace: "berth".into(),
            holds: vec![hold],
            ..Orders::default()
        }
    }

    fn installed() -> (tempfile::TempDir, PluginDir, RunDir) {
        let root = tempfile::tempdir().unwrap();
        let (plugins, run) = (
            PluginDir(root.path().join("plugins")),
            RunDir(root.path().join("run")),
        );
        plugins.write_program(&b"program"[..]).unwrap();
        plugins
            .write_orders(&holding_all(Some(MINUTE * 5)))
            .unwrap();
        (root, plugins, run)
    }

    fn holds(host: &Host, now: Duration) -> bool {
        host.orders().refusal(&Pod::default(), now).is_some()
    }

    #[test]
    fn the_stored_orders_count_from_the_first_start_in_a_boot_until_the_agent_speaks() {
        let (_root, plugins, run) = installed();
        Host::start(plugins.clone(), run.clone(), MINUTE * 10);
        let host = Host::start(plugins, run.clone(), MINUTE * 13);
        assert!(holds(&host, MINUTE * 14) && !holds(&host, MINUTE * 15));

        let word = Word {
            written: MINUTE * 13,
            host_plugin: true,
            orders: Orders::default(),
        };
        run.write_word(&word).unwrap();
        assert!(!holds(&host, MINUTE * 14) && !run.fault().exists());
    }

    #[test]
    fn damaged_orders_hold_nothing_and_are_reported() {
        let (_root, plugins, run) = installed();
        let sound = fs::read_to_string(plugins.orders()).unwrap();
        let mut damaged: Vec<Vec<u8>> = (0..sound.len()).map(|end| sound[..end].into()).collect();
        damaged.extend([
            vec![0; sound.len()],
            vec![b' '; 2 << 20],
            sound.replace("maxHold", "maxHeld").into(),
        ]);
        for content in damaged {
            fs::write(plugins.orders(), content).unwrap();
            assert!(!holds(
                &Host::start(plugins.clone(), run.clone(), MINUTE),
                MINUTE
            ));
            assert!(
                fs::read_to_string(run.fault())
                    .unwrap()
                    .contains("orders.json")
            );
        }
        fs::remove_file(plugins.orders()).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, plugins.orders(), rustix::fs::Mode::RUSR).unwrap();
        assert!(!holds(
            &Host::start(plugins.clone(), run.clone(), MINUTE),
            MINUTE
        ));

        plugins.write_orders(&holding_all(None)).unwrap();
        assert!(holds(&Host::start(plugins, run.clone(), MINUTE), MINUTE) && !run.fault().exists());
    }

    #[test]
    fn a_read_that_hangs_is_not_waited_for() {
        let (_root, plugins, run) = installed();
        Host::start(plugins, run.clone(), MINUTE);
        let (_never, hang) = mpsc::channel::<()>();
        let mut plugin = HostPlugin::reading_with(run.clone(), move || {
            hang.recv().ok();
            holding_all(None)
        });
        assert_eq!(
            [
                plugin.refusal(&Pod::default()),
                plugin.refusal(&Pod::default())
            ],
            [None, None]
        );
        assert!(run.fault().exists());
    }

    #[test]
    fn a_plugin_that_no_agent_wants_removes_itself() {
        let (_root, plugins, run) = installed();
        let host = Host::start(plugins.clone(), run.clone(), MINUTE);
        assert!(!host.is_unwanted(MINUTE * 61) && host.is_unwanted(MINUTE * 62));
        let mut word = Word {
            written: MINUTE * 30,
            host_plugin: true,
            orders: Orders::default(),
        };
        run.write_word(&word).unwrap();
        assert!(!host.is_unwanted(MINUTE * 90) && host.is_unwanted(MINUTE * 91));
        word.host_plugin = false;
        run.write_word(&word).unwrap();
        assert!(host.is_unwanted(MINUTE * 30));
        host.retire();
        assert_eq!(fs::read_dir(&plugins.0).unwrap().count(), 0);
    }

    #[test]
    fn the_agent_can_tell_whether_the_plugin_is_asked() {
        let (_root, plugins, run) = installed();
        assert_eq!(run.is_plugin_connected(), None);
        let mut plugin = HostPlugin::new(Host::start(plugins, run.clone(), MINUTE));
        plugin.connected();
        assert_eq!(run.is_plugin_connected(), Some(true));
        drop(plugin);
        assert_eq!(run.is_plugin_connected(), Some(false));
    }
}

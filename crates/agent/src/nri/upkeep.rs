//! Keeping the host plugin and its orders on the node's disk, and finding out whether the runtime runs it.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use berth_api::{HostPluginState, NodeWarning};
use berth_nri::{
    Orders,
    files::{PluginDir, RunDir, read_json},
};
use parking_lot::Mutex;

/// How the host plugin is doing.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Standing {
    pub state: HostPluginState,
    pub warnings: Vec<NodeWarning>,
}

pub(super) struct Upkeep {
    /// The program in the agent's image.
    source: PathBuf,
    plugins: PluginDir,
    run: RunDir,
    program: Mutex<Program>,
}

/// What is known of the program on the node.
#[derive(PartialEq)]
enum Program {
    Unchecked,
    /// It was right when it had this inode and this time of change.
    Checked(u64, i64, i64),
    /// The agent has removed it, and a pass that was still under way must not bring it back.
    Removed,
}

fn warning(reason: &str, message: String) -> NodeWarning {
    NodeWarning {
        reason: reason.into(),
        message,
    }
}

pub(super) fn cannot_write(path: &Path, error: &io::Error) -> NodeWarning {
    let message = format!(
        "cannot write {}: {error}; until that works, the host plugin may hold nothing; free some space, or make the \
         folder writable",
        path.display()
    );
    warning(NodeWarning::NRI_PLUGIN_FAULTY, message)
}

impl Upkeep {
    pub fn new(source: PathBuf, plugins: PluginDir, run: RunDir) -> Self {
        Self {
            source,
            plugins,
            run,
            program: Mutex::new(Program::Unchecked),
        }
    }

    /// Puts right what is missing or differs. Gives `None` once the plugin has been removed.
    pub fn pass(&self, orders: &Orders) -> Option<Standing> {
        let mut program = self.program.lock();
        if *program == Program::Removed {
            return None;
        }
        let mut warnings = Vec::from_iter(self.fault());
        let written = self
            .keep_orders(orders)
            .and_then(|()| self.keep_program(&mut program));
        let state = match (written, self.run.is_plugin_connected()) {
            (Err(failure), _) => {
                warnings.push(failure);
                HostPluginState::Failed
            }
            (Ok(()), Some(true)) => HostPluginState::Running,
            (Ok(()), Some(false)) => {
                let message = "the host plugin has ended, or the runtime has dropped it, and only a restart of the \
                               runtime brings it back; until then containers are held only while the agent runs";
                warnings.push(warning(NodeWarning::NRI_PLUGIN_DROPPED, message.into()));
                HostPluginState::Dropped
            }
            (Ok(()), None) if self.run.installed().exists() => HostPluginState::Installed,
            (Ok(()), None) => {
                let message = format!(
                    "the runtime did not start {} at boot; turn NRI on, and set the chart value nri.hostPlugin.dir to \
                     the runtime's folder of plugins",
                    self.plugins.program().display()
                );
                warnings.push(warning(NodeWarning::NRI_PLUGIN_FAULTY, message));
                HostPluginState::NotStarted
            }
        };
        Some(Standing { state, warnings })
    }

    fn fault(&self) -> Option<NodeWarning> {
        let path = self.run.fault();
        let fault = fs::read_to_string(&path).ok()?;
        let message = format!(
            "the host plugin let containers start unchecked in this boot: {}; restart those that must not start \
             early, and remove {}",
            &fault[..fault.floor_char_boundary(300)],
            path.display()
        );
        Some(warning(NodeWarning::NRI_PLUGIN_FAULTY, message))
    }

    fn keep_orders(&self, orders: &Orders) -> Result<(), NodeWarning> {
        let path = self.plugins.orders();
        let stored: Option<Orders> = read_json(&path).unwrap_or_default();
        if stored.as_ref() == Some(orders) {
            return Ok(());
        }
        self.plugins
            .write_orders(orders)
            .map_err(|error| cannot_write(&path, &error))
    }

    fn keep_program(&self, program: &mut Program) -> Result<(), NodeWarning> {
        let path = self.plugins.program();
        let look = || {
            fs::metadata(&path)
                .map(|found| Program::Checked(found.ino(), found.ctime(), found.ctime_nsec()))
        };
        let mut keep = || {
            match look() {
                Ok(found) if found == *program => return Ok(()),
                Ok(_) if is_same_program(&self.source, &path)? => {}
                // If it was there at boot and did not start, that is still to be reported.
                Ok(_) => self.plugins.write_program(File::open(&self.source)?)?,
                Err(_) => {
                    self.plugins.write_program(File::open(&self.source)?)?;
                    fs::write(self.run.installed(), "")?;
                }
            }
            *program = look()?;
            Ok(())
        };
        keep().map_err(|error: io::Error| {
            if self.source.exists() {
                return cannot_write(&path, &error);
            }
            let message = format!(
                "the agent's image has no {}; build it as the README says",
                self.source.display()
            );
            warning(NodeWarning::NRI_PLUGIN_FAULTY, message)
        })
    }

    pub fn remove(&self) -> io::Result<()> {
        *self.program.lock() = Program::Removed;
        let removed = self.plugins.remove();
        self.run.clear();
        removed
    }
}

fn is_same_program(source: &Path, copy: &Path) -> io::Result<bool> {
    let found = fs::metadata(copy)?;
    if !found.is_file() || found.mode() & 0o100 == 0 || found.len() != fs::metadata(source)?.len() {
        return Ok(false);
    }
    let bytes =
        |path: &Path| File::open(path).map(|file| BufReader::new(file).bytes().map(Result::ok));
    Ok(bytes(source)?.eq(bytes(copy)?))
}

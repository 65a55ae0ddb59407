//! The files through which the agent and the host plugin talk.
//!
//! ```text
//! <plugins>/10-berth             the host plugin
//! <plugins>/.berth/orders.json   the orders for the next boot
//! /run/berth/orders.json         the orders of this boot, renewed by the agent
//! /run/berth/started             when the plugin first started in this boot; it keeps a lock on this while it is asked
//! /run/berth/fault               why it could not read its orders
//! /run/berth/installed           empty; the plugin was put in place after the runtime had started
//! ```
//!
//! A runtime does not start if its folder of plugins holds a program with any other form of name. So all else is in
//! `.berth`, and it passes over folders. `/run` is in memory: a full disk does not affect it, and a reboot empties it.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::Orders;

/// The folder that lasts for one boot.
pub const RUN: &str = "/run/berth";
/// Orders take about 50 bytes for each pod and rule.
const MAX_BYTES: u64 = 1 << 20;

/// What the agent has said in this boot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Word {
    /// When.
    pub written: Duration,
    /// Whether there is to be a host plugin.
    pub host_plugin: bool,
    /// Who waits.
    pub orders: Orders,
}

/// The runtime's folder of plugins.
#[derive(Clone, Debug)]
pub struct PluginDir(pub PathBuf);

/// [`RUN`], or a test's folder.
#[derive(Clone, Debug)]
pub struct RunDir(pub PathBuf);

impl PluginDir {
    /// The host plugin.
    pub fn program(&self) -> PathBuf {
        self.0.join("10-berth")
    }

    /// The orders for the next boot.
    pub fn orders(&self) -> PathBuf {
        self.own().join("orders.json")
    }

    fn own(&self) -> PathBuf {
        self.0.join(".berth")
    }

    /// Puts the program in place.
    pub fn write_program(&self, content: impl Read) -> io::Result<()> {
        replace(&self.program(), &self.own(), content, 0o755)
    }

    /// Stores the orders for the next boot.
    pub fn write_orders(&self, orders: &Orders) -> io::Result<()> {
        write_json(&self.orders(), &self.own(), orders)
    }

    /// Removes all that is Berth's. A plugin that runs then ends by itself.
    pub fn remove(&self) -> io::Result<()> {
        let program = unless_absent(fs::remove_file(self.program()));
        let rest = unless_absent(fs::remove_dir_all(self.own()));
        program.and(rest).map(drop)
    }
}

impl RunDir {
    /// The agent's [`Word`].
    pub fn word(&self) -> PathBuf {
        self.0.join("orders.json")
    }

    /// When the host plugin first started.
    pub fn started(&self) -> PathBuf {
        self.0.join("started")
    }

    /// Why it could not read its orders.
    pub fn fault(&self) -> PathBuf {
        self.0.join("fault")
    }

    /// Exists if the host plugin is newer than the boot.
    pub fn installed(&self) -> PathBuf {
        self.0.join("installed")
    }

    /// Stores the agent's word.
    pub fn write_word(&self, word: &Word) -> io::Result<()> {
        write_json(&self.word(), &self.0, word)
    }

    /// Whether a host plugin is being asked. `None` if none has started in this boot.
    pub fn is_plugin_connected(&self) -> Option<bool> {
        let file = File::open(self.started()).ok()?;
        Some(matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Removes the files. The folder may be a mount point.
    pub fn clear(&self) {
        for file in [self.word(), self.started(), self.fault(), self.installed()] {
            fs::remove_file(file).ok();
        }
    }
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Reads one of the files. Gives `None` if it does not exist, and an error that names it if it is damaged.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, String> {
    let read = || -> io::Result<Option<T>> {
        let Some(found) = unless_absent(fs::metadata(path))? else {
            return Ok(None);
        };
        // To open a pipe would block, and a huge file would fill memory.
        if !found.is_file() || found.len() > MAX_BYTES {
            return Err(io::Error::other("it is no plain file of at most 1 MiB"));
        }
        Ok(Some(serde_json::from_slice(&fs::read(path)?)?))
    };
    read().map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// If that fails the old file goes too, since it may hold pods for longer than is wanted now.
fn write_json(path: &Path, scratch: &Path, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(value)?;
    replace(path, scratch, json.as_slice(), 0o600).inspect_err(|_| drop(fs::remove_file(path)))
}

/// Replaces a file whole, in a way that outlasts a power cut.
fn replace(path: &Path, scratch: &Path, mut content: impl Read, mode: u32) -> io::Result<()> {
    let next = scratch.join("next");
    let mut write = || {
        fs::create_dir_all(scratch)?;
        let mut file = File::create(&next)?;
        io::copy(&mut content, &mut file)?;
        file.set_permissions(fs::Permissions::from_mode(mode))?;
        file.sync_all()?;
        fs::rename(&next, path)?;
        File::open(path.parent().unwrap_or(scratch))?.sync_all()
    };
    write().inspect_err(|_| drop(fs::remove_file(&next)))
}

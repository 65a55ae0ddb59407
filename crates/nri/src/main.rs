//! The host plugin. The agent copies it to the runtime's folder of plugins, and only the runtime starts it.

use std::{
    convert::Infallible,
    env,
    error::Error,
    io::{self, Read, Write},
    os::fd::RawFd,
    process::{self, ExitCode},
    thread,
    time::Duration,
};

use berth_nri::{
    files::{PluginDir, RUN, RunDir},
    host::{Host, HostPlugin},
};
use nix::sys::socket::{MsgFlags, recv, send};

/// How often it looks whether it is still wanted.
const POLL: Duration = Duration::from_secs(2);

/// The socket that the runtime has left open for this process.
struct Inherited(RawFd);

impl Read for Inherited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(recv(self.0, buffer, MsgFlags::empty())?)
    }
}

impl Write for Inherited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(send(self.0, bytes, MsgFlags::MSG_NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn run() -> Result<Infallible, Box<dyn Error>> {
    let socket = env::var("NRI_PLUGIN_SOCKET")
        .map_err(|_| "only a container runtime starts this program")?;
    let socket = Inherited(socket.parse()?);
    let program = env::current_exe()?;
    let folder = program.parent().ok_or("the program is in no folder")?;
    let host = Host::start(
        PluginDir(folder.into()),
        RunDir(RUN.into()),
        berth_nri::now(),
    );
    let mut plugin = HostPlugin::new(host.clone());
    thread::spawn(move || {
        while !host.is_unwanted(berth_nri::now()) {
            thread::sleep(POLL);
        }
        host.retire();
        process::exit(0);
    });
    Ok(berth_nri::serve(socket, "10", "berth", &mut plugin)?)
}

fn main() -> ExitCode {
    let Err(error) = run();
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

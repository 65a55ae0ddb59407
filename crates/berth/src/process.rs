//! Runtimes, logs and signals.

use std::process::ExitCode;

use tokio::{
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

/// How many threads run tasks. Each costs memory, on every node in the agent's case.
#[derive(Clone, Copy)]
pub enum Threads {
    One,
    Several,
}

/// Runs a command that talks to a person.
pub fn command<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    block_on(Threads::One, work)
}

/// Runs a server. All that it says, its last error included, is a line of JSON on standard error.
pub fn daemon(threads: Threads, work: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .with_env_var("BERTH_LOG");
    let logs = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_writer(std::io::stderr);
    logs.with_env_filter(filter.from_env_lossy()).init();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let result = block_on(threads, work);
    if let Err(error) = &result {
        tracing::error!(error = format!("{error:#}"), "stopped");
    }
    ExitCode::from(u8::from(result.is_err()))
}

fn block_on<T>(
    threads: Threads,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    // This fails only if a provider is installed already.
    rustls::crypto::aws_lc_rs::default_provider()
        .install_default()
        .ok();
    let runtime = match threads {
        Threads::One => Builder::new_current_thread().enable_all().build()?,
        Threads::Several => Builder::new_multi_thread()
            .worker_threads(2)
            .enable_all()
            .build()?,
    };
    let result = runtime.block_on(Box::pin(work));
    // A write to a hung disk must not keep the process alive.
    runtime.shutdown_background();
    result
}

/// Resolves when the process is told to stop. Process 1 of a container ignores a signal that it does not handle.
pub fn stop_signal() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

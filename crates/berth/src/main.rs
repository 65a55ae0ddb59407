//! The `berth` binary: the controller, the agent, and the commands that install and remove them.

mod agent;
mod args;
mod controller;
mod documents;
mod inject;
mod manifests;
mod on_host;
mod output;
mod policy;
mod process;
mod profile;
mod uninstall;
mod wait;

use std::process::ExitCode;

use clap::Parser;

/// Holds pods until their node has the security profiles they need.
#[derive(Parser)]
#[command(name = "berth", version)]
enum Command {
    /// Print the whole install, for kubectl apply or Argo CD
    Manifests(manifests::Args),
    /// Wait until admission and the rules are proved to act
    Wait(wait::Args),
    /// Show what sidecars, bindings and device mutations do to the workloads in a file, with no cluster
    Inject(inject::Args),
    /// Work on files of profiles, with no cluster
    #[command(subcommand)]
    Profile(profile::Command),
    /// Stop Berth and clear its webhooks, gates, taints and finalizers; profiles and their files stay
    Uninstall(uninstall::Args),
    /// Run a replica of the controller
    Controller(Box<controller::Args>),
    /// Run the agent of one node
    Agent(agent::Args),
    #[command(hide = true)]
    OnHost(on_host::Args),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Manifests(args) => manifests::run(&args),
        Command::Inject(args) => inject::run(&args),
        Command::Profile(command) => profile::run(&command),
        Command::OnHost(args) => on_host::run(&args),
        Command::Wait(args) => process::command(wait::run(args)),
        Command::Uninstall(args) => process::command(uninstall::run(args)),
        Command::Controller(args) => return process::daemon(process::Threads::Several, controller::run(*args)),
        Command::Agent(args) => return process::daemon(process::Threads::One, agent::run(args)),
    };
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

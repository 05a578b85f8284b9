//! `gangway worker`: the process around a [`WorkerServer`].

use super::Failure;
use super::process::{self, NodeArgs, Process};
use crate::config::{Config, Overrides, Role};
use crate::server::{Listeners, WorkerServer};
use crate::state;

#[derive(clap::Args)]
#[command(
    after_help = "GANGWAY_CLUSTER_SECRET must be the same as the coordinator's, and so must the sources. \
    The coordinator names this worker with --worker."
)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let flags = Overrides {
        role: Some(Role::Executor),
        ..args.node.into()
    };
    process::run(flags, serve)
}

pub(super) async fn serve(mut config: Config, mut process: Process<'_>) -> Result<(), Failure> {
    let listeners = Listeners::bind(&config)?;
    let claimed = state::claim_for_worker(&config.state_dir);
    let (folder, _claim) = claimed.map_err(process::unusable(&config.state_dir))?;
    config.state_dir = folder;
    let addresses = listeners.to_string();
    let server = WorkerServer::start(&config, listeners, process.runtimes)?;
    let executor = server.executor();
    process.on_hangup(move |sources| executor.iter().try_for_each(|it| it.set_sources(sources)))?;
    process.be_ready(&addresses).await;
    server.drain(process.signalled()).await;
    Ok(())
}

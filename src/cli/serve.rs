//! `gangway serve`: the process around a [`UserServer`].

use std::env;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use super::process::{self, NodeArgs, Process};
use super::{Failure, worker};
use crate::auth::{self, Accounts, Authenticator, FIRST_ADMIN};
use crate::config::{Config, Overrides, Role, WorkerName};
use crate::server::{Listeners, UserServer};
use crate::state;

#[derive(clap::Args)]
#[command(
    after_help = "GANGWAY_USER and GANGWAY_PASSWORD give the server an admin. Without a source, it serves \
    built-in samples. Every setting is also a variable, such as GANGWAY_QUERY__MEMORY_LIMIT."
)]
pub struct Args {
    #[command(flatten)]
    node: NodeArgs,
    /// The Arrow Flight SQL port; 0 picks a free one [default: 32010]
    #[arg(long, value_name = "N")]
    flight_port: Option<u16>,
    /// Do not open the Arrow Flight SQL port
    #[arg(long, conflicts_with = "flight_port")]
    no_flight: bool,
    /// A SQL script to run as the admin before the server is ready
    #[arg(long, value_name = "FILE.sql")]
    init: Option<PathBuf>,
    /// A worker's address, or a DNS name for several; may be repeated
    #[arg(long, value_name = "HOST:PORT")]
    worker: Vec<WorkerName>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let flags = Overrides {
        flight_port: args.flight_port,
        no_flight: args.no_flight,
        init: args.init,
        workers: args.worker,
        ..args.node.into()
    };
    process::run(flags, async |config, process| match config.role {
        Role::Coordinator => serve(config, process).await,
        Role::Executor => worker::serve(config, process).await,
    })
}

async fn serve(config: Config, mut process: Process<'_>) -> Result<(), Failure> {
    // A taken port is the likelier mistake, so it is the one reported.
    let listeners = Listeners::bind(&config)?;
    let _claim = state::claim(&config.state_dir).map_err(process::unusable(&config.state_dir))?;
    let addresses = listeners.to_string();
    let authenticator = authenticator(&config)?;
    let server = UserServer::new(config, listeners, authenticator, process.runtimes).await?;
    let catalog = server.catalog();
    process.on_hangup(move |sources| catalog.set_sources(sources))?;
    tokio::select! {
        ran = server.run_init_script() => ran?,
        () = process.signalled() => return Ok(()),
    }
    let running = server.start();
    process.be_ready(&addresses).await;
    running.drain(process.signalled()).await;
    Ok(())
}

fn authenticator(config: &Config) -> Result<Authenticator, Failure> {
    let accounts = Accounts::new(&config.state_dir);
    let user = env::var("GANGWAY_USER")
        .ok()
        .filter(|user| !user.is_empty());
    let password = auth::password_from_environment()?;
    let given_admin = match (&user, &password) {
        (Some(_), None) => {
            return Err("GANGWAY_USER is set, so GANGWAY_PASSWORD is needed too".into());
        }
        (user, password) => password
            .as_deref()
            .map(|password| (user.as_deref().unwrap_or(FIRST_ADMIN), password)),
    };
    if given_admin.is_none()
        && let Some(password) = accounts.ensure_first_admin()?
    {
        let file = accounts.first_password_file();
        tracing::info!(user = FIRST_ADMIN, password_file = ?file, "made the first account");
        // Anywhere but a terminal, this stream is a log.
        if io::stderr().is_terminal() {
            eprintln!(
                "\n  User:     {FIRST_ADMIN}\n  Password: {password}\n\n  `gangway sql` finds this password by itself.\n"
            );
        }
    }
    Ok(Authenticator::new(accounts, given_admin)?)
}

//! The command line.

mod backup;
mod health;
mod process;
mod serve;
mod shell;
mod user;
mod worker;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::config::{Config, Overrides};

type Failure = Box<dyn std::error::Error>;

/// Serves SQL on Parquet, CSV and JSON files to Dremio and Apache Drill clients.
#[derive(Parser)]
#[command(name = "gangway", version)]
enum Command {
    /// Run the server
    Serve(serve::Args),
    /// Run a worker, which executes parts of a server's large queries
    Worker(worker::Args),
    /// Run SQL on a server, at a prompt or from a script
    Sql(shell::Args),
    /// Add, change, remove or list accounts
    User(user::Args),
    /// Copy the accounts, views and $scratch, also while the server runs
    Backup(backup::Args),
    /// Exit with 0 if the server with these settings is ready
    Health(health::Args),
}

/// Finds the state folder as the server does.
#[derive(clap::Args)]
struct StateArgs {
    /// The server's TOML file of settings
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The server's state folder
    #[arg(long, global = true, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

impl StateArgs {
    fn folder(self) -> Result<PathBuf, Failure> {
        Ok(Config::load(Overrides {
            file: self.config,
            state_dir: self.state_dir,
            ..Overrides::default()
        })?
        .state_dir)
    }
}

pub fn main() -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    let result = match Command::parse() {
        Command::Serve(args) => serve::run(args).map(succeeded),
        Command::Worker(args) => worker::run(args).map(succeeded),
        Command::Sql(args) => shell::run(args).map_err(Failure::from),
        Command::User(args) => user::run(args).map(succeeded),
        Command::Backup(args) => backup::run(args).map(succeeded),
        Command::Health(args) => health::run(args).map(succeeded),
    };
    result.unwrap_or_else(|failure| {
        eprintln!("gangway: {failure}");
        ExitCode::FAILURE
    })
}

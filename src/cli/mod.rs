//! The command line.

mod health;
mod serve;
mod shell;
mod user;

use std::process::ExitCode;

use clap::Parser;

type Failure = Box<dyn std::error::Error>;

/// Serves SQL on Parquet, CSV and JSON files to Dremio and Apache Drill clients.
#[derive(Parser)]
#[command(name = "gangway", version)]
enum Command {
    /// Run the server
    Serve(serve::Args),
    /// Run SQL on a server, at a prompt or from a script
    Sql(shell::Args),
    /// Add, change, remove or list accounts
    User(user::Args),
    /// Exit with 0 if the server with these settings is ready
    Health(health::Args),
}

pub fn main() -> ExitCode {
    let succeeded = |()| ExitCode::SUCCESS;
    let result = match Command::parse() {
        Command::Serve(args) => serve::run(args).map(succeeded),
        Command::Sql(args) => shell::run(args).map_err(Failure::from),
        Command::User(args) => user::run(args).map(succeeded),
        Command::Health(args) => health::run(args).map(succeeded),
    };
    result.unwrap_or_else(|failure| {
        eprintln!("gangway: {failure}");
        ExitCode::FAILURE
    })
}

//! `gangway sql`: a client of the user port, for people and for scripts.
//!
//! Results go to stdout and everything else to stderr. The terminal is read and
//! written in place, so the runtime needs a worker to keep the connection alive.

mod interactive;
mod login;
mod output;
mod runner;
mod terminal;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use self::output::Style;
use self::runner::{Runner, Stop};
use crate::client::Client;
use crate::config;
use crate::error::{ErrorKind, Result};
use crate::sql::split_script;

/// What shells report for a program that SIGPIPE ended.
const BROKEN_PIPE: u8 = 141;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The server's name or address
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The server's user port
    #[arg(long, default_value_t = config::DEFAULT_PORT)]
    port: u16,
    /// The account; its password comes from GANGWAY_PASSWORD or a prompt [default: admin]
    #[arg(long, env = "GANGWAY_USER")]
    user: Option<String>,
    /// Run these statements and exit, in place of a shell or a script on stdin
    #[arg(short, long, value_name = "SQL", allow_hyphen_values = true)]
    command: Option<String>,
    #[command(flatten)]
    style: Style,
    /// The default schema, such as a source's name
    #[arg(long)]
    schema: Option<String>,
    /// Connect with TLS, trusting the certificates in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
    /// Where the first admin's password and the shell's history are kept
    #[arg(long, value_name = "DIR", env = "GANGWAY_STATE_DIR", default_value_os_t = config::default_state_dir())]
    state_dir: PathBuf,
}

/// Fails if there is no login. Any later failure is reported here.
#[tokio::main(worker_threads = 1)]
pub async fn run(args: Args) -> Result<ExitCode> {
    let client = Client::connect(&login::of(&args)?).await?;
    let runner = Runner::new(client, args.style);
    let outcome = match &args.command {
        Some(script) => run_script(&runner, script).await,
        None if io::stdin().is_terminal() => interactive::run(&runner, &args.state_dir).await,
        None => run_script(&runner, &read_script()?).await,
    };
    Ok(match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Stop::Terminal(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            BROKEN_PIPE.into()
        }
        Err(stop) => {
            terminal::report(stop);
            ExitCode::FAILURE
        }
    })
}

fn read_script() -> Result<String> {
    let script = io::read_to_string(io::stdin()).map_err(|error| {
        ErrorKind::DataRead.error(format!("Cannot read the script on stdin: {error}"))
    })?;
    Ok(script.trim_start_matches('\u{feff}').to_owned())
}

/// Stops at the first failure. Ctrl-C ends the process, and so its query.
async fn run_script(runner: &Runner, script: &str) -> Result<(), Stop> {
    let (mut statements, unterminated) = split_script(script);
    statements.extend(unterminated);
    for (done, statement) in statements.iter().enumerate() {
        let outcome = runner
            .run(statement, async || std::future::pending().await)
            .await;
        if let (Err(Stop::Failed(_)), count @ 2..) = (&outcome, statements.len()) {
            terminal::report(format_args!(
                "Stopped at statement {} of {count}:",
                done + 1
            ));
        }
        outcome?;
    }
    Ok(())
}

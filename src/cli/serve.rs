//! `gangway serve`: the process around a [`UserServer`].

use std::env;
use std::io::{self, IsTerminal, Write};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Failure;
use crate::auth::{self, Accounts, Authenticator, FIRST_ADMIN};
use crate::catalog::Catalog;
use crate::config::{self, Config, Overrides};
use crate::server::{Listeners, UserServer};
use crate::state;
use crate::telemetry::{self, LogLevel};
use crate::work::{Runtimes, STACK_BYTES};

#[derive(clap::Args)]
#[command(
    after_help = "GANGWAY_USER and GANGWAY_PASSWORD give the server an admin. \
    Every setting is also a variable, such as GANGWAY_QUERY__MEMORY_LIMIT."
)]
pub struct Args {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "ADDR")]
    bind: Option<IpAddr>,
    /// The user port; 0 picks a free one [default: 31010]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// The Arrow Flight SQL port; 0 picks a free one [default: 32010]
    #[arg(long, value_name = "N")]
    flight_port: Option<u16>,
    /// Do not open the Arrow Flight SQL port
    #[arg(long, conflicts_with = "flight_port")]
    no_flight: bool,
    /// Take the first free port from each port + 333 on
    #[arg(long)]
    port_hunting: bool,
    /// The port of /metrics and the health checks [default: 9464]
    #[arg(long, value_name = "N")]
    metrics_port: Option<u16>,
    /// Where accounts, views and $scratch are kept [default: ~/.local/share/gangway]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Serve a folder's files as tables; may be repeated [default: built-in samples]
    #[arg(long, value_name = "NAME=PATH", value_parser = config::parse_source)]
    source: Vec<(String, PathBuf)>,
    /// A SQL script to run as the admin before the server is ready
    #[arg(long, value_name = "FILE.sql")]
    init: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let Args {
        config: file,
        bind,
        port,
        flight_port,
        no_flight,
        port_hunting,
        metrics_port,
        state_dir,
        source: sources,
        init,
    } = args;
    let flags = Overrides {
        file,
        bind,
        port,
        flight_port,
        no_flight,
        port_hunting,
        metrics_port,
        state_dir,
        init,
        sources,
    };
    let config = Config::load(flags.clone())?;
    let log_level = telemetry::start_logging(&config.log)?;
    allow_many_sockets();

    let mut sockets = tokio::runtime::Builder::new_multi_thread();
    let sockets = sockets
        .thread_name("socket")
        .worker_threads(config.rpc.io_threads.get())
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let runtimes = Runtimes::start(config.query.threads.get())?;
    let served = sockets.block_on(serve(config, Reloader { flags, log_level }, &runtimes));
    runtimes.abandon();
    sockets.shutdown_background();
    served
}

async fn serve(config: Config, reloader: Reloader, runtimes: &Runtimes) -> Result<(), Failure> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    // Past a limit on the size of files, a write must fail and the process live.
    let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    // A taken port is the likelier mistake, so it is the one reported.
    let listeners = Listeners::bind(&config)?;
    let _claim = state::claim(&config.state_dir).map_err(|error| {
        format!(
            "cannot use the state folder {}: {error}",
            config.state_dir.display()
        )
    })?;
    let ready_line = format!("gangway ready {listeners}");
    let authenticator = authenticator(&config)?;
    let server = UserServer::new(config, listeners, authenticator, runtimes)?;
    tokio::spawn(reloader.run(signal(SignalKind::hangup())?, server.catalog()));
    tokio::select! {
        ran = server.run_init_script() => ran?,
        () = signalled() => return Ok(()),
    }
    let running = server.start();
    // Whoever started the server may have closed its output.
    let _ = writeln!(io::stdout(), "{ready_line}");
    signalled().await;
    running.drain(signalled()).await;
    Ok(())
}

/// Applies the settings that can change under a running server.
struct Reloader {
    flags: Overrides,
    log_level: LogLevel,
}

impl Reloader {
    async fn run(self, mut hangups: Signal, catalog: Arc<Catalog>) {
        while hangups.recv().await.is_some() {
            match tokio::task::block_in_place(|| self.reload(&catalog)) {
                Ok(()) => tracing::info!("reloaded the sources and the log level"),
                Err(error) => tracing::error!("cannot reload the settings: {error}"),
            }
        }
    }

    fn reload(&self, catalog: &Catalog) -> Result<(), Failure> {
        let config = Config::load(self.flags.clone())?;
        self.log_level.set(&config.log)?;
        Ok(catalog.set_sources(&config.sources)?)
    }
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

/// The usual soft limit of 1,024 files is below `rpc.max_connections`.
fn allow_many_sockets() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    ) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}

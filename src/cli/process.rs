//! What `serve` and `worker` share: flags, logs, threads and signals.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::Failure;
use crate::config::{self, Config, Overrides, SourceConfig};
use crate::telemetry::{self, LogLevel};
use crate::work::{Runtimes, STACK_BYTES};

#[derive(clap::Args)]
pub(super) struct NodeArgs {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "ADDR")]
    bind: Option<IpAddr>,
    /// The port for users or, on a worker, for other nodes; 0 picks a free one [default: 31010]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Take the first free port from each port + 333 on
    #[arg(long)]
    port_hunting: bool,
    /// The port of /metrics and the health checks [default: 9464]
    #[arg(long, value_name = "N")]
    metrics_port: Option<u16>,
    /// Where accounts, views, $scratch and spill files are kept [default: ~/.local/share/gangway]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Serve the files of a folder or of s3://BUCKET/PREFIX as tables; may be repeated
    #[arg(long, value_name = "NAME=PATH", value_parser = config::parse_source)]
    source: Vec<(String, PathBuf)>,
}

impl From<NodeArgs> for Overrides {
    fn from(args: NodeArgs) -> Self {
        Self {
            file: args.config,
            bind: args.bind,
            port: args.port,
            port_hunting: args.port_hunting,
            metrics_port: args.metrics_port,
            state_dir: args.state_dir,
            sources: args.source,
            ..Self::default()
        }
    }
}

pub(super) struct Process<'a> {
    pub runtimes: &'a Runtimes,
    flags: Overrides,
    log_level: LogLevel,
    terminate: Signal,
    interrupt: Signal,
}

/// Runs `node` on the sockets' runtime, with the settings that `flags` lead to.
pub(super) fn run(
    flags: Overrides,
    node: impl AsyncFnOnce(Config, Process<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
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
    let served = sockets.block_on(async {
        // Past a limit on the size of files, a write must fail and the process live.
        let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        let process = Process {
            runtimes: &runtimes,
            flags,
            log_level,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        };
        node(config, process).await
    });
    runtimes.abandon();
    sockets.shutdown_background();
    served
}

impl Process<'_> {
    /// Prints the ready line, and resolves at the first signal to stop.
    pub async fn be_ready(&mut self, addresses: &str) {
        // Whoever started the server may have closed its output.
        let _ = writeln!(io::stdout(), "gangway ready {addresses}");
        self.signalled().await;
    }

    pub async fn signalled(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    /// At each SIGHUP, applies the settings that can change under a running server.
    pub fn on_hangup(
        &self,
        set_sources: impl Fn(&BTreeMap<String, SourceConfig>) -> crate::error::Result<()>
        + Send
        + 'static,
    ) -> io::Result<()> {
        let (flags, log_level) = (self.flags.clone(), self.log_level.clone());
        let reload = move || -> Result<(), Failure> {
            let config = Config::load(flags.clone())?;
            log_level.set(&config.log)?;
            Ok(set_sources(&config.sources)?)
        };
        let mut hangups = signal(SignalKind::hangup())?;
        tokio::spawn(async move {
            while hangups.recv().await.is_some() {
                match tokio::task::block_in_place(&reload) {
                    Ok(()) => tracing::info!("reloaded the sources and the log level"),
                    Err(error) => tracing::error!("cannot reload the settings: {error}"),
                }
            }
        });
        Ok(())
    }
}

pub(super) fn unusable(folder: &Path) -> impl FnOnce(io::Error) -> String {
    move |error| format!("cannot use the state folder {}: {error}", folder.display())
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

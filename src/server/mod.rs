//! [`UserServer`] wires the modules together, opens the ports and drains them.
//! [`WorkerServer`] does the same for a worker.

mod accept;
mod init;
mod listeners;
mod nodes;
mod vitals;
mod worker;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use self::accept::{Acceptor, Door};
pub use self::listeners::Listeners;
use self::nodes::NodesTable;
use self::vitals::{MemoryTable, Vitals};
pub use self::worker::WorkerServer;
use crate::auth::Authenticator;
use crate::catalog::Catalog;
use crate::cluster::{Dialer, Members};
use crate::config::{self, Config};
use crate::door::{Roster, Shared};
use crate::engine::Engine;
use crate::error::Error;
use crate::flight::Flight;
use crate::memory::{self, Budget};
use crate::state;
use crate::telemetry::Endpoint;
use crate::tls::TlsError;
use crate::work::{CommandPool, ForemenWorkManager, Patrol, Runtimes, UserWorker};

/// How long after the grace period clients get to read why their queries failed.
const LAST_WORDS: Duration = Duration::from_secs(6);
/// How soon a removed user's connections end.
const ACCOUNTS_CHECK: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "cannot listen on {address}: {cause}. Choose another port with {flag}, or use --port-hunting"
    )]
    Bind {
        address: SocketAddr,
        flag: &'static str,
        cause: io::Error,
    },
    #[error(
        "passwords would cross the network in the clear. To listen on {0}, set tls.certificate and tls.key, \
         or set allow_plaintext = true (GANGWAY_ALLOW_PLAINTEXT=true)"
    )]
    Plaintext(std::net::IpAddr),
    #[error(
        "the cluster secret and the rows would cross the network in the clear. For a worker to listen on {0}, \
         set tls.certificate, tls.key and cluster.tls_authority"
    )]
    PlaintextWorker(std::net::IpAddr),
    #[error("workers call each other, so one with tls.certificate needs cluster.tls_authority too")]
    NoAuthority,
    #[error("cannot tell how much memory there is; set query.memory_limit and memory_ceiling")]
    UnknownMemory,
    #[error("cannot read the script {path}: {0}", path = .1.display())]
    InitFile(io::Error, PathBuf),
    #[error("statement {number} of {path} failed: {cause}", path = path.display())]
    InitStatement {
        path: PathBuf,
        number: usize,
        cause: Error,
    },
    #[error("{}", .0.message)]
    Setup(#[from] Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Metrics(#[from] metrics_exporter_prometheus::BuildError),
}

pub struct UserServer {
    config: Config,
    doors: Vec<(Acceptor, TcpListener)>,
    shared: Arc<Shared>,
    connections: TaskTracker,
    catalog: Arc<Catalog>,
    foremen: Arc<ForemenWorkManager>,
    endpoint: Arc<Endpoint>,
}

impl UserServer {
    /// Starts the metrics port, which reports "not ready" until [`start`](Self::start).
    pub async fn new(
        config: Config,
        listeners: Listeners,
        authenticator: Authenticator,
        runtimes: &Runtimes,
    ) -> Result<Self, StartError> {
        let (mut engine, memory) = engine(&config)?;
        let workers = workers(&config).await?;
        if let Some(workers) = &workers {
            engine = engine.with_workers(Arc::clone(workers), config.cluster.min_scan_bytes);
        }
        let engine = Arc::new(engine);
        let catalog = Arc::new(Catalog::open(&config.sources, &config.state_dir)?);
        let foremen = ForemenWorkManager::new(config.query.clone());
        let pool = CommandPool::new(runtimes, &config.query);
        let shared = Arc::new(Shared {
            worker: UserWorker::new(
                Arc::clone(&catalog),
                Arc::clone(&engine),
                pool,
                Arc::clone(&foremen),
            ),
            authenticator: Arc::new(authenticator),
            budget: Budget::new(
                config::bytes(config.rpc.memory_reservation),
                config::bytes(config.rpc.memory_maximum),
            ),
            roster: Arc::new(Roster::new(config.rpc.connections_per_user())),
            identity: config.identity.clone(),
            idle_timeout: config.rpc.idle_timeout,
            closing: CancellationToken::new(),
        });
        let connections = TaskTracker::new();
        let vitals = Arc::new(Vitals {
            shared: Arc::clone(&shared),
            engine,
            memory_limit: memory.queries,
            foremen: Arc::clone(&foremen),
            connections: connections.clone(),
            workers: workers.clone(),
        });

        catalog.set_version(&config.identity.version_text());
        catalog.register(Arc::clone(&foremen) as _);
        catalog.register(Arc::clone(&shared.roster) as _);
        catalog.register(Arc::new(MemoryTable(Arc::clone(&vitals))));
        catalog.register(Arc::new(NodesTable::new(
            &config,
            listeners.user_address(),
            workers,
        )));
        let endpoint = Endpoint::start(listeners.metrics.socket, move || vitals.set_gauges())?;
        tokio::spawn(Patrol::new(Arc::clone(&foremen), memory).run());
        tokio::spawn(watch_accounts(Arc::clone(&shared.authenticator)));
        let user = listeners
            .user
            .map(|it| (Door::Rpc(Arc::clone(&shared)), it));
        let flight = || Door::Flight(Flight::new(Arc::clone(&shared), &config));
        let mut doors = Vec::new();
        for (door, listener) in user
            .into_iter()
            .chain(listeners.flight.map(|it| (flight(), it)))
        {
            let acceptor = Acceptor::new(door, &config, &connections, &shared.closing)?;
            doors.push((acceptor, listener.socket));
        }
        Ok(Self {
            config,
            doors,
            shared,
            connections,
            catalog,
            foremen,
            endpoint,
        })
    }

    pub async fn run_init_script(&self) -> Result<(), StartError> {
        let Shared {
            worker,
            authenticator,
            ..
        } = &*self.shared;
        match &self.config.init {
            Some(script) => init::run(script, worker, authenticator.admin()).await,
            None => Ok(()),
        }
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        Arc::clone(&self.catalog)
    }

    pub fn start(self) -> Running {
        let accepting = self.doors.into_iter().map(|(acceptor, listener)| {
            AbortOnDropHandle::new(tokio::spawn(acceptor.run(listener)))
        });
        self.endpoint.set_ready(true);
        Running {
            accepting: accepting.collect(),
            shared: self.shared,
            connections: self.connections,
            foremen: self.foremen,
            endpoint: self.endpoint,
            grace: self.config.shutdown_grace,
        }
    }
}

pub struct Running {
    accepting: Vec<AbortOnDropHandle<()>>,
    shared: Arc<Shared>,
    connections: TaskTracker,
    foremen: Arc<ForemenWorkManager>,
    endpoint: Arc<Endpoint>,
    grace: Duration,
}

impl Running {
    /// Stops accepting, lets live queries finish for the grace period or until
    /// `hurry`, and fails the rest with a reason.
    pub async fn drain(self, hurry: impl Future<Output = ()>) {
        self.endpoint.set_ready(false);
        drop(self.accepting);
        self.connections.close();
        tracing::info!(live_queries = self.foremen.live_count(), grace = ?self.grace, "draining");
        let finished = async {
            self.foremen.drain().await;
            self.shared.closing.cancel();
            self.connections.wait().await;
        };
        tokio::select! {
            _ = timeout_at(Instant::now() + self.grace, finished) => {}
            () = hurry => {}
        }
        self.foremen.fail_all();
        self.shared.closing.cancel();
        let _ = tokio::time::timeout(LAST_WORDS, self.connections.wait()).await;
        tracing::info!("stopped");
    }
}

fn engine(config: &Config) -> Result<(Engine, memory::Limits), StartError> {
    let memory = memory::Limits::of(config).ok_or(StartError::UnknownMemory)?;
    let spill = state::fresh_spill_folder(&config.state_dir);
    Ok((Engine::new(&config.query, memory.queries, &spill)?, memory))
}

async fn workers(config: &Config) -> Result<Option<Arc<Members>>, StartError> {
    let (Some(secret), names @ [_, ..]) = (&config.cluster_secret, &config.cluster.workers[..])
    else {
        return Ok(None);
    };
    let dialer = Dialer::new(&config.cluster, secret)?;
    Ok(Some(Members::start(names, dialer).await))
}

async fn watch_accounts(authenticator: Arc<Authenticator>) {
    loop {
        tokio::time::sleep(ACCOUNTS_CHECK).await;
        // Logins report an unreadable file. It revokes nobody.
        let _ = authenticator.revoke_lapsed();
    }
}

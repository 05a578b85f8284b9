//! Settings, in layers: defaults, a TOML file, `GANGWAY_*` variables, flags.

mod cluster;
mod identity;
mod layers;
mod source;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use etcetera::BaseStrategy;
use serde::Deserialize;

pub use self::cluster::{ClusterConfig, Secret, WorkerName};
pub use self::identity::Identity;
pub use self::layers::{ConfigError, Overrides, parse_source};
pub use self::source::*;

pub const DEFAULT_PORT: u16 = 31010;
pub const DEFAULT_FLIGHT_PORT: u16 = 32010;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub bind: IpAddr,
    pub port: u16,
    /// When absent: 32010 if that is free and `port` is not 0, and else any.
    pub flight_port: Option<u16>,
    pub port_hunting: bool,
    pub metrics_port: u16,
    pub allow_plaintext: bool,
    pub role: Role,
    pub identity: Identity,
    pub state_dir: PathBuf,
    pub init: Option<PathBuf>,
    #[serde(with = "humantime_serde")]
    pub shutdown_grace: Duration,
    /// Nine tenths of the machine's or the container's memory when absent.
    pub memory_ceiling: Option<ByteSize>,
    /// What a node must show to give a worker a task.
    pub cluster_secret: Option<Secret>,
    pub cluster: ClusterConfig,
    pub rpc: RpcConfig,
    pub flight: FlightConfig,
    pub query: QueryConfig,
    pub tls: Option<TlsConfig>,
    pub log: LogConfig,
    pub sources: BTreeMap<String, SourceConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            bind: Ipv4Addr::LOCALHOST.into(),
            port: DEFAULT_PORT,
            flight_port: None,
            port_hunting: false,
            metrics_port: 9464,
            allow_plaintext: false,
            role: Role::Coordinator,
            identity: Identity::default(),
            state_dir: default_state_dir(),
            init: None,
            shutdown_grace: Duration::from_secs(20),
            memory_ceiling: None,
            cluster_secret: None,
            cluster: ClusterConfig::default(),
            rpc: RpcConfig::default(),
            flight: FlightConfig::default(),
            query: QueryConfig::default(),
            tls: None,
            log: LogConfig::default(),
            sources: BTreeMap::new(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Coordinator,
    /// A worker. It opens no user port.
    Executor,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RpcConfig {
    pub io_threads: NonZeroUsize,
    pub max_connections: NonZeroUsize,
    pub max_connections_per_user: Option<NonZeroUsize>,
    #[serde(with = "humantime_serde")]
    pub handshake_timeout: Duration,
    /// Zero turns it off.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    pub memory_reservation: ByteSize,
    pub memory_maximum: ByteSize,
}

impl RpcConfig {
    pub fn connections_per_user(&self) -> usize {
        per_user(self.max_connections_per_user, self.max_connections)
    }
}

impl Default for RpcConfig {
    fn default() -> Self {
        Self {
            io_threads: at_least_one((cores() / 4).max(2)),
            max_connections: at_least_one(20_000),
            max_connections_per_user: None,
            handshake_timeout: Duration::from_secs(10),
            // Twice the interval at which Dremio's driver pings.
            idle_timeout: Duration::from_secs(300),
            memory_reservation: ByteSize::mib(64),
            memory_maximum: ByteSize::gib(1),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FlightConfig {
    pub enabled: bool,
    /// From a token's last use.
    #[serde(with = "humantime_serde")]
    pub token_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub ticket_timeout: Duration,
}

impl Default for FlightConfig {
    fn default() -> Self {
        Self {
            enabled: true,
            token_timeout: Duration::from_secs(24 * 3600),
            ticket_timeout: Duration::from_secs(120),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueryConfig {
    pub threads: NonZeroUsize,
    /// Half of the machine's or the container's memory when absent.
    pub memory_limit: Option<ByteSize>,
    pub max_running: NonZeroUsize,
    pub max_running_per_user: Option<NonZeroUsize>,
    pub max_live: NonZeroUsize,
    pub max_live_per_user: Option<NonZeroUsize>,
    /// Zero turns it off.
    #[serde(with = "humantime_serde")]
    pub max_time: Duration,
    /// Zero turns it off.
    #[serde(with = "humantime_serde")]
    pub max_queue_time: Duration,
    pub rules: Rules,
}

/// Our own rewrites for speed. Turning one off changes no answer.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    pub join_order: bool,
    pub join_sieves: bool,
    pub partial_grouping: bool,
    pub rollups: bool,
    pub eager_comparisons: bool,
    pub shared_expressions: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            join_order: true,
            join_sieves: true,
            partial_grouping: true,
            rollups: true,
            eager_comparisons: true,
            shared_expressions: true,
        }
    }
}

impl QueryConfig {
    pub fn running_per_user(&self) -> usize {
        per_user(self.max_running_per_user, self.max_running)
    }

    pub fn live_per_user(&self) -> usize {
        per_user(self.max_live_per_user, self.max_live)
    }
}

impl Default for QueryConfig {
    fn default() -> Self {
        Self {
            threads: at_least_one(cores()),
            memory_limit: None,
            max_running: at_least_one((cores() * 4).max(16)),
            max_running_per_user: None,
            max_live: at_least_one(1000),
            max_live_per_user: None,
            max_time: Duration::ZERO,
            max_queue_time: Duration::from_secs(600),
            rules: Rules::default(),
        }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// A PEM file with the server's certificate, then its chain.
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogConfig {
    /// A `tracing` filter, such as `debug` or `warn,gangway=info`.
    pub level: String,
    pub format: LogFormat,
}

impl Default for LogConfig {
    fn default() -> Self {
        Self {
            level: "warn,gangway=info".to_owned(),
            format: LogFormat::Text,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

/// `gangway` in the user's data folder, or in the working folder for a user
/// without a home.
pub fn default_state_dir() -> PathBuf {
    let base = etcetera::choose_base_strategy().map(|folders| folders.data_dir());
    base.unwrap_or_default().join("gangway")
}

/// A size as this machine counts memory.
pub fn bytes(size: ByteSize) -> usize {
    usize::try_from(size.as_u64()).unwrap_or(usize::MAX)
}

/// By default one user may have most of a limit, since a BI server is often one
/// user, but not all of it.
fn per_user(given: Option<NonZeroUsize>, total: NonZeroUsize) -> usize {
    given.map_or(total.get() - total.get() / 4, NonZeroUsize::get)
}

fn at_least_one(count: usize) -> NonZeroUsize {
    NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN)
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

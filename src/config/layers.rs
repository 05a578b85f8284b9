//! Lays the file, the variables and the flags over the defaults.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use config::{Environment, File, FileFormat};
use regex::Regex;

use super::{Config, Role, SourceConfig, WorkerName};
use crate::names;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("invalid settings: {0}")]
    Unreadable(#[from] config::ConfigError),
    #[error("invalid settings: {0}")]
    Invalid(String),
}

/// The top layer, from the command line.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub file: Option<PathBuf>,
    pub role: Option<Role>,
    pub bind: Option<IpAddr>,
    pub port: Option<u16>,
    pub flight_port: Option<u16>,
    pub no_flight: bool,
    pub port_hunting: bool,
    pub metrics_port: Option<u16>,
    pub state_dir: Option<PathBuf>,
    pub init: Option<PathBuf>,
    pub sources: Vec<(String, PathBuf)>,
    pub workers: Vec<WorkerName>,
}

const FILE_VARIABLE: &str = "GANGWAY_CONFIG";
const SOURCES_VARIABLE: &str = "GANGWAY_SOURCE";
const NOT_SETTINGS: [&str; 5] = [
    FILE_VARIABLE,
    SOURCES_VARIABLE,
    "GANGWAY_USER",
    "GANGWAY_PASSWORD",
    "GANGWAY_PASSWORD_FILE",
];

const MIN_CLUSTER_TIMEOUT: Duration = Duration::from_millis(100);
const NO_SECRET: &str = "set GANGWAY_CLUSTER_SECRET to the same long, random text on the coordinator and on each worker";

impl Config {
    pub fn load(flags: Overrides) -> Result<Self, ConfigError> {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Self::from_layers(variables.collect(), flags)
    }

    fn from_layers(
        mut variables: config::Map<String, String>,
        flags: Overrides,
    ) -> Result<Self, ConfigError> {
        variables.retain(|name, value| !value.is_empty() && !is_service_link(name, value));
        let file = flags
            .file
            .or_else(|| variables.get(FILE_VARIABLE).map(PathBuf::from));
        let listed = variables
            .get(SOURCES_VARIABLE)
            .into_iter()
            .flat_map(|list| list.split(','));
        let mut sources: Vec<_> = listed
            .map(parse_source)
            .collect::<Result<_, _>>()
            .map_err(ConfigError::Invalid)?;
        sources.extend(flags.sources);
        variables.retain(|name, _| !NOT_SETTINGS.contains(&name.as_str()));

        let mut layers = config::Config::builder();
        if let Some(file) = file {
            layers = layers.add_source(File::from(file).format(FileFormat::Toml));
        }
        let environment = Environment::with_prefix("GANGWAY")
            .prefix_separator("_")
            .separator("__")
            .source(Some(variables));
        let mut config: Self = layers.add_source(environment).build()?.try_deserialize()?;

        config.role = flags.role.unwrap_or(config.role);
        config.cluster.workers.extend(flags.workers);
        config.bind = flags.bind.unwrap_or(config.bind);
        config.port = flags.port.unwrap_or(config.port);
        config.flight_port = flags.flight_port.or(config.flight_port);
        config.flight.enabled &= !flags.no_flight;
        config.port_hunting |= flags.port_hunting;
        config.metrics_port = flags.metrics_port.unwrap_or(config.metrics_port);
        config.state_dir = flags.state_dir.unwrap_or(config.state_dir);
        config.init = flags.init.or(config.init);
        for (name, path) in sources {
            config.place_source(name, path);
        }
        config
            .cluster_secret
            .take_if(|secret| secret.reveal().is_empty());
        let needs_secret = flags.role == Some(Role::Executor) || !config.cluster.workers.is_empty();
        if needs_secret && config.cluster_secret.is_none() {
            return Err(ConfigError::Invalid(NO_SECRET.to_owned()));
        }
        config.check().map_err(ConfigError::Invalid)?;
        Ok(config)
    }

    /// Sets a source's folder, and keeps what lower layers say about it.
    fn place_source(&mut self, name: String, path: PathBuf) {
        let known = self
            .sources
            .extract_if(.., |known, _| names::same(known, &name))
            .next();
        let rest = known.map(|(_, source)| source).unwrap_or_default();
        self.sources.insert(name, SourceConfig { path, ..rest });
    }

    fn check(&self) -> Result<(), String> {
        for (name, source) in &self.sources {
            source
                .check()
                .map_err(|fault| format!("sources.{name}.{fault}"))?;
        }
        if self.cluster.timeout < MIN_CLUSTER_TIMEOUT {
            return Err(format!(
                "cluster.timeout must be at least {MIN_CLUSTER_TIMEOUT:?}"
            ));
        }
        if self.rpc.memory_reservation.as_u64() > self.rpc.memory_maximum.as_u64() / 2 {
            return Err(format!(
                "rpc.memory_reservation ({}) may be at most half of rpc.memory_maximum ({})",
                self.rpc.memory_reservation, self.rpc.memory_maximum
            ));
        }
        Ok(())
    }
}

/// Reads `NAME=PATH`.
pub fn parse_source(text: &str) -> Result<(String, PathBuf), String> {
    match text.trim().split_once('=') {
        Some((name, path)) if !name.is_empty() && !path.is_empty() => {
            Ok((name.to_owned(), path.into()))
        }
        _ => Err(format!("the source {text:?} is not of the form NAME=PATH")),
    }
}

/// Whether Kubernetes set this variable for a service whose name starts with
/// "gangway".
fn is_service_link(name: &str, value: &str) -> bool {
    static LINK: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"_SERVICE_(HOST=|PORT)|_PORT_\d+_(TCP|UDP|SCTP)|_PORT=(tcp|udp|sctp)://")
            .expect("the pattern is valid")
    });
    name.starts_with("GANGWAY_") && LINK.is_match(&format!("{name}={value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(toml: &str, variables: &[(&str, &str)], flags: Overrides) -> Result<Config, String> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("gangway.toml");
        std::fs::write(&file, toml).unwrap();
        let variables = variables.iter().map(|&(k, v)| (k.to_owned(), v.to_owned()));
        let flags = Overrides {
            file: Some(file),
            ..flags
        };
        Config::from_layers(variables.collect(), flags).map_err(|error| error.to_string())
    }

    #[test]
    fn each_layer_overrides_those_beneath() {
        let toml =
            "port = 1\nmetrics_port = 1\nshutdown_grace = '3s'\n[sources.lake]\nwritable = true";
        let variables = [
            ("GANGWAY_PORT", "2"),
            ("GANGWAY_METRICS_PORT", "2"),
            ("GANGWAY_QUERY__MEMORY_LIMIT", "2 GiB"),
            ("GANGWAY_SOURCE", "Lake=/a, pond=/b"),
        ];
        let flags = Overrides {
            port: Some(3),
            ..Overrides::default()
        };
        let config = load(toml, &variables, flags).unwrap();
        assert_eq!((config.port, config.metrics_port), (3, 2));
        assert_eq!(config.shutdown_grace, Duration::from_secs(3));
        assert_eq!(config.query.memory_limit.unwrap().as_u64(), 2 << 30);
        assert_eq!(config.sources.keys().collect::<Vec<_>>(), ["Lake", "pond"]);
        assert!(config.sources["Lake"].writable);
    }

    #[test]
    fn a_mistake_is_named() {
        let cases: &[(_, &[_], _)] = &[
            ("prot = 1", &[], "prot"),
            ("[rpc]\nidle_timeot = '1s'", &[], "idle_timeot"),
            ("", &[("GANGWAY_METRIC_PORT", "1")], "metric_port"),
            ("", &[("GANGWAY_PORT", "many")], "port"),
            ("", &[("GANGWAY_SOURCE", "/data")], "NAME=PATH"),
            ("identity = 'Dremio'", &[], "identity"),
            ("[sources.lake]\nwritable = true", &[], "sources.lake.path"),
            ("", &[("GANGWAY_CLUSTER__WORKERS", "a,b")], "CLUSTER_SECRET"),
            ("[cluster]\nworkers = ['http://a']", &[], "HOST:PORT"),
            ("[cluster]\ntimeout = '0s'", &[], "cluster.timeout"),
            ("", &[("GANGWAY_SOURCE", "a=gs://b")], "s3://BUCKET/PREFIX"),
            ("", &[("GANGWAY_SOURCE", "a=s3://key:word@b")], "AWS_ACCESS"),
            (
                "[sources.a]\npath = 's3://b'\nwritable = true",
                &[],
                "only be read",
            ),
            (
                "[sources.a]\npath = '/b'\nendpoint = 'c'",
                &[],
                "a.endpoint",
            ),
            (
                "[rpc]\nmemory_maximum = '1 MiB'",
                &[],
                "rpc.memory_reservation",
            ),
        ];
        for (toml, variables, named) in cases {
            let error = load(toml, variables, Overrides::default()).unwrap_err();
            assert!(error.contains(named), "{error}");
        }
    }

    #[test]
    fn the_variables_of_a_kubernetes_service_do_no_harm() {
        let variables = [
            ("GANGWAY_PORT", "tcp://127.0.0.9:31010"),
            ("GANGWAY_PORT_31010_TCP_ADDR", "127.0.0.9"),
            ("GANGWAY_SERVICE_HOST", "127.0.0.9"),
            ("GANGWAY_SERVICE_PORT_RPC", "31010"),
            ("GANGWAY_METRICS_PORT", "tcp://127.0.0.9:80"),
            ("GANGWAY_METRICS_SERVICE_PORT", "80"),
        ];
        let config = load("", &variables, Overrides::default()).unwrap();
        assert_eq!((config.port, config.metrics_port), (31010, 9464));
    }

    #[test]
    fn every_line_of_the_example_file_is_a_setting() {
        let example = include_str!("../../config/gangway.toml");
        let uncommented = Regex::new(r"(?m)^#([a-z\[])")
            .unwrap()
            .replace_all(example, "$1");
        let config = load(&uncommented, &[], Overrides::default()).unwrap();
        assert_eq!(config.identity, Config::default().identity);
        assert!(config.tls.is_some());
    }
}

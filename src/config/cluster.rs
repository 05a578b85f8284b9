//! The settings of a coordinator's workers, and of the way between nodes.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de};

use super::{DEFAULT_PORT, List};

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterConfig {
    #[serde(deserialize_with = "worker_names")]
    pub workers: Vec<WorkerName>,
    /// A PEM file with the certificates that workers' own are checked against.
    pub tls_authority: Option<PathBuf>,
    /// A node that is silent for this long is given up on.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// A query whose files are smaller stays on the coordinator.
    pub min_scan_bytes: ByteSize,
}

impl Default for ClusterConfig {
    fn default() -> Self {
        Self {
            workers: Vec::new(),
            tls_authority: None,
            timeout: Duration::from_secs(5),
            min_scan_bytes: ByteSize::mib(32),
        }
    }
}

/// An address, or a DNS name that stands for any number of them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct WorkerName {
    pub host: String,
    pub port: u16,
}

impl FromStr for WorkerName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text
            .parse()
            .map(|ip: IpAddr| SocketAddr::new(ip, DEFAULT_PORT));
        if let Ok(address) = bare.or_else(|_| text.parse()) {
            let (host, port) = (address.ip().to_string(), address.port());
            return Ok(Self { host, port });
        }
        let (host, port) = match text.split_once(':') {
            Some((host, port)) => (host, port.parse().ok()),
            None => (text, Some(DEFAULT_PORT)),
        };
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        let port = port.filter(|_| !host.is_empty() && host.chars().all(is_allowed));
        let port =
            port.ok_or_else(|| format!("the worker {text:?} is not of the form HOST:PORT"))?;
        let host = host.to_owned();
        Ok(Self { host, port })
    }
}

fn worker_names<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<WorkerName>, D::Error> {
    let List(names) = List::deserialize(input)?;
    let parsed = names
        .iter()
        .map(|name| name.parse().map_err(de::Error::custom));
    parsed.collect()
}

/// Text that no log may show.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("(hidden)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_is_a_host_with_or_without_a_port() {
        for (text, host, port) in [
            ("10.0.0.1:7", "10.0.0.1", 7),
            ("[::1]:7", "::1", 7),
            ("::1", "::1", DEFAULT_PORT),
            ("workers.svc:7", "workers.svc", 7),
            ("workers", "workers", DEFAULT_PORT),
        ] {
            let name: WorkerName = text.parse().unwrap();
            assert_eq!((&name.host[..], name.port), (host, port));
        }
        for text in ["", ":7", "a:b", "http://a:7", "a/b:7"] {
            assert!(text.parse::<WorkerName>().is_err(), "{text}");
        }
    }
}

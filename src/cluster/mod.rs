//! How nodes reach each other: who the workers are, the connections between
//! them, and what a failure on one looks like on another.
//!
//! `datafusion-distributed` supplies the calls. This module adds the secret,
//! TLS, health checks and time limits around them, and never looks into a plan.

mod dialer;
mod fault;
mod leaf;
mod links;
mod members;
mod port;

use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};
use url::Url;

pub use self::dialer::Dialer;
pub use self::fault::Fault;
pub use self::leaf::{Content, Leaf, Sealed, seal};
pub use self::links::{Links, Report};
pub use self::members::{Member, Members};
pub use self::port::{Host, Lease, Port, query_of};

/// Plans have no stable format, so nodes must come from the same source code.
pub const BUILD: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("SOURCE_DIGEST"));

const BUILD_HEADER: &str = "gangway-build";
const QUERY_HEADER: &str = "gangway-query";
/// The URL under which the caller knows the worker that it calls.
const WORKER_HEADER: &str = "gangway-worker";
/// Followed by the id of an offer.
const OFFER_PATH: &str = "/gangway/offers/";
const STATUS_PATH: &str = "/gangway/status";

/// A worker's address, and the name that its certificate must have if it has one.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Peer {
    pub address: SocketAddr,
    tls_name: Option<String>,
}

impl Peer {
    /// As plans name it.
    pub fn url(&self) -> Url {
        let text = match &self.tls_name {
            Some(name) => format!("https://{}/{name}", self.address),
            None => format!("http://{}", self.address),
        };
        text.parse().expect("an address makes a valid URL")
    }

    fn from_url(url: &Url) -> Option<Self> {
        let host = url.host_str()?.trim_matches(['[', ']']);
        Some(Self {
            address: SocketAddr::new(host.parse().ok()?, url.port_or_known_default()?),
            tls_name: (url.scheme() == "https").then(|| url.path()[1..].to_owned()),
        })
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(out)
    }
}

/// What a worker says of itself at each health check.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Profile {
    /// Tells one process that is reached by two addresses from two processes.
    pub id: u128,
    pub hostname: Option<String>,
    pub threads: usize,
    pub started_millis: i64,
    pub sources: Vec<String>,
    pub is_draining: bool,
    /// The part of its memory limit that each query holds, by the query's id.
    pub shares: Vec<(u128, f64)>,
}

impl Profile {
    pub fn of_this_process(threads: usize) -> Self {
        Self {
            id: rand::random(),
            hostname: sysinfo::System::host_name().ok(),
            threads,
            started_millis: chrono::Utc::now().timestamp_millis(),
            sources: Vec::new(),
            is_draining: false,
            shares: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_survives_its_url() {
        for address in ["10.0.0.1:80", "10.0.0.1:443", "[::1]:31010"] {
            for tls_name in [None, Some("workers.test"), Some("::1")] {
                let peer = Peer {
                    address: address.parse().unwrap(),
                    tls_name: tls_name.map(str::to_owned),
                };
                assert_eq!(Peer::from_url(&peer.url()), Some(peer));
            }
        }
    }
}

//! What the two doors, `rpc` and `flight`, have in common.

mod login;
mod roster;
mod window;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use itertools::iproduct;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub use self::login::{Refusal, apply_properties, record_login};
pub use self::roster::{Listed, Roster};
pub use self::window::{Hold, Window};
use crate::auth::Authenticator;
use crate::config::Identity;
use crate::error::{Error, ErrorKind};
use crate::memory::Budget;
use crate::work::UserWorker;

/// Room for the longest statement, with large parameters.
pub const MAX_REQUEST: usize = 32 << 20;
/// Live queries on one connection, which must not take all of its user's.
pub const MAX_QUERIES: usize = 128;

/// What all connections share.
pub struct Shared {
    pub worker: Arc<UserWorker>,
    pub authenticator: Arc<Authenticator>,
    pub budget: Arc<Budget>,
    pub roster: Arc<Roster>,
    pub identity: Identity,
    /// Zero turns it off.
    pub idle_timeout: Duration,
    /// Tells each connection to close once its requests are answered.
    pub closing: CancellationToken,
}

pub struct Arrival {
    pub id: u64,
    pub address: SocketAddr,
    pub is_tls: bool,
    pub handshake_by: Instant,
}

/// The refusal of a request that was not taken in.
pub fn too_large(bytes: usize) -> Error {
    let limit = match bytes > MAX_REQUEST {
        true => format!("is over the limit of {}", ByteSize(MAX_REQUEST as u64)),
        false => "does not fit in rpc.memory_maximum just now".to_owned(),
    };
    ErrorKind::Resource.error(format!("A request of {} {limit}", ByteSize(bytes as u64)))
}

pub fn record_call(name: &'static str, took: Duration) {
    metrics::counter!("rpc_calls_total", "type" => name).increment(1);
    metrics::histogram!("rpc_call_duration_seconds", "type" => name).record(took);
}

/// The casts that JDBC's `supportsConvert` reports, in a door's codes for the types.
pub fn conversions<T: Copy>(numbers: [T; 5], others: [T; 6]) -> Vec<(T, T)> {
    let [boolean, date, time, timestamp, bytes, text] = others;
    let groups: [(&[T], &[T]); 7] = [
        (&numbers, &numbers),
        (&numbers, &[text]),
        (&[text], &numbers),
        (&others, &[text]),
        (&[text], &[boolean, date, time, timestamp, bytes]),
        (&[date, timestamp], &[date, timestamp]),
        (&[time, timestamp], &[time]),
    ];
    let pairs = groups
        .into_iter()
        .flat_map(|(from, to)| iproduct!(from, to));
    pairs.map(|(&from, &to)| (from, to)).collect()
}

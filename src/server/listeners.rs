//! Binds the ports of the two doors or of a worker, and of the metrics.

use std::net::SocketAddr;
use std::{fmt, io};

use tokio::net::{TcpListener, TcpSocket};

use super::StartError;
use crate::config::{Config, DEFAULT_FLIGHT_PORT, Role};

/// Where Dremio starts to hunt. The configured port itself is never tried.
const HUNTING_OFFSET: u16 = 333;
const BACKLOG: u32 = 4096;

pub struct Listeners {
    pub(super) user: Option<Listener>,
    pub(super) worker: Option<Listener>,
    pub(super) metrics: Listener,
    pub(super) flight: Option<Listener>,
}

pub(super) struct Listener {
    pub socket: TcpListener,
    address: SocketAddr,
}

impl Listeners {
    pub fn bind(config: &Config) -> Result<Self, StartError> {
        let is_coordinator = config.role == Role::Coordinator;
        let is_private = config.bind.to_canonical().is_loopback() || config.tls.is_some();
        if is_coordinator && !is_private && !config.allow_plaintext {
            return Err(StartError::Plaintext(config.bind));
        }
        let is_worker = !is_coordinator && config.cluster_secret.is_some();
        if is_worker && !is_private {
            return Err(StartError::PlaintextWorker(config.bind));
        }
        Ok(Self {
            worker: is_worker
                .then(|| hunt(config, config.port, "--port"))
                .transpose()?,
            user: is_coordinator
                .then(|| hunt(config, config.port, "--port"))
                .transpose()?,
            metrics: hunt(config, config.metrics_port, "--metrics-port")?,
            flight: (is_coordinator && config.flight.enabled)
                .then(|| flight(config))
                .transpose()?,
        })
    }

    pub(super) fn user_address(&self) -> Option<SocketAddr> {
        self.user.as_ref().map(|user| user.address)
    }
}

/// As in the ready line.
impl fmt::Display for Listeners {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(address) = self.user_address() {
            write!(out, "rpc={address} ")?;
        }
        if let Some(worker) = &self.worker {
            write!(out, "worker={} ", worker.address)?;
        }
        write!(out, "metrics={}", self.metrics.address)?;
        if let Some(flight) = &self.flight {
            write!(out, " flight={}", flight.address)?;
        }
        Ok(())
    }
}

/// A server that never asked for this port starts even if it is taken.
fn flight(config: &Config) -> Result<Listener, StartError> {
    let bind = |port| hunt(config, port, "--flight-port");
    match (config.flight_port, config.port) {
        (Some(port), _) | (None, port @ 0) => bind(port),
        (None, _) => bind(DEFAULT_FLIGHT_PORT).or_else(|_| {
            tracing::warn!("port {DEFAULT_FLIGHT_PORT} is taken, so Arrow Flight gets a free one; see --flight-port");
            bind(0)
        }),
    }
}

fn hunt(config: &Config, port: u16, flag: &'static str) -> Result<Listener, StartError> {
    let is_hunting = config.port_hunting && port != 0;
    let mut address = SocketAddr::new(
        config.bind,
        port.saturating_add(if is_hunting { HUNTING_OFFSET } else { 0 }),
    );
    loop {
        match listen(address) {
            Err(cause)
                if is_hunting
                    && cause.kind() == io::ErrorKind::AddrInUse
                    && address.port() < u16::MAX =>
            {
                address.set_port(address.port() + 1);
            }
            bound => {
                return bound.map_err(|cause| StartError::Bind {
                    address,
                    flag,
                    cause,
                });
            }
        }
    }
}

fn listen(address: SocketAddr) -> io::Result<Listener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit this. It finds vanished clients that never ping.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    let socket = socket.listen(BACKLOG)?;
    Ok(Listener {
        address: socket.local_addr()?,
        socket,
    })
}

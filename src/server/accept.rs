//! Accepts sockets, starts TLS on them, and turns away other protocols.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::cluster::Port;
use crate::config::{Config, RpcConfig};
use crate::door::{Arrival, Shared};
use crate::flight::Flight;
use crate::rpc;
use crate::tls::{self, TlsError, Transport};

/// Accepting fails when descriptors run out, and would do so in a tight loop.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// Numbers the connections of all doors.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

pub(super) enum Door {
    Rpc(Arc<Shared>),
    Flight(Arc<Flight>),
    Worker(Arc<Port>),
}

pub(super) struct Acceptor {
    door: Door,
    tls: Option<TlsAcceptor>,
    connections: TaskTracker,
    closing: CancellationToken,
    limits: RpcConfig,
}

impl Acceptor {
    pub fn new(
        door: Door,
        config: &Config,
        connections: &TaskTracker,
        closing: &CancellationToken,
    ) -> Result<Self, TlsError> {
        let protocols: &[&[u8]] = match door {
            Door::Rpc(_) => &[],
            Door::Flight(_) | Door::Worker(_) => &[b"h2"],
        };
        let tls = config.tls.as_ref();
        Ok(Self {
            door,
            tls: tls
                .map(|files| tls::acceptor(files, protocols))
                .transpose()?,
            connections: connections.clone(),
            closing: closing.clone(),
            limits: config.rpc.clone(),
        })
    }

    pub async fn run(self, listener: TcpListener) {
        let this = Arc::new(self);
        loop {
            match listener.accept().await {
                Ok((_, address)) if this.connections.len() >= this.limits.max_connections.get() => {
                    tracing::warn!(%address, "turned away: rpc.max_connections are open");
                }
                Ok((socket, address)) => {
                    let id = LAST_ID.fetch_add(1, Ordering::Relaxed) + 1;
                    let span = tracing::info_span!("connection", id, %address);
                    this.connections.spawn(
                        Arc::clone(&this)
                            .serve(socket, id, address)
                            .instrument(span),
                    );
                }
                Err(error) => {
                    tracing::error!("cannot accept a connection: {error}");
                    sleep(ACCEPT_BACKOFF).await;
                }
            }
        }
    }

    async fn serve(self: Arc<Self>, socket: TcpStream, id: u64, address: SocketAddr) {
        let handshake_by = Instant::now() + self.limits.handshake_timeout;
        let opening = timeout_at(handshake_by, Box::pin(self.open(socket)));
        let transport = match self.closing.run_until_cancelled(opening).await {
            Some(Ok(Ok(transport))) => transport,
            Some(Ok(Err(error))) if error.kind() == io::ErrorKind::InvalidData => {
                return tracing::warn!("closed: {error}");
            }
            _ => return tracing::debug!("closed before its handshake"),
        };
        let arrival = Arrival {
            id,
            address,
            is_tls: self.tls.is_some(),
            handshake_by,
        };
        // Boxed, so that a connection has room only for its own door's state.
        match &self.door {
            Door::Rpc(shared) => Box::pin(rpc::serve(shared, transport, arrival)).await,
            Door::Flight(flight) => Box::pin(flight.serve(transport, arrival)).await,
            Door::Worker(port) => Box::pin(port.serve(transport, handshake_by)).await,
        }
    }

    async fn open(&self, socket: TcpStream) -> io::Result<Box<dyn Transport>> {
        socket.set_nodelay(true)?;
        let mut first = [0; 4];
        let peeked = socket.peek(&mut first).await?;
        let wrong_protocol = match self.door {
            Door::Rpc(_) => not_rpc,
            Door::Flight(_) => not_flight,
            Door::Worker(_) => not_a_node,
        };
        if let Some(advice) = wrong_protocol(&first[..peeked], self.tls.is_some()) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, advice));
        }
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.accept(socket).await?),
            None => Box::new(socket),
        })
    }
}

/// What to change, if a connection's first bytes are not what the port speaks.
/// No frame starts as these do: its length is followed by the byte `0a`.
fn not_rpc(first: &[u8], port_has_tls: bool) -> Option<&'static str> {
    match (first, port_has_tls) {
        ([] | [0x16, ..], true) => None,
        ([0x16, 0x03, ..], false) => Some(
            "the client started TLS on a plain port. Set tls.certificate and tls.key here, \
             or drop ssl=true (Drill: enableTLS=true) from its URL",
        ),
        (b"PRI ", _) => Some(
            "the client speaks gRPC, as Arrow Flight drivers do. Give it the Flight port, 32010 by default, \
             or use a driver for this port, with a URL like jdbc:dremio:direct=HOST:PORT",
        ),
        (b"GET " | b"POST" | b"PUT " | b"HEAD" | b"DELE" | b"OPTI", _) => Some(
            "the client speaks HTTP. There is no REST API; /metrics and the health checks are on the metrics port",
        ),
        (_, true) => {
            Some("the client did not start TLS. Add ssl=true (Drill: enableTLS=true) to its URL")
        }
        (_, false) => None,
    }
}

fn not_flight(first: &[u8], port_has_tls: bool) -> Option<&'static str> {
    match (first, port_has_tls) {
        ([] | [0x16, ..], true) => None,
        (_, false) if b"PRI ".starts_with(first) => None,
        ([0x16, ..], false) => Some(
            "the client started TLS on a plain port. Set tls.certificate and tls.key here, \
             or give it useEncryption=false or a grpc:// address",
        ),
        (b"PRI ", true) => Some(
            "the client did not start TLS. Give it useEncryption=true or a grpc+tls:// address",
        ),
        _ => Some(
            "the client does not speak gRPC. Dremio's and Drill's own drivers need the user port, 31010 by default",
        ),
    }
}

fn not_a_node(first: &[u8], port_has_tls: bool) -> Option<&'static str> {
    not_flight(first, port_has_tls)?;
    Some(match (first, port_has_tls) {
        ([0x16, ..], false) => {
            "the caller started TLS on a plain port. Set tls.certificate and tls.key here"
        }
        (b"PRI ", true) => "the caller did not start TLS. Set cluster.tls_authority there",
        _ => "this is a worker's port. Clients connect to the coordinator",
    })
}

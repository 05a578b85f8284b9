//! Opens connections to workers, which carry the secret and notice a hang.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use datafusion_distributed::grpc::BoxCloneSyncChannel;
use http_body_util::{BodyExt, Limited};
use hyper::Request;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::Endpoint;
use tower::ServiceExt;

use super::fault::innermost;
use super::{BUILD, BUILD_HEADER, Peer};
use crate::config::{ClusterConfig, Secret};
use crate::tls::{self, Connector, TlsError, Transport};

/// What one partition's stream may have in flight.
const STREAM_WINDOW: u32 = 1 << 20;
/// As large as HTTP/2 allows, so that unread streams never hold up the others.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const FRAME_BYTES: u32 = 1 << 20;
const MAX_REPLY_BYTES: usize = 16 << 20;
/// A peer is pinged this many times within `cluster.timeout`.
pub(super) const PINGS_PER_TIMEOUT: u32 = 5;

pub struct Dialer {
    credential: HeaderValue,
    tls: Option<Connector>,
    pub(super) timeout: Duration,
    /// These threads never compute for long, so a busy node still hears its peers.
    sockets: Handle,
}

impl Dialer {
    /// To be called on the sockets' runtime.
    pub fn new(config: &ClusterConfig, secret: &Secret) -> Result<Arc<Self>, TlsError> {
        let authority = config.tls_authority.as_deref();
        Ok(Arc::new(Self {
            credential: credential(secret),
            tls: authority.map(tls::connector).transpose()?,
            timeout: config.timeout,
            sockets: Handle::current(),
        }))
    }

    pub(super) fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Connects at the first request. Each request gets `headers`.
    pub(super) fn channel(
        self: &Arc<Self>,
        peer: &Peer,
        mut headers: HeaderMap,
    ) -> BoxCloneSyncChannel {
        headers.insert(AUTHORIZATION, self.credential.clone());
        headers.insert(BUILD_HEADER, HeaderValue::from_static(BUILD));
        let (this, peer) = (Arc::clone(self), peer.clone());
        let connector = tower::service_fn(move |_| {
            let (this, peer) = (Arc::clone(&this), peer.clone());
            async move { tokio::time::timeout(this.timeout, this.connect(&peer)).await? }
        });
        let channel = Endpoint::from_static("http://worker")
            .executor(Spawner(self.sockets.clone()))
            .http2_keep_alive_interval(self.timeout / PINGS_PER_TIMEOUT)
            .keep_alive_timeout(self.timeout)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(FRAME_BYTES)
            // Batches still arrive for the streams that a LIMIT has ended.
            .http2_max_local_error_reset_streams(None)
            .connect_with_connector_lazy(connector);
        BoxCloneSyncChannel::new(channel.map_request(move |mut request: Request<Body>| {
            request.headers_mut().extend(headers.clone());
            request
        }))
    }

    async fn connect(&self, peer: &Peer) -> io::Result<TokioIo<Box<dyn Transport>>> {
        let tls = self.tls.as_ref().zip(peer.tls_name.clone());
        if tls.is_none() && !peer.address.ip().to_canonical().is_loopback() {
            return Err(io::Error::other(
                "it is beyond loopback, which needs TLS; set cluster.tls_authority",
            ));
        }
        let socket = TcpStream::connect(peer.address).await?;
        socket.set_nodelay(true)?;
        Ok(TokioIo::new(match tls {
            None => Box::new(socket),
            Some((tls, name)) => {
                let name = ServerName::try_from(name).map_err(io::Error::other)?;
                Box::new(tls.connect(name, socket).await?)
            }
        }))
    }
}

/// One of our own calls, beside the library's. Fails with what is wrong with the worker.
pub(super) async fn get(channel: BoxCloneSyncChannel, path: &str) -> Result<Bytes, String> {
    let request = Request::get(path).body(Body::empty());
    let response = channel.oneshot(request.expect("the path is valid")).await;
    let (head, body) = response.map_err(|error| innermost(&error))?.into_parts();
    match head.headers.get(BUILD_HEADER).map(|it| it.to_str()) {
        Some(Ok(BUILD)) => {}
        Some(Ok(other)) => {
            return Err(format!(
                "it runs Gangway {other}, and the coordinator runs {BUILD}"
            ));
        }
        _ => return Err("it is no Gangway worker".to_owned()),
    }
    if let Some(refusal) = Status::from_header_map(&head.headers) {
        return Err(refusal.message().to_owned());
    }
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await;
    Ok(body.map_err(|error| innermost(&*error))?.to_bytes())
}

/// Spawns HTTP/2's tasks on a chosen runtime.
#[derive(Clone)]
struct Spawner(Handle);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Spawner {
    fn execute(&self, task: F) {
        self.0.spawn(task);
    }
}

/// A digest, so that a secret may hold any character.
pub(super) fn credential(secret: &Secret) -> HeaderValue {
    let key = blake3::derive_key("Gangway cluster credential", secret.reveal().as_bytes());
    let value = HeaderValue::try_from(format!("Bearer {}", hex::encode(key)));
    let mut value = value.expect("hex digits make a valid header");
    value.set_sensitive(true);
    value
}

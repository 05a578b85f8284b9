//! A worker's port. It answers only holders of the secret that run the same build.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use datafusion_distributed::Worker;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tonic::body::Body;
use tower::ServiceExt;
use uuid::Uuid;

use super::dialer::{PINGS_PER_TIMEOUT, credential};
use super::{
    BUILD, BUILD_HEADER, Links, OFFER_PATH, Peer, Profile, QUERY_HEADER, STATUS_PATH, WORKER_HEADER,
};
use crate::config::{ClusterConfig, Secret};
use crate::tls::Transport;

/// The call that brings a task, and stays open until its query ends.
const TASK_CALL: &str = "/CoordinatorChannel";
/// One for each partition that one node reads of one query.
const MAX_STREAMS: u32 = 1 << 16;

/// Keeps a query's tasks and memory on this worker.
pub type Lease = Arc<dyn AsRef<Links> + Send + Sync>;

/// What runs the tasks behind a [`Port`].
pub trait Host: Send + Sync {
    fn profile(&self) -> Profile;
    fn service(&self) -> Worker;
    /// `None` for a new query while the worker drains. Plans know this worker as `own`.
    fn admit(self: Arc<Self>, query: Uuid, own: Peer) -> Option<Lease>;
}

pub struct Port {
    host: Arc<dyn Host>,
    /// Digests compare in constant time.
    credential: blake3::Hash,
    timeout: Duration,
    /// Calls start their tasks there, and leave the sockets' threads free to answer pings.
    engine: Handle,
    closing: CancellationToken,
}

impl Port {
    pub fn new(
        host: Arc<dyn Host>,
        config: &ClusterConfig,
        secret: &Secret,
        engine: Handle,
        closing: CancellationToken,
    ) -> Arc<Self> {
        Arc::new(Self {
            host,
            credential: blake3::hash(credential(secret).as_bytes()),
            timeout: config.timeout,
            engine,
            closing,
        })
    }

    pub async fn serve(self: &Arc<Self>, transport: Box<dyn Transport>, prove_by: Instant) {
        let is_trusted = AtomicBool::new(false);
        let service = service_fn(|request: Request<Incoming>| {
            let admitted = self.check(request.headers());
            is_trusted.fetch_or(admitted.is_ok(), Relaxed);
            Arc::clone(self).answer(admitted, request)
        });
        let connection = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(self.timeout / PINGS_PER_TIMEOUT)
            .keep_alive_timeout(self.timeout)
            .max_concurrent_streams(MAX_STREAMS)
            // A LIMIT or a cancel resets all of a query's streams at once.
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            .serve_connection(TokioIo::new(transport), service);
        let stays_a_stranger = async {
            sleep_until(prove_by).await;
            if is_trusted.load(Relaxed) {
                std::future::pending::<()>().await;
            }
        };
        tokio::select! {
            ended = connection => tracing::debug!(error = ended.err().map(|it| it.to_string()), "closed"),
            () = stays_a_stranger => tracing::warn!("closed: it did not show the cluster secret and this build"),
            () = self.closing.cancelled() => {}
        }
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), Status> {
        let shown = headers
            .get(AUTHORIZATION)
            .map(|it| blake3::hash(it.as_bytes()));
        if shown != Some(self.credential) {
            return Err(Status::unauthenticated(
                "it has another GANGWAY_CLUSTER_SECRET",
            ));
        }
        match text(headers, BUILD_HEADER).unwrap_or("none") {
            BUILD => Ok(()),
            other => Err(Status::failed_precondition(format!(
                "it runs Gangway {BUILD}, and its caller runs {other}"
            ))),
        }
    }

    async fn answer(
        self: Arc<Self>,
        admitted: Result<(), Status>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        let mut response = match admitted {
            Ok(()) => self.route(request).await.unwrap_or_else(Status::into_http),
            Err(refusal) => refusal.into_http(),
        };
        let build = HeaderValue::from_static(BUILD);
        response.headers_mut().insert(BUILD_HEADER, build);
        Ok(response)
    }

    async fn route(&self, request: Request<Incoming>) -> Result<Response<Body>, Status> {
        let path = request.uri().path();
        if path == STATUS_PATH {
            let profile = serde_json::to_string(&self.host.profile());
            let profile = profile.map_err(|error| Status::internal(error.to_string()))?;
            return Ok(Response::new(Body::new(profile)));
        }
        if let Some(id) = path.strip_prefix(OFFER_PATH).and_then(|id| id.parse().ok()) {
            // Its caller may be here before the task that will make the offer.
            let lease = self.lease(request.headers())?;
            let offer = (*lease).as_ref().slot(id).wait().await.clone();
            return Ok(Response::new(Body::new(Full::new(offer))));
        }
        let lease = path
            .ends_with(TASK_CALL)
            .then(|| self.lease(request.headers()));
        let lease = lease.transpose()?;
        // The library drops this body when the coordinator ends the call, or vanishes.
        let request = request.map(|body| {
            body.map_frame(move |frame| {
                let _ = &lease;
                frame
            })
        });
        let call = self.host.service().into_worker_server().oneshot(request);
        let ended = AbortOnDropHandle::new(self.engine.spawn(call)).await;
        let Ok(response) = ended.map_err(|error| Status::internal(error.to_string()))?;
        Ok(response)
    }

    fn lease(&self, headers: &HeaderMap) -> Result<Lease, Status> {
        let own = text(headers, WORKER_HEADER).and_then(|url| Peer::from_url(&url.parse().ok()?));
        let (query, own) = (query_of(headers).zip(own))
            .ok_or_else(|| Status::invalid_argument("the call names no query"))?;
        let lease = Arc::clone(&self.host).admit(query, own);
        lease.ok_or_else(|| Status::unavailable("it is shutting down"))
    }
}

pub fn query_of(headers: &HeaderMap) -> Option<Uuid> {
    text(headers, QUERY_HEADER)?.parse().ok()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

//! One HTTP/2 connection. Each call is checked here, before its body is read.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HeaderMap, USER_AGENT};
use hyper::server::conn::http2;
use hyper::service::{Service, service_fn};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tonic::Status;
use tonic::body::Body;
use tracing::{Instrument, Span};

use super::delivery::Streamed;
use super::sessions::Login;
use super::{Caller, Flight};
use crate::door::{self, Arrival, Listed, MAX_QUERIES, MAX_REQUEST, Refusal};
use crate::memory::Share;
use crate::session::User;
use crate::tls::Transport;

const MAX_HEADER_BYTES: u32 = 16 << 10;
/// What a client may send that nobody has read, which it can before its login.
const UNREAD_BYTES: u32 = 128 << 10;

const CALLS: [(&str, &str); 6] = [
    ("Handshake", "FLIGHT_HANDSHAKE"),
    ("GetFlightInfo", "FLIGHT_GET_INFO"),
    ("GetSchema", "FLIGHT_GET_SCHEMA"),
    ("DoGet", "FLIGHT_DO_GET"),
    ("DoPut", "FLIGHT_DO_PUT"),
    ("DoAction", "FLIGHT_DO_ACTION"),
];

struct Connection {
    flight: Arc<Flight>,
    arrival: Arrival,
    /// Set by the first call whose credentials pass.
    listed: Mutex<Option<Listed>>,
}

impl Flight {
    pub async fn serve(self: &Arc<Self>, transport: Box<dyn Transport>, arrival: Arrival) {
        let this = Arc::new(Connection {
            flight: Arc::clone(self),
            arrival,
            listed: Mutex::default(),
        });
        let span = Span::current();
        let service =
            service_fn(|request| Arc::clone(&this).answer(request).instrument(span.clone()));
        let mut settings = http2::Builder::new(TokioExecutor::new());
        settings
            .timer(TokioTimer::new())
            .max_concurrent_streams(MAX_QUERIES as u32)
            .max_header_list_size(MAX_HEADER_BYTES)
            .initial_connection_window_size(UNREAD_BYTES)
            .initial_stream_window_size(UNREAD_BYTES);
        if !self.shared.idle_timeout.is_zero() {
            let half = self.shared.idle_timeout / 2;
            settings.keep_alive_interval(half).keep_alive_timeout(half);
        }
        let mut connection = pin!(settings.serve_connection(TokioIo::new(transport), service));
        let never_logs_in = async {
            sleep_until(this.arrival.handshake_by).await;
            if this.listed.lock().is_some() {
                std::future::pending::<()>().await;
            }
        };
        let ended = tokio::select! {
            ended = &mut connection => ended,
            () = never_logs_in => return tracing::debug!("closed: no login within rpc.handshake_timeout"),
            () = self.shared.closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        match ended {
            Ok(()) => tracing::debug!("closed"),
            Err(error) => tracing::debug!("closed: {error}"),
        }
    }
}

impl Connection {
    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Infallible> {
        let began = Instant::now();
        let method = request.uri().path().rsplit('/').next();
        let known = CALLS.iter().find(|(name, _)| Some(*name) == method);
        let response = self.call(request).await.unwrap_or_else(Status::into_http);
        door::record_call(
            known.map_or("FLIGHT_OTHER", |(_, label)| label),
            began.elapsed(),
        );
        Ok(response)
    }

    async fn call(&self, request: Request<Incoming>) -> Result<Response<Body>, Status> {
        let (head, body) = request.into_parts();
        let (login, new_token) = self.authenticate(&head.headers).await?;
        login.follow_headers(|name| text(&head.headers, name))?;
        let (body, _share) = self.read(body).await?;
        let caller = Caller {
            flight: Arc::clone(&self.flight),
            login,
        };
        let calls = FlightServiceServer::new(caller).max_decoding_message_size(MAX_REQUEST);
        let Ok(mut response) = TowerToHyperService::new(calls)
            .call(Request::from_parts(head, Full::new(body)))
            .await;
        if let Some(rows) = response
            .extensions_mut()
            .remove()
            .and_then(Streamed::into_body)
        {
            *response.body_mut() = rows;
        }
        if let Some(header) = new_token.and_then(|token| format!("Bearer {token}").try_into().ok())
        {
            response.headers_mut().insert(AUTHORIZATION, header);
        }
        Ok(response)
    }

    /// A call with a password starts a session, and gets its token.
    async fn authenticate(
        &self,
        headers: &HeaderMap,
    ) -> Result<(Arc<Login>, Option<String>), Refusal> {
        let Flight {
            shared,
            sessions,
            login_timeout,
            ..
        } = &*self.flight;
        let client = text(headers, USER_AGENT.as_str()).unwrap_or_default();
        let header = text(headers, AUTHORIZATION.as_str()).unwrap_or_default();
        let (scheme, credentials) = header.split_once(' ').unwrap_or_default();
        if scheme.eq_ignore_ascii_case("Bearer") {
            let login = sessions.find(credentials)?;
            self.list(&login.pass.user, client)?;
            return Ok((login, None));
        }
        let verdict = async {
            let missing = Refusal::Denied("Log in with a user name and a password");
            let (name, password) = basic(credentials)
                .filter(|_| scheme.eq_ignore_ascii_case("Basic"))
                .ok_or(missing)?;
            let pass = shared
                .log_in(
                    &self.arrival,
                    &name,
                    &password,
                    Instant::now() + *login_timeout,
                )
                .await?;
            self.list(&pass.user, client).map(|()| pass)
        };
        let verdict = verdict.await;
        door::record_login(verdict.as_ref().map(|pass| &*pass.user.name), client);
        let (login, token) = sessions.open(verdict?);
        Ok((login, Some(token)))
    }

    fn list(&self, user: &User, client: &str) -> Result<(), Refusal> {
        let mut listed = self.listed.lock();
        if listed.is_none() {
            *listed = Some(self.flight.shared.roster.list(
                &self.arrival,
                user,
                client,
                "ARROW_FLIGHT",
            )?);
        }
        Ok(())
    }

    /// Every client ends its side of a call before it waits for the answer.
    async fn read(&self, mut body: Incoming) -> Result<(Bytes, Option<Share>), Status> {
        let (mut bytes, mut share) = (Vec::new(), None);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Status::from_error(error.into()))?;
            let data = frame.into_data().unwrap_or_default();
            let size = bytes.len() + data.len();
            drop(share.take());
            let granted = self
                .flight
                .shared
                .budget
                .take_for_request(size)
                .filter(|_| size <= MAX_REQUEST);
            share = Some(granted.ok_or_else(|| door::too_large(size))?);
            bytes.extend_from_slice(&data);
        }
        Ok((bytes.into(), share))
    }
}

/// An empty value is no value.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let value = str::from_utf8(headers.get(name)?.as_bytes()).ok();
    value.filter(|value| !value.is_empty())
}

/// Go's client leaves the padding out.
fn basic(credentials: &str) -> Option<(String, String)> {
    let pair = BASE64_STANDARD_NO_PAD.decode(credentials.trim_end_matches('='));
    let pair = String::from_utf8(pair.ok()?).ok()?;
    let (name, password) = pair.split_once(':')?;
    Some((name.to_owned(), password.to_owned()))
}

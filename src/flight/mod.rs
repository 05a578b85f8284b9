//! The Arrow Flight SQL door: gRPC calls to the same `UserWorker` as `rpc`.

mod actions;
mod connection;
mod delivery;
mod metadata;
mod parameters;
mod schemas;
mod server_info;
mod service;
mod sessions;
mod statements;
mod tickets;

use std::sync::Arc;
use std::time::Duration;

use arrow_flight::sql::{Any, Command};
use prost::Message;
use tonic::{Code, Status};

use self::sessions::{Login, Sessions};
use self::tickets::Tickets;
use crate::config::Config;
use crate::door::{Refusal, Shared};
use crate::error::{Error, ErrorKind, Result};

/// Clients drop a status whose headers pass 8 KiB, and escaping can triple it.
const MAX_MESSAGE_BYTES: usize = 2000;

/// What the connections of the Flight port share.
pub struct Flight {
    shared: Arc<Shared>,
    sessions: Sessions,
    tickets: Arc<Tickets>,
    login_timeout: Duration,
}

impl Flight {
    pub fn new(shared: Arc<Shared>, config: &Config) -> Arc<Self> {
        Arc::new(Self {
            shared,
            sessions: Sessions::new(config.flight.token_timeout),
            tickets: Tickets::new(config.flight.ticket_timeout),
            login_timeout: config.rpc.handshake_timeout,
        })
    }
}

/// Who is making a call.
#[derive(Clone)]
struct Caller {
    flight: Arc<Flight>,
    login: Arc<Login>,
}

/// The Flight SQL command in `bytes`, if they are one.
fn command(bytes: &[u8]) -> Option<Command> {
    let command = Command::try_from(Any::decode(bytes).ok()?).ok()?;
    (!matches!(command, Command::Unknown(_))).then_some(command)
}

fn decode<M: Message + Default>(bytes: &[u8], what: &str) -> Result<M> {
    M::decode(bytes).map_err(|_| ErrorKind::Validation.error(format!("{what} is unreadable")))
}

fn unsupported(what: &str) -> Error {
    ErrorKind::Unsupported.error(format!("{what} is not supported"))
}

fn unsupported_command(command: &Command) -> Error {
    unsupported(command.type_url().rsplit('.').next().unwrap_or_default())
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::Function | ErrorKind::Parse | ErrorKind::Plan | ErrorKind::Validation => {
                Code::InvalidArgument
            }
            ErrorKind::Permission => Code::PermissionDenied,
            ErrorKind::Resource => Code::ResourceExhausted,
            ErrorKind::Unsupported => Code::Unimplemented,
            ErrorKind::Connection => Code::Cancelled,
            ErrorKind::DataRead | ErrorKind::DataWrite | ErrorKind::System => Code::Internal,
        };
        let mut message = error.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self::new(code, message)
    }
}

impl From<Refusal> for Status {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Denied(reason) => Self::unauthenticated(reason),
            other => Self::failed_precondition(other.reason()),
        }
    }
}

//! One connection, from its handshake to its close.
//!
//! It reads and writes independently, since cancels and pings arrive just when
//! writes are blocked. Its requests live in its task, so they end with it.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use prost::Message;
use tokio::io::ReadHalf;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::codec::FramedRead;

use super::frame::{Frame, FrameCodec, FrameError, Header, Inbound, READ_BUFFER};
use super::handshake::{self, Welcome};
use super::ingestor::{Exchange, Pending, WorkIngestor};
use super::outbox::{Outbox, Ticket};
use super::proto::{RecordBatchFormat, RpcMode, RpcType, UserToBitHandshake};
use crate::auth::Pass;
use crate::door::{self, Arrival, Listed, MAX_REQUEST, Refusal, Shared};
use crate::error::ErrorKind;
use crate::tls::Transport;

/// Real handshakes take a few hundred bytes.
const MAX_HANDSHAKE: usize = 16 << 10;
/// How long a closing connection's last frames may take to be written.
const LAST_WRITE: Duration = Duration::from_secs(5);

type Frames = FramedRead<ReadHalf<Box<dyn Transport>>, FrameCodec>;

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
enum Close {
    #[error("the client closed it")]
    ByClient,
    #[error("the server is shutting down")]
    Shutdown,
    #[error("no handshake within rpc.handshake_timeout")]
    NoHandshake,
    #[error("the handshake was refused")]
    Refused,
    #[error("silent for rpc.idle_timeout")]
    Idle,
    #[error("the user was removed, or has a new password")]
    Revoked,
    #[error(transparent)]
    Broken(#[from] FrameError),
}

pub async fn serve(shared: &Shared, transport: Box<dyn Transport>, arrival: Arrival) {
    let _read_buffer = shared.budget.charge(READ_BUFFER);
    let (reader, writer) = tokio::io::split(transport);
    let codec = FrameCodec::new(MAX_HANDSHAKE, Some(Arc::clone(&shared.budget)));
    let frames = FramedRead::with_capacity(reader, codec, READ_BUFFER);
    let outbox = Arc::new(Outbox::new(Arc::clone(&shared.budget)));
    let mut writing = std::pin::pin!(outbox.write_to(writer));
    // In this order, so that whatever `converse` queues is written in the same poll.
    let (close, can_write) = tokio::select! {
        biased;
        close = converse(shared, frames, &outbox, &arrival) => (close, true),
        written = &mut writing => (written.map_or_else(|error| FrameError::Io(error).into(), |()| Close::ByClient), false),
    };
    outbox.close();
    if can_write {
        let _ = tokio::time::timeout(LAST_WRITE, writing).await;
    }
    match close {
        Close::Broken(FrameError::Malformed(_)) | Close::Idle | Close::Revoked => {
            tracing::warn!("closed: {close}")
        }
        _ => tracing::debug!("closed: {close}"),
    }
}

async fn converse(
    shared: &Shared,
    mut frames: Frames,
    outbox: &Arc<Outbox>,
    arrival: &Arrival,
) -> Close {
    let greeting = Box::pin(greet(shared, &mut frames, outbox, arrival));
    let (
        Welcome {
            peer,
            context,
            pass,
        },
        _listed,
    ) = match shared.closing.run_until_cancelled(greeting).await {
        Some(Ok(welcome)) => welcome,
        Some(Err(close)) => return close,
        None => return Close::Shutdown,
    };
    frames.decoder_mut().set_limit(MAX_REQUEST);
    let idle_timeout = Some(shared.idle_timeout).filter(|timeout| peer.pings && !timeout.is_zero());
    let ingestor = WorkIngestor::new(
        Arc::clone(&shared.worker),
        context,
        peer,
        Arc::clone(outbox),
    );
    let mut pending = FuturesUnordered::<Pending>::new();
    let mut heard = Instant::now();
    let mut is_revoked = false;
    loop {
        let is_ending = shared.closing.is_cancelled() || is_revoked;
        let silent_until = heard + idle_timeout.unwrap_or_default();
        // Each arm is safe to drop: the codec keeps a part of a frame.
        tokio::select! {
            Some(()) = pending.next() => {}
            (ticket, inbound) = async { (outbox.ticket().await, frames.next().await) } => {
                heard = Instant::now();
                match inbound {
                    Some(Ok(inbound)) if is_revoked => drop(receive(None, outbox, inbound, ticket)),
                    Some(Ok(inbound)) => pending.extend(receive(Some(&ingestor), outbox, inbound, ticket)),
                    Some(Err(error)) => return error.into(),
                    None => return Close::ByClient,
                }
            }
            () = sleep_until(silent_until), if idle_timeout.is_some() => return Close::Idle,
            () = shared.closing.cancelled(), if !is_ending => {}
            () = pass.revoked(), if !is_revoked => {
                is_revoked = true;
                ingestor.fail_queries(ErrorKind::Permission.error(Pass::REVOKED));
            }
            // Closing with acks unread would reset the socket, and lose rows in it.
            () = outbox.all_answered(), if is_ending && pending.is_empty() => {
                return if is_revoked { Close::Revoked } else { Close::Shutdown };
            }
        }
    }
}

async fn greet(
    shared: &Shared,
    frames: &mut Frames,
    outbox: &Outbox,
    arrival: &Arrival,
) -> Result<(Welcome, Listed), Close> {
    let not_a_handshake = || FrameError::Malformed("the first frame is not a handshake");
    let first = timeout_at(arrival.handshake_by, frames.next()).await;
    let (header, hello) = match first
        .map_err(|_| Close::NoHandshake)?
        .ok_or(Close::ByClient)??
    {
        Inbound::Frame(frame, _) => (
            frame.header,
            Some(UserToBitHandshake::decode(frame.body).map_err(|_| not_a_handshake())?),
        ),
        Inbound::Skipped { header, .. } => (header, None),
    };
    if (header.mode, header.rpc_type) != (RpcMode::Request, RpcType::Handshake.into()) {
        return Err(not_a_handshake().into());
    }
    let verdict = match &hello {
        Some(hello) => handshake::check(hello, arrival, shared).await,
        None => Err(Refusal::Other(
            "The handshake is over 16 KiB, or the server has no memory for it",
        )),
    };
    let verdict = verdict.and_then(|welcome| {
        let Welcome { peer, context, .. } = &welcome;
        let format = RecordBatchFormat::from(peer.format).as_str_name();
        let format = format.trim_start_matches("RECORD_BATCH_FORMAT_");
        let listed = shared
            .roster
            .list(arrival, &context.user, &peer.name, format)?;
        Ok((welcome, listed))
    });
    let reply = handshake::reply(
        &shared.identity,
        verdict.as_ref().map(|(welcome, _)| welcome.peer.format),
    );
    let reply = Frame::new(
        Header::new(RpcMode::Response, header.id, RpcType::Handshake),
        &reply,
    );
    outbox.send_urgent(outbox.small(reply, None));
    let welcome = verdict.as_ref().map(|(welcome, _)| welcome);
    let client = welcome.map_or("", |welcome| &welcome.peer.name);
    door::record_login(welcome.map(|welcome| &*welcome.context.user.name), client);
    verdict.map_err(|_| Close::Refused)
}

/// Without an ingestor, the connection is ending and requests go unanswered.
fn receive<'a>(
    ingestor: Option<&'a WorkIngestor>,
    outbox: &Outbox,
    inbound: Inbound,
    ticket: Ticket,
) -> Option<Pending<'a>> {
    let (header, body, share) = match inbound {
        Inbound::Frame(frame, share) => (frame.header, Ok(frame.body), share),
        Inbound::Skipped { header, len } => (header, Err(door::too_large(len)), None),
    };
    match header.mode {
        RpcMode::Request => {
            let pending = ingestor?.ingest(Exchange::new(header, body, ticket));
            // The request's text lives on in its query.
            return Some(match share {
                Some(share) => Box::pin(async move { (pending.await, share).0 }),
                None => pending,
            });
        }
        RpcMode::Ping => {
            outbox.send_urgent(outbox.small(Frame::ack(RpcMode::Pong, 0), Some(ticket)))
        }
        RpcMode::Pong => {}
        RpcMode::Response => outbox.count_answer(),
        RpcMode::ResponseFailure => {
            outbox.count_answer();
            // It may have lost the rows of any query.
            ingestor?
                .fail_queries(ErrorKind::Connection.error("The client could not take in a batch"));
        }
    }
    None
}

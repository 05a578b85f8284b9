//! The task that owns a client's socket: it pairs responses with requests,
//! routes and acknowledges batches, and pings.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, Stream, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{mpsc, oneshot};
use uuid::Uuid;

use super::decode;
use super::login::Socket;
use crate::error::{Error, ErrorKind, Result};
use crate::rpc::frame::{Frame, FrameError, Header, Inbound};
use crate::rpc::proto::{self, RpcMode, RpcType};

const PING_AFTER: Duration = Duration::from_secs(15);

pub(super) enum Delivery {
    Batch(proto::RecordBatchDef, Bytes),
    End(proto::QueryResult),
}

struct Waiter {
    reply: oneshot::Sender<Result<Bytes>>,
    /// Where the frames go of the query that the reply will name.
    rows: Option<mpsc::Sender<Delivery>>,
}

type Waiters = Mutex<HashMap<i32, Waiter>>;
type Outgoing = (Frame, Option<Waiter>);

#[derive(Clone)]
pub(super) struct Link(mpsc::UnboundedSender<Outgoing>);

pub(super) fn lost() -> Error {
    ErrorKind::Connection.error("The server closed the connection")
}

impl Link {
    pub(super) fn start(socket: Socket) -> Self {
        let (sender, mut outgoing) = mpsc::unbounded_channel::<Outgoing>();
        let acks = sender.downgrade();
        tokio::spawn(async move {
            let (mut sink, frames) = socket.split();
            let waiters = Waiters::default();
            let write = async {
                // The handshake was request 1.
                let mut last_id = 1_i32;
                loop {
                    let (mut frame, waiter) =
                        match tokio::time::timeout(PING_AFTER, outgoing.recv()).await {
                            Ok(Some(next)) => next,
                            Ok(None) => return,
                            Err(_) => (Frame::ack(RpcMode::Ping, 0), None),
                        };
                    if let Some(waiter) = waiter {
                        last_id = last_id.wrapping_add(1);
                        frame.header.id = last_id;
                        waiters.lock().insert(last_id, waiter);
                    }
                    if sink.send(frame).await.is_err() {
                        // What the server sent before it closed is still to be read.
                        return std::future::pending().await;
                    }
                }
            };
            // Either end drops every waiter, which is how callers learn of it.
            tokio::select! {
                () = write => {}
                _ = read(frames, &waiters, acks) => {}
            }
        });
        Self(sender)
    }

    /// Sends at once, whether or not the future is awaited.
    pub(super) fn request<M: Message>(
        &self,
        call: RpcType,
        body: &M,
        rows: Option<mpsc::Sender<Delivery>>,
    ) -> impl Future<Output = Result<Bytes>> + use<M> {
        let (reply, replied) = oneshot::channel();
        let frame = Frame::new(Header::new(RpcMode::Request, 0, call), body);
        let _ = self.0.send((frame, Some(Waiter { reply, rows })));
        async { replied.await.map_err(|_| lost())? }
    }
}

async fn read(
    mut frames: impl Stream<Item = Result<Inbound, FrameError>> + Unpin,
    waiters: &Waiters,
    acks: mpsc::WeakUnboundedSender<Outgoing>,
) -> Result<()> {
    let mut queries = HashMap::<Uuid, mpsc::Sender<Delivery>>::new();
    while let Some(Ok(Inbound::Frame(
        Frame {
            header,
            body,
            mut raw,
        },
        _,
    ))) = frames.next().await
    {
        match header.mode {
            RpcMode::Ping | RpcMode::Pong => {}
            RpcMode::Response | RpcMode::ResponseFailure => {
                let waiter = waiters.lock().remove(&header.id).ok_or_else(lost)?;
                if header.mode == RpcMode::ResponseFailure {
                    let _ = waiter
                        .reply
                        .send(Err(decode::<proto::RemoteError>(body)?.into()));
                    continue;
                }
                if let Some(rows) = waiter.rows {
                    queries.insert(decode::<proto::QueryId>(body.clone())?.into(), rows);
                }
                let _ = waiter.reply.send(Ok(body));
            }
            RpcMode::Request => {
                let ack = (Frame::ack(RpcMode::Response, header.id), None);
                let _ = acks.upgrade().ok_or_else(lost)?.send(ack);
                let (rows, delivery) = if header.rpc_type == i32::from(RpcType::QueryData) {
                    let data: proto::QueryData = decode(body)?;
                    let rows = queries
                        .get(&data.query_id.unwrap_or_default().into())
                        .cloned();
                    (
                        rows,
                        Delivery::Batch(
                            data.def.unwrap_or_default(),
                            raw.pop().unwrap_or_default(),
                        ),
                    )
                } else {
                    let result: proto::QueryResult = decode(body)?;
                    let rows = queries.remove(&result.query_id.unwrap_or_default().into());
                    (rows, Delivery::End(result))
                };
                // Sending fails only when the rows were dropped, which cancels them.
                let _ = rows.ok_or_else(lost)?.send(delivery).await;
            }
        }
    }
    Ok(())
}

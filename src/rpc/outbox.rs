//! The frames that wait for a connection's socket, and the loop that writes them.
//!
//! Replies overtake queued batches at frame boundaries. Each frame keeps its
//! place in a bounded queue, and its share of the budget, until it is written.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

use super::frame::Frame;
use super::proto::RpcMode;
use crate::door::{Hold, Window};
use crate::error::Result;
use crate::memory::Budget;

/// Requests whose replies are unwritten. Past this, the socket is not read.
const OPEN_REQUESTS: usize = 256;
/// Queued frames join a write until it has this size.
const WRITE_BYTES: usize = 64 << 10;

/// A frame, with what it holds until it is written.
pub(super) struct Parcel {
    frame: Frame,
    hold: Hold,
}

/// The right to send the reply to one request.
pub(super) struct Ticket(OwnedSemaphorePermit);

/// Frames that share a write.
#[derive(Default)]
struct Write {
    chunks: Vec<Bytes>,
    holds: Vec<Hold>,
    bytes: usize,
}

#[derive(Default)]
struct Queues {
    urgent: Write,
    ordered: VecDeque<Write>,
    /// How many requests the server has made, which gives the next its id.
    requests: u64,
    is_closed: bool,
}

pub(super) struct Outbox {
    window: Window,
    tickets: Arc<Semaphore>,
    queues: Mutex<Queues>,
    answers: watch::Sender<u64>,
}

impl Outbox {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self {
            window: Window::new(budget),
            tickets: Arc::new(Semaphore::new(OPEN_REQUESTS)),
            queues: Mutex::default(),
            answers: watch::Sender::new(0),
        }
    }

    pub async fn ticket(&self) -> Ticket {
        Ticket(
            Arc::clone(&self.tickets)
                .acquire_owned()
                .await
                .expect("tickets are never closed"),
        )
    }

    /// For a frame that must not wait. Tickets and live queries bound their number.
    pub fn small(&self, frame: Frame, ticket: Option<Ticket>) -> Parcel {
        let hold = self
            .window
            .bypass(frame.size(), ticket.map(|ticket| ticket.0));
        Parcel { frame, hold }
    }

    /// Waits for room in this connection's window, then in the port's budget.
    pub async fn large(&self, frame: Frame) -> Result<Parcel> {
        let hold = self.window.enter(frame.size()).await?;
        Ok(Parcel { frame, hold })
    }

    /// Sends a reply ahead of any batches.
    pub fn send_urgent(&self, parcel: Parcel) {
        self.enqueue(|queues| queues.urgent.add(parcel));
    }

    /// Sends frames in one write, after all that were sent before, and gives the
    /// requests among them their ids.
    pub fn send_ordered(&self, parcels: impl IntoIterator<Item = Parcel>) {
        self.enqueue(|queues| {
            let mut write = Write::default();
            for mut parcel in parcels {
                if parcel.frame.header.mode == RpcMode::Request {
                    queues.requests += 1;
                    // Ids wrap, as the clients' own do.
                    parcel.frame.header.id = queues.requests as i32;
                }
                write.add(parcel);
            }
            queues.ordered.push_back(write);
        });
    }

    fn enqueue(&self, add: impl FnOnce(&mut Queues)) {
        let mut queues = self.queues.lock();
        if !queues.is_closed {
            add(&mut queues);
        }
    }

    /// Notes that the client has answered one of the server's requests.
    pub fn count_answer(&self) {
        self.answers.send_modify(|answers| *answers += 1);
    }

    /// Resolves once the client has answered every request sent so far.
    pub async fn all_answered(&self) {
        let requests = self.queues.lock().requests;
        let _ = self
            .answers
            .subscribe()
            .wait_for(|&answers| answers >= requests)
            .await;
    }

    /// Ends [`write_to`](Self::write_to) after what is queued, and wakes any
    /// query that waits for room.
    pub fn close(&self) {
        self.queues.lock().is_closed = true;
        self.window.close();
    }

    /// To be polled after whatever sends, in the same task. It asks for no wake-up
    /// when idle, since a task that wakes itself also wakes another thread.
    pub async fn write_to(&self, mut socket: impl AsyncWrite + Unpin) -> io::Result<()> {
        loop {
            let (write, is_closed) = self.next_write();
            if write.bytes > 0 {
                write_all(&mut socket, &write.chunks).await?;
                metrics::counter!("rpc_sent_bytes_total").increment(write.bytes as u64);
            } else if is_closed {
                return socket.shutdown().await;
            } else {
                futures::pending!();
            }
        }
    }

    fn next_write(&self) -> (Write, bool) {
        let mut queues = self.queues.lock();
        let mut write = std::mem::take(&mut queues.urgent);
        while write.bytes < WRITE_BYTES
            && let Some(next) = queues.ordered.pop_front()
        {
            write.chunks.extend(next.chunks);
            write.holds.extend(next.holds);
            write.bytes += next.bytes;
        }
        (write, queues.is_closed)
    }
}

impl Write {
    fn add(&mut self, parcel: Parcel) {
        for chunk in parcel.frame.into_chunks() {
            self.bytes += chunk.len();
            self.chunks.push(chunk);
        }
        self.holds.push(parcel.hold);
    }
}

async fn write_all(socket: &mut (impl AsyncWrite + Unpin), chunks: &[Bytes]) -> io::Result<()> {
    let mut slices: Vec<_> = chunks.iter().map(|chunk| IoSlice::new(chunk)).collect();
    let mut unwritten = &mut slices[..];
    while !unwritten.is_empty() {
        match socket.write_vectored(unwritten).await? {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written => IoSlice::advance_slices(&mut unwritten, written),
        }
    }
    socket.flush().await
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, StreamExt};
    use tokio_util::codec::FramedRead;

    use super::super::frame::{FrameCodec, Header, Inbound, MAX_FRAME};
    use super::super::proto::RpcType;
    use super::*;

    fn batch() -> Frame {
        let header = Header::new(RpcMode::Request, 0, RpcType::QueryData);
        Frame {
            header,
            body: Bytes::new(),
            raw: vec![vec![7; 1 << 20].into()],
        }
    }

    #[tokio::test]
    async fn replies_overtake_batches_and_the_window_holds_back_a_third() {
        let budget = Budget::new(0, 1 << 30);
        let outbox = Outbox::new(Arc::clone(&budget));
        for _ in 0..2 {
            outbox.send_ordered([outbox.large(batch()).await.unwrap()]);
        }
        assert!(outbox.large(batch()).now_or_never().is_none());
        outbox.send_urgent(outbox.small(Frame::ack(RpcMode::Pong, 0), None));
        outbox.close();

        let mut written = Vec::new();
        outbox.write_to(&mut written).await.unwrap();
        let frames = FramedRead::new(&written[..], FrameCodec::new(MAX_FRAME, None));
        let headers = frames.map(|inbound| match inbound.unwrap() {
            Inbound::Frame(frame, _) => (frame.header.mode, frame.header.id),
            Inbound::Skipped { .. } => unreachable!(),
        });
        let expected = [
            (RpcMode::Pong, 0),
            (RpcMode::Request, 1),
            (RpcMode::Request, 2),
        ];
        assert_eq!(headers.collect::<Vec<_>>().await, expected);
        assert_eq!(budget.current(), 0);
    }
}

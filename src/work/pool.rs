//! Bounds how many statements are planned and run at once, and picks the next
//! by priority, then by arrival.
//!
//! Planning and metadata have threads of their own. The system shares the cores
//! between those and the engine's threads, so a short statement is answered
//! while long ones fill every core.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::error::{Error, ErrorKind, Result};

/// Plans and expressions are walked by recursion. Untouched stack costs nothing.
const STACK_BYTES: usize = 64 << 20;

/// Keeps a few slow plans from holding up metadata calls on a small machine.
const MIN_COMMAND_THREADS: usize = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Low,
    #[default]
    Medium,
    High,
}

/// The threads beneath a [`CommandPool`].
pub struct Runtimes {
    commands: Runtime,
    engine: Runtime,
}

impl Runtimes {
    pub fn start(threads: usize) -> io::Result<Self> {
        let runtime = |name: &str, threads| {
            let mut builder = Builder::new_multi_thread();
            builder
                .thread_name(name)
                .worker_threads(threads)
                .thread_stack_size(STACK_BYTES);
            builder.enable_time().build()
        };
        Ok(Self {
            commands: runtime("command", threads.max(MIN_COMMAND_THREADS))?,
            engine: runtime("engine", threads)?,
        })
    }

    /// Does not wait, since planning and a long function call cannot be stopped.
    pub fn abandon(self) {
        self.commands.shutdown_background();
        self.engine.shutdown_background();
    }
}

pub struct CommandPool {
    commands: Handle,
    engine: Handle,
    pub(super) planning: Arc<Lane>,
    pub(super) running: Arc<Lane>,
}

impl CommandPool {
    /// Up to `width` statements are planned at once, and as many run.
    pub fn new(runtimes: &Runtimes, width: usize) -> Self {
        Self {
            commands: runtimes.commands.handle().clone(),
            engine: runtimes.engine.handle().clone(),
            planning: Lane::new("planning", width),
            running: Lane::new("running", width),
        }
    }

    /// Each lane's name, and how many statements wait for it.
    pub fn depths(&self) -> [(&'static str, usize); 2] {
        [&self.planning, &self.running].map(|lane| (lane.name, lane.queue.lock().waiting.len()))
    }

    pub(super) fn start(&self, foreman: impl Future<Output = ()> + Send + 'static) {
        self.commands.spawn(foreman);
    }

    /// Runs `work` on the command threads. Dropping the future stops it.
    pub(super) async fn command<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        run_on(&self.commands, work).await
    }

    /// Runs `work` on the engine's threads. Dropping the future stops it.
    pub(super) async fn compute<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        run_on(&self.engine, work).await
    }
}

async fn run_on<T: Send + 'static>(
    runtime: &Handle,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let task = AbortOnDropHandle::new(runtime.spawn(contain_panic(work)));
    task.await.map_err(|_| super::manager::shutting_down())?
}

/// Turns a panic into the failure of the one statement that met it.
pub(super) async fn contain_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|panic| Err(panicked(&*panic)))
}

fn panicked(panic: &(dyn Any + Send)) -> Error {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    let cause = owned
        .or(panic.downcast_ref::<&str>().copied())
        .unwrap_or("unknown cause");
    ErrorKind::System.error(format!("Internal error: {cause}"))
}

/// A place in line: by priority, then by the order in which statements arrived.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(Reverse<Priority>, u64);

impl Rank {
    /// No two statements may share an `arrival`.
    pub(super) fn new(priority: Priority, arrival: u64) -> Self {
        Self(Reverse(priority), arrival)
    }
}

pub(super) struct Lane {
    name: &'static str,
    queue: Mutex<Queue>,
}

struct Queue {
    free: usize,
    waiting: BTreeMap<Rank, oneshot::Sender<()>>,
}

/// A place in a lane, or in its queue. Dropping it gives up either.
pub(super) struct Permit {
    lane: Arc<Lane>,
    rank: Rank,
}

impl Lane {
    fn new(name: &'static str, free: usize) -> Arc<Self> {
        Arc::new(Self {
            name,
            queue: Mutex::new(Queue {
                free,
                waiting: BTreeMap::new(),
            }),
        })
    }

    pub(super) async fn enter(self: &Arc<Self>, rank: Rank) -> Permit {
        let began = Instant::now();
        let called = self.queue.lock().join(rank);
        let permit = Permit {
            lane: Arc::clone(self),
            rank,
        };
        if let Some(called) = called {
            let _ = called.await;
        }
        metrics::histogram!("command_pool_wait_seconds", "lane" => self.name)
            .record(began.elapsed());
        permit
    }
}

impl Queue {
    /// Takes a free place, or says when one has been handed over.
    fn join(&mut self, rank: Rank) -> Option<oneshot::Receiver<()>> {
        if self.free > 0 {
            self.free -= 1;
            return None;
        }
        let (call, called) = oneshot::channel();
        self.waiting.insert(rank, call);
        Some(called)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut queue = self.lane.queue.lock();
        if queue.waiting.remove(&self.rank).is_some() {
            return;
        }
        match queue.waiting.pop_first() {
            // A waiter that is leaving passes the place on through its own permit.
            Some((_, call)) => drop(call.send(())),
            None => queue.free += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::stream::{FuturesUnordered, StreamExt};

    use super::*;

    #[tokio::test]
    async fn places_go_by_priority_then_arrival() {
        let lane = &Lane::new("test", 1);
        let first = lane.enter(Rank::new(Priority::Low, 0)).await;
        let arrivals = [
            (Priority::Low, 1),
            (Priority::Medium, 3),
            (Priority::Medium, 2),
            (Priority::High, 4),
        ];
        let waiters = arrivals.map(|(priority, arrival)| async move {
            let _permit = lane.enter(Rank::new(priority, arrival)).await;
            arrival
        });
        let mut waiters = FuturesUnordered::from_iter(waiters);
        while lane.queue.lock().waiting.len() < arrivals.len() {
            assert!(waiters.next().now_or_never().is_none());
        }
        drop(first);
        assert_eq!(waiters.collect::<Vec<_>>().await, [4, 2, 3, 1]);
    }

    #[tokio::test]
    async fn a_waiter_that_leaves_loses_no_place() {
        let lane = Lane::new("test", 1);
        let rank = |arrival| Rank::new(Priority::Medium, arrival);
        let first = lane.enter(rank(0)).await;
        assert!(lane.enter(rank(1)).now_or_never().is_none());
        let mut leaves_when_called = Box::pin(lane.enter(rank(2)));
        assert!((&mut leaves_when_called).now_or_never().is_none());
        drop(first);
        drop(leaves_when_called);
        assert_eq!(lane.queue.lock().free, 1);
    }

    #[tokio::test]
    async fn a_panic_becomes_an_error() {
        let error = contain_panic::<()>(async { panic!("index {}", 7) })
            .await
            .unwrap_err();
        assert_eq!(error, ErrorKind::System.error("Internal error: index 7"));
    }
}

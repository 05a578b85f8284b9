//! Bounds how many statements are planned and run at once, and picks the next
//! by priority, then by arrival.
//!
//! Planning and metadata have threads of their own. The system shares the cores
//! between those and the engine's threads, so a short statement is answered
//! while long ones fill every core.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;

use super::lane::Lane;
use crate::config::QueryConfig;
use crate::error::{Error, Result};

/// Plans and expressions are walked by recursion. Untouched stack costs nothing.
pub const STACK_BYTES: usize = 64 << 20;

/// Keeps a few slow plans from holding up metadata calls on a small machine.
const MIN_COMMAND_THREADS: usize = 4;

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

    pub fn engine(&self) -> Handle {
        self.engine.handle().clone()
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
    /// As many statements are planned at once as may run.
    pub fn new(runtimes: &Runtimes, limits: &QueryConfig) -> Self {
        let lane = |name| Lane::new(name, limits.max_running.get(), limits.running_per_user());
        Self {
            commands: runtimes.commands.handle().clone(),
            engine: runtimes.engine.handle().clone(),
            planning: lane("planning"),
            running: lane("running"),
        }
    }

    /// Each lane's name, and how many statements wait for it.
    pub fn depths(&self) -> [(&'static str, usize); 2] {
        [&self.planning, &self.running].map(|lane| (lane.name, lane.depth()))
    }

    pub fn task_count(&self) -> usize {
        [&self.commands, &self.engine]
            .map(|runtime| runtime.metrics().num_alive_tasks())
            .iter()
            .sum()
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
        .unwrap_or_else(|panic| Err(Error::of_panic(&*panic)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    #[tokio::test]
    async fn a_panic_becomes_an_error() {
        let error = contain_panic::<()>(async { panic!("index {}", 7) })
            .await
            .unwrap_err();
        assert_eq!(error, ErrorKind::System.error("Internal error: index 7"));
    }
}

//! The `rpc:user` budget, which every buffer of both doors counts against,
//! and what the system says about this process's memory.
//!
//! The reservation is the top of the budget. Large frames stay out of it, small
//! ones may use its lower half, and the rest is room for acks, pings and
//! cancels, which never wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::sync::Notify;

use crate::config::{self, Config};
use crate::error::{ErrorKind, Result};

/// Enough for most metadata replies and short results.
const SMALL_FRAME: usize = 64 << 10;

#[derive(Debug)]
pub struct Budget {
    reservation: usize,
    maximum: usize,
    current: AtomicUsize,
    peak: AtomicUsize,
    freed: Notify,
}

/// Bytes of a [`Budget`], returned on drop.
#[derive(Debug)]
#[must_use]
pub struct Share {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(reservation: usize, maximum: usize) -> Arc<Self> {
        Arc::new(Self {
            reservation,
            maximum,
            current: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            freed: Notify::new(),
        })
    }

    pub fn current(&self) -> usize {
        self.current.load(Ordering::Relaxed)
    }

    pub fn peak(&self) -> usize {
        self.peak.load(Ordering::Relaxed)
    }

    pub fn reservation(&self) -> usize {
        self.reservation
    }

    pub fn maximum(&self) -> usize {
        self.maximum
    }

    /// Counts a few bytes whose number the caller bounds by other means.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Share {
        self.share(self.current.fetch_add(bytes, Ordering::AcqRel), bytes)
    }

    /// Large requests stay in the lower half, so that they cannot starve results.
    pub fn take_for_request(self: &Arc<Self>, bytes: usize) -> Option<Share> {
        let ceiling = if bytes > SMALL_FRAME {
            self.maximum / 2
        } else {
            self.ceiling(bytes)
        };
        self.take_below(ceiling, bytes)
    }

    /// Whether those who can make do with less should.
    pub fn is_tight(&self) -> bool {
        self.current() > self.maximum / 4
    }

    fn take_below(self: &Arc<Self>, ceiling: usize, bytes: usize) -> Option<Share> {
        let add = |current: usize| current.checked_add(bytes).filter(|&sum| sum <= ceiling);
        let before = self
            .current
            .fetch_update(Ordering::AcqRel, Ordering::Acquire, add);
        Some(self.share(before.ok()?, bytes))
    }

    /// Waits for room. Fails if `bytes` could crowd out all other frames.
    pub async fn take(self: &Arc<Self>, bytes: usize) -> Result<Share> {
        if bytes > self.ceiling(bytes) / 4 * 3 {
            return Err(ErrorKind::Resource.error(format!(
                "A reply of {} does not fit in rpc.memory_maximum ({})",
                ByteSize(bytes as u64),
                ByteSize(self.maximum as u64)
            )));
        }
        loop {
            let freed = self.freed.notified();
            if let Some(share) = self.take_below(self.ceiling(bytes), bytes) {
                return Ok(share);
            }
            freed.await;
        }
    }

    fn ceiling(&self, bytes: usize) -> usize {
        match bytes {
            ..=SMALL_FRAME => self.maximum - self.reservation / 2,
            _ => self.maximum - self.reservation,
        }
    }

    fn share(self: &Arc<Self>, before: usize, bytes: usize) -> Share {
        self.peak.fetch_max(before + bytes, Ordering::Relaxed);
        Share {
            budget: Arc::clone(self),
            bytes,
        }
    }
}

impl Share {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.current.fetch_sub(self.bytes, Ordering::AcqRel);
        self.budget.freed.notify_waiters();
    }
}

/// In bytes.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// What queries may reserve.
    pub queries: usize,
    /// The size of the process past which queries are failed.
    pub process: u64,
}

impl Limits {
    /// `None` if a default is needed and the system does not tell its memory.
    pub fn of(config: &Config) -> Option<Self> {
        let available = available();
        let tenths = |tenths| available.map(|available| ByteSize(available / 10 * tenths));
        Some(Self {
            queries: config::bytes(config.query.memory_limit.or(tenths(5))?),
            process: config.memory_ceiling.or(tenths(9))?.as_u64(),
        })
    }
}

/// Watches the process's size, since functions and the rows in flight take
/// memory that the engine does not count.
pub struct Ceiling {
    limit: u64,
    /// When the last query was failed for the process's size, and that size.
    last_cull: Option<(Instant, u64)>,
}

impl Ceiling {
    pub const CHECK_EVERY: Duration = Duration::from_millis(100);
    /// How long the allocator may keep the memory of a query that has ended.
    const RELEASE_TIME: Duration = Duration::from_secs(3);

    pub fn new(limit: u64) -> Self {
        let last_cull = None;
        Self { limit, last_cull }
    }

    /// The reason to fail the largest query now, if there is one.
    pub fn overrun(&mut self) -> Option<String> {
        let resident = resident().filter(|&resident| resident > self.limit)?;
        let is_releasing =
            |(at, size): (Instant, u64)| at.elapsed() < Self::RELEASE_TIME && resident <= size;
        if self.last_cull.is_some_and(is_releasing) {
            return None;
        }
        self.last_cull = Some((Instant::now(), resident));
        let [resident, limit] = [resident, self.limit].map(ByteSize);
        tracing::warn!(%resident, %limit, "failing the largest query");
        Some(format!(
            "The server uses {resident}, and its memory_ceiling is {limit}"
        ))
    }
}

/// The memory of the machine, or of the container if that is less.
fn available() -> Option<u64> {
    let (mut system, pid) = this_process()?;
    system.refresh_memory();
    let container = system.process(pid)?.cgroup_limits();
    let container = container.map_or(u64::MAX, |limits| limits.total_memory);
    Some(system.total_memory().min(container))
}

/// The bytes of this process that are in RAM.
pub fn resident() -> Option<u64> {
    let (system, pid) = this_process()?;
    Some(system.process(pid)?.memory())
}

fn this_process() -> Option<(System, sysinfo::Pid)> {
    let pid = sysinfo::get_current_pid().ok()?;
    let mut system = System::new().ok()?;
    let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
    Some((system, pid))
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[tokio::test]
    async fn a_full_budget_holds_large_frames_and_lets_small_ones_by() {
        let budget = Budget::new(MIB, 5 * MIB);
        let first = budget.take(2 * MIB).await.unwrap();
        let second = budget.take(2 * MIB).await.unwrap();
        let mut third = Box::pin(budget.take(MIB));
        assert!((&mut third).now_or_never().is_none());
        drop(budget.take_for_request(SMALL_FRAME).unwrap());

        drop(first);
        drop((third.await.unwrap(), second));
        assert_eq!(
            (budget.current(), budget.peak()),
            (0, 4 * MIB + SMALL_FRAME)
        );
    }

    #[tokio::test]
    async fn a_frame_that_can_never_fit_is_refused() {
        let error = Budget::new(MIB, 4 * MIB).take(3 * MIB).await.unwrap_err();
        assert!(error.message.contains("rpc.memory_maximum"), "{error}");
    }
}

//! The one pool that all queries' operators draw on.
//!
//! An operator that can spill may hold at most as much as it leaves free. So a
//! query that is parked midway through a sort leaves room for the next one, and
//! an idle operator, which holds nothing, costs the others nothing.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytesize::ByteSize;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::config::SessionConfig;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, TaskContext};
use tokio::sync::Notify;

use crate::storage::ColumnCache;

/// Large operators leave one part in this many to those that are only starting.
const RESERVE_SHARE: usize = 8;
const SECOND_ATTEMPT_SHARE: usize = 12;
const RELEASE_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Pool {
    limit: usize,
    used: AtomicUsize,
    cache: Arc<ColumnCache>,
}

impl Pool {
    pub(super) fn new(limit: usize, cache: Arc<ColumnCache>) -> Self {
        Self {
            limit,
            cache,
            used: AtomicUsize::new(0),
        }
    }

    pub(super) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(super) fn cached(&self) -> usize {
        self.cache.used()
    }

    fn fit_cache(&self) {
        self.cache.give_way(self.used());
    }

    pub(super) fn share(self: &Arc<Self>) -> Arc<QueryMemory> {
        Arc::new(QueryMemory {
            pool: Arc::clone(self),
            used: AtomicUsize::new(0),
            emptied: Notify::new(),
            spill_above: AtomicUsize::new(usize::MAX),
        })
    }
}

/// What one query holds of the pool.
#[derive(Debug)]
pub struct QueryMemory {
    pool: Arc<Pool>,
    used: AtomicUsize,
    emptied: Notify,
    spill_above: AtomicUsize,
}

impl QueryMemory {
    pub fn bytes(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Its part of the pool, from 0 to about 1.
    pub fn share(&self) -> f64 {
        self.bytes() as f64 / self.pool.limit.max(1) as f64
    }

    /// The context in which operators draw on this memory.
    pub(super) fn task(
        self: &Arc<Self>,
        state: &SessionState,
        config: SessionConfig,
    ) -> Arc<TaskContext> {
        let runtime = RuntimeEnv {
            memory_pool: Arc::clone(self) as _,
            ..RuntimeEnv::clone(state.runtime_env())
        };
        // Only the decoding of plans looks functions up here.
        Arc::new(TaskContext::new(
            None,
            String::new(),
            config,
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            Arc::new(runtime),
        ))
    }

    /// From here on sorts spill early, since a spill itself takes memory.
    pub(super) fn spill_early(&self) {
        self.spill_above
            .store(self.pool.limit / SECOND_ATTEMPT_SHARE, Relaxed);
    }

    /// Readies it for a second attempt, once the tasks of a dropped stream have let go.
    pub(super) async fn start_over(&self) {
        self.spill_early();
        let emptied = async {
            while self.bytes() > 0 {
                self.emptied.notified().await;
            }
        };
        if tokio::time::timeout(RELEASE_PATIENCE, emptied)
            .await
            .is_err()
        {
            tracing::warn!(
                bytes = self.bytes(),
                "an abandoned attempt still holds memory"
            );
        }
    }
}

impl fmt::Display for QueryMemory {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [own, all, limit] = [self.reserved(), self.pool.used(), self.pool.limit]
            .map(|bytes| ByteSize(bytes as u64));
        write!(
            formatter,
            "{all} of the {limit} of query memory is in use, {own} by this query"
        )
    }
}

impl MemoryPool for QueryMemory {
    fn name(&self) -> &str {
        "query memory"
    }

    fn grow(&self, _reservation: &MemoryReservation, additional: usize) {
        self.pool.used.fetch_add(additional, Relaxed);
        self.pool.fit_cache();
        self.used.fetch_add(additional, Relaxed);
    }

    fn shrink(&self, _reservation: &MemoryReservation, bytes: usize) {
        self.pool.used.fetch_sub(bytes, Relaxed);
        self.pool.fit_cache();
        if self.used.fetch_sub(bytes, Relaxed) == bytes {
            self.emptied.notify_one();
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let (held, limit) = (reservation.size(), self.pool.limit);
        let wanted = held.saturating_add(additional);
        let is_sort = reservation.consumer().name().starts_with("ExternalSorter");
        let must_leave = match reservation.consumer().can_spill() {
            _ if additional == 0 => return Ok(()),
            // An operator that holds nothing has nothing to spill.
            _ if held == 0 => 0,
            true if is_sort && wanted > self.spill_above.load(Relaxed) => usize::MAX,
            true => wanted.max(limit / RESERVE_SHARE),
            false => wanted.min(limit / RESERVE_SHARE),
        };
        let grown = self.pool.used.fetch_update(Relaxed, Relaxed, |used| {
            let used = used.checked_add(additional)?;
            (limit.checked_sub(used)? >= must_leave).then_some(used)
        });
        if grown.is_err() {
            let (operator, more) = (reservation.consumer().name(), ByteSize(additional as u64));
            // The engine spills on this variant, and on no other.
            return Err(DataFusionError::ResourcesExhausted(format!(
                "The query ran out of memory: {operator} needs {more} more, and {self}"
            )));
        }
        self.pool.fit_cache();
        self.used.fetch_add(additional, Relaxed);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.bytes()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.pool.limit)
    }
}

#[cfg(test)]
mod tests {
    use datafusion::execution::memory_pool::MemoryConsumer;

    use super::*;

    fn pool_of(limit: usize) -> Arc<QueryMemory> {
        Arc::new(Pool::new(limit, Arc::new(ColumnCache::new(limit)))).share()
    }

    fn filled(pool: &Arc<dyn MemoryPool>, can_spill: bool) -> MemoryReservation {
        let reservation = MemoryConsumer::new("test")
            .with_can_spill(can_spill)
            .register(pool);
        while reservation.try_grow(10).is_ok() {}
        reservation
    }

    #[test]
    fn a_parked_sort_leaves_room_for_others() {
        let pool: Arc<dyn MemoryPool> = pool_of(1_000);
        let (first, second) = (filled(&pool, true), filled(&pool, true));
        let join = filled(&pool, false);
        assert_eq!([first.size(), second.size(), join.size()], [500, 250, 120]);
        drop((first, second, join));
        assert_eq!(pool.reserved(), 0);
    }

    #[test]
    fn idle_operators_take_no_share() {
        let pool: Arc<dyn MemoryPool> = pool_of(1_000);
        let idle = || {
            MemoryConsumer::new("idle")
                .with_can_spill(true)
                .register(&pool)
        };
        let _idle: Vec<_> = std::iter::repeat_with(idle).take(200).collect();
        assert_eq!(filled(&pool, true).size(), 500);
    }
}

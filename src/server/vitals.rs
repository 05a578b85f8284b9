//! The node's own state, as gauges and as `sys.memory`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::Int64;
use metrics::{counter, gauge};
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use crate::catalog::SystemTable;
use crate::catalog::rows::batch_of;
use crate::cluster::Members;
use crate::door::Shared;
use crate::engine::Engine;
use crate::error::Result;
use crate::memory;
use crate::session::Context;
use crate::work::ForemenWorkManager;

pub(super) struct Vitals {
    pub shared: Arc<Shared>,
    pub engine: Arc<Engine>,
    pub memory_limit: usize,
    pub foremen: Arc<ForemenWorkManager>,
    pub connections: TaskTracker,
    pub workers: Option<Arc<Members>>,
}

/// In bytes, under the names that both the gauges and `sys.memory` use.
type Bytes = (&'static str, Option<u64>);

fn bytes(count: usize) -> Option<u64> {
    Some(count as u64)
}

/// What a coordinator and a worker both have.
pub(super) fn engine_memory(engine: &Engine, limit: usize) -> [Bytes; 4] {
    [
        ("query_memory_bytes", bytes(engine.memory_used())),
        ("query_memory_limit_bytes", bytes(limit)),
        ("column_cache_bytes", bytes(engine.cache_used())),
        ("process_resident_memory_bytes", memory::resident()),
    ]
}

pub(super) fn set_memory_gauges(memory: &[Bytes]) {
    for (name, bytes) in memory {
        gauge!(*name).set(bytes.map_or(f64::NAN, |bytes| bytes as f64));
    }
}

impl Vitals {
    fn memory(&self) -> [Bytes; 8] {
        let budget = &self.shared.budget;
        let [used, limit, cached, resident] = engine_memory(&self.engine, self.memory_limit);
        [
            ("rpc_user_current", bytes(budget.current())),
            ("rpc_user_peak", bytes(budget.peak())),
            ("rpc_user_reservation", bytes(budget.reservation())),
            ("rpc_user_maximum", bytes(budget.maximum())),
            used,
            limit,
            cached,
            resident,
        ]
    }

    pub fn set_gauges(&self) {
        set_memory_gauges(&self.memory());
        if let Some(workers) = &self.workers {
            counter!("distributed_queries_total").increment(0);
            counter!("workers_lost_total").increment(0);
            gauge!("workers_known").set(workers.all().len() as f64);
            gauge!("workers_ready").set(workers.ready().count() as f64);
        }
        gauge!("connections_active").set(self.connections.len() as f64);
        gauge!("jobs_active").set(self.foremen.live_count() as f64);
        let sockets = Handle::current().metrics().num_alive_tasks();
        gauge!("tasks_active").set((sockets + self.shared.worker.pool().task_count()) as f64);
        for (lane, depth) in self.shared.worker.pool().depths() {
            gauge!("command_pool_depth", "lane" => lane).set(depth as f64);
        }
    }
}

pub(super) struct MemoryTable(pub Arc<Vitals>);

impl SystemTable for MemoryTable {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn rows(&self, _: &Context) -> Result<RecordBatch> {
        let memory = self.0.memory();
        batch_of(
            memory.map(|(name, _)| (name, Int64)),
            [memory.map(|(_, bytes)| bytes.into())],
        )
    }
}

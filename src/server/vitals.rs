//! The node's own state, as gauges and as `sys.memory` and `sys.nodes`.

use std::net::SocketAddr;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Int32, Int64, Timestamp, Utf8};
use arrow::datatypes::TimeUnit;
use chrono::Utc;
use metrics::gauge;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

use crate::catalog::SystemTable;
use crate::catalog::rows::batch_of;
use crate::config::{Config, Role};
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
}

impl Vitals {
    /// In bytes, under the names that both the gauges and `sys.memory` use.
    fn memory(&self) -> [(&'static str, Option<u64>); 8] {
        let (budget, bytes) = (&self.shared.budget, |bytes: usize| Some(bytes as u64));
        [
            ("rpc_user_current", bytes(budget.current())),
            ("rpc_user_peak", bytes(budget.peak())),
            ("rpc_user_reservation", bytes(budget.reservation())),
            ("rpc_user_maximum", bytes(budget.maximum())),
            ("query_memory_bytes", bytes(self.engine.memory_used())),
            ("query_memory_limit_bytes", bytes(self.memory_limit)),
            ("column_cache_bytes", bytes(self.engine.cache_used())),
            ("process_resident_memory_bytes", memory::resident()),
        ]
    }

    pub fn set_gauges(&self) {
        for (name, bytes) in self.memory() {
            gauge!(name).set(bytes.map_or(f64::NAN, |bytes| bytes as f64));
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

pub(super) struct NodesTable(RecordBatch);

impl NodesTable {
    pub fn new(config: &Config, user_address: Option<SocketAddr>) -> Result<Self> {
        let cells = [
            (
                "hostname",
                Utf8,
                sysinfo::System::host_name().ok().as_deref().into(),
            ),
            ("ip_address", Utf8, config.bind.to_string().into()),
            (
                "user_port",
                Int32,
                user_address.map(|address| address.port()).into(),
            ),
            ("current", Boolean, true.into()),
            (
                "is_coordinator",
                Boolean,
                (config.role == Role::Coordinator).into(),
            ),
            ("is_executor", Boolean, true.into()),
            (
                "configured_max_width",
                Int32,
                (config.query.threads.get() as u64).into(),
            ),
            ("version", Utf8, env!("CARGO_PKG_VERSION").into()),
            (
                "started_ts",
                Timestamp(TimeUnit::Millisecond, None),
                Utc::now().timestamp_millis().into(),
            ),
        ];
        let columns = cells
            .each_ref()
            .map(|(name, data_type, _)| (*name, data_type.clone()));
        batch_of(columns, [cells.map(|(_, _, cell)| cell)]).map(Self)
    }
}

impl SystemTable for NodesTable {
    fn name(&self) -> &'static str {
        "nodes"
    }

    fn rows(&self, _: &Context) -> Result<RecordBatch> {
        Ok(self.0.clone())
    }
}

//! Runs a plan as stages on workers.
//!
//! The coordinator plans as it does for itself, lets `datafusion-distributed`
//! cut the operators into stages, and sends only those that survive encoding.
//! Each node then adds our own speed-ups to its part.

mod attempts;
mod casts;
mod codec;
mod coordinator;
mod executor;
mod fidelity;
mod functions;
mod parcel;
mod placement;
mod split;
mod task;

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::config::SessionConfig;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::{DistributedExt, DistributedLeafExec, NetworkBoundaryExt};

pub use self::attempts::Attempts;
pub(super) use self::coordinator::Coordinator;
pub use self::executor::Executor;
use crate::cluster::Links;

type Plan = Arc<dyn ExecutionPlan>;

/// What a node holds of each partition that it reads from another.
const BUFFER_BYTES: usize = 512 << 10;

/// `config`, for operators that read from workers.
fn connected(config: SessionConfig, links: &Links) -> Result<SessionConfig> {
    config
        .with_extension(Arc::new(links.clone()))
        .with_distributed_channel_resolver(links.clone())
        .with_distributed_worker_connection_buffer_budget_bytes(BUFFER_BYTES)?
        // On a fast network it costs more time than it saves.
        .with_distributed_compression(None)
}

fn as_scan(node: &Plan) -> Option<&FileScanConfig> {
    let split = node.downcast_ref::<DistributedLeafExec>();
    let node = split.map_or(node, DistributedLeafExec::original);
    let source = node.downcast_ref::<DataSourceExec>()?;
    source.data_source().downcast_ref()
}

/// Those of one stage, and of none beneath it.
fn for_each_scan(plan: &Plan, mut visit: impl FnMut(&FileScanConfig)) -> Result<()> {
    plan.apply(|node| {
        as_scan(node).into_iter().for_each(&mut visit);
        Ok(match node.is_network_boundary() {
            true => TreeNodeRecursion::Jump,
            false => TreeNodeRecursion::Continue,
        })
    })?;
    Ok(())
}

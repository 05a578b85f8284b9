//! Taps for streams that leave this node.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion_distributed::BroadcastExec;
use futures::{Stream, StreamExt, TryStreamExt};

use super::{Batches, Plan, Tap, tap};
use crate::error::Error;

/// The library reads streams in tasks of its own, and takes a panic there for their end.
pub(in crate::engine) fn contain_panics(
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> Batches {
    let caught = AssertUnwindSafe(batches).catch_unwind();
    caught
        .map(|batch| batch.unwrap_or_else(|panic| Err(Error::of_panic(&*panic).into())))
        .boxed()
}

/// A broadcast also keeps all its rows, and takes their memory without asking.
pub(in crate::engine) fn guard_broadcasts(plan: Plan) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        if !node.is::<BroadcastExec>() {
            return Ok(Transformed::no(node));
        }
        let input = tap(Arc::clone(node.children()[0]), Guard);
        replace_children_if_necessary(node, vec![input]).map(Transformed::yes)
    });
    Ok(rewritten?.data)
}

#[derive(Debug)]
struct Guard;

impl Tap for Guard {
    fn name(&self) -> &'static str {
        "GuardBroadcastExec"
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        task: &Arc<TaskContext>,
    ) -> Batches {
        let room = MemoryConsumer::new("a join's broadcast").register(task.memory_pool());
        contain_panics(batches.map(move |batch| {
            let batch = batch?;
            room.try_grow(batch.get_array_memory_size())?;
            room.free();
            Ok(batch)
        }))
    }
}

/// Adds the rows that pass to the metric `counter`.
pub(in crate::engine) fn count_rows(plan: Plan, counter: &'static str) -> Plan {
    tap(plan, Tally(counter))
}

#[derive(Debug)]
struct Tally(&'static str);

impl Tap for Tally {
    fn name(&self) -> &'static str {
        "TallyExec"
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        _: &Arc<TaskContext>,
    ) -> Batches {
        let counter = metrics::counter!(self.0);
        let counted = batches.inspect_ok(move |batch| counter.increment(batch.num_rows() as u64));
        counted.boxed()
    }
}

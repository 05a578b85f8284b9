//! Pauses a query at its scans. Its partitions run as tasks of their own, and
//! would go on while nobody polls the result.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::StreamExt;
use futures::stream::unfold;
use tokio::sync::watch;

use super::{Batches, Plan, Tap, tap};

/// Stops every scan of `plan` while `held` is true.
pub(in crate::engine) fn hold_scans(plan: Plan, held: &watch::Receiver<bool>) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        Ok(match node.children().is_empty() {
            true => Transformed::yes(tap(node, Hold(held.clone()))),
            false => Transformed::no(node),
        })
    });
    Ok(rewritten?.data)
}

#[derive(Debug)]
struct Hold(watch::Receiver<bool>);

impl Tap for Hold {
    fn name(&self) -> &'static str {
        "HoldExec"
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        _: &Arc<TaskContext>,
    ) -> Batches {
        let batches = unfold((batches, self.0.clone()), |(mut batches, mut held)| async {
            // With its sender gone, nobody is left to hold the query.
            let _ = held.wait_for(|held| !held).await;
            Some((batches.next().await?, (batches, held)))
        });
        batches.fuse().boxed()
    }
}

//! Plan nodes that act on the stream passing through them, and change no answer.
//!
//! They are added after the engine's optimizer has run, since its rules would
//! not see through them.

mod compact;
mod hold;
mod sieve;
mod windows;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
};
use futures::stream::BoxStream;

pub(super) use self::compact::compact_views;
pub(super) use self::hold::hold_scans;
pub(super) use self::sieve::sift_join_inputs;
pub(super) use self::windows::charge_windows;

type Plan = Arc<dyn ExecutionPlan>;
type Batches = BoxStream<'static, Result<RecordBatch>>;

trait Tap: fmt::Debug + Send + Sync + 'static {
    fn name(&self) -> &'static str;

    /// Called once for each partition.
    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        partition: usize,
        task: &TaskContext,
    ) -> Batches;
}

fn tap(input: Plan, tap: impl Tap) -> Plan {
    Arc::new(TapExec {
        input,
        tap: Arc::new(tap),
    })
}

#[derive(Debug)]
struct TapExec {
    input: Plan,
    tap: Arc<dyn Tap>,
}

impl DisplayAs for TapExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for TapExec {
    fn name(&self) -> &str {
        self.tap.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            tap: Arc::clone(&self.tap),
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let batches = self.input.execute(partition, Arc::clone(&context))?;
        let batches = self.tap.attach(batches, partition, &context);
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}

//! Plan nodes that act on the stream passing through them, and change no answer.
//!
//! The engine's optimizer does not see through them, so all but `fence` and
//! `forget` are added after it has run.

mod breathe;
mod charge;
mod compact;
mod eager;
mod far_sieve;
mod fence;
mod forget;
mod hold;
mod keys;
mod partial;
mod pick;
mod relay;
mod rollup;
mod sieve;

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
use serde::{Deserialize, Serialize};

pub(super) use self::far_sieve::sift_across_stages;
pub(super) use self::fence::fence_pushdown;
pub(super) use self::forget::ForgetProperties;
pub(super) use self::hold::hold_scans;
pub(super) use self::pick::with_condition;
pub(super) use self::relay::{contain_panics, count_rows, guard_broadcasts};
use crate::config::Rules;

type Plan = Arc<dyn ExecutionPlan>;
type Batches = BoxStream<'static, Result<RecordBatch>>;
type Rewrite = fn(Plan) -> Result<Plan>;

/// Adds the taps that every optimized plan needs, and the speed-ups that `rules` allow.
pub(super) fn equip(mut plan: Plan, rules: Option<&Rules>) -> Result<Plan> {
    let speedups = rules.into_iter().flat_map(|rules| -> [(bool, Rewrite); 4] {
        [
            (rules.join_sieves, sieve::sift_join_inputs),
            (rules.rollups, rollup::group_sets_once),
            (rules.partial_grouping, partial::speed_up_grouping),
            (rules.eager_comparisons, eager::compare_eagerly),
        ]
    });
    for (_, speed_up) in speedups.filter(|(is_on, _)| *is_on) {
        plan = speed_up(plan)?;
    }
    plan = charge::charge_held_rows(compact::compact_views(plan)?)?;
    breathe::yield_after_joins(plan)
}

trait Tap: fmt::Debug + Send + Sync + 'static {
    fn name(&self) -> &'static str;

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        Arc::clone(input.properties())
    }

    fn portable(&self) -> Option<Portable> {
        None
    }

    /// Called once for each partition.
    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _partition: usize,
        _task: &Arc<TaskContext>,
    ) -> Batches {
        batches
    }
}

/// The taps that are planned on the coordinator, and travel to workers.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Portable {
    Forget,
    Offer(far_sieve::Offer),
    Sieve(far_sieve::FarSieve),
}

impl Portable {
    pub fn of(node: &Plan) -> Option<Self> {
        node.downcast_ref::<TapExec>()?.tap.portable()
    }

    pub fn on(self, input: Plan) -> Plan {
        match self {
            Self::Forget => tap(input, forget::Forget),
            Self::Offer(offer) => offer.on(input),
            Self::Sieve(sieve) => sieve.on(input),
        }
    }
}

fn tap(input: Plan, tap: impl Tap) -> Plan {
    TapExec::on(input, Arc::new(tap))
}

#[derive(Debug)]
struct TapExec {
    input: Plan,
    tap: Arc<dyn Tap>,
    properties: Arc<PlanProperties>,
}

impl TapExec {
    fn on(input: Plan, tap: Arc<dyn Tap>) -> Plan {
        Arc::new(Self {
            properties: tap.properties(&input),
            input,
            tap,
        })
    }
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
        &self.properties
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![Arc::ptr_eq(&self.properties, self.input.properties())]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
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
        Ok(Self::on(children.swap_remove(0), Arc::clone(&self.tap)))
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

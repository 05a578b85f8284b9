//! Groups the rows of a ROLLUP, CUBE or GROUPING SETS once, by all of its keys.
//!
//! The engine groups every row once for each set. Here only the partial results
//! are repeated, and the second phase merges them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateMode, PhysicalGroupBy, evaluate_group_by,
};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, PlanProperties};
use futures::stream::iter;
use futures::{StreamExt, TryStreamExt};

use super::{Batches, Plan, Tap, tap};

pub(super) fn group_sets_once(plan: Plan) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        Ok(match node.downcast_ref().filter(|it| is_suitable(it)) {
            Some(aggregate) => Transformed::yes(regroup(aggregate)?),
            None => Transformed::no(node),
        })
    });
    Ok(rewritten?.data)
}

fn is_suitable(aggregate: &AggregateExec) -> bool {
    let sets = aggregate.group_expr();
    *aggregate.mode() == AggregateMode::Partial
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.limit_options().is_none()
        && sets.groups().len() > 1
        && !sets.expr().is_empty()
        && aggregate
            .aggr_expr()
            .iter()
            .all(|call| call.order_bys().is_empty())
}

fn regroup(original: &AggregateExec) -> Result<Plan> {
    let (sets, input) = (original.group_expr(), original.input());
    let by_all_keys = AggregateExec::try_new(
        AggregateMode::Partial,
        PhysicalGroupBy::new_single(sets.expr().to_vec()),
        original.aggr_expr().to_vec(),
        original.filter_expr().to_vec(),
        Arc::clone(input),
        original.input_schema(),
    )?;
    let keys = sets.expr().iter().enumerate();
    let keys = keys.map(|(at, (_, name))| (Arc::new(Column::new(name, at)) as _, name.clone()));
    let no_rows = Arc::new(EmptyExec::new(input.schema()));
    let repeat = Repeat {
        sets: Arc::new(PhysicalGroupBy::new(
            keys.collect(),
            sets.null_expr().to_vec(),
            sets.groups().to_vec(),
            true,
        )),
        of_no_rows: replace_children_if_necessary(Arc::new(original.clone()), vec![no_rows])?,
        properties: Arc::clone(original.properties()),
    };
    Ok(tap(Arc::new(by_all_keys), repeat))
}

#[derive(Debug)]
struct Repeat {
    sets: Arc<PhysicalGroupBy>,
    /// Gives the grand total, which exists even without rows.
    of_no_rows: Plan,
    properties: Arc<PlanProperties>,
}

impl Tap for Repeat {
    fn name(&self) -> &'static str {
        "RepeatForSetsExec"
    }

    fn properties(&self, _: &Plan) -> Arc<PlanProperties> {
        Arc::clone(&self.properties)
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        task: &Arc<TaskContext>,
    ) -> Batches {
        let (sets, schema) = (Arc::clone(&self.sets), self.of_no_rows.schema());
        let repeated = batches.map(move |batch| {
            let (batch, schema) = (batch?, Arc::clone(&schema));
            let states = batch.columns()[sets.expr().len()..].to_vec();
            let with_states = move |keys| {
                Ok(RecordBatch::try_new(
                    Arc::clone(&schema),
                    [keys, states.clone()].concat(),
                )?)
            };
            Result::<_>::Ok(iter(evaluate_group_by(&sets, &batch)?).map(with_states))
        });
        let totals = iter([self.of_no_rows.execute(0, Arc::clone(task))]).try_flatten();
        repeated.try_flatten().chain(totals).boxed()
    }
}

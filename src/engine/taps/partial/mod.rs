//! The first phase of GROUP BY, for keys whose groups can be found cheaply:
//! integers that arrive in order, and short values of which there are few.
//!
//! The second phase merges whatever this one gives. So a group may be given
//! more than once, and all groups are given up when memory is short.

mod groups;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode, PhysicalExpr, PlanProperties};
use futures::stream::{iter, once};
use futures::{StreamExt, TryStreamExt};

use self::groups::Groups;
use super::{Batches, Plan, Tap, tap};

/// Once this many rows have made nearly as many groups, grouping is left to the second phase.
const TRIAL_ROWS: usize = 100_000;

pub(super) fn speed_up_grouping(plan: Plan) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        Ok(
            match node
                .downcast_ref::<AggregateExec>()
                .filter(|it| is_suitable(it))
            {
                Some(aggregate) => Transformed::yes(tap(
                    Arc::clone(aggregate.input()),
                    Partial(aggregate.clone()),
                )),
                None => Transformed::no(node),
            },
        )
    });
    Ok(rewritten?.data)
}

fn is_suitable(aggregate: &AggregateExec) -> bool {
    let keys = aggregate.group_expr();
    let mut functions = aggregate.aggr_expr().iter();
    *aggregate.mode() == AggregateMode::Partial
        && *aggregate.input_order_mode() == InputOrderMode::Linear
        && aggregate.limit_options().is_none()
        && keys.is_single()
        && groups::suits(&aggregate.schema().fields()[..keys.expr().len()])
        && functions.all(|it| it.groups_accumulator_supported() && it.order_bys().is_empty())
}

#[derive(Debug)]
struct Partial(AggregateExec);

impl Tap for Partial {
    fn name(&self) -> &'static str {
        "PartialAggregateExec"
    }

    fn properties(&self, _input: &Plan) -> Arc<PlanProperties> {
        Arc::clone(self.0.properties())
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        task: &Arc<TaskContext>,
    ) -> Batches {
        let batch_rows = task.session_config().batch_size();
        let mut table = match Table::new(&self.0, task) {
            Ok(table) => table,
            Err(error) => return iter([Err(error)]).boxed(),
        };
        let steps = batches.map(Some).chain(once(async { None }));
        let states = steps.map(move |batch| match batch {
            Some(batch) => table.add(&batch?),
            None => table.flush(),
        });
        let slices = states.map_ok(move |states| {
            iter(
                states
                    .into_iter()
                    .flat_map(move |states| slices(states, batch_rows))
                    .map(Ok),
            )
        });
        slices.try_flatten().boxed()
    }
}

fn slices(batch: RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    let starts = (0..batch.num_rows()).step_by(rows);
    starts.map(move |start| batch.slice(start, rows.min(batch.num_rows() - start)))
}

struct Table {
    plan: AggregateExec,
    groups: Groups,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    memory: MemoryReservation,
    /// Each row's group.
    ids: Vec<usize>,
    /// The rows behind the groups that are held.
    rows: usize,
    has_given_up: bool,
}

impl Table {
    fn new(plan: &AggregateExec, task: &TaskContext) -> Result<Self> {
        let functions = plan.aggr_expr().iter();
        let consumer = MemoryConsumer::new("GROUP BY").with_can_spill(true);
        Ok(Self {
            plan: plan.clone(),
            groups: Groups::new(plan.group_expr().group_schema(&plan.input().schema())?)?,
            accumulators: functions
                .map(|it| it.create_groups_accumulator())
                .collect::<Result<_>>()?,
            memory: consumer.register(task.memory_pool()),
            ids: Vec::new(),
            rows: 0,
            has_given_up: false,
        })
    }

    /// Gives the states of the groups that are no longer held.
    fn add(&mut self, batch: &RecordBatch) -> Result<Option<RecordBatch>> {
        let mut keys = evaluate(&self.plan.group_expr().input_exprs(), batch)?;
        if self.has_given_up {
            self.feed(batch, |accumulator, values, filter, _| {
                accumulator
                    .convert_to_state(values, filter)
                    .map(|states| keys.extend(states))
            })?;
            return Ok(Some(RecordBatch::try_new(self.plan.schema(), keys)?));
        }
        let runs = if self.rows == 0 {
            groups::runs(&keys, &mut self.ids)?
        } else {
            None
        };
        let count = match &runs {
            Some(keys) => keys.len(),
            None => self.groups.assign(&keys, &mut self.ids)?,
        };
        self.feed(batch, |accumulator, values, filter, ids| {
            accumulator.update_batch(values, ids, filter, count)
        })?;
        if let Some(keys) = runs {
            return self.emit(vec![keys]);
        }
        self.rows += batch.num_rows();
        self.has_given_up = self.rows >= TRIAL_ROWS && count > self.rows / 5 * 4;
        let size = self.groups.size() + self.accumulators.iter().map(|it| it.size()).sum::<usize>();
        if self.has_given_up || self.memory.try_resize(size).is_err() {
            return self.flush();
        }
        Ok(None)
    }

    /// Calls `step` for each accumulator, with its arguments and its FILTER.
    fn feed(
        &mut self,
        batch: &RecordBatch,
        mut step: impl FnMut(
            &mut dyn GroupsAccumulator,
            &[ArrayRef],
            Option<&BooleanArray>,
            &[usize],
        ) -> Result<()>,
    ) -> Result<()> {
        let calls = self.plan.aggr_expr().iter().zip(self.plan.filter_expr());
        for (accumulator, (call, filter)) in self.accumulators.iter_mut().zip(calls) {
            let filter = evaluate(filter.as_slice(), batch)?;
            let filter = filter.first().map(AsArray::as_boolean);
            step(
                &mut **accumulator,
                &evaluate(&call.expressions(), batch)?,
                filter,
                &self.ids,
            )?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<Option<RecordBatch>> {
        if std::mem::take(&mut self.rows) == 0 {
            return Ok(None);
        }
        self.memory.free();
        let keys = self.groups.take()?;
        self.emit(keys)
    }

    fn emit(&mut self, mut columns: Vec<ArrayRef>) -> Result<Option<RecordBatch>> {
        for accumulator in &mut self.accumulators {
            columns.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(Some(RecordBatch::try_new(self.plan.schema(), columns)?))
    }
}

fn evaluate(exprs: &[Arc<dyn PhysicalExpr>], batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
    exprs
        .iter()
        .map(|expr| expr.evaluate(batch)?.into_array(batch.num_rows()))
        .collect()
}

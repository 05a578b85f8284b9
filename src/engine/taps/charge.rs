//! Charges a query for the rows that its window functions and lists hold, which
//! the engine does not count in full.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateInputMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use futures::StreamExt;
use parking_lot::Mutex;

use super::{Batches, Plan, Tap, tap};
use crate::engine::windows::is_window;
use crate::types::wire_size;

/// It holds its batches, and a copy of them joined into one.
const COPIES: usize = 2;

pub(super) fn charge_held_rows(plan: Plan) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        if !holds_its_input(&node) {
            return Ok(Transformed::no(node));
        }
        let accounts = Accounts::default();
        let input = tap(
            Arc::clone(node.children()[0]),
            Charge(Arc::clone(&accounts)),
        );
        let node = replace_children_if_necessary(node, vec![input])?;
        Ok(Transformed::yes(tap(node, Refund(accounts))))
    });
    Ok(rewritten?.data)
}

fn holds_its_input(node: &Plan) -> bool {
    let lists_all_rows = |aggregate: &AggregateExec| {
        let mut calls = aggregate.aggr_expr().iter().zip(aggregate.filter_expr());
        aggregate.group_expr().is_empty()
            && aggregate.mode().input_mode() == AggregateInputMode::Raw
            && calls.any(|(call, filter)| {
                call.fun().name() == "array_agg" && !call.is_distinct() && filter.is_none()
            })
    };
    is_window(node) || node.downcast_ref().is_some_and(lists_all_rows)
}

/// Where each partition's account passes from the operator's input to its output.
type Accounts = Arc<Mutex<HashMap<usize, Arc<Mutex<Account>>>>>;

#[derive(Debug)]
struct Account {
    memory: MemoryReservation,
    rows: usize,
}

impl Account {
    fn charge(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows();
        self.memory.try_grow(wire_size(batch) * COPIES)
    }

    fn refund(&mut self, rows: usize) {
        let row_bytes = self.memory.size() / self.rows.max(1);
        self.rows = self.rows.saturating_sub(rows);
        self.memory.resize(self.rows * row_bytes);
    }
}

#[derive(Debug)]
struct Charge(Accounts);

impl Tap for Charge {
    fn name(&self) -> &'static str {
        "ChargeExec"
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        partition: usize,
        task: &Arc<TaskContext>,
    ) -> Batches {
        let memory =
            MemoryConsumer::new("a window function or ARRAY_AGG").register(task.memory_pool());
        let account = Arc::new(Mutex::new(Account { memory, rows: 0 }));
        self.0.lock().insert(partition, Arc::clone(&account));
        let charged = batches.map(move |batch| {
            batch.and_then(|batch| account.lock().charge(&batch).map(|()| batch))
        });
        charged.boxed()
    }
}

#[derive(Debug)]
struct Refund(Accounts);

impl Tap for Refund {
    fn name(&self) -> &'static str {
        "RefundExec"
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        partition: usize,
        _: &Arc<TaskContext>,
    ) -> Batches {
        let account = self.0.lock().remove(&partition);
        // A batch is in use until the next one is asked for.
        let mut in_use = 0;
        let refunded = batches.inspect(move |batch| {
            if let (Some(account), Ok(batch)) = (&account, batch) {
                account
                    .lock()
                    .refund(std::mem::replace(&mut in_use, batch.num_rows()));
            }
        });
        refunded.boxed()
    }
}

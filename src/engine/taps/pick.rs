//! Runs a filter with another condition, for one run of a kept plan.
//!
//! The engine's filter works out its statistics whenever it is made, which takes
//! longer than a lookup in a tiny table.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::{ExecutionPlan, PhysicalExpr, PlanProperties};
use futures::{StreamExt, TryStreamExt, future};

use super::{Batches, Plan, Tap, tap};

pub(in crate::engine) fn with_condition(
    filter: &FilterExec,
    condition: Arc<dyn PhysicalExpr>,
) -> Plan {
    let pick = Pick {
        condition,
        columns: filter.projection().clone(),
        properties: Arc::clone(filter.properties()),
    };
    let picked = tap(Arc::clone(filter.input()), pick);
    match filter.fetch() {
        Some(rows) => Arc::new(LocalLimitExec::new(picked, rows)),
        None => picked,
    }
}

#[derive(Debug, Clone)]
struct Pick {
    condition: Arc<dyn PhysicalExpr>,
    columns: Option<Arc<[usize]>>,
    properties: Arc<PlanProperties>,
}

impl Pick {
    fn rows_of(&self, mut batch: RecordBatch) -> Result<Option<RecordBatch>> {
        let verdicts = self
            .condition
            .evaluate(&batch)?
            .into_array(batch.num_rows())?;
        if !verdicts.as_boolean().has_true() {
            return Ok(None);
        }
        if let Some(columns) = &self.columns {
            batch = batch.project(columns)?;
        }
        Ok(Some(filter_record_batch(&batch, verdicts.as_boolean())?))
    }
}

impl Tap for Pick {
    fn name(&self) -> &'static str {
        "PickExec"
    }

    fn properties(&self, _: &Plan) -> Arc<PlanProperties> {
        Arc::clone(&self.properties)
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        _: &Arc<TaskContext>,
    ) -> Batches {
        let this = self.clone();
        batches
            .try_filter_map(move |batch| future::ready(this.rows_of(batch)))
            .boxed()
    }
}

//! Turns a logical plan into a stream of batches, within the query memory.
//!
//! A plan is typed as Dremio would type it, rewritten wherever DataFusion would
//! refuse it or answer wrongly, optimized and run. One that runs out of memory
//! before its first batch runs again, with operators that can spill.

mod distinct;
mod floats;
mod guards;
mod joins;
mod memory;
mod multisets;
mod planner;
mod rewrite;
mod scale;
mod state;
mod subquery;
mod taps;
mod typing;

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;

use self::memory::Pool;
use self::planner::Planner;
use crate::error::Result;

pub struct Engine {
    pool: Arc<Pool>,
    planner: Arc<Planner>,
}

impl Engine {
    /// `threads` is the number of partitions that a large query is cut into.
    pub fn new(threads: usize, memory_limit: usize, spill_dir: &Path) -> Result<Self> {
        Ok(Self {
            pool: Arc::new(Pool::new(memory_limit)),
            planner: Arc::new(Planner::new(&state::new(spill_dir)?, threads.max(1))),
        })
    }

    /// The functions, planners and options that plans are made against.
    pub fn state(&self) -> &SessionState {
        self.planner.state()
    }

    /// Adds the implicit casts, so that the plan's schema is that of its result.
    pub fn resolve_types(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        Ok(typing::resolve(plan)?)
    }

    /// The schema that `execute` would give. The plan may hold typed parameters.
    pub fn describe(&self, plan: LogicalPlan) -> Result<SchemaRef> {
        Ok(Arc::clone(self.resolve_types(plan)?.schema().inner()))
    }

    /// Optimizes and starts `plan`. Dropping the stream stops it.
    pub async fn execute(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        self.execute_gated(plan, watch::channel(false).1).await
    }

    /// As `execute`, but while `held` is true the scans of a large query stop.
    pub async fn execute_gated(
        &self,
        plan: LogicalPlan,
        held: watch::Receiver<bool>,
    ) -> Result<SendableRecordBatchStream> {
        let planned = self.planner.plan(plan).await?;
        let memory = self.pool.share();
        let mut batches = planned.start(&memory, &held)?;
        let Some(plan) = planned.into_fallback() else {
            return Ok(batches);
        };
        let (schema, planner) = (batches.schema(), Arc::clone(&self.planner));
        let attempts = async move {
            match batches.next().await {
                Some(Err(error)) if is_out_of_memory(&error) => drop(batches),
                None => return Ok(stream::empty().boxed()),
                first => return Ok(stream::iter(first).chain(batches).boxed()),
            }
            tracing::debug!("out of memory; running again with operators that spill");
            memory.released().await;
            let planned = planner.plan_to_spill(plan).await?;
            planned.start(&memory, &held).map(StreamExt::boxed)
        };
        let batches = stream::once(attempts).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    /// The plan as text. With `analyze` it is run, and shown with its metrics.
    pub async fn explain(&self, plan: LogicalPlan, analyze: bool) -> Result<String> {
        let mut planned = self.planner.plan(plan).await?;
        if !analyze {
            return Ok(DisplayableExecutionPlan::new(planned.root())
                .indent(false)
                .to_string());
        }
        let memory = self.pool.share();
        if let Err(error) = planned.run(&memory).await {
            let plan = planned.into_fallback().filter(|_| is_out_of_memory(&error));
            planned = self.planner.plan_to_spill(plan.ok_or(error)?).await?;
            memory.released().await;
            planned.run(&memory).await?;
        }
        Ok(DisplayableExecutionPlan::with_metrics(planned.root())
            .indent(false)
            .to_string())
    }

    /// Bytes of query memory in use.
    pub fn memory_used(&self) -> usize {
        self.pool.used()
    }
}

fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

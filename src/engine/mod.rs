//! Turns a logical plan into a stream of batches, within the query memory.
//!
//! A plan is typed as Dremio would type it, rewritten wherever DataFusion would
//! refuse it or answer wrongly, optimized and run. One that runs out of memory
//! before its first batch runs again, with operators that can spill.

mod compiled;
mod dependencies;
mod distinct;
mod floats;
mod guards;
mod joins;
mod memory;
mod multisets;
mod planner;
mod repairs;
mod rewrite;
mod scale;
mod slots;
mod state;
mod subquery;
mod taps;
mod typing;

use std::path::Path;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::scalar::ScalarValue;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;

pub use self::compiled::Compiled;
use self::memory::Pool;
pub use self::memory::QueryMemory;
use self::planner::Planner;
pub use self::subquery::subquery_of;
use crate::config::QueryConfig;
use crate::error::Result;
use crate::storage::ColumnCache;

pub struct Engine {
    pool: Arc<Pool>,
    planner: Arc<Planner>,
}

impl Engine {
    pub fn new(config: &QueryConfig, memory_limit: usize, spill_dir: &Path) -> Result<Self> {
        let cache = Arc::new(ColumnCache::new(memory_limit));
        let state = state::new(spill_dir, Arc::clone(&cache), config.rules)?;
        Ok(Self {
            pool: Arc::new(Pool::new(memory_limit, cache)),
            planner: Arc::new(Planner::new(&state, config.threads.get(), memory_limit)),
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

    pub fn compile(&self, plan: LogicalPlan) -> Result<Compiled> {
        Ok(self.planner.compile(plan)?)
    }

    /// Compiles a plan once for all values of its typed parameters, where that pays.
    pub fn compile_open(&self, plan: LogicalPlan) -> Result<Option<Compiled>> {
        Ok(self.planner.compile_open(plan)?)
    }

    /// An empty share of the memory, for one query.
    pub fn query_memory(&self) -> Arc<QueryMemory> {
        self.pool.share()
    }

    /// Dropping the stream stops the query. While `held` is true, so do the
    /// scans of a large one.
    pub async fn start(
        &self,
        compiled: &Compiled,
        parameters: &[ScalarValue],
        memory: &Arc<QueryMemory>,
        held: watch::Receiver<bool>,
    ) -> Result<SendableRecordBatchStream> {
        let mut batches = compiled.start(parameters, memory, &held).await?;
        let Some(plan) = compiled.fallback()? else {
            return Ok(batches);
        };
        let (schema, planner, memory) = (
            batches.schema(),
            Arc::clone(&self.planner),
            Arc::clone(memory),
        );
        let parameters = parameters.to_vec();
        let attempts = async move {
            match batches.next().await {
                Some(Err(error)) if is_out_of_memory(&error) => drop(batches),
                None => return Ok(stream::empty().boxed()),
                first => return Ok(stream::iter(first).chain(batches).boxed()),
            }
            tracing::debug!("out of memory; running again with operators that spill");
            memory.start_over().await;
            let compiled = planner.compile_to_spill(plan)?;
            compiled
                .start(&parameters, &memory, &held)
                .await
                .map(StreamExt::boxed)
        };
        let batches = stream::once(attempts).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    /// The plan as text. With `analyze` it is run, and shown with its metrics.
    pub async fn explain(&self, plan: LogicalPlan, analyze: bool) -> Result<String> {
        let compiled = self.compile(plan)?;
        if !analyze {
            let operators = compiled.operators().await?;
            return Ok(DisplayableExecutionPlan::new(&*operators)
                .indent(false)
                .to_string());
        }
        let memory = self.query_memory();
        Ok(
            match (measure(&compiled, &memory).await, compiled.fallback()?) {
                (Err(error), Some(plan)) if is_out_of_memory(&error) => {
                    memory.start_over().await;
                    measure(&self.planner.compile_to_spill(plan)?, &memory).await?
                }
                (outcome, _) => outcome?,
            },
        )
    }

    /// Bytes of query memory in use.
    pub fn memory_used(&self) -> usize {
        self.pool.used()
    }

    /// Bytes of decoded columns, kept in the memory that queries leave free.
    pub fn cache_used(&self) -> usize {
        self.pool.cached()
    }
}

async fn measure(
    compiled: &Compiled,
    memory: &Arc<QueryMemory>,
) -> Result<String, DataFusionError> {
    let operators = compiled.operators().await?;
    let mut batches = compiled.run(Arc::clone(&operators), memory)?;
    while batches.try_next().await?.is_some() {}
    Ok(DisplayableExecutionPlan::with_metrics(&*operators)
        .indent(false)
        .to_string())
}

fn is_out_of_memory(error: &DataFusionError) -> bool {
    matches!(error.find_root(), DataFusionError::ResourcesExhausted(_))
}

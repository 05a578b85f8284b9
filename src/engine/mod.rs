//! Turns a logical plan into a stream of batches, within the query memory.
//!
//! A plan is typed as Dremio would type it, rewritten wherever DataFusion would
//! refuse it or answer wrongly, optimized and run. One that runs out of memory
//! before its first batch runs again, with operators that can spill. Where
//! there are workers, a large one runs on them.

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
mod stages;
mod state;
mod subquery;
mod taps;
mod typing;
mod windows;

use std::path::Path;
use std::sync::Arc;

use bytesize::ByteSize;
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
use self::stages::Coordinator;
pub use self::stages::{Attempts, Executor};
pub use self::subquery::subquery_of;
use crate::cluster::Members;
use crate::config::QueryConfig;
use crate::error::{Result, is_out_of_memory};
use crate::storage::ColumnCache;

pub struct Engine {
    pool: Arc<Pool>,
    planner: Arc<Planner>,
    coordinator: Option<Arc<Coordinator>>,
}

/// What the attempts of one statement share.
#[derive(Clone)]
pub struct Run {
    pub memory: Arc<QueryMemory>,
    /// While it is true, a large query reads no more rows on this node.
    pub held: watch::Receiver<bool>,
    pub attempts: Arc<Attempts>,
}

impl Engine {
    pub fn new(config: &QueryConfig, memory_limit: usize, spill_dir: &Path) -> Result<Self> {
        let cache = Arc::new(ColumnCache::new(memory_limit));
        let state = state::new(spill_dir, Arc::clone(&cache), config.rules)?;
        Ok(Self {
            pool: Arc::new(Pool::new(memory_limit, cache)),
            planner: Arc::new(Planner::new(&state, config.threads.get(), memory_limit)),
            coordinator: None,
        })
    }

    /// Runs each query whose files have at least `min_scan_bytes` on `workers`.
    pub fn with_workers(mut self, workers: Arc<Members>, min_scan_bytes: ByteSize) -> Self {
        let coordinator = Coordinator::new(workers, self.state(), min_scan_bytes);
        self.coordinator = Some(Arc::new(coordinator));
        self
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

    /// Dropping the stream stops the query, on every node.
    pub async fn start(
        &self,
        compiled: &Compiled,
        parameters: &[ScalarValue],
        run: Run,
    ) -> Result<SendableRecordBatchStream> {
        let mut batches = launch(self.coordinator.as_deref(), compiled, parameters, &run).await?;
        let Some(plan) = compiled.fallback()? else {
            return Ok(batches);
        };
        let (planner, coordinator) = (Arc::clone(&self.planner), self.coordinator.clone());
        let (schema, parameters) = (batches.schema(), parameters.to_vec());
        let attempts = async move {
            match batches.next().await {
                Some(Err(error)) if is_out_of_memory(&error) => drop(batches),
                None => return Ok(stream::empty().boxed()),
                first => return Ok(stream::iter(first).chain(batches).boxed()),
            }
            tracing::debug!("out of memory; running again with operators that spill");
            run.memory.start_over().await;
            let compiled = planner.compile_to_spill(plan)?;
            launch(coordinator.as_deref(), &compiled, &parameters, &run)
                .await
                .map(StreamExt::boxed)
        };
        let batches = stream::once(attempts).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }

    /// The plan as text. With `analyze` it is run, and shown with its metrics.
    pub async fn explain(&self, plan: LogicalPlan, analyze: bool, run: Run) -> Result<String> {
        let compiled = self.compile(plan)?;
        let text = match (
            self.describe(&compiled, analyze, &run).await,
            compiled.fallback()?,
        ) {
            (Err(error), Some(plan)) if is_out_of_memory(&error) => {
                run.memory.start_over().await;
                let compiled = self.planner.compile_to_spill(plan)?;
                self.describe(&compiled, analyze, &run).await
            }
            (outcome, _) => outcome,
        };
        Ok(text?)
    }

    async fn describe(
        &self,
        compiled: &Compiled,
        analyze: bool,
        run: &Run,
    ) -> Result<String, DataFusionError> {
        let mut heading = String::new();
        if let Some(coordinator) = &self.coordinator {
            match coordinator.stage(compiled, run, analyze).await {
                Ok(staged) => {
                    if analyze {
                        exhaust(staged.start(compiled, run)?).await?;
                    }
                    return Ok(staged.describe());
                }
                Err(reason) => heading = format!("Runs on the coordinator: {reason}\n"),
            }
        }
        let operators = compiled.operators().await?;
        let mut shown = DisplayableExecutionPlan::new(&*operators);
        if analyze {
            exhaust(compiled.run(Arc::clone(&operators), &run.memory)?).await?;
            shown = DisplayableExecutionPlan::with_metrics(&*operators);
        }
        Ok(format!("{heading}{}", shown.indent(false)))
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

/// Starts one attempt, on the workers if it can run there.
async fn launch(
    coordinator: Option<&Coordinator>,
    compiled: &Compiled,
    parameters: &[ScalarValue],
    run: &Run,
) -> Result<SendableRecordBatchStream, DataFusionError> {
    if let Some(coordinator) = coordinator
        && let Ok(staged) = coordinator.stage(compiled, run, false).await
    {
        return staged.start(compiled, run);
    }
    compiled.start(parameters, run).await
}

async fn exhaust(mut batches: SendableRecordBatchStream) -> Result<(), DataFusionError> {
    while batches.try_next().await?.is_some() {}
    Ok(())
}

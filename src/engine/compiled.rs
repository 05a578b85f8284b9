//! An optimized plan, and the operators that run it.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::config::SessionConfig;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::scalar::ScalarValue;
use parking_lot::Mutex;

use super::joins::JoinRows;
use super::memory::QueryMemory;
use super::rewrite::{any_expression, any_node};
use super::scale::{self, Scale};
use super::{Run, distinct, planner, repairs, slots, taps};
use crate::storage::FileTable;

/// A scan's metrics grow with each run, so operators are not kept for ever.
const RUNS_PER_TEMPLATE: usize = 128;

type Operators = Arc<dyn ExecutionPlan>;

/// It can be started any number of times, also at once.
pub struct Compiled {
    plan: LogicalPlan,
    state: Arc<SessionState>,
    scale: Scale,
    is_reusable: bool,
    join_rows: JoinRows,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    runs: usize,
    /// Operators that have never run, to be copied for each run.
    template: Option<Operators>,
}

impl Compiled {
    pub(super) fn new(
        plan: LogicalPlan,
        state: &Arc<SessionState>,
        scale: Scale,
        is_reusable: bool,
    ) -> Self {
        Self {
            plan,
            state: Arc::clone(state),
            scale,
            is_reusable,
            join_rows: JoinRows::default(),
            history: Mutex::default(),
        }
    }

    pub(super) fn with_join_rows(self, join_rows: JoinRows) -> Self {
        Self { join_rows, ..self }
    }

    /// False if it holds the value that `NOW()` or its like had when it was compiled.
    pub fn is_reusable(&self) -> bool {
        self.is_reusable
    }

    /// Whether it reads few rows, and runs in the task that polls it.
    pub fn is_small(&self) -> bool {
        self.scale != Scale::Large
    }

    /// Whether it is sure to take less time than a move to another thread.
    pub fn is_instant(&self) -> bool {
        self.is_small() && scale::is_instant(&self.plan).unwrap_or(false)
    }

    pub(super) fn is_constant(&self) -> bool {
        self.scale == Scale::Constant
    }

    /// Whether it is for a second attempt, after one that ran out of memory.
    pub(super) fn is_spilling(&self) -> bool {
        !self.state.config_options().optimizer.prefer_hash_join
    }

    pub(super) fn has_subquery(&self) -> Result<bool> {
        any_node(&self.plan, |node| matches!(node, LogicalPlan::Subquery(_)))
    }

    /// The sources whose files it reads.
    pub(super) fn sources(&self) -> Result<BTreeSet<String>> {
        let mut sources = BTreeSet::new();
        self.plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node
                && let Some(table) = source_as_provider(&scan.source)?.downcast_ref::<FileTable>()
            {
                sources.insert(table.description().source.clone());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(sources)
    }

    /// Whether it pays to send each of `workers` the whole smaller side of each join.
    pub(super) fn favours_broadcasts(&self, workers: usize) -> Result<bool> {
        let has_keyed_join = any_node(
            &self.plan,
            |node| matches!(node, LogicalPlan::Join(join) if !join.on.is_empty()),
        )?;
        Ok(has_keyed_join && !self.is_spilling() && !self.join_rows.favour_partitioning(workers))
    }

    /// The settings under which to plan it for workers with `threads` each.
    pub(super) fn state_for_workers(
        &self,
        threads: usize,
        split_bytes: usize,
        broadcasts: bool,
    ) -> Arc<SessionState> {
        // What is planned for one partition can never be spread.
        let partitions = match self.is_spilling() {
            true => self.state.config().target_partitions(),
            false => threads.max(2),
        };
        planner::variant(&self.state, partitions, |options| {
            let optimizer = &mut options.optimizer;
            optimizer.repartition_joins = !broadcasts;
            optimizer.repartition_file_min_size =
                optimizer.repartition_file_min_size.min(split_bytes);
            // They are shared through memory, and know one node's partitions only.
            planner::without_dynamic_filters(options);
        })
    }

    /// The plan, if there is a way to run it in less memory.
    pub(super) fn fallback(&self) -> Result<Option<LogicalPlan>> {
        let has_alternative = any_node(&self.plan, |node| match node {
            LogicalPlan::Join(join) => !join.on.is_empty(),
            LogicalPlan::Aggregate(total) => {
                !total.group_expr.is_empty() || distinct::can_regroup(total)
            }
            LogicalPlan::Sort(_) | LogicalPlan::Window(_) => true,
            _ => false,
        });
        Ok(has_alternative?.then(|| self.plan.clone()))
    }

    /// Operators for one run.
    pub(super) async fn operators(&self) -> Result<Operators> {
        let (runs, template) = {
            let mut history = self.history.lock();
            history.runs += 1;
            (history.runs, history.template.clone())
        };
        if let Some(template) = template.filter(|_| runs % RUNS_PER_TEMPLATE != 0) {
            return reset_plan_states(template);
        }
        let operators = self.build().await?;
        if runs == 1 || !self.is_small() || any_node(&self.plan, shares_state)? {
            return Ok(operators);
        }
        self.history.lock().template = Some(Arc::clone(&operators));
        reset_plan_states(operators)
    }

    async fn build(&self) -> Result<Operators> {
        let rules = (!self.is_small()).then(|| planner::rules(&self.state));
        taps::equip(self.bare_operators(&self.state).await?, rules.as_deref())
    }

    /// Optimized, and without the taps that each node adds for itself.
    pub(super) async fn bare_operators(&self, state: &SessionState) -> Result<Operators> {
        let planner = DefaultPhysicalPlanner::default();
        repairs::drop_stale_limits(planner.create_physical_plan(&self.plan, state).await?)
    }

    pub(super) async fn start(
        &self,
        parameters: &[ScalarValue],
        run: &Run,
    ) -> Result<SendableRecordBatchStream> {
        let mut operators = self.operators().await?;
        if !parameters.is_empty() {
            operators = slots::fill(operators, parameters)?;
        }
        if !self.is_small() {
            operators = taps::hold_scans(operators, &run.held)?;
        }
        self.run(operators, &run.memory)
    }

    pub(super) fn run(
        &self,
        operators: Operators,
        memory: &Arc<QueryMemory>,
    ) -> Result<SendableRecordBatchStream> {
        self.run_with(self.state.config().clone(), operators, memory)
    }

    pub(super) fn run_with(
        &self,
        config: SessionConfig,
        operators: Operators,
        memory: &Arc<QueryMemory>,
    ) -> Result<SendableRecordBatchStream> {
        execute_stream(operators, memory.task(&self.state, config))
    }
}

/// Whether the copies of a node's operator would have some state in common.
fn shares_state(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Window(_) | LogicalPlan::Subquery(_) => true,
        // Its rows are computed when its operator is built.
        LogicalPlan::Values(_) => any_expression(node, Expr::is_volatile),
        _ => false,
    }
}

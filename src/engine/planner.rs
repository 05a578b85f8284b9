//! The steps from a logical plan to one that can run.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{
    SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext,
};
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{AnalyzerRule, OptimizerContext, OptimizerRule};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use futures::TryStreamExt;
use tokio::sync::watch;

use super::joins::{self, JoinRows};
use super::memory::Share;
use super::scale::Scale;
use super::{distinct, floats, guards, multisets, subquery, taps, typing};

/// Each partition sorts both sides of each join, and all share one memory.
const SPILLING_PARTITIONS: usize = 2;

/// One state for each way to run a plan. They are built once, so that a query
/// clones no function or rule.
pub(super) struct Planner {
    /// Reads no table, so folding constants is all there is to do.
    constant: Arc<SessionState>,
    /// Runs in the task that polls it.
    small: Arc<SessionState>,
    /// All partitions share each join's hash table.
    large: Arc<SessionState>,
    /// Each partition has a hash table of its own, where that is large.
    partitioned: Arc<SessionState>,
    /// Joins by sorting and merging.
    spilling: Arc<SessionState>,
}

impl Planner {
    pub(super) fn new(base: &SessionState, threads: usize) -> Self {
        let folding = SessionStateBuilder::new_from_existing(base.clone())
            .with_optimizer_rules(vec![Arc::new(SimplifyExpressions::new())])
            .with_physical_optimizer_rules(Vec::new())
            .build();
        Self {
            constant: variant(&folding, 1, |options| options.optimizer.max_passes = 1),
            small: variant(base, 1, |_| {}),
            large: variant(base, threads, |options| {
                options.optimizer.repartition_joins = false
            }),
            partitioned: variant(base, threads, |_| {}),
            spilling: variant(base, SPILLING_PARTITIONS, |options| {
                options.optimizer.prefer_hash_join = false;
            }),
        }
    }

    pub(super) fn state(&self) -> &SessionState {
        &self.large
    }

    pub(super) async fn plan(&self, plan: LogicalPlan) -> Result<Planned> {
        let scale = Scale::of(&plan)?;
        let mut state = match scale {
            Scale::Constant => &self.constant,
            Scale::Small => &self.small,
            Scale::Large => &self.large,
        };
        let (plan, join_rows) = optimize(plan, state)?;
        if scale == Scale::Large
            && join_rows.favour_partitioning(state.config().target_partitions())
        {
            state = &self.partitioned;
        }
        let mut planned = Planned::new(&plan, state).await?;
        if scale == Scale::Large {
            planned.root = taps::sift_join_inputs(planned.root)?;
        }
        planned.fallback = any_node(&plan, cannot_spill)?.then_some(plan);
        Ok(planned)
    }

    /// Takes a plan from [`Planned::into_fallback`].
    pub(super) async fn plan_to_spill(&self, plan: LogicalPlan) -> Result<Planned> {
        Planned::new(&distinct::group_distinct_values(plan)?, &self.spilling).await
    }
}

fn variant(
    base: &SessionState,
    partitions: usize,
    adjust: impl FnOnce(&mut ConfigOptions),
) -> Arc<SessionState> {
    let mut state = base.clone();
    let options = state.config_mut().options_mut();
    options.execution.target_partitions = partitions;
    adjust(options);
    state.execution_props_mut().config_options = Some(Arc::clone(state.config_options()));
    Arc::new(state)
}

fn optimize(plan: LogicalPlan, state: &SessionState) -> Result<(LogicalPlan, JoinRows)> {
    // It holds the moment that NOW() stands for.
    let context = OptimizerContext::new_with_config_options(Arc::clone(state.config_options()));
    let plan = ResolveGroupingFunction::new().analyze(plan, state.config_options())?;
    let plan = typing::resolve(plan)?;
    let plan = multisets::count_duplicates(plan)?;
    let plan = subquery::unnest(plan)?;
    let plan = floats::canonicalize(plan)?;
    let mut plan = state.optimizer().optimize(plan, &context, |_, _| {})?;
    let mut join_rows = JoinRows::default();
    let has_joins = any_node(&plan, |node| matches!(node, LogicalPlan::Join(_)))?;
    if has_joins {
        (plan, join_rows) = joins::arrange(plan)?;
    }
    // Sharing an expression any earlier could lift it out of its guard.
    let plan = CommonSubexprEliminate::new().rewrite(guards::protect(plan)?, &context)?;
    if has_joins || plan.transformed {
        return Ok((
            OptimizeProjections::new()
                .rewrite(plan.data, &context)?
                .data,
            join_rows,
        ));
    }
    Ok((plan.data, join_rows))
}

fn any_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> Result<bool> {
    let outcome = plan.apply_with_subqueries(|node| {
        Ok(if test(node) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    Ok(outcome? == TreeNodeRecursion::Stop)
}

/// Whether a node is planned as an operator that cannot spill, and has one that can.
fn cannot_spill(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::Join(join) => !join.on.is_empty(),
        LogicalPlan::Aggregate(aggregate) => distinct::can_regroup(aggregate),
        _ => false,
    }
}

pub(super) struct Planned {
    root: Arc<dyn ExecutionPlan>,
    state: Arc<SessionState>,
    fallback: Option<LogicalPlan>,
}

impl Planned {
    async fn new(plan: &LogicalPlan, state: &Arc<SessionState>) -> Result<Self> {
        let planner = DefaultPhysicalPlanner::default();
        let root = planner.create_physical_plan(plan, &**state).await?;
        Ok(Self {
            root: taps::charge_windows(taps::compact_views(root)?)?,
            state: Arc::clone(state),
            fallback: None,
        })
    }

    pub(super) fn root(&self) -> &dyn ExecutionPlan {
        &*self.root
    }

    /// The optimized plan, if there is a way to run it in less memory.
    pub(super) fn into_fallback(self) -> Option<LogicalPlan> {
        self.fallback
    }

    pub(super) fn start(
        &self,
        memory: &Arc<Share>,
        held: &watch::Receiver<bool>,
    ) -> Result<SendableRecordBatchStream> {
        let mut root = Arc::clone(&self.root);
        if self.state.config().target_partitions() > 1 {
            root = taps::hold_scans(root, held)?;
        }
        execute_stream(root, self.task(memory))
    }

    /// Runs to the end, for the sake of the metrics.
    pub(super) async fn run(&self, memory: &Arc<Share>) -> Result<()> {
        let batches = execute_stream(Arc::clone(&self.root), self.task(memory))?;
        batches.try_for_each(|_| std::future::ready(Ok(()))).await
    }

    fn task(&self, memory: &Arc<Share>) -> Arc<TaskContext> {
        let runtime = RuntimeEnv {
            memory_pool: Arc::clone(memory) as _,
            ..RuntimeEnv::clone(self.state.runtime_env())
        };
        // Only the decoding of plans looks functions up here.
        Arc::new(TaskContext::new(
            None,
            String::new(),
            self.state.config().clone(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            HashMap::new(),
            Arc::new(runtime),
        ))
    }
}

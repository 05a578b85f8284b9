//! The rewrites from a logical plan to an optimized one, in their order.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{AnalyzerRule, OptimizerContext, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;

use super::compiled::Compiled;
use super::joins::{self, JoinRows};
use super::rewrite::{any_expression, any_node};
use super::scale::Scale;
use super::{dependencies, distinct, floats, guards, multisets, repairs, slots, subquery, typing};
use crate::config::Rules;

/// Each partition sorts both sides of each join, and all share one memory.
const SPILLING_PARTITIONS: usize = 2;
/// A merge holds batches of each file that it reads, so a batch gets one row
/// for each this many bytes of the memory limit.
const MEMORY_PER_BATCH_ROW: usize = 128 << 10;
const MIN_BATCH_ROWS: usize = 128;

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
    /// Joins by sorting and merging, in small batches.
    spilling: Arc<SessionState>,
}

impl Planner {
    pub(super) fn new(base: &SessionState, threads: usize, memory_limit: usize) -> Self {
        let folding = SessionStateBuilder::new_from_existing(base.clone())
            .with_optimizer_rules(vec![Arc::new(SimplifyExpressions::new())])
            .with_physical_optimizer_rules(Vec::new())
            .build();
        // That rule moves the columns of a merge join, and leaves its filter pointing at the old ones.
        let mut rules = base.physical_optimizers().to_vec();
        rules.retain(|rule| rule.name() != ProjectionPushdown::new().name());
        let batch_rows =
            (memory_limit / MEMORY_PER_BATCH_ROW).clamp(MIN_BATCH_ROWS, base.config().batch_size());
        let merging = SessionStateBuilder::new_from_existing(base.clone())
            .with_config(base.config().clone().with_batch_size(batch_rows))
            .with_physical_optimizer_rules(rules)
            .build();
        Self {
            constant: variant(&folding, 1, |options| options.optimizer.max_passes = 1),
            // Operators that have dynamic filters cannot be copied for another run.
            small: variant(base, 1, without_dynamic_filters),
            large: variant(base, threads, |options| {
                options.optimizer.repartition_joins = false
            }),
            partitioned: variant(base, threads, |_| {}),
            spilling: variant(&merging, SPILLING_PARTITIONS, |options| {
                options.optimizer.prefer_hash_join = false;
            }),
        }
    }

    pub(super) fn state(&self) -> &SessionState {
        &self.large
    }

    pub(super) fn compile(&self, plan: LogicalPlan) -> Result<Compiled> {
        let scale = Scale::of(&plan)?;
        let is_reusable = !any_node(&plan, calls_stable_function)?;
        let mut state = match scale {
            Scale::Constant => &self.constant,
            Scale::Small => &self.small,
            Scale::Large => &self.large,
        };
        let (plan, join_rows) = optimize(plan, state)?;
        if join_rows.favour_partitioning(state.config().target_partitions()) {
            state = &self.partitioned;
        }
        Ok(Compiled::new(plan, state, scale, is_reusable).with_join_rows(join_rows))
    }

    /// Takes a plan with typed parameters. `None` if it needs their values.
    pub(super) fn compile_open(&self, plan: LogicalPlan) -> Result<Option<Compiled>> {
        if Scale::of(&plan)? != Scale::Small
            || !slots::can_stay_open(&plan)?
            || any_node(&plan, calls_stable_function)?
        {
            return Ok(None);
        }
        let opened = slots::open(optimize(plan, &self.small)?.0)?;
        Ok(opened.map(|plan| Compiled::new(plan, &self.small, Scale::Small, true)))
    }

    /// Takes a plan from [`Compiled::fallback`].
    pub(super) fn compile_to_spill(&self, plan: LogicalPlan) -> Result<Compiled> {
        let plan = repairs::anchor_join_filters(distinct::group_distinct_values(plan)?)?;
        Ok(Compiled::new(plan, &self.spilling, Scale::Large, false))
    }
}

pub(super) fn without_dynamic_filters(options: &mut ConfigOptions) {
    let optimizer = &mut options.optimizer;
    optimizer.enable_topk_dynamic_filter_pushdown = false;
    optimizer.enable_join_dynamic_filter_pushdown = false;
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
}

pub(super) fn variant(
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
    let plan = repairs::keep_in_lists_constant(plan)?;
    let plan = multisets::count_duplicates(plan)?;
    let plan = subquery::unnest(plan)?;
    let plan = floats::canonicalize(plan)?;
    let mut plan = state.optimizer().optimize(plan, &context, |_, _| {})?;
    let mut join_rows = JoinRows::default();
    let rules = rules(state);
    let has_joins = any_node(&plan, |node| matches!(node, LogicalPlan::Join(_)))?;
    if has_joins && rules.join_order {
        (plan, join_rows) = joins::arrange(plan)?;
    }
    // Sharing an expression any earlier could lift it out of its guard.
    let mut plan = Transformed::no(guards::protect(plan)?);
    if rules.shared_expressions {
        plan = repairs::share_expressions(plan.data, &context)?;
    }
    if has_joins || plan.transformed {
        plan = OptimizeProjections::new().rewrite(dependencies::hide(plan.data)?.data, &context)?;
    }
    Ok((plan.data, join_rows))
}

pub(super) fn rules(state: &SessionState) -> Arc<Rules> {
    state.config().get_extension().unwrap_or_default()
}

fn calls_stable_function(node: &LogicalPlan) -> bool {
    let is_stable = |part: &Expr| {
        Ok(
            matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable),
        )
    };
    any_expression(node, |expr| expr.exists(is_stable).unwrap_or(true))
}

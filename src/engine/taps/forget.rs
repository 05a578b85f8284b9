//! Hides what is known of some rows from the operators that would misuse it.
//!
//! The engine takes a constant to stay one after an outer join or a ROLLUP has
//! added nulls, and a join to keep the order of its left side. It then leaves out
//! sorts and splits groups. It also shortens a sort by equalities that a window
//! or a join can later lose track of, and takes a moving MIN or MAX to be sorted.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{JoinType, SetMonotonicity};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning, PlanProperties};

use super::{Plan, Portable, Tap, tap};
use crate::engine::windows::{self, is_window};

/// It must run before sorts are placed.
#[derive(Debug)]
pub(in crate::engine) struct ForgetProperties;

impl PhysicalOptimizerRule for ForgetProperties {
    fn name(&self) -> &str {
        "forget_properties"
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let rewritten = plan.transform_up(|node| {
            let mut inputs: Vec<_> = node.children().into_iter().cloned().collect();
            let mut changed = false;
            for (side, input) in inputs.iter_mut().enumerate() {
                if would_misuse(&node, side, input)? {
                    *input = tap(Arc::clone(input), Forget);
                    changed = true;
                }
            }
            match changed {
                true => replace_children_if_necessary(node, inputs).map(Transformed::yes),
                false => Ok(Transformed::no(node)),
            }
        });
        Ok(rewritten?.data)
    }

    fn schema_check(&self) -> bool {
        false
    }
}

fn would_misuse(node: &Plan, side: usize, input: &Plan) -> Result<bool> {
    if windows::calls(input).iter().any(seems_sorted) {
        return Ok(true);
    }
    let knows_equalities = |node: &Plan| Ok(!node.equivalence_properties().eq_group().is_empty());
    let has_equalities = knows_equalities(input)?;
    if is_window(node) {
        // Its sort can be pushed down to where a key is constant, and vanish there.
        return Ok(!is_window(input) && input.exists(knows_equalities)?);
    }
    let may_be_sorted = |node: &Plan| Ok(node.output_ordering().is_some() || is_window(node));
    if node.is::<SortExec>() {
        // The same goes for any sort above a join, or above groups that come in order.
        let knows_constants =
            |node: &Plan| Ok(!node.equivalence_properties().constants().is_empty());
        let has_constants = input.exists(knows_constants)?;
        let loses_track = |node: &Plan| {
            Ok((join_type(node).is_some() && has_constants)
                || (node.is::<AggregateExec>() && node.exists(may_be_sorted)?))
        };
        return input.exists(loses_track);
    }
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        return Ok(!aggregate.group_expr().is_single()
            && (has_equalities || input.exists(may_be_sorted)?));
    }
    let gets_nulls = match join_type(node) {
        None => return Ok(false),
        Some(JoinType::Left) => side == 1,
        Some(JoinType::Right) => side == 0,
        Some(other) => other == JoinType::Full,
    };
    Ok((gets_nulls && has_equalities) || (side == 0 && input.exists(may_be_sorted)?))
}

/// Its nulls come at the wrong end, and in a sliding frame it can go either way.
fn seems_sorted(call: &Arc<dyn WindowExpr>) -> bool {
    let frame = call.get_window_frame();
    let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    let is_monotonic =
        |it: &AggregateFunctionExpr| it.set_monotonicity() != SetMonotonicity::NotMonotonic;
    !is_whole && windows::aggregate_of(call).is_some_and(is_monotonic)
}

fn join_type(node: &Plan) -> Option<JoinType> {
    let hash = node.downcast_ref().map(HashJoinExec::join_type);
    let looped = || node.downcast_ref().map(NestedLoopJoinExec::join_type);
    let merged = || node.downcast_ref().map(SortMergeJoinExec::join_type);
    hash.or_else(looped).copied().or_else(merged)
}

#[derive(Debug)]
pub(super) struct Forget;

impl Tap for Forget {
    fn name(&self) -> &'static str {
        "ForgetOrderExec"
    }

    fn portable(&self) -> Option<Portable> {
        Some(Portable::Forget)
    }

    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        Arc::new(PlanProperties::new(
            EquivalenceProperties::new(input.schema()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        ))
    }
}

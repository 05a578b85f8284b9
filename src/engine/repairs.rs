//! Keeps the engine's own rules and operators from the plans that they break.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{find_window_exprs, split_conjunction};
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};
use datafusion::optimizer::common_subexpr_eliminate::CommonSubexprEliminate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::output_requirements::OutputRequirements;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::limit::GlobalLimitExec;
use itertools::Itertools;

use super::rewrite::{any_expression, any_node, bottom_up, map_expressions};
use crate::functions::operators::uncast;

pub(super) type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(super) fn restrain(rule: Rule) -> Rule {
    let would_break: fn(&LogicalPlan) -> Result<bool> = match rule.name() {
        "eliminate_cross_join" => joins_nulls,
        "extract_equijoin_predicate" => |node: &LogicalPlan| Ok(has_null_keys(node)),
        "push_down_filter" => tests_a_total,
        _ => return rule,
    };
    Arc::new(Restrained { rule, would_break })
}

/// A run of inner joins would get one way to compare nulls, so that `=` and
/// `IS NOT DISTINCT FROM` became each other.
fn joins_nulls(plan: &LogicalPlan) -> Result<bool> {
    any_node(plan, |node| {
        has_null_keys(node)
            && matches!(node, LogicalPlan::Join(join) if join.join_type == JoinType::Inner)
    })
}

/// An `=` that became a key of such a join would match nulls too.
fn has_null_keys(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNull)
}

/// A condition on no column would go beneath an aggregate that gives a row
/// even for no input.
fn tests_a_total(mut node: &LogicalPlan) -> Result<bool> {
    let mut is_on_no_column = false;
    while let LogicalPlan::Filter(filter) = node {
        is_on_no_column |= !split_conjunction(&filter.predicate)
            .into_iter()
            .all(Expr::any_column_refs);
        node = &filter.input;
    }
    Ok(is_on_no_column
        && matches!(node, LogicalPlan::Aggregate(total)
            if matches!(total.group_expr.first(), None | Some(Expr::GroupingSet(_)))))
}

#[derive(Debug)]
struct Restrained {
    rule: Rule,
    would_break: fn(&LogicalPlan) -> Result<bool>,
}

impl OptimizerRule for Restrained {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.rule.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match (self.would_break)(&plan)? {
            true => Ok(Transformed::no(plan)),
            false => self.rule.rewrite(plan, config),
        }
    }
}

/// The engine merges two `IN` lists as sets of known values. So columns and nulls
/// leave the list, and are compared one by one.
pub(super) fn keep_in_lists_constant(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_unknown = |item: &Expr| {
        item.any_column_refs()
            || uncast(item)
                .as_literal()
                .is_some_and(|value| value.is_null())
    };
    let split = |expr: Expr| match expr {
        Expr::InList(test) if test.list.iter().any(is_unknown) && !test.expr.is_volatile() => {
            let (unknown, known): (Vec<_>, Vec<_>) = test.list.into_iter().partition(is_unknown);
            let value = || Expr::clone(&test.expr);
            let listed = (!known.is_empty()).then(|| value().in_list(known, false));
            let tests = listed
                .into_iter()
                .chain(unknown.into_iter().map(|item| value().eq(item)));
            let any = tests.tree_reduce(Expr::or).unwrap_or_default();
            Ok(Transformed::yes(if test.negated { !any } else { any }))
        }
        other => Ok(Transformed::no(other)),
    };
    let has_list = |expr: &Expr| {
        expr.exists(|part| Ok(matches!(part, Expr::InList(_))))
            .unwrap_or(true)
    };
    let rewritten = bottom_up(plan, &mut |node| match any_expression(&node, has_list) {
        true => map_expressions(node, |expr| expr.transform_up(split)),
        false => Ok(Transformed::no(node)),
    });
    Ok(rewritten?.data)
}

/// Computes repeated expressions once. The engine would also move a repeated
/// window function into a projection, where it cannot run.
pub(super) fn share_expressions(
    plan: LogicalPlan,
    config: &dyn OptimizerConfig,
) -> Result<Transformed<LogicalPlan>> {
    let unshared =
        any_node(&plan, |node| matches!(node, LogicalPlan::Window(_)))?.then(|| plan.clone());
    let shared = CommonSubexprEliminate::new().rewrite(plan, config)?;
    let projects_a_window = |node: &LogicalPlan| matches!(node, LogicalPlan::Projection(own) if !find_window_exprs(&own.expr).is_empty());
    Ok(match unshared {
        Some(plan) if any_node(&shared.data, projects_a_window)? => Transformed::no(plan),
        _ => shared,
    })
}

/// A merge join ignores a filter that uses no column, so such a filter gets one.
pub(super) fn anchor_join_filters(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = bottom_up(plan, &mut |mut node| {
        if let LogicalPlan::Join(join) = &mut node
            && let Some((key, _)) = join.on.first()
            && let Some(filter) = join.filter.take_if(|filter| !filter.any_column_refs())
        {
            join.filter = Some(filter.and(key.clone().is_null().or(key.clone().is_not_null())));
            return Ok(Transformed::yes(node));
        }
        Ok(Transformed::no(node))
    });
    Ok(rewritten?.data)
}

/// A DISTINCT that was told it may stop early fails if its input then gets sorted.
pub(super) fn drop_stale_limits(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let is_stale = |distinct: &&AggregateExec| {
        distinct.aggr_expr().is_empty()
            && distinct
                .limit_options()
                .is_some_and(|limit| limit.descending().is_none())
            && !distinct.is_unordered_unfiltered_group_by_distinct()
    };
    let rewritten = plan.transform_up(|node| {
        Ok(match node.downcast_ref().filter(is_stale) {
            Some(distinct) => Transformed::yes(Arc::new(distinct.with_new_limit_options(None))),
            None => Transformed::no(node),
        })
    });
    Ok(rewritten?.data)
}

/// The engine drops a sort whose keys are not among the columns that follow it,
/// though an OFFSET depends on it. So it is protected as a query's own sort is.
#[derive(Debug)]
pub(super) struct KeepSortsOfOffsets;

impl PhysicalOptimizerRule for KeepSortsOfOffsets {
    fn name(&self) -> &str {
        "keep_sorts_of_offsets"
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let rewritten = plan.transform_up(|node| {
            if !skips_rows(&node) {
                return Ok(Transformed::no(node));
            }
            let input = OutputRequirements::new_add_mode()
                .optimize(Arc::clone(node.children()[0]), config)?;
            replace_children_if_necessary(node, vec![input]).map(Transformed::yes)
        });
        Ok(rewritten?.data)
    }

    fn schema_check(&self) -> bool {
        true
    }
}

pub(super) fn skips_rows(node: &Arc<dyn ExecutionPlan>) -> bool {
    node.downcast_ref::<GlobalLimitExec>()
        .is_some_and(|limit| limit.skip() > 0)
}

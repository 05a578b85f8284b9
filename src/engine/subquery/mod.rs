//! Turns subqueries into joins, wherever they stand and however they are
//! correlated. Only scalar subqueries that need nothing from outside are left.
//!
//! The engine's own rules cover a few shapes, and answer some of those wrongly:
//! they lose the unknown of `NOT IN`, and the one row of an empty aggregate.

mod host;
mod lift;
mod single_row;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Expr, Filter, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Subquery, lit,
};
use itertools::Itertools;

use self::host::Host;
use self::lift::{Lifter, not_distinct};
pub(super) use self::single_row::single_row_check;
use super::rewrite::{
    self, Names, any_expression, bottom_up, columns, map_expressions, project, refresh,
};
use crate::error::ErrorKind;

pub(super) fn unnest(plan: LogicalPlan) -> Result<LogicalPlan> {
    let names = Names::default();
    let rewritten = bottom_up(plan, &mut |node| {
        let node = unnest_lateral(node, &names)?;
        if !any_expression(&node.data, has_subquery) {
            return Ok(node);
        }
        unnest_node(node.data, &names).map(Transformed::yes)
    });
    Ok(rewritten?.data)
}

/// A LATERAL subquery is the right side of a join, and its host is the left.
fn unnest_lateral(node: LogicalPlan, names: &Names) -> Result<Transformed<LogicalPlan>> {
    let join = match &node {
        LogicalPlan::SubqueryAlias(_) => {
            return node.map_children(|input| {
                Ok(match input {
                    LogicalPlan::Subquery(lateral) => {
                        Transformed::yes(Arc::unwrap_or_clone(lateral.subquery))
                    }
                    other => Transformed::no(other),
                })
            });
        }
        LogicalPlan::Join(join)
            if !lift::references(&join.right, join.left.schema()).is_empty() =>
        {
            join
        }
        _ => return Ok(Transformed::no(node)),
    };
    if !matches!(join.join_type, JoinType::Inner | JoinType::Left) {
        return unsupported("A LATERAL subquery in a RIGHT or FULL join");
    }
    let lifter = Lifter::new(&join.right, &join.left, names);
    let lifted = lifter.lift(&join.right)?;
    let mut conditions = Vec::from_iter(join.filter.clone());
    for condition in lifted.conditions {
        conditions.push(lifter.as_seen_by_host(condition)?);
    }
    let left = LogicalPlan::clone(&join.left);
    let mut joined = rewrite::join(left, join.join_type, lifted.plan, conditions)?;
    if join.filter.as_ref().is_some_and(has_subquery) {
        joined = unnest_node(joined, names)?;
    }
    project(joined, columns(&node)).map(Transformed::yes)
}

fn unsupported<T>(what: &str) -> Result<T> {
    Err(ErrorKind::Unsupported
        .error(format!("{what} is not supported"))
        .into())
}

pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::Exists(test) => Some(&test.subquery),
        Expr::InSubquery(test) => Some(&test.subquery),
        Expr::SetComparison(test) => Some(&test.subquery),
        Expr::ScalarSubquery(subquery) => Some(subquery),
        _ => None,
    }
}

fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(subquery_of(part).is_some()))
        .unwrap_or(true)
}

fn unnest_node(node: LogicalPlan, names: &Names) -> Result<LogicalPlan> {
    let output = columns(&node);
    let node = match node {
        LogicalPlan::Filter(Filter {
            predicate, input, ..
        }) => unnest_filter(Arc::unwrap_or_clone(input), predicate, names)?,
        LogicalPlan::Join(mut join)
            if join.join_type == JoinType::Inner && join.filter.is_some() =>
        {
            let condition = join.filter.take().unwrap_or_default();
            unnest_filter(LogicalPlan::Join(join), condition, names)?
        }
        LogicalPlan::Join(join) => unnest_outer_join(join, names)?,
        LogicalPlan::Projection(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Sort(_) => {
            let mut host = Host::new(node.inputs()[0].clone(), names);
            let node = map_expressions(node, |expr| host.replace_all(expr))?.data;
            refresh(
                node.map_children(|_| Ok(Transformed::yes(host.plan.clone())))?
                    .data,
            )?
        }
        _ => return unsupported("A subquery in this part of a query"),
    };
    if node.schema().fields().len() == output.len() {
        return Ok(node);
    }
    project(node, output)
}

/// The plain conditions go first, as they turn FROM's cross product into joins.
fn unnest_filter(input: LogicalPlan, predicate: Expr, names: &Names) -> Result<LogicalPlan> {
    let (nested, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(predicate)
        .into_iter()
        .partition(has_subquery);
    let mut host = Host::new(rewrite::filter(input, plain)?, names);
    for condition in nested {
        host.require(condition)?;
    }
    Ok(host.plan)
}

/// Each subquery is joined to the side whose columns it uses.
fn unnest_outer_join(mut join: Join, names: &Names) -> Result<LogicalPlan> {
    let schemas = [&join.left, &join.right].map(|side| Arc::clone(side.schema()));
    let uses = |expr: &Expr, side: usize| !columns_used(expr, &schemas[side]).is_empty();
    let condition = join.filter.take().unwrap_or_default();
    if condition.exists(|it| Ok(subquery_of(it).is_some() && uses(it, 0) && uses(it, 1)))? {
        return join_through_matches(join, condition, names);
    }
    let mut sides =
        [&join.left, &join.right].map(|side| Host::new(LogicalPlan::clone(side), names));
    let condition = condition.transform_down(|expr| match subquery_of(&expr) {
        Some(_) => sides[usize::from(uses(&expr, 1))].replace_all(expr),
        None => Ok(Transformed::no(expr)),
    })?;
    join.filter = Some(condition.data);
    [join.left, join.right] = sides.map(|side| Arc::new(side.plan));
    refresh(LogicalPlan::Join(join))
}

/// Lists the pairs of values that meet `condition`, and joins both sides to that list.
fn join_through_matches(join: Join, condition: Expr, names: &Names) -> Result<LogicalPlan> {
    let [left, right] = [join.left, join.right].map(Arc::unwrap_or_clone);
    let mut keys = Vec::new();
    let [mut on_left, on_right] = [&left, &right].map(|side| {
        let used = columns_used(&condition, side.schema());
        let copies = used
            .iter()
            .map(|column| names.define("match", column.clone(), &mut keys));
        not_distinct(&copies.collect_vec(), &used)
    });
    on_left.push(names.define("matched", lit(true), &mut keys));
    let pairs = rewrite::join(left.clone(), JoinType::Inner, right.clone(), [])?;
    let matches = project(unnest_filter(pairs, condition, names)?, keys)?;
    let matches = LogicalPlanBuilder::from(matches).distinct()?.build()?;
    let right = rewrite::join(right, JoinType::Left, matches, on_right)?;
    rewrite::join(left, join.join_type, right, on_left)
}

/// The columns of `schema` that an expression or its subqueries use.
fn columns_used(expr: &Expr, schema: &DFSchema) -> Vec<Expr> {
    let mut used = expr.column_refs().into_iter().cloned().collect_vec();
    // The visitor cannot fail.
    let _ = expr.apply(|part| {
        if let Some(subquery) = subquery_of(part) {
            let references = lift::references(&subquery.subquery, schema);
            used.extend(references.iter().filter_map(lift::referenced).cloned());
        }
        Ok(TreeNodeRecursion::Continue)
    });
    let own = used.into_iter().filter(|column| schema.has_column(column));
    own.sorted().dedup().map(Expr::Column).collect()
}

//! Small pieces of plans and expressions that need no names resolved.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, NullHandling, Spans, UnnestOptions};
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::{
    EmptyRelation, Expr, Filter, LogicalPlan, Operator, Projection, Subquery, Unnest, binary_expr,
    lit,
};
use itertools::Itertools;

use crate::error::Result;

pub(super) fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: true,
        schema: Arc::new(DFSchema::empty()),
    })
}

pub(super) fn columns(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + '_ {
    plan.schema().iter().map(Expr::from)
}

pub(super) fn labels(plan: &LogicalPlan) -> impl Iterator<Item = &str> {
    plan.schema()
        .fields()
        .iter()
        .map(|field| field.name().as_str())
}

pub(super) fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

pub(super) fn labelled(value: Expr, label: &str) -> Expr {
    match &value {
        Expr::Column(column) if column.name == label => value,
        _ => value.alias(label),
    }
}

pub(super) fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(
        exprs,
        Arc::new(input),
    )?))
}

/// Keeps the input's columns and adds `exprs`.
pub(super) fn extend(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    if exprs.is_empty() {
        return Ok(input);
    }
    let all = columns(&input).chain(exprs).collect();
    project(input, all)
}

pub(super) fn filter(input: LogicalPlan, condition: Option<Expr>) -> Result<LogicalPlan> {
    match condition {
        Some(condition) => Ok(LogicalPlan::Filter(Filter::try_new(
            condition,
            Arc::new(input),
        )?)),
        None => Ok(input),
    }
}

/// Gives a row for each position of `lists`, which are read side by side.
pub(super) fn unnest(
    input: LogicalPlan,
    lists: Vec<(String, Expr)>,
    empty: NullHandling,
) -> Result<LogicalPlan> {
    let (names, lists) = lists
        .into_iter()
        .map(|(name, list)| (Column::new_unqualified(&name), list.alias(name)))
        .unzip();
    let options = UnnestOptions::new().with_null_handling(empty);
    Ok(LogicalPlan::Unnest(Unnest::try_new(
        Arc::new(extend(input, lists)?),
        names,
        options,
    )?))
}

pub(super) fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery {
        outer_ref_columns: plan.all_out_ref_exprs(),
        subquery: Arc::new(plan),
        spans: Spans::new(),
    }
}

/// Joins terms with AND or OR into a balanced tree, so that thousands stay shallow.
pub(super) fn chain(operator: Operator, terms: impl IntoIterator<Item = Expr>) -> Expr {
    let joined = terms
        .into_iter()
        .tree_reduce(|left, right| binary_expr(left, operator, right));
    joined.unwrap_or_else(|| lit(operator == Operator::And))
}

/// The distinct parts of `exprs` that are `wanted`, without the parts within those.
pub(super) fn find<'e>(
    exprs: impl IntoIterator<Item = &'e Expr>,
    wanted: impl Fn(&Expr) -> bool,
) -> Result<Vec<Expr>> {
    let mut found = Vec::new();
    for expr in exprs {
        expr.apply(|part| {
            if !wanted(part) {
                return Ok(TreeNodeRecursion::Continue);
            }
            found.push(part);
            Ok(TreeNodeRecursion::Jump)
        })?;
    }
    Ok(found.into_iter().unique().cloned().collect())
}

pub(super) fn each_child(expr: &Expr, mut visit: impl FnMut(&Expr)) {
    let _never_fails = expr.apply_children(|child| {
        visit(child);
        Ok(TreeNodeRecursion::Continue)
    });
}

/// The most parts that are `counted` on any way down through `expr`.
pub(super) fn height(expr: &Expr, counted: fn(&Expr) -> bool) -> usize {
    let mut below = 0;
    each_child(expr, |child| below = below.max(height(child, counted)));
    below + usize::from(counted(expr))
}

/// Replaces the outermost parts of `expr` that an earlier step has computed.
/// A literal within a larger expression stays, even if it is also a key of GROUP BY.
pub(super) fn substitute(expr: &mut Expr, computed: &HashMap<Expr, Expr>) -> Result<()> {
    let is_whole = expr.as_literal().is_some();
    let replaced = std::mem::take(expr).transform_down(|part| match computed.get(&part) {
        Some(column) if is_whole || part.as_literal().is_none() => Ok(Transformed::new(
            column.clone(),
            true,
            TreeNodeRecursion::Jump,
        )),
        _ => Ok(Transformed::no(part)),
    });
    *expr = replaced?.data;
    Ok(())
}

pub(super) fn exists(subquery: Subquery) -> Expr {
    Expr::Exists(Exists::new(subquery, false))
}

/// The label of a column that was given none.
pub(super) fn unnamed(position: usize) -> String {
    format!("EXPR${position}")
}

/// The column that a projection makes of `expr`.
pub(super) fn output_of(expr: &Expr) -> Expr {
    let (table, name) = expr.qualified_name();
    Expr::Column(Column::new(table, name))
}

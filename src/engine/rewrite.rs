//! The steps that the plan rewrites share.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{conjunction, merge_schema};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Filter, Join, JoinConstraint, JoinType, LogicalPlan,
    Projection, Union, lit, when,
};

/// The columns that a node's expressions can name.
pub(super) fn input_schema(node: &LogicalPlan) -> Arc<DFSchema> {
    match node.inputs().as_slice() {
        [] => Arc::clone(node.schema()),
        [input] => Arc::clone(input.schema()),
        inputs => Arc::new(merge_schema(inputs)),
    }
}

/// Rewrites each of a node's expressions. Its output columns keep their names.
pub(super) fn map_expressions(
    node: LogicalPlan,
    mut rewrite: impl FnMut(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = match node {
        LogicalPlan::Sort(_) | LogicalPlan::Values(_) | LogicalPlan::Unnest(_) => None,
        _ => Some(NamePreserver::new(&node)),
    };
    let mut rewrite = |expr: Expr| {
        let Some(name) = names.as_ref().map(|names| names.save(&expr)) else {
            return rewrite(expr);
        };
        let rewritten = rewrite(expr)?;
        Ok(match rewritten.transformed {
            true => rewritten.update_data(|expr| name.restore(expr)),
            false => rewritten,
        })
    };
    node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(&mut rewrite),
        _ => rewrite(expr),
    })
}

/// Brings a node's schema up to date with its inputs and expressions.
pub(super) fn refresh(node: LogicalPlan) -> Result<LogicalPlan> {
    match node {
        LogicalPlan::Union(union) => {
            Union::try_new_with_loose_types(union.inputs).map(LogicalPlan::Union)
        }
        other => other.recompute_schema(),
    }
}

/// Rewrites every node, inputs and subqueries first.
pub(super) fn bottom_up(
    plan: LogicalPlan,
    rewrite: &mut impl FnMut(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<Transformed<LogicalPlan>> {
    let mut plan = plan
        .map_children(|input| bottom_up(input, rewrite))?
        .transform_data(|node| node.map_subqueries(|subquery| bottom_up(subquery, rewrite)))?;
    if plan.transformed {
        plan = plan.map_data(refresh)?;
    }
    plan.transform_data(rewrite)
}

pub(super) fn any_node(plan: &LogicalPlan, test: impl Fn(&LogicalPlan) -> bool) -> Result<bool> {
    let outcome = plan.apply_with_subqueries(|node| Ok(stop_if(test(node))));
    Ok(outcome? == TreeNodeRecursion::Stop)
}

pub(super) fn any_expression(node: &LogicalPlan, test: impl Fn(&Expr) -> bool) -> bool {
    let outcome = node.apply_expressions(|expr| Ok(stop_if(test(expr))));
    matches!(outcome, Ok(TreeNodeRecursion::Stop))
}

fn stop_if(found: bool) -> TreeNodeRecursion {
    if found {
        TreeNodeRecursion::Stop
    } else {
        TreeNodeRecursion::Continue
    }
}

pub(super) fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect()
}

pub(super) fn project(
    input: LogicalPlan,
    exprs: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Projection::try_new(exprs.into_iter().collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

/// Adds columns after those that `input` has.
pub(super) fn extend(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    if exprs.is_empty() {
        return Ok(input);
    }
    let own = columns(&input);
    project(input, own.into_iter().chain(exprs))
}

pub(super) fn filter(
    input: LogicalPlan,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    match conjunction(conditions) {
        Some(predicate) => Filter::try_new(predicate, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

/// The optimizer finds the equalities among `conditions`.
pub(super) fn join(
    left: LogicalPlan,
    join_type: JoinType,
    right: LogicalPlan,
    conditions: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let always = || (join_type != JoinType::Inner).then(|| lit(true));
    let join = Join::try_new(
        Arc::new(left),
        Arc::new(right),
        Vec::new(),
        conjunction(conditions).or_else(always),
        join_type,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
        false,
    );
    join.map(LogicalPlan::Join)
}

/// An aggregate's columns, with what they are on no rows in the place of null.
pub(super) fn or_defaults(total: &Aggregate) -> Result<Vec<Expr>> {
    let outputs = total.schema.columns().into_iter().zip(&total.aggr_expr);
    let outputs = outputs.map(|(column, function)| {
        let value = Expr::Column(column.clone());
        let Expr::AggregateFunction(call) = function.clone().unalias_nested().data else {
            return Ok(value);
        };
        let default = call.func.default_value(&value.get_type(&total.schema)?)?;
        if default.is_null() {
            return Ok(value);
        }
        let filled = when(value.clone().is_null(), lit(default)).otherwise(value)?;
        Ok(filled.alias_qualified(column.relation, column.name))
    });
    outputs.collect()
}

pub(super) fn aggregate(
    input: LogicalPlan,
    groups: Vec<Expr>,
    functions: Vec<Expr>,
) -> Result<LogicalPlan> {
    Aggregate::try_new(Arc::new(input), groups, functions).map(LogicalPlan::Aggregate)
}

pub(super) fn replace_columns(
    expr: Expr,
    mut replace: impl FnMut(&Column) -> Option<Expr>,
) -> Result<Expr> {
    let replaced = expr.transform_up(|part| {
        Ok(match part.try_as_col().and_then(&mut replace) {
            Some(replacement) => Transformed::yes(replacement),
            None => Transformed::no(part),
        })
    });
    Ok(replaced?.data)
}

/// Makes up column names that no other column of the query has.
#[derive(Default)]
pub(super) struct Names(std::cell::Cell<usize>);

impl Names {
    pub(super) fn fresh(&self, role: &str) -> String {
        self.0.set(self.0.get() + 1);
        format!("__{role}_{}", self.0.get())
    }

    /// Adds `expr` to `list` under a new name, and gives the column it becomes.
    pub(super) fn define(&self, role: &str, expr: Expr, list: &mut Vec<Expr>) -> Expr {
        let name = self.fresh(role);
        list.push(expr.alias(&name));
        Expr::Column(Column::new_unqualified(name))
    }
}

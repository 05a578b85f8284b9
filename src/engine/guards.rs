//! Lets one condition protect the next: `n <> 0 AND total / n > 1`.
//!
//! The engine evaluates both sides of AND and OR on whole batches, so a
//! division or a cast would fail on the very rows that the guard rules out.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{
    Case, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, lit, not,
};
use itertools::Itertools;

use super::rewrite::{bottom_up, input_schema, map_expressions};
use crate::functions;
use crate::functions::operators::{Kind, can_divide_by_zero, cast_source};

pub(super) fn protect(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = bottom_up(plan, &mut |node| {
        if matches!(node, LogicalPlan::TableScan(_)) {
            return Ok(Transformed::no(node));
        }
        let schema = input_schema(&node);
        map_expressions(node, |expr| guard(expr, &schema))
    });
    Ok(rewritten?.data)
}

fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    let is_text = |expr: &Expr| {
        expr.get_type(schema)
            .is_ok_and(|own| Kind::of(&own) == Kind::Text)
    };
    let parses = |part: &Expr| cast_source(part).is_some_and(is_text) && !is_text(part);
    expr.exists(|part| {
        Ok(can_divide_by_zero(part) || functions::can_fail(part, schema) || parses(part))
    })
    .unwrap_or(true)
}

/// The terms that cannot fail go first. The others follow in the order given,
/// each on the rows that are still undecided.
fn guard(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let operator = match &expr {
        Expr::BinaryExpr(binary) if matches!(binary.op, Operator::And | Operator::Or) => binary.op,
        _ => return expr.map_children(|part| guard(part, schema)),
    };
    if !can_fail(&expr, schema) {
        return Ok(Transformed::no(expr));
    }
    let terms = split_binary_owned(expr, operator).into_iter();
    let (risky, safe): (Vec<_>, Vec<_>) = terms.partition(|term| can_fail(term, schema));
    let risky = risky.into_iter().map(|term| Ok(guard(term, schema)?.data));
    let risky = risky.collect::<Result<Vec<_>>>()?;
    let all_risky = balanced(risky.clone(), operator).unwrap_or_default();
    let risky = unless_settled(&risky[..risky.len() - 1], all_risky, operator);
    // The safe terms also stay bare, since files are pruned by them.
    Ok(Transformed::yes(match balanced(safe, operator) {
        Some(safe) => binary_expr(
            safe.clone(),
            operator,
            unless_settled(&[safe], risky, operator),
        ),
        None => risky,
    }))
}

/// `rest`, on the rows where none of `terms` settles an AND or an OR.
fn unless_settled(terms: &[Expr], rest: Expr, operator: Operator) -> Expr {
    if terms.is_empty() {
        return rest;
    }
    let verdict = operator == Operator::Or;
    let settles = |term: Expr| if verdict { term } else { not(term) };
    let branches = terms
        .iter()
        .map(|term| (Box::new(settles(term.clone())), Box::new(lit(verdict))));
    Expr::Case(Case::new(None, branches.collect(), Some(Box::new(rest))))
}

fn balanced(terms: Vec<Expr>, operator: Operator) -> Option<Expr> {
    terms
        .into_iter()
        .tree_reduce(|left, right| binary_expr(left, operator, right))
}

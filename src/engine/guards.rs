//! Lets one condition protect the next: `n <> 0 AND total / n > 1`.
//!
//! The engine evaluates both sides of AND and OR on whole batches, so the
//! division would fail on the very rows that the guard rules out.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, binary_expr, when};

use super::rewrite::{bottom_up, map_expressions};
use crate::functions::operators::can_divide_by_zero;

pub(super) fn guard_divisions(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = bottom_up(plan, &mut |node| match node {
        LogicalPlan::TableScan(_) => Ok(Transformed::no(node)),
        _ => map_expressions(node, guard),
    });
    Ok(rewritten?.data)
}

fn divides(expr: &Expr) -> bool {
    expr.exists(|part| Ok(can_divide_by_zero(part)))
        .unwrap_or(true)
}

/// The terms that cannot fail go first. Each other one is evaluated only on
/// the rows that those leave undecided.
fn guard(expr: Expr) -> Result<Transformed<Expr>> {
    let operator = match &expr {
        Expr::BinaryExpr(binary) if matches!(binary.op, Operator::And | Operator::Or) => binary.op,
        _ => return expr.map_children(guard),
    };
    if !divides(&expr) {
        return Ok(Transformed::no(expr));
    }
    let terms = split_binary_owned(expr, operator).into_iter();
    let (risky, safe): (Vec<_>, Vec<_>) = terms.partition(divides);
    let combine = |left, right| binary_expr(left, operator, right);
    let safe = safe.into_iter().reduce(combine);
    let risky = risky.into_iter().map(|term| Ok(guard(term)?.data));
    let risky = risky
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .reduce(combine)
        .unwrap_or_default();
    let Some(safe) = safe else {
        return Ok(Transformed::yes(risky));
    };
    let undecided = match operator {
        Operator::And => safe.clone().is_not_false(),
        _ => safe.clone().is_not_true(),
    };
    Ok(Transformed::yes(combine(
        safe,
        when(undecided, risky).end()?,
    )))
}

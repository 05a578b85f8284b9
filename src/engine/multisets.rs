//! EXCEPT ALL and INTERSECT ALL, which must count duplicates.
//!
//! The engine plans them as anti and semi joins, in which one row on the right
//! matches every copy on the left. Numbering the copies pairs them one to one.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Distinct, Expr, JoinType, LogicalPlan, SortExpr, Window, WindowFrame,
};

use super::rewrite::{Names, bottom_up, columns, project};

pub(super) fn count_duplicates(plan: LogicalPlan) -> Result<LogicalPlan> {
    let names = Names::default();
    let rewritten = bottom_up(plan, &mut |node| match node {
        LogicalPlan::Join(mut join)
            if matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
                && join.null_equality == NullEquality::NullEqualsNull
                && !matches!(*join.left, LogicalPlan::Distinct(Distinct::All(_))) =>
        {
            let output = columns(&join.left);
            let (left_keys, right_keys) = join.on.iter().cloned().unzip();
            let left_copy = number_copies(&mut join.left, left_keys, &names)?;
            let right_copy = number_copies(&mut join.right, right_keys, &names)?;
            join.on.push((left_copy, right_copy));
            project(LogicalPlan::Join(join).recompute_schema()?, output).map(Transformed::yes)
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(rewritten?.data)
}

fn number_copies(rows: &mut Arc<LogicalPlan>, keys: Vec<Expr>, names: &Names) -> Result<Expr> {
    let mut exprs = Vec::new();
    let copy = names.define("copy", row_number(keys, Vec::new()), &mut exprs);
    *rows = Arc::new(LogicalPlan::Window(Window::try_new(
        exprs,
        Arc::clone(rows),
    )?));
    Ok(copy)
}

pub(super) fn row_number(partition_by: Vec<Expr>, order_by: Vec<SortExpr>) -> Expr {
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params.window_frame = WindowFrame::new(Some(true));
    call.params.partition_by = partition_by;
    call.params.order_by = order_by;
    call.into()
}

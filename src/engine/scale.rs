//! Tells how much machinery a plan is worth.

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use super::rewrite::{any_expression, any_node};
use super::slots::is_slot;
use super::typing::is_comparison;
use crate::functions::operators::uncast;
use crate::storage::FileTable;

/// Below this many rows, handing batches between threads costs more than it saves.
const SMALL_ROWS: usize = 50_000;
/// For files whose rows have not been counted.
const ROW_BYTES: usize = 20;
/// The size of a tiny table, both in its file and uncompressed.
const TINY_BYTES: usize = 2 << 20;
/// The most that an instant plan reads, gives, and tests of each row.
const INSTANT_CELLS: usize = 1 << 16;
const INSTANT_COLUMNS: usize = 32;
const INSTANT_TESTS: usize = 8;
const INSTANT_LITERAL_BYTES: usize = 1 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scale {
    /// One row of expressions.
    Constant,
    Small,
    Large,
}

impl Scale {
    pub(super) fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut is_constant = true;
        let mut rows: usize = 0;
        plan.apply_with_subqueries(|node| {
            is_constant &= matches!(
                node,
                LogicalPlan::Projection(_) | LogicalPlan::EmptyRelation(_)
            );
            if let LogicalPlan::TableScan(scan) = node {
                let known = statistics(scan).as_ref().and_then(row_count);
                rows = rows.saturating_add(known.unwrap_or(SMALL_ROWS));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(match rows {
            _ if is_constant => Self::Constant,
            ..SMALL_ROWS => Self::Small,
            _ => Self::Large,
        })
    }
}

/// Whether a scan is of one small file.
pub(super) fn is_tiny(scan: &TableScan) -> bool {
    let table = source_as_provider(&scan.source).ok();
    let files = table
        .as_ref()
        .and_then(|table| table.downcast_ref::<FileTable>());
    let (Some([file]), Some(statistics)) = (
        files.map(|it| &it.description().files[..]),
        statistics(scan),
    ) else {
        return false;
    };
    let columns = statistics
        .column_statistics
        .iter()
        .map(|column| &column.byte_size);
    let unpacked = columns
        .chain([&statistics.total_byte_size])
        .filter_map(|bytes| bytes.get_value());
    file.identity.size <= TINY_BYTES as u64
        && unpacked.fold(0, |sum, bytes| bytes.saturating_add(sum)) <= TINY_BYTES
}

/// Whether an optimized plan is sure to take less time than a move to another
/// thread: it gives constants, or picks rows from a tiny table.
pub(super) fn is_instant(plan: &LogicalPlan) -> Result<bool> {
    let may_take_long = any_node(plan, |node| match node {
        LogicalPlan::EmptyRelation(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Limit(_) => {
            false
        }
        LogicalPlan::Projection(_) => any_expression(node, |expr| {
            let value = match expr {
                Expr::Alias(alias) => &alias.expr,
                other => other,
            };
            !(matches!(value, Expr::Column(_)) || is_short_literal(value))
        }),
        LogicalPlan::Filter(filter) => {
            plain_tests(&filter.predicate).is_none_or(|tests| tests > INSTANT_TESTS)
        }
        LogicalPlan::TableScan(scan) => {
            let columns = scan.projected_schema.fields();
            let rows = statistics(scan).as_ref().and_then(row_count);
            !is_tiny(scan)
                || columns.iter().any(|column| column.data_type().is_nested())
                || rows.is_none_or(|rows| rows.saturating_mul(columns.len()) > INSTANT_CELLS)
        }
        _ => true,
    });
    Ok(!may_take_long? && plan.schema().fields().len() <= INSTANT_COLUMNS)
}

/// How many comparisons of a column with a constant `condition` has, if it has nothing else.
fn plain_tests(condition: &Expr) -> Option<usize> {
    let Expr::BinaryExpr(binary) = condition else {
        return None;
    };
    if binary.op.is_logic_operator() {
        return Some(plain_tests(&binary.left)? + plain_tests(&binary.right)?);
    }
    // Only the engine's own cast is cheap enough to make of every row.
    let is_column = |expr: &Expr| match expr {
        Expr::Cast(cast) => matches!(*cast.expr, Expr::Column(_)),
        other => matches!(other, Expr::Column(_)),
    };
    let is_test =
        |value, bound| is_column(value) && (is_short_literal(bound) || is_slot(uncast(bound)));
    (is_comparison(binary.op)
        && (is_test(&binary.left, &binary.right) || is_test(&binary.right, &binary.left)))
    .then_some(1)
}

fn is_short_literal(expr: &Expr) -> bool {
    expr.as_literal()
        .is_some_and(|value| value.size() <= INSTANT_LITERAL_BYTES)
}

pub(super) fn statistics(scan: &TableScan) -> Option<Statistics> {
    source_as_provider(&scan.source).ok()?.statistics()
}

pub(super) fn row_count(statistics: &Statistics) -> Option<usize> {
    let from_size = || Some(statistics.total_byte_size.get_value()? / ROW_BYTES);
    statistics.num_rows.get_value().copied().or_else(from_size)
}

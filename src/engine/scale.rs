//! Tells how much machinery a plan is worth.

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, TableScan};

/// Below this many rows, handing batches between threads costs more than it saves.
const SMALL_ROWS: usize = 50_000;
/// For files whose rows have not been counted.
const ROW_BYTES: usize = 20;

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

pub(super) fn statistics(scan: &TableScan) -> Option<Statistics> {
    source_as_provider(&scan.source).ok()?.statistics()
}

pub(super) fn row_count(statistics: &Statistics) -> Option<usize> {
    let from_size = || Some(statistics.total_byte_size.get_value()? / ROW_BYTES);
    statistics.num_rows.get_value().copied().or_else(from_size)
}

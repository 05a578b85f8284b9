//! The engine's rule that finds keys for cross joins, kept from plans it would break.

use datafusion::common::NullEquality;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::{JoinType, LogicalPlan};
use datafusion::optimizer::eliminate_cross_join::EliminateCrossJoin;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::engine::rewrite::any_node;

/// That rule gives a whole run of inner joins one way to compare nulls, so
/// `=` and `IS NOT DISTINCT FROM` would become each other.
#[derive(Debug, Default)]
pub(in crate::engine) struct KeyCrossJoins(EliminateCrossJoin);

impl OptimizerRule for KeyCrossJoins {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let matches_nulls = |node: &LogicalPlan| {
            matches!(node, LogicalPlan::Join(join)
                if join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNull)
        };
        match any_node(&plan, matches_nulls)? {
            true => Ok(Transformed::no(plan)),
            false => self.0.rewrite(plan, config),
        }
    }
}

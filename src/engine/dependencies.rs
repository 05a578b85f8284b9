//! Hides which columns the engine believes to determine others.
//!
//! It takes a key that was unique before a join to determine every column of a
//! later aggregate. Its rules then drop grouping and sort keys that matter.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, FunctionalDependencies};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use super::repairs::Rule;

/// The engine's rules that act on dependencies.
const BELIEVERS: [&str; 4] = [
    "eliminate_duplicated_expr",
    "eliminate_join",
    "optimize_projections",
    "replace_distinct_aggregate",
];

/// Any rule may derive them anew, so they are hidden just before each use.
pub(super) fn hide_from(rule: Rule) -> impl Iterator<Item = Rule> {
    let hider = BELIEVERS
        .contains(&rule.name())
        .then(|| Arc::new(Hide) as Rule);
    hider.into_iter().chain([rule])
}

pub(super) fn hide(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up_with_subqueries(|mut node| {
        let schema = match &mut node {
            LogicalPlan::Aggregate(own) => &mut own.schema,
            LogicalPlan::Join(own) => &mut own.schema,
            LogicalPlan::Projection(own) => &mut own.schema,
            LogicalPlan::SubqueryAlias(own) => &mut own.schema,
            LogicalPlan::Union(own) => &mut own.schema,
            LogicalPlan::Unnest(own) => &mut own.schema,
            LogicalPlan::Window(own) => &mut own.schema,
            // The others have no dependencies, or show their input's schema.
            _ => return Ok(Transformed::no(node)),
        };
        if schema.functional_dependencies().is_empty() {
            return Ok(Transformed::no(node));
        }
        *schema = Arc::new(
            DFSchema::clone(schema).with_functional_dependencies(FunctionalDependencies::empty())?,
        );
        Ok(Transformed::yes(node))
    })
}

#[derive(Debug)]
struct Hide;

impl OptimizerRule for Hide {
    fn name(&self) -> &str {
        "hide_dependencies"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        hide(plan)
    }
}

//! Stops filters where the engine would push them to the wrong column.
//!
//! It follows a filter's columns down a plan by their names alone. After a
//! self-join it would prune one table by a condition on the other.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;

use super::{Plan, Tap, TapExec, tap};

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The fences stand only while the rule runs.
pub(in crate::engine) fn fence_filter_pushdown(rule: Rule) -> Rule {
    match rule.name().starts_with("FilterPushdown") {
        true => Arc::new(Fenced(rule)),
        false => rule,
    }
}

#[derive(Debug)]
struct Fenced(Rule);

impl PhysicalOptimizerRule for Fenced {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let fenced = plan.transform_up(|node| {
            Ok(match has_misleading_names(&node) {
                true => Transformed::yes(tap(node, Fence)),
                false => Transformed::no(node),
            })
        });
        let opened = self.0.optimize(fenced?.data, config)?.transform_up(|node| {
            Ok(match node.downcast_ref::<TapExec>() {
                Some(fence) if node.name() == Fence.name() => {
                    Transformed::yes(Arc::clone(&fence.input))
                }
                _ => Transformed::no(node),
            })
        });
        Ok(opened?.data)
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}

fn has_misleading_names(node: &Plan) -> bool {
    fn names(node: &Plan) -> impl Iterator<Item = &String> {
        node.properties()
            .eq_properties
            .schema()
            .fields()
            .iter()
            .map(|field| field.name())
    }
    let renames_a_key = |aggregate: &AggregateExec| {
        let mut keys = aggregate.group_expr().expr().iter();
        keys.any(|(key, name)| {
            key.downcast_ref::<Column>()
                .is_none_or(|column| column.name() != name)
        })
    };
    !names(node).all_unique()
        || node.downcast_ref().is_some_and(renames_a_key)
        || (node.is::<UnionExec>()
            && !node
                .children()
                .iter()
                .all(|input| names(input).eq(names(node))))
}

#[derive(Debug)]
struct Fence;

impl Tap for Fence {
    fn name(&self) -> &'static str {
        "FenceExec"
    }
}

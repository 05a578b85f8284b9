//! Stops filters and sorts where the engine would push them too far.
//!
//! It follows a filter's columns down a plan by their names alone. After a
//! self-join it would prune one table by a condition on the other. And it moves
//! a sort or its limit beneath an OFFSET, which then skips other rows.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::PlanProperties;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;

use super::{Plan, Tap, TapExec, tap};
use crate::engine::repairs::skips_rows;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The fences stand only while the rule runs.
pub(in crate::engine) fn fence_pushdown(rule: Rule) -> Rule {
    let needs_fence = match rule.name() {
        name if name.starts_with("FilterPushdown") => has_misleading_names,
        "EnsureRequirements" => skips_rows,
        _ => return rule,
    };
    Arc::new(Fenced { rule, needs_fence })
}

#[derive(Debug)]
struct Fenced {
    rule: Rule,
    needs_fence: fn(&Plan) -> bool,
}

impl PhysicalOptimizerRule for Fenced {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        let fenced = plan.transform_up(|node| {
            Ok(match (self.needs_fence)(&node) {
                true => Transformed::yes(tap(node, Fence)),
                false => Transformed::no(node),
            })
        });
        let opened = self
            .rule
            .optimize(fenced?.data, config)?
            .transform_up(|node| {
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
        self.rule.schema_check()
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

    /// A copy, so that it does not claim to pass an order on from its input.
    fn properties(&self, input: &Plan) -> Arc<PlanProperties> {
        Arc::new(PlanProperties::clone(input.properties()))
    }
}

//! Puts joins in a good order, with the smaller side of each on the left,
//! which is the side that the engine keeps in memory.

mod estimate;
mod graph;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Join, JoinType, LogicalPlan};

use self::estimate::Estimate;
use self::graph::Graph;
use super::rewrite::{columns, project};

/// The estimated rows on the two sides of all of a plan's joins.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct JoinRows {
    kept: f64,
    streamed: f64,
}

impl JoinRows {
    /// Whether it pays to split both sides by key. Otherwise one thread builds
    /// each hash table while the others wait, and then they all share it.
    pub(super) fn favour_partitioning(self, threads: usize) -> bool {
        self.kept * threads.saturating_sub(1) as f64 > self.kept + self.streamed
    }
}

/// Each node keeps its columns, though some may now go unused.
pub(super) fn arrange(plan: LogicalPlan) -> Result<(LogicalPlan, JoinRows)> {
    let mut rows = JoinRows::default();
    Ok((Part::arranged(plan, &mut rows)?.plan, rows))
}

/// A plan whose joins are in order.
struct Part {
    plan: LogicalPlan,
    estimate: Estimate,
}

impl Part {
    fn arranged(node: LogicalPlan, rows: &mut JoinRows) -> Result<Self> {
        let node = node
            .map_subqueries(|subquery| Ok(Transformed::yes(Self::arranged(subquery, rows)?.plan)));
        let node = node?.data;
        let LogicalPlan::Join(join) = &node else {
            return Self::with_arranged_inputs(node, rows);
        };
        let joined = match Graph::of(join, rows)? {
            Some(graph) => graph.join_all(rows)?,
            None => {
                let left = Self::arranged(LogicalPlan::clone(&join.left), rows)?;
                let right = Self::arranged(LogicalPlan::clone(&join.right), rows)?;
                Self::join(left, right, join, rows)?
            }
        };
        if joined.plan.schema().iter().eq(node.schema().iter()) {
            return Ok(joined);
        }
        Ok(Self::new(
            project(joined.plan, columns(&node))?,
            &[joined.estimate],
        ))
    }

    fn new(plan: LogicalPlan, inputs: &[Estimate]) -> Self {
        Self {
            estimate: Estimate::of(&plan, inputs),
            plan,
        }
    }

    fn with_arranged_inputs(node: LogicalPlan, rows: &mut JoinRows) -> Result<Self> {
        let mut inputs = Vec::new();
        let node = node.map_children(|input| {
            let input = Self::arranged(input, rows)?;
            inputs.push(input.estimate);
            Ok(Transformed::yes(input.plan))
        })?;
        Ok(Self::new(node.data, &inputs))
    }

    /// Joins two parts as `like` joins its inputs.
    fn join(mut left: Self, mut right: Self, like: &Join, rows: &mut JoinRows) -> Result<Self> {
        let (mut on, mut join_type) = (like.on.clone(), like.join_type);
        if left.estimate.rows > right.estimate.rows {
            std::mem::swap(&mut left, &mut right);
            on = on.into_iter().map(|(left, right)| (right, left)).collect();
            join_type = JoinType::swap(&join_type);
        }
        rows.kept += left.estimate.rows;
        rows.streamed += right.estimate.rows;
        let join = Join::try_new(
            Arc::new(left.plan),
            Arc::new(right.plan),
            on,
            like.filter.clone(),
            join_type,
            like.join_constraint,
            like.null_equality,
            false,
        );
        Ok(Self::new(
            LogicalPlan::Join(join?),
            &[left.estimate, right.estimate],
        ))
    }
}

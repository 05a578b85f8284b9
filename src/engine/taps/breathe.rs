//! Lets a join give up its thread. The engine yields only where it reads, and a
//! join can make rows for minutes from one batch, deaf to a cancel.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::coop::CooperativeExec;

use super::Plan;

pub(super) fn yield_after_joins(plan: Plan) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        Ok(match node.name().ends_with("JoinExec") {
            true => Transformed::yes(Arc::new(CooperativeExec::new(node)) as Plan),
            false => Transformed::no(node),
        })
    });
    Ok(rewritten?.data)
}

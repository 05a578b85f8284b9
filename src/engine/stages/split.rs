//! Has the library cut a plan into stages, and refuses those that would answer wrongly.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::config::SessionConfig;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};
use datafusion_distributed::{
    BroadcastExec, DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedExec,
    DistributedExt, NetworkBoundary, NetworkBoundaryExt, NetworkCoalesceExec,
    SessionStateBuilderExt, Stage,
};
use uuid::Uuid;

use super::Plan;

/// The coordinator's stage, with the others beneath its network operators.
pub(super) async fn into_stages(
    operators: Plan,
    config: &SessionConfig,
    runtime: &Arc<RuntimeEnv>,
) -> Result<Plan> {
    if operators.exists(|node| Ok(shuffles_in_order(node)))? {
        return not_impl_err!("it needs rows to keep their order through a shuffle");
    }
    let state = SessionStateBuilder::new()
        .with_config(config.clone())
        .with_runtime_env(Arc::clone(runtime))
        .with_distributed_desired_task_count_handler(keep_whole)
        .with_query_planner(Arc::new(Planned(operators)))
        .with_distributed_planner()
        .build();
    let unused = LogicalPlan::default();
    let planned = state.query_planner().create_physical_plan(&unused, &state);
    let head = match planned.await? {
        split if split.is::<DistributedExec>() => Arc::clone(split.children()[0]),
        whole => on_one_worker(whole)?,
    };
    head.apply(|node| {
        if let Some(boundary) = node.as_network_boundary() {
            check_partitions(node, boundary.input_stage().task_count())?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(head)
}

/// The library interleaves what the tasks of a shuffle send.
fn shuffles_in_order(node: &Plan) -> bool {
    node.is::<RepartitionExec>()
        && matches!(node.output_partitioning(), Partitioning::Hash(..))
        && node.output_ordering().is_some()
}

/// An operator with one partition was planned to see every row, so its stage
/// must be one task. The library would scale it up with its neighbours.
fn keep_whole(event: DesiredTaskCountEvent) -> Option<Result<DesiredTaskCountEventResponse>> {
    let node = event.plan;
    // Each task gathers a whole broadcast. With a limit, each would get other rows of it.
    let gathers_broadcast = node.is::<CoalescePartitionsExec>()
        && node.children()[0].is::<BroadcastExec>()
        && node.fetch().is_none();
    (partitions(node) == 1 && !gathers_broadcast)
        .then(|| Ok(DesiredTaskCountEventResponse::maximum(1)))
}

fn partitions(node: &Plan) -> usize {
    node.output_partitioning().partition_count()
}

/// A large plan that cannot be split still spares the coordinator.
fn on_one_worker(mut plan: Plan) -> Result<Plan> {
    if partitions(&plan) > 1 {
        plan = Arc::new(CoalescePartitionsExec::new(plan));
    }
    let boundary = NetworkCoalesceExec::try_new(plan, 1, 1)?;
    let mut stage = boundary.input_stage().clone();
    if let Stage::Local(stage) = &mut stage {
        (stage.query_id, stage.num) = (Uuid::new_v4(), 1);
    }
    Ok(boundary.with_input_stage(stage)?)
}

/// The library drops a repartition at the top of a stage, whose reader still counts on it.
fn check_partitions(boundary: &Plan, tasks: usize) -> Result<()> {
    let sent = partitions(boundary.children()[0]) * tasks;
    match boundary.is::<NetworkCoalesceExec>() && partitions(boundary) != sent {
        true => not_impl_err!("a stage has other partitions than its reader expects"),
        false => Ok(()),
    }
}

/// Hands the library operators that are already planned.
#[derive(Debug)]
struct Planned(Plan);

#[async_trait]
impl QueryPlanner for Planned {
    async fn create_physical_plan(&self, _: &LogicalPlan, _: &dyn Session) -> Result<Plan> {
        Ok(Arc::clone(&self.0))
    }
}

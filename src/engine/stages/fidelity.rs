//! Tells whether a worker would decode the very operators that were planned.
//!
//! DataFusion's encoding drops some settings without a word, such as IGNORE
//! NULLS, and forgets what is known of the rows that cross the network.

use std::sync::Arc;

use datafusion::common::not_impl_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::{ExecutionPlanProperties, displayable};
use datafusion_distributed::{DistributedLeafExec, NetworkBoundaryExt};

use super::codec::Codec;
use super::functions::Functions;
use super::{Plan, as_scan};
use crate::engine::windows;

pub(super) fn check_stages(head: &Plan, functions: &Arc<Functions>) -> Result<()> {
    head.apply(|node| {
        if node.is_network_boundary() {
            check(node.children()[0], functions)?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(())
}

fn check(stage: &Plan, functions: &Arc<Functions>) -> Result<()> {
    let sent = Arc::clone(stage).transform_down(as_sent)?.data;
    let codec = Codec::new(functions, Vec::new());
    compare(&sent, &codec.decode(&codec.encode(Arc::clone(&sent))?)?)
}

/// One task's view of a node: its own share of a scan, and no stage beneath.
fn as_sent(node: Plan) -> Result<Transformed<Plan>> {
    if let Some(scan) = node.downcast_ref::<DistributedLeafExec>() {
        return Ok(Transformed::yes(Arc::clone(&scan.variants()[0])));
    }
    if !node.is_network_boundary() {
        return Ok(Transformed::no(node));
    }
    let nothing = Arc::new(EmptyExec::new(node.schema()));
    replace_children_if_necessary(node, vec![nothing]).map(Transformed::yes)
}

fn compare(sent: &Plan, decoded: &Plan) -> Result<()> {
    let shape = |node: &Plan| {
        (
            node.schema(),
            node.output_partitioning().partition_count(),
            node.children().len(),
        )
    };
    // A series that is only counted would come back with its column.
    let is_bare_series = sent.is::<LazyMemoryExec>() && sent.schema().fields().is_empty();
    if is_bare_series || shape(sent) != shape(decoded) || settings(sent)? != settings(decoded)? {
        return not_impl_err!("its {} would not reach a worker unchanged", sent.name());
    }
    let mut inputs = sent.children().into_iter().zip(decoded.children());
    inputs.try_for_each(|(sent, decoded)| compare(sent, decoded))
}

/// All that decides a node's rows, as text: operators have no equality of their own.
fn settings(node: &Plan) -> Result<Vec<String>> {
    // The rest of a scan is hints, which change no row.
    if let Some(scan) = as_scan(node) {
        return Ok(vec![format!("{:?}", scan.file_source.projection())]);
    }
    let mut text = displayable(&**node).one_line().to_string();
    // A constant key makes groups seem sorted. Unless an order comes of it, that is only faster.
    if let (None, Some(mode)) = (node.output_ordering(), text.rfind(", ordering_mode=")) {
        text.truncate(mode);
    }
    let mut settings = vec![text.trim_end().to_owned()];
    node.apply_expressions(&mut |expression| {
        settings.push(format!("{expression:?}"));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        settings.extend(aggregate.aggr_expr().iter().map(|call| of_aggregate(call)));
    }
    settings.extend(windows::calls(node).iter().map(of_window));
    Ok(settings)
}

fn of_aggregate(call: &AggregateFunctionExpr) -> String {
    let flags = [call.is_distinct(), call.ignore_nulls(), call.is_reversed()];
    format!("{:?}", (call.fun(), call.field(), call.order_bys(), flags))
}

fn of_window(call: &Arc<dyn WindowExpr>) -> String {
    let text = format!("{call:?}");
    match windows::aggregate_of(call) {
        // Its own text holds its input's schema, to which decoding adds a column.
        Some(aggregate) => text.replace(&format!("{aggregate:?}"), &of_aggregate(aggregate)),
        None => text,
    }
}

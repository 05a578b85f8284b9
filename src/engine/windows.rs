//! Looks into the engine's two window operators alike.

use std::sync::Arc;

use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

pub(super) fn is_window(node: &Arc<dyn ExecutionPlan>) -> bool {
    !calls(node).is_empty()
}

/// None for any other operator.
pub(super) fn calls(node: &Arc<dyn ExecutionPlan>) -> &[Arc<dyn WindowExpr>] {
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let calls = bounded.or_else(|| node.downcast_ref().map(WindowAggExec::window_expr));
    calls.unwrap_or_default()
}

pub(super) fn aggregate_of(call: &Arc<dyn WindowExpr>) -> Option<&AggregateFunctionExpr> {
    let call = call.as_any();
    let plain = call
        .downcast_ref()
        .map(PlainAggregateWindowExpr::get_aggregate_expr);
    plain.or_else(|| {
        call.downcast_ref()
            .map(SlidingAggregateWindowExpr::get_aggregate_expr)
    })
}

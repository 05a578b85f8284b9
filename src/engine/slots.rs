//! Plans that leave their parameters open, and get the values at each run.
//!
//! Planning a lookup in a tiny table costs many times what running it does. Such
//! a scan has nothing to prune, so its plan is the same for every value.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::physical_expr::expressions::lit;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::scalar::ScalarValue;

use super::rewrite::{any_expression, any_node, bottom_up, map_expressions};
use super::scale::is_tiny;
use super::taps::with_condition;
use super::typing::is_comparison;
use crate::functions::operators::uncast;

/// Whether `plan` reads one tiny table, and only compares its parameters with columns.
pub(super) fn can_stay_open(plan: &LogicalPlan) -> Result<bool> {
    let needs_values = any_node(plan, |node| match node {
        LogicalPlan::TableScan(scan) => !is_tiny(scan),
        LogicalPlan::Filter(filter) => has_loose_parameter(&filter.predicate),
        LogicalPlan::Projection(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Aggregate(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_) => any_expression(node, has_parameter),
        _ => true,
    });
    Ok(!needs_values?)
}

fn has_loose_parameter(condition: &Expr) -> bool {
    let Expr::BinaryExpr(binary) = condition else {
        return has_parameter(condition);
    };
    let is_test = |value: &Expr, bound: &Expr| {
        value.any_column_refs()
            && !has_parameter(value)
            && matches!(uncast(bound), Expr::Placeholder(_))
    };
    match is_comparison(binary.op) {
        true if is_test(&binary.left, &binary.right) => false,
        true if is_test(&binary.right, &binary.left) => false,
        _ if binary.op.is_logic_operator() => {
            has_loose_parameter(&binary.left) || has_loose_parameter(&binary.right)
        }
        _ => has_parameter(condition),
    }
}

fn has_parameter(expr: &Expr) -> bool {
    expr.exists(|part| Ok(matches!(part, Expr::Placeholder(_))))
        .unwrap_or(true)
}

/// Turns the parameters of an optimized plan into slots. `None` if the
/// optimizer has moved one out of its filter.
pub(super) fn open(plan: LogicalPlan) -> Result<Option<LogicalPlan>> {
    let has_strayed = |node: &LogicalPlan| {
        !matches!(node, LogicalPlan::Filter(_) | LogicalPlan::TableScan(_))
            && any_expression(node, has_parameter)
    };
    if any_node(&plan, has_strayed)? {
        return Ok(None);
    }
    let opened = bottom_up(plan, &mut |node| match node {
        LogicalPlan::TableScan(mut scan) => {
            // These only prune. The filter above the scan has them too.
            scan.filters.retain(|filter| !has_parameter(filter));
            Ok(Transformed::no(LogicalPlan::TableScan(scan)))
        }
        other => map_expressions(other, |expr| expr.transform_up(to_slot)),
    });
    Ok(Some(opened?.data))
}

fn to_slot(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::Placeholder(Placeholder { id, field }) = &expr else {
        return Ok(Transformed::no(expr));
    };
    let (Ok(index), Some(field)) = (id.parse(), field) else {
        return internal_err!("parameter {id} has no type");
    };
    let slot = Slot {
        index,
        data_type: field.data_type().clone(),
        // So that nothing folds it, or moves it into a scan.
        signature: Signature::nullary(Volatility::Volatile),
    };
    Ok(Transformed::yes(
        ScalarUDF::new_from_impl(slot).call(Vec::new()),
    ))
}

pub(super) fn fill(
    operators: Arc<dyn ExecutionPlan>,
    values: &[ScalarValue],
) -> Result<Arc<dyn ExecutionPlan>> {
    let value_of = |expr: &Arc<dyn PhysicalExpr>| {
        let call = expr.downcast_ref::<ScalarFunctionExpr>()?;
        values.get(call.fun().inner().downcast_ref::<Slot>()?.index)
    };
    let filled = operators.transform_up(|node| {
        let Some(filter) = node.downcast_ref::<FilterExec>() else {
            return Ok(Transformed::no(node));
        };
        let condition = Arc::clone(filter.predicate()).transform_up(|expr| {
            Ok(match value_of(&expr) {
                Some(value) => Transformed::yes(lit(value.clone())),
                None => Transformed::no(expr),
            })
        })?;
        Ok(match condition.transformed {
            true => Transformed::yes(with_condition(filter, condition.data)),
            false => Transformed::no(node),
        })
    });
    Ok(filled?.data)
}

pub(super) fn is_slot(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.func.inner().is::<Slot>())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Slot {
    index: usize,
    data_type: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for Slot {
    fn name(&self) -> &str {
        "parameter"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("parameter {} was not given its value", self.index)
    }
}

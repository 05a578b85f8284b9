//! Makes all NaNs one value, above infinity, and -0.0 the same as 0.0.
//!
//! The engine orders floats by their bits. A NaN whose sign bit is set, which
//! is what `inf - inf` gives on x86, would sort first and equal no other NaN.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Distinct, Expr, ExprSchemable, LogicalPlan, Operator, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast, lit,
};
use datafusion::scalar::ScalarValue;

use super::rewrite::{bottom_up, columns, input_schema, map_expressions, project};
use super::typing::is_comparison;
use crate::functions::operators::{cast_source, float_extreme};

pub(super) fn canonicalize(plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(bottom_up(plan, &mut rewrite_node)?.data)
}

fn rewrite_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let schema = input_schema(&node);
    let node = map_expressions(node, |expr| {
        expr.transform_up(|expr| rewrite_expr(expr, &schema))
    })?;
    let key = |mut expr: Expr| {
        let changed = wrap(&mut expr, &schema)?;
        Ok(Transformed::new_transformed(expr, changed))
    };
    node.transform_data(|node| match node {
        LogicalPlan::Sort(_) | LogicalPlan::Join(_) => map_expressions(node, key),
        LogicalPlan::Aggregate(_) => map_expressions(node, |expr| match expr.clone().unalias() {
            Expr::AggregateFunction(_) => Ok(Transformed::no(expr)),
            _ => key(expr),
        }),
        LogicalPlan::Distinct(Distinct::All(input))
            if schema
                .fields()
                .iter()
                .any(|field| is_float(field.data_type())) =>
        {
            let all = columns(&input);
            let input = map_expressions(project(Arc::unwrap_or_clone(input), all)?, key)?.data;
            Ok(Transformed::yes(LogicalPlan::Distinct(Distinct::All(
                Arc::new(input),
            ))))
        }
        other => Ok(Transformed::no(other)),
    })
}

fn rewrite_expr(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_extreme = |name: &str| matches!(name, "min" | "max");
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::BinaryExpr(binary) if is_comparison(binary.op) => {
            let own = binary.left.get_type(schema)?;
            if !is_float(&own) {
                return Ok(Transformed::no(expr));
            }
            // Against a plain number the column stays bare where it can, for pruning.
            let (value, operator, bound) = match (
                is_number(&binary.left, schema),
                is_number(&binary.right, schema),
            ) {
                (_, true) => (&binary.left, Some(binary.op), &binary.right),
                (true, _) => (&binary.right, binary.op.swap(), &binary.left),
                _ => (&binary.left, None, &binary.right),
            };
            match operator {
                Some(Operator::Lt | Operator::LtEq)
                    if matches!(**value, Expr::Column(_)) && !bound.nullable(schema)? =>
                {
                    let is_no_nan = value.clone().gt_eq(cast(lit(f64::NEG_INFINITY), own));
                    return Ok(Transformed::yes(expr.and(is_no_nan)));
                }
                // A run of these becomes an IN list, which tells -0.0 from 0.0.
                Some(Operator::Eq | Operator::NotEq) if !may_fold_to_zero(bound) => Vec::new(),
                _ => vec![&mut binary.left, &mut binary.right],
            }
        }
        Expr::Between(between) if is_float(&between.expr.get_type(schema)?) => {
            // A NaN of either sign is outside any range of numbers.
            let is_bound =
                |end: &Expr| is_number(end, schema) && matches!(end.nullable(schema), Ok(false));
            if is_bound(&between.low) && is_bound(&between.high) {
                return Ok(Transformed::no(expr));
            }
            vec![&mut between.expr, &mut between.low, &mut between.high]
        }
        Expr::InList(list) => [&mut *list.expr]
            .into_iter()
            .chain(&mut list.list)
            .collect(),
        Expr::Case(case) => match case.expr.as_deref_mut() {
            Some(subject) => case
                .when_then_expr
                .iter_mut()
                .map(|(when, _)| &mut **when)
                .chain([subject])
                .collect(),
            None => Vec::new(),
        },
        Expr::ScalarFunction(call)
            if matches!(call.func.name(), "greatest" | "least" | "nullif") =>
        {
            call.args.iter_mut().collect()
        }
        Expr::AggregateFunction(call) => {
            let parameters = &mut call.params;
            let compares = parameters.distinct || is_extreme(call.func.name());
            if is_extreme(call.func.name()) && is_float(&parameters.args[0].get_type(schema)?) {
                call.func = float_extreme(Arc::clone(&call.func));
            }
            let order = parameters.order_by.iter_mut().map(|sort| &mut sort.expr);
            parameters
                .args
                .iter_mut()
                .filter(|_| compares)
                .chain(order)
                .collect()
        }
        Expr::WindowFunction(call) => {
            let compares = call.params.distinct || is_extreme(call.fun.name());
            let parameters = &mut call.params;
            let order = parameters.order_by.iter_mut().map(|sort| &mut sort.expr);
            let compared = parameters.args.iter_mut().filter(|_| compares);
            compared
                .chain(&mut parameters.partition_by)
                .chain(order)
                .collect()
        }
        _ => Vec::new(),
    };
    let mut changed = false;
    for operand in operands {
        changed |= wrap(operand, schema)?;
    }
    Ok(Transformed::new_transformed(expr, changed))
}

fn is_float(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Float32 | DataType::Float64)
}

/// Whether a float expression is sure not to be NaN.
fn is_number(expr: &Expr, schema: &DFSchema) -> bool {
    match expr.as_literal() {
        Some(ScalarValue::Float64(Some(value))) => !value.is_nan(),
        Some(ScalarValue::Float32(Some(value))) => !value.is_nan(),
        _ => {
            is_exact(expr, schema)
                || cast_source(expr).is_some_and(|source| is_number(source, schema))
        }
    }
}

fn may_fold_to_zero(expr: &Expr) -> bool {
    let literal = cast_source(expr).unwrap_or(expr).as_literal();
    match literal.map(|value| value.cast_to(&DataType::Float64)) {
        Some(Ok(ScalarValue::Float64(Some(value)))) => value == 0.0,
        _ => !expr.any_column_refs(),
    }
}

/// Whether a float expression is a cast of an integer or a decimal.
fn is_exact(expr: &Expr, schema: &DFSchema) -> bool {
    let source = cast_source(expr).and_then(|source| source.get_type(schema).ok());
    source.is_some_and(|own| own.is_integer() || own.is_decimal())
}

pub(super) fn canonical() -> Arc<ScalarUDF> {
    let signature = Signature::any(1, Volatility::Immutable);
    Arc::new(ScalarUDF::new_from_impl(Canonical { signature }))
}

fn wrap(expr: &mut Expr, schema: &DFSchema) -> Result<bool> {
    let needs_it = is_float(&expr.get_type(schema)?) && !is_exact(expr, schema);
    if needs_it {
        *expr = canonical().call(vec![std::mem::take(expr).unalias()]);
    }
    Ok(needs_it)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Canonical {
    signature: Signature,
}

impl ScalarUDFImpl for Canonical {
    fn name(&self) -> &str {
        "canonical_float"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Field::clone(&call.arg_fields[0])
            .with_name(self.name())
            .into())
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = call.args[0].to_array(1)?;
        // Adding 0.0 turns -0.0 into 0.0, and changes nothing else.
        let canonical: ArrayRef = match values.as_primitive_opt::<Float32Type>() {
            Some(floats) => Arc::new(
                floats.unary::<_, Float32Type>(|x| if x.is_nan() { f32::NAN } else { x + 0.0 }),
            ),
            None => {
                let doubles = values.as_primitive::<Float64Type>();
                Arc::new(
                    doubles
                        .unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
                )
            }
        };
        Ok(ColumnarValue::Array(canonical))
    }
}

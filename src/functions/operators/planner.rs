//! Plans SQL's binary operators from their operands' types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::arithmetic::Operation;
use super::cast::{cast, counts_days, to_text};
use super::kind::{Kind, comparison_type, working_type};

#[derive(Debug)]
pub(super) struct OperatorPlanner;

impl ExprPlanner for OperatorPlanner {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        match raw.op {
            BinaryOperator::Plus => arithmetic(Operation::Add, raw, schema),
            BinaryOperator::Minus => arithmetic(Operation::Subtract, raw, schema),
            BinaryOperator::Multiply => arithmetic(Operation::Multiply, raw, schema),
            BinaryOperator::Divide => arithmetic(Operation::Divide, raw, schema),
            BinaryOperator::Modulo => arithmetic(Operation::Modulo, raw, schema),
            BinaryOperator::StringConcat => concatenation(raw, schema),
            BinaryOperator::Eq
            | BinaryOperator::NotEq
            | BinaryOperator::Lt
            | BinaryOperator::LtEq
            | BinaryOperator::Gt
            | BinaryOperator::GtEq => comparison(raw, schema).map(PlannerResult::Original),
            _ => Ok(PlannerResult::Original(raw)),
        }
    }
}

fn arithmetic(
    operation: Operation,
    mut raw: RawBinaryExpr,
    schema: &DFSchema,
) -> Result<PlannerResult<RawBinaryExpr>> {
    let (left, right) = (raw.left.get_type(schema)?, raw.right.get_type(schema)?);
    // Files can hold intervals of months and days at once, which SQL lacks.
    let mixed = DataType::Interval(IntervalUnit::MonthDayNano);
    if left == mixed || right == mixed {
        return Ok(PlannerResult::Original(raw));
    }
    let (types, swapped) = operation.types(&left, &right)?;
    let (own_left, own_right) = match swapped {
        false => (types.left, types.right),
        true => (types.right, types.left),
    };
    let parameter_type = |own: DataType, other: &DataType| match Kind::of(other) {
        Kind::Null => DataType::Float64,
        Kind::DayTime | Kind::YearMonth if own == *other => super::TIMESTAMP,
        kind if kind.is_number() => working_type(other),
        _ => own,
    };
    type_parameter(&mut raw.left, parameter_type(own_left, &right));
    if Kind::of(&left).is_interval() && operation == Operation::Subtract {
        type_parameter(&mut raw.right, own_right);
    } else {
        type_parameter(&mut raw.right, parameter_type(own_right, &left));
    }
    let stays_a_date = match (Kind::of(&left), Kind::of(&right)) {
        (Kind::Date, Kind::DayTime) => is_whole_days(&raw.right, schema),
        (Kind::DayTime, Kind::Date) => is_whole_days(&raw.left, schema),
        _ => false,
    };
    let result = operation.function().call(vec![raw.left, raw.right]);
    Ok(PlannerResult::Planned(match stays_a_date {
        true => cast(result, DataType::Date32),
        false => result,
    }))
}

/// Gives a `?` the type that it will be reported as.
fn type_parameter(operand: &mut Expr, data_type: DataType) {
    if let Expr::Placeholder(parameter) = operand {
        let field = || Arc::new(Field::new("", data_type, true));
        parameter.field.get_or_insert_with(field);
    }
}

/// Whether a day-time interval is sure to have no hours, minutes or seconds.
fn is_whole_days(interval: &Expr, schema: &DFSchema) -> bool {
    if counts_days(interval) {
        return true;
    }
    let is_whole = |operand: &Expr| match operand.get_type(schema).map(|own| Kind::of(&own)) {
        Ok(Kind::DayTime) => is_whole_days(operand, schema),
        kind => matches!(kind, Ok(Kind::Integer | Kind::Date)),
    };
    if let Expr::ScalarFunction(call) = interval
        && [
            "checked_add",
            "checked_subtract",
            "checked_multiply",
            "negative",
        ]
        .contains(&call.name())
    {
        return call.args.iter().all(is_whole);
    }
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().build());
    matches!(
        simplifier.simplify(interval.clone()),
        Ok(Expr::Literal(ScalarValue::IntervalDayTime(Some(length)), _)) if length.milliseconds == 0
    )
}

fn concatenation(raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
    let left = Kind::of(&raw.left.get_type(schema)?);
    let right = Kind::of(&raw.right.get_type(schema)?);
    if left == Kind::Other || right == Kind::Other || (left, right) == (Kind::Binary, Kind::Binary)
    {
        return Ok(PlannerResult::Original(raw));
    }
    let text = |mut operand, kind| {
        type_parameter(&mut operand, DataType::Utf8);
        if kind == Kind::Text {
            operand
        } else {
            to_text(operand)
        }
    };
    let (left, right) = (text(raw.left, left), text(raw.right, right));
    Ok(PlannerResult::Planned(binary_expr(
        left,
        Operator::StringConcat,
        right,
    )))
}

/// The engine refuses to plan a boolean against another type. All other
/// comparisons are converted later, once the types of CASE and UNION are known.
fn comparison(mut raw: RawBinaryExpr, schema: &DFSchema) -> Result<RawBinaryExpr> {
    let (left, right) = (raw.left.get_type(schema)?, raw.right.get_type(schema)?);
    if comparison_type(&left, &right) == Some(DataType::Boolean) {
        raw.left = cast(raw.left, DataType::Boolean);
        raw.right = cast(raw.right, DataType::Boolean);
    }
    Ok(raw)
}

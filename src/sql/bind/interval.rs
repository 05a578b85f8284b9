//! The unit that an interval was written in. Casting it to a number counts in
//! that unit, but the engine's types do not keep it, so the plan is searched.

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::scalar::ScalarValue;

use super::coerce::cast_with;
use super::plans;
use crate::functions::operators::cast_source;

const LONGEST_FIRST: [&str; 8] = [
    "year", "quarter", "month", "week", "day", "hour", "minute", "second",
];

/// A literal, cast to its unit unless that is the one assumed.
pub(super) fn literal(value: &ScalarValue, unit: &str) -> Expr {
    match unit {
        "month" | "day" => lit(value.clone()),
        _ => cast_with(lit(value.clone()), value.data_type(), Some(unit.into())),
    }
}

/// The shortest unit that went into `value`, if it is an interval over `input`.
pub(super) fn unit_of(value: &Expr, input: &LogicalPlan) -> Option<&'static str> {
    let Ok(DataType::Interval(kind)) = value.get_type(input.schema()) else {
        return None;
    };
    let written = match value {
        Expr::Column(column) => column_unit(input, column),
        Expr::ScalarFunction(call) if cast_source(value).is_some() && call.args.len() > 2 => {
            let unit = call.args[2].as_literal()?.try_as_str()??;
            shortest([unit])
        }
        _ => {
            let mut units = Vec::new();
            let visit = |operand: &Expr| {
                units.extend(unit_of(operand, input));
                Ok(TreeNodeRecursion::Continue)
            };
            value.apply_children(visit).ok()?;
            shortest(units)
        }
    };
    written.or(Some(if kind == IntervalUnit::YearMonth {
        "month"
    } else {
        "day"
    }))
}

fn column_unit(plan: &LogicalPlan, column: &Column) -> Option<&'static str> {
    let position = plan.schema().maybe_index_of_column(column)?;
    let at_position = |input: &LogicalPlan| unit_of(&plans::columns(input).nth(position)?, input);
    match plan {
        LogicalPlan::Projection(projection) => {
            unit_of(&projection.expr[position], &projection.input)
        }
        LogicalPlan::Values(list) => shortest(
            list.values
                .iter()
                .filter_map(|row| unit_of(&row[position], plan)),
        ),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            shortest(plan.inputs().into_iter().filter_map(at_position))
        }
        LogicalPlan::Aggregate(grouped)
            if position + grouped.aggr_expr.len() >= plan.schema().fields().len() =>
        {
            let call = grouped
                .aggr_expr
                .iter()
                .rev()
                .nth(plan.schema().fields().len() - 1 - position)?;
            unit_of(call, &grouped.input)
        }
        _ => plan
            .inputs()
            .into_iter()
            .find_map(|input| column_unit(input, column)),
    }
}

fn shortest<'u>(units: impl IntoIterator<Item = &'u str>) -> Option<&'static str> {
    let positions = units
        .into_iter()
        .filter_map(|unit| LONGEST_FIRST.iter().position(|known| *known == unit));
    positions.max().map(|position| LONGEST_FIRST[position])
}

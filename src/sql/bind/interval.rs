//! The unit that an interval was written in. Casting it to a number counts in
//! that unit, but the engine's types do not keep it, so the plan is searched.

use std::collections::HashSet;

use arrow::datatypes::{DataType, IntervalUnit};
use datafusion::common::Column;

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
    let mut search = Search::default();
    search.value(value, input);
    search.shortest.map(|position| LONGEST_FIRST[position])
}

#[derive(Default)]
struct Search {
    shortest: Option<usize>,
    visited: HashSet<(*const LogicalPlan, usize)>,
}

impl Search {
    fn found(&mut self, unit: &str) {
        self.shortest = self
            .shortest
            .max(LONGEST_FIRST.iter().position(|known| *known == unit));
    }

    fn value(&mut self, value: &Expr, input: &LogicalPlan) {
        let Ok(DataType::Interval(kind)) = value.get_type(input.schema()) else {
            return;
        };
        match value {
            Expr::Column(column) => self.column(input, column),
            Expr::Literal(..) => self.found(if kind == IntervalUnit::YearMonth {
                "month"
            } else {
                "day"
            }),
            Expr::ScalarFunction(call) if cast_source(value).is_some() && call.args.len() > 2 => {
                self.found(
                    call.args[2]
                        .as_literal()
                        .and_then(|unit| unit.try_as_str()?)
                        .unwrap_or_default(),
                );
            }
            _ => plans::each_child(value, |operand| self.value(operand, input)),
        }
    }

    fn column(&mut self, plan: &LogicalPlan, column: &Column) {
        let position = plan.schema().maybe_index_of_column(column);
        let Some(position) = position.filter(|&position| self.visited.insert((plan, position)))
        else {
            return;
        };
        let from_end = plan.schema().fields().len() - position;
        match plan {
            LogicalPlan::Projection(projection) => {
                self.value(&projection.expr[position], &projection.input)
            }
            LogicalPlan::Values(list) => list
                .values
                .iter()
                .for_each(|row| self.value(&row[position], plan)),
            LogicalPlan::Aggregate(groups) if from_end <= groups.aggr_expr.len() => {
                self.value(
                    &groups.aggr_expr[groups.aggr_expr.len() - from_end],
                    &groups.input,
                );
            }
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
                for input in plan.inputs() {
                    self.column(input, &input.schema().qualified_field(position).into());
                }
            }
            _ => plan
                .inputs()
                .into_iter()
                .for_each(|input| self.column(input, column)),
        }
    }
}

//! Window functions.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, LogicalPlan, Window as WindowNode, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition,
};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::coerce::expect_type;
use super::scope::{Clause, Env};
use super::{Binder, plans};
use crate::error::Result;
use crate::functions::operators::cast;
use crate::names;
use crate::sql::ast::{self, Bound, Call, Frame, Window};

/// The engine gives these as unsigned, and Dremio as BIGINT.
const RANKS: [&str; 4] = ["row_number", "rank", "dense_rank", "ntile"];

impl<'a> Binder<'a> {
    pub(super) fn window_call(
        &mut self,
        env: Env<'_, 'a>,
        call: &'a Call,
        window: &'a Window,
        at: usize,
    ) -> Result<Expr> {
        let (state, name) = (self.engine.state(), call.name.as_str());
        if !env.clause.allows_windows() {
            let message = format!(
                "The window function {} is not allowed in {}",
                name.to_uppercase(),
                env.clause.name()
            );
            return Err(self.invalid(at, message));
        }
        if !call.order_by.is_empty() {
            return Err(self.unsupported(
                at,
                "WITHIN GROUP or ORDER BY on a window function's arguments",
            ));
        }
        let inner = env.within(Clause::InWindow);
        let mut args = self.exprs(inner, &call.arguments)?;
        let fun = if let Some(function) = state.window_functions().get(name) {
            type_window_arguments(name, &mut args, |value| self.type_of(env, value, at))?;
            WindowFunctionDefinition::WindowUDF(Arc::clone(function))
        } else if let Some(function) = state.aggregate_functions().get(name) {
            self.type_arguments(env, &**function, &mut args, at)?;
            WindowFunctionDefinition::AggregateUDF(Arc::clone(function))
        } else {
            return Err(self.unknown_function(name, at));
        };
        let layers = self.window_layers(env, window)?;
        let partition_by = layers
            .iter()
            .map(|layer| &layer.partition_by)
            .find(|keys| !keys.is_empty());
        let order_by = layers
            .iter()
            .map(|layer| &layer.order_by)
            .find(|keys| !keys.is_empty());
        let mut order_by = self.sort_keys(inner, order_by.map_or(&[], Vec::as_slice))?;
        let window_frame = match layers.iter().find_map(|layer| layer.frame.as_ref()) {
            Some(frame) => self.frame(frame)?,
            None => WindowFrame::new((!order_by.is_empty()).then_some(false)),
        };
        self.located(at, window_frame.regularize_order_bys(&mut order_by))?;
        let params = WindowFunctionParams {
            args,
            partition_by: self.exprs(inner, partition_by.map_or(&[], Vec::as_slice))?,
            order_by,
            window_frame,
            filter: self.optional_condition(inner, &call.filter)?.map(Box::new),
            null_treatment: call.nulls,
            distinct: call.distinct,
        };
        let value = self.checked(env, name, WindowFunction { fun, params }.into(), at)?;
        Ok(if RANKS.contains(&name) {
            cast(value, DataType::Int64)
        } else {
            value
        })
    }

    /// A window, then the named window that it builds on, and so on.
    fn window_layers(&self, env: Env<'_, 'a>, window: &'a Window) -> Result<Vec<&'a Window>> {
        let (mut layers, mut earlier) = (vec![window], env.definitions.windows);
        while let Some(base) = &layers[layers.len() - 1].base {
            let position = earlier
                .iter()
                .rposition(|(name, _)| names::same(&name.text, &base.text));
            let position = position.ok_or_else(|| {
                self.invalid(base.at, format!("Window '{}' not found", base.text))
            })?;
            layers.push(&earlier[position].1);
            earlier = &earlier[..position];
        }
        Ok(layers)
    }

    fn frame(&mut self, frame: &'a Frame) -> Result<WindowFrame> {
        let rank = |bound: &Bound| match bound {
            Bound::Preceding(distance) => u8::from(distance.is_some()),
            Bound::CurrentRow => 2,
            Bound::Following(distance) => 3 + u8::from(distance.is_none()),
        };
        let (start, end) = (rank(&frame.start), rank(&frame.end));
        if start > end || start == 4 || end == 0 {
            return Err(self.invalid(frame.at, "A window's frame cannot start after it ends"));
        }
        let [start, end] = [&frame.start, &frame.end].map(|bound| -> Result<_> {
            Ok(match bound {
                Bound::Preceding(distance) => {
                    WindowFrameBound::Preceding(self.distance(frame.units, distance)?)
                }
                Bound::CurrentRow => WindowFrameBound::CurrentRow,
                Bound::Following(distance) => {
                    WindowFrameBound::Following(self.distance(frame.units, distance)?)
                }
            })
        });
        Ok(WindowFrame::new_bounds(frame.units, start?, end?))
    }

    /// The engine wants a RANGE's distance as text, which it reads as the sort key's type.
    fn distance(
        &mut self,
        units: WindowFrameUnits,
        written: &'a Option<ast::Expr>,
    ) -> Result<ScalarValue> {
        let Some(written) = written else {
            return Ok(ScalarValue::UInt64(None));
        };
        let text = match self.constant(written) {
            ScalarValue::IntervalYearMonth(Some(months)) => format!("{months} months"),
            ScalarValue::IntervalDayTime(Some(span)) => {
                format!("{} days {} milliseconds", span.days, span.milliseconds)
            }
            number if number.data_type().is_numeric() && !number.is_null() => {
                number.cast_to(&DataType::Utf8)?.to_string()
            }
            _ => String::new(),
        };
        let distance = match units {
            WindowFrameUnits::Range => {
                (!text.is_empty() && !text.contains('-')).then(|| text.into())
            }
            _ => text.parse::<u32>().ok().map(|rows| u64::from(rows).into()),
        };
        distance.ok_or_else(|| {
            self.invalid(
                written.at,
                "A window's frame must be bounded by constants that are not negative",
            )
        })
    }

    /// Computes the window functions in `exprs`, which then refer to the results.
    pub(super) fn compute_windows(
        &mut self,
        mut plan: LogicalPlan,
        exprs: &mut [&mut Expr],
        at: usize,
    ) -> Result<LogicalPlan> {
        let calls = plans::find(exprs.iter().map(|expr| &**expr), |part| {
            matches!(part, Expr::WindowFunction(_))
        })?;
        if calls.is_empty() {
            return Ok(plan);
        }
        let mut computed = HashMap::new();
        let mut groups = Vec::<(_, Vec<_>)>::new();
        for call in calls {
            let Expr::WindowFunction(window) = &call else {
                continue;
            };
            let keys = (
                window.params.partition_by.clone(),
                window.params.order_by.clone(),
            );
            let name = self.fresh_name(window.fun.name());
            computed.insert(call.clone(), plans::column(&name));
            match groups.iter_mut().find(|(other, _)| *other == keys) {
                Some((_, group)) => group.push(call.alias(name)),
                None => {
                    self.deepen(at)?;
                    groups.push((keys, vec![call.alias(name)]));
                }
            }
        }
        // A longer sort order also serves the windows that need only its start.
        for (_, group) in groups
            .into_iter()
            .sorted_by_key(|((partition, order), _)| Reverse(partition.len() + order.len()))
        {
            plan = LogicalPlan::Window(WindowNode::try_new(group, Arc::new(plan))?);
        }
        exprs
            .iter_mut()
            .try_for_each(|expr| plans::substitute(expr, &computed))?;
        Ok(plan)
    }
}

/// The engine's window functions accept any type, and so say nothing of a `?`.
fn type_window_arguments(
    name: &str,
    arguments: &mut [Expr],
    type_of: impl Fn(&Expr) -> Result<DataType>,
) -> Result<()> {
    match arguments {
        [buckets] if name == "ntile" => expect_type(buckets, &DataType::Int64),
        [value, offset, rest @ ..] => {
            expect_type(offset, &DataType::Int64);
            let own = type_of(value)?;
            rest.iter_mut()
                .for_each(|default| expect_type(default, &own));
        }
        _ => {}
    }
    Ok(())
}

//! Window functions.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{
    Expr, LogicalPlan, Window as WindowNode, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition, lit, when,
};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::coerce::{expect_type, whole_number};
use super::scope::{Clause, Env};
use super::{Binder, plans};
use crate::engine::subquery_of;
use crate::error::Result;
use crate::functions::operators::{Kind, cast};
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
        let inner = env.within(Clause::InWindow);
        let mut args = self.exprs(inner, &call.arguments)?;
        let fun = if let Some(function) = state.window_functions().get(name) {
            self.check_count(env, name, &mut args, at)?;
            WindowFunctionDefinition::WindowUDF(Arc::clone(function))
        } else if let Some(function) = state.aggregate_functions().get(name) {
            WindowFunctionDefinition::AggregateUDF(Arc::clone(function))
        } else {
            return Err(self.unknown_function(name, at));
        };
        match (&fun, call.order_by.as_slice()) {
            (_, []) => {}
            (WindowFunctionDefinition::AggregateUDF(function), [key])
                if function.supports_within_group_clause() && !key.descending =>
            {
                args.insert(0, self.expr(inner, &key.value)?);
            }
            _ => return Err(self.unsupported(at, "This ordering of a window function's arguments")),
        }
        if let WindowFunctionDefinition::AggregateUDF(function) = &fun {
            self.type_arguments(env, &**function, &mut args, at)?;
        }
        let default =
            (matches!(name, "lag" | "lead") && args.len() == 3).then(|| args.swap_remove(2));
        let params = self.window_params(inner, call, window, args, at)?;
        let function = WindowFunction { fun, params };
        if let Some(default) = default {
            return self.shift_or(env, function, default, at);
        }
        let value = self.checked(env, name, function.into(), at)?;
        Ok(if RANKS.contains(&name) {
            cast(value, DataType::Int64)
        } else {
            value
        })
    }

    /// NTILE's buckets, and the rows that LAG, LEAD and NTH_VALUE go.
    fn check_count(&self, env: Env, name: &str, arguments: &mut [Expr], at: usize) -> Result<()> {
        let Some(count) = arguments.get_mut(usize::from(name != "ntile")) else {
            return Ok(());
        };
        expect_type(count, &DataType::Int64);
        let varies = |part: &Expr| matches!(part, Expr::Column(_)) || subquery_of(part).is_some();
        if !self.type_of(env, count, at)?.is_integer()
            || !plans::find([&*count], varies)?.is_empty()
        {
            return Err(self.invalid(
                at,
                format!(
                    "{} needs a constant whole number of rows",
                    name.to_uppercase()
                ),
            ));
        }
        Ok(())
    }

    /// LAG or LEAD with a default. The engine's own takes only a literal, and cuts it to the value's type.
    fn shift_or(&self, env: Env, shift: WindowFunction, default: Expr, at: usize) -> Result<Expr> {
        let mut probe = shift.clone();
        if shift.params.null_treatment != Some(NullTreatment::IgnoreNulls) {
            probe.params.args[0] = lit(true);
        }
        let mut choices = [default, shift.into()];
        self.unify(env, &mut choices, "A value and its default", at)?;
        let [default, shifted] = choices;
        Ok(when(Expr::from(probe).is_null(), default).otherwise(shifted)?)
    }

    fn window_params(
        &mut self,
        env: Env<'_, 'a>,
        call: &'a Call,
        window: &'a Window,
        args: Vec<Expr>,
        at: usize,
    ) -> Result<WindowFunctionParams> {
        let layers = self.window_layers(env, window)?;
        let partition_by = layers
            .iter()
            .map(|layer| &layer.partition_by)
            .find(|keys| !keys.is_empty());
        let order_by = layers
            .iter()
            .map(|layer| &layer.order_by)
            .find(|keys| !keys.is_empty());
        let mut order_by = self.sort_keys(env, order_by.map_or(&[], Vec::as_slice))?;
        let key = order_by
            .first()
            .map_or(Ok(DataType::Null), |key| self.type_of(env, &key.expr, at))?;
        let mut window_frame = match layers.iter().find_map(|layer| layer.frame.as_ref()) {
            Some(frame) => self.frame(frame, Kind::of(&key))?,
            None => WindowFrame::new((!order_by.is_empty()).then_some(false)),
        };
        // The engine's RANGE refuses these types. They allow no distance, and without one GROUPS means the same.
        let is_unmeasured = matches!(
            Kind::of(&key),
            Kind::DayTime | Kind::YearMonth | Kind::Other
        );
        if is_unmeasured && window_frame.units == WindowFrameUnits::Range {
            window_frame.units = WindowFrameUnits::Groups;
        }
        self.located(at, window_frame.regularize_order_bys(&mut order_by))?;
        Ok(WindowFunctionParams {
            args,
            partition_by: self.exprs(env, partition_by.map_or(&[], Vec::as_slice))?,
            order_by,
            window_frame,
            filter: self.optional_condition(env, &call.filter)?.map(Box::new),
            null_treatment: call.nulls,
            distinct: call.distinct,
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

    fn frame(&mut self, frame: &'a Frame, key: Kind) -> Result<WindowFrame> {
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
                    WindowFrameBound::Preceding(self.distance(frame.units, key, distance)?)
                }
                Bound::CurrentRow => WindowFrameBound::CurrentRow,
                Bound::Following(distance) => {
                    WindowFrameBound::Following(self.distance(frame.units, key, distance)?)
                }
            })
        });
        Ok(WindowFrame::new_bounds(frame.units, start?, end?))
    }

    /// The engine wants a RANGE's distance as text, which it reads as the sort key's type.
    fn distance(
        &mut self,
        units: WindowFrameUnits,
        key: Kind,
        written: &'a Option<ast::Expr>,
    ) -> Result<ScalarValue> {
        let Some(written) = written else {
            return Ok(ScalarValue::UInt64(None));
        };
        let value = self.constant(written);
        let count = whole_number(&value).and_then(|count| u64::try_from(count).ok());
        if units != WindowFrameUnits::Range {
            return count.map(ScalarValue::from).ok_or_else(|| {
                self.invalid(
                    written.at,
                    "A frame's size must be a whole number, 0 or more",
                )
            });
        }
        let text = match (key, &value) {
            (Kind::Date | Kind::Timestamp, ScalarValue::IntervalYearMonth(Some(months))) => {
                Some(format!("{months} months"))
            }
            (Kind::Date | Kind::Timestamp, ScalarValue::IntervalDayTime(Some(span))) => Some(
                format!("{} days {} milliseconds", span.days, span.milliseconds),
            ),
            (Kind::Integer, _) => count.map(|count| count.to_string()),
            (Kind::Decimal | Kind::Float, number)
                if number.data_type().is_numeric() && !number.is_null() =>
            {
                Some(number.cast_to(&DataType::Utf8)?.to_string())
            }

            _ => None,
        };
        let message = "RANGE needs a constant, 0 or more, that fits its ORDER BY: a number for numbers, an interval for dates";
        text.filter(|text| !text.contains('-'))
            .map(ScalarValue::from)
            .ok_or_else(|| self.invalid(written.at, message))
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
            // The engine joins each use of a subquery anew, so its keys would stop being equal.
            let can_share = plans::find([&call], |part| subquery_of(part).is_some())?.is_empty();
            match groups
                .iter_mut()
                .find(|(other, _)| can_share && *other == keys)
            {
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

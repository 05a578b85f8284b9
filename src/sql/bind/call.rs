//! Calls of scalar and aggregate functions, which the engine's registry supplies.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::DataFusionError;
use datafusion::logical_expr::expr::{AggregateFunction, Unnest};
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, Operator, SortExpr, lit};
use itertools::Itertools;

use super::coerce::{expect_type, is_untyped_parameter};
use super::scope::{Clause, Env};
use super::{Binder, plans};
use crate::error::{Error, Result};
use crate::functions;
use crate::functions::operators::{cast, sql_name};
use crate::names;
use crate::session::Family;
use crate::sql::ast::{Call, ExprKind, SortKey};
use crate::sql::limits::MAX_CALL_DEPTH;
use crate::sql::text::suggestion;

/// The functions whose result is any one of their arguments.
const CHOOSERS: [&str; 6] = [
    "coalesce",
    "nvl",
    "ifnull",
    "greatest",
    "least",
    "make_array",
];

fn is_coalesce(call: &Call) -> bool {
    matches!(
        (call.name.as_str(), call.arguments.len()),
        ("coalesce", 2..) | ("nvl" | "ifnull", 2)
    )
}

impl<'a> Binder<'a> {
    pub(super) fn call(&mut self, env: Env<'_, 'a>, call: &'a Call, at: usize) -> Result<Expr> {
        let (state, name) = (self.engine.state(), call.name.as_str());
        if name == "count" && call.arguments.is_empty() {
            return Err(self.invalid(at, "COUNT needs * or an argument"));
        }
        if let Some(window) = &call.over {
            return self.window_call(env, call, window, at);
        }
        if let Some(function) = state.aggregate_functions().get(if name == "grouping_id" {
            "grouping"
        } else {
            name
        }) {
            return self.aggregate_call(env, function, call, at);
        }
        if state.window_functions().contains_key(name) {
            return Err(self.invalid(at, format!("{} needs an OVER clause", name.to_uppercase())));
        }
        let value = if is_coalesce(call) {
            let choices = self.choices(env, call)?;
            self.function(
                env,
                if choices.len() == 2 { name } else { "coalesce" },
                choices,
                at,
            )?
        } else {
            let arguments = self.exprs(env, &call.arguments)?;
            self.function(env, name, arguments, at)?
        };
        if !call.is_plain() {
            let message = format!(
                "{} is not an aggregate, so it takes no DISTINCT, FILTER or ORDER BY",
                name.to_uppercase()
            );
            return Err(self.invalid(at, message));
        }
        Ok(value)
    }

    /// The arguments of a COALESCE and of those directly within it. The engine
    /// repeats all but the last, once to test it and once to return it.
    fn choices(&mut self, env: Env<'_, 'a>, call: &'a Call) -> Result<Vec<Expr>> {
        let mut choices = Vec::new();
        let mut pending: Vec<_> = call.arguments.iter().rev().collect();
        while let Some(next) = pending.pop() {
            match &next.kind {
                ExprKind::Call(inner) if is_coalesce(inner) && inner.is_plain() => {
                    pending.extend(inner.arguments.iter().rev())
                }
                _ if pending.is_empty() => choices.push(self.expr(env, next)?),
                _ => choices.push(self.twice(next.at, |binder| binder.expr(env, next))?),
            }
        }
        Ok(choices)
    }

    /// Calls the scalar function `name`, which is in lower case.
    pub(super) fn function(
        &mut self,
        env: Env,
        name: &str,
        mut arguments: Vec<Expr>,
        at: usize,
    ) -> Result<Expr> {
        let name = match (name, arguments.as_mut_slice()) {
            ("user" | "current_user" | "session_user" | "system_user" | "query_user", []) => {
                return Ok(lit(&self.context.user.name));
            }
            ("current_schema", []) => return Ok(lit(self.context.default_schema.join("."))),
            ("database", []) => return Ok(lit(self.context.family.catalog_name())),
            ("flatten", [list]) => return self.flatten(env, std::mem::take(list), at),
            ("current_timestamp" | "localtimestamp", [] | [Expr::Literal(..)]) => {
                return self.function(env, "now", Vec::new(), at);
            }
            ("localtime", []) => "current_time",
            _ => name,
        };
        let registry = self.engine.state().scalar_functions();
        let drills_own =
            (self.source.family == Family::Drill).then(|| registry.get(&format!("drill_{name}")));
        let function = drills_own
            .flatten()
            .or(registry.get(name))
            .ok_or_else(|| self.unknown_function(name, at))?;
        if CHOOSERS.contains(&name) {
            let within = if name == "make_array" {
                "ARRAY".to_owned()
            } else {
                name.to_uppercase()
            };
            self.unify(env, &mut arguments, &within, at)?;
        }
        self.type_arguments(env, &**function, &mut arguments, at)?;
        self.checked(
            env,
            name,
            functions::call(Arc::clone(function), arguments),
            at,
        )
    }

    /// Stands for a row for each element. The select list plans it.
    fn flatten(&self, env: Env, list: Expr, at: usize) -> Result<Expr> {
        if !matches!(env.clause, Clause::Select | Clause::OrderBy) {
            return Err(self.invalid(
                at,
                format!(
                    "FLATTEN is not allowed in {}. Use it in a subquery",
                    env.clause.name()
                ),
            ));
        }
        self.check_list(env, &list, "FLATTEN", at)
            .map(|()| Expr::Unnest(Unnest::new(list)))
    }

    pub(super) fn check_list(&self, env: Env, list: &Expr, taker: &str, at: usize) -> Result<()> {
        match self.type_of(env, list, at)? {
            DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..) => Ok(()),
            other => Err(self.invalid(
                at,
                format!(
                    "{taker} needs a list, but this is of type {}",
                    sql_name(&other)
                ),
            )),
        }
    }

    fn aggregate_call(
        &mut self,
        env: Env<'_, 'a>,
        function: &Arc<AggregateUDF>,
        call: &'a Call,
        at: usize,
    ) -> Result<Expr> {
        if !env.clause.allows_aggregates() {
            let message = format!(
                "The aggregate {} is not allowed in {}",
                call.name.to_uppercase(),
                env.clause.name()
            );
            return Err(self.invalid(at, message));
        }
        let inner = env.within(Clause::Plain("another aggregate"));
        let (mut arguments, order_by) = (
            self.exprs(inner, &call.arguments)?,
            self.sort_keys(inner, &call.order_by)?,
        );
        let reads = plans::find(&arguments, |part| {
            matches!(part, Expr::Column(_) | Expr::OuterReferenceColumn(..))
        })?;
        if !reads.is_empty() && reads.iter().all(Expr::contains_outer) {
            return Err(self.unsupported(at, "An aggregate of only an outer query's columns"));
        }
        if function.supports_within_group_clause() {
            arguments.splice(..0, order_by.iter().map(|key| key.expr.clone()));
        }
        self.type_arguments(env, &**function, &mut arguments, at)?;
        let mut filter = self.optional_condition(inner, &call.filter)?;
        if call.name == "count" && call.distinct && arguments.len() > 1 {
            // The engine counts the distinct values of only one argument.
            let complete = arguments
                .iter()
                .map(|argument| self.copy(argument, at).map(Expr::is_not_null));
            filter = Some(
                complete
                    .process_results(|tests| plans::chain(Operator::And, tests.chain(filter)))?,
            );
            arguments = vec![self.row_of(inner, arguments, at)?];
        }
        let filter = filter.map(Box::new);
        let aggregate = AggregateFunction::new_udf(
            Arc::clone(function),
            arguments,
            call.distinct,
            filter,
            order_by,
            call.nulls,
        );
        let value = self.checked(env, &call.name, Expr::AggregateFunction(aggregate), at)?;
        Ok(if function.name() == "grouping" {
            cast(value, DataType::Int64)
        } else {
            value
        })
    }

    pub(super) fn sort_keys(
        &mut self,
        env: Env<'_, 'a>,
        keys: &'a [SortKey],
    ) -> Result<Vec<SortExpr>> {
        keys.iter()
            .map(|key| {
                Ok(self
                    .expr(env, &key.value)?
                    .sort(!key.descending, key.nulls_first))
            })
            .collect()
    }

    /// Gives each `?` the type that the function would give to a NULL in its place.
    pub(super) fn type_arguments(
        &self,
        env: Env,
        function: &impl UDFCoercionExt,
        arguments: &mut [Expr],
        at: usize,
    ) -> Result<()> {
        if !arguments.iter().any(is_untyped_parameter) {
            return Ok(());
        }
        let fields = arguments
            .iter()
            .map(|argument| Ok(argument.to_field(env.scope.schema())?.1));
        let fields: Vec<FieldRef> = self.located(at, fields.collect::<Result<_>>())?;
        let wanted = fields_with_udf(&fields, function).unwrap_or(fields);
        for (argument, field) in arguments.iter_mut().zip(wanted) {
            expect_type(argument, field.data_type());
        }
        Ok(())
    }

    /// Fails unless the function takes these arguments.
    pub(super) fn checked(&self, env: Env, name: &str, call: Expr, at: usize) -> Result<Expr> {
        self.check_call_depth(&call, at)?;
        let Err(error) = call.get_type(env.scope.schema()) else {
            return Ok(call);
        };
        let is_ours = matches!(error.find_root(), DataFusionError::External(_));
        let arguments = match &call {
            Expr::ScalarFunction(call) if !is_ours => &call.args,
            Expr::AggregateFunction(call) if !is_ours => &call.params.args,
            Expr::WindowFunction(call) if !is_ours => &call.params.args,
            _ => return self.located(at, Err(error)),
        };
        let types: Vec<_> = arguments
            .iter()
            .map(|argument| self.type_of(env, argument, at))
            .try_collect()?;
        Err(self.invalid(
            at,
            format!(
                "Cannot apply {} to ({})",
                name.to_uppercase(),
                types.iter().map(sql_name).join(", ")
            ),
        ))
    }

    pub(super) fn check_call_depth(&self, call: &Expr, at: usize) -> Result<()> {
        if plans::height(call, |part| matches!(part, Expr::ScalarFunction(_))) > MAX_CALL_DEPTH {
            return Err(self.invalid(
                at,
                format!("Functions are nested more than {MAX_CALL_DEPTH} levels deep"),
            ));
        }
        Ok(())
    }

    pub(super) fn unknown_function(&self, name: &str, at: usize) -> Error {
        let state = self.engine.state();
        let known = state
            .scalar_functions()
            .keys()
            .chain(state.aggregate_functions().keys())
            .chain(state.window_functions().keys());
        let known: Vec<_> = known.map(|name| name.to_uppercase()).sorted().collect();
        let name = name.to_uppercase();
        let message = match known.iter().any(|known| names::same(known, &name)) {
            true => format!("{name} is not an aggregate or a window function, so it takes no OVER"),
            false => format!(
                "Function {name} not found{}",
                suggestion(&name, known.iter().map(String::as_str))
            ),
        };
        self.invalid(at, message)
    }
}

//! One SELECT, with the ORDER BY and LIMIT that follow it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::NullHandling;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, Sort};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::coerce::expect_type;
use super::group::is_aggregate;
use super::scope::{Clause, Definitions, Env, Relation, Scope, dotted};
use super::{Binder, plans};
use crate::error::Result;
use crate::names;
use crate::sql::ast::{self, Aliased, ExprKind, Select, SelectItem, SortKey};

/// A bound expression, and where it was written.
pub(super) struct Located {
    pub expr: Expr,
    pub at: usize,
}

pub(super) struct Output {
    pub label: String,
    pub value: Located,
}

/// What a key of ORDER BY sorts by.
enum Order {
    Output(usize),
    Hidden(Located),
}

impl<'a> Binder<'a> {
    pub(super) fn select(
        &mut self,
        select: &'a Select,
        order_by: &'a [SortKey],
        at: usize,
    ) -> Result<LogicalPlan> {
        let definitions = Definitions::of(select);
        let from = match &select.from {
            Some(table) => self.table(&definitions, table)?,
            None => Relation::new(plans::one_row()),
        };
        let (plan, scope) = from.into_scope();
        let env = Env::new(&scope, &definitions, Clause::Select);
        let condition =
            self.optional_condition(env.within(Clause::Plain("WHERE")), &select.filter)?;
        let mut plan = plans::filter(plan, condition)?;

        let mut outputs = self.outputs(env, &select.items)?;
        let sets = self.grouping_sets(env, &outputs, &select.group_by, at)?;
        let mut having = self.located_condition(env.within(Clause::Having), &select.having)?;
        let mut qualify = self.located_condition(env.within(Clause::Qualify), &select.qualify)?;
        let mut orders = self.orders(env, &outputs, order_by)?;

        let mut results: Vec<_> = outputs
            .iter_mut()
            .map(|output| &mut output.value)
            .chain(orders.iter_mut().filter_map(Order::hidden))
            .collect();
        let has_aggregates = !plans::find(
            results
                .iter()
                .map(|value| &value.expr)
                .chain(qualify.iter().map(|test| &test.expr)),
            is_aggregate,
        )?
        .is_empty();
        if has_aggregates || having.is_some() || !select.group_by.is_empty() {
            let mut values: Vec<_> = results
                .iter_mut()
                .map(|value| &mut **value)
                .chain(&mut having)
                .chain(&mut qualify)
                .collect();
            plan = self.aggregate(plan, &scope, sets, &mut values)?;
            plan = plans::filter(plan, having.map(|test| test.expr))?;
        }
        let mut exprs: Vec<_> = results
            .into_iter()
            .chain(&mut qualify)
            .map(|value| &mut value.expr)
            .collect();
        plan = self.compute_windows(plan, &mut exprs, at)?;
        if select.qualify.is_some() {
            plan = plans::filter(plan, exprs.pop().map(std::mem::take))?;
        }
        plan = self.flatten_lists(plan, &mut exprs, at)?;
        self.present(
            plan,
            &scope,
            outputs,
            select.distinct,
            orders.into_iter().zip(order_by).collect(),
        )
    }

    /// Sorts the result of a set operation or of VALUES.
    pub(super) fn sorted(
        &mut self,
        plan: LogicalPlan,
        order_by: &'a [SortKey],
        at: usize,
    ) -> Result<LogicalPlan> {
        if order_by.is_empty() {
            return Ok(plan);
        }
        let (plan, scope) = self.derived(plan, "sorted")?.into_scope();
        let definitions = Definitions::default();
        let env = Env::new(&scope, &definitions, Clause::Plain("this ORDER BY"));
        let outputs = self.star(&scope, &[], at)?;
        let orders = self.orders(env, &outputs, order_by)?;
        self.present(
            plan,
            &scope,
            outputs,
            false,
            orders.into_iter().zip(order_by).collect(),
        )
    }

    fn located_condition(
        &mut self,
        env: Env<'_, 'a>,
        test: &'a Option<ast::Expr>,
    ) -> Result<Option<Located>> {
        test.as_ref()
            .map(|test| {
                Ok(Located {
                    expr: self.condition(env, test)?,
                    at: test.at,
                })
            })
            .transpose()
    }

    fn outputs(&mut self, env: Env<'_, 'a>, items: &'a [SelectItem]) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        for item in items {
            match item {
                SelectItem::Star { qualifier, at } => {
                    outputs.extend(self.star(env.scope, qualifier, *at)?)
                }
                SelectItem::Value(item) => {
                    let mut expr = self.item_value(env, &item.value)?;
                    expect_type(&mut expr, &DataType::Utf8);
                    outputs.push(Output {
                        label: label(item, outputs.len()),
                        value: Located {
                            expr,
                            at: item.value.at,
                        },
                    });
                }
            }
            self.source
                .text
                .check_length(outputs.len(), outputs[0].value.at)?;
        }
        Ok(outputs)
    }

    fn star(&mut self, scope: &Arc<Scope>, path: &[String], at: usize) -> Result<Vec<Output>> {
        let qualifier = dotted(path);
        let columns = scope
            .columns
            .iter()
            .filter(|column| column.is_in(&qualifier));
        let outputs: Vec<_> = columns
            .map(|column| Output {
                label: column.name.clone(),
                value: Located {
                    expr: column.value.clone(),
                    at,
                },
            })
            .collect();
        match (outputs.len(), path) {
            (0, []) => Err(self.invalid(at, "SELECT * needs a table with columns")),
            (0, _) => Err(self.unknown_table(scope, path, at)),
            (count, _) => self.spend(count, at).map(|()| outputs),
        }
    }

    /// The select item that a bare number or label stands for.
    pub(super) fn named_output(
        &self,
        outputs: &[Output],
        key: &ast::Expr,
    ) -> Result<Option<usize>> {
        match &key.kind {
            ExprKind::Literal(ScalarValue::Int32(Some(number))) => match usize::try_from(*number) {
                Ok(position) if (1..=outputs.len()).contains(&position) => Ok(Some(position - 1)),
                _ => Err(self.invalid(
                    key.at,
                    format!("Position {number} is not in the select list"),
                )),
            },
            ExprKind::Name(parts) if parts.len() == 1 => {
                let named = outputs
                    .iter()
                    .positions(|output| names::same(&output.label, &parts[0]));
                let distinct = named
                    .dedup_by(|&one, &other| outputs[one].value.expr == outputs[other].value.expr);
                distinct
                    .at_most_one()
                    .map_err(|_| self.ambiguous(&parts[0], key.at))
            }
            _ => Ok(None),
        }
    }

    fn orders(
        &mut self,
        env: Env<'_, 'a>,
        outputs: &[Output],
        keys: &'a [SortKey],
    ) -> Result<Vec<Order>> {
        let env = if env.clause == Clause::Select {
            env.within(Clause::OrderBy)
        } else {
            env
        };
        let mut order = |key: &'a ast::Expr| {
            if let Some(position) = self.named_output(outputs, key)? {
                return Ok(Order::Output(position));
            }
            let expr = self.expr(env, key)?;
            let position = outputs.iter().position(|output| output.value.expr == expr);
            Ok(position.map_or(Order::Hidden(Located { expr, at: key.at }), Order::Output))
        };
        keys.iter().map(|key| order(&key.value)).collect()
    }

    /// Each FLATTEN multiplies the rows, innermost first.
    fn flatten_lists(
        &mut self,
        mut plan: LogicalPlan,
        exprs: &mut [&mut Expr],
        at: usize,
    ) -> Result<LogicalPlan> {
        let is_flatten = |part: &Expr| matches!(part, Expr::Unnest(_));
        while let Some(mut call) = plans::find(exprs.iter().map(|expr| &**expr), is_flatten)?
            .into_iter()
            .next()
        {
            while let Expr::Unnest(flatten) = &call {
                if let Some(inner) = plans::find([&*flatten.expr], is_flatten)?.pop() {
                    call = inner;
                    continue;
                }
                self.deepen(at)?;
                let name = self.fresh_name("element");
                plan = plans::unnest(
                    plan,
                    vec![(name.clone(), *flatten.expr.clone())],
                    NullHandling::Drop,
                )?;
                let computed = HashMap::from([(call, plans::column(&name))]);
                exprs
                    .iter_mut()
                    .try_for_each(|expr| plans::substitute(expr, &computed))?;
                break;
            }
        }
        Ok(plan)
    }

    /// Labels the outputs, drops repeated rows if asked, and sorts.
    fn present(
        &mut self,
        input: LogicalPlan,
        scope: &Scope,
        outputs: Vec<Output>,
        distinct: bool,
        orders: Vec<(Order, &SortKey)>,
    ) -> Result<LogicalPlan> {
        let (labels, values): (Vec<_>, Vec<_>) = outputs
            .into_iter()
            .map(|output| (output.label, output.value.expr))
            .unzip();
        let labels = names::make_unique(labels);
        let labelled = self
            .fences
            .guard(values.clone(), &labels)
            .into_iter()
            .zip(&labels);
        let mut exprs: Vec<_> = labelled
            .map(|(value, label)| plans::labelled(value, label))
            .collect();
        let shown: Vec<_> = exprs.iter().map(plans::output_of).collect();
        let mut keys = Vec::new();
        for (order, key) in orders {
            let value = match order {
                Order::Output(position) => shown[position].clone(),
                Order::Hidden(mut value) if distinct => {
                    plans::substitute(
                        &mut value.expr,
                        &values.iter().cloned().zip(shown.iter().cloned()).collect(),
                    )?;
                    let fault = "must be in the select list to sort a SELECT DISTINCT";
                    self.check_available(&value, scope, &shown.iter().cloned().collect(), fault)
                        .map(|()| value.expr)?
                }
                Order::Hidden(value) => {
                    let name = self.fresh_name("order");
                    exprs.push(value.expr.alias(&name));
                    plans::column(&name)
                }
            };
            keys.push(value.sort(!key.descending, key.nulls_first));
        }
        let has_hidden = exprs.len() > shown.len();
        let mut plan = plans::project(input, exprs)?;
        if distinct {
            plan = LogicalPlan::Distinct(Distinct::All(Arc::new(plan)));
        }
        if !keys.is_empty() {
            plan = LogicalPlan::Sort(Sort {
                expr: keys,
                input: Arc::new(plan),
                fetch: None,
            });
        }
        if has_hidden {
            plans::project(plan, shown)
        } else {
            Ok(plan)
        }
    }
}

impl Order {
    fn hidden(&mut self) -> Option<&mut Located> {
        match self {
            Self::Output(_) => None,
            Self::Hidden(value) => Some(value),
        }
    }
}

fn label(item: &Aliased, position: usize) -> String {
    let written = match &item.value.kind {
        ExprKind::Name(parts) => parts.last(),
        ExprKind::Niladic(name) => Some(name),
        _ => None,
    };
    item.alias
        .as_ref()
        .or(written)
        .cloned()
        .unwrap_or_else(|| plans::unnamed(position))
}

//! GROUP BY, and the aggregates of a SELECT.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, lit};
use itertools::Itertools;

use super::scope::{Clause, Env, Scope};
use super::select::{Located, Output};
use super::{Binder, plans};
use crate::engine::subquery_of;
use crate::error::Result;
use crate::sql::ast::{self, Grouping};
use crate::sql::limits::MAX_GROUPING_SETS;

/// A plain GROUP BY is one set.
pub(super) type Sets = Vec<Vec<Expr>>;

pub(super) fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_))
}

impl<'a> Binder<'a> {
    /// Every combination of one set from each element of GROUP BY.
    pub(super) fn grouping_sets(
        &mut self,
        env: Env<'_, 'a>,
        outputs: &[Output],
        elements: &'a [Grouping],
        at: usize,
    ) -> Result<Sets> {
        let env = env.within(Clause::Plain("GROUP BY"));
        let mut sets = vec![Vec::new()];
        for element in elements {
            match self.sets_of(env, outputs, element, at)?.as_slice() {
                [only] => sets.iter_mut().for_each(|set| set.extend_from_slice(only)),
                choices => {
                    self.check_set_count(sets.len() * choices.len(), at)?;
                    sets = sets
                        .iter()
                        .cartesian_product(choices)
                        .map(|(set, more)| [&set[..], more].concat())
                        .collect();
                }
            }
            if sets.len() > 1 {
                self.spend(sets.iter().map(Vec::len).sum(), at)?;
            }
        }
        Ok(sets)
    }

    fn sets_of(
        &mut self,
        env: Env<'_, 'a>,
        outputs: &[Output],
        element: &'a Grouping,
        at: usize,
    ) -> Result<Sets> {
        let mut keys = |written: &'a Vec<ast::Expr>| -> Result<Vec<_>> {
            written
                .iter()
                .map(|key| self.group_key(env, outputs, key))
                .collect()
        };
        match element {
            Grouping::Keys(written) => Ok(vec![keys(written)?]),
            Grouping::Rollup(parts) => {
                let parts: Sets = parts.iter().map(keys).try_collect()?;
                self.spend(parts.len() * parts.iter().map(Vec::len).sum::<usize>(), at)?;
                Ok((0..=parts.len())
                    .rev()
                    .map(|length| parts[..length].concat())
                    .collect())
            }
            Grouping::Cube(parts) => {
                let parts: Sets = parts.iter().map(keys).try_collect()?;
                self.check_set_count(1 << parts.len().min(31), at)?;
                self.spend(parts.iter().map(Vec::len).sum::<usize>() << parts.len(), at)?;
                Ok(parts
                    .into_iter()
                    .powerset()
                    .map(|chosen| chosen.concat())
                    .collect())
            }
            Grouping::Sets(elements) => elements
                .iter()
                .map(|element| self.sets_of(env, outputs, element, at))
                .flatten_ok()
                .collect(),
        }
    }

    fn check_set_count(&self, count: usize, at: usize) -> Result<()> {
        if count > MAX_GROUPING_SETS {
            return Err(self.invalid(
                at,
                format!("GROUP BY makes more than {MAX_GROUPING_SETS} grouping sets"),
            ));
        }
        Ok(())
    }

    /// A position or a label, else an expression. As in Dremio, a label hides a column.
    fn group_key(
        &mut self,
        env: Env<'_, 'a>,
        outputs: &[Output],
        key: &'a ast::Expr,
    ) -> Result<Expr> {
        let is_per_row = |value: &Expr| {
            let per_group = |part: &Expr| {
                matches!(
                    part,
                    Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_)
                )
            };
            plans::find([value], per_group).map(|found| found.is_empty())
        };
        match self
            .named_output(outputs, key)?
            .map(|position| &outputs[position].value.expr)
        {
            Some(value) if is_per_row(value)? => self.copy(value, key.at),
            Some(_) if matches!(key.kind, ast::ExprKind::Literal(_)) => Err(self.invalid(
                key.at,
                "GROUP BY cannot name an aggregate, a window function or FLATTEN",
            )),
            _ => self.expr(env, key),
        }
    }

    /// Groups the rows, and rewrites `values` to read the groups.
    pub(super) fn aggregate(
        &mut self,
        input: LogicalPlan,
        scope: &Scope,
        sets: Sets,
        values: &mut [&mut Located],
    ) -> Result<LogicalPlan> {
        let (mut computed, mut keys, mut key_definitions) =
            (HashMap::new(), Vec::new(), Vec::new());
        for key in sets.iter().flatten().unique() {
            let column = match key {
                Expr::Column(_) => key.clone(),
                _ => {
                    let name = self.fresh_name("key");
                    key_definitions.push(key.clone().alias(&name));
                    plans::column(&name)
                }
            };
            keys.push(column.clone());
            computed.insert(key.clone(), column);
        }
        if sets.len() > 1 {
            let sets = sets.iter().map(|set| {
                set.iter()
                    .unique()
                    .map(|key| computed[key].clone())
                    .collect()
            });
            keys = vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.collect()))];
        }
        let (mut calls, mut names) = (Vec::new(), HashSet::new());
        for value in values.iter() {
            for call in plans::find([&value.expr], is_aggregate)? {
                if !computed.contains_key(&call) {
                    let (definition, column) =
                        self.define_aggregate(call.clone(), &computed, &mut names, value.at)?;
                    calls.push(definition);
                    computed.insert(call, column);
                }
            }
        }
        if keys.is_empty() && calls.is_empty() {
            calls.push(count(lit(1)));
        }
        let input = Arc::new(plans::extend(input, key_definitions)?);
        let grouped = computed.values().cloned().collect();
        for value in values {
            plans::substitute(&mut value.expr, &computed)?;
            self.check_available(
                value,
                scope,
                &grouped,
                "is not being grouped. Add it to GROUP BY, or aggregate it",
            )?;
        }
        Ok(LogicalPlan::Aggregate(Aggregate::try_new(
            input, keys, calls,
        )?))
    }

    /// The aggregate as the plan holds it, and its column. It is aliased only
    /// if its own name is taken, as an alias hides it from the optimizer.
    fn define_aggregate(
        &mut self,
        mut call: Expr,
        keys: &HashMap<Expr, Expr>,
        names: &mut HashSet<String>,
        at: usize,
    ) -> Result<(Expr, Expr)> {
        if let Expr::AggregateFunction(grouping) = &mut call
            && grouping.func.name() == "grouping"
        {
            for argument in &mut grouping.params.args {
                let key = keys.get(argument).ok_or_else(|| {
                    self.invalid(at, "The arguments of GROUPING must be in GROUP BY")
                })?;
                *argument = key.clone();
            }
        }
        let mut name = call.schema_name().to_string();
        if !names.insert(name.clone()) {
            name = self.fresh_name("aggregate");
            call = call.alias(&name);
        }
        Ok((call, plans::column(&name)))
    }

    /// Fails if `value`, or a subquery in it, reads a column of `scope` that is not `available`.
    pub(super) fn check_available(
        &self,
        value: &Located,
        scope: &Scope,
        available: &HashSet<Expr>,
        fault: &str,
    ) -> Result<()> {
        let reads = plans::find([&value.expr], |part| matches!(part, Expr::Column(_)))?;
        let mut missing = reads.into_iter().find(|column| !available.contains(column));
        for holder in plans::find([&value.expr], |part| subquery_of(part).is_some())? {
            let outside = subquery_of(&holder)
                .into_iter()
                .flat_map(|subquery| &subquery.outer_ref_columns);
            let mut reads = outside.filter_map(|reference| match reference {
                Expr::OuterReferenceColumn(_, column) if scope.schema().has_column(column) => {
                    Some(Expr::Column(column.clone()))
                }
                _ => None,
            });
            missing = missing.or_else(|| reads.find(|column| !available.contains(column)));
        }
        let Some(missing) = missing else {
            return Ok(());
        };
        let visible = scope.columns.iter().find(|column| column.value == missing);
        let name = visible.map_or("The expression".to_owned(), |column| {
            format!("Column '{}'", column.name)
        });
        Err(self.invalid(value.at, format!("{name} {fault}")))
    }
}

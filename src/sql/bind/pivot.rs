//! PIVOT, which is a filtered aggregate for each new column, and UNPIVOT, which
//! repeats each row for each old one.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{
    Case, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, lit,
};
use itertools::Itertools;

use super::group::is_aggregate;
use super::join::join_node;
use super::scope::{Clause, Definitions, Env, Relation, Scope};
use super::select::Located;
use super::{Binder, plans};
use crate::error::Result;
use crate::names;
use crate::sql::ast::{Pivot, Table, Unpivot};

impl<'a> Binder<'a> {
    pub(super) fn pivot(
        &mut self,
        input: &'a Table,
        pivot: &'a Pivot,
        at: usize,
    ) -> Result<Relation> {
        let definitions = Definitions::default();
        let (plan, scope) = self.table(&definitions, input)?.into_scope();
        let env = Env::new(&scope, &definitions, Clause::Having);
        let axes = self.exprs(env, &pivot.axes)?;
        let aggregates: Vec<_> = pivot
            .aggregates
            .iter()
            .map(|aggregate| self.expr(env, &aggregate.value))
            .try_collect()?;
        if let Some(position) = aggregates
            .iter()
            .position(|value| !value.exists(|part| Ok(is_aggregate(part))).unwrap_or(false))
        {
            return Err(self.invalid(
                pivot.aggregates[position].value.at,
                "PIVOT needs an aggregate here",
            ));
        }
        let (mut labels, keys) = other_columns(&scope, axes.iter().chain(&aggregates))?;
        let mut values: Vec<_> = keys
            .iter()
            .map(|key| Located {
                expr: key.clone(),
                at,
            })
            .collect();
        self.source
            .text
            .check_length(pivot.points.len() * aggregates.len(), at)?;
        for (point, label) in &pivot.points {
            let point = self.exprs(env.within(Clause::Plain("PIVOT")), point)?;
            let test = self.compare_rows(env, axes.clone(), Operator::Eq, point, at)?;
            for (aggregate, written) in aggregates.iter().zip(&pivot.aggregates) {
                labels.push([label].into_iter().chain(&written.alias).join("_"));
                values.push(Located {
                    expr: restrict(self.copy(aggregate, at)?, &test)?,
                    at: written.value.at,
                });
            }
        }
        let plan = self.aggregate(
            plan,
            &scope,
            vec![keys],
            &mut values.iter_mut().collect_vec(),
        )?;
        self.labelled_table(plan, labels, values.into_iter().map(|value| value.expr))
    }

    pub(super) fn unpivot(
        &mut self,
        input: &'a Table,
        unpivot: &'a Unpivot,
        at: usize,
    ) -> Result<Relation> {
        let definitions = Definitions::default();
        let (plan, scope) = self.table(&definitions, input)?.into_scope();
        let env = Env::new(&scope, &definitions, Clause::Plain("UNPIVOT"));
        // For each new column, its value at each point.
        let mut choices = vec![Vec::new(); unpivot.axes.len() + unpivot.measures.len()];
        for (columns, coordinates) in &unpivot.points {
            self.check_width(
                "Each entry of UNPIVOT",
                columns.len(),
                unpivot.measures.len(),
                columns[0].at,
            )?;
            self.check_width(
                "Each label of UNPIVOT",
                coordinates.len(),
                unpivot.axes.len(),
                columns[0].at,
            )?;
            let mut cells = self.exprs(env, coordinates)?;
            for name in columns {
                cells.push(scope.columns[self.own_column(&scope, name)?].value.clone());
            }
            choices
                .iter_mut()
                .zip(cells)
                .for_each(|(choice, cell)| choice.push(cell));
        }
        let (mut labels, mut values) = other_columns(&scope, choices.iter().flatten())?;
        let numbers = || (0..unpivot.points.len() as i64).map(lit);
        let points =
            LogicalPlanBuilder::values(numbers().map(|number| vec![number]).collect())?.build()?;
        let points = self.derived(points, "points")?;
        for mut choice in choices {
            self.unify(env, &mut choice, "UNPIVOT", at)?;
            let branches = numbers()
                .map(Box::new)
                .zip(choice.into_iter().map(Box::new))
                .collect();
            values.push(Expr::Case(Case::new(
                Some(Box::new(points.columns[0].value.clone())),
                branches,
                None,
            )));
        }
        labels.extend(
            unpivot
                .axes
                .iter()
                .chain(&unpivot.measures)
                .map(|name| name.text.clone()),
        );
        let measures = values
            .iter()
            .tail(unpivot.measures.len())
            .map(|measure| measure.clone().is_not_null());
        let has_value = (!unpivot.include_nulls).then(|| plans::chain(Operator::Or, measures));
        let plan = LogicalPlan::Join(join_node(plan, JoinType::Inner, points.plan)?);
        self.labelled_table(plans::filter(plan, has_value)?, labels, values)
    }

    fn labelled_table(
        &mut self,
        input: LogicalPlan,
        labels: Vec<String>,
        values: impl IntoIterator<Item = Expr>,
    ) -> Result<Relation> {
        let exprs = values
            .into_iter()
            .zip(names::make_unique(labels))
            .map(|(value, label)| value.alias(label));
        self.derived(plans::project(input, exprs.collect())?, "pivot")
    }
}

/// The names and values of the columns that `used` does not read.
fn other_columns<'e>(
    scope: &Arc<Scope>,
    used: impl IntoIterator<Item = &'e Expr>,
) -> Result<(Vec<String>, Vec<Expr>)> {
    let used: HashSet<_> = plans::find(used, |part| matches!(part, Expr::Column(_)))?
        .into_iter()
        .collect();
    let others = scope
        .columns
        .iter()
        .filter(|column| !column.merged && !used.contains(&column.value));
    Ok(others
        .map(|column| (column.name.clone(), column.value.clone()))
        .unzip())
}

/// Makes each aggregate in `value` see only the rows that pass `test`.
fn restrict(value: Expr, test: &Expr) -> Result<Expr> {
    let restricted = value.transform_up(|mut part| {
        if let Expr::AggregateFunction(call) = &mut part {
            let tests = call
                .params
                .filter
                .take()
                .map(|own| *own)
                .into_iter()
                .chain([test.clone()]);
            call.params.filter = Some(Box::new(plans::chain(Operator::And, tests)));
        }
        Ok(Transformed::yes(part))
    });
    Ok(restricted?.data)
}

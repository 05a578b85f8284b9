//! Whole queries: set operations, VALUES and LIMIT.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, NullEquality};
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, Join, JoinConstraint, JoinType, Limit, LogicalPlan, Union,
    Values, lit,
};
use itertools::Itertools;

use super::coerce::{convert, expect_type, whole_number};
use super::scope::{Clause, Definitions, Env, Scope};
use super::{Binder, plans};
use crate::engine::subquery_of;
use crate::error::Result;
use crate::names;
use crate::sql::ast::{self, Body, Name, Query, SetOperator, SetStep};
use crate::sql::limits::RELATION_PARTS;

impl<'a> Binder<'a> {
    /// The plan's field names are the query's labels, and distinct ignoring case.
    pub(super) fn query(&mut self, query: &'a Query) -> Result<LogicalPlan> {
        let at = query.span.start;
        self.nested(at, |binder| {
            binder
                .with_levels
                .extend(query.with.iter().map(|&index| (index, binder.outer.len())));
            let plan = match &query.body {
                Body::Select(select) => binder.select(select, &query.order_by, at)?,
                other => {
                    let plan = binder.body(other, at)?;
                    binder.sorted(plan, &query.order_by, at)?
                }
            };
            Ok(
                match (
                    binder.row_count(query.offset.as_deref())?,
                    binder.row_count(query.limit.as_deref())?,
                ) {
                    (None, None) => plan,
                    (skip, fetch) => LogicalPlan::Limit(Limit {
                        skip,
                        fetch,
                        input: Arc::new(plan),
                    }),
                },
            )
        })
    }

    fn body(&mut self, body: &'a Body, at: usize) -> Result<LogicalPlan> {
        self.spend(RELATION_PARTS, at)?;
        self.nested(at, |binder| match body {
            Body::Select(select) => binder.select(select, &[], at),
            Body::Values(rows) => binder.values(rows, &[], at),
            Body::Nested(query) => binder.query(query),
            Body::Set(first, steps) => binder.set_operations(first, steps, at),
        })
    }

    fn row_count(&mut self, written: Option<&'a ast::Expr>) -> Result<Option<Box<Expr>>> {
        let Some(written) = written else {
            return Ok(None);
        };
        match whole_number(&self.constant(written)) {
            Some(rows @ 0..) => Ok(Some(Box::new(lit(rows)))),
            _ => Err(self.invalid(
                written.at,
                "A number of rows must be a whole number, 0 or more",
            )),
        }
    }

    /// `wanted` types any `?` in the columns that it covers.
    pub(super) fn values(
        &mut self,
        written: &'a [Vec<ast::Expr>],
        wanted: &[DataType],
        at: usize,
    ) -> Result<LogicalPlan> {
        let (scope, definitions) = (Scope::empty(), Definitions::default());
        let env = Env::new(&scope, &definitions, Clause::Plain("VALUES"));
        let (width, mut rows) = (written[0].len().max(1), Vec::new());
        for row in written {
            self.check_width(
                "Each row of VALUES",
                row.len(),
                width,
                row.first().map_or(at, |cell| cell.at),
            )?;
            let mut cells = self.exprs(env, row)?;
            cells
                .iter_mut()
                .zip(wanted)
                .for_each(|(cell, data_type)| expect_type(cell, data_type));
            rows.push(cells);
        }
        let mut fields = Vec::new();
        for column in 0..width {
            let data_type = self.unify(
                env,
                rows.iter_mut().map(|row| &mut row[column]),
                "A column of VALUES",
                at,
            )?;
            let nullable = rows
                .iter()
                .any(|row| row[column].nullable(scope.schema()).unwrap_or(true));
            fields.push(Field::new(plans::unnamed(column), data_type, nullable));
        }
        // The engine evaluates VALUES before it runs anything.
        let needs_running = |part: &Expr| {
            subquery_of(part).is_some() || matches!(part, Expr::OuterReferenceColumn(..))
        };
        if plans::find(rows.iter().flatten(), needs_running)?.is_empty() {
            let schema = Arc::new(DFSchema::from_unqualified_fields(
                fields.into(),
                HashMap::new(),
            )?);
            return Ok(LogicalPlan::Values(Values {
                schema,
                values: rows,
            }));
        }
        let selects = rows.into_iter().map(|row| {
            let cells = row
                .into_iter()
                .zip(&fields)
                .map(|(cell, field)| cell.alias(field.name()));
            plans::project(plans::one_row(), cells.collect())
        });
        union(selects.try_collect()?)
    }

    /// A run of UNIONs becomes one node, however long it is.
    fn set_operations(
        &mut self,
        first: &'a Body,
        steps: &'a [SetStep],
        at: usize,
    ) -> Result<LogicalPlan> {
        let mut plan = self.body(first, at)?;
        let same_run = |one: &SetStep, next: &SetStep| {
            [one.operator, next.operator] == [SetOperator::Union; 2] && one.all == next.all
        };
        for run in steps.chunk_by(same_run) {
            self.deepen(run[0].at)?;
            let mut operands = vec![plan];
            for step in run {
                let operand = self.body(&step.operand, step.at)?;
                let widths = [&operand, &operands[0]].map(|plan| plan.schema().fields().len());
                self.check_width(
                    "Each query of a set operation",
                    widths[0],
                    widths[1],
                    step.at,
                )?;
                operands.push(operand);
            }
            plan = self.combine(operands, &run[0])?;
        }
        Ok(plan)
    }

    fn combine(&mut self, operands: Vec<LogicalPlan>, step: &SetStep) -> Result<LogicalPlan> {
        let distinct = |plan| {
            if step.all {
                plan
            } else {
                LogicalPlan::Distinct(Distinct::All(Arc::new(plan)))
            }
        };
        let operands = self.align(operands, step.at)?;
        let kind = match step.operator {
            SetOperator::Union => return union(operands).map(distinct),
            SetOperator::Intersect => JoinType::LeftSemi,
            SetOperator::Except => JoinType::LeftAnti,
        };
        let sides: Vec<_> = operands
            .into_iter()
            .map(|side| self.derived(side, "set").map(|side| side.plan))
            .try_collect()?;
        let on = plans::columns(&sides[0])
            .zip(plans::columns(&sides[1]))
            .collect();
        let (left, right) = (
            Arc::new(distinct(sides[0].clone())),
            Arc::new(sides[1].clone()),
        );
        let join = Join::try_new(
            left,
            right,
            on,
            None,
            kind,
            JoinConstraint::On,
            NullEquality::NullEqualsNull,
            false,
        )?;
        Ok(LogicalPlan::Join(join))
    }

    /// Gives all operands the first one's labels, and each column one type.
    fn align(&self, operands: Vec<LogicalPlan>, at: usize) -> Result<Vec<LogicalPlan>> {
        let labels: Vec<_> = plans::labels(&operands[0]).map(str::to_owned).collect();
        let types = (0..labels.len()).map(|column| {
            let types = operands
                .iter()
                .map(|operand| operand.schema().field(column).data_type().clone());
            self.common_type(
                types,
                &format!("Column {} of the set operation", column + 1),
                at,
            )
        });
        let types: Vec<_> = types.try_collect()?;
        let aligned = operands.into_iter().map(|operand| {
            let columns = itertools::izip!(
                plans::columns(&operand),
                operand.schema().fields(),
                &types,
                &labels
            );
            let exprs = columns
                .map(|(column, field, common, label)| {
                    convert(column, field.data_type(), common).alias(label)
                })
                .collect();
            plans::project(operand, exprs)
        });
        aligned.collect()
    }

    /// Renames every column, unless `labels` is empty.
    pub(super) fn relabel(&self, plan: LogicalPlan, labels: &[Name]) -> Result<LogicalPlan> {
        if labels.is_empty() {
            return Ok(plan);
        }
        self.check_labels(labels, plan.schema().fields().len())?;
        let exprs = plans::columns(&plan)
            .zip(labels)
            .map(|(column, label)| column.alias(&label.text))
            .collect();
        plans::project(plan, exprs)
    }

    pub(super) fn check_labels(&self, labels: &[Name], width: usize) -> Result<()> {
        if let Some(repeated) = labels
            .iter()
            .duplicates_by(|label| names::fold(&label.text))
            .next()
        {
            return Err(self.invalid(
                repeated.at,
                format!("Column '{}' is named twice", repeated.text),
            ));
        }
        self.check_width("The list of names", labels.len(), width, labels[0].at)
    }
}

fn union(mut inputs: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if inputs.len() == 1 {
        return Ok(inputs.swap_remove(0));
    }
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(
        inputs.into_iter().map(Arc::new).collect(),
    )?))
}

//! Joins subqueries to the rows that they are evaluated for.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Spans};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{count, first_value, max, min};
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr, lit, not,
};
use datafusion::scalar::ScalarValue;

use super::lift::{Lifted, Lifter, is_correlated};
use super::single_row::single_row;
use super::unsupported;
use crate::engine::rewrite::{self, Names, aggregate, project, replace_columns};

/// The input of a node that has subqueries, growing a join for each.
pub(super) struct Host<'a> {
    pub(super) plan: LogicalPlan,
    /// The input before any of those joins.
    base: LogicalPlan,
    names: &'a Names,
}

/// A subquery's rows for one row of the host are those that meet `conditions`.
/// No column of `plan` shares a name with one of the host's.
#[derive(Clone)]
struct Rows {
    plan: LogicalPlan,
    conditions: Vec<Expr>,
}

impl Rows {
    fn and(&self, condition: Expr) -> Self {
        let mut rows = self.clone();
        rows.conditions.push(condition);
        rows
    }

    fn is_used_by(&self, expr: &Expr) -> bool {
        expr.column_refs()
            .into_iter()
            .any(|column| self.plan.schema().has_column(column))
    }
}

/// `value operator ANY (subquery)`, which IN, ALL and their negations reduce to.
struct Any {
    value: Expr,
    operator: Operator,
    subquery: Arc<LogicalPlan>,
}

/// A condition on a subquery's rows, without its NOT.
enum Test {
    Exists(Arc<LogicalPlan>),
    Any(Box<Any>),
}

impl Test {
    /// The test, and whether it is negated.
    fn of(expr: &Expr) -> Option<(Self, bool)> {
        let any = |value: &Expr, operator, subquery: &Subquery| {
            Self::Any(Box::new(Any {
                value: value.clone(),
                operator,
                subquery: Arc::clone(&subquery.subquery),
            }))
        };
        Some(match expr {
            Expr::Not(inner) => Self::of(inner).map(|(test, negated)| (test, !negated))?,
            Expr::Exists(test) => (
                Self::Exists(Arc::clone(&test.subquery.subquery)),
                test.negated,
            ),
            Expr::InSubquery(test) => (any(&test.expr, Operator::Eq, &test.subquery), test.negated),
            Expr::SetComparison(test) => match test.quantifier {
                SetQuantifier::Any => (any(&test.expr, test.op, &test.subquery), false),
                SetQuantifier::All => (any(&test.expr, test.op.negate()?, &test.subquery), true),
            },
            _ => return None,
        })
    }
}

impl<'a> Host<'a> {
    pub(super) fn new(plan: LogicalPlan, names: &'a Names) -> Self {
        Self {
            base: plan.clone(),
            plan,
            names,
        }
    }

    /// Keeps the rows for which `condition` is true.
    pub(super) fn require(&mut self, condition: Expr) -> Result<()> {
        match Test::of(&condition) {
            Some((Test::Exists(subquery), negated)) => {
                let (rows, _) = self.rows(&subquery, Vec::new())?;
                self.require_rows(rows, negated)
            }
            Some((Test::Any(mut any), negated)) if any.operator == Operator::Eq => {
                any.value = self.replace_all(any.value)?.data;
                let (rows, item) = self.items(&any.subquery)?;
                self.require_rows(rows.and(any.value.clone().eq(item.clone())), negated)?;
                if negated {
                    let unknown = self.is_unknown(any.value, &rows, item)?;
                    self.filter(not(unknown))?;
                }
                Ok(())
            }
            _ => {
                let condition = self.replace_all(condition)?.data;
                self.filter(condition)
            }
        }
    }

    /// Replaces every subquery in `expr` with an expression on the joined columns.
    pub(super) fn replace_all(&mut self, expr: Expr) -> Result<Transformed<Expr>> {
        expr.transform_up(|part| self.replace(part))
    }

    fn replace(&mut self, expr: Expr) -> Result<Transformed<Expr>> {
        if let Expr::ScalarSubquery(subquery) = &expr {
            return self.scalar(&subquery.subquery).map(Transformed::yes);
        }
        let Some((test, negated)) = Test::of(&expr) else {
            return Ok(Transformed::no(expr));
        };
        let holds = match test {
            Test::Exists(subquery) => {
                let (rows, _) = self.rows(&subquery, Vec::new())?;
                self.exists(rows)?
            }
            Test::Any(any) => {
                let (rows, item) = self.items(&any.subquery)?;
                let matches = self.matches(&any, &rows, item.clone())?;
                let unknown = self.is_unknown(any.value, &rows, item)?;
                matches.or(unknown.and(lit(ScalarValue::Boolean(None))))
            }
        };
        Ok(Transformed::yes(if negated { not(holds) } else { holds }))
    }

    fn filter(&mut self, condition: Expr) -> Result<()> {
        self.plan = rewrite::filter(std::mem::take(&mut self.plan), [condition])?;
        Ok(())
    }

    fn join(&mut self, join_type: JoinType, rows: Rows) -> Result<()> {
        self.plan = rewrite::join(
            std::mem::take(&mut self.plan),
            join_type,
            rows.plan,
            rows.conditions,
        )?;
        Ok(())
    }

    fn lifter(&self, subquery: &LogicalPlan) -> Lifter<'_> {
        Lifter::new(subquery, &self.base, self.names)
    }

    /// The subquery's rows, and `values` as columns of them.
    fn rows(&self, subquery: &LogicalPlan, values: Vec<Expr>) -> Result<(Rows, Vec<Expr>)> {
        let lifter = self.lifter(subquery);
        self.seal(&lifter, lifter.lift(subquery)?, values)
    }

    fn items(&self, subquery: &LogicalPlan) -> Result<(Rows, Expr)> {
        let (rows, mut items) = self.rows(subquery, vec![only_column(subquery)?])?;
        Ok((rows, items.swap_remove(0)))
    }

    fn seal(
        &self,
        lifter: &Lifter,
        lifted: Lifted,
        values: Vec<Expr>,
    ) -> Result<(Rows, Vec<Expr>)> {
        let mut exprs = lifted.carried();
        let values = values
            .into_iter()
            .map(|value| self.names.define("value", value, &mut exprs));
        let values = values.collect();
        let conditions = lifted
            .conditions
            .into_iter()
            .map(|condition| lifter.as_seen_by_host(condition));
        let rows = Rows {
            conditions: conditions.collect::<Result<_>>()?,
            plan: project(lifted.plan, exprs)?,
        };
        Ok((rows, values))
    }

    /// Applies the conditions that use only `rows`, and takes out those that do
    /// not use them at all.
    fn separate(&self, mut rows: Rows) -> Result<(Rows, Option<Expr>)> {
        let conditions = std::mem::take(&mut rows.conditions).into_iter();
        let (used, unused): (Vec<_>, Vec<_>) =
            conditions.partition(|condition| rows.is_used_by(condition));
        let (local, conditions): (Vec<_>, Vec<_>) = used.into_iter().partition(|condition| {
            condition
                .column_refs()
                .into_iter()
                .all(|column| rows.plan.schema().has_column(column))
        });
        let plan = rewrite::filter(rows.plan, local)?;
        Ok((Rows { plan, conditions }, conjunction(unused)))
    }

    fn require_rows(&mut self, rows: Rows, negated: bool) -> Result<()> {
        if self.separate(rows.clone())?.0.conditions.is_empty() {
            let exists = self.exists(rows)?;
            return self.filter(if negated { not(exists) } else { exists });
        }
        self.join(
            if negated {
                JoinType::LeftAnti
            } else {
                JoinType::LeftSemi
            },
            rows,
        )
    }

    fn exists(&mut self, rows: Rows) -> Result<Expr> {
        let (rows, of_host) = self.separate(rows)?;
        let exists = if rows.conditions.is_empty() {
            let first = LogicalPlanBuilder::from(rows.plan)
                .limit(0, Some(1))?
                .build()?;
            self.summary(first, count(lit(1)))?.gt(lit(0_i64))
        } else {
            // The engine names the mark after the one table on the right.
            let table = self.names.fresh("subquery");
            let conditions = rows.conditions.iter().map(|condition| {
                replace_columns(condition.clone(), |column| {
                    let qualified = || Column::new(Some(table.as_str()), &column.name).into();
                    rows.plan.schema().has_column(column).then(qualified)
                })
            });
            let conditions = conditions.collect::<Result<_>>()?;
            let plan = LogicalPlanBuilder::from(rows.plan)
                .alias(table.as_str())?
                .build()?;
            self.join(JoinType::LeftMark, Rows { plan, conditions })?;
            Column::new(Some(table), "mark").into()
        };
        Ok(match of_host {
            Some(condition) => condition.is_true().and(exists),
            None => exists,
        })
    }

    /// An aggregate of rows that are the same for every row of the host.
    fn summary(&mut self, rows: LogicalPlan, function: Expr) -> Result<Expr> {
        let mut exprs = Vec::new();
        let value = self.names.define("summary", function, &mut exprs);
        let plan = aggregate(rows, Vec::new(), exprs)?;
        if !is_correlated(&plan) {
            return Ok(standalone(plan));
        }
        // It uses a query further out, whose turn comes later.
        let conditions = Vec::new();
        self.join(JoinType::Inner, Rows { plan, conditions })?;
        Ok(value)
    }

    /// Whether the comparison is true of some item.
    fn matches(&mut self, any: &Any, rows: &Rows, item: Expr) -> Result<Expr> {
        let compare = |item| binary_expr(any.value.clone(), any.operator, item);
        // An inequality would take a nested loop, and the extremes settle it.
        let extremes = match any.operator {
            _ if !rows.conditions.is_empty() => Vec::new(),
            Operator::Lt | Operator::LtEq => vec![max(item.clone())],
            Operator::Gt | Operator::GtEq => vec![min(item.clone())],
            Operator::NotEq => vec![min(item.clone()), max(item.clone())],
            _ => Vec::new(),
        };
        let tests = extremes
            .into_iter()
            .map(|extreme| Ok(compare(self.summary(rows.plan.clone(), extreme)?).is_true()));
        match disjunction(tests.collect::<Result<Vec<_>>>()?) {
            Some(test) => Ok(test),
            None => self.exists(rows.and(compare(item))),
        }
    }

    /// Whether comparing `value` with some item involves a null.
    fn is_unknown(&mut self, value: Expr, rows: &Rows, item: Expr) -> Result<Expr> {
        let has_null = self.exists(rows.and(item.is_null()))?;
        Ok(has_null.or(self.exists(rows.and(value.is_null()))?))
    }

    fn scalar(&mut self, subquery: &LogicalPlan) -> Result<Expr> {
        let column = only_column(subquery)?;
        if !is_correlated(subquery) {
            return Ok(single_row(standalone(subquery.clone()), lit(1_i64)));
        }
        let lifter = self.lifter(subquery);
        let (lifted, value) = match lifter.lift_total(subquery, column.clone())? {
            Some(total) => total,
            None => {
                let lifted = lifter.keyed(lifter.lift(subquery)?)?;
                let mut exprs = Vec::new();
                let first = self
                    .names
                    .define("first", first_value(column, Vec::new()), &mut exprs);
                let rows = self.names.define("rows", count(lit(1)), &mut exprs);
                (lifted.group(Vec::new(), exprs)?, single_row(first, rows))
            }
        };
        let used: Vec<Column> = lifted.plan.schema().columns();
        let (rows, renamed) = self.seal(
            &lifter,
            lifted,
            used.iter().cloned().map(Expr::Column).collect(),
        )?;
        let value = replace_columns(value, |column| {
            Some(renamed[used.iter().position(|own| own == column)?].clone())
        })?;
        let value = lifter.as_seen_by_host(value)?;
        self.join(JoinType::Left, rows)?;
        Ok(value)
    }
}

fn only_column(subquery: &LogicalPlan) -> Result<Expr> {
    match subquery.schema().columns().as_slice() {
        [column] => Ok(column.clone().into()),
        _ => unsupported("Comparing with a subquery of several columns"),
    }
}

/// A subquery that the engine runs once, before the query.
fn standalone(plan: LogicalPlan) -> Expr {
    Expr::ScalarSubquery(Subquery {
        subquery: Arc::new(plan),
        outer_ref_columns: Vec::new(),
        spans: Spans::new(),
    })
}

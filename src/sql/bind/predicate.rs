//! Expressions that are true, false or unknown.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, binary_expr, lit, when};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::coerce::{convert, expect_type};
use super::name::from_outside;
use super::scope::Env;
use super::{Binder, plans};
use crate::error::Result;
use crate::functions::operators::{comparison_type, sql_name};
use crate::sql::ast::{self, ExprKind, Like, Query, Set};

impl<'a> Binder<'a> {
    pub(super) fn condition(&mut self, env: Env<'_, 'a>, test: &'a ast::Expr) -> Result<Expr> {
        let value = self.expr(env, test)?;
        if matches!(test.kind, ExprKind::Chain(..) | ExprKind::Not(_)) {
            return Ok(value);
        }
        match self.type_of(env, &value, test.at)? {
            own @ (DataType::Boolean | DataType::Null) => {
                Ok(convert(value, &own, &DataType::Boolean))
            }
            other => Err(self.invalid(
                test.at,
                format!(
                    "Expected a condition, but this is of type {}",
                    sql_name(&other)
                ),
            )),
        }
    }

    pub(super) fn optional_condition(
        &mut self,
        env: Env<'_, 'a>,
        test: &'a Option<ast::Expr>,
    ) -> Result<Option<Expr>> {
        test.as_ref()
            .map(|test| self.condition(env, test))
            .transpose()
    }

    pub(super) fn not(&mut self, env: Env<'_, 'a>, test: &'a ast::Expr) -> Result<Expr> {
        self.condition(env, test).map(negation)
    }

    pub(super) fn chain(
        &mut self,
        env: Env<'_, 'a>,
        operator: Operator,
        terms: &'a [ast::Expr],
    ) -> Result<Expr> {
        let terms: Vec<_> = terms
            .iter()
            .map(|term| self.condition(env, term))
            .try_collect()?;
        Ok(plans::chain(operator, gather_lists(operator, terms)))
    }

    pub(super) fn is_test(
        &mut self,
        env: Env<'_, 'a>,
        operand: &'a ast::Expr,
        truth: Option<bool>,
    ) -> Result<Expr> {
        match truth {
            Some(true) => Ok(self.condition(env, operand)?.is_true()),
            Some(false) => Ok(self.condition(env, operand)?.is_false()),
            None => Ok(self.expr(env, operand)?.is_null()),
        }
    }

    pub(super) fn comparison(
        &mut self,
        env: Env<'_, 'a>,
        left: &'a ast::Expr,
        operator: Operator,
        right: &'a ast::Expr,
    ) -> Result<Expr> {
        let (lefts, rights) = (self.members(env, left)?, self.members(env, right)?);
        self.compare_rows(env, lefts, operator, rights, left.at)
    }

    /// The values of `(a, b)`, or else the one value.
    fn members(&mut self, env: Env<'_, 'a>, row: &'a ast::Expr) -> Result<Vec<Expr>> {
        match &row.kind {
            ExprKind::Row(values) => self.exprs(env, values),
            _ => Ok(vec![self.expr(env, row)?]),
        }
    }

    pub(super) fn compare_rows(
        &mut self,
        env: Env,
        lefts: Vec<Expr>,
        operator: Operator,
        rights: Vec<Expr>,
        at: usize,
    ) -> Result<Expr> {
        self.check_width(
            "The right side of the comparison",
            rights.len(),
            lefts.len(),
            at,
        )?;
        let mut pairs = lefts.into_iter().zip(rights);
        let (joint, strict) = match operator {
            Operator::Lt | Operator::LtEq => (Operator::Or, Some(Operator::Lt)),
            Operator::Gt | Operator::GtEq => (Operator::Or, Some(Operator::Gt)),
            Operator::NotEq | Operator::IsDistinctFrom => (Operator::Or, None),
            _ => (Operator::And, None),
        };
        let (Some(strict), Some((left, right))) = (strict, strict.and_then(|_| pairs.next_back()))
        else {
            let tests: Vec<_> = pairs
                .map(|(left, right)| self.compare(env, left, operator, right, at))
                .try_collect()?;
            return Ok(plans::chain(joint, tests));
        };
        // Rows are ordered by the first pair that differs.
        let mut later = self.compare(env, left, operator, right, at)?;
        for (left, right) in pairs.rev() {
            self.deepen(at)?;
            let (same_left, same_right) = (self.copy(&left, at)?, self.copy(&right, at)?);
            let ties = self.compare(env, same_left, Operator::Eq, same_right, at)?;
            later = self
                .compare(env, left, strict, right, at)?
                .or(ties.and(later));
        }
        Ok(later)
    }

    pub(super) fn compare(
        &self,
        env: Env,
        mut left: Expr,
        operator: Operator,
        mut right: Expr,
        at: usize,
    ) -> Result<Expr> {
        let (left_type, right_type) = (
            self.type_of(env, &left, at)?,
            self.type_of(env, &right, at)?,
        );
        self.check_comparable(&left_type, &right_type, at)?;
        expect_type(&mut left, &right_type);
        expect_type(&mut right, &left_type);
        // The engine converts all other pairs later, but cannot even type this one.
        if let Some(target @ DataType::Boolean) = comparison_type(&left_type, &right_type) {
            (left, right) = (
                convert(left, &left_type, &target),
                convert(right, &right_type, &target),
            );
        }
        Ok(binary_expr(left, operator, right))
    }

    pub(super) fn between(
        &mut self,
        env: Env<'_, 'a>,
        operand: &'a ast::Expr,
        bounds: &'a [ast::Expr; 2],
        symmetric: bool,
    ) -> Result<Expr> {
        let (at, mut value, mut bounds) = (
            operand.at,
            self.expr(env, operand)?,
            self.exprs(env, bounds)?,
        );
        self.compare_with(env, &mut value, &mut bounds, at)?;
        let mut within = |low: &Expr, high: &Expr| {
            let tests = [(Operator::GtEq, low), (Operator::LtEq, high)].map(|(operator, bound)| {
                let (value, bound) = (self.copy(&value, at)?, self.copy(bound, at)?);
                self.compare(env, value, operator, bound, at)
            });
            tests
                .into_iter()
                .process_results(|tests| plans::chain(Operator::And, tests))
        };
        let in_order = within(&bounds[0], &bounds[1])?;
        Ok(if symmetric {
            in_order.or(within(&bounds[1], &bounds[0])?)
        } else {
            in_order
        })
    }

    pub(super) fn like(&mut self, env: Env<'_, 'a>, like: &'a Like) -> Result<Expr> {
        let mut tests = Vec::new();
        for pattern in &like.patterns {
            let operands = [&like.value, pattern].into_iter().chain(&like.escape);
            let mut arguments: Vec<_> = operands
                .map(|operand| self.expr(env, operand))
                .try_collect()?;
            arguments
                .iter_mut()
                .for_each(|argument| expect_type(argument, &DataType::Utf8));
            let test = self.function(env, like.function, arguments, like.value.at)?;
            tests.push(if like.negated { negation(test) } else { test });
        }
        Ok(plans::chain(joint_of(like.quantifier), tests))
    }

    pub(super) fn quantified(
        &mut self,
        env: Env<'_, 'a>,
        operand: &'a ast::Expr,
        operator: Operator,
        quantifier: SetQuantifier,
        set: &'a Set,
    ) -> Result<Expr> {
        let at = operand.at;
        if (operator, quantifier) == (Operator::NotEq, SetQuantifier::All) {
            return self
                .quantified(env, operand, Operator::Eq, SetQuantifier::Any, set)
                .map(negation);
        }
        let is_in = (operator, quantifier) == (Operator::Eq, SetQuantifier::Any);
        match (set, &operand.kind) {
            (Set::Query(query), ExprKind::Row(values)) if is_in => {
                self.row_in_query(env, values, query, at)
            }
            (Set::Query(query), _) => {
                let (mut value, rows) = (
                    self.expr(env, operand)?,
                    self.subquery_of_width(env, query, 1)?,
                );
                let theirs = rows.subquery.schema().field(0).data_type();
                self.check_comparable(&self.type_of(env, &value, at)?, theirs, at)?;
                expect_type(&mut value, theirs);
                Ok(match is_in {
                    true => Expr::InSubquery(InSubquery::new(Box::new(value), rows, false)),
                    false => Expr::SetComparison(SetComparison::new(
                        Box::new(value),
                        rows,
                        operator,
                        quantifier,
                    )),
                })
            }
            (Set::List(list), kind) if is_in && !matches!(kind, ExprKind::Row(_)) => {
                let (mut value, mut list) = (self.expr(env, operand)?, self.exprs(env, list)?);
                self.compare_with(env, &mut value, &mut list, at)?;
                Ok(value.in_list(list, false))
            }
            (Set::List(list), _) => {
                let tests = list
                    .iter()
                    .map(|other| self.comparison(env, operand, operator, other));
                tests.process_results(|tests| plans::chain(joint_of(quantifier), tests))
            }
        }
    }

    /// The engine's IN takes one column, so this asks whether a row matches,
    /// and failing that whether one might.
    fn row_in_query(
        &mut self,
        env: Env<'_, 'a>,
        values: &'a [ast::Expr],
        query: &'a Query,
        at: usize,
    ) -> Result<Expr> {
        let values = self
            .exprs(env, values)?
            .into_iter()
            .map(|value| from_outside(value, env.scope.schema()));
        let values: Vec<_> = values.try_collect()?;
        let mut any_row = |test: fn(Expr) -> Expr| -> Result<Expr> {
            self.outer.push(Arc::clone(env.scope));
            let rows = self.query(query)?;
            self.outer.pop();
            let (rows, scope): (LogicalPlan, _) = self.derived(rows, "rows")?.into_scope();
            let columns: Vec<_> = plans::columns(&rows).collect();
            self.check_width(
                "The subquery",
                columns.len(),
                values.len(),
                query.span.start,
            )?;
            let equal = self.compare_rows(
                Env {
                    scope: &scope,
                    ..env
                },
                values.clone(),
                Operator::Eq,
                columns,
                at,
            )?;
            Ok(plans::exists(plans::subquery(plans::filter(
                rows,
                Some(test(equal)),
            )?)))
        };
        let (matches, might) = (any_row(|equal| equal)?, any_row(Expr::is_null)?);
        Ok(when(matches, lit(true))
            .when(might, lit(ScalarValue::Boolean(None)))
            .otherwise(lit(false))?)
    }
}

/// Turns a long run of `x = 1 OR x = 2` into IN, and of `x <> 1 AND x <> 2` into
/// NOT IN. The optimizer would compare each term with every other.
fn gather_lists(joint: Operator, terms: Vec<Expr>) -> Vec<Expr> {
    const SHORTEST: usize = 8;
    let negated = joint == Operator::And;
    let member = |term: &'_ Expr| match term {
        Expr::BinaryExpr(test)
            if test.op
                == if negated {
                    Operator::NotEq
                } else {
                    Operator::Eq
                } =>
        {
            let data_type = test.right.as_literal()?.data_type();
            (!test.left.is_volatile())
                .then(|| ((test.left.clone(), data_type), *test.right.clone()))
        }
        _ => None,
    };
    if terms.len() < SHORTEST {
        return terms;
    }
    let mut gathered = Vec::new();
    for (key, run) in &terms
        .into_iter()
        .chunk_by(|term| member(term).map(|(key, _)| key))
    {
        let run: Vec<_> = run.collect();
        match key {
            Some((value, _)) if run.len() >= SHORTEST => {
                gathered.push(
                    value.in_list(
                        run.iter()
                            .filter_map(member)
                            .map(|(_, item)| item)
                            .collect(),
                        negated,
                    ),
                );
            }
            _ => gathered.extend(run),
        }
    }
    gathered
}

fn joint_of(quantifier: SetQuantifier) -> Operator {
    match quantifier {
        SetQuantifier::Any => Operator::Or,
        SetQuantifier::All => Operator::And,
    }
}

/// Uses the engine's negated forms, which it turns into anti joins.
fn negation(mut test: Expr) -> Expr {
    match &mut test {
        Expr::Exists(exists) => exists.negated ^= true,
        Expr::InSubquery(member) => member.negated ^= true,
        Expr::InList(member) => member.negated ^= true,
        _ => return !test,
    }
    test
}

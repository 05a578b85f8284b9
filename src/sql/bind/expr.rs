//! Expressions that give a value.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::binary::BinaryTypeCoercer;
use datafusion::logical_expr::planner::{PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Case, Expr, Operator, Subquery, binary_expr, cast, lit};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::coerce::{cast_with, expect_type};
use super::scope::Env;
use super::{Binder, interval, plans};
use crate::error::Result;
use crate::functions::operators::{merge_run, sql_name};
use crate::sql::ast::{self, ExprKind, Query, Type};
use crate::sql::limits::RELATION_PARTS;

impl<'a> Binder<'a> {
    pub(super) fn expr(&mut self, env: Env<'_, 'a>, expr: &'a ast::Expr) -> Result<Expr> {
        let at = expr.at;
        self.nested(at, |binder| match &expr.kind {
            ExprKind::Literal(value) => Ok(lit(value.clone())),
            ExprKind::Interval(value, unit) => Ok(interval::literal(value, unit)),
            ExprKind::Parameter(index) => Ok(binder.parameter(*index)),
            ExprKind::Name(parts) => binder.name(env, parts, at),
            ExprKind::Niladic(name) => binder.function(env, &name.to_lowercase(), Vec::new(), at),
            ExprKind::Negate(value) => binder.negate(env, value),
            ExprKind::Not(test) => binder.not(env, test),
            ExprKind::Binary(left, operator, right) => binder.binary(env, left, *operator, right),
            ExprKind::Chain(operator, terms) => binder.chain(env, *operator, terms),
            ExprKind::Is(value, truth) => binder.is_test(env, value, *truth),
            ExprKind::Between {
                value,
                bounds,
                symmetric,
            } => binder.between(env, value, bounds, *symmetric),
            ExprKind::Quantified {
                value,
                operator,
                quantifier,
                set,
            } => binder.quantified(env, value, *operator, *quantifier, set),
            ExprKind::Like(like) => binder.like(env, like),
            ExprKind::Exists(query) => binder.subquery(env, query).map(plans::exists),
            ExprKind::Subquery(query) => binder.scalar_subquery(env, query),
            ExprKind::Case(case) => binder.case(env, case, at),
            ExprKind::Cast(value, target) => binder.cast(env, value, target, at),
            ExprKind::Row(values) => binder
                .exprs(env, values)
                .and_then(|values| binder.row_of(env, values, at)),
            ExprKind::Call(call) => binder.call(env, call, at),
        })
    }

    pub(super) fn exprs(&mut self, env: Env<'_, 'a>, exprs: &'a [ast::Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.expr(env, expr)).collect()
    }

    pub(super) fn subquery(&mut self, env: Env<'_, 'a>, query: &'a Query) -> Result<Subquery> {
        let text = &self.source.text.sql[query.span.clone()];
        if let Some((known, parts)) = env.scope.subqueries.lock().get(text) {
            return self.spend(*parts, query.span.start).map(|()| known.clone());
        }
        let parts_before = self.parts;
        self.outer.push(Arc::clone(env.scope));
        let subquery = plans::subquery(self.query(query)?);
        self.outer.pop();
        if !text.contains('?') {
            env.scope.subqueries.lock().insert(
                text.to_owned(),
                (subquery.clone(), self.parts - parts_before),
            );
        }
        Ok(subquery)
    }

    pub(super) fn subquery_of_width(
        &mut self,
        env: Env<'_, 'a>,
        query: &'a Query,
        width: usize,
    ) -> Result<Subquery> {
        let subquery = self.subquery(env, query)?;
        let own = subquery.subquery.schema().fields().len();
        self.check_width("The subquery", own, width, query.span.start)
            .map(|()| subquery)
    }

    /// The engine plans such a subquery twice, and so each one within it four times.
    fn scalar_subquery(&mut self, env: Env<'_, 'a>, query: &'a Query) -> Result<Expr> {
        self.twice(query.span.start, |binder| {
            binder.spend(RELATION_PARTS, query.span.start)?;
            binder
                .subquery_of_width(env, query, 1)
                .map(Expr::ScalarSubquery)
        })
    }

    pub(super) fn check_width(
        &self,
        what: &str,
        own: usize,
        wanted: usize,
        at: usize,
    ) -> Result<()> {
        if own == wanted {
            return Ok(());
        }
        let plural = if wanted == 1 { "" } else { "s" };
        Err(self.invalid(
            at,
            format!("{what} must have {wanted} column{plural}, but has {own}"),
        ))
    }

    fn negate(&mut self, env: Env<'_, 'a>, operand: &'a ast::Expr) -> Result<Expr> {
        let mut value = self.expr(env, operand)?;
        expect_type(&mut value, &DataType::Float64);
        self.function(env, "negative", vec![value], operand.at)
    }

    fn binary(
        &mut self,
        env: Env<'_, 'a>,
        left: &'a ast::Expr,
        operator: Operator,
        right: &'a ast::Expr,
    ) -> Result<Expr> {
        let op = match operator {
            Operator::Plus => BinaryOperator::Plus,
            Operator::Minus => BinaryOperator::Minus,
            Operator::Multiply => BinaryOperator::Multiply,
            Operator::Divide => BinaryOperator::Divide,
            Operator::Modulo => BinaryOperator::Modulo,
            Operator::StringConcat => BinaryOperator::StringConcat,
            _ => return self.comparison(env, left, operator, right),
        };
        let raw = RawBinaryExpr {
            op,
            left: self.expr(env, left)?,
            right: self.expr(env, right)?,
        };
        match self.operation(env, operator, raw, left.at)? {
            Expr::ScalarFunction(division)
                if operator == Operator::Divide && self.context.options.ieee_division() =>
            {
                self.function(env, "ieee_divide", division.args, left.at)
            }
            other => {
                self.check_call_depth(&other, left.at)?;
                let is_number = self.type_of(env, &other, left.at)?.is_numeric();
                Ok(if is_number { merge_run(other) } else { other })
            }
        }
    }

    /// Leaves the meaning of an operator to the engine's planners.
    fn operation(
        &self,
        env: Env,
        operator: Operator,
        mut raw: RawBinaryExpr,
        at: usize,
    ) -> Result<Expr> {
        for planner in self.engine.state().expr_planners() {
            match self.located(at, planner.plan_binary_op(raw, env.scope.schema()))? {
                PlannerResult::Planned(planned) => return Ok(planned),
                PlannerResult::Original(original) => raw = original,
            }
        }
        let (left, right) = (
            self.type_of(env, &raw.left, at)?,
            self.type_of(env, &raw.right, at)?,
        );
        if BinaryTypeCoercer::new(&left, &operator, &right)
            .get_result_type()
            .is_err()
        {
            return Err(self.invalid(
                at,
                format!(
                    "Cannot apply '{operator}' to {} and {}",
                    sql_name(&left),
                    sql_name(&right)
                ),
            ));
        }
        Ok(binary_expr(raw.left, operator, raw.right))
    }

    fn case(&mut self, env: Env<'_, 'a>, case: &'a ast::Case, at: usize) -> Result<Expr> {
        let mut subject = case
            .subject
            .as_ref()
            .map(|subject| self.expr(env, subject))
            .transpose()?;
        let (mut tests, mut results) = (Vec::new(), Vec::new());
        for (written, result) in &case.branches {
            let result = self.expr(env, result)?;
            for _ in &written[1..] {
                results.push(self.copy(&result, at)?);
            }
            results.push(result);
            for test in written {
                tests.push(if subject.is_some() {
                    self.expr(env, test)?
                } else {
                    self.condition(env, test)?
                });
            }
        }
        if let Some(subject) = &mut subject {
            self.compare_with(env, subject, &mut tests, at)?;
        }
        let mut otherwise = case
            .otherwise
            .as_ref()
            .map(|otherwise| self.expr(env, otherwise))
            .transpose()?;
        let data_type = self.unify(env, results.iter_mut().chain(&mut otherwise), "CASE", at)?;
        // To type a CASE the engine walks its first result twice, and its conditions more
        // often still, which compounds when they hold CASEs. This spelling stops both.
        let holds_cases =
            |part: &Expr| plans::height(part, |inner| matches!(inner, Expr::Case(_))) >= 3;
        if subject.is_none() && tests.iter().any(holds_cases) {
            subject = Some(lit(true));
        }
        if holds_cases(&results[0]) {
            results[0] = cast(std::mem::take(&mut results[0]), data_type);
        }
        let branches = tests
            .into_iter()
            .map(Box::new)
            .zip(results.into_iter().map(Box::new))
            .collect();
        Ok(Expr::Case(Case::new(
            subject.map(Box::new),
            branches,
            otherwise.map(Box::new),
        )))
    }

    fn cast(
        &mut self,
        env: Env<'_, 'a>,
        operand: &'a ast::Expr,
        target: &Type,
        at: usize,
    ) -> Result<Expr> {
        let mut value = self.expr(env, operand)?;
        expect_type(
            &mut value,
            if target.unit.is_some() {
                &DataType::Int64
            } else {
                &target.data_type
            },
        );
        let unit = match target.data_type.is_numeric() {
            true => interval::unit_of(&value, &env.scope.rows),
            false => target.unit,
        };
        let detail = target
            .length
            .map(ScalarValue::from)
            .or(unit.map(ScalarValue::from));
        let converted = cast_with(value, target.data_type.clone(), detail);
        self.checked(env, "cast", converted, at)
    }

    pub(super) fn row_of(&mut self, env: Env, values: Vec<Expr>, at: usize) -> Result<Expr> {
        let members = values.into_iter().enumerate();
        let arguments =
            members.flat_map(|(position, value)| [lit(plans::unnamed(position)), value]);
        self.function(env, "named_struct", arguments.collect(), at)
    }
}

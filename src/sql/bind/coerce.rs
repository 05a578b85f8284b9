//! The types of values that meet, and of each `?`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::binary::{comparison_coercion, type_union_coercion};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::scope::Env;
use super::{Binder, Values};
use crate::error::Result;
use crate::functions::operators::{Kind, cast, comparison_type, sql_name, union_type};
use crate::sql::ast::{self, ExprKind};

impl Binder<'_> {
    pub(super) fn parameter(&self, index: usize) -> Expr {
        let field = match self.values {
            Values::Given(values) => return Expr::Literal(values[index].clone(), None),
            Values::Like(values) => Some(Field::new("", values[index].data_type(), true).into()),
            Values::Unknown => None,
        };
        Expr::Placeholder(Placeholder::new_with_field(index.to_string(), field))
    }

    /// A literal or a `?` whose value planning itself needs, else NULL. While a
    /// statement is only being prepared, the `?` is a whole number.
    pub(super) fn constant(&mut self, written: &ast::Expr) -> ScalarValue {
        match (&written.kind, self.values) {
            (ExprKind::Literal(value) | ExprKind::Interval(value, _), _) => value.clone(),
            (ExprKind::Parameter(index), Values::Given(values)) => values[*index].clone(),
            (ExprKind::Parameter(index), Values::Like(values)) => {
                self.has_read_values = true;
                values[*index].clone()
            }
            (ExprKind::Parameter(index), Values::Unknown) => {
                self.parameter_types[*index] = DataType::Int64;
                ScalarValue::from(1)
            }
            _ => ScalarValue::Null,
        }
    }

    pub(super) fn collect_parameter_types(&mut self, plan: &LogicalPlan) -> Result<()> {
        let mut note = |expr: &Expr| {
            if let Expr::Placeholder(Placeholder {
                id,
                field: Some(field),
            }) = expr
                && let Ok(index) = id.parse::<usize>()
            {
                self.parameter_types[index] = declared_type(field.data_type());
            }
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))?;
        Ok(())
    }

    pub(super) fn type_of(&self, env: Env, value: &Expr, at: usize) -> Result<DataType> {
        self.located(at, value.get_type(env.scope.schema()))
    }

    /// The type of a column that holds values of each of `types`.
    pub(super) fn common_type(
        &self,
        types: impl IntoIterator<Item = DataType>,
        within: &str,
        at: usize,
    ) -> Result<DataType> {
        types
            .into_iter()
            .dedup()
            .try_fold(DataType::Null, |so_far, next| {
                let common = match (&so_far, &next) {
                    (DataType::Null, only) | (only, DataType::Null) => Some(only.clone()),
                    _ => union_type(&so_far, &next).or_else(|| type_union_coercion(&so_far, &next)),
                };
                common.filter(|_| can_meet(&so_far, &next)).ok_or_else(|| {
                    self.invalid(
                        at,
                        format!(
                            "{within} cannot mix {} with {}",
                            sql_name(&so_far),
                            sql_name(&next)
                        ),
                    )
                })
            })
    }

    /// Converts values of which any one may become the result, and gives its type.
    pub(super) fn unify<'v>(
        &self,
        env: Env,
        values: impl IntoIterator<Item = &'v mut Expr>,
        within: &str,
        at: usize,
    ) -> Result<DataType> {
        let values: Vec<_> = values.into_iter().collect();
        let types: Vec<_> = values
            .iter()
            .map(|value| self.type_of(env, value, at))
            .try_collect()?;
        let common = self.common_type(types.iter().cloned(), within, at)?;
        for (value, own) in values.into_iter().zip(&types) {
            *value = convert(std::mem::take(value), own, &common);
        }
        Ok(common)
    }

    /// Checks that `value` can be compared with each of `others`. The engine converts them.
    pub(super) fn compare_with(
        &self,
        env: Env,
        value: &mut Expr,
        others: &mut [Expr],
        at: usize,
    ) -> Result<()> {
        let mut own = self.type_of(env, value, at)?;
        for other in others.iter() {
            let theirs = self.type_of(env, other, at)?;
            self.check_comparable(&own, &theirs, at)?;
            if own.is_null() {
                own = theirs;
            }
        }
        others
            .iter_mut()
            .chain([value])
            .for_each(|operand| expect_type(operand, &own));
        Ok(())
    }

    pub(super) fn check_comparable(
        &self,
        left: &DataType,
        right: &DataType,
        at: usize,
    ) -> Result<()> {
        let engine_compares =
            || can_meet(left, right) && comparison_coercion(left, right).is_some();
        if left == right || comparison_type(left, right).is_some() || engine_compares() {
            return Ok(());
        }
        Err(self.invalid(
            at,
            format!("Cannot compare {} with {}", sql_name(left), sql_name(right)),
        ))
    }
}

/// The engine would read a number or a time as a date, and months as a number of days.
fn can_meet(left: &DataType, right: &DataType) -> bool {
    let mixes = |one: &DataType, other: &DataType| {
        (one.is_numeric() || Kind::of(one) == Kind::Time)
            && other.is_temporal()
            && Kind::of(one) != Kind::of(other)
    };
    let differ = matches!((left, right), (DataType::Interval(left), DataType::Interval(right)) if left != right);
    !(mixes(left, right) || mixes(right, left) || differ)
}

pub(super) fn is_untyped_parameter(value: &Expr) -> bool {
    matches!(value, Expr::Placeholder(Placeholder { field: None, .. }))
}

/// Gives a `?` its type, unless it has one.
pub(super) fn expect_type(value: &mut Expr, data_type: &DataType) {
    if let Expr::Placeholder(parameter) = value
        && !data_type.is_null()
    {
        parameter
            .field
            .get_or_insert_with(|| Arc::new(Field::new("", data_type.clone(), true)));
    }
}

pub(super) fn convert(mut value: Expr, own: &DataType, target: &DataType) -> Expr {
    if is_untyped_parameter(&value) {
        expect_type(&mut value, target);
        return value;
    }
    if own == target {
        return value;
    }
    if matches!(value, Expr::Literal(ScalarValue::Null, _))
        && let Ok(null) = ScalarValue::try_from(target)
    {
        return Expr::Literal(null, None);
    }
    // Dremio's cast leaves text in the layout that it has.
    if own.is_string() && target.is_string() {
        return datafusion::logical_expr::cast(value, target.clone());
    }
    cast(value, target.clone())
}

/// A cast with the length of its text or the unit of its interval.
pub(super) fn cast_with(value: Expr, target: DataType, detail: Option<ScalarValue>) -> Expr {
    let mut converted = cast(value, target);
    if let Expr::ScalarFunction(call) = &mut converted {
        call.args.extend(detail.map(lit));
    }
    converted
}

/// Dremio's driver allows a setter only on some types. BIGINT takes every
/// whole number, and it cannot prepare a statement with an interval or a list.
fn declared_type(inferred: &DataType) -> DataType {
    match inferred {
        DataType::Dictionary(_, values) => declared_type(values),
        DataType::Interval(_) | DataType::Duration(_) => DataType::Utf8,
        other if other.is_nested() => DataType::Utf8,
        other if other.is_integer() => DataType::Int64,
        other if other.is_floating() => DataType::Float64,
        other => other.clone(),
    }
}

/// The value of a number that has no fraction.
pub(super) fn whole_number(value: &ScalarValue) -> Option<i64> {
    let own = Some(value.data_type()).filter(DataType::is_numeric)?;
    let whole = value.cast_to(&DataType::Int64).ok()?;
    (whole.cast_to(&own).ok()? == *value).then(|| whole.try_into().ok())?
}

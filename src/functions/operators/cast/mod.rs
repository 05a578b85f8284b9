//! `dremio_cast(value, typed NULL [, length or unit])`, which every CAST
//! becomes. It steps aside for the engine's cast where the two agree, since
//! files are pruned through that one.

mod convert;
mod parse;
mod text;
mod unit;

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TypeSignature, Volatility, lit,
};
use datafusion::scalar::ScalarValue;

pub use self::convert::cast_array;
pub use self::parse::parse_timestamp;
pub use self::text::describe;
use self::unit::Unit;
use super::decimal::Decimal;
use super::kernel;
use super::kind::{ANY_DECIMAL, Kind, plain};
use super::temporal::DAY_MILLIS;

const NAME: &str = "dremio_cast";

pub(super) fn function() -> Arc<ScalarUDF> {
    static FUNCTION: LazyLock<Arc<ScalarUDF>> = LazyLock::new(|| {
        let arities = vec![TypeSignature::Any(2), TypeSignature::Any(3)];
        Arc::new(ScalarUDF::new_from_impl(Cast {
            signature: Signature::one_of(arities, Volatility::Immutable),
        }))
    });
    Arc::clone(&FUNCTION)
}

/// `CAST(value AS target)`. Text that is cast to text keeps its layout.
pub fn cast(value: Expr, target: DataType) -> Expr {
    let typed_null = datafusion::logical_expr::cast(lit(ScalarValue::Null), target);
    function().call(vec![value, typed_null])
}

/// `CAST(value AS VARCHAR)`.
pub fn to_text(value: Expr) -> Expr {
    cast(value, DataType::Utf8)
}

/// What is left of `expr` without the casts around it.
pub fn uncast(expr: &Expr) -> &Expr {
    cast_source(expr).map_or(expr, uncast)
}

/// The value that `expr` casts, if it is a cast of either kind.
pub fn cast_source(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::Cast(cast) => Some(&cast.expr),
        Expr::ScalarFunction(call) if call.name() == NAME => call.args.first(),
        _ => None,
    }
}

/// Whether `expr` is `CAST(n AS INTERVAL DAY)`.
pub(super) fn counts_days(expr: &Expr) -> bool {
    let Expr::ScalarFunction(call) = expr else {
        return false;
    };
    let unit = call
        .args
        .get(2)
        .and_then(Expr::as_literal)
        .and_then(unit_of);
    call.name() == NAME && unit.is_some_and(Unit::is_whole_days)
}

fn unit_of(extra: &ScalarValue) -> Option<Unit> {
    Unit::named(extra.try_as_str()??)
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Cast {
    signature: Signature,
}

impl ScalarUDFImpl for Cast {
    fn name(&self) -> &str {
        NAME
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let (source, target) = (&arguments[0], &arguments[1]);
        convert::check_possible(source, target)?;
        let both_text = source.is_string() && target.is_string();
        Ok(if both_text { source } else { target }.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let (source, target) = (&call.arg_fields[0], &call.arg_fields[1]);
        let result = self.return_type(&[source.data_type().clone(), target.data_type().clone()])?;
        Ok(Field::new(NAME, result, source.is_nullable()).into())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let value = kernel::operand(&call.args[0])?;
        let target = call.return_type();
        let result = match call.args.get(2) {
            Some(ColumnarValue::Scalar(length)) if target.is_string() => {
                let text = cast_array(&value, target)?;
                match length.cast_to(&DataType::UInt64) {
                    Ok(ScalarValue::UInt64(Some(length))) => text::truncate(text, length as usize)?,
                    _ => text,
                }
            }
            Some(ColumnarValue::Scalar(unit)) => convert::cast_in(&value, target, unit_of(unit))?,
            _ => cast_array(&value, target)?,
        };
        kernel::outcome(result, &call.args[..1])
    }

    fn simplify(&self, mut args: Vec<Expr>, info: &SimplifyContext) -> Result<ExprSimplifyResult> {
        // A literal is left only if its cast failed. The engine's cast would
        // fail the plan, even from a branch that is never taken.
        if args.len() > 2 || args[0].as_literal().is_some() {
            return Ok(ExprSimplifyResult::Original(args));
        }
        let source = info.get_data_type(&args[0])?;
        let target = self.return_type(&[source.clone(), info.get_data_type(&args[1])?])?;
        Ok(if source == target {
            ExprSimplifyResult::Simplified(args.swap_remove(0))
        } else if is_widening(&source, &target) {
            let plain_cast = datafusion::logical_expr::cast(args.swap_remove(0), target);
            ExprSimplifyResult::Simplified(plain_cast)
        } else {
            ExprSimplifyResult::Original(args)
        })
    }

    /// A day or a millisecond is a range of a finer timestamp, and comparing
    /// with that range prunes files.
    fn preimage(
        &self,
        args: &[Expr],
        other: &Expr,
        info: &SimplifyContext,
    ) -> Result<PreimageResult> {
        let source = info.get_data_type(&args[0])?;
        let range = other
            .as_literal()
            .and_then(|value| range_of(value, &source));
        Ok(
            range.map_or(PreimageResult::None, |range| PreimageResult::Range {
                expr: args[0].clone(),
                interval: Box::new(range),
            }),
        )
    }
}

/// The values of type `timestamp` that fall in a date or a millisecond.
fn range_of(value: &ScalarValue, timestamp: &DataType) -> Option<Interval> {
    let (start, length) = match *value {
        ScalarValue::Date32(Some(days)) => (i64::from(days) * DAY_MILLIS, DAY_MILLIS),
        ScalarValue::TimestampMillisecond(Some(millis), None) => (millis, 1),
        _ => return None,
    };
    let DataType::Timestamp(unit, zone) = timestamp else {
        return None;
    };
    let bound = |millis: i64| {
        let zone = zone.clone();
        // Nanoseconds end in 2262, so a later bound is the same as their last.
        let scaled = |factor: i64| Some(millis.saturating_mul(factor).clamp(-i64::MAX, i64::MAX));
        match unit {
            TimeUnit::Second => None,
            TimeUnit::Millisecond => Some(ScalarValue::TimestampMillisecond(scaled(1), zone)),
            TimeUnit::Microsecond => Some(ScalarValue::TimestampMicrosecond(scaled(1_000), zone)),
            TimeUnit::Nanosecond => Some(ScalarValue::TimestampNanosecond(scaled(1_000_000), zone)),
        }
    };
    Interval::try_new(bound(start)?, bound(start.checked_add(length)?)?).ok()
}

/// Whether the engine's cast gives our answer and cannot fail. It must not
/// round either: the engine drops a cast that is compared with a constant.
fn is_widening(source: &DataType, target: &DataType) -> bool {
    use Kind::{Float, Integer};
    match (Kind::of(source), Kind::of(target)) {
        (Kind::Null, _) | (Kind::Text, Kind::Text) | (Integer | Kind::Decimal, Float) => true,
        (Float, Float) => *target == DataType::Float64,
        (Integer, Integer) => *target == DataType::Int64,
        (Integer | Kind::Decimal, Kind::Decimal) if *target == ANY_DECIMAL => true,
        (Integer | Kind::Decimal, Kind::Decimal) if matches!(target, DataType::Decimal128(..)) => {
            let (source, target) = (Decimal::of(source), Decimal::of(target));
            source.scale <= target.scale && source.whole_digits() <= target.whole_digits()
        }
        (Kind::Date, Kind::Timestamp) => *plain(source) == DataType::Date32,
        _ => false,
    }
}

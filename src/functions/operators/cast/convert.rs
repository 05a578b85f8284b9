//! Converts a column from one type to another, or names the value that cannot.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, new_null_array};
use arrow::compute::{self, can_cast_types};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, IntervalDayTimeType,
    IntervalYearMonthType, Time32MillisecondType, TimeUnit, TimestampMillisecondType,
};

use super::parse;
use super::text::{self, describe};
use super::unit::Unit;
use crate::error::{Error, ErrorKind, Result};
use crate::functions::operators::decimal::{Decimal, divide_rounding};
use crate::functions::operators::kind::{Kind, plain, sql_name, working_type};
use crate::functions::operators::temporal::{Counted, DAY_MILLIS, whole};

/// How a cast between two kinds is done.
enum Route {
    Arrow,
    ToText,
    FromText,
    /// By way of its shortest spelling, so that 1.005 is not 1.00499...
    FloatToDecimal,
    NarrowFloat,
    RoundFloat,
    RoundDecimal,
    /// Both sides count milliseconds, or both months.
    Recount,
    ToInterval,
    FromInterval,
}

fn route(source: &DataType, target: &DataType) -> Result<Route> {
    use Kind::{Binary, Boolean, Date, Float, Integer, Null, Other, Text, Time, Timestamp};
    let arrow_can = can_cast_types(source, target);
    Ok(match (Kind::of(source), Kind::of(target)) {
        (Null, _) | (Text | Binary, Text | Binary) => Route::Arrow,
        (Other, Other) if arrow_can => Route::Arrow,
        (Other | Binary, _) | (_, Other | Binary) => return Err(impossible(source, target)),
        (_, Text) => Route::ToText,
        (Text, _) => Route::FromText,
        (Float, Kind::Decimal) => Route::FloatToDecimal,
        (Float, Float) if *target == DataType::Float32 => Route::NarrowFloat,
        (Float, Integer) => Route::RoundFloat,
        (Kind::Decimal, Integer) => Route::RoundDecimal,
        (Boolean | Integer | Kind::Decimal | Float, Boolean | Integer | Kind::Decimal | Float) => {
            Route::Arrow
        }
        (Date | Timestamp | Time | Integer, Timestamp)
        | (Date | Timestamp | Integer, Date)
        | (Time | Timestamp | Integer, Time)
        | (Date | Timestamp | Time, Integer) => Route::Recount,
        (from, to) if from == to => Route::Recount,
        (from, to) if from.is_number() && to.is_interval() => Route::ToInterval,
        (from, to) if from.is_interval() && to.is_number() => Route::FromInterval,
        _ => return Err(impossible(source, target)),
    })
}

fn impossible(source: &DataType, target: &DataType) -> Error {
    let (source, target) = (sql_name(source), sql_name(target));
    ErrorKind::Validation.error(format!("Cannot cast {source} to {target}"))
}

pub(super) fn check_possible(source: &DataType, target: &DataType) -> Result<()> {
    if source == target {
        return Ok(());
    }
    route(source, target).map(drop)
}

/// Casts a column as SQL's CAST does.
pub fn cast_array(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    cast_in(values, target, None)
}

/// `unit` is what a number counts, where it is cast to or from an interval.
pub(super) fn cast_in(
    values: &ArrayRef,
    target: &DataType,
    unit: Option<Unit>,
) -> Result<ArrayRef> {
    let source = values.data_type();
    if source == target {
        return Ok(Arc::clone(values));
    }
    if *source == DataType::Null {
        return Ok(new_null_array(target, values.len()));
    }
    let route = route(source, target)?;
    let values = compute::cast(values, plain(source))?;
    // Each step gives null for a value that it cannot convert.
    let result = compute::cast(&convert(route, &values, target, unit)?, target)?;
    if result.null_count() > values.null_count()
        && let Some(row) =
            (0..values.len()).find(|&row| values.is_valid(row) && result.is_null(row))
    {
        let (value, target) = (describe(&values, row), sql_name(target));
        return Err(ErrorKind::Function.error(format!("Cannot cast {value} to {target}")));
    }
    Ok(result)
}

/// Gives a column from which Arrow's cast reaches `target` without rounding.
fn convert(
    route: Route,
    values: &ArrayRef,
    target: &DataType,
    unit: Option<Unit>,
) -> Result<ArrayRef> {
    let (from, to) = (Kind::of(values.data_type()), Kind::of(target));
    Ok(match route {
        Route::Arrow if from == Kind::Boolean && to == Kind::Decimal => {
            compute::cast(values, &DataType::Int32)?
        }
        Route::Arrow if from == Kind::Decimal && to == Kind::Boolean => doubles(values)?,
        Route::Arrow => Arc::clone(values),
        Route::ToText => text::spell(values)?,
        Route::FromText => parse::column(values, target, Unit::for_interval(to, unit))?,
        Route::FloatToDecimal => {
            let spelt = compute::cast(values, &DataType::Utf8)?;
            convert(Route::FromText, &spelt, target, unit)?
        }
        Route::NarrowFloat => {
            let narrow =
                |wide: f64| Some(wide as f32).filter(|it| it.is_finite() == wide.is_finite());
            Arc::new(
                doubles(values)?
                    .as_primitive::<Float64Type>()
                    .unary_opt::<_, Float32Type>(narrow),
            )
        }
        Route::RoundFloat => {
            let doubles = doubles(values)?;
            Arc::new(
                doubles
                    .as_primitive::<Float64Type>()
                    .unary::<_, Float64Type>(f64::round),
            )
        }
        Route::RoundDecimal => {
            let decimal = Decimal::of(values.data_type());
            let one = 10_i128.pow(decimal.scale.unsigned_abs());
            let decimals = compute::cast(values, &decimal.data_type())?;
            let rounded = |value| divide_rounding(value, one)?.try_into().ok();
            Arc::new(
                decimals
                    .as_primitive::<Decimal128Type>()
                    .unary_opt::<_, Int64Type>(rounded),
            )
        }
        Route::Recount => from_counts(&counts(values)?, to),
        Route::ToInterval => {
            let length = Unit::for_interval(to, unit).length as f64;
            let numbers = doubles(values)?;
            let numbers = numbers.as_primitive::<Float64Type>();
            from_counts(&numbers.unary_opt(|number| whole(number * length)), to)
        }
        Route::FromInterval => {
            let length = Unit::for_interval(from, unit).length;
            let counts = counts(values)?;
            if to == Kind::Integer {
                Arc::new(counts.unary::<_, Int64Type>(|count| count / length))
            } else {
                let units = counts.unary::<_, Float64Type>(|count| count as f64 / length as f64);
                cast_array(&(Arc::new(units) as ArrayRef), target)?
            }
        }
    })
}

fn doubles(numbers: &ArrayRef) -> Result<ArrayRef> {
    Ok(compute::cast(numbers, &DataType::Float64)?)
}

/// Values as milliseconds, rounded down and in UTC, or as months.
pub(super) fn counts(values: &ArrayRef) -> Result<Int64Array> {
    let raw = || {
        compute::cast(values, &DataType::Int64).map(|raw| raw.as_primitive::<Int64Type>().clone())
    };
    Ok(match values.data_type() {
        DataType::Date32 => values.as_primitive::<Date32Type>().unary(Date32Type::count),
        DataType::Timestamp(unit, _)
        | DataType::Time32(unit)
        | DataType::Time64(unit)
        | DataType::Duration(unit) => match unit {
            TimeUnit::Second => raw()?.unary_opt(|seconds| seconds.checked_mul(1_000)),
            TimeUnit::Millisecond => raw()?,
            TimeUnit::Microsecond => raw()?.unary(|micros| micros.div_euclid(1_000)),
            TimeUnit::Nanosecond => raw()?.unary(|nanos| nanos.div_euclid(1_000_000)),
        },
        DataType::Date64 => raw()?.unary(|millis| millis - millis.rem_euclid(DAY_MILLIS)),
        other => match Kind::of(&working_type(other)) {
            Kind::DayTime => values
                .as_primitive::<IntervalDayTimeType>()
                .unary(IntervalDayTimeType::count),
            Kind::YearMonth => values
                .as_primitive::<IntervalYearMonthType>()
                .unary(i64::from),
            _ => raw()?,
        },
    })
}

pub(super) fn from_counts(counts: &Int64Array, kind: Kind) -> ArrayRef {
    fn each<T: Counted>(counts: &Int64Array) -> ArrayRef {
        Arc::new(counts.unary_opt::<_, T>(T::from_count))
    }
    match kind {
        Kind::Date => each::<Date32Type>(counts),
        Kind::Time => each::<Time32MillisecondType>(counts),
        Kind::Timestamp => each::<TimestampMillisecondType>(counts),
        Kind::DayTime => each::<IntervalDayTimeType>(counts),
        Kind::YearMonth => each::<IntervalYearMonthType>(counts),
        _ => Arc::new(counts.clone()),
    }
}

//! The range of a column for which a date function gives a constant. A filter
//! on that range prunes files, which one on the function cannot.

use arrow::datatypes::DataType::{self, Date32};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::interval_arithmetic::Interval;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::scalar::ScalarValue;

use super::unit::Unit;
use super::{date_of, moment_of};
use crate::functions::operators::{DAY_MILLIS, Kind, TIMESTAMP, cast};
use crate::functions::scalar::literal_text;

pub(super) fn unit_in(args: &[Expr]) -> Option<Unit> {
    Unit::named(literal_text(&args[0])?)
}

pub(super) fn year_range(
    moment: &Expr,
    year: &ScalarValue,
    info: &SimplifyContext,
) -> Option<PreimageResult> {
    let &ScalarValue::Int64(Some(year)) = year else {
        return None;
    };
    let new_year = |year| moment_of([year, 1, 1, 0, 0, 0, 0]);
    range(moment, new_year(year)?, new_year(year + 1)?, info)
}

/// A value inside a unit is no result of DATE_TRUNC. Its range is the empty
/// one at the next unit's start, which still orders the rows rightly.
pub(super) fn truncated_range(
    args: &[Expr],
    value: &ScalarValue,
    info: &SimplifyContext,
) -> Option<PreimageResult> {
    let unit = unit_in(args)?;
    let value = match *value {
        ScalarValue::Date32(Some(days)) if !unit.is_within_a_day() => i64::from(days) * DAY_MILLIS,
        ScalarValue::TimestampMillisecond(Some(millis), None) => millis,
        _ => return None,
    };
    let start = unit.start(value).ok()?;
    let end = unit.add(1, start).ok()?;
    range(
        &args[1],
        if start == value { start } else { end },
        end,
        info,
    )
}

/// For a date or timestamp moved by a constant number of days, in `direction`.
pub(super) fn moved_range(
    args: &[Expr],
    direction: i64,
    value: &ScalarValue,
    info: &SimplifyContext,
) -> Option<PreimageResult> {
    let days = match *args[1].as_literal()? {
        ScalarValue::Int32(Some(days)) => i64::from(days),
        _ => return None,
    };
    let (value, length) = match *value {
        ScalarValue::Date32(Some(days)) => (i64::from(days) * DAY_MILLIS, DAY_MILLIS),
        ScalarValue::TimestampMillisecond(Some(millis), None) => (millis, 1),
        _ => return None,
    };
    let start = value.checked_sub(direction * days * DAY_MILLIS)?;
    date_of(start).ok()?;
    range(&args[0], start, start + length, info)
}

fn range(moment: &Expr, start: i64, end: i64, info: &SimplifyContext) -> Option<PreimageResult> {
    let (data_type, bound): (DataType, fn(i64) -> ScalarValue) =
        match Kind::of(&info.get_data_type(moment).ok()?) {
            Kind::Date => (Date32, |millis| {
                ScalarValue::Date32((millis / DAY_MILLIS).try_into().ok())
            }),
            Kind::Timestamp => (TIMESTAMP, |millis| {
                ScalarValue::TimestampMillisecond(Some(millis), None)
            }),
            _ => return None,
        };
    Some(PreimageResult::Range {
        expr: cast(moment.clone(), data_type),
        interval: Box::new(Interval::try_new(bound(start), bound(end)).ok()?),
    })
}

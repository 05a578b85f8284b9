//! Arithmetic on dates, times, timestamps and intervals.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType};
use arrow::datatypes::{
    DataType, Date32Type, Float64Type, Int64Type, IntervalDayTime, IntervalDayTimeType,
    IntervalYearMonthType, Time32MillisecondType, TimestampMillisecondType,
};
use chrono::{Months, NaiveDate};

use super::arithmetic::{Operation, Types};
use super::kernel::{self, FailedAt};
use super::kind::{DAY_TIME, Kind, YEAR_MONTH, working_type};
use super::{TIME, TIMESTAMP};

pub const DAY_MILLIS: i64 = 86_400_000;

/// The times that a calendar can show.
pub(super) fn in_calendar(millis: i64) -> Option<i64> {
    const LIMIT: u64 = 250_000 * 365 * DAY_MILLIS.unsigned_abs();
    (millis.unsigned_abs() < LIMIT).then_some(millis)
}

/// A type whose values count milliseconds, or else months.
pub(super) trait Counted: ArrowPrimitiveType {
    fn count(value: Self::Native) -> i64;
    fn from_count(count: i64) -> Option<Self::Native>;
}

impl Counted for TimestampMillisecondType {
    fn count(millis: i64) -> i64 {
        millis
    }

    fn from_count(millis: i64) -> Option<i64> {
        in_calendar(millis)
    }
}

impl Counted for Date32Type {
    fn count(days: i32) -> i64 {
        i64::from(days) * DAY_MILLIS
    }

    fn from_count(millis: i64) -> Option<i32> {
        in_calendar(millis)?.div_euclid(DAY_MILLIS).try_into().ok()
    }
}

impl Counted for Time32MillisecondType {
    fn count(millis: i32) -> i64 {
        millis.into()
    }

    fn from_count(millis: i64) -> Option<i32> {
        millis.rem_euclid(DAY_MILLIS).try_into().ok()
    }
}

impl Counted for IntervalDayTimeType {
    fn count(interval: IntervalDayTime) -> i64 {
        i64::from(interval.days) * DAY_MILLIS + i64::from(interval.milliseconds)
    }

    /// Arrow compares the two fields in turn, so each length has one spelling.
    fn from_count(millis: i64) -> Option<IntervalDayTime> {
        let days = (millis / DAY_MILLIS).try_into().ok()?;
        Some(IntervalDayTime::new(days, (millis % DAY_MILLIS) as i32))
    }
}

impl Counted for IntervalYearMonthType {
    fn count(months: i32) -> i64 {
        months.into()
    }

    fn from_count(months: i64) -> Option<i32> {
        months.try_into().ok()
    }
}

/// The types of `left operation right`, with the date or interval on the left.
pub(super) fn types(operation: Operation, left: &DataType, right: &DataType) -> Option<Types> {
    use Kind::{Date, DayTime, Integer, Null, Text, Time, Timestamp, YearMonth};
    use Operation::{Add, Divide, IeeeDivide, Multiply, Subtract};
    let own = working_type(left);
    let (left, right, result) = match (Kind::of(left), operation, Kind::of(right)) {
        (Date | Timestamp, Add | Subtract, Integer | Null) => (own.clone(), DataType::Int64, own),
        (Date | Timestamp, Add | Subtract, YearMonth) => (own.clone(), YEAR_MONTH, own),
        (Text, Add | Subtract, YearMonth) => (TIMESTAMP, YEAR_MONTH, TIMESTAMP),
        (Date | Timestamp | Text, Add | Subtract, DayTime) => (TIMESTAMP, DAY_TIME, TIMESTAMP),
        (Date, Add, Time) => (TIMESTAMP, TIME, TIMESTAMP),
        (Date | Timestamp, Subtract, Date | Timestamp | Text)
        | (Text | Null, Subtract, Date | Timestamp) => (TIMESTAMP, TIMESTAMP, DAY_TIME),
        (Time, Add | Subtract, DayTime | Null) => (TIME, DAY_TIME, TIME),
        (Time, Subtract, Time) => (TIME, TIME, DAY_TIME),
        (DayTime, Add | Subtract, DayTime | Null) | (Null, Subtract, DayTime) => {
            (DAY_TIME, DAY_TIME, DAY_TIME)
        }
        (YearMonth, Add | Subtract, YearMonth | Null) | (Null, Subtract, YearMonth) => {
            (YEAR_MONTH, YEAR_MONTH, YEAR_MONTH)
        }
        (DayTime | YearMonth, Multiply | Divide | IeeeDivide, factor)
            if factor.is_number() || factor == Null =>
        {
            (own.clone(), DataType::Float64, own)
        }
        _ => return None,
    };
    Some(Types {
        left,
        right,
        result,
    })
}

/// Computes on operands that have the types that [`types`] gave.
pub(super) fn apply(
    operation: Operation,
    left: &dyn Array,
    right: &dyn Array,
) -> Result<ArrayRef, FailedAt> {
    type Date = Date32Type;
    type DayTime = IntervalDayTimeType;
    type Time = Time32MillisecondType;
    type Timestamp = TimestampMillisecondType;
    type YearMonth = IntervalYearMonthType;

    let sign: i64 = if operation == Operation::Subtract {
        -1
    } else {
        1
    };
    let add = |left: i64, right: i64| left.checked_add(right.checked_mul(sign)?);
    let add_days = |millis, days: i64| add(millis, days.checked_mul(DAY_MILLIS)?);
    let add_months = |millis, months: i32| months_later(millis, i64::from(months) * sign);
    let add_interval = |millis, interval| add(millis, DayTime::count(interval));
    let add_time = |millis, time: i32| add(millis, time.into());
    let scale = |count: i64, factor: f64| match operation {
        Operation::Multiply => whole(count as f64 * factor),
        _ => whole(count as f64 / factor),
    };
    match (left.data_type(), right.data_type()) {
        (DataType::Date32, DataType::Int64) => {
            counted::<Date, Int64Type, Date>(left, right, add_days)
        }
        (DataType::Date32, _) => counted::<Date, YearMonth, Date>(left, right, add_months),
        (DataType::Timestamp(..), other) => match *other {
            DataType::Int64 => counted::<Timestamp, Int64Type, Timestamp>(left, right, add_days),
            YEAR_MONTH => counted::<Timestamp, YearMonth, Timestamp>(left, right, add_months),
            DAY_TIME => counted::<Timestamp, DayTime, Timestamp>(left, right, add_interval),
            TIME => counted::<Timestamp, Time, Timestamp>(left, right, add_time),
            _ => counted::<Timestamp, Timestamp, DayTime>(left, right, add),
        },
        (&TIME, &TIME) => counted::<Time, Time, DayTime>(left, right, add_time),
        (&TIME, _) => counted::<Time, DayTime, Time>(left, right, add_interval),
        (&DAY_TIME, &DAY_TIME) => counted::<DayTime, DayTime, DayTime>(left, right, add_interval),
        (&DAY_TIME, _) => counted::<DayTime, Float64Type, DayTime>(left, right, scale),
        (_, &YEAR_MONTH) => counted::<YearMonth, YearMonth, YearMonth>(left, right, add_time),
        _ => counted::<YearMonth, Float64Type, YearMonth>(left, right, scale),
    }
}

fn counted<L: Counted, R: ArrowPrimitiveType, O: Counted>(
    left: &dyn Array,
    right: &dyn Array,
    operation: impl Fn(i64, R::Native) -> Option<i64>,
) -> Result<ArrayRef, FailedAt> {
    let result = kernel::binary::<L, R, O>(left, right, |left, right| {
        O::from_count(operation(L::count(left), right)?)
    });
    Ok(Arc::new(result?))
}

/// The end of a long month becomes the end of a short one.
pub fn months_later(millis: i64, months: i64) -> Option<i64> {
    let start = NaiveDate::from_epoch_days(millis.div_euclid(DAY_MILLIS).try_into().ok()?)?;
    let distance = Months::new(months.unsigned_abs().try_into().ok()?);
    let end = if months < 0 {
        start.checked_sub_months(distance)
    } else {
        start.checked_add_months(distance)
    };
    Some(i64::from(end?.to_epoch_days()) * DAY_MILLIS + millis.rem_euclid(DAY_MILLIS))
}

/// Drops the fraction of a scaled count, but not for want of the last binary
/// digit: 100 months times 0.29 is 29 months.
pub(super) fn whole(count: f64) -> Option<i64> {
    const SLACK: f64 = 1e-6;
    (count.abs() < i64::MAX as f64).then(|| (count + SLACK.copysign(count)) as i64)
}

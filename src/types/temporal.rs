//! Converts dates, times and intervals to the milliseconds that clients read.
//!
//! Finer units round down, also before 1970. Drivers misread years outside
//! 0001 to 9999 without an error, so those are refused here.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::*;

use super::{MILLIS_PER_DAY, Unfit};

/// 0001-01-01 up to 10000-01-01, in days since 1970.
const DAYS: Range<i64> = -719_162..2_932_897;

const NANOS_PER_MILLI: i64 = 1_000_000;

pub(super) fn to_millis(array: &ArrayRef) -> Result<ArrayRef, Unfit> {
    use DataType::{Date32, Date64, Duration, Interval, Time32, Time64, Timestamp};
    use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
    match array.data_type() {
        Date32 => dates::<Date32Type, 1>(array),
        Date64 => dates::<Date64Type, MILLIS_PER_DAY>(array),
        Time32(Second) => times::<Time32SecondType, 1>(array),
        Time32(_) => times::<Time32MillisecondType, 1_000>(array),
        Time64(Microsecond) => times::<Time64MicrosecondType, 1_000_000>(array),
        Time64(_) => times::<Time64NanosecondType, 1_000_000_000>(array),
        // A zoned timestamp is stored as UTC, so dropping the zone converts it.
        Timestamp(Second, _) => timestamps::<TimestampSecondType, 1>(array),
        Timestamp(Millisecond, _) => timestamps::<TimestampMillisecondType, 1_000>(array),
        Timestamp(Microsecond, _) => timestamps::<TimestampMicrosecondType, 1_000_000>(array),
        Timestamp(Nanosecond, _) => timestamps::<TimestampNanosecondType, 1_000_000_000>(array),
        Duration(Second) => durations::<DurationSecondType, 1>(array),
        Duration(Millisecond) => durations::<DurationMillisecondType, 1_000>(array),
        Duration(Microsecond) => durations::<DurationMicrosecondType, 1_000_000>(array),
        Duration(Nanosecond) => durations::<DurationNanosecondType, 1_000_000_000>(array),
        Interval(IntervalUnit::DayTime) => intervals::<IntervalDayTimeType>(array, |span| {
            day_time(span.days, span.milliseconds.into())
        }),
        Interval(IntervalUnit::MonthDayNano) => {
            intervals::<IntervalMonthDayNanoType>(array, |span| match span.months {
                0 => day_time(span.days, span.nanoseconds.div_euclid(NANOS_PER_MILLI)),
                _ => Err(Unfit::Holds("months in an INTERVAL DAY TO SECOND".into())),
            })
        }
        _ => Ok(Arc::clone(array)),
    }
}

/// Saturates, since the slot of a null may hold anything. The unit is a
/// constant so that no division is left at run time.
fn millis<const PER_SECOND: i64>(ticks: i64) -> i64 {
    if PER_SECOND == 1 {
        ticks.saturating_mul(1_000)
    } else {
        ticks.div_euclid(PER_SECOND / 1_000)
    }
}

/// Returns `array` as `T` if all its values lie in `days`.
fn within<'a, T: ArrowPrimitiveType<Native: Into<i64>>>(
    array: &'a dyn Array,
    days: Range<i64>,
    ticks_per_day: i64,
    what: &str,
) -> Result<&'a PrimitiveArray<T>, Unfit> {
    let array = array.as_primitive::<T>();
    let first = days.start.saturating_mul(ticks_per_day);
    let last = days
        .end
        .checked_mul(ticks_per_day)
        .map_or(i64::MAX, |end| end - 1);
    let fits = |value: T::Native| (first..=last).contains(&value.into());
    // The first pass has no branches. The second excuses the slots of nulls.
    let all_fit = array
        .values()
        .iter()
        .fold(true, |all, &value| all & fits(value))
        || array.iter().flatten().all(fits);
    if all_fit {
        Ok(array)
    } else {
        Err(Unfit::Holds(what.into()))
    }
}

fn dates<T: ArrowPrimitiveType<Native: Into<i64>>, const PER_DAY: i64>(
    array: &ArrayRef,
) -> Result<ArrayRef, Unfit> {
    let what = "a DATE outside the years 0001 to 9999";
    let dates = within::<T>(array, DAYS, PER_DAY, what)?;
    let is_midnight = |date: &T::Native| (*date).into() % PER_DAY == 0;
    if T::DATA_TYPE == DataType::Date64 && dates.values().iter().all(is_midnight) {
        return Ok(Arc::clone(array));
    }
    Ok(Arc::new(dates.unary::<_, Date64Type>(|date| {
        date.into().div_euclid(PER_DAY).wrapping_mul(MILLIS_PER_DAY)
    })))
}

fn times<T: ArrowPrimitiveType<Native: Into<i64>>, const PER_SECOND: i64>(
    array: &ArrayRef,
) -> Result<ArrayRef, Unfit> {
    let what = "a TIME outside 00:00:00 to 23:59:59.999";
    let times = within::<T>(array, 0..1, 86_400 * PER_SECOND, what)?;
    if PER_SECOND == 1_000 {
        return Ok(Arc::clone(array));
    }
    let to_millis = |time: T::Native| millis::<PER_SECOND>(time.into()) as i32;
    Ok(Arc::new(times.unary::<_, Time32MillisecondType>(to_millis)))
}

fn timestamps<T: ArrowTimestampType, const PER_SECOND: i64>(
    array: &dyn Array,
) -> Result<ArrayRef, Unfit> {
    let what = "a TIMESTAMP outside the years 0001 to 9999";
    let stamps = within::<T>(array, DAYS, 86_400 * PER_SECOND, what)?;
    Ok(Arc::new(if PER_SECOND == 1_000 {
        stamps.reinterpret_cast::<TimestampMillisecondType>()
    } else {
        stamps.unary(millis::<PER_SECOND>)
    }))
}

fn durations<T: ArrowPrimitiveType<Native = i64>, const PER_SECOND: i64>(
    array: &dyn Array,
) -> Result<ArrayRef, Unfit> {
    intervals::<T>(array, |ticks| day_time(0, millis::<PER_SECOND>(ticks)))
}

fn intervals<T: ArrowPrimitiveType>(
    array: &dyn Array,
    convert: impl Fn(T::Native) -> Result<IntervalDayTime, Unfit>,
) -> Result<ArrayRef, Unfit> {
    let spans = array.as_primitive::<T>();
    Ok(Arc::new(
        spans.try_unary::<_, IntervalDayTimeType, _>(convert)?,
    ))
}

/// Gives both parts one sign and keeps the time below a day, since clients
/// print the parts as they come.
fn day_time(days: i32, millis: i64) -> Result<IntervalDayTime, Unfit> {
    let total = millis.saturating_add(i64::from(days) * MILLIS_PER_DAY);
    let days = i32::try_from(total / MILLIS_PER_DAY)
        .map_err(|_| Unfit::Holds(format!("an INTERVAL of more than {} days", i32::MAX)))?;
    Ok(IntervalDayTime::new(days, (total % MILLIS_PER_DAY) as i32))
}

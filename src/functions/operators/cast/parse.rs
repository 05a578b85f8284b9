//! Reads text as a value of another type. Blanks around it do not count.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Decimal128Array, Float64Array, Int64Array};
use arrow::array::{Float32Array, StringArray};
use arrow::compute::kernels::cast_utils::{string_to_datetime, string_to_time_nanoseconds};
use arrow::datatypes::DataType;
use chrono::{NaiveDate, NaiveTime, Utc};

use super::convert::from_counts;
use super::unit::Unit;
use crate::error::Result;
use crate::functions::operators::decimal::Decimal;
use crate::functions::operators::kind::Kind;
use crate::functions::operators::temporal::{DAY_MILLIS, whole};

/// Text that is not such a value becomes null.
pub(super) fn column(text: &ArrayRef, target: &DataType, unit: Unit) -> Result<ArrayRef> {
    let text = arrow::compute::cast(text, &DataType::Utf8View)?;
    let cells = text.as_string_view().iter().map(|cell| cell.map(str::trim));
    let kind = Kind::of(target);
    let counted = |read: &dyn Fn(&str) -> Option<i64>| {
        let counts: Int64Array = cells.clone().map(|cell| read(cell?)).collect();
        from_counts(&counts, kind)
    };
    Ok(match (kind, target) {
        (Kind::Boolean, _) => Arc::new(BooleanArray::from_iter(cells.map(|cell| boolean(cell?)))),
        (_, DataType::Float32) => Arc::new(Float32Array::from_iter(
            cells.map(|cell| cell?.parse().ok()),
        )),
        (Kind::Float, _) => Arc::new(Float64Array::from_iter(
            cells.map(|cell| cell?.parse().ok()),
        )),
        (_, DataType::Decimal256(..)) => Arc::new(StringArray::from_iter(
            cells.map(|cell| cell.filter(|cell| !cell.is_empty())),
        )),
        (Kind::Decimal, _) => {
            let target = Decimal::of(target);
            let values = Decimal128Array::from_iter(cells.map(|cell| decimal(cell?, target)));
            Arc::new(values.with_data_type(target.data_type()))
        }
        (Kind::Date | Kind::Timestamp, _) => counted(&parse_timestamp),
        (Kind::Time, _) => counted(&time),
        (Kind::DayTime | Kind::YearMonth, _) => counted(&|cell| interval(cell, unit)),
        _ => counted(&|cell| cell.parse().ok()),
    })
}

fn boolean(text: &str) -> Option<bool> {
    let is = |word| text.eq_ignore_ascii_case(word);
    (is("true") || is("1") || is("false") || is("0")).then(|| is("true") || is("1"))
}

/// Whether `text` is negative, and what follows its sign.
fn signed(text: &str) -> (bool, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

/// The unscaled value, rounded half away from zero.
fn decimal(text: &str, target: Decimal) -> Option<i128> {
    let (negative, text) = signed(text);
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let length = i64::try_from(whole.len() + fraction.len())
        .ok()
        .filter(|&length| length > 0)?;
    let kept = i64::try_from(whole.len()).ok()? + i64::from(exponent) + i64::from(target.scale);
    let mut value: u128 = 0;
    for (position, digit) in (0..).zip(whole.chars().chain(fraction.chars())) {
        let digit = u128::from(digit.to_digit(10)?);
        if position < kept {
            value = value.checked_mul(10)?.checked_add(digit)?;
        } else if position == kept && digit >= 5 {
            value = value.checked_add(1)?;
        }
    }
    if value != 0 && kept > length {
        value = value.checked_mul(10_u128.checked_pow((kept - length).try_into().ok()?)?)?;
    }
    let value = i128::try_from(value)
        .ok()
        .filter(|_| value < target.limit())?;
    Some(if negative { -value } else { value })
}

/// Milliseconds from ISO 8601 with any offset, or a date whose parts lack their leading zeros.
pub fn parse_timestamp(text: &str) -> Option<i64> {
    if let Ok(instant) = string_to_datetime(&Utc, text) {
        return Some(instant.timestamp_millis());
    }
    let (date, clock) = match text.split_once([' ', 'T']) {
        Some((date, clock)) => (date, time(clock.trim_start())?),
        None => (text, 0),
    };
    let midnight = NaiveDate::parse_from_str(date, "%Y-%m-%d")
        .ok()?
        .and_time(NaiveTime::MIN);
    Some(midnight.and_utc().timestamp_millis() + clock)
}

fn time(text: &str) -> Option<i64> {
    string_to_time_nanoseconds(text)
        .ok()
        .map(|nanos| nanos / 1_000_000)
}

/// A number of `unit`s, `years-months`, or `[days ]hours[:minutes[:seconds]]`.
fn interval(text: &str, unit: Unit) -> Option<i64> {
    let (negative, text) = signed(text);
    let number = |text: &str, length: i64| {
        let number = text.parse::<f64>().ok().filter(|number| *number >= 0.0)?;
        whole(number * length as f64)
    };
    let count = if let Some(count) = number(text, unit.length) {
        count
    } else if unit.counts_months() {
        let (years, months) = text.split_once('-')?;
        number(years, 12)?.checked_add(number(months, 1)?)?
    } else {
        let (days, clock) = text.split_once(' ').unwrap_or(("0", text));
        let mut parts = clock.splitn(3, ':').zip([3_600_000, 60_000, 1_000]);
        parts.try_fold(number(days, DAY_MILLIS)?, |sum, (part, length)| {
            sum.checked_add(number(part, length)?)
        })?
    };
    Some(if negative { -count } else { count })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_read_exactly_and_rounded() {
        let cases = [
            ("1.005", Some(101)),
            ("-1.005", Some(-101)),
            ("+.5", Some(50)),
            ("7.", Some(700)),
            ("1.5e2", Some(15_000)),
            ("5E-3", Some(1)),
            ("4e-30", Some(0)),
            ("0e999", Some(0)),
            ("999.994", Some(99_999)),
            ("999.995", None),
            ("1e999", None),
            ("", None),
            (".", None),
            ("1.2.3", None),
            ("1.000x", None),
            ("NaN", None),
        ];
        for (text, expected) in cases {
            assert_eq!(decimal(text, Decimal::new(5, 2)), expected, "{text}");
        }
    }
}

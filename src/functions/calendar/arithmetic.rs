//! Moves dates, and measures between them.

use arrow::datatypes::DataType::{self, Date32, Float64, Int32, Int64};
use arrow::datatypes::IntervalUnit;
use chrono::{Datelike, NaiveDate};

use super::ranges::moved_range;
use super::unit::{Length, Unit};
use super::{WEEKDAYS, date_of, midnight, out_of_range};
use crate::error::Result;
use crate::functions::operators::{DAY_MILLIS, Operation, TIME, TIMESTAMP};
use crate::functions::scalar::Param::{Date, DayTime, Integer, Text, Time, Timestamp, YearMonth};
use crate::functions::scalar::{Call, Function, Returns, Site, failure, quoted};

pub(super) fn functions() -> Vec<Function> {
    let difference = |name| {
        let span = DataType::Interval(IntervalUnit::DayTime);
        let subtract = Operation::Subtract.function();
        let between = Function::new(name).engine_form(&[Timestamp, Timestamp], span, subtract);
        moved(between, Operation::Subtract)
    };
    vec![
        moved(Function::new("date_add"), Operation::Add).form(&[Date, Time], TIMESTAMP, |call| {
            call.map(|(date, time): (i64, i64)| Ok(date + time))
        }),
        moved(Function::new("date_sub"), Operation::Subtract),
        difference("date_diff"),
        timestamp_add(),
        timestamp_diff(),
        Function::new("datediff").form(&[Timestamp, Timestamp], Int32, |call| {
            call.map(|(end, start)| completed(Unit::Day, start, end))
        }),
        Function::new("months_between").form(&[Timestamp, Timestamp], Float64, |call| {
            call.map(months_between)
        }),
        Function::new("last_day").form(&[Timestamp], Date32, |call| {
            call.map(|millis| {
                let date = date_of(millis)?;
                Ok(midnight(date) + i64::from(days_left_in_month(date)) * DAY_MILLIS)
            })
        }),
        Function::new("next_day").form(&[Timestamp, Text], Date32, |call| call.map(next_day)),
    ]
}

/// A number counts days and keeps a date a date. An interval makes it a timestamp.
fn moved(function: Function, operation: Operation) -> Function {
    let direction = if operation == Operation::Add { 1 } else { -1 };
    function
        .preimage(move |args, value, info| moved_range(args, direction, value, info))
        .engine_form(&[Date, Integer], Date32, operation.function())
        .engine_form(&[Timestamp, Integer], TIMESTAMP, operation.function())
        .engine_form(&[Timestamp, DayTime], TIMESTAMP, operation.function())
        .engine_form(&[Timestamp, YearMonth], TIMESTAMP, operation.function())
        .engine_form(&[Time, DayTime], TIME, operation.function())
}

fn timestamp_add() -> Function {
    let returns = |fits: fn(Unit) -> bool| {
        Returns::with(move |site: &Site| {
            let needs_a_clock =
                Unit::planned(site, fits)?.is_within_a_day() && site.types[2] == Date32;
            Ok(if needs_a_clock {
                TIMESTAMP
            } else {
                site.types[2].clone()
            })
        })
    };
    let kernel = |call: &Call| {
        let unit = Unit::of(call)?;
        call.map(|((), count, millis)| unit.add(count, millis))
    };
    Function::new("timestampadd")
        .form(
            &[Text, Integer, Timestamp],
            returns(Unit::has_length),
            kernel,
        )
        .form(&[Text, Integer, Date], returns(Unit::has_length), kernel)
        .form(
            &[Text, Integer, Time],
            returns(Unit::is_within_a_day),
            kernel,
        )
}

fn timestamp_diff() -> Function {
    let returns = |fits: fn(Unit) -> bool| {
        Returns::with(move |site: &Site| {
            Ok(if Unit::planned(site, fits)? == Unit::Millisecond {
                Int64
            } else {
                Int32
            })
        })
    };
    let kernel = |call: &Call| {
        let unit = Unit::of(call)?;
        call.map(|((), start, end)| completed(unit, start, end))
    };
    Function::new("timestampdiff")
        .form(
            &[Text, Timestamp, Timestamp],
            returns(Unit::has_length),
            kernel,
        )
        .form(&[Text, Time, Time], returns(Unit::is_within_a_day), kernel)
}

/// Whole units between two moments, not boundaries crossed.
fn completed(unit: Unit, start: i64, end: i64) -> Result<i64> {
    let (earlier, later, sign) = if start <= end {
        (start, end, 1)
    } else {
        (end, start, -1)
    };
    let count = match unit.length().ok_or_else(out_of_range)? {
        Length::Millis(length) => later.checked_sub(earlier).ok_or_else(out_of_range)? / length,
        Length::Months(length) => {
            let (first, last) = (date_of(earlier)?, date_of(later)?);
            // From the 31st, a month is complete on a shorter month's last day.
            let due_day = first.day().min(last.num_days_in_month().into());
            let due = (due_day, earlier.rem_euclid(DAY_MILLIS));
            let is_early = (last.day(), later.rem_euclid(DAY_MILLIS)) < due;
            (months_apart(first, last) - i64::from(is_early)) / length
        }
    };
    Ok(count * sign)
}

fn months_apart(first: NaiveDate, last: NaiveDate) -> i64 {
    i64::from(last.year() - first.year()) * 12 + i64::from(last.month()) - i64::from(first.month())
}

fn days_left_in_month(date: NaiveDate) -> u32 {
    u32::from(date.num_days_in_month()) - date.day()
}

/// Whole for the same day of two months, or for two last days. Otherwise the
/// rest counts in months of 31 days.
fn months_between((end, start): (i64, i64)) -> Result<f64> {
    let (first, last) = (date_of(start)?, date_of(end)?);
    let months = months_apart(first, last) as f64;
    if first.day() == last.day() || days_left_in_month(first) + days_left_in_month(last) == 0 {
        return Ok(months);
    }
    let seconds = |date: NaiveDate, millis: i64| {
        i64::from(date.day()) * 86_400 + millis.rem_euclid(DAY_MILLIS) / 1_000
    };
    Ok(months + (seconds(last, end) - seconds(first, start)) as f64 / (31.0 * 86_400.0))
}

fn next_day((millis, weekday): (i64, &str)) -> Result<i64> {
    let is_named = |name: &&str| {
        name.get(..weekday.len().max(2))
            .is_some_and(|start| start.eq_ignore_ascii_case(weekday))
    };
    let wanted = WEEKDAYS.iter().position(is_named).ok_or_else(|| {
        failure(format!(
            "{} is not a day of the week, such as 'WE', 'WED' or 'WEDNESDAY'",
            quoted(weekday)
        ))
    })?;
    let date = date_of(millis)?;
    let days = (wanted as i64 - date.weekday() as i64 - 1).rem_euclid(7) + 1;
    Ok(midnight(date) + days * DAY_MILLIS)
}

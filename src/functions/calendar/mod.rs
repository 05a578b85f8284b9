//! Functions on dates, times and timestamps. All count milliseconds in UTC.

mod arithmetic;
mod clock;
mod parts;
mod ranges;
mod unit;
mod zones;

use chrono::{NaiveDate, NaiveTime};

pub(super) use self::clock::at_query_start;
pub(super) use self::zones::Zone;
use super::operators::DAY_MILLIS;
use super::scalar::{Function, failure};
use crate::error::{Error, Result};

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];

pub(super) fn functions() -> Vec<Function> {
    let groups = [
        arithmetic::functions(),
        clock::functions(),
        parts::functions(),
        vec![zones::function()],
    ];
    groups.into_iter().flatten().collect()
}

pub(super) fn date_of(millis: i64) -> Result<NaiveDate> {
    let days = i32::try_from(millis.div_euclid(DAY_MILLIS)).ok();
    days.and_then(NaiveDate::from_epoch_days)
        .ok_or_else(out_of_range)
}

pub(super) fn midnight(date: NaiveDate) -> i64 {
    i64::from(date.to_epoch_days()) * DAY_MILLIS
}

/// The moment with this year, month, day, hour, minute, second and millisecond.
pub(super) fn moment_of(parts: [i64; 7]) -> Option<i64> {
    let [year, rest @ ..] = parts;
    let [month, day, hour, minute, second, milli] =
        rest.map(|part| u32::try_from(part).unwrap_or(u32::MAX));
    let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?;
    // Chrono would take 1,000 milliseconds as a leap second.
    let time =
        NaiveTime::from_hms_milli_opt(hour, minute, second, milli).filter(|_| milli < 1_000)?;
    Some(date.and_time(time).and_utc().timestamp_millis())
}

pub(super) fn out_of_range() -> Error {
    failure("The date is out of range")
}

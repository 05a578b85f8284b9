//! Takes dates apart, cuts them short, and builds them from parts.

use arrow::datatypes::DataType::{Date32, Int64};
use arrow::datatypes::IntervalDayTime;
use chrono::Datelike;
use itertools::Itertools;

use super::ranges::{truncated_range, unit_in, year_range};
use super::unit::Unit;
use super::{MONTHS, WEEKDAYS, date_of, moment_of};
use crate::error::Result;
use crate::functions::operators::{DAY_MILLIS, TIME, TIMESTAMP};
use crate::functions::scalar::Param::{Date, DayTime, Integer, Text, Time, Timestamp, YearMonth};
use crate::functions::scalar::{Call, Function, Returns, Site, TEXT, failure};

pub(super) fn functions() -> Vec<Function> {
    let part = |name, unit: Unit| {
        let kernel = move |call: &Call| call.map(|millis| unit.part(millis));
        let function = Function::new(name).form(&[Timestamp], Int64, kernel);
        match unit.is_within_a_day() {
            true => function.form(&[Time], Int64, kernel),
            false => function,
        }
    };
    vec![
        date_part(),
        date_trunc(),
        part("year", Unit::Year).preimage(|args, year, info| year_range(&args[0], year, info)),
        part("quarter", Unit::Quarter),
        part("month", Unit::Month),
        part("week", Unit::Week).also(&["weekofyear", "yearweek"]),
        part("day", Unit::Day).also(&["dayofmonth"]),
        part("dayofweek", Unit::DayOfWeek),
        part("dayofyear", Unit::DayOfYear),
        part("hour", Unit::Hour),
        part("minute", Unit::Minute),
        part("second", Unit::Second),
        Function::new("dayname").form(&[Timestamp], TEXT, |call| {
            call.map(|millis| Ok(WEEKDAYS[date_of(millis)?.weekday() as usize]))
        }),
        Function::new("monthname").form(&[Timestamp], TEXT, |call| {
            call.map(|millis| Ok(MONTHS[date_of(millis)?.month0() as usize]))
        }),
        Function::new("datetype")
            .partial()
            .form(&[Integer; 3], Date32, |call| {
                call.map(|(year, month, day)| build([year, month, day, 0, 0, 0, 0], 0..3, "DATE"))
            }),
        Function::new("timetype")
            .partial()
            .form(&[Integer; 4], TIME, |call| {
                call.map(|(hour, minute, second, milli)| {
                    build([1970, 1, 1, hour, minute, second, milli], 3..7, "TIME")
                })
            }),
        Function::new("timestamptype")
            .partial()
            .form(&[Integer; 7], TIMESTAMP, |call| {
                call.map(|parts: (i64, i64, i64, i64, i64, i64, i64)| {
                    build(parts.into(), 0..7, "TIMESTAMP")
                })
            }),
    ]
}

fn build(parts: [i64; 7], given: std::ops::Range<usize>, what: &str) -> Result<i64> {
    moment_of(parts).ok_or_else(|| {
        failure(format!(
            "({}) is not a valid {what}",
            parts[given].iter().join(", ")
        ))
    })
}

fn date_part() -> Function {
    let bigint_for = |fits: fn(Unit) -> bool| {
        Returns::with(move |site| Unit::planned(site, fits).map(|_| Int64))
    };
    let of_moment = |call: &Call| {
        let unit = Unit::of(call)?;
        call.map(|((), millis)| unit.part(millis))
    };
    let fits_interval =
        |unit: Unit| unit == Unit::Epoch || (unit.has_length() && unit != Unit::Week);
    Function::new("date_part")
        .form(&[Text, Timestamp], bigint_for(|_| true), of_moment)
        .form(
            &[Text, Time],
            bigint_for(|unit| unit.is_within_a_day() || unit == Unit::Epoch),
            of_moment,
        )
        .form(&[Text, DayTime], bigint_for(fits_interval), |call| {
            let unit = Unit::of(call)?;
            call.map(|((), span): ((), IntervalDayTime)| {
                Ok(unit
                    .part_of_span(i64::from(span.days) * DAY_MILLIS + i64::from(span.milliseconds)))
            })
        })
        .form(&[Text, YearMonth], bigint_for(fits_interval), |call| {
            let unit = Unit::of(call)?;
            call.map(|((), months): ((), i32)| unit.part_of_months(months.into()))
        })
        .preimage(|args, year, info| {
            unit_in(args).filter(|&unit| unit == Unit::Year)?;
            year_range(&args[1], year, info)
        })
}

fn date_trunc() -> Function {
    let same_type = || {
        Returns::with(|site: &Site| {
            Unit::planned(site, Unit::has_length).map(|_| site.types[1].clone())
        })
    };
    let kernel = |call: &Call| {
        let unit = Unit::of(call)?;
        call.map(|((), millis)| unit.start(millis))
    };
    Function::new("date_trunc")
        .form(&[Text, Date], same_type(), kernel)
        .form(&[Text, Timestamp], same_type(), kernel)
        .form(&[Text, Time], same_type(), kernel)
        .preimage(truncated_range)
}

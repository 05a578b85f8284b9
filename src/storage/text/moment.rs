//! Dates and timestamps in text, as programs and spreadsheets write them.

use arrow::compute::kernels::cast_utils::string_to_time_nanoseconds;
use chrono::{FixedOffset, Month, NaiveDate};

use crate::config::DateOrder;

pub(super) const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(super) struct Moment {
    day_first: Option<NaiveDate>,
    month_first: Option<NaiveDate>,
    /// Microseconds after that day's midnight in UTC.
    pub time: Option<i64>,
}

impl Moment {
    pub fn parse(text: &str) -> Option<Self> {
        let (first, rest) = leading(text, u8::is_ascii_digit)?;
        let separator = rest.chars().next().filter(|it| "-/. ".contains(*it))?;
        let (second, rest) = leading(&rest[1..], u8::is_ascii_alphanumeric)?;
        let (third, rest) = leading(rest.strip_prefix(separator)?, u8::is_ascii_digit)?;
        let date = |year: &str, month: &str, day: &str| {
            let named = || Some(month.parse::<Month>().ok()?.number_from_month());
            let month = month.parse().ok().or_else(named)?;
            NaiveDate::from_ymd_opt(year.parse().ok()?, month, day.parse().ok()?)
        };
        let certain = |date| (date, date);
        let (day_first, month_first) = match (separator, first.len(), second.len(), third.len()) {
            ('-', 4, 2, 2) | ('/', 4, 1..=2, 1..=2) => certain(date(first, second, third)),
            ('-' | '/', 1..=2, 1..=2, 4) => {
                (date(third, second, first), date(third, first, second))
            }
            ('.', 2, 2, 4) => certain(date(third, second, first)),
            ('-' | ' ', 1..=2, 3.., 4) if second.parse::<u32>().is_err() => {
                certain(date(third, second, first))
            }
            _ => return None,
        };
        let time = match rest {
            "" => None,
            _ => Some(time(rest.strip_prefix(['T', ' '])?)?),
        };
        Some(Self {
            day_first,
            month_first,
            time,
        })
    }

    /// Microseconds since 1970, if the date exists when read in `order`.
    pub fn micros(&self, order: DateOrder) -> Option<i64> {
        let date = match order {
            DateOrder::DayFirst => self.day_first?,
            DateOrder::MonthFirst => self.month_first?,
        };
        Some(i64::from(date.to_epoch_days()) * MICROS_PER_DAY + self.time.unwrap_or(0))
    }
}

fn leading(text: &str, belongs: fn(&u8) -> bool) -> Option<(&str, &str)> {
    let length = text.bytes().take_while(belongs).count();
    (length > 0).then(|| text.split_at(length))
}

/// A time that is finer than microseconds is refused rather than cut.
fn time(text: &str) -> Option<i64> {
    let (clock, zone) = text.split_at(text.find(['Z', 'U', '+', '-']).unwrap_or(text.len()));
    let offset = match zone {
        "" | "Z" | "UTC" => 0,
        // PostgreSQL leaves out an offset's minutes.
        _ if zone.len() == 3 => zone.parse::<i32>().ok()? * 3600,
        _ if zone.len() <= 6 => zone.parse::<FixedOffset>().ok()?.local_minus_utc(),
        _ => return None,
    };
    // Arrow would take a bare number for nanoseconds, and a leap second for the next.
    let is_clock = clock.contains(':') && !clock.contains(":60");
    let nanos = string_to_time_nanoseconds(clock.trim_end()).ok()?;
    (is_clock && nanos % 1000 == 0).then(|| nanos / 1000 - i64::from(offset) * 1_000_000)
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;

    use super::*;

    #[test]
    fn spellings_of_a_moment() {
        let cases = [
            ("2024-01-31", Some("2024-01-31 00:00:00")),
            ("2024/1/31 1:02 PM", Some("2024-01-31 13:02:00")),
            ("31.01.2024", Some("2024-01-31 00:00:00")),
            ("31-Jan-2024", Some("2024-01-31 00:00:00")),
            ("01/02/2024", Some("2024-02-01 00:00:00")),
            ("9999-12-31T23:59:59.5Z", Some("9999-12-31 23:59:59.500")),
            ("2024-01-01 00:30:00+01", Some("2023-12-31 23:30:00")),
            ("2024-01-01T00:00:00-05:30", Some("2024-01-01 05:30:00")),
            ("2024-01-01 00:00:00.000000001", None),
            ("2024-02-30", None),
            ("2024-01-01 5", None),
            ("1.2.2024", None),
            ("12-001-2024", None),
        ];
        for (text, expected) in cases {
            let micros = Moment::parse(text).and_then(|it| it.micros(DateOrder::DayFirst));
            let shown = micros.and_then(DateTime::from_timestamp_micros);
            let shown = shown.map(|it| it.naive_utc().to_string());
            assert_eq!(shown.as_deref(), expected, "{text}");
        }
    }
}

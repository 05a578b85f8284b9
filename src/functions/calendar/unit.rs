//! The units of EXTRACT, DATE_TRUNC, TIMESTAMPADD and TIMESTAMPDIFF.

use chrono::{Datelike, NaiveDate};
use itertools::Itertools;

use super::{date_of, midnight, out_of_range};
use crate::error::Result;
use crate::functions::operators::{DAY_MILLIS, months_later};
use crate::functions::scalar::{Call, Site, failure, quoted};

pub(super) const HOUR_MILLIS: i64 = 3_600_000;
pub(super) const MINUTE_MILLIS: i64 = 60_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    DayOfWeek,
    DayOfYear,
    IsoDayOfWeek,
    IsoYear,
    Epoch,
}

const NAMES: [(&str, Unit); 17] = [
    ("MILLENNIUM", Unit::Millennium),
    ("CENTURY", Unit::Century),
    ("DECADE", Unit::Decade),
    ("YEAR", Unit::Year),
    ("QUARTER", Unit::Quarter),
    ("MONTH", Unit::Month),
    ("WEEK", Unit::Week),
    ("DAY", Unit::Day),
    ("HOUR", Unit::Hour),
    ("MINUTE", Unit::Minute),
    ("SECOND", Unit::Second),
    ("MILLISECOND", Unit::Millisecond),
    ("DOW", Unit::DayOfWeek),
    ("DOY", Unit::DayOfYear),
    ("ISODOW", Unit::IsoDayOfWeek),
    ("ISOYEAR", Unit::IsoYear),
    ("EPOCH", Unit::Epoch),
];

#[derive(Clone, Copy)]
pub(super) enum Length {
    Months(i64),
    Millis(i64),
}

impl Unit {
    pub(super) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_uppercase();
        let name = name.trim_start_matches("SQL_TSI_").trim_end_matches('S');
        NAMES
            .iter()
            .find(|(own, _)| *own == name)
            .map(|&(_, unit)| unit)
    }

    /// Checks a call's first argument while it is planned.
    pub(super) fn planned(site: &Site, fits: fn(Self) -> bool) -> Result<Self> {
        let name = site.word(0, "unit")?;
        Self::named(name).filter(|&unit| fits(unit)).ok_or_else(|| {
            let mut known = NAMES
                .iter()
                .filter(|(_, unit)| fits(*unit))
                .map(|(name, _)| name);
            site.invalid(format!(
                "cannot use the unit {} here. It takes {}",
                quoted(name),
                known.join(", ")
            ))
        })
    }

    /// A call's first argument, while it runs.
    pub(super) fn of(call: &Call) -> Result<Self> {
        let name = call.word(0);
        Self::named(name).ok_or_else(|| failure(format!("{} is not a unit", quoted(name))))
    }

    /// `None` for the units that only name a place in the calendar.
    pub(super) fn length(self) -> Option<Length> {
        Some(match self {
            Self::Millennium => Length::Months(12_000),
            Self::Century => Length::Months(1_200),
            Self::Decade => Length::Months(120),
            Self::Year => Length::Months(12),
            Self::Quarter => Length::Months(3),
            Self::Month => Length::Months(1),
            Self::Week => Length::Millis(7 * DAY_MILLIS),
            Self::Day => Length::Millis(DAY_MILLIS),
            Self::Hour => Length::Millis(HOUR_MILLIS),
            Self::Minute => Length::Millis(MINUTE_MILLIS),
            Self::Second => Length::Millis(1_000),
            Self::Millisecond => Length::Millis(1),
            _ => return None,
        })
    }

    pub(super) fn has_length(self) -> bool {
        self.length().is_some()
    }

    pub(super) fn is_within_a_day(self) -> bool {
        matches!(
            self,
            Self::Hour | Self::Minute | Self::Second | Self::Millisecond
        )
    }

    pub(super) fn add(self, count: i64, millis: i64) -> Result<i64> {
        let later = self.length().and_then(|length| match length {
            Length::Months(months) => months_later(millis, count.checked_mul(months)?),
            Length::Millis(length) => millis.checked_add(count.checked_mul(length)?),
        });
        later.ok_or_else(out_of_range)
    }

    /// The start of the unit in which a moment lies. A week starts on Monday,
    /// and a century in its year 1.
    #[inline]
    pub(super) fn start(self, millis: i64) -> Result<i64> {
        let cut = |length: i64, shift: i64| {
            let start = millis
                .checked_add(shift)
                .and_then(|shifted| millis.checked_sub(shifted.rem_euclid(length)));
            start.ok_or_else(out_of_range)
        };
        let first_of = |start: fn(i32, u32) -> (i32, u32)| {
            let date = date_of(millis)?;
            let (year, month) = start(date.year(), date.month());
            NaiveDate::from_ymd_opt(year, month, 1)
                .map(midnight)
                .ok_or_else(out_of_range)
        };
        match self {
            Self::Millennium => first_of(|year, _| (year - (year - 1).rem_euclid(1_000), 1)),
            Self::Century => first_of(|year, _| (year - (year - 1).rem_euclid(100), 1)),
            Self::Decade => first_of(|year, _| (year - year.rem_euclid(10), 1)),
            Self::Year => first_of(|year, _| (year, 1)),
            Self::Quarter => first_of(|year, month| (year, month - (month - 1) % 3)),
            Self::Month => first_of(|year, month| (year, month)),
            // 1970 began on a Thursday.
            Self::Week => cut(7 * DAY_MILLIS, 3 * DAY_MILLIS),
            Self::Day => cut(DAY_MILLIS, 0),
            Self::Hour => cut(HOUR_MILLIS, 0),
            Self::Minute => cut(MINUTE_MILLIS, 0),
            Self::Second => cut(1_000, 0),
            _ => Ok(millis),
        }
    }

    /// EXTRACT. Sunday is day 1, and weeks are those of ISO 8601.
    #[inline]
    pub(super) fn part(self, millis: i64) -> Result<i64> {
        let date = || date_of(millis);
        let clock = millis.rem_euclid(DAY_MILLIS);
        Ok(match self {
            Self::Millennium => ((date()?.year() - 1) / 1_000 + 1).into(),
            Self::Century => ((date()?.year() - 1) / 100 + 1).into(),
            Self::Decade => (date()?.year() / 10).into(),
            Self::Year => date()?.year().into(),
            Self::Quarter => date()?.quarter().into(),
            Self::Month => date()?.month().into(),
            Self::Week => date()?.iso_week().week().into(),
            Self::Day => date()?.day().into(),
            Self::DayOfWeek => date()?.weekday().number_from_sunday().into(),
            Self::DayOfYear => date()?.ordinal().into(),
            Self::IsoDayOfWeek => date()?.weekday().number_from_monday().into(),
            Self::IsoYear => date()?.iso_week().year().into(),
            Self::Epoch => millis / 1_000,
            Self::Hour | Self::Minute | Self::Second | Self::Millisecond => {
                self.part_of_span(clock)
            }
        })
    }

    /// EXTRACT from an interval of days and time.
    #[inline]
    pub(super) fn part_of_span(self, millis: i64) -> i64 {
        match self {
            Self::Day => millis / DAY_MILLIS,
            Self::Hour => millis / HOUR_MILLIS % 24,
            Self::Minute => millis / MINUTE_MILLIS % 60,
            Self::Second => millis / 1_000 % 60,
            Self::Millisecond => millis % MINUTE_MILLIS,
            Self::Epoch => millis / 1_000,
            Self::Quarter => 1,
            _ => 0,
        }
    }

    /// EXTRACT from an interval of years and months.
    pub(super) fn part_of_months(self, months: i64) -> Result<i64> {
        Ok(match (self, self.length()) {
            (Self::Epoch, _) => Self::Month.add(months, 0)? / 1_000,
            (Self::Month, _) => months % 12,
            (Self::Quarter, _) => (months % 12 - 1) / 3 + 1,
            (_, Some(Length::Months(length))) => months / length,
            _ => 0,
        })
    }
}

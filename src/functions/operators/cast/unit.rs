//! The unit in which an interval is counted as a number.

use crate::functions::operators::kind::Kind;
use crate::functions::operators::temporal::DAY_MILLIS;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Unit {
    kind: Kind,
    /// Its length in months or in milliseconds.
    pub(super) length: i64,
}

impl Unit {
    /// Of a range such as `day to second`, the last unit counts.
    pub(super) fn named(name: &str) -> Option<Self> {
        let (kind, length) = match name.rsplit(' ').next()?.to_ascii_lowercase().as_str() {
            "year" => (Kind::YearMonth, 12),
            "quarter" => (Kind::YearMonth, 3),
            "month" => (Kind::YearMonth, 1),
            "week" => (Kind::DayTime, 7 * DAY_MILLIS),
            "day" => (Kind::DayTime, DAY_MILLIS),
            "hour" => (Kind::DayTime, 3_600_000),
            "minute" => (Kind::DayTime, 60_000),
            "second" => (Kind::DayTime, 1_000),
            _ => return None,
        };
        Some(Self { kind, length })
    }

    /// The unit that was named, or else months or days.
    pub(super) fn for_interval(kind: Kind, named: Option<Self>) -> Self {
        let length = if kind == Kind::YearMonth {
            1
        } else {
            DAY_MILLIS
        };
        named
            .filter(|unit| unit.kind == kind)
            .unwrap_or(Self { kind, length })
    }

    pub(super) fn counts_months(self) -> bool {
        self.kind == Kind::YearMonth
    }

    pub(super) fn is_whole_days(self) -> bool {
        self.kind == Kind::DayTime && self.length % DAY_MILLIS == 0
    }
}

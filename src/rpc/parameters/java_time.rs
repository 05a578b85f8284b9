//! Recovers what a `java.sql` date, time or timestamp showed in the client, from
//! the instant that the driver sends for it.

use arrow::array::timezone::Tz;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// 1582-10-15. Before it, `java.sql` counts in the Julian calendar.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// 1972-01-08, since when every zone's offset is in quarters of an hour.
const ROUND_OFFSETS_SINCE: i64 = 737 * DAY;

const OUT_OF_RANGE: &str = "is not a day of the Gregorian calendar";

/// Days since the epoch.
pub(super) fn date(millis: i64, zone: Option<Tz>) -> Result<i32, &'static str> {
    let local = match zone {
        Some(_) => wall_clock(millis, zone)?,
        None => midnight_of_unknown_zone(millis)?,
    };
    gregorian_day(local.div_euclid(DAY))
        .and_then(|day| day.try_into().ok())
        .ok_or(OUT_OF_RANGE)
}

/// Milliseconds since midnight.
pub(super) fn time(millis: i64, zone: Option<Tz>) -> Result<i32, &'static str> {
    Ok(wall_clock(millis, zone)?.rem_euclid(DAY) as i32)
}

/// The wall clock, as milliseconds since the epoch.
pub(super) fn timestamp(millis: i64, zone: Option<Tz>) -> Result<i64, &'static str> {
    let local = wall_clock(millis, zone)?;
    Ok(gregorian_day(local.div_euclid(DAY)).ok_or(OUT_OF_RANGE)? * DAY + local.rem_euclid(DAY))
}

/// A date is sent as local midnight, whose time in UTC gives the zone away.
fn midnight_of_unknown_zone(millis: i64) -> Result<i64, &'static str> {
    let behind_utc = millis.rem_euclid(DAY);
    let step = if millis < ROUND_OFFSETS_SINCE {
        1000
    } else {
        15 * MINUTE
    };
    match behind_utc {
        // No zone has midnight then. It is an instant, read as timestamps are.
        _ if behind_utc % step != 0 => Ok(millis),
        _ if behind_utc == 10 * HOUR || behind_utc == 11 * HOUR => Err(
            "is a date that could be from either side of the date line. \
             Name your zone in the connection property parameter_time_zone",
        ),
        // Hawaii was once 10:30 behind. The Chathams' summer looks like 10:15.
        _ if behind_utc < 10 * HOUR || behind_utc == 10 * HOUR + 30 * MINUTE => Ok(millis),
        _ => millis.checked_add(DAY - behind_utc).ok_or(OUT_OF_RANGE),
    }
}

/// Without a zone, the client is taken to be in UTC.
fn wall_clock(millis: i64, zone: Option<Tz>) -> Result<i64, &'static str> {
    let instant = DateTime::from_timestamp_millis(millis)
        .ok_or(OUT_OF_RANGE)?
        .naive_utc();
    let seconds = zone
        .map_or(Some(0), |zone| java_offset(zone, instant))
        .ok_or(OUT_OF_RANGE)?;
    Ok(millis + i64::from(seconds) * 1000)
}

/// `java.util.TimeZone` differs from the zone database outside 1900 to 2099.
fn java_offset(zone: Tz, instant: NaiveDateTime) -> Option<i32> {
    let offset = |instant: NaiveDateTime| {
        zone.offset_from_utc_datetime(&instant)
            .fix()
            .local_minus_utc()
    };
    let start_of = |year, month| NaiveDate::from_ymd_opt(year, month, 1);
    match instant.year() {
        // Today's standard time.
        ..1900 => Some(offset(start_of(2030, 1)?.into()).min(offset(start_of(2030, 7)?.into()))),
        1900..2100 => Some(offset(instant)),
        // Today's rules go on, so a year with the same calendar stands in.
        year => {
            let calendar = |year| start_of(year, 1).map(|day| (day.weekday(), day.leap_year()));
            let twin = (2072..2100).find(|&twin| calendar(twin) == calendar(year))?;
            Some(offset(instant.with_year(twin)?))
        }
    }
}

/// The day whose Gregorian year, month and day are those that Java shows for `day`.
fn gregorian_day(day: i64) -> Option<i64> {
    if day >= FIRST_GREGORIAN_DAY {
        return Some(day);
    }
    // Years that start in March put the leap day last.
    let since_march_of_year_0 = day.checked_add(719_470)?;
    let year = (4 * since_march_of_year_0 + 3).div_euclid(1461);
    let day_of_year = since_march_of_year_0 - (1461 * year).div_euclid(4);
    let months = (5 * day_of_year + 2) / 153;
    let day_of_month = day_of_year - (153 * months + 2) / 5 + 1;
    let (year, month) = (year + months / 10, (months + 2) % 12 + 1);
    let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, month as u32, day_of_month as u32)?;
    Some(date.to_epoch_days().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn millis(instant: &str) -> i64 {
        DateTime::parse_from_rfc3339(instant)
            .unwrap()
            .timestamp_millis()
    }

    fn day(instant: &str, zone: Option<&str>) -> Result<String, &'static str> {
        let days = date(millis(instant), zone.map(|zone| zone.parse().unwrap()))?;
        Ok(NaiveDate::from_epoch_days(days).unwrap().to_string())
    }

    #[test]
    fn midnight_finds_its_day_without_a_zone() {
        for offset in [
            "Z", "-05:00", "-09:30", "-10:30", "+05:45", "+09:00", "+12:00", "+12:45", "+13:45",
        ] {
            for expected in ["2024-03-10", "1969-12-31", "9999-12-31"] {
                assert_eq!(
                    day(&format!("{expected}T00:00:00{offset}"), None).unwrap(),
                    expected,
                    "{offset}"
                );
            }
        }
        assert_eq!(day("2024-03-10T18:07:01.250Z", None).unwrap(), "2024-03-10");
    }

    #[test]
    fn a_day_near_the_date_line_needs_the_zone() {
        for (offset, zone) in [
            ("+13:00", "Pacific/Auckland"),
            ("-10:00", "Pacific/Honolulu"),
        ] {
            let midnight = format!("2024-01-10T00:00:00{offset}");
            assert!(
                day(&midnight, None)
                    .unwrap_err()
                    .contains("parameter_time_zone")
            );
            assert_eq!(day(&midnight, Some(zone)).unwrap(), "2024-01-10");
        }
    }

    #[test]
    fn old_days_are_read_in_the_julian_calendar() {
        // What `java.sql.Date.valueOf` gives in New York, in the Gregorian calendar.
        let cases = [
            ("0000-12-30T00:00:00-05:00", "0001-01-01"),
            ("1582-10-14T00:00:00-05:00", "1582-10-04"),
            ("1582-10-15T00:00:00-05:00", "1582-10-15"),
        ];
        for (instant, expected) in cases {
            assert_eq!(day(instant, None).unwrap(), expected);
            assert_eq!(day(instant, Some("America/New_York")).unwrap(), expected);
        }
    }

    #[test]
    fn a_timestamp_keeps_its_wall_clock() {
        let zone = Some("America/New_York".parse().unwrap());
        let cases = [
            ("2024-07-01", "-04:00"),
            ("2024-01-01", "-05:00"),
            ("9999-07-01", "-04:00"),
            ("1800-07-01", "-05:00"),
        ];
        for (day, offset) in cases {
            let sent = millis(&format!("{day}T12:34:56.789{offset}"));
            assert_eq!(
                timestamp(sent, zone),
                Ok(millis(&format!("{day}T12:34:56.789Z"))),
                "{day}"
            );
        }
        assert_eq!(
            time(-8 * HOUR, Some("Asia/Tokyo".parse().unwrap())),
            Ok(3_600_000)
        );
        assert_eq!(timestamp(i64::MAX, zone), Err(OUT_OF_RANGE));
    }
}

//! A cell of a client batch as text: as Dremio's JDBC driver shows it in
//! `getString`, or in the plain spelling of the shell and of JSON.

use std::fmt::{self, Debug, Display, Formatter, UpperExp, Write};

use arrow::array::{Array, AsArray};
use arrow::datatypes::*;
use chrono::{DateTime, NaiveDateTime, Timelike};

use super::json::{IsoInterval, Json};

/// The text of a cell, or `None` for a null.
pub fn cell(array: &dyn Array, row: usize) -> Option<String> {
    Text::of(array, row).map(|text| text.to_string())
}

/// Java's `Double.toString`: `100.0`, `9.9E-4`, `1.0E7`, `NaN`.
pub fn java_double(value: f64) -> String {
    JavaFloat(value).to_string()
}

/// Java's `Float.toString`.
pub fn java_float(value: f32) -> String {
    JavaFloat(value).to_string()
}

/// Displays a cell that is not null, as the driver does.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    array: &'a dyn Array,
    row: usize,
}

impl<'a> Text<'a> {
    /// `None` for a null.
    pub fn of(array: &'a dyn Array, row: usize) -> Option<Self> {
        let is_null = array.is_null(row) || array.data_type().is_null();
        (!is_null).then_some(Self { array, row })
    }

    pub fn plain(self) -> Plain<'a> {
        Plain(self)
    }

    pub(super) fn value<T: ArrowPrimitiveType>(self) -> T::Native {
        self.array.as_primitive::<T>().value(self.row)
    }

    /// False only for a float that is infinite or not a number.
    pub(super) fn is_finite(self) -> bool {
        match self.array.data_type() {
            DataType::Float32 => self.value::<Float32Type>().is_finite(),
            DataType::Float64 => self.value::<Float64Type>().is_finite(),
            _ => true,
        }
    }

    /// A date, time or timestamp. A time lies on 1970-01-01.
    pub(super) fn moment(self) -> NaiveDateTime {
        let millis = match self.array.data_type() {
            DataType::Date64 => self.value::<Date64Type>(),
            DataType::Time32(_) => self.value::<Time32MillisecondType>().into(),
            _ => self.value::<TimestampMillisecondType>(),
        };
        DateTime::from_timestamp_millis(millis).map_or(NaiveDateTime::MAX, |at| at.naive_utc())
    }
}

impl Display for Text<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        use DataType::*;
        let Self { array, row } = *self;
        match array.data_type() {
            Boolean => write!(out, "{}", array.as_boolean().value(row)),
            Int8 => write!(out, "{}", self.value::<Int8Type>()),
            Int16 => write!(out, "{}", self.value::<Int16Type>()),
            Int32 => write!(out, "{}", self.value::<Int32Type>()),
            Int64 => write!(out, "{}", self.value::<Int64Type>()),
            Float32 => write!(out, "{}", JavaFloat(self.value::<Float32Type>())),
            Float64 => write!(out, "{}", JavaFloat(self.value::<Float64Type>())),
            Decimal128(_, scale) => big_decimal(out, self.value::<Decimal128Type>(), *scale),
            Utf8 => out.write_str(array.as_string::<i32>().value(row)),
            Binary => escaped_bytes(out, array.as_binary::<i32>().value(row)),
            Date64 => write!(out, "{}", self.moment().date()),
            Time32(TimeUnit::Millisecond) => write!(out, "{}", self.moment().time()),
            Timestamp(TimeUnit::Millisecond, _) => timestamp(out, self.moment()),
            Interval(IntervalUnit::YearMonth) => {
                let months = self.value::<IntervalYearMonthType>();
                counted(out, months / 12, "year")?;
                counted(out, months % 12, "month")
            }
            Interval(IntervalUnit::DayTime) => {
                let span = self.value::<IntervalDayTimeType>();
                let [hours, minutes, seconds, millis] = clock(span.milliseconds);
                counted(out, span.days, "day")?;
                write!(out, "{hours}:{minutes}:{seconds}.{millis}")
            }
            List(_) | Struct(_) | Map(..) => write!(out, "{}", Json::as_in_jdbc(array, row)),
            other => write!(out, "<{other}>"),
        }
    }
}

/// Displays a cell without the driver's quirks: everyday numbers have no
/// exponent, intervals are ISO 8601, and nested values are [`Json::of`].
pub struct Plain<'a>(Text<'a>);

impl Display for Plain<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        use DataType::*;
        let Self(text @ Text { array, row }) = *self;
        match array.data_type() {
            Float32 if text.is_finite() => write!(out, "{:?}", text.value::<Float32Type>()),
            Float64 if text.is_finite() => write!(out, "{:?}", text.value::<Float64Type>()),
            Decimal128(_, scale @ 0..) => {
                plain_decimal(out, text.value::<Decimal128Type>(), scale.unsigned_abs())
            }
            Timestamp(TimeUnit::Millisecond, _) => write!(out, "{}", text.moment()),
            Interval(_) => write!(out, "{}", IsoInterval(array, row)),
            List(_) | Struct(_) | Map(..) => write!(out, "{}", Json::of(array, row)),
            _ => Display::fmt(&text, out),
        }
    }
}

/// Hours, minutes, seconds and milliseconds, each with the sign of `millis`.
pub(super) fn clock(millis: i32) -> [i32; 4] {
    let seconds = millis / 1_000;
    [
        seconds / 3_600,
        seconds / 60 % 60,
        seconds % 60,
        millis % 1_000,
    ]
}

fn counted(out: &mut Formatter, count: i32, unit: &str) -> fmt::Result {
    let plural = if count.unsigned_abs() == 1 { "" } else { "s" };
    write!(out, "{count} {unit}{plural} ")
}

fn timestamp(out: &mut Formatter, at: NaiveDateTime) -> fmt::Result {
    let (hour, minute, second) = (at.hour(), at.minute(), at.second());
    write!(out, "{} {hour:02}:{minute:02}:{second:02}.", at.date())?;
    match at.nanosecond() / 1_000_000 {
        millis if millis % 100 == 0 => write!(out, "{}", millis / 100),
        millis if millis % 10 == 0 => write!(out, "{:02}", millis / 10),
        millis => write!(out, "{millis:03}"),
    }
}

fn escaped_bytes(out: &mut Formatter, bytes: &[u8]) -> fmt::Result {
    bytes.iter().try_for_each(|&byte| match byte {
        b' '..=b'~' if byte != b'\\' => out.write_char(byte.into()),
        _ => write!(out, "\\x{byte:02X}"),
    })
}

fn plain_decimal(out: &mut Formatter, unscaled: i128, scale: u8) -> fmt::Result {
    if scale == 0 {
        return write!(out, "{unscaled}");
    }
    let sign = if unscaled < 0 { "-" } else { "" };
    let (magnitude, one) = (unscaled.unsigned_abs(), 10_u128.pow(scale.into()));
    let (whole, fraction, digits) = (magnitude / one, magnitude % one, usize::from(scale));
    write!(out, "{sign}{whole}.{fraction:0digits$}")
}

/// Java's `BigDecimal.toString`, which has an exponent below 10^-6.
fn big_decimal(out: &mut Formatter, unscaled: i128, scale: i8) -> fmt::Result {
    let magnitude = unscaled.unsigned_abs();
    let exponent = magnitude.checked_ilog10().unwrap_or(0) as i32 - i32::from(scale);
    if scale >= 0 && exponent >= -6 {
        return plain_decimal(out, unscaled, scale.unsigned_abs());
    }
    let sign = if unscaled < 0 { "-" } else { "" };
    let digits = magnitude.to_string();
    let (first, rest) = digits.split_at(1);
    let point = if rest.is_empty() { "" } else { "." };
    write!(out, "{sign}{first}{point}{rest}E{exponent:+}")
}

/// Displays an `f32` or an `f64` as Java does.
struct JavaFloat<F>(F);

impl<F: Copy + Into<f64> + Debug + UpperExp> Display for JavaFloat<F> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self(value) = *self;
        let wide: f64 = value.into();
        if wide.is_infinite() {
            out.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" })
        } else if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
            write!(out, "{value:?}")
        } else {
            match format!("{value:E}") {
                shortest if shortest.contains('.') => out.write_str(&shortest),
                // Java writes at least two digits, and the nearest two: 4.9E-324.
                _ => write!(out, "{value:.1E}"),
            }
        }
    }
}

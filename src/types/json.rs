//! A cell of a client batch as JSON, in our spelling or in the JDBC driver's.

use std::fmt::{self, Display, Formatter, Write};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, StringArray, StructArray};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::*;
use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use chrono::{Datelike, NaiveDateTime, Timelike};

use super::text::{Text, clock};
use super::{MILLIS_PER_DAY, Unfit};

/// Displays a cell as JSON without spaces.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    array: &'a dyn Array,
    row: usize,
    /// The driver leaves out null members, shows a map as a list of entries,
    /// and has its own forms for times.
    as_in_jdbc: bool,
}

impl<'a> Json<'a> {
    /// Maps are objects, bytes are Base64, and times and intervals are text.
    pub fn of(array: &'a dyn Array, row: usize) -> Self {
        Self {
            array,
            row,
            as_in_jdbc: false,
        }
    }

    pub(super) fn as_in_jdbc(array: &'a dyn Array, row: usize) -> Self {
        Self {
            as_in_jdbc: true,
            ..Self::of(array, row)
        }
    }

    fn at(self, array: &'a dyn Array, row: usize) -> Self {
        Self { array, row, ..self }
    }

    fn span(self, offsets: &[i32]) -> Range<usize> {
        offsets[self.row].as_usize()..offsets[self.row + 1].as_usize()
    }

    fn list(self, out: &mut Formatter, offsets: &[i32], elements: &'a dyn Array) -> fmt::Result {
        enclosed(out, ['[', ']'], self.span(offsets), |out, element| {
            self.at(elements, element).fmt(out)
        })
    }

    fn members(self, out: &mut Formatter, array: &'a StructArray) -> fmt::Result {
        let members = array.fields().iter().zip(array.columns());
        let shown =
            members.filter(|(_, member)| !self.as_in_jdbc || Text::of(member, self.row).is_some());
        enclosed(out, ['{', '}'], shown, |out, (field, member)| {
            write!(
                out,
                "{}:{}",
                Quoted(field.name()),
                self.at(member, self.row)
            )
        })
    }

    fn map(self, out: &mut Formatter, map: &'a MapArray) -> fmt::Result {
        enclosed(out, ['{', '}'], self.span(map.offsets()), |out, entry| {
            let value = self.at(map.values(), entry);
            match self.at(map.keys(), entry).to_string() {
                key if key.starts_with('"') => write!(out, "{key}:{value}"),
                key => write!(out, "{}:{value}", Quoted(&key)),
            }
        })
    }
}

impl Display for Json<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        use DataType::*;
        let Self { array, row, .. } = *self;
        let Some(text) = Text::of(array, row) else {
            return out.write_str("null");
        };
        match array.data_type() {
            List(_) => {
                let lists = array.as_list::<i32>();
                self.list(out, lists.offsets(), lists.values())
            }
            Map(..) if self.as_in_jdbc => {
                self.list(out, array.as_map().offsets(), array.as_map().entries())
            }
            Map(..) => self.map(out, array.as_map()),
            Struct(_) => self.members(out, array.as_struct()),
            Utf8 => Quoted(array.as_string::<i32>().value(row)).fmt(out),
            Binary => {
                let bytes = array.as_binary::<i32>().value(row);
                write!(out, "\"{}\"", Base64Display::new(bytes, &BASE64_STANDARD))
            }
            Float32 | Float64 if !text.is_finite() => write!(out, "\"{text}\""),
            Date64 | Time32(_) | Timestamp(..) if self.as_in_jdbc => fields(out, text.moment()),
            Interval(IntervalUnit::YearMonth) if self.as_in_jdbc => {
                match text.value::<IntervalYearMonthType>() {
                    0 => out.write_str("\"P0D\""),
                    months => write!(out, "\"P{months}M\""),
                }
            }
            Interval(_) if self.as_in_jdbc => seconds(out, text.value::<IntervalDayTimeType>()),
            Date64 | Time32(_) | Timestamp(..) | Interval(_) => {
                write!(out, "\"{}\"", text.plain())
            }
            _ if self.as_in_jdbc => text.fmt(out),
            _ => text.plain().fmt(out),
        }
    }
}

/// A client array as a column of JSON text. A null stays a null.
pub(super) fn column(array: &dyn Array) -> Result<ArrayRef, Unfit> {
    let mut text = String::new();
    let mut offsets = Vec::with_capacity(array.len() + 1);
    offsets.push(0);
    for row in 0..array.len() {
        if array.is_valid(row) {
            // Writing to a string cannot fail.
            let _ = write!(text, "{}", Json::of(array, row));
        }
        offsets.push(i32::try_from(text.len()).map_err(|_| Unfit::too_large("JSON text"))?);
    }
    Ok(Arc::new(StringArray::try_new(
        OffsetBuffer::new(offsets.into()),
        Buffer::from_vec(text.into_bytes()),
        array.nulls().cloned(),
    )?))
}

/// Displays text as a JSON string. Unlike `serde_json`, it writes escapes in
/// upper case, as the driver does.
pub struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let needs_escape = |byte: u8| byte < b' ' || byte == b'"' || byte == b'\\';
        let mut rest = self.0;
        out.write_char('"')?;
        while let Some(at) = rest.bytes().position(needs_escape) {
            out.write_str(&rest[..at])?;
            match rest.as_bytes()[at] {
                b'\n' => out.write_str("\\n"),
                b'\r' => out.write_str("\\r"),
                b'\t' => out.write_str("\\t"),
                0x08 => out.write_str("\\b"),
                0x0c => out.write_str("\\f"),
                byte @ (b'"' | b'\\') => write!(out, "\\{}", char::from(byte)),
                byte => write!(out, "\\u{byte:04X}"),
            }?;
            rest = &rest[at + 1..];
        }
        out.write_str(rest)?;
        out.write_char('"')
    }
}

/// Displays a row of an interval array in ISO 8601: `P1Y2M`, `P1DT2H3M4.005S`.
pub(super) struct IsoInterval<'a>(pub &'a dyn Array, pub usize);

impl Display for IsoInterval<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self(array, row) = *self;
        if let Some(months) = array.as_primitive_opt::<IntervalYearMonthType>() {
            let months = months.value(row);
            return write!(out, "P{}Y{}M", months / 12, months % 12);
        }
        let span = array.as_primitive::<IntervalDayTimeType>().value(row);
        write!(out, "P{}D", span.days)?;
        if span.milliseconds == 0 {
            return Ok(());
        }
        let [hours, minutes, seconds, millis] = clock(span.milliseconds);
        let seconds = f64::from(seconds * 1_000 + millis) / 1_000.0;
        write!(out, "T{hours}H{minutes}M{seconds}S")
    }
}

fn enclosed<T>(
    out: &mut Formatter,
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    write: impl Fn(&mut Formatter, T) -> fmt::Result,
) -> fmt::Result {
    out.write_char(open)?;
    for (position, item) in items.enumerate() {
        if position > 0 {
            out.write_char(',')?;
        }
        write(out, item)?;
    }
    out.write_char(close)
}

/// The driver's form of a nested time: its fields, less zero seconds.
fn fields(out: &mut Formatter, at: NaiveDateTime) -> fmt::Result {
    let (year, month, day) = (at.year(), at.month(), at.day());
    write!(out, "[{year},{month},{day},{},{}", at.hour(), at.minute())?;
    match (at.second(), at.nanosecond()) {
        (0, 0) => write!(out, "]"),
        (second, 0) => write!(out, ",{second}]"),
        (second, nanos) => write!(out, ",{second},{nanos}]"),
    }
}

/// The driver's form of a nested day-time interval.
fn seconds(out: &mut Formatter, span: IntervalDayTime) -> fmt::Result {
    let millis = i64::from(span.days) * MILLIS_PER_DAY + i64::from(span.milliseconds);
    let sign = if millis < 0 { "-" } else { "" };
    match millis.abs() {
        0 => out.write_str("0.0"),
        millis => write!(out, "{sign}{}.{:03}000000", millis / 1_000, millis % 1_000),
    }
}

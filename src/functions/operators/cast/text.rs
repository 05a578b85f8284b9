//! Spells values as Dremio does when it casts them to VARCHAR.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::{self, CastOptions};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::util::display::{FormatOptions, array_value_to_string};

use super::convert::{cast_array, counts};
use crate::error::Result;
use crate::functions::operators::kind::{DAY_TIME, YEAR_MONTH, working_type};
use crate::functions::operators::temporal::DAY_MILLIS;
use crate::types::text::{java_double, java_float};

/// The most characters of a value that an error message repeats.
const QUOTED_LENGTH: usize = 80;

pub(super) fn spell(values: &ArrayRef) -> Result<ArrayRef> {
    let working_type = working_type(values.data_type());
    let values = match working_type {
        DataType::Decimal128(..) => Arc::clone(values),
        _ => cast_array(values, &working_type)?,
    };
    Ok(match working_type {
        DataType::Float32 => each(values.as_primitive::<Float32Type>(), java_float),
        DataType::Float64 => each(values.as_primitive::<Float64Type>(), java_double),
        DAY_TIME => each(&counts(&values)?, day_time),
        YEAR_MONTH => each(&counts(&values)?, year_month),
        _ => {
            let format_options = FormatOptions::new()
                .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.3f"))
                .with_time_format(Some("%H:%M:%S%.3f"));
            let options = CastOptions {
                safe: true,
                format_options,
            };
            compute::cast_with_options(&values, &DataType::Utf8, &options)?
        }
    })
}

fn each<T, S: AsRef<str>>(
    values: impl IntoIterator<Item = Option<T>>,
    spell: impl Fn(T) -> S,
) -> ArrayRef {
    Arc::new(StringArray::from_iter(
        values.into_iter().map(|value| value.map(&spell)),
    ))
}

fn counted(count: i64, unit: &str) -> String {
    format!("{count} {unit}{}", if count.abs() == 1 { "" } else { "s" })
}

fn year_month(months: i64) -> String {
    format!(
        "{} {}",
        counted(months / 12, "year"),
        counted(months % 12, "month")
    )
}

fn day_time(millis: i64) -> String {
    let days = counted(millis / DAY_MILLIS, "day");
    let sign = if millis % DAY_MILLIS < 0 { "-" } else { "" };
    let clock = (millis % DAY_MILLIS).abs();
    let (hours, minutes, seconds) = (clock / 3_600_000, clock / 60_000 % 60, clock / 1_000 % 60);
    format!(
        "{days} {sign}{hours}:{minutes:02}:{seconds:02}.{:03}",
        clock % 1_000
    )
}

/// Keeps the first `length` characters of each value.
pub(super) fn truncate(text: ArrayRef, length: usize) -> Result<ArrayRef> {
    let views = compute::cast(&text, &DataType::Utf8View)?;
    let views = views.as_string_view();
    if views.lengths().all(|bytes| bytes as usize <= length) {
        return Ok(text);
    }
    Ok(compute::cast(
        &each(views, |cell| prefix(cell, length)),
        text.data_type(),
    )?)
}

fn prefix(text: &str, characters: usize) -> &str {
    let end = text.char_indices().nth(characters);
    end.map_or(text, |(end, _)| &text[..end])
}

/// One value, for an error message.
pub fn describe(values: &ArrayRef, row: usize) -> String {
    let value = values.slice(row, 1);
    let is_plain = value.data_type().is_string() || value.data_type().is_temporal();
    let spelt = if is_plain { None } else { spell(&value).ok() };
    let text = array_value_to_string(spelt.as_ref().unwrap_or(&value), 0).unwrap_or_default();
    if value.data_type().is_string() {
        return format!("'{}'", prefix(&text, QUOTED_LENGTH).escape_debug());
    }
    text
}

//! The functions that take a format string. Each has a `drill_` twin, since
//! Drill's clients write Joda patterns, in which `mm` is the minute.

mod date;
mod date_pattern;
mod digits;
mod number;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, Boolean, Date32, Float64, Int64};

use self::date::DateFormat;
use self::digits::Digits;
use self::number::NumberFormat;
use super::calendar::{at_query_start, out_of_range};
use super::operators::{
    self, Decimal as DecimalType, Kind, TIME, TIMESTAMP, cast_array, parse_timestamp,
};
use super::scalar::Param::{Date, Decimal, Double, Integer, Text, Time, Timestamp};
use super::scalar::{Call, Compiler, Function, TEXT, check_size, failure, quoted};
use crate::error::{Error, Result};

type DateFormats = &'static Compiler<DateFormat>;

static DREMIO: Compiler<DateFormat> = Compiler::new(DateFormat::dremio);
static JODA: Compiler<DateFormat> = Compiler::new(DateFormat::joda);
static NUMBERS: Compiler<NumberFormat> = Compiler::new(NumberFormat::new);

const SECONDS: i64 = 1_000;
const MILLIS: i64 = 1;

pub(super) fn functions() -> Vec<Function> {
    vec![
        to_char("to_char", &DREMIO),
        to_char("drill_to_char", &JODA),
        to_moment("to_date", Date32, &DREMIO, SECONDS),
        to_moment("drill_to_date", Date32, &JODA, MILLIS),
        to_moment("to_time", TIME, &DREMIO, SECONDS),
        to_moment("drill_to_time", TIME, &JODA, MILLIS),
        to_moment("to_timestamp", TIMESTAMP, &DREMIO, SECONDS),
        to_moment("drill_to_timestamp", TIMESTAMP, &JODA, SECONDS),
        unix_timestamp("unix_timestamp", &DREMIO, "YYYY-MM-DD HH24:MI:SS"),
        unix_timestamp("drill_unix_timestamp", &JODA, "yyyy-MM-dd HH:mm:ss"),
        Function::new("isdate").form(&[Text], Boolean, |call| {
            let text = call.column::<&str>(0);
            call.each_row(|row| {
                Ok(Some(
                    text(row)
                        .and_then(|text| parse_timestamp(text.trim()))
                        .is_some(),
                ))
            })
        }),
        Function::new("is_date")
            .also(&["is_time", "is_timestamp"])
            .form(&[Text, Text], Boolean, |call| {
                let (values, mut formats) = (call.values::<(&str, &str)>(), DREMIO.latest());
                call.each_row(|row| match values(row) {
                    Some((text, format)) => Ok(Some(formats.get(format)?.parse(text)?.is_some())),
                    None => Ok(Some(false)),
                })
            }),
        Function::new("to_number")
            .partial()
            .form(&[Text, Text], Float64, |call| {
                let mut formats = NUMBERS.latest();
                call.map(|(text, format)| {
                    formats
                        .get(format)?
                        .parse(text)
                        .ok_or_else(|| mismatch(text, format))
                })
            }),
        Function::new("format_number").form(&[Double, Integer], TEXT, |call| {
            call.write(|(value, places): (f64, i64), out| {
                let places = usize::try_from(places).unwrap_or(0);
                check_size(places)?;
                NumberFormat::grouped(places).print_double(value, out);
                Ok(())
            })
        }),
    ]
}

fn to_char(name: &'static str, formats: DateFormats) -> Function {
    let moment = move |call: &Call| {
        let mut formats = formats.latest();
        call.write(|(millis, format), out| formats.get(format)?.print(millis, out))
    };
    Function::new(name)
        .form(&[Timestamp, Text], TEXT, moment)
        .form(&[Time, Text], TEXT, moment)
        .form(&[Double, Text], TEXT, |call| {
            let mut formats = NUMBERS.latest();
            call.write(|(value, format), out| {
                formats
                    .get(format)
                    .map(|format| format.print_double(value, out))
            })
        })
        .form(&[Integer, Text], TEXT, |call| {
            let mut formats = NUMBERS.latest();
            call.write(|(value, format): (i64, &str), out| {
                formats
                    .get(format)
                    .map(|format| format.print(Digits::of_decimal(value.into(), 0), out))
            })
        })
        .form(&[Decimal, Text], TEXT, |call| {
            let (mut formats, scale) = (
                NUMBERS.latest(),
                DecimalType::of(call.arg(0).data_type()).scale,
            );
            call.write(|(value, format), out| {
                formats
                    .get(format)
                    .map(|format| format.print(Digits::of_decimal(value, scale), out))
            })
        })
}

/// A lone number counts steps of `step_millis` since 1970.
fn to_moment(
    name: &'static str,
    result: DataType,
    formats: DateFormats,
    step_millis: i64,
) -> Function {
    let cast = |call: &Call| cast_array(call.arg(0), call.result_type());
    let function = Function::new(name)
        .partial()
        .form(&[Text, Text, Integer], result.clone(), move |call| {
            parse(call, formats)
        })
        .optional(1)
        .form(&[Text], result.clone(), cast)
        .form(&[Integer], result.clone(), move |call| {
            call.map(|count: i64| count.checked_mul(step_millis).ok_or_else(out_of_range))
        })
        .form(&[Double], result.clone(), move |call| {
            call.map(|count: f64| match count.is_nan() {
                true => Err(out_of_range()),
                false => Ok((count * step_millis as f64) as i64),
            })
        })
        .form(&[Decimal], result.clone(), move |call| {
            let one = 10_i128.pow(
                DecimalType::of(call.arg(0).data_type())
                    .scale
                    .unsigned_abs(),
            );
            call.map(|count: i128| {
                let millis = count
                    .checked_mul(step_millis.into())
                    .map(|scaled| scaled / one);
                millis
                    .and_then(|millis| i64::try_from(millis).ok())
                    .ok_or_else(out_of_range)
            })
        })
        .form(&[Timestamp], result.clone(), cast);
    let function = function.form(
        if result == TIME { &[Time] } else { &[Date] },
        result.clone(),
        cast,
    );
    // A cast of a timestamp prunes files.
    function.rewrite(move |args, info| {
        let [value] = args else { return None };
        let is_timestamp = Kind::of(&info.get_data_type(value).ok()?) == Kind::Timestamp;
        is_timestamp.then(|| operators::cast(value.clone(), result.clone()))
    })
}

/// A third argument of 1 turns text that does not match into null.
fn parse(call: &Call, formats: DateFormats) -> Result<ArrayRef> {
    let mut formats = formats.latest();
    call.map_or_null(|(text, format, lenient): (&str, &str, Option<i64>)| {
        match formats.get(format)?.parse(text)? {
            None if lenient != Some(1) => Err(mismatch(text, format)),
            moment => Ok(moment),
        }
    })
}

fn unix_timestamp(name: &'static str, formats: DateFormats, usual: &'static str) -> Function {
    at_query_start(Function::new(name).partial(), Int64, SECONDS)
        .form(&[Text, Text], Int64, move |call| {
            let mut formats = formats.latest();
            call.map(|(text, format): (&str, Option<&str>)| {
                let format = format.unwrap_or(usual);
                Ok(formats
                    .get(format)?
                    .parse(text)?
                    .ok_or_else(|| mismatch(text, format))?
                    / SECONDS)
            })
        })
        .optional(1)
        .form(&[Timestamp], Int64, |call| {
            call.map(|millis: i64| Ok(millis / SECONDS))
        })
}

fn mismatch(text: &str, format: &str) -> Error {
    failure(format!(
        "{} does not match the format {}",
        quoted(text),
        quoted(format)
    ))
}

//! Reads the values that a driver binds to a prepared statement.

mod java_time;

use arrow::array::timezone::Tz;
use arrow::datatypes::DECIMAL128_MAX_PRECISION;

use super::proto::{BigDecimal, ParameterValue};
use crate::error::{ErrorKind, Result};
use crate::work::Parameter;

/// `zone` is the client's, if it named one. The driver itself does not.
pub(super) fn decode(values: Vec<ParameterValue>, zone: Option<Tz>) -> Result<Vec<Parameter>> {
    let decoded = (1..).zip(values).map(|(position, value)| {
        parameter(value, zone)
            .map_err(|fault| ErrorKind::Validation.error(format!("Parameter {position} {fault}")))
    });
    decoded.collect()
}

fn parameter(value: ParameterValue, zone: Option<Tz>) -> Result<Parameter, &'static str> {
    use ParameterValue as V;
    Ok(match value {
        V {
            is_null_value: Some(true),
            ..
        } => Parameter::Null,
        V {
            bool_value: Some(value),
            ..
        } => value.into(),
        V {
            short_value: Some(value),
            ..
        }
        | V {
            int_value: Some(value),
            ..
        } => value.into(),
        V {
            long_value: Some(value),
            ..
        } => value.into(),
        V {
            float_value: Some(value),
            ..
        } => value.into(),
        V {
            double_value: Some(value),
            ..
        } => value.into(),
        V {
            string_value: Some(value),
            ..
        } => value.into(),
        V {
            byte_array_value: Some(value),
            ..
        } => Parameter::Binary(Some(value)),
        V {
            big_decimal_value: Some(value),
            ..
        } => decimal(&value).ok_or("has more than 38 digits")?,
        V {
            date_value: Some(millis),
            ..
        } => Parameter::Date32(Some(java_time::date(millis, zone)?)),
        V {
            time_value: Some(millis),
            ..
        } => Parameter::Time32Millisecond(Some(java_time::time(millis, zone)?)),
        V {
            timestamp_value: Some(value),
            ..
        } => {
            Parameter::TimestampMillisecond(Some(java_time::timestamp(value.millis(), zone)?), None)
        }
        _ => return Err("has no value"),
    })
}

fn decimal(value: &BigDecimal) -> Option<Parameter> {
    let bytes = value.value();
    let is_negative = bytes.first().is_some_and(|byte| byte & 0x80 != 0);
    let mut extended = [if is_negative { 0xff } else { 0 }; 16];
    extended[16_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
    // Java writes 1E+3 with a scale of -3.
    let zeros = 10_i128.checked_pow(value.scale().min(0).unsigned_abs())?;
    let unscaled = i128::from_be_bytes(extended).checked_mul(zeros)?;
    let scale = i8::try_from(value.scale().max(0)).ok()?;
    let digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    let precision = digits.max(scale.unsigned_abs());
    (precision <= DECIMAL128_MAX_PRECISION).then_some(Parameter::Decimal128(
        Some(unscaled),
        precision,
        scale,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_keeps_its_value_or_is_refused() {
        let cases: &[(&[u8], _, _)] = &[
            (&[0xcf, 0xc7], 2, Some((-12345, 5, 2))),
            (&[0x00, 0x80], 0, Some((128, 3, 0))),
            (&[0], 0, Some((0, 1, 0))),
            (&[5], 4, Some((5, 4, 4))),
            (&[1], -3, Some((1000, 4, 0))),
            (&[1], -38, None),
            (&[1], 39, None),
            (&[1], i32::MIN, None),
            (&[1; 17], 0, None),
        ];
        for &(bytes, scale, expected) in cases {
            let value = BigDecimal {
                scale: Some(scale),
                precision: None,
                value: Some(bytes.to_vec()),
            };
            let expected = expected.map(|(value, precision, scale)| {
                Parameter::Decimal128(Some(value), precision, scale)
            });
            assert_eq!(decimal(&value), expected, "{bytes:?} at scale {scale}");
        }
    }
}

//! ROUND and its kin, on integers, decimals and doubles.

use std::cmp::Ordering;
use std::sync::LazyLock;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;

use super::{SAME, overflow};
use crate::error::Result;
use crate::functions::operators::Decimal as DecimalType;
use crate::functions::scalar::Param::{Decimal, Double, Integer};
use crate::functions::scalar::{Call, Function, Returns, Site};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    HalfAwayFromZero,
    HalfToEven,
    TowardsZero,
    Floor,
    Ceiling,
}

impl Mode {
    /// Whether a value that lies between two others goes to the one further from zero.
    fn goes_outwards(self, negative: bool, against_half: Ordering, inner_is_odd: bool) -> bool {
        match self {
            Self::HalfAwayFromZero => against_half.is_ge(),
            Self::HalfToEven => against_half.is_gt() || (against_half.is_eq() && inner_is_odd),
            Self::TowardsZero => false,
            Self::Floor => negative,
            Self::Ceiling => !negative,
        }
    }
}

pub(super) fn functions() -> Vec<Function> {
    let to_digits = |name, mode| {
        Function::new(name)
            .form(&[Double, Integer], SAME, move |call| doubles(call, mode))
            .optional(1)
            .form(&[Integer, Integer], SAME, move |call| integers(call, mode))
            .optional(1)
            .form(&[Decimal, Integer], decimal_type(mode), move |call| {
                decimals(call, mode)
            })
            .optional(1)
    };
    let to_whole = |name, mode, of_double: fn(f64) -> f64| {
        Function::new(name)
            .form(&[Double], SAME, move |call| call.map(|x| Ok(of_double(x))))
            .form(&[Integer], SAME, |call| Ok(call.arg(0).clone()))
            .form(&[Decimal], decimal_type(mode), move |call| {
                decimals(call, mode)
            })
    };
    vec![
        to_digits("round", Mode::HalfAwayFromZero),
        Function::new("bround")
            .form(&[Double, Integer], DataType::Float64, |call| {
                doubles(call, Mode::HalfToEven)
            })
            .optional(1),
        to_digits("truncate", Mode::TowardsZero).also(&["trunc"]),
        to_whole("floor", Mode::Floor, f64::floor),
        to_whole("ceil", Mode::Ceiling, f64::ceil).also(&["ceiling"]),
    ]
}

/// The scale shrinks to the digits asked for, if they are a constant.
fn decimal_type(mode: Mode) -> Returns {
    Returns::with(move |site: &Site| {
        let own = DecimalType::of(&site.types[0]);
        let asked = site
            .literal(1)
            .map(|digits| digits.cast_to(&DataType::Int32));
        let digits = match asked {
            _ if site.types.len() == 1 => Some(0),
            Some(Ok(ScalarValue::Int32(digits))) => digits,
            _ => None,
        };
        let scale = digits.map_or(own.scale, |digits| digits.clamp(0, own.scale.max(0)));
        let can_carry = mode != Mode::TowardsZero && digits.is_none_or(|digits| digits < own.scale);
        let precision = own.whole_digits() + scale + i32::from(can_carry);
        Ok(DecimalType::new(precision.clamp(1, 38), scale).data_type())
    })
}

fn integers(call: &Call, mode: Mode) -> Result<ArrayRef> {
    call.map(|(value, digits): (i64, Option<i64>)| {
        let rounded = rescale(value.into(), 0, digits.unwrap_or(0), 0, mode);
        rounded
            .and_then(|rounded| i64::try_from(rounded).ok())
            .ok_or_else(overflow)
    })
}

fn decimals(call: &Call, mode: Mode) -> Result<ArrayRef> {
    let own = DecimalType::of(call.arg(0).data_type());
    let result = DecimalType::of(call.result_type());
    let limit = 10_u128.pow(result.precision.unsigned_abs());
    call.map(|(value, digits): (i128, Option<i64>)| {
        let rounded = rescale(
            value,
            own.scale.into(),
            digits.unwrap_or(0),
            result.scale.into(),
            mode,
        );
        rounded
            .filter(|rounded| rounded.unsigned_abs() < limit)
            .ok_or_else(overflow)
    })
}

/// Rounds an unscaled value to `digits` places, and gives it with `new_scale`.
fn rescale(value: i128, scale: i64, digits: i64, new_scale: i64, mode: Mode) -> Option<i128> {
    let digits = digits.min(scale).min(new_scale);
    let Some(unit) = power_of_ten(scale.saturating_sub(digits)) else {
        return Some(0);
    };
    let size = value.unsigned_abs();
    // Dividing 128 bits costs several times as much.
    let inner = match (u64::try_from(size), u64::try_from(unit)) {
        (Ok(size), Ok(unit)) => u128::from(size / unit),
        _ => size / unit,
    };
    let rest = size - inner * unit;
    let outwards = rest > 0 && mode.goes_outwards(value < 0, (rest * 2).cmp(&unit), inner % 2 == 1);
    let size = (inner + u128::from(outwards)).checked_mul(power_of_ten(new_scale - digits)?)?;
    Some(i128::try_from(size).ok()? * value.signum())
}

fn power_of_ten(exponent: i64) -> Option<u128> {
    const POWERS: [u128; 39] = {
        let mut powers = [1; 39];
        let mut exponent = 1;
        while exponent < powers.len() {
            powers[exponent] = powers[exponent - 1] * 10;
            exponent += 1;
        }
        powers
    };
    POWERS.get(usize::try_from(exponent).ok()?).copied()
}

fn doubles(call: &Call, mode: Mode) -> Result<ArrayRef> {
    call.map(|(value, digits): (f64, Option<i64>)| {
        Ok(round_double(value, digits.unwrap_or(0), mode))
    })
}

pub(in crate::functions) fn round_half_up(value: f64, digits: i64) -> f64 {
    round_double(value, digits, Mode::HalfAwayFromZero)
}

/// Rounds a double as it is spelt, so that 1.005 is not 1.00499... To that end
/// it is compared with the doubles nearest to the decimals around it.
fn round_double(value: f64, digits: i64, mode: Mode) -> f64 {
    /// From here on a double has no fraction.
    const WHOLE: f64 = (1_u64 << 52) as f64;
    static POWERS: LazyLock<Vec<f64>> = LazyLock::new(|| {
        (0..=308)
            .flat_map(|exponent| format!("1e{exponent}").parse())
            .collect()
    });
    let (size, to_tens) = (value.abs(), digits < 0);
    let power = POWERS[digits.unsigned_abs().min(308) as usize];
    let scaled = if to_tens { size / power } else { size * power };
    let unscale = |count: f64| {
        if to_tens {
            count * power
        } else {
            count / power
        }
    };
    if scaled >= WHOLE || scaled.is_nan() {
        return value;
    }
    let nearest = (scaled + 0.5) as i64;
    let inner = nearest - i64::from(unscale(nearest as f64) > size);
    let outwards = unscale(inner as f64) < size && {
        let against_half = size.total_cmp(&unscale(inner as f64 + 0.5));
        mode.goes_outwards(value < 0.0, against_half, inner % 2 == 1)
    };
    // Adding zero drops the sign of a zero.
    unscale((inner + i64::from(outwards)) as f64).copysign(value) + 0.0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4096, ..ProptestConfig::default() })]

        #[test]
        fn a_double_rounds_like_the_decimal_that_spells_it(
            unscaled in -9_999_999_i128..9_999_999,
            scale in 0_i64..8,
            digits in -3_i64..8,
            mode in 0_usize..3,
        ) {
            let mode = [Mode::HalfAwayFromZero, Mode::HalfToEven, Mode::TowardsZero][mode];
            let double = |unscaled: i128| format!("{unscaled}e-{scale}").parse::<f64>().unwrap();
            let expected = double(rescale(unscaled, scale, digits, scale, mode).unwrap());
            prop_assert_eq!(round_double(double(unscaled), digits, mode), expected);
        }
    }
}

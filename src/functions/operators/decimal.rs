//! Decimal arithmetic with Dremio's result types. Results that lose digits
//! are rounded half away from zero.

use arrow::array::{Array, Decimal128Array};
use arrow::datatypes::{DataType, Decimal128Type, i256};

use super::arithmetic::Operation;
use super::kernel::{self, FailedAt};
use super::kind::plain;

pub(super) const MAX_PRECISION: i32 = 38;
/// The decimal places that a result keeps, however many digits it needs.
const MIN_SCALE: i32 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Decimal {
    pub precision: i32,
    pub scale: i32,
}

impl Decimal {
    /// Past 38 digits, decimal places give way to whole digits.
    pub fn new(precision: i32, scale: i32) -> Self {
        let excess = (precision - MAX_PRECISION).max(0);
        Self {
            precision: precision - excess,
            scale: (scale - excess).max(scale.min(MIN_SCALE)),
        }
    }

    /// The decimal that holds the values of an integer or decimal type.
    pub fn of(exact: &DataType) -> Self {
        match *plain(exact) {
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale)
            | DataType::Decimal256(precision, scale) => {
                let (precision, scale) = (i32::from(precision), i32::from(scale));
                Self::new(precision - scale.min(0), scale.max(0))
            }
            DataType::UInt64 => Self::new(20, 0),
            DataType::Int64 | DataType::UInt32 => Self::new(19, 0),
            _ => Self::new(10, 0),
        }
    }

    pub fn data_type(self) -> DataType {
        DataType::Decimal128(self.precision as u8, self.scale as i8)
    }

    pub fn whole_digits(self) -> i32 {
        self.precision - self.scale
    }

    /// The first unscaled value that is too large.
    pub(super) fn limit(self) -> u128 {
        10_u128.pow(self.precision.unsigned_abs())
    }

    pub(super) fn result(operation: Operation, left: Self, right: Self) -> Self {
        let scale = left.scale.max(right.scale);
        let (whole_digits, scale) = match operation {
            Operation::Add | Operation::Subtract => {
                (left.whole_digits().max(right.whole_digits()) + 1, scale)
            }
            Operation::Multiply => (
                left.whole_digits() + right.whole_digits() + 1,
                left.scale + right.scale,
            ),
            Operation::Divide | Operation::IeeeDivide => (
                left.whole_digits() + right.scale,
                MIN_SCALE.max(left.scale + right.precision + 1),
            ),
            Operation::Modulo => (left.whole_digits().min(right.whole_digits()), scale),
        };
        Self::new((whole_digits + scale).max(1), scale)
    }
}

/// The powers of ten that an operation scales its operands up by, and its
/// result down by.
#[derive(Clone, Copy)]
struct Shifts {
    left: u32,
    right: u32,
    result: u32,
}

impl Shifts {
    fn new(operation: Operation, left: i32, right: i32, result: i32) -> Self {
        let common = left.max(right);
        let (left, right, result) = match operation {
            Operation::Multiply => (0, 0, left + right - result),
            Operation::Divide | Operation::IeeeDivide => {
                let shift = result + right - left;
                (shift.max(0), shift.min(0), 0)
            }
            _ => (common - left, common - right, common - result),
        };
        Self {
            left: left.unsigned_abs(),
            right: right.unsigned_abs(),
            result: result.unsigned_abs(),
        }
    }
}

pub(super) fn apply(
    operation: Operation,
    left: &dyn Array,
    right: &dyn Array,
    result: Decimal,
) -> Result<Decimal128Array, FailedAt> {
    let scale = |operand: &dyn Array| Decimal::of(operand.data_type()).scale;
    let shifts = Shifts::new(operation, scale(left), scale(right), result.scale);
    let exact = move |left, right| wide(operation, shifts, left, right);
    let factor = |shift| 10_i64.checked_pow(shift).map(i128::from);
    // With 64-bit operands and factors, nothing below can pass 38 digits.
    let values = match (factor(shifts.left), factor(shifts.right), shifts.result) {
        (Some(a), Some(b), 0) => match operation {
            Operation::Add => narrow_first(left, right, |l, r| Some(l * a + r * b), exact),
            Operation::Subtract => narrow_first(left, right, |l, r| Some(l * a - r * b), exact),
            Operation::Multiply => narrow_first(left, right, |l, r| Some(l * r), exact),
            Operation::Modulo => {
                narrow_first(left, right, |l, r| (l * a).checked_rem(r * b), exact)
            }
            Operation::Divide | Operation::IeeeDivide => {
                narrow_first(left, right, |l, r| divide_rounding(l * a, r * b), exact)
            }
        },
        _ => narrow_first(left, right, exact, exact),
    };
    Ok(values?.with_data_type(result.data_type()))
}

/// Nearly all values fit in 64 bits, where `narrow` needs no checks.
fn narrow_first(
    left: &dyn Array,
    right: &dyn Array,
    narrow: impl Fn(i128, i128) -> Option<i128>,
    wide: impl Fn(i128, i128) -> Option<i128>,
) -> Result<Decimal128Array, FailedAt> {
    kernel::binary::<Decimal128Type, Decimal128Type, _>(left, right, |left, right| {
        match (i64::try_from(left), i64::try_from(right)) {
            (Ok(left), Ok(right)) => narrow(left.into(), right.into()),
            _ => wide(left, right),
        }
    })
}

#[inline(never)]
fn wide(operation: Operation, shifts: Shifts, left: i128, right: i128) -> Option<i128> {
    let power = |shift| i256::from_i128(10).checked_pow(shift);
    let left = i256::from_i128(left).checked_mul(power(shifts.left)?)?;
    let right = i256::from_i128(right).checked_mul(power(shifts.right)?)?;
    let (dividend, divisor) = match operation {
        Operation::Add => (left.checked_add(right)?, power(shifts.result)?),
        Operation::Subtract => (left.checked_sub(right)?, power(shifts.result)?),
        Operation::Multiply => (left.checked_mul(right)?, power(shifts.result)?),
        Operation::Modulo => (left.checked_rem(right)?, power(shifts.result)?),
        Operation::Divide | Operation::IeeeDivide => (left, right),
    };
    let half: i256 = divisor.wrapping_abs() >> 1_u8;
    let nudge = if dividend.is_negative() { -half } else { half };
    let rounded = dividend
        .checked_add(nudge)?
        .checked_div(divisor)?
        .to_i128()?;
    (rounded.unsigned_abs() < Decimal::new(MAX_PRECISION, 0).limit()).then_some(rounded)
}

pub(super) fn divide_rounding(dividend: i128, divisor: i128) -> Option<i128> {
    let nudge = divisor.checked_abs()? / 2 * dividend.signum();
    dividend.checked_add(nudge)?.checked_div(divisor)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn result_types_are_dremios() {
        let cases = [
            (Operation::Subtract, (10, 0), (15, 2), (16, 2)),
            (Operation::Multiply, (15, 2), (16, 2), (32, 4)),
            (Operation::Multiply, (32, 4), (16, 2), (38, 6)),
            (Operation::Multiply, (38, 10), (38, 10), (38, 6)),
            (Operation::Divide, (19, 0), (7, 2), (29, 8)),
            (Operation::Divide, (38, 2), (38, 2), (38, 6)),
            (Operation::Add, (38, 0), (38, 10), (38, 6)),
            (Operation::Modulo, (10, 2), (4, 1), (5, 2)),
        ];
        let decimal = |(precision, scale)| Decimal { precision, scale };
        for (operation, left, right, expected) in cases {
            let result = Decimal::result(operation, decimal(left), decimal(right));
            assert_eq!(
                result,
                decimal(expected),
                "{operation:?} {left:?} {right:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_narrow_path_agrees_with_the_wide_one(
            left: i64,
            right in prop_oneof![any::<i64>(), -3..3_i64],
            left_scale in 0..19,
            right_scale in 0..19,
        ) {
            let types = [left_scale, right_scale].map(|scale| Decimal::new(19, scale));
            let column = |value: i64, decimal: Decimal| {
                Decimal128Array::from(vec![i128::from(value)]).with_data_type(decimal.data_type())
            };
            for operation in Operation::ALL {
                let result = Decimal::result(operation, types[0], types[1]);
                let shifts = Shifts::new(operation, left_scale, right_scale, result.scale);
                let got = apply(operation, &column(left, types[0]), &column(right, types[1]), result);
                let expected = wide(operation, shifts, left.into(), right.into());
                prop_assert_eq!(got.ok().map(|array| array.value(0)), expected);
            }
        }
    }
}

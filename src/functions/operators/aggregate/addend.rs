//! The types that SUM adds up, each with a wider total that cannot overflow.

use std::fmt::Debug;
use std::ops::Add;

use arrow::datatypes::{
    ArrowPrimitiveType, Decimal128Type, Float64Type, Int64Type, IntervalDayTime,
    IntervalDayTimeType, IntervalYearMonthType, i256,
};

use crate::functions::operators::decimal::{Decimal, MAX_PRECISION};
use crate::functions::operators::temporal::Counted;

pub(super) trait Addend: ArrowPrimitiveType + Debug + Send + Sync {
    type Total: Copy + Debug + Default + Add<Output = Self::Total> + Send + Sync;

    fn widen(value: Self::Native) -> Self::Total;

    fn narrow(total: Self::Total) -> Option<Self::Native>;

    fn add(left: Self::Native, right: Self::Native) -> Option<Self::Native> {
        Self::narrow(Self::widen(left) + Self::widen(right))
    }

    /// Equal for values that DISTINCT takes as one.
    fn key(value: Self::Native) -> i128;
}

impl Addend for Int64Type {
    type Total = i128;

    fn widen(value: i64) -> i128 {
        value.into()
    }

    fn narrow(total: i128) -> Option<i64> {
        total.try_into().ok()
    }

    fn add(left: i64, right: i64) -> Option<i64> {
        left.checked_add(right)
    }

    fn key(value: i64) -> i128 {
        value.into()
    }
}

impl Addend for Decimal128Type {
    type Total = i256;

    fn widen(value: i128) -> i256 {
        i256::from_i128(value)
    }

    fn narrow(total: i256) -> Option<i128> {
        let limit = Decimal::new(MAX_PRECISION, 0).limit();
        total.to_i128().filter(|total| total.unsigned_abs() < limit)
    }

    /// The 38 digits are checked once for each group, when it is read.
    fn add(left: i128, right: i128) -> Option<i128> {
        left.checked_add(right)
    }

    fn key(value: i128) -> i128 {
        value
    }
}

impl Addend for Float64Type {
    type Total = f64;

    fn widen(value: f64) -> f64 {
        value
    }

    fn narrow(total: f64) -> Option<f64> {
        Some(total)
    }

    fn key(value: f64) -> i128 {
        value.to_bits().into()
    }
}

impl Addend for IntervalDayTimeType {
    type Total = i128;

    fn widen(value: IntervalDayTime) -> i128 {
        Self::count(value).into()
    }

    fn narrow(total: i128) -> Option<IntervalDayTime> {
        Self::from_count(total.try_into().ok()?)
    }

    fn key(value: IntervalDayTime) -> i128 {
        Self::widen(value)
    }
}

impl Addend for IntervalYearMonthType {
    type Total = i128;

    fn widen(months: i32) -> i128 {
        months.into()
    }

    fn narrow(total: i128) -> Option<i32> {
        total.try_into().ok()
    }

    fn key(months: i32) -> i128 {
        months.into()
    }
}

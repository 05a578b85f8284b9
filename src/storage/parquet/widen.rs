//! The type that holds a column whose type differs between files.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, Field, FieldRef, Fields, TimeUnit,
};

use crate::names;

/// `None` where some value would be lost. `fits_double` says whether the
/// column's 64-bit integers are all small enough for a DOUBLE.
pub(super) fn widen(
    left: &DataType,
    right: &DataType,
    fits_double: &dyn Fn() -> bool,
) -> Option<DataType> {
    if left == right {
        return Some(left.clone());
    }
    one_way(left, right, fits_double).or_else(|| one_way(right, left, fits_double))
}

fn one_way(left: &DataType, right: &DataType, fits_double: &dyn Fn() -> bool) -> Option<DataType> {
    let (left_bytes, right_bytes) = (left.primitive_width(), right.primitive_width());
    let is_text = |it: &DataType| matches!(it, Utf8 | LargeUtf8 | Utf8View);
    let is_bytes = |it: &DataType| matches!(it, Binary | LargeBinary | BinaryView);
    Some(match (left, right) {
        (Null, other) => other.clone(),
        _ if left.is_integer() && right.is_integer() => integer(left, right)?,
        _ if left.is_floating() && right.is_floating() && left_bytes < right_bytes => right.clone(),
        _ if left.is_integer() && right.is_floating() => {
            (left_bytes < Some(8) || fits_double()).then_some(Float64)?
        }
        (Decimal128(..) | Decimal256(..), _) => decimal(left, right)?,
        _ if is_text(left) && is_text(right) => Utf8View,
        _ if is_bytes(left) && is_bytes(right) => BinaryView,
        (FixedSizeBinary(_), FixedSizeBinary(_) | BinaryView) => BinaryView,
        (Date32, Date64) | (Date32 | Date64, Timestamp(..)) => right.clone(),
        (Timestamp(left, _), Timestamp(right, _)) => Timestamp(*left.max(right), None),
        (Duration(left), Duration(right)) => Duration(*left.max(right)),
        (Time32(_) | Time64(_), Time32(_) | Time64(_)) => Time64(TimeUnit::Nanosecond),
        (List(left) | LargeList(left), List(right) | LargeList(right)) => List(child(left, right)?),
        (Struct(left), Struct(right)) => Struct(members(left, right)?),
        (Map(left, _), Map(right, _)) => Map(entries(left, right)?, false),
        _ => return None,
    })
}

fn integer(left: &DataType, right: &DataType) -> Option<DataType> {
    let is_signed = left.is_signed_integer() || right.is_signed_integer();
    let bytes = |it: &DataType| {
        let needs_sign = is_signed && it.is_unsigned_integer();
        Some(it.primitive_width()? * if needs_sign { 2 } else { 1 })
    };
    Some(match (is_signed, bytes(left)?.max(bytes(right)?)) {
        (true, ..=4) => Int32,
        (true, 8) | (false, ..=4) => Int64,
        (false, _) => UInt64,
        (true, _) => Decimal128(20, 0),
    })
}

fn decimal(left: &DataType, right: &DataType) -> Option<DataType> {
    let digits = |it: &DataType| match it {
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            Some((i16::from(*precision) - i16::from(*scale), *scale))
        }
        Int64 | UInt64 => Some((20, 0)),
        _ => it.is_integer().then_some((10, 0)),
    };
    let (left, right) = (digits(left)?, digits(right)?);
    let scale = left.1.max(right.1);
    match u8::try_from(left.0.max(right.0) + i16::from(scale)).ok()? {
        precision @ ..=DECIMAL128_MAX_PRECISION => Some(Decimal128(precision, scale)),
        precision @ ..=DECIMAL256_MAX_PRECISION => Some(Decimal256(precision, scale)),
        _ => None,
    }
}

fn child(left: &Field, right: &Field) -> Option<FieldRef> {
    let data_type = widen(left.data_type(), right.data_type(), &|| false)?;
    let is_nullable = left.is_nullable() || right.is_nullable();
    Some(Arc::new(Field::new(left.name(), data_type, is_nullable)))
}

fn members(left: &Fields, right: &Fields) -> Option<Fields> {
    let optional = |field: &Field| Arc::new(field.clone().with_nullable(true));
    let mut merged: Vec<_> = left.iter().map(|field| optional(field)).collect();
    for field in right {
        match merged.iter_mut().find(|it| it.name() == field.name()) {
            Some(known) => *known = child(known, field)?,
            // The engine would read a member under another spelling as null.
            None if left.iter().any(|it| names::same(it.name(), field.name())) => return None,
            None => merged.push(optional(field)),
        }
    }
    Some(merged.into())
}

fn entries(left: &Field, right: &Field) -> Option<FieldRef> {
    let (Struct(ours), Struct(theirs)) = (left.data_type(), right.data_type()) else {
        return None;
    };
    let pair = ours.iter().zip(theirs).map(|it| child(it.0, it.1));
    let pair = Struct(pair.collect::<Option<_>>()?);
    Some(Arc::new(Field::new(left.name(), pair, false)))
}

/// A type as a message names it.
pub(super) fn describe(data_type: &DataType) -> String {
    match data_type {
        Struct(fields) => {
            let member = |it: &FieldRef| format!("{} {}", it.name(), describe(it.data_type()));
            let members: Vec<_> = fields.iter().map(member).collect();
            format!("ROW({})", members.join(", "))
        }
        List(item) | LargeList(item) => format!("ARRAY({})", describe(item.data_type())),
        other => crate::types::SqlType::of(other).name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_widen_only_where_nothing_is_lost() {
        let millis = Timestamp(TimeUnit::Millisecond, None);
        let micros = Timestamp(TimeUnit::Microsecond, None);
        let cases = [
            (Int32, Int64, Some(Int64)),
            (UInt32, Int8, Some(Int64)),
            (UInt64, Int64, Some(Decimal128(20, 0))),
            (Int32, Float32, Some(Float64)),
            (Int64, Float64, None),
            (Decimal128(5, 2), Decimal128(6, 5), Some(Decimal128(8, 5))),
            (
                Decimal128(38, 2),
                Decimal128(38, 4),
                Some(Decimal256(40, 4)),
            ),
            (Decimal128(5, 2), Int32, Some(Decimal128(12, 2))),
            (Decimal128(5, 2), Float64, None),
            (millis.clone(), micros.clone(), Some(micros)),
            (Date32, millis.clone(), Some(millis)),
            (Null, Utf8View, Some(Utf8View)),
            (Int32, Utf8View, None),
        ];
        for (left, right, expected) in cases {
            assert_eq!(widen(&left, &right, &|| false), expected, "{left}, {right}");
            assert_eq!(widen(&right, &left, &|| false), expected, "{right}, {left}");
        }
    }
}

//! Applies an operation that can fail to whole columns.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::scalar::ScalarValue;

/// The row on which an operation had no answer.
pub(super) struct FailedAt(pub(super) usize);

/// An operand as an array. A constant has one row, which stands for all.
pub fn operand(value: &ColumnarValue) -> Result<ArrayRef> {
    match value {
        ColumnarValue::Array(array) => Ok(Arc::clone(array)),
        ColumnarValue::Scalar(scalar) => scalar.to_array(),
    }
}

/// The result of an operation on `operands`, constant if they all are.
pub fn outcome(result: ArrayRef, operands: &[ColumnarValue]) -> Result<ColumnarValue> {
    let is_constant = |value| matches!(value, &ColumnarValue::Scalar(_));
    if operands.iter().all(is_constant) {
        return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
    }
    Ok(ColumnarValue::Array(result))
}

pub(super) fn unary<I: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    input: &dyn Array,
    operation: impl Fn(I::Native) -> Option<O::Native>,
) -> Result<PrimitiveArray<O>, FailedAt> {
    let input = input.as_primitive::<I>();
    let results = input.values().iter().map(|&value| operation(value));
    collect(results, input.nulls().cloned())
}

/// Either side may be a one-row constant.
pub(super) fn binary<L, R, O>(
    left: &dyn Array,
    right: &dyn Array,
    operation: impl Fn(L::Native, R::Native) -> Option<O::Native>,
) -> Result<PrimitiveArray<O>, FailedAt>
where
    L: ArrowPrimitiveType,
    R: ArrowPrimitiveType,
    O: ArrowPrimitiveType,
{
    let (lefts, rights) = (left.as_primitive::<L>(), right.as_primitive::<R>());
    if left.len() == right.len() {
        let pairs = lefts.values().iter().zip(rights.values().iter());
        let nulls = NullBuffer::union(left.nulls(), right.nulls());
        collect(pairs.map(|(&left, &right)| operation(left, right)), nulls)
    } else if right.len() == 1 {
        match rights.iter().next().flatten() {
            Some(constant) => unary::<L, O>(left, |value| operation(value, constant)),
            None => Ok(PrimitiveArray::new_null(left.len())),
        }
    } else {
        match lefts.iter().next().flatten() {
            Some(constant) => unary::<R, O>(right, |value| operation(constant, value)),
            None => Ok(PrimitiveArray::new_null(right.len())),
        }
    }
}

/// Computes every slot, null or not, so that the loop has no exit. Only after
/// a failure does it look at whether that slot held a value.
fn collect<O: ArrowPrimitiveType>(
    results: impl Iterator<Item = Option<O::Native>> + Clone,
    nulls: Option<NullBuffer>,
) -> Result<PrimitiveArray<O>, FailedAt> {
    let mut failed = false;
    let values = results.clone().map(|result| {
        failed |= result.is_none();
        result.unwrap_or_default()
    });
    let values: Vec<_> = values.collect();
    if failed {
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let mut rows = results.enumerate();
        if let Some((row, _)) = rows.find(|(row, result)| result.is_none() && is_valid(*row)) {
            return Err(FailedAt(row));
        }
    }
    Ok(PrimitiveArray::new(values.into(), nulls))
}

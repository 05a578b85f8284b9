//! The integer types that joins and groups have fast paths for.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{DataType, Date32Type, Int32Type};

pub(super) fn is_integer_key(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Int32 | DataType::Int64 | DataType::Date32
    )
}

pub(super) fn narrow_keys(array: &dyn Array) -> &[i32] {
    match array.as_primitive_opt::<Int32Type>() {
        Some(integers) => integers.values(),
        None => array.as_primitive::<Date32Type>().values(),
    }
}

/// Evaluates `$body` with `$keys` as the `i64` or `i32` values of `$array`.
macro_rules! with_keys {
    ($array:expr, |$keys:ident| $body:expr) => {
        match $array.as_primitive_opt::<arrow::datatypes::Int64Type>() {
            Some(wide) => {
                let $keys = &wide.values()[..];
                $body
            }
            None => {
                let $keys = crate::engine::taps::keys::narrow_keys($array);
                $body
            }
        }
    };
}
pub(super) use with_keys;

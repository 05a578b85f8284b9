//! Clears the values beneath nulls.
//!
//! The engine leaves old values there, such as those that a view hides with
//! `CASE`. Buffers go out whole, so a client could read them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, GenericByteArray, make_array};
use arrow::buffer::{Buffer, MutableBuffer, NullBuffer};
use arrow::datatypes::{ByteArrayType, DataType};

use super::Unfit;

/// Takes an array of a client type. Its children, if any, are cleared already.
pub(super) fn clear(array: ArrayRef) -> Result<ArrayRef, Unfit> {
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(array);
    };
    let cleared = match array.data_type() {
        DataType::Utf8 => variable(array.as_string::<i32>()),
        DataType::Binary => variable(array.as_binary::<i32>()),
        DataType::Boolean => {
            let values = array.as_boolean().values() & nulls.inner();
            Some(Arc::new(BooleanArray::new(values, Some(nulls.clone()))) as _)
        }
        other => match other.primitive_width() {
            Some(width) => fixed(&array, width, nulls)?,
            None => None,
        },
    };
    Ok(cleared.unwrap_or(array))
}

fn variable<T: ByteArrayType>(array: &GenericByteArray<T>) -> Option<ArrayRef> {
    let hides_values = array.offsets().has_non_empty_nulls(array.nulls());
    hides_values.then(|| Arc::new(array.iter().collect::<GenericByteArray<T>>()) as _)
}

fn fixed(array: &dyn Array, width: usize, nulls: &NullBuffer) -> Result<Option<ArrayRef>, Unfit> {
    let data = array.to_data();
    let values = &data.buffers()[0][data.offset() * width..][..data.len() * width];
    let null_rows = !nulls.inner();
    let slots = || {
        null_rows
            .set_slices()
            .map(|(start, end)| start * width..end * width)
    };
    if slots().all(|slots| values[slots].iter().fold(0, |any, byte| any | byte) == 0) {
        return Ok(None);
    }
    let mut cleared = MutableBuffer::new(values.len());
    cleared.extend_from_slice(values);
    slots().for_each(|slots| cleared[slots].fill(0));
    let data = data
        .into_builder()
        .offset(0)
        .buffers(vec![Buffer::from(cleared)]);
    Ok(Some(make_array(data.build()?)))
}

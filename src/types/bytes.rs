//! Lays the values of a view array end to end.
//!
//! Most text leaves the engine as views, so this is the hottest conversion. It
//! sizes the output once, and moves short values without a call to `memcpy`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BinaryViewArray, StringArray, StringViewArray};
use arrow::array::{ByteView, GenericByteViewArray};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::{ByteViewType, ToByteSlice};

use super::Unfit;

/// A view holds a value of up to this length itself.
const MAX_INLINE: usize = 12;
const VIEW_SIZE: usize = size_of::<u128>();

pub(super) fn from_string_views(views: &StringViewArray) -> Result<ArrayRef, Unfit> {
    let (offsets, data) = concatenate(views).ok_or_else(|| Unfit::too_large("VARCHAR"))?;
    let nulls = views.nulls().cloned();
    Ok(Arc::new(StringArray::try_new(offsets, data, nulls)?))
}

pub(super) fn from_binary_views(views: &BinaryViewArray) -> Result<ArrayRef, Unfit> {
    let (offsets, data) = concatenate(views).ok_or_else(|| Unfit::too_large("VARBINARY"))?;
    let nulls = views.nulls().cloned();
    Ok(Arc::new(BinaryArray::try_new(offsets, data, nulls)?))
}

/// `None` if the values are too long for 32-bit offsets.
fn concatenate<T: ByteViewType + ?Sized>(
    array: &GenericByteViewArray<T>,
) -> Option<(OffsetBuffer<i32>, Buffer)> {
    if array.null_count() == 0 && array.lengths().fold(0, u32::max) as usize <= MAX_INLINE {
        return concatenate_short(array.views());
    }
    let total = array.total_bytes_len();
    i32::try_from(total).ok()?;
    // A short value is written as a whole view, whose tail the next overwrites.
    let mut data = vec![0; total + VIEW_SIZE];
    let mut offsets = vec![0; array.len() + 1];
    let (buffers, nulls) = (array.data_buffers(), array.nulls());
    let mut end = 0;
    for (row, (&view, offset)) in array.views().iter().zip(&mut offsets[1..]).enumerate() {
        if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            let length = view as u32 as usize;
            if length <= MAX_INLINE {
                data[end..end + VIEW_SIZE].copy_from_slice(&(view >> 32).to_le_bytes());
            } else {
                let view = ByteView::from(view);
                let source = &buffers[view.buffer_index as usize][view.offset as usize..];
                data[end..end + length].copy_from_slice(&source[..length]);
            }
            end += length;
        }
        *offset = end as i32;
    }
    data.truncate(total);
    Some((OffsetBuffer::new(offsets.into()), Buffer::from_vec(data)))
}

/// The same for values that are all in their views, in a loop without branches.
fn concatenate_short(views: &[u128]) -> Option<(OffsetBuffer<i32>, Buffer)> {
    let total: usize = views.iter().map(|&view| view as u32 as usize).sum();
    i32::try_from(total).ok()?;
    let mut data = vec![0; total + VIEW_SIZE];
    let mut offsets = vec![0; views.len() + 1];
    let mut end = 0;
    for (view, offset) in views
        .to_byte_slice()
        .as_chunks::<VIEW_SIZE>()
        .0
        .iter()
        .zip(&mut offsets[1..])
    {
        let (length, value) = view.split_at(VIEW_SIZE - MAX_INLINE);
        data[end..end + MAX_INLINE].copy_from_slice(value);
        end += usize::from(length[0]);
        *offset = end as i32;
    }
    data.truncate(total);
    Some((OffsetBuffer::new(offsets.into()), Buffer::from_vec(data)))
}

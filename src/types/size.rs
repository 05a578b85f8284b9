//! How many bytes a batch's rows take on the wire.
//!
//! Arrow's own figure is the capacity of the buffers, which overstates a slice
//! and understates a dictionary, each without bound.

use std::ops::Range;

use arrow::array::{
    Array, AsArray, GenericByteViewArray, GenericListViewArray, OffsetSizeTrait, RecordBatch,
    downcast_dictionary_array, downcast_run_array,
};
use arrow::datatypes::{ArrowNativeType, ByteViewType, DataType};

use super::client_type;

const OFFSET: usize = size_of::<i32>();

/// About the size of an engine or client batch once it is encoded. It reads
/// offsets, view lengths and dictionary keys, never the values.
pub fn wire_size(batch: &RecordBatch) -> usize {
    let columns = batch.columns().iter();
    columns.map(|column| size(column, 0..column.len())).sum()
}

fn size(array: &dyn Array, rows: Range<usize>) -> usize {
    rows.len().div_ceil(8) + values_size(array, rows)
}

/// The size of `rows`, apart from their validity.
fn values_size(array: &dyn Array, rows: Range<usize>) -> usize {
    use DataType::*;
    let count = rows.len();
    let variable = match array.data_type() {
        Utf8 => span(array.as_string::<i32>().offsets(), rows).len(),
        LargeUtf8 => span(array.as_string::<i64>().offsets(), rows).len(),
        Binary => span(array.as_binary::<i32>().offsets(), rows).len(),
        LargeBinary => span(array.as_binary::<i64>().offsets(), rows).len(),
        Utf8View => views_size(array.as_string_view(), rows),
        BinaryView => views_size(array.as_binary_view(), rows),
        FixedSizeBinary(width) => count * width.as_usize(),
        List(_) => {
            let lists = array.as_list::<i32>();
            size(lists.values(), span(lists.offsets(), rows))
        }
        LargeList(_) => {
            let lists = array.as_list::<i64>();
            size(lists.values(), span(lists.offsets(), rows))
        }
        FixedSizeList(_, length) => {
            let elements = rows.start * length.as_usize()..rows.end * length.as_usize();
            size(array.as_fixed_size_list().values(), elements)
        }
        ListView(_) => list_views_size(array.as_list_view::<i32>(), rows),
        LargeListView(_) => list_views_size(array.as_list_view::<i64>(), rows),
        Map(..) => size(
            array.as_map().entries(),
            span(array.as_map().offsets(), rows),
        ),
        Struct(_) => {
            let members = array.as_struct().columns().iter();
            return members.map(|member| size(member, rows.clone())).sum();
        }
        Dictionary(..) => return dictionary_size(array, rows),
        RunEndEncoded(..) => return runs_size(array, rows),
        Boolean => return count.div_ceil(8),
        fixed => return count * fixed_width(fixed).unwrap_or(size_of::<i128>()),
    };
    count * OFFSET + variable
}

fn fixed_width(engine: &DataType) -> Option<usize> {
    client_type(engine)?.primitive_width()
}

fn span<O: OffsetSizeTrait>(offsets: &[O], rows: Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}

fn views_size<T: ByteViewType>(array: &GenericByteViewArray<T>, rows: Range<usize>) -> usize {
    let lengths = array.views()[rows].iter().map(|&view| view as u32 as usize);
    lengths.sum()
}

fn list_views_size<O: OffsetSizeTrait>(
    lists: &GenericListViewArray<O>,
    rows: Range<usize>,
) -> usize {
    rows.map(|row| {
        let start = lists.value_offset(row).as_usize();
        size(
            lists.values(),
            start..start + lists.value_size(row).as_usize(),
        )
    })
    .sum()
}

fn dictionary_size(array: &dyn Array, rows: Range<usize>) -> usize {
    if let Some(width) = fixed_width(array.data_type()) {
        return rows.len() * width;
    }
    downcast_dictionary_array!(
        array => {
            let keys = array.keys().values()[rows].iter().map(|key| key.as_usize());
            picked_size(array.values(), keys)
        }
        _ => 0,
    )
}

fn runs_size(array: &dyn Array, rows: Range<usize>) -> usize {
    downcast_run_array!(
        array => picked_size(array.values(), rows.map(|row| array.get_physical_index(row))),
        _ => 0,
    )
}

/// The size of the values at `positions`. Where there are fewer values than
/// positions, each is measured only once.
fn picked_size(values: &dyn Array, positions: impl ExactSizeIterator<Item = usize>) -> usize {
    let measure = |position: usize| values_size(values, position..position + 1);
    let repeats = values.len() < positions.len();
    // The key of a null may point anywhere.
    let positions = positions.map(|position| (position < values.len()).then_some(position));
    if repeats {
        let sizes: Vec<usize> = (0..values.len()).map(measure).collect();
        positions.map(|at| at.map_or(OFFSET, |at| sizes[at])).sum()
    } else {
        positions.map(|at| at.map_or(OFFSET, measure)).sum()
    }
}

//! Converts engine arrays to their client types, sharing the buffers that fit.
//!
//! Only values that a client would see are converted, so that one outside a
//! slice or beneath a null can neither fail a query nor reach the wire.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, GenericListViewArray, ListArray, MapArray,
    OffsetSizeTrait, RecordBatch, RecordBatchOptions, StructArray, UInt64Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options, nullif, take};
use arrow::datatypes::{DataType, Fields, SchemaRef};

use super::{Unfit, bytes, hidden, json, schema, temporal};
use crate::error::Result;

/// Converts an engine batch to `client_schema`'s answer for it.
pub fn to_client(batch: &RecordBatch, client_schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(client_schema.fields());
    let columns = columns.map(|(column, field)| {
        convert(column, field.data_type()).map_err(|unfit| unfit.in_column(field.name()))
    });
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(client_schema),
        columns.collect::<Result<_>>()?,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )?)
}

fn convert(array: &ArrayRef, target: &DataType) -> Result<ArrayRef, Unfit> {
    hidden::clear(change_type(&unpack(array)?, target)?)
}

fn change_type(array: &ArrayRef, target: &DataType) -> Result<ArrayRef, Unfit> {
    use DataType::*;
    match (array.data_type(), target) {
        (Null, _) => Ok(new_null_array(target, array.len())),
        (source, Utf8) if source.is_nested() => {
            json::column(&convert(array, &schema::resolve(source)?)?)
        }
        (_, List(element)) => {
            let (offsets, elements) = visible_elements(array)?;
            let elements = convert(&elements, element.data_type())?;
            let nulls = array.nulls().cloned();
            let lists = ListArray::try_new(Arc::clone(element), offsets, elements, nulls)?;
            Ok(Arc::new(lists))
        }
        (Map(..), Map(entry, _)) => {
            let (offsets, entries) = visible_elements(array)?;
            let entries = convert(&entries, entry.data_type())?.as_struct().clone();
            let nulls = array.nulls().cloned();
            let maps = MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, false)?;
            Ok(Arc::new(maps))
        }
        (Struct(_), Struct(members)) => structs(array.as_struct(), members),
        (Utf8View, Utf8) => bytes::from_string_views(array.as_string_view()),
        (BinaryView, Binary) => bytes::from_binary_views(array.as_binary_view()),
        (source, _) if source.is_temporal() => temporal::to_millis(array),
        (source, _) if source == target => Ok(Arc::clone(array)),
        (source, Decimal128(precision, scale)) => exact_cast(array, target).map_err(|_| {
            Unfit::Holds(format!(
                "a {source} value too large for DECIMAL({precision}, {scale})"
            ))
        }),
        _ => exact_cast(array, target),
    }
}

/// Fails where Arrow's default would give a null.
fn exact_cast(array: &dyn Array, target: &DataType) -> Result<ArrayRef, Unfit> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(array, target, &options)?)
}

/// Spells out dictionaries and runs.
fn unpack(array: &ArrayRef) -> Result<ArrayRef, Unfit> {
    match array.data_type() {
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            unpack(&take(dictionary.values(), dictionary.keys(), None)?)
        }
        DataType::RunEndEncoded(_, values) => unpack(&exact_cast(array, values.data_type())?),
        _ => Ok(Arc::clone(array)),
    }
}

fn structs(array: &StructArray, fields: &Fields) -> Result<ArrayRef, Unfit> {
    let is_null = array
        .nulls()
        .map(|nulls| BooleanArray::from(!nulls.inner()));
    let members = array.columns().iter().zip(fields).map(|(member, field)| {
        let member = match &is_null {
            Some(is_null) => nullif(&unpack(member)?, is_null)?,
            None => Arc::clone(member),
        };
        convert(&member, field.data_type())
    });
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        members.collect::<Result<_, _>>()?,
        array.nulls().cloned(),
        array.len(),
    )?))
}

/// Offsets from 0, and exactly the elements that they span.
type Elements = (OffsetBuffer<i32>, ArrayRef);

fn visible_elements(array: &dyn Array) -> Result<Elements, Unfit> {
    let nulls = array.nulls();
    match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            trim(lists.offsets(), lists.values(), nulls)
        }
        DataType::Map(..) => trim(array.as_map().offsets(), array.as_map().entries(), nulls),
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            gather(spans(lists.offsets()), lists.values(), nulls)
        }
        DataType::FixedSizeList(_, size) => {
            let size = *size as usize;
            let spans = (0..array.len()).map(|row| row * size..(row + 1) * size);
            gather(spans, array.as_fixed_size_list().values(), nulls)
        }
        DataType::ListView(_) => gather_views(array.as_list_view::<i32>()),
        DataType::LargeListView(_) => gather_views(array.as_list_view::<i64>()),
        other => Err(Unfit::Holds(format!("a {other} in place of an ARRAY"))),
    }
}

fn trim(
    offsets: &OffsetBuffer<i32>,
    elements: &dyn Array,
    nulls: Option<&NullBuffer>,
) -> Result<Elements, Unfit> {
    if offsets.has_non_empty_nulls(nulls) {
        return gather(spans(offsets), elements, nulls);
    }
    let (start, end) = (offsets[0], offsets[offsets.len() - 1]);
    let elements = elements.slice(start as usize, (end - start) as usize);
    Ok((offsets.clone().subtract(start), elements))
}

fn spans<O: OffsetSizeTrait>(offsets: &[O]) -> impl Iterator<Item = Range<usize>> {
    offsets
        .windows(2)
        .map(|pair| pair[0].as_usize()..pair[1].as_usize())
}

fn gather_views<O: OffsetSizeTrait>(lists: &GenericListViewArray<O>) -> Result<Elements, Unfit> {
    let spans = lists.offsets().iter().zip(lists.sizes());
    let spans = spans.map(|(start, size)| start.as_usize()..start.as_usize() + size.as_usize());
    gather(spans, lists.values(), lists.nulls())
}

/// Lays the spans of the rows that are not null end to end.
fn gather(
    spans: impl Iterator<Item = Range<usize>>,
    elements: &dyn Array,
    nulls: Option<&NullBuffer>,
) -> Result<Elements, Unfit> {
    let mut offsets = vec![0];
    let mut visible: Vec<Range<usize>> = Vec::new();
    let mut count = 0;
    for (row, span) in spans.enumerate() {
        if !span.is_empty() && nulls.is_none_or(|nulls| nulls.is_valid(row)) {
            count += span.len();
            match visible.last_mut() {
                Some(last) if last.end == span.start => last.end = span.end,
                _ => visible.push(span),
            }
        }
        offsets.push(i32::try_from(count).map_err(|_| Unfit::too_large("ARRAY"))?);
    }
    let elements = match visible.as_slice() {
        [] => elements.slice(0, 0),
        [span] => elements.slice(span.start, span.len()),
        _ => {
            let positions = visible
                .into_iter()
                .flatten()
                .map(|position| position as u64);
            take(elements, &UInt64Array::from_iter_values(positions), None)?
        }
    };
    Ok((OffsetBuffer::new(offsets.into()), elements))
}

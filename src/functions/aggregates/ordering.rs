//! Collects values in an order: each is packed into a row with its sort keys,
//! and each group's rows are sorted at the end. The engine's own way keeps an
//! object for every value and key, and is several times slower.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result;

fn members(types: impl Iterator<Item = DataType>) -> Fields {
    types
        .enumerate()
        .map(|(position, own)| Field::new(position.to_string(), own, true))
        .collect()
}

/// The field that [`pack`] gives for a value and its keys.
pub(super) fn packed_field(value: &FieldRef, keys: Vec<DataType>) -> FieldRef {
    let types = [value.data_type().clone()].into_iter().chain(keys);
    Arc::new(Field::new_struct("row", members(types), true))
}

/// A row is null where its value is.
pub(super) fn pack(columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let members = members(columns.iter().map(|column| column.data_type().clone()));
    let nulls = columns[0].logical_nulls();
    Ok(Arc::new(StructArray::try_new(members, columns, nulls)?))
}

/// Turns lists of packed rows into sorted lists of their values.
pub(super) fn unpack(lists: &ArrayRef, order: &[SortOptions]) -> Result<ArrayRef> {
    let (_, offsets, rows, nulls) = lists.as_list::<i32>().clone().into_parts();
    let (values, keys) = rows.as_struct().columns().split_at(1);
    let fields = keys.iter().zip(order);
    let fields =
        fields.map(|(key, &options)| SortField::new_with_options(key.data_type().clone(), options));
    let keys = RowConverter::new(fields.collect())?.convert_columns(keys)?;
    let mut places: Vec<_> = (0..rows.len() as u32).collect();
    for ends in offsets.windows(2) {
        places[ends[0] as usize..ends[1] as usize].sort_by_key(|&place| keys.row(place as usize));
    }
    let values = take(&values[0], &UInt32Array::from(places), None)?;
    let element = Field::new_list_field(values.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(
        element.into(),
        offsets,
        values,
        nulls,
    )?))
}

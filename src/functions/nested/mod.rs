//! Functions on lists, maps and structs, and their JSON form.

mod building;
mod item;
mod json;
mod lists;
mod totals;

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, make_comparator};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType;
use datafusion::logical_expr::binary::comparison_coercion;

pub(super) use self::lists::joined;
use super::operators::{cast_array, comparison_type, sql_name};
use super::scalar::{Function, place_in};
use crate::error::{ErrorKind, Result};

pub(super) fn functions() -> Vec<Function> {
    let groups = [
        vec![item::function()],
        json::functions(),
        lists::functions(),
        building::functions(),
        totals::functions(),
    ];
    groups.into_iter().flatten().collect()
}

/// The elements of all rows of a list column.
fn elements(lists: &ArrayRef) -> &ArrayRef {
    lists.as_list::<i32>().values()
}

fn element_type(list: &DataType) -> DataType {
    match list {
        DataType::List(element) => element.data_type().clone(),
        _ => DataType::Null,
    }
}

/// The type in which elements are compared with a value that is sought.
fn search_type(element: &DataType, sought: &DataType) -> Result<DataType> {
    let common = comparison_type(element, sought).or_else(|| comparison_coercion(element, sought));
    common.ok_or_else(|| {
        let (element, sought) = (sql_name(element), sql_name(sought));
        ErrorKind::Validation.error(format!(
            "Cannot look for {sought} among values of {element}"
        ))
    })
}

/// Tells whether an element equals a row's value of `sought`. Nulls equal each other.
fn equality(
    elements: &ArrayRef,
    sought: &ArrayRef,
) -> Result<impl Fn(usize, usize) -> bool + use<>> {
    let common = search_type(elements.data_type(), sought.data_type())?;
    let (elements, sought) = (cast_array(elements, &common)?, cast_array(sought, &common)?);
    let (compare, place) = (
        make_comparator(&elements, &sought, SortOptions::default())?,
        place_in(&sought),
    );
    Ok(move |element, row| compare(element, place(row)).is_eq())
}

/// One element for each row, or null.
fn pick(elements: &ArrayRef, places: impl Iterator<Item = Option<usize>>) -> Result<ArrayRef> {
    let places: UInt64Array = places.map(|place| Some(place? as u64)).collect();
    Ok(take(elements, &places, None)?)
}

/// The place of the element at `index` from 0, if the list is that long.
fn nth(mut list: Range<usize>, index: i64) -> Option<usize> {
    list.nth(index.try_into().ok()?)
}

fn is_null(elements: &dyn Array) -> impl Fn(usize) -> bool + use<> {
    let nulls = elements.logical_nulls();
    move |place| nulls.as_ref().is_some_and(|nulls| nulls.is_null(place))
}

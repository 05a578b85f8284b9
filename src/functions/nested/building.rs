//! Functions that make lists and maps with new elements.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Int32Array, Int64Builder, ListArray, ListBuilder, MapArray, StructArray,
    make_comparator, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, interleave};
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::lists::from_either_end;
use super::{element_type, elements, is_null, nth, pick, search_type};
use crate::error::Result;
use crate::functions::operators::cast_array;
use crate::functions::scalar::Param::{Any, Integer, List};
use crate::functions::scalar::{Call, Function, Returns, Site, failure, place_in};
use crate::types::map_of;

/// What an element costs while its list is built.
const ELEMENT_BYTES: usize = 16;

pub(super) fn functions() -> Vec<Function> {
    let with_value = |site: &Site| {
        Ok(DataType::new_list(
            search_type(&element_type(&site.types[0]), &site.types[2])?,
            true,
        ))
    };
    let counts = |site: &Site| Ok(map_of(element_type(&site.types[0]), DataType::Int32));
    vec![
        Function::new("array_generate_range")
            .form(
                &[Integer; 3],
                DataType::new_list(DataType::Int32, true),
                range,
            )
            .optional(1),
        Function::new("array_insert").form(
            &[List, Integer, Any],
            Returns::with(with_value),
            insert,
        ),
        Function::new("array_frequency").form(&[List], Returns::with(counts), frequencies),
        Function::new("map_construct")
            .form(&[Any, Any], Returns::with(map_type), map)
            .repeating(),
    ]
}

/// The end is left out.
fn range(call: &Call) -> Result<ArrayRef> {
    let (mut lists, mut budget) = (ListBuilder::new(Int64Builder::new()), call.budget());
    for values in (0..call.rows()).map(call.values::<(i64, i64, Option<i64>)>()) {
        if let Some((start, end, step)) = values {
            let (start, step) = (i128::from(start), i128::from(step.unwrap_or(1)));
            let count = (i128::from(end) - start + step - step.signum()).checked_div(step);
            let count = count
                .ok_or_else(|| failure("The step of a range cannot be 0"))?
                .max(0);
            budget.spend((count as usize).saturating_mul(ELEMENT_BYTES))?;
            lists
                .values()
                .extend((0..count).map(|index| Some((start + index * step) as i64)));
        }
        lists.append(values.is_some());
    }
    Ok(Arc::new(lists.finish()))
}

/// A position past the end is reached with nulls.
fn insert(call: &Call) -> Result<ArrayRef> {
    const OLD: usize = 0;
    const NEW: usize = 1;
    const GAP: usize = 2;
    let DataType::List(field) = call.result_type() else {
        return Err(failure("ARRAY_INSERT must give a list"));
    };
    let (list, index) = (call.column::<Range<usize>>(0), call.column::<i64>(1));
    let (place, mut budget) = (place_in(call.arg(2)), call.budget());
    let (mut sources, mut lengths, mut valid) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0..call.rows() {
        let (given, before) = (list(row).zip(index(row)), sources.len());
        valid.push(given.is_some());
        if let Some((list, index)) = given {
            let index = from_either_end(index, &list);
            budget.spend(
                list.len()
                    .max(index.max(0) as usize)
                    .saturating_mul(ELEMENT_BYTES),
            )?;
            let old = |index| nth(list.clone(), index).map_or((GAP, 0), |place| (OLD, place));
            sources.extend((0..index).map(old));
            sources.extend((index >= 0).then_some((NEW, place(row))));
            sources.extend((index.max(0)..list.len() as i64).map(old));
        }
        lengths.push(sources.len() - before);
    }
    let old = cast_array(elements(call.arg(0)), field.data_type())?;
    let new = cast_array(call.arg(2), field.data_type())?;
    let values = interleave(
        &[&old, &new, &new_null_array(field.data_type(), 1)],
        &sources,
    )?;
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(
        Arc::clone(field),
        offsets,
        values,
        Some(valid.into()),
    )?))
}

/// How often each value that is not null occurs, in the values' order.
fn frequencies(call: &Call) -> Result<ArrayRef> {
    let elements = elements(call.arg(0));
    let (compare, is_null) = (
        make_comparator(elements, elements, SortOptions::default())?,
        is_null(elements),
    );
    let (mut runs, mut lengths) = (Vec::new(), Vec::new());
    for list in (0..call.rows()).map(call.values::<Range<usize>>()) {
        let present = list.into_iter().flatten().filter(|&place| !is_null(place));
        let (sorted, before) = (
            present.sorted_by(|&left, &right| compare(left, right)),
            runs.len(),
        );
        runs.extend(sorted.dedup_by_with_count(|&left, &right| compare(left, right).is_eq()));
        lengths.push(runs.len() - before);
    }
    let keys = pick(elements, runs.iter().map(|&(_, place)| Some(place)))?;
    let counts = Int32Array::from_iter_values(runs.iter().map(|&(count, _)| count as i32));
    maps(call, [keys, Arc::new(counts)], lengths, call.nulls())
}

/// The type that every second one of `types` can be cast to.
fn common_type(types: &[DataType]) -> Result<DataType> {
    types
        .iter()
        .step_by(2)
        .try_fold(DataType::Null, |common, own| search_type(&common, own))
}

fn map_type(site: &Site) -> Result<DataType> {
    if site.types.len() % 2 == 1 {
        return Err(site.invalid("needs a value for each key"));
    }
    Ok(map_of(
        common_type(&site.types)?,
        common_type(&site.types[1..])?,
    ))
}

fn map(call: &Call) -> Result<ArrayRef> {
    let interleaved = |args: &[ArrayRef]| -> Result<ArrayRef> {
        let common = common_type(&args.iter().map(|arg| arg.data_type().clone()).collect_vec())?;
        let columns: Vec<_> = args
            .iter()
            .step_by(2)
            .map(|arg| cast_array(arg, &common))
            .try_collect()?;
        let columns: Vec<&dyn Array> = columns.iter().map(AsRef::as_ref).collect();
        let cells = (0..call.rows()).cartesian_product(0..columns.len());
        let sources = cells.map(|(row, column)| (column, place_in(columns[column])(row)));
        Ok(interleave(&columns, &sources.collect_vec())?)
    };
    let (keys, values) = (interleaved(call.args())?, interleaved(&call.args()[1..])?);
    if keys.logical_null_count() > 0 {
        return Err(failure("A map's key cannot be null"));
    }
    maps(
        call,
        [keys, values],
        vec![call.args().len() / 2; call.rows()],
        None,
    )
}

fn maps(
    call: &Call,
    columns: [ArrayRef; 2],
    lengths: Vec<usize>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    if let DataType::Map(entry, sorted) = call.result_type()
        && let DataType::Struct(members) = entry.data_type()
    {
        let entries = StructArray::try_new(members.clone(), columns.into(), None)?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        return Ok(Arc::new(MapArray::try_new(
            Arc::clone(entry),
            offsets,
            entries,
            nulls,
            *sorted,
        )?));
    }
    Err(failure("The function must give a map"))
}

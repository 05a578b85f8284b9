//! The `ARRAY_` functions. Positions count from 0, and a null list gives null.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::{self, Boolean, Int32};
use datafusion::functions_nested::{array_has, concat, set_ops};
use datafusion::logical_expr::ScalarUDF;

use super::{element_type, elements, equality, is_null, nth, pick, search_type};
use crate::error::Result;
use crate::functions::operators::cast_array;
use crate::functions::scalar::Param::{self, Any, Integer, List, Map, Text};
use crate::functions::scalar::{Call, Function, Returns, Site, TEXT, Value, with_nulls};
use crate::functions::text::append;

const SAME: Returns = Returns::Argument(0);

pub(super) fn functions() -> Vec<Function> {
    let size = |call: &Call| call.map(|list: Range<usize>| Ok(list.len() as i64));
    let searching = |list: usize, result: Option<DataType>| {
        Returns::with(move |site: &Site| {
            search_type(&element_type(&site.types[list]), &site.types[1 - list])?;
            Ok(result.clone().unwrap_or_else(|| site.types[list].clone()))
        })
    };
    vec![
        Function::new("cardinality")
            .also(&["array_size", "array_length", "size"])
            .form(&[List], Int32, size)
            .form(&[Map], Int32, size),
        Function::new("array_contains").form(&[List, Any], searching(0, Some(Boolean)), contains),
        Function::new("array_position").form(&[Any, List], searching(1, Some(Int32)), position),
        Function::new("array_to_string").form(&[List, Text], TEXT, to_string),
        Function::new("array_remove").form(&[List, Any], searching(0, None), |call| {
            let is_sought = &equality(elements(call.arg(0)), call.arg(1))?;
            select(call, |row, list: Range<usize>| {
                list.filter(move |&place| !is_sought(place, row))
            })
        }),
        Function::new("array_compact").form(&[List], SAME, |call| {
            let is_null = &is_null(elements(call.arg(0)));
            select(call, |_, list: Range<usize>| {
                list.filter(move |&place| !is_null(place))
            })
        }),
        Function::new("array_remove_at").form(&[List, Integer], SAME, |call| {
            select(call, |_, (list, index): (Range<usize>, i64)| {
                let removed = nth(list.clone(), from_either_end(index, &list));
                list.filter(move |&place| Some(place) != removed)
            })
        }),
        Function::new("array_slice")
            .form(&[List, Integer, Integer], SAME, |call| {
                select(call, |_, values| slice(values))
            })
            .optional(1),
        Function::new("sublist").form(&[List, Integer, Integer], SAME, |call| {
            select(call, |_, values| sublist(values))
        }),
        from_the_engine("array_append", &[List, Any], concat::array_append_udf()),
        from_the_engine("array_prepend", &[Any, List], concat::array_prepend_udf()),
        from_the_engine("array_cat", &[List, List], concat::array_concat_udf())
            .also(&["array_concat"]),
        from_the_engine("array_distinct", &[List], set_ops::array_distinct_udf()),
        from_the_engine("set_union", &[List, List], set_ops::array_union_udf()),
        from_the_engine(
            "array_intersection",
            &[List, List],
            set_ops::array_intersect_udf(),
        ),
        from_the_engine(
            "arrays_overlap",
            &[List, List],
            array_has::array_has_any_udf(),
        ),
    ]
}

/// The engine takes a null list for an empty one.
fn from_the_engine(
    name: &'static str,
    params: &'static [Param],
    engine: Arc<ScalarUDF>,
) -> Function {
    let for_type = Arc::clone(&engine);
    Function::new(name).form(
        params,
        Returns::with(move |site| site.type_from(&for_type)),
        move |call| {
            let lists = params
                .iter()
                .enumerate()
                .filter(|(_, param)| **param == List);
            let lists: Vec<_> = lists
                .map(|(position, _)| call.column::<()>(position))
                .collect();
            let valid = (0..call.rows()).map(|row| lists.iter().all(|list| list(row).is_some()));
            with_nulls(&call.run(&engine)?, Some(valid.collect()))
        },
    )
}

/// As with IN, a null element makes a miss unknown.
fn contains(call: &Call) -> Result<ArrayRef> {
    let elements = elements(call.arg(0));
    let (is_sought, is_null) = (equality(elements, call.arg(1))?, is_null(elements));
    let read = call.values::<Range<usize>>();
    call.each_row(|row| {
        Ok(read(row).and_then(
            |mut list| match list.clone().any(|place| is_sought(place, row)) {
                true => Some(true),
                false => (!list.any(&is_null)).then_some(false),
            },
        ))
    })
}

fn position(call: &Call) -> Result<ArrayRef> {
    let (is_sought, list) = (
        equality(elements(call.arg(1)), call.arg(0))?,
        call.column::<Range<usize>>(1),
    );
    let index = |row| list(row)?.position(|place| is_sought(place, row));
    call.each_row(|row| Ok(index(row).map(|index| index as i64)))
}

fn to_string(call: &Call) -> Result<ArrayRef> {
    let texts = cast_array(elements(call.arg(0)), &TEXT)?;
    call.write(|(list, separator), out| joined(&texts, list, separator, out))
}

/// Joins some of `texts`. A null counts as empty text.
pub(in crate::functions) fn joined(
    texts: &ArrayRef,
    list: Range<usize>,
    separator: &str,
    out: &mut String,
) -> Result<()> {
    let (views, first) = (texts.as_string_view(), list.start);
    for place in list {
        if place > first {
            append(separator, out)?;
        }
        if texts.is_valid(place) {
            append(views.value(place), out)?;
        }
    }
    Ok(())
}

pub(super) fn from_either_end(index: i64, list: &Range<usize>) -> i64 {
    if index < 0 {
        index + list.len() as i64
    } else {
        index
    }
}

/// Empty if either end lies outside the list.
fn slice((list, from, to): (Range<usize>, i64, Option<i64>)) -> Range<usize> {
    let bound = |index| nth(list.start..list.end + 1, from_either_end(index, &list));
    let ends = bound(from).zip(to.map_or(Some(list.end), bound));
    ends.map_or(0..0, |(from, to)| from..to)
}

/// Counts as SUBSTR does: from 1, with 0 acting as 1.
fn sublist((list, start, length): (Range<usize>, i64, i64)) -> impl Iterator<Item = usize> {
    let index = from_either_end(if start > 0 { start - 1 } else { start }, &list);
    let first = nth(list.clone(), index).unwrap_or(list.end);
    (first..list.end).take(length.try_into().unwrap_or(0))
}

/// Builds each row's list from some elements of the first argument.
fn select<'a, V: Value<'a>, Places: Iterator<Item = usize>>(
    call: &'a Call,
    choose: impl Fn(usize, V) -> Places,
) -> Result<ArrayRef> {
    let (read, mut budget) = (call.values::<V>(), call.budget());
    let (mut places, mut lengths) = (Vec::new(), Vec::with_capacity(call.rows()));
    for row in 0..call.rows() {
        let before = places.len();
        places.extend(read(row).into_iter().flat_map(|values| choose(row, values)));
        lengths.push(places.len() - before);
        budget.spend((places.len() - before) * size_of::<usize>())?;
    }
    let (field, ..) = call.arg(0).as_list::<i32>().clone().into_parts();
    let values = pick(elements(call.arg(0)), places.into_iter().map(Some))?;
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        values,
        call.nulls(),
    )?))
}

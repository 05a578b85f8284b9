//! The Rust values that a kernel takes and gives for one row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanBuilder, GenericByteViewBuilder,
    NullBufferBuilder, PrimitiveArray,
};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{
    BinaryViewType, ByteViewType, DataType, Decimal128Type, Float64Type, Int64Type,
    IntervalDayTime, StringViewType,
};

use super::limits::Budget;
use crate::error::Result;

/// Where a row's value lies in `column`: at 0 if it is a constant.
pub fn place_in(column: &dyn Array) -> impl Fn(usize) -> usize + Copy + use<> {
    let mask = if column.len() == 1 { 0 } else { usize::MAX };
    move |row| row & mask
}

/// What a kernel is given for a row: one argument, or a tuple of them.
pub trait Value<'a>: Sized {
    /// Reads from the first of `args` on, without regard to nulls.
    fn reader(args: &'a [ArrayRef]) -> impl Fn(usize) -> Self;
}

/// An argument that is not read.
impl Value<'_> for () {
    fn reader(_: &[ArrayRef]) -> impl Fn(usize) {
        |_| ()
    }
}

/// An argument that may be left out.
impl<'a, V: Value<'a>> Value<'a> for Option<V> {
    fn reader(args: &'a [ArrayRef]) -> impl Fn(usize) -> Self {
        let read = (!args.is_empty()).then(|| V::reader(args));
        move |row| read.as_ref().map(|read| read(row))
    }
}

impl<'a> Value<'a> for &'a str {
    fn reader(args: &'a [ArrayRef]) -> impl Fn(usize) -> Self {
        let (column, place) = (args[0].as_string_view(), place_in(&args[0]));
        move |row| column.value(place(row))
    }
}

impl<'a> Value<'a> for &'a [u8] {
    fn reader(args: &'a [ArrayRef]) -> impl Fn(usize) -> Self {
        let (column, place) = (args[0].as_binary_view(), place_in(&args[0]));
        move |row| column.value(place(row))
    }
}

/// A list or a map, as the places of its elements among those of all rows.
impl<'a> Value<'a> for Range<usize> {
    fn reader(args: &'a [ArrayRef]) -> impl Fn(usize) -> Self {
        let offsets = match args[0].as_map_opt() {
            Some(maps) => maps.value_offsets(),
            None => args[0].as_list::<i32>().value_offsets(),
        };
        let place = place_in(&args[0]);
        move |row| offsets[place(row)] as usize..offsets[place(row) + 1] as usize
    }
}

macro_rules! primitive_values {
    ($($native:ty),*) => {$(
        impl<'a> Value<'a> for $native {
            fn reader(args: &'a [ArrayRef]) -> impl Fn(usize) -> Self {
                let (data, place) = (args[0].to_data(), place_in(&args[0]));
                let values =
                    ScalarBuffer::<Self>::new(data.buffers()[0].clone(), data.offset(), data.len());
                move |row| values[place(row)]
            }
        }
    )*};
}
primitive_values!(i32, i64, i128, f64, IntervalDayTime);

macro_rules! tuple_values {
    ($($member:ident $position:tt),*) => {
        impl<'a, $($member: Value<'a>),*> Value<'a> for ($($member,)*) {
            fn reader(args: &'a [ArrayRef]) -> impl Fn(usize) -> Self {
                let readers = ($($member::reader(args.get($position..).unwrap_or_default()),)*);
                move |row| ($(readers.$position(row),)*)
            }
        }
    };
}
tuple_values!(A 0, B 1);
tuple_values!(A 0, B 1, C 2);
tuple_values!(A 0, B 1, C 2, D 3);
tuple_values!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);

/// Each row's result, where `None` is null.
pub trait Rows<O>: ExactSizeIterator<Item = Result<Option<O>>> {}

impl<O, I: ExactSizeIterator<Item = Result<Option<O>>>> Rows<O> for I {}

/// What a kernel gives for a row.
pub trait Output: Sized {
    fn collect(rows: impl Rows<Self>, result: &DataType, budget: Budget) -> Result<ArrayRef>;
}

/// Any integer, or the milliseconds of a date, time or timestamp.
impl Output for i64 {
    fn collect(rows: impl Rows<Self>, _: &DataType, _: Budget) -> Result<ArrayRef> {
        Ok(Arc::new(primitives::<Int64Type>(rows)?))
    }
}

impl Output for f64 {
    fn collect(rows: impl Rows<Self>, _: &DataType, _: Budget) -> Result<ArrayRef> {
        Ok(Arc::new(primitives::<Float64Type>(rows)?))
    }
}

/// An unscaled decimal.
impl Output for i128 {
    fn collect(rows: impl Rows<Self>, result: &DataType, _: Budget) -> Result<ArrayRef> {
        Ok(Arc::new(
            primitives::<Decimal128Type>(rows)?.with_data_type(result.clone()),
        ))
    }
}

impl Output for bool {
    fn collect(rows: impl Rows<Self>, _: &DataType, _: Budget) -> Result<ArrayRef> {
        let mut column = BooleanBuilder::with_capacity(rows.len());
        for value in rows {
            column.append_option(value?);
        }
        Ok(Arc::new(column.finish()))
    }
}

impl Output for &str {
    fn collect(rows: impl Rows<Self>, _: &DataType, budget: Budget) -> Result<ArrayRef> {
        views::<StringViewType, _>(rows, budget)
    }
}

impl Output for Vec<u8> {
    fn collect(rows: impl Rows<Self>, _: &DataType, budget: Budget) -> Result<ArrayRef> {
        views::<BinaryViewType, _>(rows, budget)
    }
}

fn primitives<T: ArrowPrimitiveType>(rows: impl Rows<T::Native>) -> Result<PrimitiveArray<T>> {
    let mut values = vec![T::Native::default(); rows.len()];
    let mut nulls = NullBufferBuilder::new(rows.len());
    for (row, (slot, value)) in values.iter_mut().zip(rows).enumerate() {
        match value? {
            Some(value) => *slot = value,
            None => {
                nulls.append_n_non_nulls(row - nulls.len());
                nulls.append_null();
            }
        }
    }
    nulls.append_n_non_nulls(values.len() - nulls.len());
    Ok(PrimitiveArray::new(values.into(), nulls.finish()))
}

fn views<T: ByteViewType, V: AsRef<T::Native> + AsRef<[u8]>>(
    rows: impl Rows<V>,
    mut budget: Budget,
) -> Result<ArrayRef> {
    let mut column = GenericByteViewBuilder::<T>::with_capacity(rows.len());
    for value in rows {
        let value = value?;
        budget.spend(
            value
                .as_ref()
                .map_or(0, |value| AsRef::<[u8]>::as_ref(value).len()),
        )?;
        column.append_option(value);
    }
    Ok(Arc::new(column.finish()))
}

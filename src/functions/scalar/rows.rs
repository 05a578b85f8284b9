//! Runs a kernel over the rows of a batch, and bounds what it may produce.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewBuilder, BooleanBuilder, Decimal128Builder, Float64Builder,
    Int64Builder, StringViewBuilder, make_array,
};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, IntervalDayTime};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use datafusion::scalar::ScalarValue;

use super::site::engine_fields;
use crate::error::{ErrorKind, Result};
use crate::functions::operators::cast_array;

const MAX_VALUE_MEGABYTES: usize = 32;
const MAX_BATCH_MEGABYTES: usize = 256;

/// Refuses a value of this many bytes. Functions that can multiply their input
/// ask before they allocate.
pub fn check_size(bytes: usize) -> Result<()> {
    within(bytes, MAX_VALUE_MEGABYTES, "one value")
}

fn within(bytes: usize, megabytes: usize, scope: &str) -> Result<()> {
    if bytes <= megabytes << 20 {
        return Ok(());
    }
    let message = format!("A function's result is over the limit of {megabytes} MB for {scope}");
    Err(ErrorKind::Resource.error(message))
}

/// The bytes that a kernel has produced for a batch.
#[derive(Default)]
pub struct Produced(usize);

impl Produced {
    pub fn add(&mut self, bytes: usize) -> Result<()> {
        check_size(bytes)?;
        self.0 += bytes;
        within(self.0, MAX_BATCH_MEGABYTES, "one batch of rows")
    }
}

/// `values`, made null also where `nulls` says.
pub fn with_nulls(values: &ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    if nulls.is_none() || values.data_type().is_null() {
        return Ok(Arc::clone(values));
    }
    let nulls = NullBuffer::union(values.nulls(), nulls.as_ref());
    Ok(make_array(
        values.to_data().into_builder().nulls(nulls).build()?,
    ))
}

/// A function's arguments for one batch, which is never empty. A constant is a
/// column of one row.
pub struct Call<'a> {
    args: Vec<ArrayRef>,
    rows: usize,
    input: &'a ScalarFunctionArgs,
}

impl<'a> Call<'a> {
    pub(super) fn new(args: Vec<ArrayRef>, rows: usize, input: &'a ScalarFunctionArgs) -> Self {
        Self { args, rows, input }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn args(&self) -> &[ArrayRef] {
        &self.args
    }

    pub fn arg(&self, position: usize) -> &ArrayRef {
        &self.args[position]
    }

    pub fn result_type(&self) -> &DataType {
        self.input.return_type()
    }

    /// An argument that planning has found to be a text literal.
    pub fn word(&self, position: usize) -> &str {
        self.args[position].as_string_view().value(0)
    }

    /// The rows in which any argument is null.
    pub fn nulls(&self) -> Option<NullBuffer> {
        self.args.iter().fold(None, |so_far, arg| {
            let own = arg.logical_nulls().filter(|own| own.null_count() > 0);
            match own {
                Some(own) if own.len() != self.rows => Some(NullBuffer::new_null(self.rows)),
                own => NullBuffer::union(so_far.as_ref(), own.as_ref()),
            }
        })
    }

    /// Reads one argument by row, with its nulls.
    pub fn column<'s, V: Value<'s>>(&'s self, position: usize) -> impl Fn(usize) -> Option<V> {
        let arg = &self.args[position];
        let (nulls, place) = (arg.logical_nulls(), place_in(arg));
        let read = V::reader(&self.args[position..]);
        move |row| {
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(place(row)))
                .then(|| read(row))
        }
    }

    pub fn each_row<O: Output>(
        &self,
        value: impl FnMut(usize) -> Result<Option<O>>,
    ) -> Result<ArrayRef> {
        O::collect((0..self.rows).map(value), self.result_type())
    }

    /// Computes the rows in which no argument is null. The others are null.
    pub fn map<'s, V: Value<'s>, O: Output>(
        &'s self,
        mut kernel: impl FnMut(V) -> Result<O>,
    ) -> Result<ArrayRef> {
        self.map_or_null(|values| kernel(values).map(Some))
    }

    pub fn map_or_null<'s, V: Value<'s>, O: Output>(
        &'s self,
        mut kernel: impl FnMut(V) -> Result<Option<O>>,
    ) -> Result<ArrayRef> {
        let read = self.values::<V>();
        self.each_row(|row| read(row).map_or(Ok(None), &mut kernel))
    }

    /// Reads the arguments of the rows in which none is null.
    pub fn values<'s, V: Value<'s>>(&'s self) -> impl Fn(usize) -> Option<V> {
        let (nulls, read) = (self.nulls(), V::reader(&self.args));
        move |row| {
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
                .then(|| read(row))
        }
    }

    /// As [`Self::map`], for a kernel that writes its text to an empty buffer.
    pub fn write<'s, V: Value<'s>>(
        &'s self,
        mut kernel: impl FnMut(V, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let read = self.values::<V>();
        self.write_rows(|row, out| read(row).map(|values| kernel(values, out)).transpose())
    }

    /// A row for which `write` gives `None` is null.
    pub fn write_rows(
        &self,
        mut write: impl FnMut(usize, &mut String) -> Result<Option<()>>,
    ) -> Result<ArrayRef> {
        let mut column = StringViewBuilder::with_capacity(self.rows);
        let (mut text, mut produced) = (String::new(), Produced::default());
        for row in 0..self.rows {
            text.clear();
            let written = write(row, &mut text)?;
            produced.add(text.len())?;
            column.append_option(written.map(|()| &text));
        }
        Ok(Arc::new(column.finish()))
    }

    /// Hands the arguments to one of the engine's functions.
    pub fn run(&self, engine: &ScalarUDF) -> Result<ArrayRef> {
        let types: Vec<_> = self
            .args
            .iter()
            .map(|arg| arg.data_type().clone())
            .collect();
        let (arg_fields, return_field) = engine_fields(engine, &types)?;
        let args = self.args.iter().zip(&arg_fields).map(|(arg, wanted)| {
            let arg = cast_array(arg, wanted.data_type())?;
            Ok(match arg.len() == self.rows {
                true => ColumnarValue::Array(arg),
                false => ColumnarValue::Scalar(ScalarValue::try_from_array(&arg, 0)?),
            })
        });
        let result = engine.invoke_with_args(ScalarFunctionArgs {
            args: args.collect::<Result<_>>()?,
            arg_fields,
            number_rows: self.rows,
            return_field,
            config_options: Arc::clone(&self.input.config_options),
        })?;
        Ok(result.into_array(self.rows)?)
    }
}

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
impl<'a> Value<'a> for std::ops::Range<usize> {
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

/// What a kernel gives for a row. An `i64` also stands for the milliseconds of
/// a date, time or timestamp, and an `i128` for an unscaled decimal.
pub trait Output: Sized {
    fn collect(
        rows: impl ExactSizeIterator<Item = Result<Option<Self>>>,
        result: &DataType,
    ) -> Result<ArrayRef>;
}

macro_rules! output {
    ($value:ty, $builder:ty, $size:expr, $finish:expr) => {
        impl Output for $value {
            fn collect(
                rows: impl ExactSizeIterator<Item = Result<Option<Self>>>,
                result: &DataType,
            ) -> Result<ArrayRef> {
                let (mut column, mut produced) =
                    (<$builder>::with_capacity(rows.len()), Produced::default());
                let size: Option<fn(&Self) -> usize> = $size;
                for value in rows {
                    let value = value?;
                    if let Some((size, value)) = size.zip(value.as_ref()) {
                        produced.add(size(value))?;
                    }
                    column.append_option(value);
                }
                Ok(Arc::new($finish(column.finish(), result)))
            }
        }
    };
    ($value:ty, $builder:ty, $size:expr) => {
        output!($value, $builder, $size, |column, _| column);
    };
}
output!(bool, BooleanBuilder, None);
output!(i64, Int64Builder, None);
output!(f64, Float64Builder, None);
output!(&str, StringViewBuilder, Some(|text| text.len()));
output!(Vec<u8>, BinaryViewBuilder, Some(Vec::len));
output!(
    i128,
    Decimal128Builder,
    None,
    |column: arrow::array::Decimal128Array, result: &DataType| {
        column.with_data_type(result.clone())
    }
);

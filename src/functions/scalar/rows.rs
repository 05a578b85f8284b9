//! Runs a kernel over the rows of a batch.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewBuilder, make_array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use datafusion::scalar::ScalarValue;

use super::cells::{Output, Value, place_in};
use super::limits::Budget;
use super::site::engine_fields;
use crate::error::Result;
use crate::functions::operators::cast_array;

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

    pub fn budget(&self) -> Budget {
        Budget::for_arguments(&self.args)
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
        O::collect((0..self.rows).map(value), self.result_type(), self.budget())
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
        let (mut text, mut budget) = (String::new(), self.budget());
        for row in 0..self.rows {
            text.clear();
            let written = write(row, &mut text)?;
            budget.spend(text.len())?;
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
        if self.result_type().is_string() || self.result_type().is_nested() {
            let (mut constants, mut budget) = (
                self.args.iter().filter(|arg| arg.len() < self.rows),
                self.budget(),
            );
            constants.try_for_each(|constant| budget.spend_copies(constant, self.rows))?;
        }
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

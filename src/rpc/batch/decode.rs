//! Reads a batch back into Arrow, for the shell, the tests and the benchmarks.
//!
//! Nothing in the input is trusted. A size is compared with the bytes that are
//! left before anything is allocated, and Arrow validates each array.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayDataBuilder, BinaryArray, RecordBatch, RecordBatchOptions, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, IntervalUnit, Schema, validate_decimal_precision_and_scale,
};
use bytes::Bytes;

use super::format::{Decimals, Format, Layout, Nesting, scalar_type};
use super::values::{
    self, DECIMAL_WIDTH, INTERVAL_WIDTH, PADDED_INTERVAL_WIDTH, SPARSE_WIDTH, respell,
};
use crate::error::{Error, ErrorKind, Result};
use crate::rpc::proto::{DataMode, MajorType, MinorType, RecordBatchDef, SerializedField};
use crate::types;

/// The inverse of [`encode`](super::encode). Arrays share `body` where its bytes
/// happen to be aligned.
pub fn decode(def: &RecordBatchDef, body: Bytes, format: Format) -> Result<RecordBatch> {
    let rows = usize::try_from(def.record_count()).map_err(|_| malformed("negative row count"))?;
    let mut reader = Reader(Buffer::from(body));
    let (fields, columns) = reader.columns(format.layout(), &def.field, rows)?;
    if !reader.0.is_empty() {
        return Err(malformed("bytes follow the last column"));
    }
    RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        columns.into_iter().map(make_array).collect(),
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )
    .map_err(malformed)
}

/// What is left of the body.
struct Reader(Buffer);

impl Reader {
    fn columns(
        &mut self,
        layout: Layout,
        nodes: &[SerializedField],
        rows: usize,
    ) -> Result<(Vec<Field>, Vec<ArrayData>)> {
        let columns = nodes.iter().map(|node| {
            let data = self.column(layout, node, rows)?;
            Ok((Field::new(name(node), data.data_type().clone(), true), data))
        });
        columns.collect()
    }

    fn column(&mut self, layout: Layout, node: &SerializedField, rows: usize) -> Result<ArrayData> {
        let major_type = node.major_type.unwrap_or_default();
        let minor_type = major_type.minor_type();
        if minor_type == MinorType::Null {
            return Ok(ArrayData::new_null(&DataType::Null, rows));
        }
        let before = self.0.len();
        let array = match (major_type.mode(), minor_type) {
            (DataMode::Optional, MinorType::List | MinorType::Map) => {
                self.list(layout, node, minor_type, rows)?
            }
            (DataMode::Optional, MinorType::Struct) if layout.nesting >= Nesting::Structs => {
                let nulls = self.validity(layout, rows)?;
                let members = node.child.get(1..).unwrap_or_default();
                let (fields, members) = self.columns(layout.nested(), members, rows)?;
                let structs = ArrayData::builder(DataType::Struct(fields.into()));
                structs.child_data(members).nulls(Some(nulls))
            }
            (DataMode::Optional, _) => {
                let nulls = self.validity(layout, rows)?;
                self.scalars(layout, major_type, rows)?.nulls(Some(nulls))
            }
            (DataMode::Required, _) => self.scalars(layout, major_type, rows)?,
            (DataMode::Repeated, _) => return Err(malformed("a column is REPEATED")),
        };
        let declared = [node.value_count(), node.buffer_length()].map(usize::try_from);
        if declared != [Ok(rows), Ok(before - self.0.len())] {
            return Err(malformed(format!("\"{}\" has the wrong size", name(node))));
        }
        build(array, rows)
    }

    fn list(
        &mut self,
        layout: Layout,
        node: &SerializedField,
        minor_type: MinorType,
        rows: usize,
    ) -> Result<ArrayDataBuilder> {
        let [_, _, element] = node.child.as_slice() else {
            return Err(malformed(format!("\"{}\" has no elements", name(node))));
        };
        let (offsets, count) = self.offsets(rows)?;
        let nulls = self.validity(layout, rows)?;
        let mut elements = self.column(layout.nested(), element, count)?;
        let data_type = match (minor_type, elements.data_type()) {
            (MinorType::List, element) => types::list_of(element.clone()),
            (_, DataType::Struct(pair)) if pair.len() == 2 => {
                types::map_of(pair[0].data_type().clone(), pair[1].data_type().clone())
            }
            _ => return Err(malformed(format!("\"{}\" has no keys", name(node)))),
        };
        if let DataType::Map(entries, _) = &data_type {
            let retyped = elements
                .into_builder()
                .data_type(entries.data_type().clone());
            elements = build(retyped, count)?;
        }
        let lists = ArrayData::builder(data_type).add_buffer(offsets);
        Ok(lists.add_child_data(elements).nulls(Some(nulls)))
    }

    fn scalars(
        &mut self,
        layout: Layout,
        major_type: MajorType,
        rows: usize,
    ) -> Result<ArrayDataBuilder> {
        let minor_type = major_type.minor_type();
        if matches!(minor_type, MinorType::Decimal | MinorType::Decimal38sparse) {
            return self.decimals(layout, major_type, rows);
        }
        let data_type = scalar_type(minor_type)
            .ok_or_else(|| malformed(format!("unknown type {}", minor_type.as_str_name())))?;
        let values = match (&data_type, data_type.primitive_width()) {
            (DataType::Boolean, _) => self.take(rows.div_ceil(8), 1)?,
            (DataType::Interval(IntervalUnit::DayTime), _) if layout.padded_intervals => {
                let trim = values::resize::<PADDED_INTERVAL_WIDTH, INTERVAL_WIDTH>;
                respell(&self.take(rows, PADDED_INTERVAL_WIDTH)?, trim)
            }
            (_, Some(width)) => self.take(rows, width)?,
            (_, None) => return self.variable(data_type, rows),
        };
        Ok(ArrayData::builder(data_type).add_buffer(values))
    }

    fn decimals(
        &mut self,
        layout: Layout,
        major_type: MajorType,
        rows: usize,
    ) -> Result<ArrayDataBuilder> {
        let precision = u8::try_from(major_type.precision()).map_err(malformed)?;
        let scale = i8::try_from(major_type.scale()).map_err(malformed)?;
        validate_decimal_precision_and_scale::<Decimal128Type>(precision, scale)
            .map_err(malformed)?;
        let values = match layout.column_decimals {
            _ if major_type.minor_type() == MinorType::Decimal38sparse => {
                let sparse = self.take(rows, SPARSE_WIDTH)?;
                let sparse = sparse.as_chunks().0.iter();
                unscaled(sparse.map(|words| values::from_sparse(words, scale)))?
            }
            Decimals::LittleEndian => self.take(rows, DECIMAL_WIDTH)?,
            Decimals::BigEndian => {
                respell(&self.take(rows, DECIMAL_WIDTH)?, values::swap_endianness)
            }
            Decimals::Variable | Decimals::Sparse => {
                let bytes = BinaryArray::from(build(self.variable(DataType::Binary, rows)?, rows)?);
                unscaled((0..rows).map(|row| values::from_variable(bytes.value(row))))?
            }
        };
        Ok(ArrayData::builder(DataType::Decimal128(precision, scale)).add_buffer(values))
    }

    fn variable(&mut self, data_type: DataType, rows: usize) -> Result<ArrayDataBuilder> {
        let (offsets, length) = self.offsets(rows)?;
        Ok(ArrayData::builder(data_type).buffers(vec![offsets, self.take(length, 1)?]))
    }

    /// The offsets, and the last of them.
    fn offsets(&mut self, rows: usize) -> Result<(Buffer, usize)> {
        let offsets = match rows {
            0 => Buffer::from_vec(vec![0_i32]),
            _ => self.take(rows + 1, size_of::<i32>())?,
        };
        let last = offsets
            .last_chunk()
            .map_or(0, |last| i32::from_le_bytes(*last));
        let last = usize::try_from(last).map_err(|_| malformed("negative offset"))?;
        Ok((offsets, last))
    }

    fn validity(&mut self, layout: Layout, rows: usize) -> Result<NullBuffer> {
        Ok(NullBuffer::new(if layout.validity_bytes {
            let bytes = self.take(rows, 1)?;
            BooleanBuffer::collect_bool(rows, |row| bytes[row] != 0)
        } else {
            BooleanBuffer::new(self.take(rows.div_ceil(8), 1)?, 0, rows)
        }))
    }

    fn take(&mut self, count: usize, width: usize) -> Result<Buffer> {
        let length = count.saturating_mul(width);
        if length > self.0.len() {
            return Err(malformed("the body is too short"));
        }
        let taken = self.0.slice_with_length(0, length);
        self.0.advance(length);
        Ok(taken)
    }
}

fn build(array: ArrayDataBuilder, rows: usize) -> Result<ArrayData> {
    array
        .len(rows)
        .align_buffers(true)
        .build()
        .map_err(malformed)
}

fn unscaled(decimals: impl Iterator<Item = Option<i128>>) -> Result<Buffer> {
    let decimals: Option<Vec<i128>> = decimals.collect();
    decimals
        .map(Buffer::from_vec)
        .ok_or_else(|| malformed("a decimal is too large"))
}

fn name(node: &SerializedField) -> &str {
    node.name_part.as_ref().map_or("", |part| part.name())
}

fn malformed(cause: impl Display) -> Error {
    ErrorKind::Connection.error(format!("Unreadable result batch: {cause}"))
}

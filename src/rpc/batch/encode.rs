//! Writes a client batch as a tree of nodes and a body.

use arrow::array::{Array, AsArray, BooleanArray, GenericByteArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, Buffer, OffsetBuffer};
use arrow::datatypes::{ByteArrayType, DataType, IntervalUnit};
use bytes::Bytes;

use super::body::Body;
use super::format::{Decimals, Format, Layout};
use super::values::{self, DECIMAL_WIDTH, INTERVAL_WIDTH, PADDED_INTERVAL_WIDTH, respell};
use crate::error::{ErrorKind, Result};
use crate::rpc::proto::{
    DataMode, MajorType, MinorType, NamePart, RecordBatchDef, SerializedField,
};
use crate::types::SqlType;

/// Leaves room in a frame, whose length is an `i32`, for the tree of nodes.
const MAX_BODY: usize = 2_000_000_000;

#[derive(Debug, Clone)]
pub struct Encoded {
    pub def: RecordBatchDef,
    /// Empty for a batch without rows. Large links share the batch's buffers.
    pub body: Vec<Bytes>,
}

/// Encodes a batch whose schema came from [`result_schema`](super::result_schema).
pub fn encode(batch: &RecordBatch, format: Format) -> Result<Encoded> {
    let mut body = Body::default();
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let nodes = columns.map(|(field, array)| {
        column(&mut body, format.layout(), field.name(), array).ok_or_else(|| {
            let (name, sql_type) = (field.name(), SqlType::of(field.data_type()).name);
            ErrorKind::Unsupported.error(format!(
                "Column \"{name}\" holds a {sql_type} that this client's format cannot carry"
            ))
        })
    });
    let nodes = nodes.collect::<Result<_>>()?;
    if body.len() > MAX_BODY {
        return Err(ErrorKind::Resource.error("A row of more than 2 GB cannot be sent"));
    }
    Ok(finish(batch.num_rows(), nodes, body))
}

/// A batch that makes Dremio's driver throw an error that quotes `text`: a map
/// named `text`, whose entries have no key. The driver can miss a failure that
/// follows a batch, but it cannot miss this.
pub fn unloadable(text: &str, format: Format) -> Encoded {
    let mut body = Body::default();
    let row = BooleanArray::from(vec![true]);
    let bits = |body: &mut Body| validity(body, format.layout(), &row);
    let mut children = vec![bits(&mut body), bits(&mut body)];
    let entries = vec![bits(&mut body)];
    children.push(parent("entries", optional(MinorType::Struct), 1, entries));
    let map = parent(text, optional(MinorType::Map), 1, children);
    finish(1, vec![map], body)
}

fn finish(rows: usize, field: Vec<SerializedField>, body: Body) -> Encoded {
    Encoded {
        def: RecordBatchDef {
            record_count: Some(rows as i32),
            field,
            carries_two_byte_selection_vector: Some(false),
        },
        body: body.finish(),
    }
}

/// Writes a column, element or member. `None` if the layout lacks its type.
fn column(
    body: &mut Body,
    layout: Layout,
    name: &str,
    array: &dyn Array,
) -> Option<SerializedField> {
    let mut major_type = optional(layout.minor_type(array.data_type())?);
    let children = match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            list(
                body,
                layout,
                array,
                lists.offsets(),
                "$data$",
                lists.values(),
            )?
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            list(
                body,
                layout,
                array,
                maps.offsets(),
                "entries",
                maps.entries(),
            )?
        }
        DataType::Struct(fields) => {
            let mut children = vec![validity(body, layout, array)];
            for (field, member) in fields.iter().zip(array.as_struct().columns()) {
                children.push(column(body, layout.nested(), field.name(), member)?);
            }
            children
        }
        scalar => {
            let sql_type = SqlType::of(scalar);
            major_type.precision = sql_type.result_precision;
            major_type.scale = sql_type.result_scale;
            let name = if layout.values_named_as_parent {
                name
            } else {
                "$values$"
            };
            let validity = validity(body, layout, array);
            let start = body.len();
            let offsets = scalars(body, layout, array)?;
            let values_type = required(major_type.minor_type());
            let values = node(name, values_type, array.len(), body.len() - start, offsets);
            vec![validity, values]
        }
    };
    Some(parent(name, major_type, array.len(), children))
}

/// Unlike text, a list has its offsets before its validity.
fn list(
    body: &mut Body,
    layout: Layout,
    array: &dyn Array,
    bounds: &OffsetBuffer<i32>,
    element_name: &str,
    elements: &dyn Array,
) -> Option<Vec<SerializedField>> {
    let (start, length) = extent(bounds);
    Some(vec![
        offsets(body, bounds),
        validity(body, layout, array),
        column(
            body,
            layout.nested(),
            element_name,
            &elements.slice(start, length),
        )?,
    ])
}

/// Writes the values of a scalar column, and returns its node of offsets if any.
fn scalars(body: &mut Body, layout: Layout, array: &dyn Array) -> Option<Vec<SerializedField>> {
    let mut children = Vec::new();
    let values = match array.data_type() {
        DataType::Utf8 => return Some(vec![variable(body, array.as_string::<i32>())]),
        DataType::Binary => return Some(vec![variable(body, array.as_binary::<i32>())]),
        DataType::Boolean => packed(array.as_boolean().values()),
        DataType::Decimal128(_, scale) => {
            let decimals = fixed(array)?;
            match layout.column_decimals {
                Decimals::LittleEndian => decimals,
                Decimals::BigEndian => respell(&decimals, values::swap_endianness),
                Decimals::Variable => {
                    let bounds = OffsetBuffer::from_repeated_length(DECIMAL_WIDTH, array.len());
                    children.push(offsets(body, &bounds));
                    respell(&decimals, values::swap_endianness)
                }
                Decimals::Sparse => respell(&decimals, |decimal| {
                    values::to_sparse(i128::from_le_bytes(decimal), *scale)
                }),
            }
        }
        DataType::Interval(IntervalUnit::DayTime) if layout.padded_intervals => {
            let pad = values::resize::<INTERVAL_WIDTH, PADDED_INTERVAL_WIDTH>;
            respell(&fixed(array)?, pad)
        }
        _ => fixed(array)?,
    };
    body.push(values);
    Some(children)
}

fn fixed(array: &dyn Array) -> Option<Buffer> {
    let width = array.data_type().primitive_width()?;
    let data = array.to_data();
    Some(data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width))
}

fn variable<T>(body: &mut Body, array: &GenericByteArray<T>) -> SerializedField
where
    T: ByteArrayType<Offset = i32>,
{
    let offsets = offsets(body, array.offsets());
    let (start, length) = extent(array.offsets());
    body.push(array.values().slice_with_length(start, length));
    offsets
}

/// The start and length of what `bounds` spans.
fn extent(bounds: &OffsetBuffer<i32>) -> (usize, usize) {
    let (start, end) = (bounds[0], bounds[bounds.len() - 1]);
    (start as usize, (end - start) as usize)
}

/// Offsets start at 0. Without rows there are none, not even that one.
fn offsets(body: &mut Body, bounds: &OffsetBuffer<i32>) -> SerializedField {
    let (count, buffer) = match bounds.len() {
        1 => (0, Buffer::default()),
        count => (
            count,
            bounds.clone().subtract(bounds[0]).into_inner().into_inner(),
        ),
    };
    leaf(body, "$offsets$", MinorType::Uint4, count, buffer)
}

/// Every column has its validity written out, even without nulls.
fn validity(body: &mut Body, layout: Layout, array: &dyn Array) -> SerializedField {
    let rows = array.len();
    let (minor_type, buffer) = match (layout.validity_bytes, array.nulls()) {
        (false, None) => (MinorType::Bit, packed(&BooleanBuffer::new_set(rows))),
        (false, Some(nulls)) => (MinorType::Bit, packed(nulls.inner())),
        (true, None) => (MinorType::Uint1, vec![1_u8; rows].into()),
        (true, Some(nulls)) => {
            let bytes: Vec<u8> = nulls.iter().map(u8::from).collect();
            (MinorType::Uint1, bytes.into())
        }
    };
    leaf(body, "$bits$", minor_type, rows, buffer)
}

/// Bits from the start of a byte, with the spare ones cleared.
fn packed(bits: &BooleanBuffer) -> Buffer {
    let words: Vec<u64> = bits.bit_chunks().iter_padded().collect();
    Buffer::from_vec(words).slice_with_length(0, bits.len().div_ceil(8))
}

fn leaf(
    body: &mut Body,
    name: &str,
    minor_type: MinorType,
    count: usize,
    buffer: Buffer,
) -> SerializedField {
    let length = buffer.len();
    body.push(buffer);
    node(name, required(minor_type), count, length, Vec::new())
}

/// A node whose bytes are those of its children.
fn parent(
    name: &str,
    major_type: MajorType,
    count: usize,
    children: Vec<SerializedField>,
) -> SerializedField {
    let lengths = children
        .iter()
        .map(|child| child.buffer_length() as u32 as usize);
    node(name, major_type, count, lengths.sum(), children)
}

/// The numbers fit if the body is within [`MAX_BODY`], which is checked last.
fn node(
    name: &str,
    major_type: MajorType,
    count: usize,
    length: usize,
    child: Vec<SerializedField>,
) -> SerializedField {
    SerializedField {
        major_type: Some(major_type),
        name_part: Some(NamePart {
            name: Some(name.to_owned()),
        }),
        child,
        value_count: Some(count as i32),
        buffer_length: Some(length as i32),
    }
}

fn optional(minor_type: MinorType) -> MajorType {
    MajorType {
        minor_type: Some(minor_type.into()),
        mode: Some(DataMode::Optional.into()),
        ..MajorType::default()
    }
}

fn required(minor_type: MinorType) -> MajorType {
    MajorType {
        mode: Some(DataMode::Required.into()),
        ..optional(minor_type)
    }
}

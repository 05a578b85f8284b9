//! Which client type each engine type arrives as, and under which label.

use std::sync::Arc;

use arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Field, Fields, IntervalUnit, Schema, SchemaRef, TimeUnit,
};

use super::Unfit;
use crate::error::Result;
use crate::names;

/// A decimal of more than 38 digits stays a number up to this scale, which
/// leaves 20 digits before the point. Past it, everyday values would not fit.
const MAX_SCALE_WHEN_NARROWED: i16 = 18;

/// The schema that clients see for a result of `schema`. Without
/// `complex_types`, lists, structs and maps become JSON text.
pub fn client_schema(schema: &Schema, complex_types: bool) -> Result<SchemaRef> {
    client_schema_with(schema, |nested| complex_types.then_some(nested))
}

/// As [`client_schema`], for a client that reads only some nested types.
/// `adapt` is given each nested column's client type. It may turn maps into
/// lists of their entries, or answer `None` for JSON text.
pub fn client_schema_with(
    schema: &Schema,
    adapt: impl Fn(DataType) -> Option<DataType>,
) -> Result<SchemaRef> {
    let columns = labels(schema.fields()).zip(schema.fields());
    let fields = columns.map(|(label, field)| match resolve(field.data_type()) {
        Ok(nested) if nested.is_nested() => {
            let data_type = adapt(nested).unwrap_or(DataType::Utf8);
            Ok(Field::new(label, data_type, true))
        }
        Ok(scalar) => Ok(Field::new(label, scalar, true)),
        Err(unfit) => Err(unfit.in_column(&label)),
    });
    Ok(Arc::new(Schema::new(fields.collect::<Result<Fields>>()?)))
}

/// The type that values of `engine` arrive as, if they can arrive.
pub fn client_type(engine: &DataType) -> Option<DataType> {
    resolve(engine).ok()
}

/// The client type of a list of `element`.
pub fn list_of(element: DataType) -> DataType {
    DataType::new_list(element, true)
}

/// The client type of a map.
pub fn map_of(key: DataType, value: DataType) -> DataType {
    let members = vec![
        Field::new("key", key, false),
        Field::new("value", value, true),
    ];
    DataType::Map(Field::new_struct("entries", members, false).into(), false)
}

pub(super) fn resolve(engine: &DataType) -> Result<DataType, Unfit> {
    use DataType::*;
    Ok(match engine {
        Boolean => Boolean,
        // Dremio's SQL has no narrower integer, and its driver no untyped null.
        Null | Int8 | Int16 | Int32 | UInt8 | UInt16 => Int32,
        Int64 | UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 | Float32 => Float32,
        Float64 => Float64,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => decimal(*precision, *scale),
        Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date64,
        Time32(_) | Time64(_) => Time32(TimeUnit::Millisecond),
        Timestamp(..) => Timestamp(TimeUnit::Millisecond, None),
        Interval(IntervalUnit::YearMonth) => Interval(IntervalUnit::YearMonth),
        Interval(_) | Duration(_) => Interval(IntervalUnit::DayTime),
        Dictionary(_, values) => resolve(values)?,
        RunEndEncoded(_, values) => resolve(values.data_type())?,
        List(element)
        | LargeList(element)
        | ListView(element)
        | LargeListView(element)
        | FixedSizeList(element, _) => list_of(resolve(element.data_type())?),
        Struct(members) => Struct(
            labels(members)
                .zip(members)
                .map(|(label, member)| Ok(Field::new(label, resolve(member.data_type())?, true)))
                .collect::<Result<_, Unfit>>()?,
        ),
        Map(entries, _) => match entries.data_type() {
            Struct(pair) if pair.len() == 2 => {
                map_of(resolve(pair[0].data_type())?, resolve(pair[1].data_type())?)
            }
            _ => return Err(Unfit::Holds("a MAP without keys and values".into())),
        },
        Union(..) => return Err(Unfit::Holds("a UNION".into())),
    })
}

fn decimal(precision: u8, scale: i8) -> DataType {
    let whole_digits = (i16::from(precision) - i16::from(scale)).max(0);
    let scale = scale.max(0);
    let digits = whole_digits + i16::from(scale);
    match u8::try_from(digits) {
        Ok(digits @ ..=DECIMAL128_MAX_PRECISION) => DataType::Decimal128(digits, scale),
        _ if i16::from(scale) <= MAX_SCALE_WHEN_NARROWED => {
            DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale)
        }
        _ => DataType::Utf8,
    }
}

/// Drivers cannot load an empty name, and confuse two that differ only in case.
fn labels(fields: &Fields) -> impl Iterator<Item = String> {
    let names = fields.iter().enumerate().map(|(position, field)| {
        if field.name().is_empty() {
            format!("EXPR${position}")
        } else {
            field.name().clone()
        }
    });
    names::make_unique(names).into_iter()
}

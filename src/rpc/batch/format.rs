//! What sets each format apart, and the types that it can carry.

use arrow::datatypes::{DataType, Field, FieldRef, IntervalUnit, Schema, SchemaRef, TimeUnit};

use crate::error::Result;
use crate::rpc::proto::MinorType;
use crate::types::{self, SqlType};

/// Protobuf readers refuse messages nested 64 deep or more, and a level of a
/// type takes up to two. Deeper columns go as JSON text.
const MAX_DEPTH: usize = 24;

/// The types that have one number in every format.
const SCALARS: [(DataType, MinorType); 14] = [
    (DataType::Boolean, MinorType::Bit),
    (DataType::Int8, MinorType::Tinyint),
    (DataType::Int16, MinorType::Smallint),
    (DataType::Int32, MinorType::Int),
    (DataType::Int64, MinorType::Bigint),
    (DataType::Float32, MinorType::Float4),
    (DataType::Float64, MinorType::Float8),
    (DataType::Utf8, MinorType::Varchar),
    (DataType::Binary, MinorType::Varbinary),
    (DataType::Date64, MinorType::Date),
    (DataType::Time32(TimeUnit::Millisecond), MinorType::Time),
    (
        DataType::Timestamp(TimeUnit::Millisecond, None),
        MinorType::Timestamp,
    ),
    (
        DataType::Interval(IntervalUnit::YearMonth),
        MinorType::Intervalyear,
    ),
    (
        DataType::Interval(IntervalUnit::DayTime),
        MinorType::Intervalday,
    ),
];

/// The layout of batches that a connection agreed on in its handshake.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Format {
    Dremio23,
    Dremio14,
    Dremio09,
    /// `var_decimal` marks Drill's Java clients from 1.14 on. Only they are
    /// known to read its newer decimals, and lists.
    Drill {
        var_decimal: bool,
    },
}

/// How a format departs from Arrow's own buffers.
#[derive(Debug, Clone, Copy)]
pub(super) struct Layout {
    /// Validity takes a byte a row, not a bit.
    pub validity_bytes: bool,
    /// A node of values has its parent's name, not `$values$`.
    pub values_named_as_parent: bool,
    /// A day-time interval ends in four unused bytes.
    pub padded_intervals: bool,
    pub column_decimals: Decimals,
    pub nested_decimals: Decimals,
    pub nesting: Nesting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Decimals {
    LittleEndian,
    BigEndian,
    /// Big-endian, and laid out as bytes of any length are.
    Variable,
    /// Six digits in base 10^9.
    Sparse,
}

/// Each level carries all that the one before it does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Nesting {
    Scalars,
    /// Drill's structs and maps cannot be null, so they are not used.
    Lists,
    /// A map goes as the list of its entries.
    Structs,
    Maps,
}

impl Format {
    pub(super) fn layout(self) -> Layout {
        use Decimals::*;
        let (column_decimals, nested_decimals, nesting) = match self {
            Self::Dremio23 => (LittleEndian, LittleEndian, Nesting::Maps),
            Self::Dremio14 => (LittleEndian, LittleEndian, Nesting::Structs),
            Self::Dremio09 => (BigEndian, LittleEndian, Nesting::Structs),
            Self::Drill { var_decimal: true } => (Variable, Variable, Nesting::Lists),
            Self::Drill { var_decimal: false } => (Sparse, Sparse, Nesting::Scalars),
        };
        let is_drill = matches!(self, Self::Drill { .. });
        Layout {
            validity_bytes: is_drill,
            values_named_as_parent: is_drill,
            padded_intervals: is_drill,
            column_decimals,
            nested_decimals,
            nesting,
        }
    }
}

impl Layout {
    /// The layout of what lies inside a list, struct or map.
    pub(super) fn nested(self) -> Self {
        Self {
            column_decimals: self.nested_decimals,
            ..self
        }
    }

    pub(super) fn minor_type(self, data_type: &DataType) -> Option<MinorType> {
        let (minor_type, needs) = match data_type {
            DataType::Decimal128(..) if self.column_decimals == Decimals::Sparse => {
                (MinorType::Decimal38sparse, Nesting::Scalars)
            }
            DataType::Decimal128(..) => (MinorType::Decimal, Nesting::Scalars),
            DataType::List(_) => (MinorType::List, Nesting::Lists),
            DataType::Struct(_) => (MinorType::Struct, Nesting::Structs),
            DataType::Map(..) if self.nesting == Nesting::Maps => (MinorType::Map, Nesting::Maps),
            DataType::Map(..) => (MinorType::List, Nesting::Structs),
            _ => {
                let scalar = SCALARS.iter().find(|(known, _)| known == data_type)?;
                (scalar.1, Nesting::Scalars)
            }
        };
        (self.nesting >= needs).then_some(minor_type)
    }

    /// A client type as this layout carries it, if it does.
    fn carry(self, data_type: &DataType, depth: usize) -> Option<DataType> {
        let minor_type = self.minor_type(data_type).filter(|_| depth <= MAX_DEPTH)?;
        let inner = |field: &Field| self.carry(field.data_type(), depth + 1);
        let member = |field: &FieldRef| Some(Field::new(field.name(), inner(field)?, true));
        Some(match data_type {
            DataType::Map(entries, _) if minor_type == MinorType::Map => {
                inner(entries).and(Some(data_type.clone()))?
            }
            DataType::List(element) | DataType::Map(element, _) => types::list_of(inner(element)?),
            DataType::Struct(members) => {
                DataType::Struct(members.iter().map(member).collect::<Option<_>>()?)
            }
            // Drill's driver throws when it spells a list of intervals.
            DataType::Interval(_) if self.nesting == Nesting::Lists => return None,
            scalar => scalar.clone(),
        })
    }
}

pub(super) fn scalar_type(minor_type: MinorType) -> Option<DataType> {
    let scalar = SCALARS.iter().find(|(_, known)| *known == minor_type)?;
    Some(scalar.0.clone())
}

/// The schema in which a result of the engine's `schema` reaches a client. A
/// nested column that the client or its format cannot show truly is JSON text.
pub fn result_schema(schema: &Schema, complex_types: bool, format: Format) -> Result<SchemaRef> {
    types::client_schema_with(schema, |nested| {
        complex_types.then(|| format.layout().carry(&nested, 0))?
    })
}

/// What a table's column of an engine type is in this client's results.
pub fn column_type(data_type: &DataType, complex_types: bool, format: Format) -> SqlType {
    let column = Schema::new(vec![Field::new("", data_type.clone(), true)]);
    match result_schema(&column, complex_types, format) {
        Ok(result) => SqlType::of(result.field(0).data_type()),
        Err(_) => SqlType::of(data_type),
    }
}

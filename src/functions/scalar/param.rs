//! What a function's parameter accepts, and the layout in which a kernel sees it.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, IntervalUnit};

use crate::error::Result;
use crate::functions::operators::{Kind, TIME, TIMESTAMP, cast_array, working_type};

/// The layout of all text that these functions take and give.
pub const TEXT: DataType = DataType::Utf8View;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Param {
    Any,
    /// A 32-bit integer only, for functions whose answer depends on the width.
    Int,
    /// Read as `i64`, like `Int`.
    Integer,
    /// Read as the unscaled `i128`.
    Decimal,
    Double,
    Text,
    Bytes,
    /// Read as `i64` milliseconds since 1970, like `Time` and `Timestamp`.
    Date,
    Time,
    Timestamp,
    DayTime,
    /// Read as `i32` months.
    YearMonth,
    List,
    Map,
    Struct,
}

impl Param {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Any => "ANY",
            Self::Int | Self::Integer => "INTEGER",
            Self::Decimal => "DECIMAL",
            Self::Double => "DOUBLE",
            Self::Text => "VARCHAR",
            Self::Bytes => "VARBINARY",
            Self::Date => "DATE",
            Self::Time => "TIME",
            Self::Timestamp => "TIMESTAMP",
            Self::DayTime | Self::YearMonth => "INTERVAL",
            Self::List => "ARRAY",
            Self::Map => "MAP",
            Self::Struct => "ROW",
        }
    }

    /// 0 for a value of this very type, and more the further it must be cast.
    pub(super) fn distance(self, own: &DataType) -> Option<u32> {
        Some(match (self, Kind::of(own)) {
            // A `?` gets the type that loses nothing.
            (Self::Int | Self::Decimal | Self::Date | Self::Time, Kind::Null) => 1,
            (Self::Any, Kind::Null) => 2,
            (Self::Any, _)
            | (_, Kind::Null)
            | (Self::Integer, Kind::Integer)
            | (Self::Decimal, Kind::Decimal)
            | (Self::Double, Kind::Float)
            | (Self::Text, Kind::Text)
            | (Self::Bytes, Kind::Binary)
            | (Self::Date, Kind::Date)
            | (Self::Time, Kind::Time)
            | (Self::Timestamp, Kind::Timestamp)
            | (Self::DayTime, Kind::DayTime)
            | (Self::YearMonth, Kind::YearMonth) => 0,
            (Self::Int, Kind::Integer) if working_type(own) == DataType::Int32 => 0,
            (Self::List, _) if element_of(own).is_some() => 0,
            (Self::Map, _) if matches!(own, DataType::Map(..)) => 0,
            (Self::Struct, _) if matches!(own, DataType::Struct(_)) => 0,
            (Self::Double, Kind::Integer | Kind::Decimal)
            | (Self::Timestamp, Kind::Date)
            | (Self::Bytes, Kind::Text)
            | (Self::Text, Kind::Binary) => 1,
            (Self::Integer, Kind::Decimal | Kind::Float)
            | (Self::Double | Self::Date | Self::Timestamp, Kind::Text) => 2,
            (Self::Integer | Self::Time, Kind::Text) => 3,
            (Self::Text, kind) if kind != Kind::Other => 4,
            _ => return None,
        })
    }

    /// Whether text is read as something else for this parameter.
    pub(super) fn parses(self, own: &DataType) -> bool {
        Kind::of(own) == Kind::Text && !matches!(self, Self::Any | Self::Text | Self::Bytes)
    }

    /// The SQL type that a value of type `own` has as this parameter.
    pub(super) fn type_for(self, own: &DataType) -> DataType {
        match (self, Kind::of(own)) {
            (Self::Integer, Kind::Integer)
            | (Self::Decimal, Kind::Decimal)
            | (Self::Double, Kind::Float) => working_type(own),
            (Self::Any | Self::Map | Self::Struct, _) => own.clone(),
            (Self::List, _) => match element_of(own) {
                Some(element) => DataType::List(Arc::clone(element)),
                None => DataType::new_list(DataType::Null, true),
            },
            (Self::Int, _) => DataType::Int32,
            (Self::Integer, _) => DataType::Int64,
            (Self::Decimal, _) => DataType::Decimal128(38, 0),
            (Self::Double, _) => DataType::Float64,
            (Self::Text, _) => TEXT,
            (Self::Bytes, _) => DataType::BinaryView,
            (Self::Date, _) => DataType::Date32,
            (Self::Time, _) => TIME,
            (Self::Timestamp, _) => TIMESTAMP,
            (Self::DayTime, _) => DataType::Interval(IntervalUnit::DayTime),
            (Self::YearMonth, _) => DataType::Interval(IntervalUnit::YearMonth),
        }
    }

    /// The type of a NULL or a `?` in this place, beside arguments of `others`.
    pub(super) fn type_for_null(self, others: &[DataType]) -> DataType {
        let sought_in = |other: &DataType| match other {
            DataType::Map(entry, _) => match entry.data_type() {
                DataType::Struct(members) => Some(members.first()?.data_type().clone()),
                _ => None,
            },
            _ => Some(element_of(other)?.data_type().clone()),
        };
        match self {
            Self::Bytes => TEXT,
            Self::Any => others.iter().find_map(sought_in).unwrap_or(DataType::Null),
            _ => self.type_for(&DataType::Null),
        }
    }

    pub(super) fn convert(self, values: &ArrayRef) -> Result<ArrayRef> {
        let values = cast_array(values, &self.type_for(values.data_type()))?;
        match self {
            Self::Int | Self::Integer => cast_array(&values, &DataType::Int64),
            Self::Double => cast_array(&values, &DataType::Float64),
            Self::Date | Self::Time => cast_array(&values, &TIMESTAMP),
            _ => Ok(values),
        }
    }
}

fn element_of(list: &DataType) -> Option<&FieldRef> {
    use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView};
    match list {
        List(element)
        | LargeList(element)
        | ListView(element)
        | LargeListView(element)
        | FixedSizeList(element, _) => Some(element),
        _ => None,
    }
}

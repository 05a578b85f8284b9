//! Sorts the engine's many types into SQL's few, and says which type two
//! values of different types meet in.

use arrow::datatypes::{DataType, IntervalUnit};

use super::decimal::{Decimal, MAX_PRECISION};
use super::{TIME, TIMESTAMP};
use crate::types::SqlType;

pub(super) const DAY_TIME: DataType = DataType::Interval(IntervalUnit::DayTime);
pub(super) const YEAR_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);

/// Holds every value of every DECIMAL.
pub(super) const ANY_DECIMAL: DataType = DataType::Decimal256(76, 38);

/// The decimal places of text that count when it meets an exact number.
const TEXT_SCALE: i8 = 18;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Binary,
    Date,
    Time,
    Timestamp,
    DayTime,
    YearMonth,
    Other,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Self {
        match plain(data_type) {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            // BIGINT cannot hold its upper half.
            DataType::UInt64 => Self::Decimal,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Timestamp(..) => Self::Timestamp,
            DataType::Interval(IntervalUnit::DayTime) | DataType::Duration(_) => Self::DayTime,
            DataType::Interval(IntervalUnit::YearMonth) => Self::YearMonth,
            other if other.is_integer() => Self::Integer,
            other if other.is_decimal() => Self::Decimal,
            other if other.is_floating() => Self::Float,
            other if other.is_string() => Self::Text,
            other if other.is_binary() => Self::Binary,
            _ => Self::Other,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    pub fn is_interval(self) -> bool {
        matches!(self, Self::DayTime | Self::YearMonth)
    }
}

/// A type without its dictionary encoding.
pub(super) fn plain(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        other => other,
    }
}

/// The type that operators compute in, for a value of `data_type`.
pub fn working_type(data_type: &DataType) -> DataType {
    match (Kind::of(data_type), plain(data_type)) {
        (Kind::Integer, DataType::Int64 | DataType::UInt32) => DataType::Int64,
        (Kind::Integer, _) => DataType::Int32,
        (Kind::Decimal, other) => Decimal::of(other).data_type(),
        (Kind::Float, DataType::Float16) => DataType::Float32,
        (Kind::Date, _) => DataType::Date32,
        (Kind::Time, _) => TIME,
        (Kind::Timestamp, _) => TIMESTAMP,
        (Kind::DayTime, _) => DAY_TIME,
        (_, other) => other.clone(),
    }
}

/// A type's name in messages.
pub fn sql_name(data_type: &DataType) -> String {
    match working_type(data_type) {
        DataType::Null => "NULL".to_owned(),
        DataType::Decimal128(precision, scale) => format!("DECIMAL({precision}, {scale})"),
        DAY_TIME => "INTERVAL DAY TO SECOND".to_owned(),
        YEAR_MONTH => "INTERVAL YEAR TO MONTH".to_owned(),
        other if other.is_string() => "VARCHAR".to_owned(),
        other => SqlType::of(&other).name.to_owned(),
    }
}

/// The type of a CASE, UNION or COALESCE over two types. `None` where the
/// engine's own choice is right.
pub fn union_type(left: &DataType, right: &DataType) -> Option<DataType> {
    use Kind::{Date, DayTime, Decimal, Float, Integer, Text, Time, Timestamp};
    if left == right {
        return None;
    }
    match (Kind::of(left), Kind::of(right)) {
        (Float, Integer | Decimal) | (Integer | Decimal, Float) => Some(DataType::Float64),
        (Timestamp, Timestamp | Date | Text) | (Date | Text, Timestamp) => Some(TIMESTAMP),
        (Date, Date | Text) | (Text, Date) => Some(DataType::Date32),
        (Time, Time | Text) | (Text, Time) => Some(TIME),
        (DayTime, DayTime) => Some(DAY_TIME),
        (Integer | Decimal, Integer | Decimal) => {
            oversized(left, right).map(|rounded| rounded.data_type())
        }
        _ => None,
    }
}

/// The type in which two values are compared. `None` where the engine's own
/// choice is right.
pub fn comparison_type(left: &DataType, right: &DataType) -> Option<DataType> {
    use Kind::{Boolean, Decimal, Float, Integer, Text};
    match (Kind::of(left), Kind::of(right)) {
        (Boolean, Integer | Text) | (Integer | Text, Boolean) => Some(DataType::Boolean),
        (Float, Text) => Some(working_type(left)),
        (Integer | Decimal, Text) => Some(with_room_for_text(left)),
        (Text, Integer | Decimal | Float) => comparison_type(right, left),
        (Integer | Decimal, Integer | Decimal) if left != right => {
            oversized(left, right).map(|_| ANY_DECIMAL)
        }
        _ => union_type(left, right),
    }
}

/// Where no DECIMAL holds both exact types, the one that gives up decimal places.
fn oversized(left: &DataType, right: &DataType) -> Option<Decimal> {
    let (left, right) = (Decimal::of(left), Decimal::of(right));
    let scale = left.scale.max(right.scale);
    let precision = left.whole_digits().max(right.whole_digits()) + scale;
    (precision > MAX_PRECISION).then(|| Decimal::new(precision, scale))
}

/// Holds every value of `exact`, and text with a fraction: `1 < '1.5'`.
fn with_room_for_text(exact: &DataType) -> DataType {
    let exact = Decimal::of(exact);
    let scale = exact.scale.max(TEXT_SCALE.into());
    if exact.whole_digits() + scale <= MAX_PRECISION {
        Decimal::new(MAX_PRECISION, scale).data_type()
    } else {
        ANY_DECIMAL
    }
}

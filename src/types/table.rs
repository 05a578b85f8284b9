//! The one table of what metadata says about each client type.

use arrow::datatypes::{DataType, IntervalUnit};

use super::client_type;

/// The length that Dremio reports for text and bytes. It is not a limit.
const NOMINAL_LENGTH: i32 = 65_536;

/// What metadata says about a type. Prepared statements, `GET_COLUMNS`,
/// `DESCRIBE` and `INFORMATION_SCHEMA` all read this.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SqlType {
    /// The long SQL name, such as `CHARACTER VARYING`, `ARRAY`, `ROW`, `MAP`.
    pub name: &'static str,
    pub is_complex: bool,
    pub column_size: Option<i32>,
    pub char_max_length: Option<i32>,
    pub char_octet_length: Option<i32>,
    pub numeric_precision: Option<i32>,
    pub numeric_precision_radix: Option<i32>,
    pub numeric_scale: Option<i32>,
    pub datetime_precision: Option<i32>,
    pub interval_type: Option<&'static str>,
    pub interval_precision: Option<i32>,
    /// The class of JDBC's `getObject`.
    pub java_class: &'static str,
    /// The precision, scale and width that result metadata reports.
    pub result_precision: Option<i32>,
    pub result_scale: Option<i32>,
    pub display_size: i32,
    pub signed: bool,
}

impl SqlType {
    /// Describes any engine type as the client type that it arrives as. One
    /// that cannot arrive is `ANY`.
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match client_type(data_type).unwrap_or(Null) {
            Boolean => Self::sized("BOOLEAN", "java.lang.Boolean", 1, 1),
            Int32 => Self::sized("INTEGER", "java.lang.Integer", 32, 11).number(2, Some(0)),
            Int64 => Self::sized("BIGINT", "java.lang.Long", 64, 20).number(2, Some(0)),
            Float32 => Self::sized("FLOAT", "java.lang.Float", 24, 14).number(2, None),
            Float64 => Self::sized("DOUBLE", "java.lang.Double", 53, 24).number(2, None),
            Decimal128(precision, scale) => Self::decimal(precision.into(), scale.into()),
            Utf8 => Self::varying("CHARACTER VARYING", "java.lang.String", 4),
            Binary => Self::varying("BINARY VARYING", "[B", 1),
            Date64 => Self::datetime("DATE", "java.sql.Date", 10, None),
            Time32(_) => Self::datetime("TIME", "java.sql.Time", 12, Some(3)),
            Timestamp(..) => Self::datetime("TIMESTAMP", "java.sql.Timestamp", 23, Some(3)),
            Interval(IntervalUnit::YearMonth) => Self::interval("INTERVAL YEAR TO MONTH", 7, 0),
            Interval(_) => Self::interval("INTERVAL DAY TO SECOND", 21, 6),
            List(_) => Self::object("ARRAY", true),
            Struct(_) => Self::object("ROW", true),
            Map(..) => Self::object("MAP", true),
            _ => Self::object("ANY", false),
        }
    }

    fn object(name: &'static str, is_complex: bool) -> Self {
        Self {
            name,
            is_complex,
            java_class: "java.lang.Object",
            ..Self::default()
        }
    }

    fn sized(name: &'static str, java_class: &'static str, size: i32, display_size: i32) -> Self {
        Self {
            name,
            java_class,
            column_size: Some(size),
            display_size,
            ..Self::default()
        }
    }

    fn number(self, radix: i32, scale: Option<i32>) -> Self {
        Self {
            numeric_precision: self.column_size,
            numeric_precision_radix: Some(radix),
            numeric_scale: scale,
            signed: true,
            ..self
        }
    }

    fn decimal(precision: i32, scale: i32) -> Self {
        let sized = Self::sized("DECIMAL", "java.math.BigDecimal", precision, precision + 2);
        Self {
            result_precision: Some(precision),
            result_scale: Some(scale),
            ..sized.number(10, Some(scale))
        }
    }

    fn varying(name: &'static str, java_class: &'static str, bytes_per_unit: i32) -> Self {
        Self {
            char_max_length: Some(NOMINAL_LENGTH),
            char_octet_length: Some(NOMINAL_LENGTH * bytes_per_unit),
            result_precision: Some(NOMINAL_LENGTH),
            ..Self::sized(name, java_class, NOMINAL_LENGTH, NOMINAL_LENGTH)
        }
    }

    fn datetime(
        name: &'static str,
        java_class: &'static str,
        size: i32,
        fraction_digits: Option<i32>,
    ) -> Self {
        Self {
            datetime_precision: fraction_digits.or(Some(0)),
            result_precision: fraction_digits,
            ..Self::sized(name, java_class, size, size)
        }
    }

    fn interval(name: &'static str, size: i32, fraction_digits: i32) -> Self {
        Self {
            datetime_precision: Some(fraction_digits),
            interval_type: name.strip_prefix("INTERVAL "),
            interval_precision: Some(2),
            ..Self::sized(name, "org.joda.time.Period", size, 0)
        }
    }
}

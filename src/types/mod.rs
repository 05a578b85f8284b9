//! The few types that clients know, and the one way engine types become them.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, SchemaRef};

use crate::error::Result;

/// The schema that clients see for a result of `schema`. Without
/// `complex_types`, lists, structs and maps become JSON text.
pub fn client_schema(_schema: &Schema, _complex_types: bool) -> Result<SchemaRef> {
    unimplemented!()
}

/// Converts an engine batch to `client_schema`'s answer for it.
pub fn to_client(_batch: &RecordBatch, _client_schema: &SchemaRef) -> Result<RecordBatch> {
    unimplemented!()
}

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
    pub fn of(_data_type: &DataType) -> Self {
        unimplemented!()
    }
}

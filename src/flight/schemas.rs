//! Schemas as Flight SQL clients read them.

use arrow::datatypes::{DataType, Field, Schema};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::{IpcMessage, SchemaAsIpc};
use bytes::Bytes;

use crate::error::Result;
use crate::types::{self, SqlType};

/// Adds what JDBC and ODBC report of each column. Takes a client schema.
pub(super) fn described(schema: &Schema) -> Schema {
    let fields = schema.fields().iter().map(|field| {
        let sql_type = SqlType::of(field.data_type());
        let number = |number: Option<i32>| number.map(|number| number.to_string());
        let facts = [
            ("TYPE_NAME", Some(sql_type.name.to_owned())),
            ("PRECISION", number(sql_type.result_precision)),
            ("SCALE", number(sql_type.result_scale)),
            ("IS_READ_ONLY", Some("1".to_owned())),
            ("IS_SEARCHABLE", Some("1".to_owned())),
        ];
        let facts = facts
            .into_iter()
            .filter_map(|(key, value)| Some((format!("ARROW:FLIGHT:SQL:{key}"), value?)));
        Field::clone(field).with_metadata(facts.collect())
    });
    Schema::new(fields.collect::<Vec<_>>())
}

pub(super) fn of_parameters(types: &[DataType]) -> Schema {
    let fields = types.iter().enumerate().map(|(position, data_type)| {
        let declared = match types::client_type(data_type) {
            // The JDBC driver puts a number of days in either kind of date.
            Some(DataType::Date64) => DataType::Date32,
            other => other.unwrap_or(DataType::Utf8),
        };
        Field::new(format!("?{position}"), declared, true)
    });
    Schema::new(fields.collect::<Vec<_>>())
}

pub(super) fn to_bytes(schema: &Schema) -> Result<Bytes> {
    let IpcMessage(bytes) = SchemaAsIpc::new(schema, &IpcWriteOptions::default()).try_into()?;
    Ok(bytes)
}

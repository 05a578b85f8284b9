//! Answers the two calls that prepare a statement.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::convert::IpcSchemaEncoder;

use super::batch;
use super::ingestor::{Caller, Serve};
use super::proto::{
    ColumnSearchability, ColumnUpdatability, CreatePreparedStatementArrowReq,
    CreatePreparedStatementReq, PreparedStatement, PreparedStatementArrow, PreparedStatementHandle,
    ResultColumnMetadata,
};
use crate::error::Result;
use crate::types::SqlType;

/// The result's schema as this caller gets it, the parameters and the handle.
async fn prepare(
    caller: Caller,
    sql: Option<String>,
) -> Result<(SchemaRef, Vec<DataType>, PreparedStatementHandle)> {
    let prepared = caller
        .worker
        .prepare(caller.context, sql.unwrap_or_default())
        .await?;
    let schema = batch::result_schema(
        &prepared.schema,
        caller.peer.complex_types,
        caller.peer.format,
    )?;
    Ok((
        schema,
        prepared.parameters,
        PreparedStatementHandle {
            server_info: Some(prepared.handle),
        },
    ))
}

impl Serve for CreatePreparedStatementReq {
    async fn serve(self, caller: Caller) -> Result<Option<PreparedStatement>> {
        let catalog = caller.context.family.catalog_name();
        let (schema, parameters, handle) = prepare(caller, self.sql_query).await?;
        let columns = schema.fields().iter();
        let parameters = parameters.iter().enumerate();
        Ok(Some(PreparedStatement {
            columns: columns
                .map(|field| column(catalog, field.name(), &SqlType::of(field.data_type())))
                .collect(),
            parameters: parameters
                .map(|(position, data_type)| {
                    column(catalog, &format!("?{position}"), &parameter_type(data_type))
                })
                .collect(),
            server_handle: Some(handle),
        }))
    }
}

impl Serve for CreatePreparedStatementArrowReq {
    async fn serve(self, caller: Caller) -> Result<Option<PreparedStatementArrow>> {
        let (schema, _, handle) = prepare(caller, self.sql_query).await?;
        let schema = Schema::new(
            schema
                .fields()
                .iter()
                .map(|field| annotated(field))
                .collect::<Vec<_>>(),
        );
        let arrow_schema = IpcSchemaEncoder::new()
            .schema_to_fb(&schema)
            .finished_data()
            .to_vec();
        Ok(Some(PreparedStatementArrow {
            arrow_schema: Some(arrow_schema),
            server_handle: Some(handle),
        }))
    }
}

/// The declared type decides which setters the driver allows, and it has none
/// for intervals or nested values. Those are given as text.
fn parameter_type(data_type: &DataType) -> SqlType {
    let declared = SqlType::of(data_type);
    match data_type {
        _ if declared.is_complex || declared.interval_type.is_some() => {
            SqlType::of(&DataType::Utf8)
        }
        // BIGINT takes setLong as well as setInt, and DOUBLE both float setters.
        _ if declared.name == "INTEGER" => SqlType::of(&DataType::Int64),
        _ if declared.name == "FLOAT" => SqlType::of(&DataType::Float64),
        _ => declared,
    }
}

/// Drill's driver throws on `ROW`, and both know `STRUCT`.
fn type_name(sql_type: &SqlType) -> String {
    if sql_type.name == "ROW" {
        "STRUCT"
    } else {
        sql_type.name
    }
    .to_owned()
}

fn column(catalog: &str, name: &str, sql_type: &SqlType) -> ResultColumnMetadata {
    ResultColumnMetadata {
        catalog_name: Some(catalog.to_owned()),
        schema_name: Some(String::new()),
        table_name: Some(String::new()),
        column_name: Some(name.to_owned()),
        label: Some(name.to_owned()),
        data_type: Some(type_name(sql_type)),
        is_nullable: Some(true),
        precision: sql_type.result_precision,
        scale: sql_type.result_scale,
        signed: Some(sql_type.signed),
        display_size: Some(sql_type.display_size),
        is_aliased: Some(true),
        searchability: Some(ColumnSearchability::All.into()),
        updatability: Some(ColumnUpdatability::ReadOnly.into()),
        auto_increment: Some(false),
        case_sensitivity: Some(false),
        sortable: Some(!sql_type.is_complex),
        class_name: Some(sql_type.java_class.to_owned()),
        is_currency: Some(false),
    }
}

fn annotated(field: &Field) -> Field {
    let sql_type = SqlType::of(field.data_type());
    let fixed = [
        ("SCHEMA_NAME", ""),
        ("TABLE_NAME", ""),
        ("IS_AUTO_INCREMENT", "false"),
        ("IS_CASE_SENSITIVE", "false"),
        ("IS_READ_ONLY", "true"),
        ("IS_SEARCHABLE", "true"),
        ("TYPE_NAME", &type_name(&sql_type)),
    ];
    let mut metadata = HashMap::from(fixed.map(|(key, value)| (key.to_owned(), value.to_owned())));
    for (key, number) in [
        ("PRECISION", sql_type.result_precision),
        ("SCALE", sql_type.result_scale),
    ] {
        metadata.extend(number.map(|number| (key.to_owned(), number.to_string())));
    }
    field.clone().with_metadata(metadata)
}

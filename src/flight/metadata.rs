//! Flight SQL's listings: catalogs, schemas, tables, keys, types and capabilities.
//!
//! A listing's ticket is its command, which is answered when it is read.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow_flight::error::FlightError;
use arrow_flight::sql::{Command, CommandGetDbSchemas, CommandGetTables};

use super::{Caller, schemas, server_info, unsupported_command};
use crate::catalog::{Catalog, TableEntry};
use crate::error::{Error, ErrorKind, Result};
use crate::names::{self, NamePattern};
use crate::session::Context;
use crate::types;

/// Clients refuse a message of over 4 MB unless told otherwise.
const BATCH_BYTES: usize = 1 << 20;

impl From<FlightError> for Error {
    fn from(error: FlightError) -> Self {
        ErrorKind::System.error(error)
    }
}

pub(super) fn schema(listing: Command) -> Result<SchemaRef> {
    Ok(match listing {
        Command::CommandGetCatalogs(catalogs) => catalogs.into_builder().schema(),
        Command::CommandGetDbSchemas(schemas) => schemas.into_builder().schema(),
        Command::CommandGetTables(tables) => tables.into_builder().schema(),
        Command::CommandGetTableTypes(types) => types.into_builder().schema(),
        Command::CommandGetSqlInfo(_) => Arc::new(server_info::capabilities_schema()),
        Command::CommandGetXdbcTypeInfo(_) => server_info::types()?.schema(),
        Command::CommandGetPrimaryKeys(_) => primary_keys(),
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => foreign_keys(),
        other => return Err(unsupported_command(&other)),
    })
}

/// There is always a batch.
pub(super) async fn list(
    caller: &Caller,
    listing: Command,
) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let (shared, context) = (&caller.flight.shared, caller.login.session.context());
    let schema = schema(listing.clone())?;
    let batch = match listing {
        Command::CommandGetCatalogs(catalogs) => {
            let mut rows = catalogs.into_builder();
            rows.append(context.family.catalog_name());
            rows.build()?
        }
        Command::CommandGetDbSchemas(wanted) => {
            shared
                .worker
                .browse(|catalog| db_schemas(catalog, context, wanted))
                .await?
        }
        Command::CommandGetTables(wanted) => {
            shared
                .worker
                .browse(|catalog| tables(catalog, context, wanted))
                .await?
        }
        Command::CommandGetTableTypes(types) => {
            let mut rows = types.into_builder();
            TableEntry::TYPES
                .into_iter()
                .for_each(|name| rows.append(name));
            rows.build()?
        }
        Command::CommandGetSqlInfo(wanted) => {
            server_info::capabilities(&shared.identity, &context)?.record_batch(wanted.info)?
        }
        Command::CommandGetXdbcTypeInfo(wanted) => {
            server_info::types()?.record_batch(wanted.data_type)?
        }
        // No table has keys.
        _ => RecordBatch::new_empty(Arc::clone(&schema)),
    };
    Ok((schema, halves(batch)))
}

fn halves(batch: RecordBatch) -> Vec<RecordBatch> {
    let rows = batch.num_rows();
    if rows < 2 || types::wire_size(&batch) <= BATCH_BYTES {
        return vec![batch];
    }
    let parts = [
        batch.slice(0, rows / 2),
        batch.slice(rows / 2, rows - rows / 2),
    ];
    parts.into_iter().flat_map(halves).collect()
}

// The catalog matches the patterns, ignoring case, so the builders get none.

async fn db_schemas(
    catalog: Arc<Catalog>,
    context: Arc<Context>,
    wanted: CommandGetDbSchemas,
) -> Result<RecordBatch> {
    let mut rows = CommandGetDbSchemas::default().into_builder();
    if is_ours(&wanted.catalog, &context) {
        for schema in catalog
            .schemas(&context, &pattern(&wanted.db_schema_filter_pattern)?)
            .await?
        {
            rows.append(context.family.catalog_name(), schema);
        }
    }
    Ok(rows.build()?)
}

async fn tables(
    catalog: Arc<Catalog>,
    context: Arc<Context>,
    wanted: CommandGetTables,
) -> Result<RecordBatch> {
    let include_schema = wanted.include_schema;
    let mut rows = CommandGetTables {
        include_schema,
        ..Default::default()
    }
    .into_builder();
    let schemas = pattern(&wanted.db_schema_filter_pattern)?;
    let names = pattern(&wanted.table_name_filter_pattern)?;
    let found = if !is_ours(&wanted.catalog, &context) {
        Vec::new()
    } else if include_schema {
        catalog.columns(&context, &schemas, &names).await?
    } else {
        let (tables, no_columns) = (
            catalog.tables(&context, &schemas, &names).await?,
            Arc::new(Schema::empty()),
        );
        tables
            .into_iter()
            .map(|table| (table, Arc::clone(&no_columns)))
            .collect()
    };
    for (table, columns) in found {
        if table.is_among(&wanted.table_types)
            && let Ok(columns) = types::client_schema(&columns, true)
        {
            let catalog = context.family.catalog_name();
            rows.append(
                catalog,
                table.schema,
                table.name,
                table.table_type,
                &schemas::described(&columns),
            )?;
        }
    }
    Ok(rows.build()?)
}

/// Dremio's Flight server has no catalog, so its clients may ask for the empty one.
fn is_ours(catalog: &Option<String>, context: &Context) -> bool {
    catalog
        .as_deref()
        .is_none_or(|name| name.is_empty() || names::same(name, context.family.catalog_name()))
}

fn pattern(like: &Option<String>) -> Result<NamePattern> {
    like.as_deref().map_or(Ok(NamePattern::default()), |like| {
        NamePattern::like(like, '\\')
    })
}

/// The columns that name a key's column, after `prefix`.
fn key_column(prefix: &str) -> [Field; 4] {
    [
        ("catalog_name", true),
        ("db_schema_name", true),
        ("table_name", false),
        ("column_name", false),
    ]
    .map(|(name, is_nullable)| Field::new(format!("{prefix}{name}"), DataType::Utf8, is_nullable))
}

fn primary_keys() -> SchemaRef {
    let rest = [
        Field::new("key_name", DataType::Utf8, true),
        Field::new("key_sequence", DataType::Int32, false),
    ];
    Arc::new(Schema::new([&key_column("")[..], &rest].concat()))
}

fn foreign_keys() -> SchemaRef {
    let rest = [
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ];
    Arc::new(Schema::new(
        [&key_column("pk_")[..], &key_column("fk_"), &rest].concat(),
    ))
}

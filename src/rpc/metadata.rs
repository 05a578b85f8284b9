//! Answers the four calls that list catalogs, schemas, tables and columns.

use super::batch;
use super::ingestor::{Caller, Serve};
use super::proto::{
    CatalogMetadata, ColumnMetadata, GetCatalogsReq, GetColumnsReq, GetSchemasReq, GetTablesReq,
    LikeFilter, SchemaMetadata, TableMetadata,
};
use crate::error::Result;
use crate::names::NamePattern;

fn pattern(filter: &Option<LikeFilter>) -> Result<NamePattern> {
    match filter {
        Some(
            filter @ LikeFilter {
                pattern: Some(pattern),
                ..
            },
        ) => NamePattern::like(pattern, filter.escape().chars().next().unwrap_or('\\')),
        _ => Ok(NamePattern::default()),
    }
}

/// The name of the caller's one catalog, if the filter lets it through.
fn catalog_name(caller: &Caller, filter: &Option<LikeFilter>) -> Result<Option<&'static str>> {
    let name = caller.context.family.catalog_name();
    Ok(pattern(filter)?.matches(name).then_some(name))
}

impl Serve for GetCatalogsReq {
    async fn serve(self, caller: Caller) -> Result<Vec<CatalogMetadata>> {
        let catalog =
            catalog_name(&caller, &self.catalog_name_filter)?.map(|name| CatalogMetadata {
                catalog_name: Some(name.to_owned()),
                description: Some(
                    "The sources, spaces and system tables of this server".to_owned(),
                ),
                connect: Some(String::new()),
            });
        Ok(Vec::from_iter(catalog))
    }
}

impl Serve for GetSchemasReq {
    async fn serve(self, caller: Caller) -> Result<Vec<SchemaMetadata>> {
        let Some(catalog_name) = catalog_name(&caller, &self.catalog_name_filter)? else {
            return Ok(Vec::new());
        };
        let Caller {
            worker, context, ..
        } = caller;
        let schemas = worker.browse(|catalog| async move {
            let schemas = catalog
                .schemas(&context, &pattern(&self.schema_name_filter)?)
                .await?;
            let schemas = schemas.into_iter().map(|schema| SchemaMetadata {
                catalog_name: Some(catalog_name.to_owned()),
                schema_name: Some(schema),
                owner: Some("<owner>".to_owned()),
                r#type: Some("simple".to_owned()),
                mutable: Some("NO".to_owned()),
            });
            Ok(schemas.collect())
        });
        schemas.await
    }
}

impl Serve for GetTablesReq {
    async fn serve(self, caller: Caller) -> Result<Vec<TableMetadata>> {
        let Some(catalog_name) = catalog_name(&caller, &self.catalog_name_filter)? else {
            return Ok(Vec::new());
        };
        let Caller {
            worker, context, ..
        } = caller;
        let tables = worker.browse(|catalog| async move {
            let (schemas, names) = (
                pattern(&self.schema_name_filter)?,
                pattern(&self.table_name_filter)?,
            );
            let mut tables = catalog.tables(&context, &schemas, &names).await?;
            tables.retain(|table| table.is_among(&self.table_type_filter));
            // JDBC's order. The sort is stable, and they came by schema and name.
            tables.sort_by_key(|table| table.table_type);
            let tables = tables.into_iter().map(|table| TableMetadata {
                catalog_name: Some(catalog_name.to_owned()),
                schema_name: Some(table.schema),
                table_name: Some(table.name),
                r#type: Some(table.table_type.to_owned()),
            });
            Ok(tables.collect())
        });
        tables.await
    }
}

impl Serve for GetColumnsReq {
    async fn serve(self, caller: Caller) -> Result<Vec<ColumnMetadata>> {
        let Some(catalog_name) = catalog_name(&caller, &self.catalog_name_filter)? else {
            return Ok(Vec::new());
        };
        let Caller {
            worker,
            context,
            peer,
        } = caller;
        let columns = worker.browse(|catalog| async move {
            let (schemas, tables) = (
                pattern(&self.schema_name_filter)?,
                pattern(&self.table_name_filter)?,
            );
            let names = pattern(&self.column_name_filter)?;
            let mut columns = Vec::new();
            for (table, schema) in catalog.columns(&context, &schemas, &tables).await? {
                let fields = (1..)
                    .zip(schema.fields())
                    .filter(|(_, field)| names.matches(field.name()));
                columns.extend(fields.map(|(position, field)| {
                    let sql_type =
                        batch::column_type(field.data_type(), peer.complex_types, peer.format);
                    ColumnMetadata {
                        catalog_name: Some(catalog_name.to_owned()),
                        schema_name: Some(table.schema.clone()),
                        table_name: Some(table.name.clone()),
                        column_name: Some(field.name().clone()),
                        ordinal_position: Some(position),
                        is_nullable: Some(true),
                        data_type: Some(sql_type.name.to_owned()),
                        char_max_length: sql_type.char_max_length,
                        char_octet_length: sql_type.char_octet_length,
                        numeric_precision: sql_type.numeric_precision,
                        numeric_precision_radix: sql_type.numeric_precision_radix,
                        numeric_scale: sql_type.numeric_scale,
                        date_time_precision: sql_type.datetime_precision,
                        interval_type: sql_type.interval_type.map(str::to_owned),
                        interval_precision: sql_type.interval_precision,
                        column_size: sql_type.column_size,
                    }
                }));
            }
            Ok(columns)
        });
        columns.await
    }
}

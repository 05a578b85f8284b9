//! The rows of SHOW and DESCRIBE, in Dremio's columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow::datatypes::FieldRef;
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use super::ast::Name;
use super::text::Text;
use crate::catalog::{Catalog, Dataset};
use crate::error::{ErrorKind, Result};
use crate::names::{self, NamePattern};
use crate::session::Context;
use crate::types::SqlType;

pub(super) async fn schemas(
    catalog: &Catalog,
    context: &Context,
    like: Option<&str>,
) -> Result<LogicalPlan> {
    let schemas = catalog.schemas(context, &pattern(like)?).await?;
    rows([("SCHEMA_NAME", texts(&schemas))])
}

/// The tables in `schema` and in the folders beneath it.
pub(super) async fn tables(
    catalog: &Catalog,
    context: &Context,
    schema: &[String],
    like: Option<&str>,
    only_views: bool,
) -> Result<LogicalPlan> {
    let schema = match schema {
        [] if context.default_schema.is_empty() => {
            return Err(ErrorKind::Validation
                .error("No default schema is set. Run USE first, or add IN and a schema"));
        }
        [] => context.default_schema.join("."),
        path => catalog.resolve_schema(context, path).await?.join("."),
    };
    let escaped = schema
        .replace('\\', r"\\")
        .replace('%', r"\%")
        .replace('_', r"\_");
    let mut tables = Vec::new();
    for schemas in [&escaped, &format!("{escaped}.%")] {
        tables.extend(
            catalog
                .tables(context, &pattern(Some(schemas))?, &pattern(like)?)
                .await?,
        );
    }
    tables.retain(|table| !only_views || table.table_type == "VIEW");
    let labels = if only_views {
        ["VIEW_SCHEMA", "VIEW_NAME"]
    } else {
        ["TABLE_SCHEMA", "TABLE_NAME"]
    };
    rows([
        (labels[0], texts(tables.iter().map(|table| &table.schema))),
        (labels[1], texts(tables.iter().map(|table| &table.name))),
    ])
}

pub(super) async fn view_definition(
    catalog: &Catalog,
    context: &Context,
    path: &[String],
) -> Result<LogicalPlan> {
    let name = names::display_path(path);
    match catalog.resolve(context, path, &[]).await? {
        Dataset::View(view) => rows([
            ("path", texts([name])),
            ("sql_definition", texts([&view.sql])),
        ]),
        Dataset::Table(_) => {
            Err(ErrorKind::Validation.error(format!("{name} is a table, not a view")))
        }
    }
}

/// Describes all of `fields`, or `only` one.
pub(super) fn columns(text: Text, fields: &[FieldRef], only: Option<&Name>) -> Result<LogicalPlan> {
    let fields = match only {
        Some(name) => &fields[text.find_column(name, fields)?..][..1],
        None => fields,
    };
    let types: Vec<_> = fields
        .iter()
        .map(|field| SqlType::of(field.data_type()))
        .collect();
    let numbers = |of: fn(&SqlType) -> Option<i32>| {
        Arc::new(Int32Array::from_iter(types.iter().map(of))) as ArrayRef
    };
    rows([
        (
            "COLUMN_NAME",
            texts(fields.iter().map(|field| field.name())),
        ),
        ("DATA_TYPE", texts(types.iter().map(|own| own.name))),
        ("IS_NULLABLE", texts(vec!["YES"; fields.len()])),
        ("NUMERIC_PRECISION", numbers(|own| own.numeric_precision)),
        ("NUMERIC_SCALE", numbers(|own| own.numeric_scale)),
        ("EXTENDED_PROPERTIES", texts(vec!["[]"; fields.len()])),
        (
            "MASKING_POLICY",
            Arc::new(StringArray::new_null(fields.len())),
        ),
        ("SORT_ORDER_PRIORITY", numbers(|_| None)),
    ])
}

fn pattern(like: Option<&str>) -> Result<NamePattern> {
    NamePattern::like(like.unwrap_or("%"), '\\')
}

fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

fn rows<const N: usize>(columns: [(&str, ArrayRef); N]) -> Result<LogicalPlan> {
    let batch = RecordBatch::try_from_iter_with_nullable(
        columns.map(|(name, values)| (name, values, true)),
    )?;
    let table = MemTable::try_new(batch.schema(), vec![vec![batch]])?;
    Ok(LogicalPlanBuilder::scan("listing", provider_as_source(Arc::new(table)), None)?.build()?)
}

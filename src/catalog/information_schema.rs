//! `INFORMATION_SCHEMA`, with Dremio's tables, columns and spellings.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Int32, Utf8};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::scalar::ScalarValue;

use super::TableEntry;
use super::inventory::Listed;
use super::rows::{self, batch_of};
use super::scope::{Kind, Scope};
use crate::error::Result;
use crate::names::NamePattern;
use crate::storage::rows_passing;
use crate::types::SqlType;

pub(super) const NAME: &str = "INFORMATION_SCHEMA";

#[derive(Debug, Clone, Copy)]
pub(super) enum Table {
    Catalogs,
    Columns,
    Schemata,
    Tables,
    Views,
}

/// What the rows of a table are made from. Each table needs one field.
#[derive(Default)]
struct Facts {
    schemas: Vec<String>,
    tables: Vec<Listed>,
    columns: Vec<(TableEntry, SchemaRef)>,
}

impl Table {
    pub const ALL: [Self; 5] = [
        Self::Catalogs,
        Self::Columns,
        Self::Schemata,
        Self::Tables,
        Self::Views,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Catalogs => "CATALOGS",
            Self::Columns => "COLUMNS",
            Self::Schemata => "SCHEMATA",
            Self::Tables => "TABLES",
            Self::Views => "VIEWS",
        }
    }

    pub fn provider(self, scope: &Scope) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(Provider {
            table: self,
            schema: self.rows("", &Facts::default())?.schema(),
            scope: scope.clone(),
        }))
    }

    fn rows(self, catalog: &str, facts: &Facts) -> Result<RecordBatch> {
        let tables = facts.tables.iter();
        match self {
            Self::Catalogs => texts(
                ["CATALOG_NAME", "CATALOG_DESCRIPTION", "CATALOG_CONNECT"],
                [[catalog, "The sources and spaces of this server", ""]],
            ),
            Self::Schemata => texts(
                [
                    "CATALOG_NAME",
                    "SCHEMA_NAME",
                    "SCHEMA_OWNER",
                    "TYPE",
                    "IS_MUTABLE",
                ],
                facts
                    .schemas
                    .iter()
                    .map(|name| [catalog, name, "<owner>", "SIMPLE", "NO"]),
            ),
            Self::Tables => texts(
                ["TABLE_CATALOG", "TABLE_SCHEMA", "TABLE_NAME", "TABLE_TYPE"],
                tables.map(|Listed { entry, .. }| {
                    [catalog, &entry.schema, &entry.name, entry.table_type]
                }),
            ),
            Self::Views => texts(
                [
                    "TABLE_CATALOG",
                    "TABLE_SCHEMA",
                    "TABLE_NAME",
                    "VIEW_DEFINITION",
                ],
                tables.filter_map(|Listed { entry, kind }| match kind {
                    Kind::View(stored) => {
                        Some([catalog, &entry.schema, &entry.name, &stored.view.sql])
                    }
                    _ => None,
                }),
            ),
            Self::Columns => columns(catalog, &facts.columns),
        }
    }
}

fn texts<'a, const N: usize>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [&'a str; N]>,
) -> Result<RecordBatch> {
    let rows = rows.into_iter().map(|row| row.map(ScalarValue::from));
    batch_of(names.map(|name| (name, Utf8)), rows)
}

fn columns(catalog: &str, tables: &[(TableEntry, SchemaRef)]) -> Result<RecordBatch> {
    let columns = [
        ("TABLE_CATALOG", Utf8),
        ("TABLE_SCHEMA", Utf8),
        ("TABLE_NAME", Utf8),
        ("COLUMN_NAME", Utf8),
        ("ORDINAL_POSITION", Int32),
        ("COLUMN_DEFAULT", Utf8),
        ("IS_NULLABLE", Utf8),
        ("DATA_TYPE", Utf8),
        ("COLUMN_SIZE", Int32),
        ("CHARACTER_MAXIMUM_LENGTH", Int32),
        ("CHARACTER_OCTET_LENGTH", Int32),
        ("NUMERIC_PRECISION", Int32),
        ("NUMERIC_PRECISION_RADIX", Int32),
        ("NUMERIC_SCALE", Int32),
        ("DATETIME_PRECISION", Int32),
        ("INTERVAL_TYPE", Utf8),
        ("INTERVAL_PRECISION", Int32),
    ];
    let rows = tables.iter().flat_map(|(table, schema)| {
        schema
            .fields()
            .iter()
            .zip(1_i32..)
            .map(move |(field, position)| {
                let sql = SqlType::of(field.data_type());
                [
                    catalog.into(),
                    table.schema.as_str().into(),
                    table.name.as_str().into(),
                    field.name().as_str().into(),
                    position.into(),
                    ScalarValue::Utf8(None),
                    "YES".into(),
                    sql.name.into(),
                    sql.column_size.into(),
                    sql.char_max_length.into(),
                    sql.char_octet_length.into(),
                    sql.numeric_precision.into(),
                    sql.numeric_precision_radix.into(),
                    sql.numeric_scale.into(),
                    sql.datetime_precision.into(),
                    sql.interval_type.into(),
                    sql.interval_precision.into(),
                ]
            })
    });
    batch_of(columns, rows)
}

struct Provider {
    table: Table,
    schema: SchemaRef,
    scope: Scope,
}

impl Provider {
    async fn rows(&self, state: &dyn Session, filters: &[Expr]) -> Result<RecordBatch> {
        let (all, catalog) = (
            NamePattern::default(),
            self.scope.context.family.catalog_name(),
        );
        let mut facts = Facts::default();
        match self.table {
            Table::Catalogs => {}
            Table::Schemata => facts.schemas = self.scope.schemas(&all).await?,
            Table::Tables | Table::Views => facts.tables = self.scope.tables(&all, &all).await?,
            Table::Columns => {
                // Only the tables whose names pass the filters are opened.
                facts.tables = self.scope.tables(&all, &all).await?;
                let passing = rows_passing(state, &Table::Tables.rows(catalog, &facts)?, filters);
                let tables = facts.tables.drain(..).enumerate();
                let tables = tables.filter(|(position, _)| passing.binary_search(position).is_ok());
                let tables = tables.map(|(_, table)| table).collect();
                facts.columns = self.scope.columns(tables).await?;
            }
        }
        self.table.rows(catalog, &facts)
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{NAME}.{}", self.table.name())
    }
}

#[async_trait]
impl TableProvider for Provider {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        rows::scan(self.rows(state, filters).await?, projection)
    }
}

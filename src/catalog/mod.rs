//! Sources, files as tables, views, grants, `INFORMATION_SCHEMA` and `sys`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::execution::SendableRecordBatchStream;

use crate::config::SourceConfig;
use crate::error::Result;
use crate::names::{NamePattern, Quoting};
use crate::session::{Context, Family, OptionValue};

pub struct Catalog {}

/// What a name in FROM stands for.
pub enum Dataset {
    /// Its columns are spelt as in its files, and distinct ignoring case.
    Table(Arc<dyn TableProvider>),
    View(Arc<View>),
}

/// A view's text, with the settings that it was written under.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct View {
    pub sql: String,
    pub quoting: Quoting,
    pub family: Family,
    pub default_schema: Vec<String>,
}

/// Live state that another module shows under `sys`.
pub trait SystemTable: Send + Sync {
    fn name(&self) -> &'static str;
    /// The rows that `context`'s user may see. The schema never varies.
    fn rows(&self, context: &Context) -> Result<RecordBatch>;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TableEntry {
    /// The path of its folder or space, joined with dots.
    pub schema: String,
    pub name: String,
    /// `TABLE`, `VIEW` or `SYSTEM_TABLE`.
    pub table_type: &'static str,
}

pub struct Written {
    pub rows: u64,
    pub path: Vec<String>,
}

/// Paths are as typed: each call tries the context's default schema, then the
/// root, and takes flattened forms. Each checks the user's grants.
impl Catalog {
    /// With no sources, the built-in `samples` is served.
    pub fn open(_sources: &BTreeMap<String, SourceConfig>, _state_dir: &Path) -> Result<Self> {
        unimplemented!()
    }

    pub fn register(&self, _table: Arc<dyn SystemTable>) {
        unimplemented!()
    }

    /// `options` are the arguments of `TABLE(path(name => value))`. A missing
    /// table is an error that suggests the nearest name.
    pub async fn resolve(
        &self,
        _context: &Context,
        _path: &[String],
        _options: &[(String, OptionValue)],
    ) -> Result<Dataset> {
        unimplemented!()
    }

    /// The full path of the schema that `USE path` means.
    pub async fn resolve_schema(
        &self,
        _context: &Context,
        _path: &[String],
    ) -> Result<Vec<String>> {
        unimplemented!()
    }

    /// Dotted schema names, sorted.
    pub async fn schemas(&self, _context: &Context, _schema: &NamePattern) -> Result<Vec<String>> {
        unimplemented!()
    }

    /// Sorted by schema and name. Opens no file.
    pub async fn tables(
        &self,
        _context: &Context,
        _schema: &NamePattern,
        _table: &NamePattern,
    ) -> Result<Vec<TableEntry>> {
        unimplemented!()
    }

    /// As `tables`, with each one's columns. Unreadable tables are left out.
    pub async fn columns(
        &self,
        _context: &Context,
        _schema: &NamePattern,
        _table: &NamePattern,
    ) -> Result<Vec<(TableEntry, SchemaRef)>> {
        unimplemented!()
    }

    /// Drops what is cached about a table, which must exist.
    pub async fn refresh(&self, _context: &Context, _path: &[String]) -> Result<()> {
        unimplemented!()
    }

    /// Returns the view's full path, and whether it replaced another.
    pub async fn create_view(
        &self,
        _context: &Context,
        _path: &[String],
        _view: View,
        _columns: &Schema,
        _or_replace: bool,
    ) -> Result<(Vec<String>, bool)> {
        unimplemented!()
    }

    /// Returns whether there was such a view.
    pub async fn drop_view(&self, _context: &Context, _path: &[String]) -> Result<bool> {
        unimplemented!()
    }

    /// Atomic and durable on return. Returns `None`, without reading `rows`,
    /// if the name is taken.
    pub async fn create_table(
        &self,
        _context: &Context,
        _path: &[String],
        _rows: SendableRecordBatchStream,
    ) -> Result<Option<Written>> {
        unimplemented!()
    }

    /// Atomic and durable on return. `rows` has the table's columns, in order.
    pub async fn insert(
        &self,
        _context: &Context,
        _path: &[String],
        _rows: SendableRecordBatchStream,
    ) -> Result<Written> {
        unimplemented!()
    }

    /// Returns whether there was such a table.
    pub async fn drop_table(&self, _context: &Context, _path: &[String]) -> Result<bool> {
        unimplemented!()
    }
}

//! Sources, files as tables, views, grants, `INFORMATION_SCHEMA` and `sys`.
//!
//! Every call looks through a [`Scope`], which holds only what its user may
//! see, so that queries, listings and suggestions cannot disagree on grants.
//!
//! Paths are as typed: each call tries the context's default schema, then the
//! root, and takes flattened forms.

mod information_schema;
mod inventory;
mod reading;
pub mod rows;
mod samples;
mod scope;
mod sources;
mod suggest;
mod system;
mod views;
mod writes;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use parking_lot::{Mutex, RwLock};

use self::scope::{Kind, Scope};
use self::sources::Sources;
use self::system::System;
use self::views::Views;
use crate::config::SourceConfig;
use crate::error::Result;
use crate::names::{NamePattern, Quoting};
use crate::session::{Context, Family, OptionValue};
use crate::storage::{Caches, FileTable};

pub struct Catalog {
    sources: RwLock<Arc<Sources>>,
    views: Arc<Views>,
    system: Arc<System>,
    /// Held from the last look at a table's folder until its change is made.
    commits: Arc<Mutex<()>>,
}

/// What a name in FROM stands for.
#[derive(Clone)]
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
    /// One of [`Self::TYPES`].
    pub table_type: &'static str,
}

impl TableEntry {
    pub const TYPES: [&str; 3] = ["SYSTEM_TABLE", "TABLE", "VIEW"];

    /// No `types` stand for all. JDBC's own spelling has a space for the underscore.
    pub fn is_among(&self, types: &[String]) -> bool {
        types.is_empty()
            || types
                .iter()
                .any(|wanted| wanted.replace(' ', "_") == self.table_type)
    }
}

pub struct Written {
    pub rows: u64,
    pub path: Vec<String>,
}

impl Catalog {
    /// With no sources, the built-in `samples` is served.
    pub fn open(sources: &BTreeMap<String, SourceConfig>, state_dir: &Path) -> Result<Self> {
        let views = Views::load(&state_dir.join("views"))?;
        let sources = Sources::open(sources, state_dir, Arc::new(Caches::default()))?;
        Ok(Self {
            sources: RwLock::new(Arc::new(sources)),
            views: Arc::new(views),
            system: Arc::new(System::new()),
            commits: Arc::default(),
        })
    }

    /// Serves `sources` from the next statement on. On failure nothing changes.
    pub fn set_sources(&self, sources: &BTreeMap<String, SourceConfig>) -> Result<()> {
        let sources = self.sources.read().reopen(sources)?;
        *self.sources.write() = Arc::new(sources);
        Ok(())
    }

    /// Sets what `sys.version` reports.
    pub fn set_version(&self, version: &str) {
        self.register(Arc::new(system::Version(version.to_owned())));
    }

    pub fn register(&self, table: Arc<dyn SystemTable>) {
        self.system.register(table);
    }

    fn scope(&self, context: &Context) -> Scope {
        Scope {
            context: context.clone(),
            sources: Arc::clone(&self.sources.read()),
            views: Arc::clone(&self.views),
            system: Arc::clone(&self.system),
        }
    }

    /// `options` are the arguments of `TABLE(path(name => value))`. A missing
    /// table is an error that suggests the nearest name.
    pub async fn resolve(
        &self,
        context: &Context,
        path: &[String],
        options: &[(String, OptionValue)],
    ) -> Result<Dataset> {
        let scope = self.scope(context);
        let node = scope.existing_dataset(path).await?;
        scope.open(&node, options).await
    }

    /// Whether `resolve` would give `known` again. It reads no file, and is
    /// never true of a system table.
    pub async fn still_resolves_to(
        &self,
        context: &Context,
        path: &[String],
        options: &[(String, OptionValue)],
        known: &Dataset,
    ) -> bool {
        let Ok(Some(node)) = self.scope(context).dataset(path).await else {
            return false;
        };
        match (&node.kind, known) {
            (Kind::View(stored), Dataset::View(known)) => stored.view == **known,
            (Kind::File(place) | Kind::Folder(place), Dataset::Table(known))
                if let Some(known) = known.downcast_ref::<FileTable>() =>
            {
                let files = reading::pin(place, node.is_schema(), options).await;
                files.is_ok_and(|files| known.is_table_of(&files))
            }
            _ => false,
        }
    }

    /// The full path of the schema that `USE path` means.
    pub async fn resolve_schema(&self, context: &Context, path: &[String]) -> Result<Vec<String>> {
        Ok(self.scope(context).existing_schema(path).await?.path)
    }

    /// Dotted schema names, sorted.
    pub async fn schemas(&self, context: &Context, schema: &NamePattern) -> Result<Vec<String>> {
        self.scope(context).schemas(schema).await
    }

    /// Sorted by schema and name. Opens no file.
    pub async fn tables(
        &self,
        context: &Context,
        schema: &NamePattern,
        table: &NamePattern,
    ) -> Result<Vec<TableEntry>> {
        let tables = self.scope(context).tables(schema, table).await?;
        Ok(tables.into_iter().map(|table| table.entry).collect())
    }

    /// As `tables`, with each one's columns. Unreadable tables are left out.
    pub async fn columns(
        &self,
        context: &Context,
        schema: &NamePattern,
        table: &NamePattern,
    ) -> Result<Vec<(TableEntry, SchemaRef)>> {
        let scope = self.scope(context);
        scope.columns(scope.tables(schema, table).await?).await
    }

    /// Drops what is cached about a table, which must exist.
    pub async fn refresh(&self, context: &Context, path: &[String]) -> Result<()> {
        let node = self.scope(context).existing_dataset(path).await?;
        if let Kind::File(place) | Kind::Folder(place) = &node.kind {
            let files = reading::pin(place, node.is_schema(), &[]).await?;
            files.forget(&place.root);
        }
        Ok(())
    }
}

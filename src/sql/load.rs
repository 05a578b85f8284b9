//! Looks up every table that a statement names, and every table of its views.
//!
//! This is the only step of planning that waits. A name is looked up once, so
//! all its uses read the same snapshot.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::ast::{Query, References, TableName};
use super::limits::MAX_VIEW_CHAIN;
use super::parser;
use super::reads::{LOOKUPS_AT_ONCE, Read, Reads};
use super::text::Text;
use crate::catalog::{Catalog, Dataset, View};
use crate::error::{ErrorKind, Result};
use crate::names;
use crate::session::{Context, Family};

/// A statement's text or a view's, with what its names stand for.
#[derive(Clone, Copy)]
pub(super) struct Source<'a> {
    pub text: Text<'a>,
    pub family: Family,
    pub default_schema: &'a [String],
    pub references: &'a References,
    /// One for each of the references' tables.
    pub datasets: &'a [Loaded],
}

#[derive(Clone)]
pub(super) enum Loaded {
    Table(Arc<dyn TableProvider>),
    View(Arc<LoadedView>),
}

pub(super) struct LoadedView {
    name: String,
    pub definition: Arc<View>,
    pub query: Query,
    references: References,
    datasets: Vec<Loaded>,
}

impl LoadedView {
    pub fn source(&self) -> Source<'_> {
        Source {
            text: Text {
                sql: &self.definition.sql,
                view: Some(&self.name),
            },
            family: self.definition.family,
            default_schema: &self.definition.default_schema,
            references: &self.references,
            datasets: &self.datasets,
        }
    }
}

pub(super) struct Loader<'a> {
    catalog: &'a Catalog,
    /// By default schema and path.
    loaded: HashMap<(Vec<String>, Vec<String>), Loaded>,
    /// The views being loaded, outermost first.
    chain: Vec<Arc<View>>,
    pub reads: Reads,
}

fn key(context: &Context, table: &TableName) -> (Vec<String>, Vec<String>) {
    (context.default_schema.clone(), table.path.clone())
}

impl<'a> Loader<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            loaded: HashMap::new(),
            chain: Vec::new(),
            reads: Reads::default(),
        }
    }

    pub async fn load(
        &mut self,
        context: &Context,
        text: Text<'_>,
        tables: &[TableName],
    ) -> Result<Vec<Loaded>> {
        let mut answers = self.look_up_all(context, text, tables).await?;
        let mut datasets = Vec::with_capacity(tables.len());
        for (position, table) in tables.iter().enumerate() {
            let (key, has_options) = (key(context, table), !table.options.is_empty());
            let dataset = match self.loaded.get(&key) {
                Some(known) if !has_options => known.clone(),
                _ => {
                    let answer = answers.remove(&position).expect("it was not loaded before");
                    Box::pin(self.expand(context, text, table, answer)).await?
                }
            };
            if !has_options {
                self.loaded.insert(key, dataset.clone());
            }
            datasets.push(dataset);
        }
        Ok(datasets)
    }

    /// Whether what was loaded includes the view that is now at `path`.
    pub async fn has_read(&self, context: &Context, path: &[String]) -> bool {
        let Ok(Dataset::View(present)) = self.catalog.resolve(context, path, &[]).await else {
            return false;
        };
        let leaf = |path: &[String]| path.last().map(|name| names::fold(name));
        self.reads.0.iter().any(|read| {
            matches!(&read.answer, Dataset::View(view) if *view == present)
                && leaf(&read.path) == leaf(path)
        })
    }

    /// The datasets of the names that are new, by position. In S3 each takes
    /// some requests, so several are looked up at once.
    async fn look_up_all(
        &self,
        context: &Context,
        text: Text<'_>,
        tables: &[TableName],
    ) -> Result<HashMap<usize, Dataset>> {
        let (mut seen, mut lookups) = (HashSet::new(), Vec::new());
        for (position, table) in tables.iter().enumerate() {
            let mut is_new =
                || !self.loaded.contains_key(&key(context, table)) && seen.insert(&table.path);
            if !table.options.is_empty() || is_new() {
                let found = self.look_up(context, text, table);
                lookups.push(found.map_ok(move |answer| (position, answer)).boxed());
            }
        }
        let answers = stream::iter(lookups).buffered(LOOKUPS_AT_ONCE);
        answers.try_collect().await
    }

    async fn look_up(
        &self,
        context: &Context,
        text: Text<'_>,
        table: &TableName,
    ) -> Result<Dataset> {
        let found = self.catalog.resolve(context, &table.path, &table.options);
        found.await.map_err(|error| match error.kind {
            ErrorKind::Validation | ErrorKind::Permission => text.locate(table.at, error),
            // It may give a line of its own, in a file.
            _ => error,
        })
    }

    async fn expand(
        &mut self,
        context: &Context,
        text: Text<'_>,
        table: &TableName,
        answer: Dataset,
    ) -> Result<Loaded> {
        let (default_schema, path, options) = (
            context.default_schema.clone(),
            table.path.clone(),
            table.options.clone(),
        );
        self.reads.0.push(Read {
            default_schema,
            path,
            options,
            answer: answer.clone(),
        });
        let definition = match answer {
            Dataset::Table(provider) => return Ok(Loaded::Table(provider)),
            Dataset::View(definition) => definition,
        };
        let name = names::display_path(&table.path);
        if self.chain.contains(&definition) {
            return Err(text.error(
                ErrorKind::Validation,
                table.at,
                format!("View {name} refers to itself"),
            ));
        }
        if self.chain.len() == MAX_VIEW_CHAIN {
            let message = format!("Views are built on views more than {MAX_VIEW_CHAIN} deep");
            return Err(text.error(ErrorKind::Validation, table.at, message));
        }
        let text = Text {
            sql: &definition.sql,
            view: Some(&name),
        };
        let (query, references) = parser::query(text, definition.quoting)?;
        // The user stays the reader, so a view opens no source that is closed to them.
        let context = Context {
            default_schema: definition.default_schema.clone(),
            ..context.clone()
        };
        self.chain.push(Arc::clone(&definition));
        let datasets = self.load(&context, text, &references.tables).await?;
        self.chain.pop();
        Ok(Loaded::View(Arc::new(LoadedView {
            name,
            definition,
            query,
            references,
            datasets,
        })))
    }
}

//! Lists schemas and tables by reading folders, and never a file.
//!
//! What cannot be read is left out, so that no file breaks a listing.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, future, stream};

use super::scope::{Kind, Node, Scope};
use super::sources::Place;
use super::{Dataset, TableEntry, information_schema, system};
use crate::error::{ErrorKind, Result};
use crate::names::NamePattern;
use crate::storage::{Ancestors, Listing, Stop, blocking};

const SYSTEM_TABLE: &str = "SYSTEM_TABLE";
/// The tables whose columns one call reads at once.
const OPEN_TABLES: usize = 4;

pub(super) struct Listed {
    pub entry: TableEntry,
    pub kind: Kind,
}

struct Inventory {
    schema: NamePattern,
    table: NamePattern,
    tables: Vec<Listed>,
}

impl Inventory {
    fn add(
        &mut self,
        schema: &str,
        name: &str,
        table_type: &'static str,
        kind: impl FnOnce() -> Kind,
    ) {
        if self.table.matches(name) && self.schema.matches(schema) {
            let (schema, name) = (schema.to_owned(), name.to_owned());
            let entry = TableEntry {
                schema,
                name,
                table_type,
            };
            self.tables.push(Listed {
                entry,
                kind: kind(),
            });
        }
    }

    fn add_folder(
        &mut self,
        schema: &str,
        folder: &Place,
        listing: &Listing,
        above: &Ancestors,
        stop: &Stop,
    ) -> Result<()> {
        let Some(ancestors) = above.enter(listing).filter(|it| !it.is_too_deep()) else {
            return Ok(());
        };
        let is_wanted = self.schema.matches(schema);
        let may_descend = self.schema.admits_prefix(&format!("{schema}."));
        for entry in listing.visible() {
            let name = entry.shown_name();
            if entry.is_data_file() && is_wanted {
                self.add(schema, name, "TABLE", || Kind::File(folder.enter(entry)));
            }
            let inner_schema = || format!("{schema}.{name}");
            let may_be_wanted = || {
                (is_wanted && self.table.matches(name))
                    || (may_descend && self.schema.admits_prefix(&inner_schema()))
            };
            if !entry.is_folder() || !may_be_wanted() {
                continue;
            }
            let inner = folder.enter(entry);
            let Some(listing) = if_readable(inner.root.list_blocking(&inner.path, stop))? else {
                continue;
            };
            if inner.is_listed_as_table(&listing, stop) {
                self.add(schema, name, "TABLE", || Kind::Folder(inner));
            } else {
                self.add_folder(&inner_schema(), &inner, &listing, &ancestors, stop)?;
            }
        }
        Ok(())
    }
}

impl Scope {
    /// Sorted by schema and name.
    pub async fn tables(&self, schema: &NamePattern, table: &NamePattern) -> Result<Vec<Listed>> {
        let mut inventory = Inventory {
            schema: schema.clone(),
            table: table.clone(),
            tables: Vec::new(),
        };
        for table in information_schema::Table::ALL {
            inventory.add(information_schema::NAME, table.name(), SYSTEM_TABLE, || {
                Kind::Information(table)
            });
        }
        for table in self.system.all() {
            inventory.add(system::NAME, table.name(), SYSTEM_TABLE, || {
                Kind::SysTable(table)
            });
        }
        for view in self.views_beneath(&[]) {
            if let [space @ .., name] = &view.path[..] {
                inventory.add(&space.join("."), name, "VIEW", || {
                    Kind::View(Arc::clone(&view))
                });
            }
        }
        let (sources, user) = (Arc::clone(&self.sources), self.context.user.clone());
        blocking(move |stop| {
            for source in sources.seen_by(&user) {
                if inventory.schema.admits_prefix(&source.name)
                    && let Some(folder) = if_readable(sources.enter(source, &user))?
                    && let Some(listing) = if_readable(folder.root.list_blocking("", stop))?
                {
                    inventory.add_folder(
                        &source.name,
                        &folder,
                        &listing,
                        &Ancestors::default(),
                        stop,
                    )?;
                }
            }
            let mut tables = inventory.tables;
            tables.sort_by(|a, b| {
                (&a.entry.schema, &a.entry.name).cmp(&(&b.entry.schema, &b.entry.name))
            });
            Ok(tables)
        })
        .await
    }

    /// The roots, and each folder with a table or view somewhere beneath it.
    pub async fn schemas(&self, schema: &NamePattern) -> Result<Vec<String>> {
        let all = NamePattern::default();
        let mut schemas = BTreeSet::from_iter(self.roots());
        let mut tables = self.tables(&all, &all).await?;
        tables.dedup_by(|a, b| a.entry.schema == b.entry.schema);
        for table in &tables {
            let path: Vec<&str> = match &table.kind {
                Kind::File(place) | Kind::Folder(place) => [place.root.name()]
                    .into_iter()
                    .chain(place.path.split('/'))
                    .collect(),
                Kind::View(view) => view.path.iter().map(String::as_str).collect(),
                _ => continue,
            };
            schemas.extend((1..path.len()).map(|length| path[..length].join(".")));
        }
        Ok(schemas
            .into_iter()
            .filter(|name| schema.matches(name))
            .collect())
    }

    pub async fn columns(&self, tables: Vec<Listed>) -> Result<Vec<(TableEntry, SchemaRef)>> {
        let described = stream::iter(tables).map(|Listed { entry, kind }| async move {
            // Many tables open without once waiting, and a cancel must get through.
            tokio::task::coop::consume_budget().await;
            if let Kind::View(view) = &kind {
                return Ok(Some((entry, Arc::clone(&view.columns))));
            }
            Ok(
                match if_readable(self.open(&Node { kind, ..Node::TOP }, &[]).await)? {
                    Some(Dataset::Table(table)) => Some((entry, table.schema())),
                    _ => None,
                },
            )
        });
        let described = described.buffered(OPEN_TABLES);
        described.try_filter_map(future::ok).try_collect().await
    }
}

/// When the server itself runs short, a listing fails and is never incomplete.
fn if_readable<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.kind == ErrorKind::Resource => Err(error),
        other => Ok(other.ok()),
    }
}

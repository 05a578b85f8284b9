//! The tree of names as one user sees it, and the way from a path to its node.

use std::sync::Arc;

use itertools::Itertools;

use super::sources::{Place, Sources};
use super::system::System;
use super::views::{StoredView, Views};
use super::{Dataset, SystemTable, information_schema, reading, rows, system};
use crate::error::{ErrorKind, Result};
use crate::names::{self, display_path};
use crate::session::{Context, OptionValue};
use crate::storage::{EntryKind, FileTable, Root, Stop};

/// A path with more parts than this, counted at its dots too, names nothing.
const MAX_PARTS: usize = 256;

#[derive(Clone)]
pub(super) struct Scope {
    pub context: Context,
    pub sources: Arc<Sources>,
    pub views: Arc<Views>,
    pub system: Arc<System>,
}

#[derive(Clone)]
pub(super) struct Node {
    /// From the root, and spelt as listings spell it.
    pub path: Vec<String>,
    pub kind: Kind,
}

#[derive(Clone)]
pub(super) enum Kind {
    Top,
    /// Both a schema and, with all that is beneath it, a table.
    Folder(Place),
    File(Place),
    /// A space, a home, or a folder in one.
    Space,
    View(Arc<StoredView>),
    Sys,
    SysTable(Arc<dyn SystemTable>),
    InformationSchema,
    Information(information_schema::Table),
}

impl Node {
    pub const TOP: Self = Self {
        path: Vec::new(),
        kind: Kind::Top,
    };

    pub fn is_schema(&self) -> bool {
        use Kind::*;
        matches!(self.kind, Top | Folder(_) | Space | Sys | InformationSchema)
    }

    pub fn is_dataset(&self) -> bool {
        !self.is_schema() || matches!(self.kind, Kind::Folder(_))
    }

    fn child(&self, name: &str, kind: Kind) -> Self {
        let path = [&self.path[..], &[name.to_owned()]].concat();
        Self { path, kind }
    }
}

impl Scope {
    /// Where a path may start: in the default schema, then at the root.
    pub async fn starts(&self) -> Vec<Node> {
        let default = match &self.context.default_schema[..] {
            [] => None,
            // One that is gone must not keep the session from other sources.
            path => self.schema_from(&Node::TOP, path).await.ok().flatten(),
        };
        default.into_iter().chain([Node::TOP]).collect()
    }

    pub async fn dataset(&self, path: &[String]) -> Result<Option<Node>> {
        // Drill's users write a file's folders with slashes.
        let slashed = path
            .iter()
            .flat_map(|part| part.split('/').map(str::to_owned));
        let slashed = slashed.collect_vec();
        let Some((name, folders)) = slashed.split_last() else {
            return Ok(None);
        };
        for start in self.starts().await {
            for schema in self.schemas_from(&start, folders).await? {
                let found = self.child(&schema, name, false).await?;
                if let Some(found) = found.filter(Node::is_dataset) {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }

    pub async fn existing_dataset(&self, path: &[String]) -> Result<Node> {
        match self.dataset(path).await? {
            Some(node) => Ok(node),
            None => Err(self.not_found("Table", path, Node::is_dataset).await),
        }
    }

    pub async fn existing_schema(&self, path: &[String]) -> Result<Node> {
        for start in self.starts().await {
            if let Some(schema) = self.schema_from(&start, path).await? {
                return Ok(schema);
            }
        }
        Err(self.not_found("Schema", path, Node::is_schema).await)
    }

    pub async fn schema_from(&self, start: &Node, path: &[String]) -> Result<Option<Node>> {
        Ok(self.schemas_from(start, path).await?.into_iter().next())
    }

    /// The schemas that `path` can mean, with the reading as typed first.
    ///
    /// Clients flatten `lake."eu.west"` to `"lake.eu.west"`, and split that
    /// again at every dot, so any dot may or may not part two names.
    async fn schemas_from(&self, start: &Node, path: &[String]) -> Result<Vec<Node>> {
        let pieces = path.iter().flat_map(|part| part.split('.')).collect_vec();
        if pieces.len() > MAX_PARTS {
            return Ok(Vec::new());
        }
        let mut found = Vec::new();
        let mut pending = vec![(start.clone(), &pieces[..])];
        while let Some((node, rest)) = pending.pop() {
            for length in 1..=rest.len() {
                let child = self.child(&node, &rest[..length].join("."), true).await?;
                pending.extend(child.map(|child| (child, &rest[length..])));
            }
            // Tools put the catalog's name first. A source of that name comes before it.
            if let [first, beneath @ ..] = rest
                && rest.len() == pieces.len()
                && matches!(node.kind, Kind::Top)
                && !beneath.is_empty()
                && names::same(first, self.context.family.catalog_name())
            {
                pending.insert(0, (node.clone(), beneath));
            }
            if rest.is_empty() {
                found.push(node);
            }
        }
        found.sort_by_key(|node| {
            let mut parts = node.path[start.path.len()..].iter().zip(path);
            !parts.all(|(own, typed)| names::same(own, typed))
        });
        Ok(found)
    }

    /// What is called `name` in `parent`. With `only_schemas`, files and views
    /// are passed over.
    pub async fn child(
        &self,
        parent: &Node,
        name: &str,
        only_schemas: bool,
    ) -> Result<Option<Node>> {
        let user = &self.context.user;
        let child = match &parent.kind {
            Kind::Top if names::same(name, system::NAME) => {
                Some(parent.child(system::NAME, Kind::Sys))
            }
            Kind::Top if names::same(name, information_schema::NAME) => {
                Some(parent.child(information_schema::NAME, Kind::InformationSchema))
            }
            Kind::Top if let Some(source) = self.sources.get(name) => match source.admits(user) {
                true => Some(parent.child(
                    &source.name,
                    Kind::Folder(self.sources.enter(source, user)?),
                )),
                false => None,
            },
            Kind::Top | Kind::Space => self.in_space(parent.child(name, Kind::Space).path),
            Kind::Folder(place) => in_folder(parent, place, name, only_schemas).await?,
            Kind::Sys => self
                .system
                .get(name)
                .map(|it| parent.child(it.name(), Kind::SysTable(it))),
            Kind::InformationSchema => information_schema::Table::ALL
                .into_iter()
                .find(|table| names::same(table.name(), name))
                .map(|table| parent.child(table.name(), Kind::Information(table))),
            Kind::File(_) | Kind::View(_) | Kind::SysTable(_) | Kind::Information(_) => None,
        };
        Ok(child.filter(|child| !only_schemas || child.is_schema()))
    }

    pub async fn open(&self, node: &Node, options: &[(String, OptionValue)]) -> Result<Dataset> {
        let refusal =
            |cause| ErrorKind::Validation.error(format!("{} {cause}", display_path(&node.path)));
        Ok(match &node.kind {
            Kind::File(place) | Kind::Folder(place) => {
                let files = reading::pin(place, node.is_schema(), options).await?;
                Dataset::Table(Arc::new(FileTable::open(place.root.clone(), files).await?))
            }
            _ if !options.is_empty() => {
                return Err(refusal("is not a file or folder, so it takes no options"));
            }
            Kind::View(stored) => Dataset::View(Arc::new(stored.view.clone())),
            Kind::SysTable(table) => {
                Dataset::Table(Arc::new(rows::Snapshot(table.rows(&self.context)?)))
            }
            Kind::Information(table) => Dataset::Table(table.provider(self)?),
            _ => return Err(refusal("is a schema, not a table")),
        })
    }
}

async fn in_folder(
    parent: &Node,
    place: &Place,
    name: &str,
    only_folders: bool,
) -> Result<Option<Node>> {
    let listing = place.root.list(&place.path).await?;
    let mut entries = listing.find(name);
    entries.retain(|entry| !only_folders || entry.kind != EntryKind::File);
    let entry = match entries[..] {
        [] => return Ok(None),
        [entry] => entry,
        _ => {
            let paths = entries
                .iter()
                .map(|entry| parent.child(&entry.name, Kind::Top).path);
            let paths = paths.map(|path| display_path(&path)).join(" or ");
            return Err(
                ErrorKind::Validation.error(format!("The name {name} is ambiguous. Write {paths}"))
            );
        }
    };
    let (folder, entries) = (place.path.clone(), Arc::clone(&listing));
    let refusal = move |root: &Root, stop: &Stop| root.refuse_table_format(&folder, &entries, stop);
    place.root.glance(refusal).await?;
    let place = place.enter(entry);
    let kind = match entry.kind {
        EntryKind::File => Kind::File(place),
        EntryKind::Folder => Kind::Folder(place),
        EntryKind::Refused => return Err(place.root.refusal(&place.path)),
    };
    Ok(Some(parent.child(entry.shown_name(), kind)))
}

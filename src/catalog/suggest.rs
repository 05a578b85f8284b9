//! The error for a name that is not there, with the nearest one that is.

use itertools::Itertools;

use super::scope::{Kind, Node, Scope};
use super::{information_schema, system};
use crate::error::{Error, ErrorKind};
use crate::names::{self, display_path};

/// No name is longer, and the comparison takes time in proportion to length.
const MAX_NAME_BYTES: usize = 512;

impl Scope {
    /// The same whether `path` is missing or closed to the user.
    pub async fn not_found(&self, what: &str, path: &[String], fits: fn(&Node) -> bool) -> Error {
        let hint = match self.nearest(path, fits).await {
            Some(node) => format!(". Did you mean {}?", display_path(&node.path)),
            None => String::new(),
        };
        ErrorKind::Validation.error(format!("{what} '{}' not found{hint}", display_path(path)))
    }

    async fn nearest(&self, path: &[String], fits: fn(&Node) -> bool) -> Option<Node> {
        let (name, folders) = path.split_last()?;
        let mut starts = self.starts().await;
        // The source may have been left out.
        for root in self.roots() {
            starts.extend(self.child(&Node::TOP, &root, true).await.ok().flatten());
        }
        let mut found = Vec::new();
        for start in starts {
            if let Some(schema) = self.nearest_schema(start, folders).await {
                found.extend(self.nearest_child(&schema, name, false).await.filter(fits));
            }
        }
        let last = |node: &Node| node.path.last().cloned().unwrap_or_default();
        let best = names::nearest(
            name,
            found
                .iter()
                .map(last)
                .collect_vec()
                .iter()
                .map(String::as_str),
        )?
        .to_owned();
        found.into_iter().find(|node| last(node) == best)
    }

    async fn nearest_schema(&self, mut node: Node, folders: &[String]) -> Option<Node> {
        if let Ok(Some(schema)) = self.schema_from(&node, folders).await {
            return Some(schema);
        }
        for folder in folders.iter().flat_map(|folder| folder.split('.')) {
            node = self.nearest_child(&node, folder, true).await?;
        }
        Some(node)
    }

    async fn nearest_child(&self, parent: &Node, name: &str, only_schemas: bool) -> Option<Node> {
        if name.len() > MAX_NAME_BYTES {
            return None;
        }
        let names: Vec<String> = match &parent.kind {
            Kind::Top => self.roots(),
            Kind::Folder(place) => {
                let listing = place.root.list(&place.path).await.ok()?;
                let entries = listing
                    .visible()
                    .filter(|it| it.is_folder() || (it.is_data_file() && !only_schemas));
                let names = entries.flat_map(|entry| [entry.shown_name(), &entry.name]);
                names.dedup().map(str::to_owned).collect()
            }
            Kind::Space => {
                let views = self.views_beneath(&parent.path);
                views
                    .iter()
                    .filter_map(|view| view.path.get(parent.path.len()).cloned())
                    .collect()
            }
            Kind::Sys => self
                .system
                .all()
                .iter()
                .map(|table| table.name().to_owned())
                .collect(),
            _ => information_schema::Table::ALL
                .map(|table| table.name().to_owned())
                .into(),
        };
        let nearest = names::nearest(name, names.iter().map(String::as_str))?;
        self.child(parent, nearest, only_schemas).await.ok()?
    }

    /// The sources, spaces, homes and system schemas that the user sees.
    pub fn roots(&self) -> Vec<String> {
        let sources = self
            .sources
            .seen_by(&self.context.user)
            .map(|source| source.name.clone());
        let spaces = self
            .views_beneath(&[])
            .into_iter()
            .map(|view| view.path[0].clone());
        let fixed = [
            self.home(),
            information_schema::NAME.to_owned(),
            system::NAME.to_owned(),
        ];
        sources.chain(spaces).chain(fixed).unique().collect()
    }
}

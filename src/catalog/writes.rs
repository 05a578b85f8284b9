//! CREATE, INSERT and DROP: where each lands, and who may do it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use itertools::Itertools;

use super::scope::{Kind, Node, Scope};
use super::sources::Place;
use super::views::{HOME_PREFIX, StoredView};
use super::{Catalog, View, Written, reading};
use crate::error::{Error, ErrorKind, Result};
use crate::names::display_path;
use crate::session::{Context, User};
use crate::storage::{Draft, FileTable, Format, Marker, Stop, blocking, join};
use crate::types::client_schema;

const MAX_NAME_BYTES: usize = 255;
const MAX_DEPTH: usize = 32;

impl Catalog {
    /// Returns the view's full path, and whether it replaced another.
    pub async fn create_view_of(
        &self,
        context: &Context,
        path: &[String],
        view: View,
        plan: &LogicalPlan,
        or_replace: bool,
    ) -> Result<(Vec<String>, bool)> {
        let scope = self.scope(context);
        let (parent, rest) = scope
            .destination(path, |kind| matches!(kind, Kind::Space))
            .await?;
        let path = [parent.path, rest].concat();
        let is_new_space =
            |root: &String| !scope.sources.is_taken(root) && !root.starts_with(HOME_PREFIX);
        match (&parent.kind, &path[..]) {
            (Kind::Space, _) => {}
            (Kind::Top, [root, _, ..]) if is_new_space(root) => {}
            _ => {
                let name = path.last().cloned().unwrap_or_default();
                let [space, home] = ["reports".to_owned(), scope.home()]
                    .map(|root| display_path(&[root, name.clone()]));
                return Err(ErrorKind::Validation.error(format!(
                    "Cannot create view {}: a view goes in a space, such as {space}, or in your home, as {home}",
                    display_path(&path)
                )));
            }
        }
        let stored = StoredView {
            path: path.clone(),
            owner: context.user.name.clone(),
            view,
            sources: sources_read(plan)?,
            columns: client_schema(plan.schema().as_arrow(), true)?,
        };
        let replaced =
            blocking(move |_| scope.views.store(&scope.context.user, stored, or_replace));
        Ok((path, replaced.await?))
    }

    /// Returns whether there was such a view.
    pub async fn drop_view(&self, context: &Context, path: &[String]) -> Result<bool> {
        let scope = self.scope(context);
        match scope.dataset(path).await? {
            None => Ok(false),
            Some(Node {
                path,
                kind: Kind::View(_),
            }) => blocking(move |_| scope.views.remove(&scope.context.user, &path)).await,
            Some(node) => Err(refusal("drop view", &node.path, "it is a table")),
        }
    }

    /// Atomic and durable on return. Returns `None`, without reading `rows`,
    /// if the name is taken.
    pub async fn create_table(
        &self,
        context: &Context,
        path: &[String],
        rows: SendableRecordBatchStream,
    ) -> Result<Option<Written>> {
        const ACTION: &str = "create table";
        let (parent, rest) = self
            .scope(context)
            .destination(path, |kind| matches!(kind, Kind::Folder(_)))
            .await?;
        let path = [&parent.path[..], &rest].concat();
        let place = writable(
            ACTION,
            &Node {
                path: path.clone(),
                ..parent
            },
        )?;
        if let Some(name) = rest
            .iter()
            .find(|name| name.starts_with(['.', '_']) || name.contains('='))
        {
            let cause =
                format!("a folder called {name} would be taken for a hidden one or a partition");
            return Err(refusal(ACTION, &path, &cause));
        }
        let vacancy = {
            let (place, path) = (place.clone(), path.clone());
            move |stop: &Stop| vacant_folder(&place, &rest, &path, stop)
        };
        if blocking(vacancy.clone()).await?.is_none() {
            return Ok(None);
        }
        let marker = Marker::new(&context.user.name);
        let (draft, rows) =
            Draft::write(&place.root, Some(&marker), storable(&rows.schema()), rows).await?;
        self.commit(move |stop| match vacancy(stop)? {
            Some(folder) => draft
                .commit_as_table(&folder, &marker)
                .map(|()| Some(Written { rows, path })),
            None => Ok(None),
        })
        .await
    }

    /// Atomic and durable on return. `rows` has the table's columns, in order.
    pub async fn insert(
        &self,
        context: &Context,
        path: &[String],
        rows: SendableRecordBatchStream,
    ) -> Result<Written> {
        const ACTION: &str = "insert into";
        let node = self.scope(context).existing_dataset(path).await?;
        let place = writable(ACTION, &node)?;
        let files = reading::pin(&place, node.is_schema(), &[]).await?;
        let table = FileTable::open(place.root.clone(), files).await?;
        let is_folder = node.is_schema() && !place.path.is_empty();
        if !is_folder || table.description().format != Format::Parquet || table.is_partitioned() {
            return Err(refusal(
                ACTION,
                &node.path,
                "it is not a folder of Parquet files without subfolders",
            ));
        }
        let marker = Marker::read(&place.root, &place.path)?;
        if let Some(marker) = &marker {
            check_owner(ACTION, &node.path, &context.user, marker)?;
        }
        let folder = place.root.identity(&place.path)?;
        let (draft, rows) = Draft::write(
            &place.root,
            marker.as_ref(),
            storable(&table.schema()),
            rows,
        )
        .await?;
        self.commit(move |_| {
            let is_same = place
                .root
                .identity(&place.path)
                .is_ok_and(|it| it.is_same_node(&folder));
            if !is_same || Marker::read(&place.root, &place.path)? != marker {
                return Err(refusal(
                    ACTION,
                    &node.path,
                    "it was dropped while the rows were written",
                ));
            }
            if rows > 0 {
                draft.commit_into(&place.path)?;
            }
            Ok(Written {
                rows,
                path: node.path,
            })
        })
        .await
    }

    /// Returns whether there was such a table.
    pub async fn drop_table(&self, context: &Context, path: &[String]) -> Result<bool> {
        const ACTION: &str = "drop table";
        let Some(node) = self.scope(context).dataset(path).await? else {
            return Ok(false);
        };
        let (place, user) = (writable(ACTION, &node)?, context.user.clone());
        self.commit(move |stop| {
            let is_folder = node.is_schema() && !place.path.is_empty();
            let marker = is_folder.then(|| Marker::read(&place.root, &place.path));
            let Some(marker) = marker.transpose()?.flatten() else {
                return Err(refusal(
                    ACTION,
                    &node.path,
                    "Gangway deletes only tables that it wrote",
                ));
            };
            check_owner(ACTION, &node.path, &user, &marker)?;
            let listing = place.root.list_blocking(&place.path, stop)?;
            if let Some(entry) = listing
                .entries()
                .iter()
                .find(|entry| !marker.covers(&entry.name))
            {
                let cause = format!(
                    "its folder holds {}, which Gangway did not write",
                    entry.name
                );
                return Err(refusal(ACTION, &node.path, &cause));
            }
            Draft::discard_table(&place.root, &place.path).map(|()| true)
        })
        .await
    }

    async fn commit<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Stop) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let commits = Arc::clone(&self.commits);
        blocking(move |stop| {
            let _alone = commits.lock();
            change(stop)
        })
        .await
    }
}

impl Scope {
    /// The deepest schema of a new name's `path` that exists, and the parts
    /// beneath it. A path goes into the default schema if that `can_hold` it,
    /// unless it starts with a root's name and with no folder's there.
    async fn destination(
        &self,
        path: &[String],
        can_hold: fn(&Kind) -> bool,
    ) -> Result<(Node, Vec<String>)> {
        let is_valid = |name: &String| {
            (1..=MAX_NAME_BYTES).contains(&name.len())
                && !name.contains(|c: char| c == '/' || c.is_control())
        };
        if path.len() > MAX_DEPTH || !path.iter().all(is_valid) {
            return Err(ErrorKind::Validation.error(format!(
                "A new name may have up to {MAX_DEPTH} parts of 1 to {MAX_NAME_BYTES} bytes, \
                 without slashes or control characters"
            )));
        }
        let Some((name, folders)) = path.split_last() else {
            return Ok((Node::TOP, Vec::new()));
        };
        let mut starts = self.starts().await;
        if folders.is_empty() {
            return Ok((starts.remove(0), path.to_vec()));
        }
        starts.retain(|start| start.path.is_empty() || can_hold(&start.kind));
        // A flattened schema that does not exist yet has a folder for each dot.
        let flattened = folders[0]
            .split('.')
            .filter(|it| !it.is_empty())
            .map(str::to_owned);
        let flattened = flattened.chain(folders[1..].iter().cloned()).collect_vec();
        let beneath = |rest: &[String]| [rest, std::slice::from_ref(name)].concat();
        for start in &starts {
            for folders in [folders, &flattened] {
                for known in (1..=folders.len()).rev() {
                    if let Some(schema) = self.schema_from(start, &folders[..known]).await? {
                        return Ok((schema, beneath(&folders[known..])));
                    }
                }
            }
        }
        Ok((Node::TOP, beneath(&flattened)))
    }
}

/// The path of a new table at `names` beneath `parent`, unless the name is taken.
fn vacant_folder(
    parent: &Place,
    names: &[String],
    path: &[String],
    stop: &Stop,
) -> Result<Option<String>> {
    let existing = parent.path.split('/').filter(|name| !name.is_empty());
    let names = existing
        .chain(names.iter().map(String::as_str))
        .collect_vec();
    let mut place = Place {
        path: String::new(),
        ..parent.clone()
    };
    for (depth, name) in names.iter().enumerate() {
        let listing = place.root.list_blocking(&place.path, stop)?;
        place
            .root
            .refuse_table_format(&place.path, &listing, stop)?;
        if place.is_listed_as_table(&listing, stop) {
            return Err(refusal(
                "create table",
                path,
                "its folder is itself a table",
            ));
        }
        match listing.find(name)[..] {
            [] => return Ok(Some(join(&place.path, &names[depth..].join("/")))),
            _ if depth + 1 == names.len() => break,
            [folder] if folder.is_folder() => place = place.enter(folder),
            _ => return Err(refusal("create table", path, &format!("{name} is a file"))),
        }
    }
    Ok(None)
}

fn writable(action: &str, node: &Node) -> Result<Place> {
    match &node.kind {
        Kind::Folder(place) | Kind::File(place) if place.source.config().writable => {
            Ok(place.clone())
        }
        Kind::Folder(place) | Kind::File(place) => Err(ErrorKind::Permission.error(format!(
            "Cannot {action} {}: source {} is read-only. Use $scratch, or mark the source writable",
            display_path(&node.path),
            place.source.name
        ))),
        Kind::View(_) => Err(refusal(action, &node.path, "it is a view")),
        _ => Err(refusal(
            action,
            &node.path,
            "tables go in $scratch or in a writable source",
        )),
    }
}

fn check_owner(action: &str, path: &[String], user: &User, marker: &Marker) -> Result<()> {
    if user.oversees(&marker.owner) {
        return Ok(());
    }
    let path = display_path(path);
    Err(ErrorKind::Permission.error(format!("Only its owner or an admin may {action} {path}")))
}

fn refusal(action: &str, path: &[String], cause: &str) -> Error {
    ErrorKind::Validation.error(format!("Cannot {action} {}: {cause}", display_path(path)))
}

/// Every column may be null, since a later INSERT may leave it out.
fn storable(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| {
        let data_type = match field.data_type() {
            DataType::Null => DataType::Int32,
            DataType::Dictionary(_, values) => values.as_ref().clone(),
            other => other.clone(),
        };
        Field::new(field.name(), data_type, true)
    });
    Arc::new(Schema::new(fields.collect_vec()))
}

fn sources_read(plan: &LogicalPlan) -> Result<BTreeSet<String>> {
    let mut sources = BTreeSet::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Some(table) = provider.downcast_ref::<FileTable>()
        {
            sources.insert(table.description().source.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(sources)
}

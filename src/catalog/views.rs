//! Views, which live in spaces and homes, one file each in the state folder.
//!
//! A view lends no rights: its text is expanded with those of whoever reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::View;
use super::scope::{Kind, Node, Scope};
use crate::error::{ErrorKind, Result};
use crate::names::{self, display_path};
use crate::session::User;
use crate::storage::{self, from_versioned_json, to_versioned_json, unwritable};

pub(super) const HOME_PREFIX: char = '@';
const FORMAT: u32 = 1;
const EXTENSION: &str = "json";

#[derive(Serialize, Deserialize)]
pub(super) struct StoredView {
    pub path: Vec<String>,
    pub owner: String,
    pub view: View,
    /// The sources that it read when it was made. Its name, text and columns
    /// tell of them, so it is seen only by those whom they all admit.
    pub sources: BTreeSet<String>,
    /// As they were when it was made.
    #[serde(with = "encoded_schema")]
    pub columns: SchemaRef,
}

fn key(path: &[String]) -> Vec<String> {
    path.iter().map(|part| names::fold(part)).collect()
}

fn home_of(user: &User) -> String {
    format!("{HOME_PREFIX}{}", user.name)
}

pub(super) struct Views {
    folder: PathBuf,
    by_key: RwLock<BTreeMap<Vec<String>, Arc<StoredView>>>,
    /// Held through a change, so that readers never wait for the disk.
    changes: Mutex<()>,
}

impl Views {
    pub fn load(folder: &Path) -> Result<Self> {
        let mut by_key = BTreeMap::new();
        let files = || {
            storage::create_folder(folder)?;
            storage::sweep_drafts(folder)?;
            let paths = fs::read_dir(folder)?.map(|entry| entry.map(|entry| entry.path()));
            let mut paths: Vec<_> = paths.collect::<Result<_, _>>()?;
            paths.retain(|path| path.extension().is_some_and(|it| it == EXTENSION));
            paths
                .into_iter()
                .map(|path| Ok((fs::read(&path)?, path)))
                .collect::<std::io::Result<Vec<_>>>()
        };
        let unreadable =
            |error| ErrorKind::DataRead.error(format!("Cannot read {}: {error}", folder.display()));
        for (json, file) in files().map_err(unreadable)? {
            let view: StoredView = from_versioned_json(&json, FORMAT, &file.display().to_string())?;
            by_key.insert(key(&view.path), Arc::new(view));
        }
        Ok(Self {
            folder: folder.to_owned(),
            by_key: RwLock::new(by_key),
            changes: Mutex::default(),
        })
    }

    /// Up to `limit` of the views at or beneath `path` that are `wanted`.
    fn beneath(
        &self,
        path: &[String],
        limit: usize,
        wanted: impl Fn(&StoredView) -> bool,
    ) -> Vec<Arc<StoredView>> {
        let (prefix, by_key) = (key(path), self.by_key.read());
        let views = by_key
            .range(prefix.clone()..)
            .take_while(|(key, _)| key.starts_with(&prefix));
        views
            .map(|(_, view)| view)
            .filter(|view| wanted(view))
            .take(limit)
            .cloned()
            .collect()
    }

    fn get(&self, path: &[String]) -> Option<Arc<StoredView>> {
        self.by_key.read().get(&key(path)).cloned()
    }

    fn file(&self, path: &[String]) -> PathBuf {
        let name = blake3::hash(display_path(&key(path)).as_bytes());
        self.folder.join(format!("{name}.{EXTENSION}"))
    }

    /// Durable on return. Returns whether it replaced another.
    pub fn store(&self, user: &User, mut view: StoredView, or_replace: bool) -> Result<bool> {
        let _change = self.changes.lock();
        let refusal = |cause: &str| {
            ErrorKind::Validation.error(format!(
                "Cannot create view {}: {cause}",
                display_path(&view.path)
            ))
        };
        if (1..view.path.len()).any(|length| self.get(&view.path[..length]).is_some()) {
            return Err(refusal("its folder's name is that of a view"));
        }
        let replaced = self.get(&view.path);
        match &replaced {
            Some(_) if !or_replace => {
                return Err(refusal("it already exists. Use CREATE OR REPLACE VIEW"));
            }
            Some(old) => {
                check_owner(user, old)?;
                view.owner.clone_from(&old.owner);
            }
            None if self.beneath(&view.path, 1, |_| true).is_empty() => {}
            None => return Err(refusal("a folder of views has that name")),
        }
        let file = self.file(&view.path);
        storage::replace_file(&file, &to_versioned_json(&view, FORMAT)?)
            .map_err(|error| unwritable("the folder of views", error))?;
        self.by_key.write().insert(key(&view.path), Arc::new(view));
        Ok(replaced.is_some())
    }

    /// Durable on return. Returns whether the view was there.
    pub fn remove(&self, user: &User, path: &[String]) -> Result<bool> {
        let _change = self.changes.lock();
        let Some(view) = self.get(path) else {
            return Ok(false);
        };
        check_owner(user, &view)?;
        storage::remove_file(&self.file(path))
            .map_err(|error| unwritable("the folder of views", error))?;
        self.by_key.write().remove(&key(path));
        Ok(true)
    }
}

fn check_owner(user: &User, view: &StoredView) -> Result<()> {
    if user.oversees(&view.owner) || names::same(&view.path[0], &home_of(user)) {
        return Ok(());
    }
    let path = display_path(&view.path);
    Err(ErrorKind::Permission.error(format!("Only its owner or an admin may change view {path}")))
}

impl Scope {
    pub fn home(&self) -> String {
        home_of(&self.context.user)
    }

    fn sees(&self, view: &StoredView) -> bool {
        let (user, root) = (&self.context.user, &view.path[0]);
        let admits = |source: &String| self.sources.get(source).is_some_and(|it| it.admits(user));
        !self.sources.is_taken(root)
            && (user.is_admin || !root.starts_with(HOME_PREFIX) || names::same(root, &self.home()))
            && (user.oversees(&view.owner) || view.sources.iter().all(admits))
    }

    pub fn views_beneath(&self, path: &[String]) -> Vec<Arc<StoredView>> {
        self.views.beneath(path, usize::MAX, |view| self.sees(view))
    }

    /// The view or the space at `path`. A space exists while it has a view.
    pub fn in_space(&self, path: Vec<String>) -> Option<Node> {
        let first = self.views.beneath(&path, 1, |view| self.sees(view)).pop();
        let (path, kind) = match first {
            Some(view) if view.path.len() == path.len() => (view.path.clone(), Kind::View(view)),
            Some(view) => (view.path[..path.len()].to_vec(), Kind::Space),
            None if matches!(&path[..], [root] if names::same(root, &self.home())) => {
                (vec![self.home()], Kind::Space)
            }
            None => return None,
        };
        Some(Node { path, kind })
    }
}

/// Arrow's own encoding, in Base64, which stays readable across its versions.
mod encoded_schema {
    use arrow::datatypes::SchemaRef;
    use arrow::ipc::reader::StreamReader;
    use arrow::ipc::writer::StreamWriter;
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<S: Serializer>(schema: &SchemaRef, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = StreamWriter::try_new(Vec::new(), schema).and_then(StreamWriter::into_inner);
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes.map_err(ser::Error::custom)?))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SchemaRef, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
        let bytes = bytes.map_err(de::Error::custom)?;
        Ok(StreamReader::try_new(&bytes[..], None)
            .map_err(de::Error::custom)?
            .schema())
    }
}

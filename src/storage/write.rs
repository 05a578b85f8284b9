//! Tables that Gangway writes: a folder of Parquet files beside a marker.
//!
//! Everything is written and synced in a hidden folder of drafts, and one
//! rename then makes it visible. A drop is the same rename backwards. Only
//! files that bear our names are ever deleted.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::blocking::blocking;
use super::columns::widen_to;
use super::durable::unwritable;
use super::file::unreadable;
use super::root::{Root, join, or_dot};
use super::versioned::{from_versioned_json, to_versioned_json};
use crate::error::Result;

const FORMAT: u32 = 1;
const DRAFTS: &str = ".gangway-drafts";
const PART_SUFFIX: &str = ".gangway.parquet";
/// Small enough that a table of modest size is read on several threads.
const ROW_GROUP_ROWS: usize = 128 * 1024;
const ROW_GROUP_BYTES: usize = 64 * 1024 * 1024;

/// Says that a folder is a table that we made.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// Part of each file's name, so that a file copied in is not taken for ours.
    id: String,
    pub owner: String,
}

impl Marker {
    pub const FILE_NAME: &str = "_gangway.json";

    pub fn new(owner: &str) -> Self {
        Self {
            id: random_id(),
            owner: owner.to_owned(),
        }
    }

    pub fn read(root: &Root, folder: &str) -> Result<Option<Self>> {
        let path = join(folder, Self::FILE_NAME);
        match root.dir().and_then(|dir| dir.read(&path)) {
            Ok(json) => from_versioned_json(&json, FORMAT, &root.label(&path)).map(Some),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unreadable(&root.label(&path), error)),
        }
    }

    /// Whether we wrote the file called `name` in this table's folder.
    pub fn covers(&self, name: &str) -> bool {
        let part = name.strip_suffix(PART_SUFFIX);
        name == Self::FILE_NAME || part.is_some_and(|part| part.ends_with(&self.id))
    }
}

fn random_id() -> String {
    Uuid::new_v4().simple().to_string()
}

/// A folder that no query sees. Dropping it removes what was not committed.
pub struct Draft {
    root: Root,
    folder: String,
    part: String,
    /// Tells a sweep, also one by another server, that the draft is in use.
    _lock: File,
}

impl Draft {
    /// Writes `rows`, cast to `schema`, as a file for the table of `marker`.
    pub async fn write(
        root: &Root,
        marker: Option<&Marker>,
        schema: SchemaRef,
        mut rows: SendableRecordBatchStream,
    ) -> Result<(Self, u64)> {
        let (root, table) = (
            root.clone(),
            marker.map_or_else(random_id, |it| it.id.clone()),
        );
        let mut part = blocking(move |_| PartWriter::new(&root, &table, schema)).await?;
        let mut count = 0;
        while let Some(batch) = rows.try_next().await? {
            count += batch.num_rows() as u64;
            part = blocking(move |_| part.write(&batch).map(|()| part)).await?;
        }
        Ok((blocking(move |_| part.finish()).await?, count))
    }

    fn new(root: &Root, table: &str) -> io::Result<Self> {
        let folder = join(DRAFTS, &random_id());
        root.dir()?.create_dir_all(&folder)?;
        let lock = root.dir()?.open(&folder)?.into_std();
        lock.lock()?;
        // Names sort by time, so that rows are read in the order of their inserts.
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let micros = now.unwrap_or_default().as_micros();
        let unique = &random_id()[..8];
        Ok(Self {
            root: root.clone(),
            folder,
            part: format!("part-{micros:017}-{unique}-{table}{PART_SUFFIX}"),
            _lock: lock,
        })
    }

    /// Makes the draft the new table at `folder`, creating the folders above it.
    pub fn commit_as_table(self, folder: &str, marker: &Marker) -> Result<()> {
        let json = to_versioned_json(marker, FORMAT)?;
        let commit = || {
            let dir = self.root.dir()?;
            let mut file = dir.create(join(&self.folder, Marker::FILE_NAME))?;
            file.write_all(&json)?;
            file.sync_all()?;
            sync(&self.root, &self.folder)?;
            dir.create_dir_all(or_dot(parent(folder)))?;
            // A rename replaces nothing but an empty folder.
            dir.rename(&self.folder, dir, folder)?;
            let mut above = folder.match_indices('/').map(|(end, _)| &folder[..end]);
            above.try_for_each(|above| sync(&self.root, above))?;
            sync(&self.root, "")
        };
        commit().map_err(|error| unwritable(&self.root, error))
    }

    /// Adds the draft's rows to the table at `folder`.
    pub fn commit_into(self, folder: &str) -> Result<()> {
        let [from, to] = [&self.folder[..], folder].map(|folder| join(folder, &self.part));
        let renamed = self.root.dir().and_then(|dir| dir.rename(from, dir, to));
        renamed
            .and_then(|()| sync(&self.root, folder))
            .map_err(|error| unwritable(&self.root, error))
    }

    /// Takes the table at `folder` away, and then deletes its files.
    pub fn discard_table(root: &Root, folder: &str) -> Result<()> {
        let discard = || {
            let draft = Self::new(root, "")?;
            root.dir()?.rename(folder, root.dir()?, &draft.folder)?;
            sync(root, parent(folder))
        };
        discard().map_err(|error| unwritable(root, error))
    }

    /// Removes the drafts of servers that were killed.
    pub fn sweep(root: &Root) {
        let drafts = root.dir().and_then(|dir| dir.read_dir(DRAFTS));
        for draft in drafts.into_iter().flatten().flatten() {
            let lock = draft.open().map(cap_std::fs::File::into_std);
            if lock.is_ok_and(|lock| lock.try_lock().is_ok()) {
                remove(root, &join(DRAFTS, &draft.file_name().to_string_lossy()));
            }
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        remove(&self.root, &self.folder);
    }
}

fn remove(root: &Root, draft: &str) {
    let attempt = || {
        for entry in root.dir()?.read_dir(draft)? {
            let entry = entry?;
            let name = entry.file_name();
            if name == Marker::FILE_NAME || name.to_string_lossy().ends_with(PART_SUFFIX) {
                entry.remove_file()?;
            }
        }
        root.dir()?.remove_dir(draft)
    };
    match attempt() {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!(draft = ?root.label(draft), %error, "cannot remove a draft");
        }
        _ => {}
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

fn sync(root: &Root, folder: &str) -> io::Result<()> {
    root.dir()?.open(or_dot(folder))?.sync_all()
}

struct PartWriter {
    writer: ArrowWriter<File>,
    schema: SchemaRef,
    draft: Draft,
}

impl PartWriter {
    fn new(root: &Root, table: &str, schema: SchemaRef) -> Result<Self> {
        let draft = Draft::new(root, table).map_err(|error| unwritable(root, error))?;
        let file = root
            .dir()
            .and_then(|dir| dir.create(join(&draft.folder, &draft.part)));
        let file = file.map_err(|error| unwritable(root, error))?.into_std();
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .build();
        let writer = ArrowWriter::try_new(file, Arc::clone(&schema), Some(properties));
        Ok(Self {
            writer: writer.map_err(|error| unwritable(root, error))?,
            schema,
            draft,
        })
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().zip(self.schema.fields());
        let columns = columns.map(|it| widen_to(it.0, it.1.data_type()));
        let columns = columns.collect::<Result<_, _>>()?;
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), columns)?;
        let written = self.writer.write(&batch);
        written.map_err(|error| unwritable(&self.draft.root, error))
    }

    fn finish(self) -> Result<Draft> {
        let Self { writer, draft, .. } = self;
        let file = writer.into_inner().map_err(io::Error::other);
        match file.and_then(|file| file.sync_all()) {
            Ok(()) => Ok(draft),
            Err(error) => Err(unwritable(&draft.root, error)),
        }
    }
}

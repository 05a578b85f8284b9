//! A source's folder or S3 prefix, outside of which no path or link can lead.

use std::sync::Arc;
use std::{fmt, io};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::blocking::{Stop, blocking, reading};
use super::bucket::{Bucket, Tree};
use super::cache::Caches;
use super::file::{Contents, OpenFile, PinnedFile, changed, unreadable};
use super::identity::Identity;
use super::listing::{Entry, EntryKind, Listing};
use crate::config::{BucketUrl, SourceConfig};
use crate::error::{Error, ErrorKind, Result};

/// Paths are relative to it and joined with `/`; the empty one is its own.
#[derive(Clone)]
pub struct Root {
    name: Arc<str>,
    store: Store,
    pub(super) caches: Arc<Caches>,
    private: Arc<[Identity]>,
}

#[derive(Clone)]
enum Store {
    Folder(Arc<Dir>),
    /// With the folders that were listed ahead of a walk.
    Bucket(Bucket, Arc<Tree>),
}

impl Root {
    pub fn open(name: &str, source: &SourceConfig, caches: &Arc<Caches>) -> Result<Self> {
        let failure =
            |cause: &dyn fmt::Display| unreadable(&format!("the folder of source {name}"), cause);
        let store = match BucketUrl::parse(&source.path).map_err(|cause| failure(&cause))? {
            Some(url) => Store::Bucket(
                Bucket::open(name, url, source.endpoint.as_deref())?,
                Arc::default(),
            ),
            None => {
                let dir = Dir::open_ambient_dir(&source.path, ambient_authority());
                Store::Folder(Arc::new(dir.map_err(|error| failure(&error))?))
            }
        };
        Ok(Self {
            name: name.into(),
            store,
            caches: Arc::clone(caches),
            private: Arc::default(),
        })
    }

    pub(super) fn dir(&self) -> io::Result<&Dir> {
        match &self.store {
            Store::Folder(dir) => Ok(dir),
            Store::Bucket(..) => Err(io::ErrorKind::ReadOnlyFilesystem.into()),
        }
    }

    /// Whether each look at it is a request, for which no async thread may wait.
    pub fn is_remote(&self) -> bool {
        matches!(self.store, Store::Bucket(..))
    }

    /// What reading `bytes` of it counts as, in choosing a thread for that.
    pub(super) fn cost(&self, bytes: u64) -> u64 {
        if self.is_remote() { u64::MAX } else { bytes }
    }

    /// Runs `look` here, or on a thread that may wait if it makes requests.
    pub async fn glance<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Self, &Stop) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let root = self.clone();
        reading(self.cost(0), move |stop| look(&root, stop)).await
    }

    /// This root, ready to walk all that is beneath `folder`.
    pub(super) fn before_walking(&self, folder: &str, stop: &Stop) -> Result<Self> {
        let mut root = self.clone();
        if let Store::Bucket(bucket, listed) = &mut root.store {
            *listed = Arc::new(bucket.tree(folder, stop)?);
        }
        Ok(root)
    }

    /// Makes the `private` folders look empty, should they lie beneath this root.
    pub fn hiding(self, private: impl IntoIterator<Item = Identity>) -> Self {
        let private = private.into_iter().collect();
        Self { private, ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// How messages name a path, without showing where the source is.
    pub fn label(&self, path: &str) -> String {
        join(&self.name, path)
    }

    /// In a bucket `path` must be a folder, since its listing has a file's identity.
    pub fn identity(&self, path: &str) -> Result<Identity> {
        if let Store::Bucket(bucket, _) = &self.store {
            return Ok(bucket.folder_identity(path));
        }
        let metadata = self.metadata(path).map_err(|e| self.error(path, e))?;
        Ok(Identity::of(&metadata))
    }

    /// `listed_as` is the identity of the file's entry.
    pub fn pin(&self, path: String, listed_as: Option<Identity>) -> Result<PinnedFile> {
        let identity = listed_as.map_or_else(|| self.identity(&path), Ok)?;
        Ok(PinnedFile { path, identity })
    }

    /// This node's own view of a file that another node has pinned.
    pub(super) fn pin_again(&self, theirs: &PinnedFile) -> Result<PinnedFile> {
        // Each read of an object compares its ETag.
        if self.is_remote() {
            return Ok(theirs.clone());
        }
        let own = self.pin(theirs.path.clone(), None)?;
        match own.identity.agrees_with(&theirs.identity) {
            true => Ok(own),
            false => Err(changed(&self.label(&own.path))),
        }
    }

    pub(super) fn open_file(&self, pinned: &PinnedFile) -> Result<OpenFile> {
        let contents = match &self.store {
            Store::Bucket(bucket, _) => Contents::Object(bucket.clone(), pinned.clone()),
            Store::Folder(dir) => {
                let mut options = OpenOptions::new();
                // A pipe put in the file's place must not hold the thread.
                options
                    .read(true)
                    .custom_flags(OFlags::NONBLOCK.bits() as _);
                let file = dir.open_with(&pinned.path, &options);
                Contents::Local(file.map_err(|e| self.error(&pinned.path, e))?.into_std())
            }
        };
        Ok(OpenFile {
            contents,
            identity: pinned.identity,
            label: self.label(&pinned.path),
        })
    }

    /// The folder as it is now. A local one is read again only if it has changed.
    pub async fn list(&self, folder: &str) -> Result<Arc<Listing>> {
        let key = (self.identity(folder)?, None);
        if !self.is_private(&key.0)
            && let Some(listing) = self.caches.listings.get(&key)
        {
            return Ok(listing);
        }
        let (root, folder) = (self.clone(), folder.to_owned());
        blocking(move |stop| root.list_blocking(&folder, stop)).await
    }

    pub fn list_blocking(&self, folder: &str, stop: &Stop) -> Result<Arc<Listing>> {
        stop.check()?;
        let identity = self.identity(folder)?;
        if self.is_private(&identity) {
            return Ok(Arc::new(Listing::new(identity, Vec::new())));
        }
        if let Store::Bucket(bucket, listed) = &self.store {
            let listed = listed.get(folder).cloned();
            return listed.map_or_else(|| bucket.list(folder).map(Arc::new), Ok);
        }
        let (cache, key) = (&self.caches.listings, (identity, None));
        let listing = cache.get_or_load(&key, stop, || {
            let entries = self.entries(folder).map_err(|e| self.error(folder, e))?;
            Ok(Listing::new(identity, entries))
        })?;
        // What a link leads to can change while its folder does not.
        if listing.has_links() {
            cache.forget(&key);
        }
        Ok(listing)
    }

    fn is_private(&self, folder: &Identity) -> bool {
        self.private.iter().any(|it| it.is_same_node(folder))
    }

    fn entries(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let entries = self.dir()?.read_dir(or_dot(folder))?.map(|entry| {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let own_type = entry.file_type()?;
            // Some file systems leave the type out of their listings.
            let file_type = match own_type.is_file() || own_type.is_dir() {
                true => Ok(own_type),
                false => self.metadata(&join(folder, &name)).map(|it| it.file_type()),
            };
            let kind = match file_type {
                Ok(file_type) if file_type.is_dir() => EntryKind::Folder,
                Ok(file_type) if file_type.is_file() => EntryKind::File,
                _ => EntryKind::Refused,
            };
            Ok(Entry::new(name, kind, own_type.is_symlink()))
        });
        entries.collect()
    }

    fn metadata(&self, path: &str) -> io::Result<Metadata> {
        match path {
            "" => self.dir()?.dir_metadata(),
            _ => self.dir()?.metadata(path),
        }
    }

    /// The error for an entry of kind [`EntryKind::Refused`].
    pub fn refusal(&self, path: &str) -> Error {
        ErrorKind::Permission.error(format!(
            "Cannot read {}: it is not a file, a folder or a relative link to one inside its source",
            self.label(path)
        ))
    }

    /// For a path that a listing has shown to exist.
    fn error(&self, path: &str, error: io::Error) -> Error {
        let label = self.label(path);
        match error.kind() {
            io::ErrorKind::NotFound if path.contains(char::REPLACEMENT_CHARACTER) => {
                unreadable(&label, "its name is not UTF-8")
            }
            io::ErrorKind::NotFound => changed(&label),
            // No fault of the file's, so a listing must not leave it out.
            _ if matches!(
                Errno::from_io_error(&error),
                Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)
            ) =>
            {
                ErrorKind::Resource.error(unreadable(&label, error).message)
            }
            _ => unreadable(&label, error),
        }
    }
}

impl fmt::Display for Root {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

pub fn join(folder: &str, name: &str) -> String {
    match (folder, name) {
        ("", path) | (path, "") => path.to_owned(),
        _ => [folder, "/", name].concat(),
    }
}

pub(super) fn or_dot(folder: &str) -> &str {
    if folder.is_empty() { "." } else { folder }
}

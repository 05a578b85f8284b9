//! A prefix in an S3 bucket, read as a tree of folders.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{
    ClientConfigKey, GetOptions, OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore,
    RetryConfig, coalesce_ranges,
};
use tokio::runtime::{Builder, Runtime};
use tokio_util::task::AbortOnDropHandle;

use super::blocking::Stop;
use super::bucket_errors::failure;
use super::file::{PinnedFile, unreadable};
use super::identity::Identity;
use super::listing::{Entry, EntryKind, Listing};
use super::root::join;
use crate::config::BucketUrl;
use crate::error::{Error, ErrorKind, Result};

/// Somebody is waiting for the query, so a dead server is given up on soon.
const RETRIES: usize = 4;
const RETRY_TIME: Duration = Duration::from_secs(10);

/// Its own threads, so that decrypting objects delays no client's socket, and
/// any thread may wait for it.
static TRANSFERS: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    let built = builder.thread_name("transfer").enable_all().build();
    built.expect("the system can start threads")
});

/// The listings of a folder and of all beneath it, by path.
pub(super) type Tree = HashMap<String, Arc<Listing>>;

#[derive(Clone)]
pub(super) struct Bucket {
    source: Arc<str>,
    url: Arc<BucketUrl>,
    store: AmazonS3,
}

impl Bucket {
    /// Sends no request, so that the server starts while S3 is away.
    pub fn open(source: &str, url: BucketUrl, endpoint: Option<&str>) -> Result<Self> {
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(&url.bucket)
            // Only an endpoint that was written with `http://` is reached by it.
            .with_config(
                AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp),
                "true",
            )
            .with_retry(RetryConfig {
                max_retries: RETRIES,
                retry_timeout: RETRY_TIME,
                ..RetryConfig::default()
            });
        if let Some(endpoint) = endpoint {
            builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
        }
        let invalid =
            |cause: &dyn std::fmt::Display| unreadable(&format!("source {source}"), cause);
        let mut endpoints = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint]
            .into_iter()
            .filter_map(|key| builder.get_config_value(&key));
        if endpoints.next().is_some_and(|it| !is_plain_url(&it)) {
            return Err(invalid(
                &"its endpoint must be like https://HOST:PORT, without a user or a password",
            ));
        }
        let keys = [
            AmazonS3ConfigKey::AccessKeyId,
            AmazonS3ConfigKey::SecretAccessKey,
            AmazonS3ConfigKey::Token,
        ];
        let is_mangled = |key: &_| {
            builder
                .get_config_value(key)
                .is_some_and(|it| it.contains(char::is_control))
        };
        if let Some(key) = keys.into_iter().find(is_mangled) {
            let variable = key.as_ref().to_uppercase();
            return Err(invalid(&format!("{variable} holds a line break")));
        }
        Ok(Self {
            store: builder.build().map_err(|error| invalid(&error))?,
            source: source.into(),
            url: Arc::new(url),
        })
    }

    pub fn folder_identity(&self, path: &str) -> Identity {
        Identity::of_prefix(&self.url, path)
    }

    pub fn list(&self, folder: &str) -> Result<Listing> {
        let (this, folder) = (self.clone(), folder.to_owned());
        wait_for(async move {
            let key = this.key(&folder)?;
            let listed = this.store.list_with_delimiter(Some(&key)).await;
            let listed = listed.map_err(|error| this.error(&folder, &error))?;
            let mut entries = Entries::default();
            for name in listed.common_prefixes.iter().filter_map(Path::filename) {
                entries.add_folder(name);
            }
            for object in listed.objects.iter().filter(|it| it.location != key) {
                let name = object.location.filename().unwrap_or_default();
                entries.add_file(name, this.identity_of(object));
            }
            Ok(entries.into_listing(this.folder_identity(&folder)))
        })
    }

    /// One request for each 1,000 objects, however many folders they are in.
    pub fn tree(&self, top: &str, stop: &Stop) -> Result<Tree> {
        let (this, top, stop) = (self.clone(), top.to_owned(), stop.clone());
        wait_for(async move {
            let mut folders = HashMap::from([(top.clone(), Entries::default())]);
            let key = this.key(&top)?;
            let objects = this.store.list(Some(&key));
            let mut objects = objects.map_err(|error| this.error(&top, &error));
            while let Some(object) = objects.try_next().await? {
                stop.check()?;
                let names = object.location.prefix_match(&key).into_iter().flatten();
                let (mut names, mut folder) = (names.peekable(), top.clone());
                while let Some(name) = names.next() {
                    let entries = folders.entry(folder.clone()).or_default();
                    match names.peek() {
                        Some(_) => entries.add_folder(name.as_ref()),
                        None => entries.add_file(name.as_ref(), this.identity_of(&object)),
                    }
                    folder = join(&folder, name.as_ref());
                }
            }
            let listings = folders.into_iter().map(|(folder, entries)| {
                let listing = entries.into_listing(this.folder_identity(&folder));
                (folder, Arc::new(listing))
            });
            Ok(listings.collect())
        })
    }

    /// Ranges that lie close together share a request. Dropping the future stops them.
    pub fn read(
        &self,
        file: &PinnedFile,
        ranges: Vec<Range<u64>>,
    ) -> impl Future<Output = Result<Vec<Bytes>>> + use<> {
        let (this, file) = (self.clone(), file.clone());
        transfer(async move {
            let fetch = |range| this.read_range(&file, range);
            let pieces = coalesce_ranges(&ranges, fetch, OBJECT_STORE_COALESCE_DEFAULT).await;
            pieces.map_err(|error| this.error(&file.path, &error))
        })
    }

    async fn read_range(
        &self,
        file: &PinnedFile,
        range: Range<u64>,
    ) -> object_store::Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let key = Path::parse(join(&self.url.prefix, &file.path))?;
        let options = GetOptions::new().with_range(Some(range));
        let found = self.store.get_opts(&key, options).await?;
        if self.identity_of(&found.meta) != file.identity {
            return Err(object_store::Error::Precondition {
                path: key.into(),
                source: "it has another ETag".into(),
            });
        }
        found.bytes().await
    }

    fn identity_of(&self, object: &ObjectMeta) -> Identity {
        let path = &object.location.as_ref()[self.url.prefix.len()..];
        Identity::of_object(&self.url, path.trim_start_matches('/'), object)
    }

    /// Refuses `..`, so no path leads out of the prefix.
    fn key(&self, path: &str) -> Result<Path> {
        Path::parse(join(&self.url.prefix, path)).map_err(|error| self.error(path, &error.into()))
    }

    fn error(&self, path: &str, error: &object_store::Error) -> Error {
        failure(&join(&self.source, path), error)
    }
}

fn is_plain_url(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| {
        url.scheme().starts_with("http") && url.username().is_empty() && url.password().is_none()
    })
}

fn transfer<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
    work: F,
) -> impl Future<Output = Result<T>> + use<T, F> {
    let task = AbortOnDropHandle::new(TRANSFERS.spawn(work));
    async { task.await.map_err(|error| ErrorKind::System.error(error))? }
}

fn wait_for<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    futures::executor::block_on(transfer(work))
}

/// A folder's entries by name. Tools mark a folder with an empty object of its name.
#[derive(Default)]
struct Entries {
    folders: HashSet<String>,
    files: Vec<Entry>,
}

impl Entries {
    fn add_folder(&mut self, name: &str) {
        self.folders.insert(name.to_owned());
    }

    fn add_file(&mut self, name: &str, identity: Identity) {
        let entry = Entry::new(name.to_owned(), EntryKind::File, false);
        self.files.push(entry.known_as(identity));
    }

    fn into_listing(mut self, identity: Identity) -> Listing {
        let is_marker = |file: &Entry| {
            self.folders.contains(&file.name) && file.identity.is_some_and(|it| it.size == 0)
        };
        self.files.retain(|file| !is_marker(file));
        let folders = self.folders.into_iter();
        self.files
            .extend(folders.map(|name| Entry::new(name, EntryKind::Folder, false)));
        Listing::new(identity, self.files)
    }
}

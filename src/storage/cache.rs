//! What was learnt from files and folders, kept under their identities.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use futures::future::try_join_all;
use moka::policy::EvictionPolicy;

use super::blocking::{Stop, reading};
use super::file::PinnedFile;
use super::format::{Compression, Format};
use super::identity::Identity;
use super::listing::Listing;
use super::parquet::Footer;
use super::root::Root;
use super::table::TableFiles;
use super::text::Layout;
use crate::error::{ErrorKind, Result};

const MEBIBYTE: u64 = 1024 * 1024;
/// Files are surveyed on this many threads at most.
const SURVEY_THREADS: usize = 8;

/// The caches that all sources share. Each is bounded in bytes.
pub struct Caches {
    pub(super) listings: Cache<Listing>,
    pub(super) footers: Cache<Footer>,
    pub(super) layouts: Cache<Layout>,
    /// Counts the times that a user said that identities had missed a change.
    pub(super) refreshes: AtomicU64,
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            listings: Cache::new(64 * MEBIBYTE, Listing::memory_size),
            footers: Cache::new(256 * MEBIBYTE, Footer::memory_size),
            layouts: Cache::new(64 * MEBIBYTE, Layout::memory_size),
            refreshes: AtomicU64::new(0),
        }
    }
}

/// One state of a file or folder, and the format that a file was read in.
pub(super) type Key = (Identity, Option<Format>);

pub(super) struct Cache<V>(moka::sync::Cache<Key, Arc<V>>);

impl<V: Send + Sync + 'static> Cache<V> {
    fn new(capacity: u64, memory_size: fn(&V) -> usize) -> Self {
        let cache = moka::sync::Cache::builder()
            .max_capacity(capacity)
            .eviction_policy(EvictionPolicy::lru())
            .weigher(move |_, value: &Arc<V>| memory_size(value).try_into().unwrap_or(u32::MAX));
        Self(cache.build())
    }

    pub fn get(&self, key: &Key) -> Option<Arc<V>> {
        self.0.get(key)
    }

    pub fn forget(&self, key: &Key) {
        self.0.invalidate(key);
    }

    /// Callers that ask for one key at once share one call of `load`.
    pub fn get_or_load(
        &self,
        key: &Key,
        stop: &Stop,
        load: impl Fn() -> Result<V>,
    ) -> Result<Arc<V>> {
        if !key.0.is_settled() {
            return load().map(Arc::new);
        }
        loop {
            stop.check()?;
            match self.0.try_get_with_by_ref(key, || load().map(Arc::new)) {
                // The caller whose load this one waited for went away.
                Err(error) if *error == Stop::error() => {}
                result => return result.map_err(Arc::unwrap_or_clone),
            }
        }
    }

    /// The value of each file. A file that cannot be loaded fails alone,
    /// unless the fault is this server's or S3's.
    pub async fn survey(
        &self,
        root: &Root,
        TableFiles { files, format, .. }: &TableFiles,
        load: impl Fn(&PinnedFile, &Format, &Stop) -> Result<V> + Clone + Send + 'static,
    ) -> Result<Vec<Result<Arc<V>>>> {
        let key = |file: &PinnedFile| (file.identity, Some(format.of_file(&file.path)));
        let cached = files.iter().map(|file| self.get(&key(file)).map(Ok));
        if let Some(all) = cached.collect() {
            return Ok(all);
        }
        // Compressed text can be any size, and each file takes time to open.
        let bytes = match &files[..] {
            [file] if Compression::of(&file.path).is_none() => root.cost(file.identity.size),
            _ => u64::MAX,
        };
        let shares = files.chunks(files.len().div_ceil(SURVEY_THREADS));
        let shares = shares.map(|share| {
            let (cache, load) = (Self(self.0.clone()), load.clone());
            let (share, format) = (share.to_vec(), format.clone());
            reading(bytes, move |stop| {
                let values = share.iter().map(|file| {
                    stop.check()?;
                    let format = format.of_file(&file.path);
                    let key = (file.identity, Some(format.clone()));
                    match cache.get_or_load(&key, stop, || load(file, &format, stop)) {
                        Err(error) if error.kind == ErrorKind::Resource => Err(error),
                        value => Ok(value),
                    }
                });
                values.collect::<Result<Vec<_>>>()
            })
        });
        Ok(try_join_all(shares).await?.concat())
    }
}

//! Compiles a pattern or a format once, however many rows and batches use it.

use std::sync::{Arc, OnceLock};

use moka::sync::Cache;

use super::failure;
use crate::error::Result;

/// With the size limit on one pattern, this bounds the memory that they hold.
const CACHED: u64 = 64;
const MAX_SOURCE_BYTES: usize = 64 << 10;

pub struct Compiler<T> {
    compile: fn(&str) -> Result<T>,
    cache: OnceLock<Cache<String, Arc<T>>>,
}

impl<T: Send + Sync + 'static> Compiler<T> {
    pub const fn new(compile: fn(&str) -> Result<T>) -> Self {
        Self {
            compile,
            cache: OnceLock::new(),
        }
    }

    /// For the rows of one batch.
    pub fn latest<'a>(&'static self) -> Latest<'a, T> {
        Latest {
            compiler: self,
            entry: None,
        }
    }

    pub fn get(&self, source: &str) -> Result<Arc<T>> {
        if source.len() > MAX_SOURCE_BYTES {
            let limit = MAX_SOURCE_BYTES >> 10;
            return Err(failure(format!(
                "A pattern or format is over the limit of {limit} KB"
            )));
        }
        let cache = self.cache.get_or_init(|| Cache::new(CACHED));
        let compiled = cache.try_get_with_by_ref(source, || (self.compile)(source).map(Arc::new));
        compiled.map_err(Arc::unwrap_or_clone)
    }
}

/// Remembers the previous row's pattern, which is nearly always this row's too.
pub struct Latest<'a, T: 'static> {
    compiler: &'static Compiler<T>,
    entry: Option<(&'a str, Arc<T>)>,
}

impl<'a, T: Send + Sync> Latest<'a, T> {
    pub fn get(&mut self, source: &'a str) -> Result<&T> {
        let is_same = |known: &str| std::ptr::eq(known, source) || known == source;
        let entry = match self.entry.take() {
            Some(entry) if is_same(entry.0) => entry,
            _ => (source, self.compiler.get(source)?),
        };
        Ok(&self.entry.insert(entry).1)
    }
}

//! A file as a query found it, and reads that fail once it is another.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use cap_std::fs::Metadata;
use rustix::buffer::spare_capacity;
use serde::{Deserialize, Serialize};

use super::blocking::reading;
use super::bucket::Bucket;
use super::identity::Identity;
use crate::error::{Error, ErrorKind, Result};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedFile {
    /// Relative to the source's folder.
    pub path: String,
    pub identity: Identity,
}

pub(super) struct OpenFile {
    pub contents: Contents,
    pub identity: Identity,
    /// How messages name it.
    pub label: String,
}

pub(super) enum Contents {
    Local(File),
    Object(Bucket, PinnedFile),
}

impl OpenFile {
    /// Whether each read is a request, so that a few large ones beat many small ones.
    pub fn is_remote(&self) -> bool {
        matches!(self.contents, Contents::Object(..))
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_all(&[range])?.pop().unwrap_or_default())
    }

    pub fn read_all(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.check_bounds(ranges)?;
        match &self.contents {
            Contents::Local(file) => self.read_local(file, ranges),
            Contents::Object(bucket, file) => {
                futures::executor::block_on(bucket.read(file, ranges.to_vec()))
            }
        }
    }

    /// As [`read_all`](Self::read_all), without holding up the thread.
    pub async fn fetch(self: Arc<Self>, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        if let Contents::Object(bucket, file) = &self.contents {
            self.check_bounds(&ranges)?;
            return bucket.read(file, ranges).await;
        }
        reading(total_length(&ranges), move |_| self.read_all(&ranges)).await
    }

    fn check_bounds(&self, ranges: &[Range<u64>]) -> Result<()> {
        let fits = |range: &Range<u64>| range.start <= range.end && range.end <= self.identity.size;
        match ranges.iter().all(fits) {
            true => Ok(()),
            false => Err(self.error("it is cut short or damaged")),
        }
    }

    fn read_local(&self, file: &File, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let pieces = ranges.iter().map(|range| self.read_unchecked(file, range));
        let pieces = pieces.collect::<Result<_>>()?;
        // Checked afterwards, so that a write during the read is caught too.
        let metadata = Metadata::from_file(file).map_err(|error| self.error(error))?;
        if Identity::of(&metadata) != self.identity {
            return Err(changed(&self.label));
        }
        Ok(pieces)
    }

    fn read_unchecked(&self, file: &File, range: &Range<u64>) -> Result<Bytes> {
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let offset = range.start + bytes.len() as u64;
            match rustix::io::pread(file, spare_capacity(&mut bytes), offset) {
                Ok(0) => return Err(changed(&self.label)),
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(errno) => return Err(self.error(io::Error::from(errno))),
            }
        }
        bytes.truncate(length);
        Ok(bytes.into())
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        unreadable(&self.label, cause)
    }
}

pub(super) fn total_length(ranges: &[Range<u64>]) -> u64 {
    let lengths = ranges.iter().map(|it| it.end.saturating_sub(it.start));
    lengths.fold(0, u64::saturating_add)
}

pub(super) fn unreadable(label: &str, cause: impl std::fmt::Display) -> Error {
    ErrorKind::DataRead.error(format!("Cannot read {label}: {cause}"))
}

pub(super) fn changed(label: &str) -> Error {
    unreadable(label, "it changed while the query ran. Run the query again")
}

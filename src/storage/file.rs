//! A file as a query found it, and reads that fail once it is another.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use cap_std::fs::{Metadata, MetadataExt};
use rustix::buffer::spare_capacity;
use serde::{Deserialize, Serialize};

use crate::error::{Error, ErrorKind, Result};

/// Differs after any change. The status time catches a writer that puts the
/// modification time back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    device: u64,
    inode: u64,
    pub size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Identity {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    pub fn of_folder(path: &Path) -> Option<Self> {
        let metadata = std::fs::metadata(path).ok()?;
        Some(Self::of(&Metadata::from_just_metadata(metadata)))
    }

    /// Whether both are states of one file or folder.
    pub fn is_same_node(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    /// File times move in ticks, so a second change within the tick of the
    /// first would not show. Until that tick is over, nothing may be cached.
    pub(super) fn is_settled(&self) -> bool {
        let (seconds, nanos) = self.changed;
        let tick = match nanos {
            0 => Duration::from_secs(2),
            _ => Duration::from_millis(20),
        };
        let changed = Duration::new(seconds.unsigned_abs(), nanos.try_into().unwrap_or(0));
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        now.is_ok_and(|now| now.abs_diff(changed) > tick)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinnedFile {
    /// Relative to the source's folder.
    pub path: String,
    pub identity: Identity,
}

pub(super) struct OpenFile {
    pub file: File,
    pub identity: Identity,
    /// How messages name it.
    pub label: String,
}

impl OpenFile {
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_all(&[range])?.pop().unwrap_or_default())
    }

    pub fn read_all(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let pieces = ranges.iter().map(|range| self.read_unchecked(range));
        let pieces = pieces.collect::<Result<_>>()?;
        // Checked afterwards, so that a write during the read is caught too.
        let metadata = Metadata::from_file(&self.file).map_err(|error| self.error(error))?;
        if Identity::of(&metadata) != self.identity {
            return Err(changed(&self.label));
        }
        Ok(pieces)
    }

    fn read_unchecked(&self, range: &Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.identity.size {
            return Err(self.error("it is cut short or damaged"));
        }
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let offset = range.start + bytes.len() as u64;
            match rustix::io::pread(&self.file, spare_capacity(&mut bytes), offset) {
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

pub(super) fn unreadable(label: &str, cause: impl std::fmt::Display) -> Error {
    ErrorKind::DataRead.error(format!("Cannot read {label}: {cause}"))
}

pub(super) fn changed(label: &str) -> Error {
    unreadable(label, "it changed while the query ran. Run the query again")
}

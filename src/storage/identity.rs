//! What tells one state of a file, a folder or an object from every other.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cap_std::fs::{Metadata, MetadataExt};
use object_store::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::root::join;
use crate::config::BucketUrl;

/// Differs after any change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    /// A device and an inode, or the digest of a bucket and a key.
    node: [u64; 2],
    pub size: u64,
    version: Version,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Version {
    /// The status time catches a writer that puts the modification time back.
    Times {
        modified: (i64, i64),
        changed: (i64, i64),
    },
    /// The digest of an ETag.
    Tag([u64; 2]),
}

fn digest(text: &str) -> [u64; 2] {
    let hash = blake3::hash(text.as_bytes());
    let (words, _) = hash.as_bytes().as_chunks();
    [words[0], words[1]].map(u64::from_le_bytes)
}

impl Identity {
    pub(super) fn of(metadata: &Metadata) -> Self {
        Self {
            node: [metadata.dev(), metadata.ino()],
            size: metadata.len(),
            version: Version::Times {
                modified: (metadata.mtime(), metadata.mtime_nsec()),
                changed: (metadata.ctime(), metadata.ctime_nsec()),
            },
        }
    }

    /// Of the folder or the `s3://` prefix that a source is at.
    pub fn of_folder(path: &Path) -> Option<Self> {
        if let Some(url) = BucketUrl::parse(path).ok()? {
            return Some(Self::of_prefix(&url, ""));
        }
        let metadata = std::fs::metadata(path).ok()?;
        Some(Self::of(&Metadata::from_just_metadata(metadata)))
    }

    /// It says nothing of what the prefix holds.
    pub(super) fn of_prefix(url: &BucketUrl, path: &str) -> Self {
        Self {
            node: digest(&join(&url.bucket, &join(&url.prefix, path))),
            size: 0,
            version: Version::Tag([0; 2]),
        }
    }

    pub(super) fn of_object(url: &BucketUrl, path: &str, object: &ObjectMeta) -> Self {
        // Some servers quote the tag in one kind of reply, and not in another.
        let tag = object.e_tag.as_deref().unwrap_or_default();
        Self {
            size: object.size,
            version: Version::Tag(digest(tag.trim_matches('"'))),
            ..Self::of_prefix(url, path)
        }
    }

    /// Whether both are states of one file or folder.
    pub fn is_same_node(&self, other: &Self) -> bool {
        self.node == other.node
    }

    /// Whether another machine's view is of the same contents. Mounts differ in
    /// their devices and inodes.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        let written = |identity: &Self| match identity.version {
            Version::Times { modified, .. } => Some((identity.size, modified)),
            Version::Tag(_) => None,
        };
        self == other || written(self).is_some_and(|own| Some(own) == written(other))
    }

    /// File times move in ticks, so a second change within the tick of the
    /// first would not show. Until that tick is over, nothing may be cached.
    pub(super) fn is_settled(&self) -> bool {
        let Version::Times {
            changed: (seconds, nanos),
            ..
        } = self.version
        else {
            return true;
        };
        let tick = match nanos {
            0 => Duration::from_secs(2),
            _ => Duration::from_millis(20),
        };
        let changed = Duration::new(seconds.unsigned_abs(), nanos.try_into().unwrap_or(0));
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        now.is_ok_and(|now| now.abs_diff(changed) > tick)
    }
}

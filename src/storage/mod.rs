//! Confined paths, file identities, readers and their caches, durable writes.
//!
//! A query takes a [`Root`], pins the identity of each file of its tables, and
//! reads nothing else. Every cache is keyed by such an identity, so none needs
//! to expire. Nothing here knows SQL or who is asking.

mod blocking;
mod bucket;
mod bucket_errors;
mod cache;
mod columns;
mod durable;
mod file;
mod format;
mod hot;
mod identity;
mod listing;
mod parquet;
mod partitions;
mod root;
mod site;
mod slices;
mod table;
mod text;
mod versioned;
mod walk;
mod write;

pub use self::blocking::{Stop, blocking};
pub use self::cache::Caches;
pub use self::durable::{create_folder, remove_file, replace_file, sweep_drafts, unwritable};
pub use self::file::PinnedFile;
pub use self::format::{FileKind, Format};
pub use self::hot::ColumnCache;
pub use self::identity::Identity;
pub use self::listing::{Entry, EntryKind, Listing};
pub use self::partitions::rows_passing;
pub use self::root::{Root, join};
pub use self::site::Site;
pub use self::slices::Slice;
pub use self::table::{FileTable, TableFiles, register_store};
pub use self::text::{CsvOptions, Header};
pub use self::versioned::{from_versioned_json, to_versioned_json};
pub use self::walk::Ancestors;
pub use self::write::{Draft, Marker};

//! Confined paths, file identities, readers and their caches, durable writes.

mod durable;

pub use self::durable::replace_file;

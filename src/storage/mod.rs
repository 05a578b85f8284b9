//! Confined paths, file identities, readers and their caches, durable writes.

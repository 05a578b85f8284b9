//! The state folder, which holds accounts, views, `$scratch` and spill files.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// Makes the folder, for its owner only, unless it exists.
pub fn create(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

/// Keeps other servers out of the folder until the returned file is closed.
pub fn claim(folder: &Path) -> io::Result<File> {
    create(folder)?;
    let lock = File::create(folder.join("server.lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::Error(error)) => Err(error),
        Err(TryLockError::WouldBlock) => Err(io::Error::other(
            "another server is using it; give each server its own --state-dir",
        )),
    }
}

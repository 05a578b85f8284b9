//! Runs file work off the async threads, and stops it when nobody waits for it.

use std::sync::{Arc, Weak};

use crate::error::{Error, ErrorKind, Result};

/// Reading less than this takes no longer than handing it to another thread.
const INLINE_BYTES: u64 = 256 * 1024;

/// Tells long work whether its result is still wanted.
#[derive(Clone)]
pub struct Stop(Weak<()>);

impl Stop {
    pub fn check(&self) -> Result<()> {
        match self.0.strong_count() {
            0 => Err(Self::error()),
            _ => Ok(()),
        }
    }

    pub(super) fn error() -> Error {
        ErrorKind::System.error("The query was stopped")
    }
}

/// Dropping the future makes `work`'s next [`Stop::check`] fail.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&Stop) -> Result<T> + Send + 'static,
) -> Result<T> {
    let waiting = Arc::new(());
    let stop = Stop(Arc::downgrade(&waiting));
    tokio::task::spawn_blocking(move || work(&stop))
        .await
        .map_err(|error| ErrorKind::System.error(error))?
}

/// As [`blocking`], but on this thread when `work` reads only a few `bytes`.
pub(super) async fn reading<T: Send + 'static>(
    bytes: u64,
    work: impl FnOnce(&Stop) -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= INLINE_BYTES {
        let waiting = Arc::new(());
        return work(&Stop(Arc::downgrade(&waiting)));
    }
    blocking(work).await
}

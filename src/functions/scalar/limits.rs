//! Bounds what a function may produce, which the engine's memory pool does not see.

use arrow::array::{Array, ArrayRef, AsArray};

use crate::error::{Error, ErrorKind, Result};

const MAX_VALUE_MEGABYTES: usize = 32;
/// What a batch's results may take beyond twice its arguments.
const MAX_BATCH_MEGABYTES: usize = 256;

/// Refuses a value of this many bytes. Functions that can multiply their input
/// ask before they allocate.
#[inline]
pub fn check_size(bytes: usize) -> Result<()> {
    match bytes <= MAX_VALUE_MEGABYTES << 20 {
        true => Ok(()),
        false => Err(over(MAX_VALUE_MEGABYTES, "one value")),
    }
}

#[cold]
fn over(megabytes: usize, scope: &str) -> Error {
    let message = format!("A function's result is over the limit of {megabytes} MB for {scope}");
    ErrorKind::Resource.error(message)
}

/// The bytes that a kernel may still produce for a batch.
pub struct Budget(usize);

impl Budget {
    pub(super) fn for_arguments(args: &[ArrayRef]) -> Self {
        let given: usize = args.iter().map(|arg| arg.get_buffer_memory_size()).sum();
        Self((MAX_BATCH_MEGABYTES << 20) + 2 * given)
    }

    /// Counts one value.
    #[inline]
    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        check_size(bytes)?;
        self.spend_all(bytes)
    }

    /// Counts a constant that may be copied into each of `rows`.
    pub(super) fn spend_copies(&mut self, constant: &ArrayRef, rows: usize) -> Result<()> {
        let bytes = match constant.as_string_view_opt() {
            Some(text) => text.total_bytes_len(),
            None => constant.to_data().get_slice_memory_size()?,
        };
        self.spend_all(bytes.saturating_mul(rows))
    }

    #[inline]
    fn spend_all(&mut self, bytes: usize) -> Result<()> {
        let left = self.0.checked_sub(bytes);
        self.0 = left.ok_or_else(|| over(MAX_BATCH_MEGABYTES, "one batch of rows"))?;
        Ok(())
    }
}

//! Arrow batches to and from the four wire formats, as plain functions.
//!
//! A batch on the wire is a tree of nodes that describes each column, and a body
//! that holds their buffers end to end with no padding. The buffers are close to
//! Arrow's; [`Format`] says how each format departs from them.

mod body;
mod decode;
mod encode;
mod format;
#[cfg(test)]
mod tests;
mod values;

pub use self::decode::decode;
pub use self::encode::{Encoded, encode, unloadable};
pub use self::format::{Format, column_type, result_schema};

const _: () = assert!(
    cfg!(target_endian = "little"),
    "Arrow's buffers go out as they are, and the wire is little-endian"
);

//! The few types that clients know, and the one way engine types become them.
//!
//! A value arrives exactly, apart from fractions of a millisecond, or its query
//! fails with an error that names the column. The client type follows from the
//! engine type alone, so metadata is known before any row is.

mod bytes;
mod convert;
mod hidden;
pub mod json;
mod schema;
mod size;
mod table;
mod temporal;
#[cfg(test)]
mod tests;
pub mod text;

use arrow::error::ArrowError;

pub use self::convert::to_client;
pub use self::schema::{client_schema, client_schema_with, client_type, list_of, map_of};
pub use self::size::wire_size;
pub use self::table::SqlType;
use crate::error::{Error, ErrorKind};

const MILLIS_PER_DAY: i64 = 86_400_000;

/// Why a column cannot be sent.
#[derive(Debug)]
enum Unfit {
    /// What it holds, as a noun phrase that names the type.
    Holds(String),
    Arrow(ArrowError),
}

impl Unfit {
    fn too_large(what: &str) -> Self {
        Self::Holds(format!("more than 2 GB of {what} in one batch"))
    }

    fn in_column(self, column: &str) -> Error {
        ErrorKind::Unsupported.error(match self {
            Self::Holds(what) => {
                format!("Column \"{column}\" holds {what}, which clients cannot read")
            }
            Self::Arrow(error) => format!(
                "Column \"{column}\" cannot be sent: {}",
                Error::from(error).message
            ),
        })
    }
}

impl From<ArrowError> for Unfit {
    fn from(error: ArrowError) -> Self {
        Self::Arrow(error)
    }
}

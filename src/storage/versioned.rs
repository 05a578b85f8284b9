//! JSON files that carry the version of their format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::file::unreadable;
use crate::error::{ErrorKind, Result};

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    contents: T,
}

pub fn to_versioned_json(contents: &impl Serialize, format: u32) -> Result<Vec<u8>> {
    serde_json::to_vec_pretty(&Versioned { format, contents })
        .map_err(|error| ErrorKind::System.error(error))
}

/// Refuses a format above `newest`. `label` names the file in messages.
pub fn from_versioned_json<T: DeserializeOwned>(
    json: &[u8],
    newest: u32,
    label: &str,
) -> Result<T> {
    let damaged = |error| unreadable(label, error);
    let Versioned { format, contents } = serde_json::from_slice(json).map_err(damaged)?;
    if format > newest {
        return Err(ErrorKind::Unsupported.error(format!(
            "{label} was written by a newer Gangway: it has format {format}, \
             and this version reads up to {newest}"
        )));
    }
    serde_json::from_value(contents).map_err(damaged)
}

//! The settings of one source.

use std::path::PathBuf;

#[derive(Debug, Clone, Default, serde::Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceConfig {
    /// The folder whose files are this source's tables.
    pub path: PathBuf,
}

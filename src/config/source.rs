//! The settings of one source.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceConfig {
    /// The folder, or the `s3://bucket/prefix`, whose files are this source's tables.
    pub path: PathBuf,
    /// The URL of its S3 server. `AWS_ENDPOINT_URL`, or else Amazon's, when absent.
    pub endpoint: Option<String>,
    pub writable: bool,
    /// Who may see it besides admins. Everyone, when absent.
    pub users: Option<List>,
    pub csv: CsvReading,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
    /// Folders that are listed as tables, whatever they look like.
    pub tables: List,
    /// Folders that are listed as schemas, whatever they look like.
    pub schemas: List,
}

impl SourceConfig {
    /// Fails with the key that is at fault, and why.
    pub(super) fn check(&self) -> Result<(), String> {
        let url = BucketUrl::parse(&self.path).map_err(|cause| format!("path: {cause}"))?;
        Err(match url {
            None if self.path.as_os_str().is_empty() => "path is missing",
            None if self.endpoint.is_some() => "endpoint is only for an s3:// path",
            Some(_) if self.writable => "writable: a source in S3 can only be read",
            _ => return Ok(()),
        }
        .to_owned())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct BucketUrl {
    pub bucket: String,
    /// Without a slash at either end.
    pub prefix: String,
}

impl BucketUrl {
    /// `None` for a folder. An error never repeats the path, which may hold a password.
    pub fn parse(path: &Path) -> Result<Option<Self>, &'static str> {
        let parts = path.to_str().and_then(|path| path.split_once("://"));
        let Some((scheme, rest)) = parts.filter(|(scheme, _)| !scheme.contains('/')) else {
            return Ok(None);
        };
        if !["s3", "s3a"]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(scheme))
        {
            return Err("the only kind of URL that can be read is s3://BUCKET/PREFIX");
        }
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if bucket.is_empty() || !bucket.chars().all(is_allowed) {
            return Err(
                "write s3://BUCKET/PREFIX, with a server's address in the endpoint setting \
                 and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            );
        }
        Ok(Some(Self {
            bucket: bucket.to_owned(),
            prefix: prefix.trim_matches('/').to_owned(),
        }))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CsvReading {
    /// A header, and types inferred from the values.
    #[default]
    Typed,
    /// All text, and a header only in `.csvh` files.
    Dremio,
}

/// How `01/02/2024` is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// How `1.234` is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DecimalMark {
    Point,
    Comma,
}

/// An array in a file, or items between commas in a variable.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "WrittenList")]
pub struct List(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a list of names")]
enum WrittenList {
    Array(Vec<String>),
    Joined(String),
}

impl From<WrittenList> for List {
    fn from(written: WrittenList) -> Self {
        Self(match written {
            WrittenList::Array(items) => items,
            WrittenList::Joined(text) => text.split(',').map(|it| it.trim().to_owned()).collect(),
        })
    }
}

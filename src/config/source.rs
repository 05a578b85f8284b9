//! The settings of one source.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceConfig {
    /// The folder whose files are this source's tables.
    pub path: PathBuf,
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

//! What a file's name says about its contents.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::text::CsvOptions;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Parquet,
    Csv,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

/// How the files of a table are read.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Format {
    Parquet,
    Csv(CsvOptions),
    Json,
}

const KINDS: [(&str, FileKind); 10] = [
    ("parquet", FileKind::Parquet),
    ("parq", FileKind::Parquet),
    ("pq", FileKind::Parquet),
    ("csv", FileKind::Csv),
    ("csvh", FileKind::Csv),
    ("tsv", FileKind::Csv),
    ("psv", FileKind::Csv),
    ("json", FileKind::Json),
    ("jsonl", FileKind::Json),
    ("ndjson", FileKind::Json),
];

const COMPRESSIONS: [(&str, Compression); 4] = [
    ("gz", Compression::Gzip),
    ("gzip", Compression::Gzip),
    ("zst", Compression::Zstd),
    ("zstd", Compression::Zstd),
];

/// Files that hold rows which we cannot read.
const FOREIGN: [&str; 12] = [
    "arrow", "avro", "br", "bz2", "deflate", "feather", "lz4", "lzo", "orc", "snappy", "xz", "zip",
];

/// The name before its last extension, and what `table` has for that extension.
fn split<'a, T: Copy>(name: &'a str, table: &[(&str, T)]) -> Option<(&'a str, T)> {
    let (before, extension) = name.rsplit_once('.')?;
    let found = table.iter().find(|it| it.0.eq_ignore_ascii_case(extension));
    found.map(|(_, value)| (before, *value))
}

fn uncompressed(name: &str) -> &str {
    split(name, &COMPRESSIONS).map_or(name, |(before, _)| before)
}

/// `orders` for `orders.csv.gz`. A name that is no data file's stays whole.
pub(super) fn stem(name: &str) -> &str {
    split(uncompressed(name), &KINDS).map_or(name, |(before, _)| before)
}

/// `csv` for `orders.CSV.gz`.
pub(super) fn extension(name: &str) -> String {
    let parts = uncompressed(name).rsplit_once('.');
    parts.map_or_else(String::new, |parts| parts.1.to_ascii_lowercase())
}

pub(super) fn is_foreign(name: &str) -> bool {
    FOREIGN.contains(&extension(name).as_str())
}

/// Whether Spark, Hive, Drill, Trino, Arrow or DuckDB would name a piece of a
/// table so.
pub(super) fn is_part_name(stem: &str) -> bool {
    static PART: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r"(?x-u) ^ (?: part [-_.] (?: [mr]- )? [0-9] | data_ [0-9]+ $
            | [0-9]+ _ [0-9]+ _ [0-9]+ $ | [0-9]{6} _ [0-9]+ (?: $ | _copy )
            | [0-9]{8} _ [0-9]{6} _ [0-9]{5} _ | [0-9a-f]{32} )",
        )
    });
    PART.as_ref().is_ok_and(|part| part.is_match(stem))
}

impl FileKind {
    pub fn of(path: &str) -> Option<Self> {
        let name = path.rsplit('/').next().unwrap_or(path);
        match split(uncompressed(name), &KINDS) {
            Some((_, kind)) => Some(kind),
            // Hive and Trino give their Parquet files no extension.
            None => (!name.contains('.') && is_part_name(name)).then_some(Self::Parquet),
        }
    }

    pub fn format(self, csv: CsvOptions) -> Format {
        match self {
            Self::Parquet => Format::Parquet,
            Self::Csv => Format::Csv(csv),
            Self::Json => Format::Json,
        }
    }
}

impl Compression {
    pub fn of(name: &str) -> Option<Self> {
        split(name, &COMPRESSIONS).map(|(_, compression)| compression)
    }
}

impl Format {
    /// This format, with what the extension of the file at `path` settles.
    pub(super) fn of_file(&self, path: &str) -> Self {
        match self {
            Self::Csv(options) => Self::Csv(options.for_extension(&extension(path))),
            other => other.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_a_kind_and_a_stem() {
        let cases = [
            ("a.PARQUET", Some(FileKind::Parquet), "a"),
            ("a.gz.parquet", Some(FileKind::Parquet), "a.gz"),
            ("eu.west.csv.gz", Some(FileKind::Csv), "eu.west"),
            ("a.ndjson.zst", Some(FileKind::Json), "a"),
            ("000000_0", Some(FileKind::Parquet), "000000_0"),
            ("notes.txt", None, "notes.txt"),
            ("a.tar.gz", None, "a.tar.gz"),
        ];
        for (name, kind, bare) in cases {
            assert_eq!((FileKind::of(name), stem(name)), (kind, bare), "{name}");
        }
    }

    #[test]
    fn part_files_are_told_from_tables() {
        for name in ["part-00000-ab12.c000", "part.0", "0_0_0", "data_12"] {
            assert!(is_part_name(name), "{name}");
        }
        for name in ["part", "partsupp", "data", "data_2024_eu", "2024"] {
            assert!(!is_part_name(name), "{name}");
        }
    }
}

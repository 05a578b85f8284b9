//! How delimited text is to be read.

use serde::{Deserialize, Serialize};

use crate::config::{DateOrder, DecimalMark};

/// Where column names come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Header {
    FirstRow,
    /// `A`, `B`, `C` and so on.
    Letters,
    /// There is one column, the list `columns`.
    None,
    /// The first row in a `.csvh` file, and none in any other.
    ByExtension,
}

/// Every character is ASCII.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CsvOptions {
    /// Without one it is found from the text, or failing `infer`, the extension.
    pub delimiter: Option<u8>,
    /// The delimiter that the file's extension implies.
    pub(super) usual_delimiter: u8,
    pub quote: Option<u8>,
    /// Makes a quote literal. It is the quote itself where quotes are doubled.
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    /// Without it, a title above the header is recognised if `infer` is on.
    pub skip_lines: Option<u64>,
    pub header: Header,
    pub trim_header: bool,
    /// Off, every value is text and an empty field is the empty text.
    pub infer: bool,
    pub date_order: Option<DateOrder>,
    pub decimal_mark: Option<DecimalMark>,
}

impl CsvOptions {
    /// A header, and types inferred from the values.
    pub fn typed() -> Self {
        Self {
            delimiter: None,
            usual_delimiter: b',',
            quote: Some(b'"'),
            escape: None,
            comment: None,
            skip_lines: None,
            header: Header::FirstRow,
            trim_header: true,
            infer: true,
            date_order: None,
            decimal_mark: None,
        }
    }

    /// As Dremio reads a file that has not been formatted as a dataset.
    pub fn dremio() -> Self {
        Self {
            comment: Some(b'#'),
            header: Header::ByExtension,
            infer: false,
            ..Self::typed()
        }
    }

    pub(in crate::storage) fn for_extension(&self, extension: &str) -> Self {
        Self {
            usual_delimiter: match extension {
                "tsv" => b'\t',
                "psv" | "tbl" => b'|',
                _ => b',',
            },
            header: match (self.header, extension) {
                (Header::ByExtension, "csvh") => Header::FirstRow,
                (Header::ByExtension, _) => Header::None,
                (header, _) => header,
            },
            ..self.clone()
        }
    }
}

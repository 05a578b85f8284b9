//! Which files a table has, and how its source and its options say to read them.

use serde::de::{DeserializeOwned, IntoDeserializer, value};

use super::sources::{Place, Source};
use crate::config::CsvReading;
use crate::error::{Error, ErrorKind, Result};
use crate::names;
use crate::session::OptionValue;
use crate::storage::{CsvOptions, FileKind, Header, TableFiles, blocking};

const TYPE: &str = "type";

/// Notes the identity of each file that the table has now.
pub(super) async fn pin(
    place: &Place,
    is_folder: bool,
    options: &[(String, OptionValue)],
) -> Result<TableFiles> {
    let Place {
        source,
        root,
        path,
        listed_as,
    } = place;
    let (types, text_options): (Vec<_>, Vec<_>) = options
        .iter()
        .map(|(name, value)| Argument { name, value })
        .partition(|option| names::same(option.name, TYPE));
    let stated = types.last().map(Argument::file_type).transpose()?;
    let csv = csv_options(source, stated.and_then(|it| it.1), &text_options)?;
    let stated = stated.map(|it| it.0);
    let (kind, files) = if is_folder {
        let (root, path) = (root.clone(), path.clone());
        blocking(move |stop| root.data_files(&path, stated, stop)).await?
    } else {
        let kind = stated.or_else(|| FileKind::of(path)).ok_or_else(|| {
            ErrorKind::DataRead.error(format!(
                "Cannot read {}: its name is not that of a Parquet, CSV or JSON file. \
                 If it is one, say which, as in TABLE(name(type => 'csv'))",
                root.label(path)
            ))
        })?;
        (kind, vec![root.pin(path.clone(), *listed_as)?])
    };
    if let Some(option) = text_options.first().filter(|_| kind != FileKind::Csv) {
        return Err(option.error("applies only to delimited text"));
    }
    Ok(TableFiles {
        source: source.name.clone(),
        path: path.clone(),
        format: kind.format(csv),
        files,
    })
}

/// Applies each option that Dremio or we know.
type Setter = fn(&mut Text, &Argument) -> Result<()>;

struct Text {
    csv: CsvOptions,
    extract_header: Option<bool>,
    generate_names: bool,
    skip_first_line: bool,
}

const SETTERS: [(&str, Setter); 13] = [
    ("autoGenerateColumnNames", |text, it| {
        it.flag().map(|it| text.generate_names = it)
    }),
    ("comment", |text, it| {
        it.character().map(|it| text.csv.comment = it)
    }),
    ("dateOrder", |text, it| {
        it.choice().map(|it| text.csv.date_order = Some(it))
    }),
    ("decimalMark", |text, it| {
        it.choice().map(|it| text.csv.decimal_mark = Some(it))
    }),
    ("escape", |text, it| {
        it.character().map(|it| text.csv.escape = it)
    }),
    ("extractHeader", |text, it| {
        it.flag().map(|it| text.extract_header = Some(it))
    }),
    ("fieldDelimiter", |text, it| {
        it.character().map(|it| text.csv.delimiter = it.or(Some(0)))
    }),
    ("inferTypes", |text, it| {
        it.flag().map(|it| text.csv.infer = it)
    }),
    ("lineDelimiter", |_, it| it.line_end()),
    ("quote", |text, it| {
        it.character().map(|it| text.csv.quote = it)
    }),
    ("skipFirstLine", |text, it| {
        it.flag().map(|it| text.skip_first_line = it)
    }),
    ("skipLines", |text, it| {
        it.count().map(|it| text.csv.skip_lines = Some(it))
    }),
    ("trimHeader", |text, it| {
        it.flag().map(|it| text.csv.trim_header = it)
    }),
];

fn csv_options(
    source: &Source,
    reading: Option<CsvReading>,
    options: &[Argument],
) -> Result<CsvOptions> {
    let mut text = Text {
        csv: source.csv_options(reading.unwrap_or(source.config().csv)),
        extract_header: None,
        generate_names: false,
        skip_first_line: false,
    };
    for option in options {
        let Some((_, set)) = SETTERS.iter().find(|it| names::same(it.0, option.name)) else {
            let known = SETTERS.iter().map(|it| it.0).chain([TYPE]);
            let hint = names::nearest(option.name, known).map(|it| format!(". Did you mean {it}?"));
            return Err(option.error(&format!("is unknown{}", hint.unwrap_or_default())));
        };
        set(&mut text, option)?;
    }
    let mut csv = text.csv;
    csv.header = match text.extract_header {
        Some(true) => Header::FirstRow,
        _ if text.generate_names => Header::Letters,
        Some(false) if csv.infer => Header::Letters,
        Some(false) => Header::None,
        None => csv.header,
    };
    // To Dremio, a header is the line that is skipped.
    if text.skip_first_line && text.extract_header != Some(true) {
        csv.skip_lines = csv.skip_lines.or(Some(1));
    }
    Ok(csv)
}

/// One `name => value`.
struct Argument<'a> {
    name: &'a str,
    value: &'a OptionValue,
}

impl Argument<'_> {
    fn error(&self, complaint: &str) -> Error {
        ErrorKind::Validation.error(format!("The table option {} {complaint}", self.name))
    }

    fn text(&self) -> Result<&str> {
        match self.value {
            OptionValue::String(text) => Ok(text),
            _ => Err(self.error("must be text in single quotes")),
        }
    }

    /// Dremio's `text` also means its way of reading.
    fn file_type(&self) -> Result<(FileKind, Option<CsvReading>)> {
        match names::fold(self.text()?).as_str() {
            "text" => Ok((FileKind::Csv, Some(CsvReading::Dremio))),
            "csv" => Ok((FileKind::Csv, Some(CsvReading::Typed))),
            "json" => Ok((FileKind::Json, None)),
            "parquet" => Ok((FileKind::Parquet, None)),
            _ => Err(self.error("must be 'csv', 'text', 'json' or 'parquet'")),
        }
    }

    fn flag(&self) -> Result<bool> {
        match self.value {
            OptionValue::Boolean(flag) => Ok(*flag),
            _ => Err(self.error("must be true or false")),
        }
    }

    fn count(&self) -> Result<u64> {
        match self.value {
            OptionValue::Long(count @ 0..) => Ok(count.unsigned_abs()),
            _ => Err(self.error("must be a whole number, 0 or more")),
        }
    }

    /// `None` for the empty text.
    fn character(&self) -> Result<Option<u8>> {
        match self.text()?.as_bytes() {
            [] => Ok(None),
            br"\t" => Ok(Some(b'\t')),
            [byte] if !b"\r\n".contains(byte) => Ok(Some(*byte)),
            _ => Err(self.error("must be one ASCII character, and no line end")),
        }
    }

    /// Every usual line end is read anyway.
    fn line_end(&self) -> Result<()> {
        match self.text()? {
            "\n" | "\r\n" | "\r" | r"\n" | r"\r\n" | r"\r" => Ok(()),
            _ => Err(self.error(r"must be \n, \r\n or \r")),
        }
    }

    fn choice<T: DeserializeOwned>(&self) -> Result<T> {
        let chosen = T::deserialize(names::fold(self.text()?).into_deserializer());
        chosen.map_err(|error: value::Error| self.error(&format!("has an {error}")))
    }
}

//! CSV and JSON files.
//!
//! A file is read whole once, to learn its [`Layout`]: the type that holds
//! every value of each column, and offsets at which records are known to
//! start. Scans split the file only there.

mod builder;
mod csv;
mod input;
mod json;
mod moment;
mod number;
mod shape;
mod source;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::datasource::table_schema::TableSchema;

use self::builder::Builder;
pub use self::csv::{CsvOptions, Header};
use self::input::{Input, Start};
use self::shape::{Members, Shape, Spelling};
use self::source::{Part, TextSource};
use super::blocking::Stop;
use super::format::Format;
use super::root::Root;
use super::table::{Survey, TableFiles};
use crate::error::{ErrorKind, Result};

/// The most columns that a CSV or JSON file may have.
const MAX_COLUMNS: usize = 10_000;
/// The distance between the offsets at which a scan can begin.
const STRIDE: u64 = 256 * 1024;

pub(super) struct Layout {
    columns: Members,
    grammar: Grammar,
    index: RowIndex,
}

enum Grammar {
    Csv(csv::Grammar),
    Json { is_array: bool },
}

impl Layout {
    pub fn memory_size(&self) -> usize {
        512 + self.columns.memory_size() + size_of_val(&self.index.starts[..])
    }
}

/// Counts a file's rows, and notes where some of them start.
struct RowIndex {
    rows: u64,
    /// Each with the number of rows before it.
    starts: Vec<(Start, u64)>,
    next_offset: u64,
}

impl RowIndex {
    fn new(input: &Input) -> Self {
        Self {
            rows: 0,
            starts: vec![(input.next_start(), 0)],
            next_offset: STRIDE,
        }
    }

    /// Counts the record that `input` has just taken.
    fn count(&mut self, input: &Input, stop: &Stop) -> Result<()> {
        self.rows += 1;
        if input.offset() >= self.next_offset {
            stop.check()?;
            self.next_offset = input.offset() + STRIDE;
            if input.is_seekable() {
                self.starts.push((input.next_start(), self.rows));
            }
        }
        Ok(())
    }

    /// Where the rows of a byte range start, and how many they are. Ranges that
    /// tile the file get each row once.
    fn rows_in(&self, (from, to): (u64, u64)) -> Option<(Start, u64)> {
        let first_at = |offset: u64| match offset {
            0 => 0,
            _ => 1 + self.starts[1..].partition_point(|it| it.0.offset < offset),
        };
        let (start, before) = *self.starts.get(first_at(from))?;
        let end = self.starts.get(first_at(to)).map_or(self.rows, |it| it.1);
        (end > before).then_some((start, end - before))
    }
}

pub(super) struct TextFiles {
    root: Root,
    table: Arc<TableFiles>,
    layouts: Vec<Result<Arc<Layout>>>,
    columns: Arc<Members>,
    schema: SchemaRef,
}

impl TextFiles {
    pub async fn survey(root: &Root, table: &Arc<TableFiles>) -> Result<Self> {
        let opener = root.clone();
        let layouts =
            root.caches
                .layouts
                .survey(&table.files, &table.format, move |file, format, stop| {
                    let input = Input::open(&opener, file, Start::default())?;
                    match format {
                        Format::Csv(options) => csv::survey(input, options, stop),
                        _ => json::survey(input, stop),
                    }
                });
        let layouts = layouts.await?;
        let mut columns = Members::default();
        for layout in layouts.iter().flatten() {
            columns.merge(&layout.columns);
        }
        Ok(Self {
            root: root.clone(),
            table: Arc::clone(table),
            layouts,
            schema: Arc::new(Schema::new(columns.fields())),
            columns: Arc::new(columns),
        })
    }
}

impl Survey for TextFiles {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn every_file_has(&self, column: &str) -> bool {
        let has = |columns: &Members| !columns.names.called(column).is_empty();
        let mut layouts = self.layouts.iter().flatten();
        has(&self.columns) && layouts.all(|it| it.index.rows == 0 || has(&it.columns))
    }

    fn statistics(&self, file: usize) -> Result<Arc<Statistics>> {
        let rows = self.layouts[file].clone()?.index.rows;
        let bytes = self.table.files[file].identity.size;
        let statistics = Statistics::new_unknown(&self.schema)
            .with_num_rows(Precision::Exact(rows as usize))
            .with_total_byte_size(Precision::Inexact(bytes as usize));
        Ok(Arc::new(statistics))
    }

    fn equip(&self, file: usize, part: PartitionedFile) -> Result<PartitionedFile> {
        Ok(part.with_extension(Part {
            root: self.root.clone(),
            file: self.table.files[file].clone(),
            layout: self.layouts[file].clone()?,
        }))
    }

    fn source(&self, schema: TableSchema, _: &ConfigOptions) -> Arc<dyn FileSource> {
        let file_type = match self.table.format {
            Format::Json => "json",
            _ => "csv",
        };
        let columns = Arc::clone(&self.columns);
        Arc::new(TextSource::new(file_type, schema, columns))
    }
}

/// Partition values as whole numbers or dates if they all are, or else as text.
pub(super) fn infer_column(values: &[Option<String>]) -> Result<ArrayRef> {
    let mut shape = Shape::Unknown;
    for text in values.iter().flatten() {
        shape.observe(text, Spelling::default());
    }
    // `1.10` and `1.1` are two folders, and must stay two values.
    if shape.is_ambiguous() || shape.data_type().is_floating() {
        shape = Shape::Text;
    }
    let mut builder = Builder::new(&shape);
    for value in values {
        match value {
            Some(text) => builder.append(text),
            None => {
                builder.append_null();
                Ok(())
            }
        }
        .map_err(|cause| ErrorKind::DataRead.error(cause))?;
    }
    builder.finish()
}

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

use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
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
use super::hot::{ColumnCache, Edition};
use super::root::Root;
use super::table::{Survey, TableFiles};
use crate::error::{ErrorKind, Result};

/// The most columns that a CSV or JSON file may have.
const MAX_COLUMNS: usize = 10_000;
/// The length of the pieces into which scans and the column cache cut a file.
const STRIDE: u64 = 2 * 1024 * 1024;

pub(super) struct Layout {
    edition: Edition,
    columns: Members,
    grammar: Grammar,
    index: RowIndex,
}

enum Grammar {
    Csv(csv::Grammar),
    Json { is_array: bool },
}

impl Layout {
    fn new(columns: Members, grammar: Grammar, index: RowIndex) -> Self {
        Self {
            edition: Edition::new(),
            columns,
            grammar,
            index,
        }
    }

    pub fn memory_size(&self) -> usize {
        512 + self.columns.memory_size() + size_of_val(&self.index.starts[..])
    }
}

/// Counts a file's rows, and notes where some of them start.
struct RowIndex {
    rows: u64,
    /// Each with the number of rows before it.
    starts: Vec<(Start, u64)>,
    /// Where the last row ends, in the decompressed text.
    end: u64,
    next_offset: u64,
}

impl RowIndex {
    fn new(input: &Input) -> Self {
        Self {
            rows: 0,
            starts: vec![(input.next_start(), 0)],
            end: input.offset(),
            next_offset: STRIDE,
        }
    }

    /// Counts the record that `input` has just taken.
    fn count(&mut self, input: &Input, stop: &Stop) -> Result<()> {
        self.rows += 1;
        self.end = input.offset();
        if input.offset() >= self.next_offset {
            stop.check()?;
            self.next_offset = input.offset() + STRIDE;
            if input.is_seekable() {
                self.starts.push((input.next_start(), self.rows));
            }
        }
        Ok(())
    }

    /// The pieces of a byte range. Ranges that tile the file get each once.
    fn pieces_in(&self, (from, to): (u64, u64)) -> Range<usize> {
        let first_at = |offset: u64| match offset {
            0 => 0,
            _ => 1 + self.starts[1..].partition_point(|it| it.0.offset < offset),
        };
        first_at(from)..first_at(to)
    }

    fn stretch(&self, piece: usize) -> Stretch {
        let (start, before) = self.starts[piece];
        let next = self.starts.get(piece + 1);
        let (end, rows) = next.map_or((self.end, self.rows), |it| (it.0.offset, it.1));
        Stretch {
            start,
            bytes: end - start.offset,
            rows: rows - before,
        }
    }
}

#[derive(Clone, Copy)]
struct Stretch {
    start: Start,
    bytes: u64,
    rows: u64,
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
        let layouts = root
            .caches
            .layouts
            .survey(root, table, move |file, format, stop| {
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

    fn is_readable(&self, file: usize) -> bool {
        self.layouts[file].is_ok()
    }

    fn pieces(&self, file: usize) -> usize {
        let layout = self.layouts[file].as_ref();
        layout.map_or(0, |it| it.index.starts.len())
    }

    fn statistics(&self, file: usize) -> Result<Arc<Statistics>> {
        let RowIndex { rows, end, .. } = self.layouts[file].clone()?.index;
        let mut statistics = Statistics::new_unknown(&self.schema)
            .with_num_rows(Precision::Exact(rows as usize))
            .with_total_byte_size(Precision::Inexact(end as usize));
        let share = end as usize / self.schema.fields().len().max(1);
        for column in &mut statistics.column_statistics {
            column.byte_size = Precision::Inexact(share);
        }
        Ok(Arc::new(statistics))
    }

    fn equip(&self, file: usize, part: PartitionedFile) -> Result<PartitionedFile> {
        Ok(part.with_extension(Part {
            root: self.root.clone(),
            file: self.table.files[file].clone(),
            layout: self.layouts[file].clone()?,
        }))
    }

    fn source(&self, schema: TableSchema, cache: Arc<ColumnCache>) -> Arc<dyn FileSource> {
        let (format, columns) = (self.table.format.clone(), Arc::clone(&self.columns));
        Arc::new(TextSource::new(format, schema, columns, cache))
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

//! Scans of CSV and JSON files, as the engine runs them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result as EngineResult;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_plan::apply_expression_roots;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use object_store::ObjectStore;

use super::builder::ObjectBuilder;
use super::input::Input;
use super::shape::Members;
use super::{Grammar, Layout, Stretch, csv, json};
use crate::error::Result;
use crate::storage::blocking::reading;
use crate::storage::file::PinnedFile;
use crate::storage::format::Format;
use crate::storage::hot::{BATCH_ROWS, Batches, ColumnCache, HotScan, Piece, Wanted};
use crate::storage::root::Root;
use crate::storage::table::part_of;

/// A batch ends early once it was made of this much text.
const BATCH_BYTES: u64 = 8 * 1024 * 1024;

/// What a scan carries for each of its files.
pub(super) struct Part {
    pub root: Root,
    pub file: PinnedFile,
    pub layout: Arc<Layout>,
}

/// The rows of one file, in one grammar.
pub(super) trait Rows: Send {
    /// Returns false at the end of the file.
    fn append_next(&mut self, input: &mut Input, row: &mut ObjectBuilder) -> Result<bool>;
}

#[derive(Clone)]
pub(super) struct TextSource {
    format: Format,
    schema: TableSchema,
    columns: Arc<Members>,
    cache: Arc<ColumnCache>,
    projection: SplitProjection,
    metrics: ExecutionPlanMetricsSet,
}

impl TextSource {
    pub fn new(
        format: Format,
        schema: TableSchema,
        columns: Arc<Members>,
        cache: Arc<ColumnCache>,
    ) -> Self {
        Self {
            format,
            projection: SplitProjection::unprojected(&schema),
            schema,
            columns,
            cache,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    /// A column's values depend on the other files of its table, through its
    /// shape and through the names among which it is found.
    fn readings(&self) -> Vec<(usize, u64)> {
        let mut names = DefaultHasher::new();
        self.columns.names.hash(&mut names);
        let readings = self.projection.file_indices.iter().map(|column| {
            let mut reading = names.clone();
            self.columns.shapes[*column].hash(&mut reading);
            (*column, reading.finish())
        });
        readings.collect()
    }
}

#[derive(Clone)]
struct Opener {
    hot: HotScan,
    table: Arc<Members>,
    /// The columns that the scan reads.
    schema: SchemaRef,
    readings: Arc<[(usize, u64)]>,
}

impl Opener {
    fn read(&self, part: &Arc<Part>, position: usize) -> Result<Batches> {
        let stretch = part.layout.index.stretch(position);
        let stored_bytes = stretch.bytes as usize / self.table.shapes.len().max(1);
        let wanted = |&(position, reading): &(usize, u64)| Wanted {
            position,
            reading,
            stored_bytes,
        };
        let piece = Piece {
            file: part.root.label(&part.file.path).into(),
            edition: part.layout.edition,
            position,
            rows: stretch.rows as usize,
            schema: Arc::clone(&self.schema),
            columns: self.readings.iter().map(wanted).collect(),
        };
        self.hot.read(piece, |missing| {
            let columns: Vec<_> = missing
                .iter()
                .map(|column| self.readings[*column].0)
                .collect();
            let (part, builder) = (Arc::clone(part), ObjectBuilder::new(&self.table, &columns));
            let cost = part.root.cost(stretch.bytes);
            let reader = reading(cost, move |_| Reader::new(&part, stretch, builder));
            let next = move |reader: Reader| reading(cost, |_| reader.next_batch());
            Ok(reader
                .map_ok(move |reader| stream::try_unfold(reader, next))
                .try_flatten_stream()
                .boxed())
        })
    }
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> EngineResult<FileOpenFuture> {
        let (opener, part) = (self.clone(), part_of::<Part>(&file)?);
        let pieces = stream::iter(part.layout.index.pieces_in(file.range()));
        let batches = pieces
            .map(move |piece| opener.read(&part, piece))
            .try_flatten();
        Ok(std::future::ready(Ok(batches.err_into().boxed())).boxed())
    }
}

struct Reader {
    input: Input,
    rows: Box<dyn Rows>,
    builder: ObjectBuilder,
    remaining: u64,
}

impl Reader {
    fn new(
        part: &Part,
        Stretch { start, rows, .. }: Stretch,
        builder: ObjectBuilder,
    ) -> Result<Self> {
        Ok(Self {
            input: Input::open(&part.root, &part.file, start)?,
            rows: match &part.layout.grammar {
                Grammar::Csv(it) => Box::new(csv::Reader::new(it, &part.layout.columns, &builder)),
                Grammar::Json { is_array } => Box::new(json::Reader::at(start, *is_array)),
            },
            builder,
            remaining: rows,
        })
    }

    fn next_batch(mut self) -> Result<Option<(RecordBatch, Self)>> {
        if self.remaining == 0 {
            return Ok(None);
        }
        let full = self.input.offset() + BATCH_BYTES;
        for _ in 0..self.remaining.min(BATCH_ROWS as u64) {
            if !self.rows.append_next(&mut self.input, &mut self.builder)? {
                return Err(self.input.error("the file changed while the query ran"));
            }
            self.builder.close();
            self.remaining -= 1;
            if self.input.offset() > full {
                break;
            }
        }
        Ok(Some((self.builder.finish()?.into(), self)))
    }
}

impl FileSource for TextSource {
    fn create_file_opener(
        &self,
        _store: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        partition: usize,
    ) -> EngineResult<Arc<dyn FileOpener>> {
        let (columns, schema) = (&self.projection.file_indices, self.schema.file_schema());
        let opener = Opener {
            hot: HotScan::new(&self.cache, scan, columns, &self.metrics, partition),
            table: Arc::clone(&self.columns),
            schema: Arc::new(schema.project(columns)?),
            readings: self.readings().into(),
        };
        ProjectionOpener::try_new(self.projection.clone(), Arc::new(opener), schema)
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, _batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(self.clone())
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        Some(&self.projection.source)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> EngineResult<Option<Arc<dyn FileSource>>> {
        let merged = self.projection.source.try_merge(projection)?;
        Ok(Some(Arc::new(Self {
            projection: SplitProjection::new(self.schema.file_schema(), &merged),
            ..self.clone()
        })))
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        &self.metrics
    }

    fn file_type(&self) -> &str {
        match self.format {
            Format::Json => "json",
            _ => "csv",
        }
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter().map(|it| &it.expr), visit)
    }
}

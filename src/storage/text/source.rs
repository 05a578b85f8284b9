//! Scans of CSV and JSON files, as the engine runs them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::internal_datafusion_err;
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
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::ObjectStore;

use super::builder::ObjectBuilder;
use super::input::{Input, Start};
use super::shape::Members;
use super::{Grammar, Layout, csv, json};
use crate::error::Result;
use crate::storage::blocking::reading;
use crate::storage::file::PinnedFile;
use crate::storage::root::Root;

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
    file_type: &'static str,
    schema: TableSchema,
    columns: Arc<Members>,
    projection: SplitProjection,
    batch_size: usize,
    metrics: ExecutionPlanMetricsSet,
}

impl TextSource {
    pub fn new(file_type: &'static str, schema: TableSchema, columns: Arc<Members>) -> Self {
        Self {
            file_type,
            projection: SplitProjection::unprojected(&schema),
            schema,
            columns,
            batch_size: 1,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    fn reader(&self, part: &Part, start: Start, rows: u64) -> Result<Reader> {
        let builder = ObjectBuilder::new(&self.columns, &self.projection.file_indices);
        Ok(Reader {
            input: Input::open(&part.root, &part.file, start)?,
            rows: match &part.layout.grammar {
                Grammar::Csv(it) => Box::new(csv::Reader::new(it, &part.layout.columns, &builder)),
                Grammar::Json { is_array } => Box::new(json::Reader::at(start, *is_array)),
            },
            builder,
            remaining: rows,
            batch_size: self.batch_size as u64,
        })
    }
}

struct Reader {
    input: Input,
    rows: Box<dyn Rows>,
    builder: ObjectBuilder,
    remaining: u64,
    batch_size: u64,
}

impl Reader {
    fn next_batch(mut self) -> Result<Option<(RecordBatch, Self)>> {
        if self.remaining == 0 {
            return Ok(None);
        }
        let full = self.input.offset() + BATCH_BYTES;
        for _ in 0..self.remaining.min(self.batch_size) {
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

impl FileOpener for TextSource {
    fn open(&self, file: PartitionedFile) -> EngineResult<FileOpenFuture> {
        let part = file.extensions.get_arc::<Part>();
        let part = part.ok_or_else(|| internal_datafusion_err!("a file was not pinned"))?;
        let (source, size) = (self.clone(), part.file.identity.size);
        let Some((start, rows)) = part.layout.index.rows_in(file.range()) else {
            return Ok(std::future::ready(Ok(stream::empty().boxed())).boxed());
        };
        let batches = async move {
            let reader = reading(size, move || source.reader(&part, start, rows)).await?;
            let next = move |reader: Reader| reading(size, || reader.next_batch());
            Ok(stream::try_unfold(reader, next).err_into().boxed())
        };
        Ok(batches.boxed())
    }
}

impl FileSource for TextSource {
    fn create_file_opener(
        &self,
        _store: Arc<dyn ObjectStore>,
        _scan: &FileScanConfig,
        _partition: usize,
    ) -> EngineResult<Arc<dyn FileOpener>> {
        let (projection, opener) = (self.projection.clone(), Arc::new(self.clone()));
        ProjectionOpener::try_new(projection, opener, self.schema.file_schema())
    }

    fn table_schema(&self) -> &TableSchema {
        &self.schema
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Arc::new(Self {
            batch_size,
            ..self.clone()
        })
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
        self.file_type
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        apply_expression_roots(self.projection.source.iter().map(|it| &it.expr), visit)
    }
}

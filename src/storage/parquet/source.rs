//! A Parquet scan: through the column cache where that pays, and otherwise by
//! the engine's own decoder, which can also skip pages and struct members.

use std::fmt;
use std::sync::{Arc, LazyLock};

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
    FileStreamBuilder, ParquetSource,
};
use datafusion::datasource::projection::{ProjectionOpener, SplitProjection};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPropagation;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::ObjectStore;

use super::cached::CachedOpener;
use super::pruning::Pruner;
use super::reader::{Part, Readers, bytes_scanned};
use crate::error::{Error, ErrorKind};
use crate::storage::file::unreadable;
use crate::storage::hot::{ColumnCache, HotScan};
use crate::storage::table::part_of;

/// Fewer cached rows are filtered sooner than a filter is readied for pruning.
const MIN_ROWS_TO_PRUNE: usize = 32 * 1024;

#[derive(Clone)]
pub(super) struct Source {
    /// The engine's source, which holds the scan's projection and filter.
    inner: Arc<dyn FileSource>,
    cache: Arc<ColumnCache>,
    /// Whether a sort above wants the largest values, which tend to come last.
    is_reversed: bool,
}

impl Source {
    pub fn new(schema: TableSchema, cache: Arc<ColumnCache>) -> Self {
        let inner = ParquetSource::new(schema).with_parquet_file_reader_factory(Arc::new(Readers));
        Self {
            inner: Arc::new(inner),
            cache,
            is_reversed: false,
        }
    }

    fn around(&self, inner: Arc<dyn FileSource>) -> Arc<dyn FileSource> {
        Arc::new(Self {
            inner,
            ..self.clone()
        })
    }

    fn through_cache(
        &self,
        scan: &FileScanConfig,
        partition: usize,
    ) -> Result<Option<ThroughCache>> {
        let (table, metrics) = (self.table_schema(), self.metrics());
        let projection = match self.projection() {
            Some(projection) => SplitProjection::new(table.file_schema(), projection),
            None => SplitProjection::unprojected(table),
        };
        let schema = Arc::new(table.file_schema().project(&projection.file_indices)?);
        let hot = HotScan::new(
            &self.cache,
            scan,
            &projection.file_indices,
            metrics,
            partition,
        );
        if hot.is_hopeless() || schema.fields().iter().any(|it| it.data_type().is_nested()) {
            return Ok(None);
        }
        let pruner = self
            .filter()
            .filter(|_| hot.rows >= MIN_ROWS_TO_PRUNE)
            .map(|filter| {
                let metrics = MetricBuilder::new(metrics)
                    .pruning_metrics("row_groups_pruned_statistics", partition);
                Arc::new(Pruner::new(
                    filter,
                    Arc::clone(table.table_schema()),
                    metrics,
                ))
            });
        let columns = Arc::new(CachedOpener {
            hot,
            schema,
            pruner,
            is_reversed: self.is_reversed,
            bytes_scanned: bytes_scanned(metrics, partition),
        });
        let projected =
            ProjectionOpener::try_new(projection, Arc::clone(&columns) as _, table.file_schema())?;
        Ok(Some(ThroughCache { columns, projected }))
    }
}

struct ThroughCache {
    columns: Arc<CachedOpener>,
    projected: Arc<dyn FileOpener>,
}

struct Opener {
    through_cache: Option<ThroughCache>,
    /// The scan, with the engine's own source and no files.
    template: FileScanConfigBuilder,
    store: Arc<dyn ObjectStore>,
    partition: usize,
}

impl Opener {
    fn decode(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let scan = self.template.clone().with_file(file).build();
        let store = Arc::clone(&self.store);
        let decoder = scan
            .file_source
            .create_morselizer(store, &scan, self.partition)?;
        let batches = FileStreamBuilder::new(&scan)
            .with_partition(0)
            .with_morselizer(decoder)
            // The stream around this one counts the rows and the time.
            .with_metrics(&ExecutionPlanMetricsSet::new())
            .build()?;
        Ok(std::future::ready(Ok(batches.boxed())).boxed())
    }
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let part = part_of::<Part>(&file)?;
        let opening = match &self.through_cache {
            Some(cached) if !cached.columns.is_lookup(&part.footer) => {
                cached.projected.open(file)?
            }
            _ => self.decode(file)?,
        };
        let named = move |error| name(error, &part.root.label(&part.file.path));
        Ok(async move { Ok(opening.await?.map_err(named).boxed()) }.boxed())
    }
}

/// Expressions run inside the scan too, and their errors are not the file's.
fn name(error: DataFusionError, label: &str) -> DataFusionError {
    let error = Error::from(error);
    if error.kind == ErrorKind::DataRead && !error.message.contains(label) {
        return unreadable(label, error.message).into();
    }
    error.into()
}

impl FileSource for Source {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let url = scan.object_store_url.clone();
        let template = FileScanConfigBuilder::new(url, Arc::clone(&self.inner))
            .with_limit(scan.limit)
            .with_preserve_order(scan.preserve_order)
            .with_expr_adapter(scan.expr_adapter_factory.clone());
        Ok(Arc::new(Opener {
            through_cache: self.through_cache(scan, partition)?,
            template,
            store,
            partition,
        }))
    }

    fn table_schema(&self) -> &TableSchema {
        self.inner.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        self.around(self.inner.with_batch_size(batch_size))
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.inner.filter()
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.inner.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.inner.metrics()
    }

    fn file_type(&self) -> &str {
        self.inner.file_type()
    }

    fn fmt_extra(&self, style: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.inner.fmt_extra(style, formatter)
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        // Cached columns pass unfiltered, so the filters must also stay above the scan.
        static ONLY_PRUNING: LazyLock<ConfigOptions> = LazyLock::new(ConfigOptions::default);
        let mut outcome = self.inner.try_pushdown_filters(filters, &ONLY_PRUNING)?;
        outcome.updated_node = outcome.updated_node.map(|inner| self.around(inner));
        Ok(outcome)
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        properties: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        let outcome = self.inner.try_pushdown_sort(order, properties)?;
        let source = Self {
            is_reversed: order.first().is_some_and(|it| it.options.descending),
            ..self.clone()
        };
        Ok(match outcome {
            SortOrderPushdownResult::Inexact { .. } => outcome.map(|inner| source.around(inner)),
            _ => outcome.map(|inner| self.around(inner)),
        })
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.inner.reorder_files(files)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        Ok(self
            .inner
            .try_pushdown_projection(projection)?
            .map(|inner| self.around(inner)))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.inner.apply_expressions(visit)
    }
}

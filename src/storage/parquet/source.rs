//! The engine's Parquet source, with the file's name put on its errors.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileOpenFuture, FileOpener, FileScanConfig, FileScanConfigBuilder, FileSource,
    FileStreamBuilder,
};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::filter_pushdown::FilterPushdownPropagation;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{DisplayFormatType, SortOrderPushdownResult};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::ObjectStore;

use super::reader::Part;
use crate::error::{Error, ErrorKind};
use crate::storage::file::unreadable;

pub(super) struct NamingSource(Arc<dyn FileSource>);

impl NamingSource {
    pub fn around(source: Arc<dyn FileSource>) -> Arc<dyn FileSource> {
        Arc::new(Self(source))
    }
}

struct Opener {
    /// The scan, with the engine's own source and no files.
    template: FileScanConfigBuilder,
    store: Arc<dyn ObjectStore>,
    partition: usize,
}

impl FileOpener for Opener {
    fn open(&self, file: PartitionedFile) -> Result<FileOpenFuture> {
        let part = file.extensions.get_arc::<Part>();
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
        let batches = batches.map_err(move |error| match &part {
            Some(part) => name(error, &part.root.label(&part.file.path)),
            None => error,
        });
        Ok(std::future::ready(Ok(batches.boxed())).boxed())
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

impl FileSource for NamingSource {
    fn create_file_opener(
        &self,
        store: Arc<dyn ObjectStore>,
        scan: &FileScanConfig,
        partition: usize,
    ) -> Result<Arc<dyn FileOpener>> {
        let url = scan.object_store_url.clone();
        let template = FileScanConfigBuilder::new(url, Arc::clone(&self.0))
            .with_limit(scan.limit)
            .with_preserve_order(scan.preserve_order)
            .with_expr_adapter(scan.expr_adapter_factory.clone());
        Ok(Arc::new(Opener {
            template,
            store,
            partition,
        }))
    }

    fn table_schema(&self) -> &TableSchema {
        self.0.table_schema()
    }

    fn with_batch_size(&self, batch_size: usize) -> Arc<dyn FileSource> {
        Self::around(self.0.with_batch_size(batch_size))
    }

    fn filter(&self) -> Option<Arc<dyn PhysicalExpr>> {
        self.0.filter()
    }

    fn projection(&self) -> Option<&ProjectionExprs> {
        self.0.projection()
    }

    fn metrics(&self) -> &ExecutionPlanMetricsSet {
        self.0.metrics()
    }

    fn file_type(&self) -> &str {
        self.0.file_type()
    }

    fn fmt_extra(&self, style: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_extra(style, formatter)
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn FileSource>>> {
        let mut outcome = self.0.try_pushdown_filters(filters, config)?;
        outcome.updated_node = outcome.updated_node.map(Self::around);
        Ok(outcome)
    }

    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
        properties: &EquivalenceProperties,
    ) -> Result<SortOrderPushdownResult<Arc<dyn FileSource>>> {
        let outcome = self.0.try_pushdown_sort(order, properties)?;
        Ok(outcome.map(Self::around))
    }

    fn reorder_files(&self, files: Vec<PartitionedFile>) -> Vec<PartitionedFile> {
        self.0.reorder_files(files)
    }

    fn try_pushdown_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> Result<Option<Arc<dyn FileSource>>> {
        Ok(self
            .0
            .try_pushdown_projection(projection)?
            .map(Self::around))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }
}

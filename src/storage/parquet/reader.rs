//! Gives the engine's Parquet decoder the bytes of a pinned file.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::AsyncFileReader;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};

use super::footer::Footer;
use crate::error::Result;
use crate::storage::file::{OpenFile, PinnedFile, total_length};
use crate::storage::root::Root;
use crate::storage::table::part_of;

/// What a scan carries for each of its files.
pub(super) struct Part {
    pub root: Root,
    pub file: PinnedFile,
    pub footer: Arc<Footer>,
}

#[derive(Debug)]
pub(super) struct Readers;

impl ParquetFileReaderFactory for Readers {
    fn create_reader(
        &self,
        partition: usize,
        file: PartitionedFile,
        _metadata_size_hint: Option<usize>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(Reader::new(
            part_of(&file)?,
            bytes_scanned(metrics, partition),
        )))
    }
}

pub(super) fn bytes_scanned(metrics: &ExecutionPlanMetricsSet, partition: usize) -> Count {
    MetricBuilder::new(metrics).counter("bytes_scanned", partition)
}

pub(super) struct Reader {
    part: Arc<Part>,
    /// Opened by the first read, which never comes for a file that is pruned.
    file: Option<Arc<OpenFile>>,
    bytes_scanned: Count,
}

impl Reader {
    pub fn new(part: Arc<Part>, bytes_scanned: Count) -> Self {
        Self {
            part,
            file: None,
            bytes_scanned,
        }
    }

    async fn read(&mut self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => Arc::new(self.part.root.open_file(&self.part.file)?),
        };
        let file = Arc::clone(self.file.insert(file));
        self.bytes_scanned.add(total_length(&ranges) as usize);
        file.fetch(ranges).await
    }
}

impl AsyncFileReader for Reader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        let ranges = self.get_byte_ranges(vec![range]);
        ranges.map_ok(|mut it| it.pop().unwrap_or_default()).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        let external = |error| ParquetError::External(Box::new(error));
        self.read(ranges).map_err(external).boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        std::future::ready(Ok(Arc::clone(&self.part.footer.metadata))).boxed()
    }
}

//! Reads the row groups of a file through the column cache.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::SchemaRef;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, RowGroupAccessPlanFilter};
use datafusion::datasource::physical_plan::{FileOpenFuture, FileOpener};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask, parquet_column};
use datafusion::physical_plan::metrics::Count;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::{Either, Itertools};

use super::footer::Footer;
use super::pruning::Pruner;
use super::reader::{Part, Reader};
use crate::error::{ErrorKind, Result};
use crate::storage::columns::widen_to;
use crate::storage::hot::{BATCH_ROWS, Batches, HotScan, Piece, Wanted};
use crate::storage::table::part_of;

/// A smaller Bloom filter is for a column of few values, and rules out little.
const SELECTIVE_BLOOM_BYTES: i32 = 4096;

#[derive(Clone)]
pub(super) struct CachedOpener {
    pub hot: HotScan,
    /// The columns that the scan reads, none of which is nested.
    pub schema: SchemaRef,
    pub pruner: Option<Arc<Pruner>>,
    pub is_reversed: bool,
    pub bytes_scanned: Count,
}

impl CachedOpener {
    /// Whether the file's Bloom filters will save more than the cache could.
    pub fn is_lookup(&self, footer: &Footer) -> bool {
        let Some(pruner) = self.pruner.as_ref().filter(|_| self.hot.is_large()) else {
            return false;
        };
        pruner.looked_up_columns().iter().any(|name| {
            let chunk = leaf(footer, name).zip(footer.metadata.row_groups().first());
            chunk.and_then(|(leaf, group)| group.column(leaf).bloom_filter_length())
                >= Some(SELECTIVE_BLOOM_BYTES)
        })
    }

    fn read_group(&self, part: &Arc<Part>, columns: &FileColumns, group: usize) -> Result<Batches> {
        let stored = part.footer.metadata.row_group(group);
        let wanted = columns.leaves.iter().map(|leaf| Wanted {
            position: *leaf,
            reading: 0,
            stored_bytes: stored.column(*leaf).uncompressed_size() as usize,
        });
        let piece = Piece {
            file: Arc::clone(&columns.file),
            edition: part.footer.edition,
            position: group,
            rows: stored.num_rows() as usize,
            schema: Arc::clone(&columns.schema),
            columns: wanted.collect(),
        };
        self.hot.read(piece, |missing| {
            let leaves = missing.iter().map(|column| columns.leaves[*column]);
            Ok(self.decode(part, group, leaves)?)
        })
    }

    fn decode(
        &self,
        part: &Arc<Part>,
        group: usize,
        leaves: impl Iterator<Item = usize>,
    ) -> EngineResult<Batches> {
        let options = ArrowReaderOptions::new().with_schema(Arc::clone(&part.footer.decoded));
        let metadata = ArrowReaderMetadata::try_new(Arc::clone(&part.footer.metadata), options)?;
        let columns = ProjectionMask::leaves(metadata.parquet_schema(), leaves);
        let reader = Reader::new(Arc::clone(part), self.bytes_scanned.clone());
        let batches = ParquetRecordBatchStreamBuilder::new_with_metadata(reader, metadata)
            .with_row_groups(vec![group])
            .with_projection(columns)
            .with_batch_size(BATCH_ROWS)
            .build()?;
        // The decoder trusts some lengths, and panics where they are wrong.
        let batches = AssertUnwindSafe(batches)
            .catch_unwind()
            .map(|batch| match batch {
                Ok(batch) => Ok(batch.map_err(DataFusionError::from)?),
                Err(_) => Err(ErrorKind::DataRead.error("it is damaged")),
            });
        Ok(batches.boxed())
    }
}

impl FileOpener for CachedOpener {
    fn open(&self, file: PartitionedFile) -> EngineResult<FileOpenFuture> {
        let part = part_of::<Part>(&file)?;
        let all = part.footer.metadata.row_groups();
        let mut groups = RowGroupAccessPlanFilter::new(ParquetAccessPlan::new_all(all.len()));
        if let Some(range) = &file.range {
            groups.prune_by_range(all, range);
        }
        let mut groups = groups.row_group_indexes().collect_vec();
        if self.is_reversed {
            groups.reverse();
        }
        let groups = match self.pruner.clone() {
            Some(pruner) => Either::Left(pruner.sift(Arc::clone(&part.footer), groups)),
            None => Either::Right(groups.into_iter()),
        };
        let (opener, columns) = (
            self.clone(),
            Arc::new(FileColumns::new(&part, &self.schema)?),
        );
        let (table, own) = (Arc::clone(&self.schema), Arc::clone(&columns));
        let groups =
            stream::iter(groups).map(move |group| opener.read_group(&part, &columns, group));
        let batches = groups
            .try_flatten()
            .map(move |batch| Ok(own.as_table(batch?, &table)?));
        Ok(std::future::ready(Ok(batches.boxed())).boxed())
    }
}

fn leaf(footer: &Footer, name: &str) -> Option<usize> {
    let stored = footer.metadata.file_metadata().schema_descr();
    parquet_column(stored, &footer.decoded, name).map(|(leaf, _)| leaf)
}

/// Those of a scan's columns that one file has, in its order and its types.
struct FileColumns {
    file: Arc<str>,
    schema: SchemaRef,
    leaves: Vec<usize>,
    /// Where each of the scan's columns is in `schema`.
    positions: Vec<Option<usize>>,
}

impl FileColumns {
    fn new(part: &Part, wanted: &SchemaRef) -> EngineResult<Self> {
        let footer = &part.footer;
        let found = wanted
            .fields()
            .iter()
            .map(|field| footer.decoded.index_of(field.name()).ok());
        let found = found.collect_vec();
        let own = found.iter().flatten().copied().sorted().collect_vec();
        let schema = footer.decoded.project(&own)?;
        Ok(Self {
            file: part.root.label(&part.file.path).into(),
            leaves: schema
                .fields()
                .iter()
                .filter_map(|field| leaf(footer, field.name()))
                .collect(),
            positions: found
                .iter()
                .map(|column| own.binary_search(&(*column)?).ok())
                .collect(),
            schema: Arc::new(schema),
        })
    }

    fn as_table(&self, batch: RecordBatch, table: &SchemaRef) -> Result<RecordBatch> {
        let columns = self
            .positions
            .iter()
            .zip(table.fields())
            .map(|(position, field)| match position {
                Some(position) => widen_to(batch.column(*position), field.data_type()),
                None => Ok(new_null_array(field.data_type(), batch.num_rows())),
            });
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(table),
            columns.try_collect()?,
            &options,
        )?)
    }
}

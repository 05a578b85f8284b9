//! The decoded columns of hot files, kept beneath the scan.
//!
//! A scan asks for some columns of one piece of a file: a row group, or a
//! stretch of text. What the cache lacks is decoded as the rows stream past,
//! and kept if the cache admits it.

mod cache;
mod packed;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

pub use self::cache::ColumnCache;
use self::cache::{Chunk, Claim, Key, Lookup};
use self::packed::Packed;
use crate::error::{ErrorKind, Result};

/// Columns are decoded at different times, and must be cut at the same rows.
pub(super) const BATCH_ROWS: usize = 8192;

pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Stands for one reading of a file's footer or layout. Those are kept under
/// the file's identity, so a changed file never meets its old columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Edition(u64);

impl Edition {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

pub(super) struct Piece {
    pub file: Arc<str>,
    pub edition: Edition,
    pub position: usize,
    pub rows: usize,
    /// The columns that are wanted.
    pub schema: SchemaRef,
    pub columns: Vec<Wanted>,
}

pub(super) struct Wanted {
    pub position: usize,
    /// Tells apart the ways in which one column of one file can be read.
    pub reading: u64,
    /// What its values take in the file, uncompressed.
    pub stored_bytes: usize,
}

fn decoded_bytes(data_type: &DataType, rows: usize, stored_bytes: usize) -> usize {
    match data_type.primitive_width() {
        Some(width) => rows.saturating_mul(width),
        None => rows
            .saturating_mul(size_of::<u128>())
            .saturating_add(stored_bytes),
    }
}

/// One partition of a scan, as the cache sees it.
#[derive(Clone)]
pub(super) struct HotScan {
    cache: Arc<ColumnCache>,
    pub rows: usize,
    bytes: usize,
    hits: Count,
    misses: Count,
}

impl HotScan {
    /// `columns` are the positions in the table of those that `scan` reads.
    pub fn new(
        cache: &Arc<ColumnCache>,
        scan: &FileScanConfig,
        columns: &[usize],
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> Self {
        let known = |it: &Precision<usize>| it.get_value().copied().unwrap_or(0);
        let (statistics, schema) = (scan.statistics(), scan.file_schema());
        let rows = known(&statistics.num_rows);
        let bytes = columns.iter().map(|column| {
            let stored = known(&statistics.column_statistics[*column].byte_size);
            decoded_bytes(schema.field(*column).data_type(), rows, stored)
        });
        let counter = |name| MetricBuilder::new(metrics).counter(name, partition);
        Self {
            cache: Arc::clone(cache),
            rows,
            bytes: bytes.fold(0, usize::saturating_add),
            hits: counter("column_cache_hits"),
            misses: counter("column_cache_misses"),
        }
    }

    /// The columns of a large scan are kept only once they are read again.
    pub fn is_large(&self) -> bool {
        self.bytes > self.cache.capacity() / 4
    }

    /// Whether too little of it would fit to be worth keeping.
    pub fn is_hopeless(&self) -> bool {
        self.bytes / 8 >= self.cache.capacity()
    }

    /// `decode` gets the positions in `piece.columns` of those that are not
    /// cached, and is not called if all are.
    pub fn read(
        &self,
        piece: Piece,
        decode: impl FnOnce(&[usize]) -> Result<Batches>,
    ) -> Result<Batches> {
        let columns = piece
            .columns
            .iter()
            .zip(piece.schema.fields())
            .map(|(wanted, field)| {
                let key = Key {
                    file: Arc::clone(&piece.file),
                    piece: piece.position,
                    column: wanted.position,
                };
                let bytes = decoded_bytes(field.data_type(), piece.rows, wanted.stored_bytes);
                match self.cache.look_up(
                    key,
                    (piece.edition, wanted.reading),
                    bytes,
                    self.is_large(),
                ) {
                    Lookup::Hit(chunk) => Column::Cached(chunk),
                    Lookup::Fill(claim) => Column::Filling(claim, Vec::new()),
                    Lookup::Miss => Column::Passing,
                }
            });
        let columns = columns.collect_vec();
        let missing = columns
            .iter()
            .positions(|it| !matches!(it, Column::Cached(_)))
            .collect_vec();
        self.hits.add(columns.len() - missing.len());
        self.misses.add(missing.len());
        let assembly = Assembly {
            decoded: (!missing.is_empty())
                .then(|| decode(&missing))
                .transpose()?,
            schema: piece.schema,
            columns,
            batch: 0,
            remaining: piece.rows,
        };
        Ok(stream::try_unfold(assembly, Assembly::next).boxed())
    }
}

enum Column {
    Cached(Arc<Chunk>),
    Filling(Claim, Vec<Packed>),
    Passing,
}

/// Puts cached and decoded columns side by side, a batch at a time.
struct Assembly {
    schema: SchemaRef,
    columns: Vec<Column>,
    decoded: Option<Batches>,
    batch: usize,
    remaining: usize,
}

impl Assembly {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        if self.remaining == 0 {
            return Ok(None);
        }
        let uneven = || ErrorKind::DataRead.error("it has fewer rows than it claims");
        let decoded = match &mut self.decoded {
            Some(batches) => batches.try_next().await?.ok_or_else(uneven)?.into_parts().1,
            None => Vec::new(),
        };
        let mut decoded = decoded.into_iter();
        let arrays = self.columns.iter_mut().map(|column| match column {
            Column::Cached(chunk) => chunk.0.get(self.batch).ok_or_else(uneven)?.unpack(),
            Column::Passing => decoded.next().ok_or_else(uneven),
            Column::Filling(_, kept) => {
                let array = decoded.next().ok_or_else(uneven)?;
                kept.push(Packed::new(&array));
                Ok(array)
            }
        });
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let rows = arrays
            .first()
            .map_or(self.remaining.min(BATCH_ROWS), |array| array.len());
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(Arc::clone(&self.schema), arrays, &options)?;
        self.batch += 1;
        self.remaining = self.remaining.saturating_sub(rows);
        if self.remaining == 0 {
            for column in self.columns.drain(..) {
                if let Column::Filling(claim, kept) = column {
                    claim.fill(Chunk(kept));
                }
            }
        }
        Ok(Some((batch, self)))
    }
}

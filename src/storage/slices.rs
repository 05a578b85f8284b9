//! A scan as positions in its table's description, from which another node builds it again.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::datasource::listing::{FileRange, PartitionedFile};
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig};
use datafusion::error::Result as EngineResult;
use datafusion::execution::config::SessionConfig;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::blocking::blocking;
use super::root::Root;
use super::table::{FileTable, TableFiles, part_of};
use crate::error::Result;

/// What each file of a scan carries.
pub(super) struct Origin {
    pub table: Arc<FileTable>,
    pub file: usize,
}

/// A file, or a range of its bytes.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Slice {
    file: usize,
    range: Option<(i64, i64)>,
}

impl FileTable {
    /// Opens the table that another node has described. Fails unless this one sees the same files.
    pub async fn open_again(root: Root, mut description: TableFiles) -> Result<Self> {
        let pinning = root.clone();
        let description = blocking(move |stop| {
            for file in &mut description.files {
                stop.check()?;
                *file = pinning.pin_again(file)?;
            }
            Ok(description)
        });
        Self::open(root, description.await?).await
    }

    /// The table that `scan` reads, and what each of its partitions reads of it.
    pub fn slices_of(scan: &FileScanConfig) -> EngineResult<(Arc<Self>, Vec<Vec<Slice>>)> {
        let mut table = None;
        let mut slice = |part: &PartitionedFile| {
            let origin = part_of::<Origin>(part)?;
            table.get_or_insert_with(|| Arc::clone(&origin.table));
            Ok(Slice {
                file: origin.file,
                range: part.range.as_ref().map(|range| (range.start, range.end)),
            })
        };
        let groups = scan.file_groups.iter();
        let slices = groups.map(|group| group.iter().map(&mut slice).collect());
        let slices = slices.collect::<EngineResult<_>>()?;
        let table = table.ok_or_else(|| internal_datafusion_err!("a scan has no file"))?;
        Ok((table, slices))
    }

    /// The scan of all columns of `partitions`.
    pub fn scan_of(
        &self,
        partitions: &[Vec<Slice>],
        config: &SessionConfig,
    ) -> EngineResult<FileScanConfig> {
        let files = partitions.iter().flatten().map(|slice| slice.file);
        let mut scan = self.scan_config(&files.unique().collect_vec(), None, None, config)?;
        let mut parts = HashMap::new();
        for part in scan.file_groups.drain(..).flat_map(FileGroup::into_inner) {
            parts.insert(part_of::<Origin>(&part)?.file, part);
        }
        let part = |slice: &Slice| {
            let whole = parts.get(&slice.file).cloned();
            let whole =
                whole.ok_or_else(|| internal_datafusion_err!("a file has lost its rows"))?;
            let range = slice.range.map(|(start, end)| FileRange {
                start: self.centred(slice.file, start),
                end: self.centred(slice.file, end),
            });
            Ok(PartitionedFile { range, ..whole })
        };
        let groups = partitions
            .iter()
            .map(|slices| slices.iter().map(part).collect());
        scan.file_groups = groups.collect::<EngineResult<_>>()?;
        Ok(scan)
    }

    /// A piece is read with the range that holds its start, however little more
    /// of it. Moving each cut back by half a piece makes that its middle.
    fn centred(&self, file: usize, cut: i64) -> i64 {
        match cut.unsigned_abs() < self.description().files[file].identity.size {
            true => (cut - (self.piece_bytes(file) / 2).cast_signed()).max(0),
            false => cut,
        }
    }
}

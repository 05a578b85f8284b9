//! Pinned files as a table, and the one place where a scan of them is built.

use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{
    FileGroup, FileScanConfig, FileScanConfigBuilder, FileSource,
};
use datafusion::datasource::source::DataSourceExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result as EngineResult;
use datafusion::execution::config::SessionConfig;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::scalar::ScalarValue;
use object_store::memory::InMemory;
use serde::{Deserialize, Serialize};

use super::file::{PinnedFile, unreadable};
use super::format::Format;
use super::hot::ColumnCache;
use super::parquet::ParquetFiles;
use super::partitions::{partition_columns, rows_passing};
use super::root::Root;
use super::slices::Origin;
use super::text::TextFiles;
use crate::error::Result;

/// The engine looks a store up for every scan. Our readers never use it, so it is empty.
const STORE: &str = "gangway://files";

/// Lets scans run on `runtime`.
pub fn register_store(runtime: &RuntimeEnv) -> EngineResult<()> {
    let url = ObjectStoreUrl::parse(STORE)?;
    runtime.register_object_store(url.as_ref(), Arc::new(InMemory::new()));
    Ok(())
}

/// All that it takes to make the same table again, here or on another node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableFiles {
    pub source: String,
    /// The folder or the single file that the table's name stands for.
    pub path: String,
    pub format: Format,
    pub files: Vec<PinnedFile>,
}

impl TableFiles {
    /// Drops what is cached about the files.
    pub fn forget(&self, root: &Root) {
        for file in &self.files {
            let key = (file.identity, Some(self.format.of_file(&file.path)));
            root.caches.footers.forget(&key);
            root.caches.layouts.forget(&key);
        }
        root.caches.refreshes.fetch_add(1, SeqCst);
    }
}

/// What a format has learnt about a table's files, which it knows by position.
pub(super) trait Survey: Send + Sync {
    /// The columns of all readable files, merged.
    fn schema(&self) -> &SchemaRef;
    fn every_file_has(&self, column: &str) -> bool;
    fn is_readable(&self, file: usize) -> bool;
    /// How many row groups, or stretches of text, a scan can cut it into.
    fn pieces(&self, file: usize) -> usize;
    /// Fails for a broken file.
    fn statistics(&self, file: usize) -> Result<Arc<Statistics>>;
    /// Adds what the reader needs to open the file.
    fn equip(&self, file: usize, part: PartitionedFile) -> Result<PartitionedFile>;
    fn source(&self, schema: TableSchema, cache: Arc<ColumnCache>) -> Arc<dyn FileSource>;
}

/// What [`Survey::equip`] added to `file`.
pub(super) fn part_of<T: Send + Sync + 'static>(file: &PartitionedFile) -> EngineResult<Arc<T>> {
    let part = file.extensions.get_arc::<T>();
    part.ok_or_else(|| internal_datafusion_err!("a file was not pinned"))
}

#[derive(Clone)]
pub struct FileTable {
    root: Root,
    description: Arc<TableFiles>,
    survey: Arc<dyn Survey>,
    /// One row for each file.
    partitions: RecordBatch,
    schema: TableSchema,
    statistics: Arc<OnceLock<Option<Statistics>>>,
    /// The count of refreshes when it was opened, if all its files could be relied on.
    settled_at: Option<u64>,
}

impl FileTable {
    /// Fails if no file is readable. Otherwise a broken file fails the scans
    /// that its partition values do not keep away from it.
    pub async fn open(root: Root, description: TableFiles) -> Result<Self> {
        let description = Arc::new(description);
        let label = || root.label(&description.path);
        if description.files.is_empty() {
            return Err(unreadable(&label(), "it holds no files"));
        }
        let is_settled = description
            .files
            .iter()
            .all(|file| file.identity.is_settled());
        let refreshes = root.caches.refreshes.load(SeqCst);
        let survey: Arc<dyn Survey> = match description.format {
            Format::Parquet => Arc::new(ParquetFiles::survey(&root, &description).await?),
            _ => Arc::new(TextFiles::survey(&root, &description).await?),
        };
        if survey.schema().fields().is_empty() {
            survey.statistics(0)?;
            return Err(unreadable(&label(), "it is empty, so it has no columns"));
        }
        let TableFiles { path, files, .. } = description.as_ref();
        // A file that could not be read, for want of descriptors say, may be readable next time.
        let is_whole = (0..files.len()).all(|file| survey.is_readable(file));
        let settled_at = (is_settled && is_whole).then_some(refreshes);
        let is_stored = |key: &str| survey.every_file_has(key);
        let partitions = partition_columns(path, files, survey.schema(), is_stored)?;
        let schema = TableSchema::builder(Arc::clone(survey.schema()))
            .with_table_partition_cols(partitions.schema().fields().clone())
            .build();
        Ok(Self {
            root,
            description,
            survey,
            partitions,
            schema,
            statistics: Arc::default(),
            settled_at,
        })
    }

    pub fn description(&self) -> &TableFiles {
        &self.description
    }

    /// Whether opening `files` now would give this table again.
    pub fn is_table_of(&self, files: &TableFiles) -> bool {
        self.settled_at == Some(self.root.caches.refreshes.load(SeqCst))
            && self.description() == files
    }

    pub fn is_partitioned(&self) -> bool {
        self.partitions.num_columns() > 0
    }

    pub(super) fn piece_bytes(&self, file: usize) -> u64 {
        self.description.files[file].identity.size / self.survey.pieces(file).max(1) as u64
    }

    /// The scan of the files at positions `files`.
    pub fn scan_config(
        &self,
        files: &[usize],
        projection: Option<Vec<usize>>,
        limit: Option<usize>,
        config: &SessionConfig,
    ) -> EngineResult<FileScanConfig> {
        let (options, cache) = (config.options(), config.get_extension::<ColumnCache>());
        let parts = self.parts(files.iter().copied())?;
        let statistics = self.merged_statistics(&parts)?;
        let bytes: u64 = parts.iter().map(|(_, part)| part.object_meta.size).sum();
        let groups = match bytes < options.optimizer.repartition_file_min_size as u64 {
            true => 1,
            false => options.execution.target_partitions,
        };
        let table = Arc::new(self.clone());
        let parts = parts.into_iter().map(|(file, part)| {
            let table = Arc::clone(&table);
            self.survey
                .equip(file, part.with_extension(Origin { table, file }))
        });
        let parts = FileGroup::new(parts.collect::<Result<_>>()?);
        let store = ObjectStoreUrl::parse(STORE)?;
        let source = self
            .survey
            .source(self.schema.clone(), cache.unwrap_or_default());
        Ok(FileScanConfigBuilder::new(store, source)
            .with_file_groups(parts.split_files(groups))
            .with_statistics(statistics)
            .with_projection_indices(projection)?
            .with_limit(limit)
            .build())
    }

    fn parts(
        &self,
        files: impl Iterator<Item = usize>,
    ) -> EngineResult<Vec<(usize, PartitionedFile)>> {
        let mut parts = Vec::new();
        for position in files {
            let statistics = self.survey.statistics(position)?;
            // Its partition values would count towards MIN and MAX.
            if statistics.num_rows.get_value() == Some(&0) {
                continue;
            }
            let file = &self.description.files[position];
            let values = self.partitions.columns().iter();
            let values = values.map(|column| ScalarValue::try_from_array(column, position));
            let part = PartitionedFile::new(self.root.label(&file.path), file.identity.size)
                .with_partition_values(values.collect::<EngineResult<_>>()?)
                .with_statistics(statistics);
            parts.push((position, part));
        }
        Ok(parts)
    }

    fn merged_statistics(&self, parts: &[(usize, PartitionedFile)]) -> EngineResult<Statistics> {
        let statistics = parts.iter().filter_map(|it| it.1.statistics.as_deref());
        Statistics::try_merge_iter(statistics, self.schema.table_schema())
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.root.label(&self.description.path))
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(self.schema.table_schema())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        let merge = || {
            let parts = self.parts(0..self.description.files.len()).ok()?;
            self.merged_statistics(&parts).ok()
        };
        self.statistics.get_or_init(merge).clone()
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let files = match limit {
            Some(0) => Vec::new(),
            _ => rows_passing(state, &self.partitions, filters),
        };
        let config = self.scan_config(&files, projection.cloned(), limit, state.config())?;
        if config.file_groups.is_empty() {
            return Ok(Arc::new(EmptyExec::new(config.projected_schema()?)));
        }
        Ok(DataSourceExec::from_data_source(config))
    }
}

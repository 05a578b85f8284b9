//! Skips the row groups that a scan's filter rules out, as that filter tightens.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::SchemaRef;
use datafusion::common::Column;
use datafusion::common::pruning::PruningStatistics;
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::errors::Result as ParquetResult;
use datafusion::parquet::file::metadata::RowGroupMetaData;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::snapshot_generation;
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::metrics::PruningMetrics;
use datafusion::scalar::ScalarValue;
use parking_lot::Mutex;

use super::footer::Footer;

/// Row groups are judged this many at a time, since a sort's or a join's filter
/// may change after each.
const WINDOW: usize = 64;

/// A scan's filter, over the columns of its table.
pub(super) struct Pruner {
    filter: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
    metrics: PruningMetrics,
    /// With the generation of the filter that it was built from.
    built: Mutex<Option<(u64, Option<Arc<PruningPredicate>>)>>,
}

impl Pruner {
    pub fn new(filter: Arc<dyn PhysicalExpr>, schema: SchemaRef, metrics: PruningMetrics) -> Self {
        Self {
            filter,
            schema,
            metrics,
            built: Mutex::default(),
        }
    }

    fn predicate(&self, generation: u64) -> Option<Arc<PruningPredicate>> {
        let mut built = self.built.lock();
        built.take_if(|built| built.0 != generation);
        let build = || {
            let builder = PruningPredicateBuilder::new().with_file_schema(Arc::clone(&self.schema));
            (generation, builder.build(Arc::clone(&self.filter)))
        };
        built.get_or_insert_with(build).1.clone()
    }

    /// The columns that the filter compares with single values.
    pub fn looked_up_columns(&self) -> Vec<String> {
        let predicate = self.predicate(snapshot_generation(&self.filter));
        predicate.map(|it| it.literal_columns()).unwrap_or_default()
    }

    /// Those of `groups` that may hold a wanted row when their turn comes.
    pub fn sift(
        self: Arc<Self>,
        footer: Arc<Footer>,
        groups: Vec<usize>,
    ) -> impl Iterator<Item = usize> {
        let mut verdicts = VecDeque::new();
        let mut judged_at = None;
        (0..groups.len()).filter_map(move |turn| {
            let generation = snapshot_generation(&self.filter);
            let is_outdated = judged_at != Some(generation) && verdicts.front() == Some(&true);
            if verdicts.is_empty() || is_outdated {
                let groups = &groups[turn..groups.len().min(turn + WINDOW)];
                let bounds = Bounds {
                    footer: &footer,
                    groups,
                    table: &self.schema,
                };
                let judged = self
                    .predicate(generation)
                    .and_then(|it| it.prune(&bounds).ok());
                verdicts = judged.unwrap_or_else(|| vec![true; groups.len()]).into();
                judged_at = Some(generation);
            }
            if verdicts.pop_front()? {
                self.metrics.add_matched(1);
                return Some(groups[turn]);
            }
            self.metrics.add_pruned(1);
            None
        })
    }
}

/// The statistics of some row groups, in the types of the table.
struct Bounds<'a> {
    footer: &'a Footer,
    groups: &'a [usize],
    table: &'a SchemaRef,
}

impl Bounds<'_> {
    fn groups(&self) -> impl Iterator<Item = &RowGroupMetaData> {
        self.groups
            .iter()
            .map(|group| self.footer.metadata.row_group(*group))
    }

    fn converter(&self, column: &Column) -> Option<StatisticsConverter<'_>> {
        let stored = self.footer.metadata.file_metadata().schema_descr();
        let converter = StatisticsConverter::try_new(&column.name, &self.footer.decoded, stored);
        Some(converter.ok()?.with_missing_null_counts_as_zero(false))
    }

    fn widened(&self, column: &Column, bounds: ParquetResult<ArrayRef>) -> Option<ArrayRef> {
        let field = self.table.field_with_name(&column.name).ok()?;
        cast(&bounds.ok()?, field.data_type()).ok()
    }
}

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.widened(
            column,
            self.converter(column)?.row_group_mins(self.groups()),
        )
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.widened(
            column,
            self.converter(column)?.row_group_maxes(self.groups()),
        )
    }

    fn num_containers(&self) -> usize {
        self.groups.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(
            self.converter(column)?
                .row_group_null_counts(self.groups())
                .ok()?,
        ))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        let counts = self
            .groups()
            .map(|group| u64::try_from(group.num_rows()).ok());
        Some(Arc::new(counts.collect::<UInt64Array>()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

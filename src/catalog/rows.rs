//! Tables whose rows are made in memory.

use std::sync::Arc;

use arrow::array::{RecordBatch, new_empty_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result as EngineResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::scalar::ScalarValue;

use crate::error::Result;

/// The cells of a column must share a type, which is cast to the declared one.
pub fn batch_of<const N: usize>(
    columns: [(&str, DataType); N],
    rows: impl IntoIterator<Item = [ScalarValue; N]>,
) -> Result<RecordBatch> {
    let mut cells = [const { Vec::new() }; N];
    for row in rows {
        cells
            .iter_mut()
            .zip(row)
            .for_each(|(column, cell)| column.push(cell));
    }
    let columns = columns
        .into_iter()
        .zip(cells)
        .map(|((name, data_type), cells)| {
            let values = match cells.is_empty() {
                true => new_empty_array(&data_type),
                false => cast(&ScalarValue::iter_to_array(cells)?, &data_type)?,
            };
            Ok((name, values, true))
        });
    Ok(RecordBatch::try_from_iter_with_nullable(
        columns.collect::<Result<Vec<_>>>()?,
    )?)
}

pub(super) fn scan(
    rows: RecordBatch,
    projection: Option<&Vec<usize>>,
) -> EngineResult<Arc<dyn ExecutionPlan>> {
    let schema = rows.schema();
    Ok(MemorySourceConfig::try_new_exec(
        &[vec![rows]],
        schema,
        projection.cloned(),
    )?)
}

/// Live state, as it was when the statement named it.
#[derive(Debug)]
pub(super) struct Snapshot(pub RecordBatch);

#[async_trait]
impl TableProvider for Snapshot {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Exact(self.0.num_rows());
        Some(Statistics::new_unknown(&self.schema()).with_num_rows(rows))
    }

    async fn scan(
        &self,
        _state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        scan(self.0.clone(), projection)
    }
}

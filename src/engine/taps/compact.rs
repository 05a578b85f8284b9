//! Lets sorts on text spill, and joins on text fit.
//!
//! A batch of string views keeps alive every buffer that its rows came from,
//! and is charged for all of them. One that a sort has merged from hundreds of
//! others is charged for the whole input, and so is the next. Copying out the
//! bytes that a batch uses makes its charge true.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, GenericByteViewArray, RecordBatch};
use arrow::datatypes::{ByteViewType, DataType};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::StreamExt;

use super::{Batches, Plan, Tap, tap};

pub(super) fn compact_views(plan: Plan) -> Result<Plan> {
    let rewritten = plan.transform_up(|node| {
        // With a limit it is a top-k, which compacts its own rows.
        let sort = node
            .downcast_ref::<SortExec>()
            .filter(|sort| sort.fetch().is_none());
        let Some(sort) = sort.filter(|_| has_views(&node)) else {
            return Ok(Transformed::no(node));
        };
        let input = tap(Arc::clone(sort.input()), Compact);
        let sort = replace_children_if_necessary(node, vec![input])?;
        Ok(Transformed::yes(tap(sort, Compact)))
    });
    Ok(rewritten?.data)
}

fn has_views(node: &Plan) -> bool {
    let is_view = |own: &DataType| matches!(own, DataType::Utf8View | DataType::BinaryView);
    node.schema()
        .fields()
        .iter()
        .any(|field| is_view(field.data_type()))
}

#[derive(Debug)]
struct Compact;

impl Tap for Compact {
    fn name(&self) -> &'static str {
        "CompactExec"
    }

    fn attach(
        &self,
        batches: SendableRecordBatchStream,
        _: usize,
        _: &Arc<TaskContext>,
    ) -> Batches {
        batches.map(|batch| compact(&batch?)).boxed()
    }
}

fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(compact_column).collect();
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

fn compact_column(column: &ArrayRef) -> ArrayRef {
    fn if_sparse<T: ByteViewType>(views: &GenericByteViewArray<T>) -> Option<ArrayRef> {
        let held: usize = views
            .data_buffers()
            .iter()
            .map(|buffer| buffer.capacity())
            .sum();
        (held > 2 * views.total_buffer_bytes_used()).then(|| Arc::new(views.gc()) as ArrayRef)
    }
    let text = column.as_string_view_opt().and_then(if_sparse);
    let compacted = text.or_else(|| column.as_binary_view_opt().and_then(if_sparse));
    compacted.unwrap_or_else(|| Arc::clone(column))
}

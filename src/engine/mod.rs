//! Turns a logical plan into a stream of batches, within the query memory.

use std::path::Path;

use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;

use crate::error::Result;

pub struct Engine {
    template: SessionState,
}

impl Engine {
    /// `threads` is the number of partitions that a large query is cut into.
    pub fn new(_threads: usize, _memory_limit: usize, _spill_dir: &Path) -> Result<Self> {
        unimplemented!()
    }

    /// The functions, planners and options that plans are made against.
    pub fn state(&self) -> &SessionState {
        &self.template
    }

    /// Optimizes and starts `plan`. Dropping the stream stops it.
    pub async fn execute(&self, _plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        unimplemented!()
    }

    /// The plan as text. With `analyze` it is run, and shown with its metrics.
    pub async fn explain(&self, _plan: LogicalPlan, _analyze: bool) -> Result<String> {
        unimplemented!()
    }

    /// Bytes of query memory in use.
    pub fn memory_used(&self) -> usize {
        unimplemented!()
    }
}

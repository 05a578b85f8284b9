//! Dremio's SQL to a DataFusion logical plan or a command.

mod statement;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;

pub use self::statement::{Command, JobAction, Statement};
use crate::catalog::Catalog;
use crate::engine::Engine;
use crate::error::Result;
use crate::session::Context;

pub struct Planner {}

impl Planner {
    pub fn new(_catalog: Arc<Catalog>, _engine: Arc<Engine>) -> Self {
        unimplemented!()
    }

    /// Plans one statement, with one value bound to each `?`.
    pub async fn plan(
        &self,
        _context: &Context,
        _sql: &str,
        _parameters: &[ScalarValue],
    ) -> Result<Statement> {
        unimplemented!()
    }

    /// Plans one statement for its shape, and infers the type of each `?`.
    pub async fn prepare(
        &self,
        _context: &Context,
        _sql: &str,
    ) -> Result<(Statement, Vec<DataType>)> {
        unimplemented!()
    }
}

/// Cuts a script at the semicolons that end its statements. Returns the whole
/// statements, and what follows the last of them unless that is only comments.
pub fn split_script(_script: &str) -> (Vec<&str>, Option<&str>) {
    unimplemented!()
}

pub const KEYWORDS: &[&str] = &[];
pub const MAX_STATEMENT_BYTES: usize = 16 << 20;

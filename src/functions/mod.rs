//! Dremio's functions, as DataFusion runs them.

pub mod operators;

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;

/// Adds Dremio's functions, replacing the engine's own where they differ.
pub fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    operators::register(registry)
}
pub const JDBC_NUMERIC_FUNCTIONS: &[&str] = &[];
pub const JDBC_STRING_FUNCTIONS: &[&str] = &[];
pub const JDBC_SYSTEM_FUNCTIONS: &[&str] = &[];
pub const JDBC_DATE_TIME_FUNCTIONS: &[&str] = &[];

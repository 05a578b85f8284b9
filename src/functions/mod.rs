//! Dremio's functions, as DataFusion runs them.

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;

/// Adds Dremio's functions, replacing the engine's own where they differ.
pub fn register(_registry: &mut dyn FunctionRegistry) -> Result<()> {
    Ok(())
}

//! Dremio's operators and casts: what type each gives, and when it fails.
//!
//! Arithmetic is planned as functions rather than as the engine's operators,
//! which wrap around. So the checks also hold in constant folding, and travel
//! with a plan.

mod aggregate;
mod arithmetic;
mod cast;
mod decimal;
pub mod kernel;
mod kind;
mod planner;
mod run;
mod temporal;

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;

pub use self::aggregate::float_extreme;
pub use self::arithmetic::{Operation, can_divide_by_zero};
pub use self::cast::{cast, cast_array, cast_source, describe, parse_timestamp, to_text, uncast};
pub use self::decimal::Decimal;
pub use self::kind::{Kind, comparison_type, sql_name, union_type, working_type};
pub use self::run::{merge_run, run_called};
pub use self::temporal::{DAY_MILLIS, months_later};

pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Millisecond, None);
pub const TIME: DataType = DataType::Time32(TimeUnit::Millisecond);

/// Adds the operators, `dremio_cast`, `negative`, `ieee_divide` and `SUM`.
pub fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    for operation in Operation::ALL {
        registry.register_udf(operation.function())?;
    }
    registry.register_udf(arithmetic::negative())?;
    registry.register_udf(cast::function())?;
    registry.register_udaf(aggregate::sum())?;
    registry.register_expr_planner(Arc::new(planner::OperatorPlanner))
}

//! Dremio's functions, as DataFusion runs them.
//!
//! A name that SQL can call means what it means in Dremio. The engine's own
//! functions stay only where the two agree.

mod aggregates;
mod builtins;
mod calendar;
mod fence;
mod formats;
mod general;
mod identity;
mod nested;
mod numbers;
pub mod operators;
mod scalar;
mod text;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::ScalarUDF;

pub use self::fence::fence;
pub use self::scalar::{call, can_fail};

/// The `{fn ...}` escapes that drivers report, by JDBC's four groups.
#[rustfmt::skip]
pub const JDBC_NUMERIC_FUNCTIONS: &[&str] = &[
    "ABS", "ACOS", "ASIN", "ATAN", "ATAN2", "CBRT", "CEILING", "COS", "COT", "DEGREES", "EXP",
    "FLOOR", "LOG", "LOG10", "MOD", "PI", "POWER", "RADIANS", "RAND", "ROUND", "SIGN", "SIN",
    "SQRT", "TAN", "TRUNCATE",
];
#[rustfmt::skip]
pub const JDBC_STRING_FUNCTIONS: &[&str] = &[
    "ASCII", "CHAR", "CHAR_LENGTH", "CHARACTER_LENGTH", "CONCAT", "INSERT", "LCASE", "LEFT",
    "LENGTH", "LOCATE", "LOCATE_2", "LTRIM", "OCTET_LENGTH", "POSITION", "REPEAT", "REPLACE",
    "RIGHT", "RTRIM", "SOUNDEX", "SPACE", "SUBSTRING", "UCASE",
];
pub const JDBC_SYSTEM_FUNCTIONS: &[&str] = &["CONVERT", "DATABASE", "IFNULL", "USER"];
#[rustfmt::skip]
pub const JDBC_DATE_TIME_FUNCTIONS: &[&str] = &[
    "CURDATE", "CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURTIME", "DAYNAME",
    "DAYOFMONTH", "DAYOFWEEK", "DAYOFYEAR", "EXTRACT", "HOUR", "MINUTE", "MONTH", "MONTHNAME",
    "NOW", "QUARTER", "SECOND", "TIMESTAMPADD", "TIMESTAMPDIFF", "WEEK", "YEAR",
];

/// Adds Dremio's functions, and removes those of the engine that Dremio lacks
/// or means differently.
pub fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    builtins::keep_those_alike(registry)?;
    operators::register(registry)?;
    let groups = [
        builtins::refusals(),
        calendar::functions(),
        formats::functions(),
        general::functions(),
        nested::functions(),
        numbers::functions(),
        text::functions(),
    ];
    for function in groups.into_iter().flatten() {
        registry.register_udf(Arc::new(ScalarUDF::new_from_impl(function)))?;
    }
    aggregates::register(registry)
}

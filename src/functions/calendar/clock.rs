//! The present, which is the moment at which a query is optimized.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Volatility, lit};
use datafusion::scalar::ScalarValue;

use crate::error::ErrorKind;
use crate::functions::operators::{TIME, TIMESTAMP, cast_array};
use crate::functions::scalar::Function;

pub(super) fn functions() -> Vec<Function> {
    let now = |name, aliases, result| at_query_start(Function::new(name).also(aliases), result, 1);
    vec![
        now(
            "now",
            &[
                "current_timestamp",
                "current_timestamp_utc",
                "localtimestamp",
                "statement_timestamp",
                "transaction_timestamp",
            ],
            TIMESTAMP,
        ),
        now(
            "current_date",
            &["curdate", "current_date_utc"],
            DataType::Date32,
        ),
        now(
            "current_time",
            &["curtime", "current_time_utc", "localtime"],
            TIME,
        ),
    ]
}

/// Adds a form without arguments that gives the query's start, counted in
/// steps of `step_millis` and cast to `result`.
pub(in crate::functions) fn at_query_start(
    function: Function,
    result: DataType,
    step_millis: i64,
) -> Function {
    function
        .volatility(Volatility::Stable)
        .form(&[], result.clone(), |_| {
            Err(ErrorKind::Unsupported.error("The current time cannot be used in this place"))
        })
        .rewrite(move |args, info| {
            let start = info
                .query_execution_start_time()
                .filter(|_| args.is_empty())?;
            let count: ArrayRef = Arc::new(Int64Array::from(vec![
                start.timestamp_millis() / step_millis,
            ]));
            Some(lit(ScalarValue::try_from_array(
                &cast_array(&count, &result).ok()?,
                0,
            )
            .ok()?))
        })
}

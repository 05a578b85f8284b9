//! The check that a scalar subquery gave no more than one row.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::max;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::ErrorKind;

/// `value`, unless `rows` is above 1. It is always nullable, whereas the engine
/// takes a subquery of a NOT NULL column to be NOT NULL, rows or no rows.
pub(super) fn single_row(value: Expr, rows: Expr) -> Expr {
    single_row_check().call(vec![value, rows])
}

pub(in crate::engine) fn single_row_check() -> Arc<ScalarUDF> {
    let signature = Signature::any(2, Volatility::Immutable);
    Arc::new(ScalarUDF::new_from_impl(SingleRow { signature }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct SingleRow {
    signature: Signature,
}

impl ScalarUDFImpl for SingleRow {
    fn name(&self) -> &str {
        "single_row"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if max(call.args[1].to_array(1)?.as_primitive::<Int64Type>()) > Some(1) {
            return Err(ErrorKind::Function
                .error("Scalar subquery returned more than one row")
                .into());
        }
        Ok(call.args.swap_remove(0))
    }
}

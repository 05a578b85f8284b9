//! Keeps a filter from being pushed down through too many layers of expressions.
//!
//! The optimizer replaces each column in a filter with its definition. Over a
//! chain of views that each use a column twice, the filter doubles at every step.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::plans;

/// The most parts that a column may gain when the columns it reads are written out.
const MOST_INHERITED: usize = 100;

/// By label, the size of each computed column once it is written out.
#[derive(Default)]
pub(super) struct Fences(HashMap<String, usize>);

impl Fences {
    /// Notes a select list, and fences the values that have grown too large.
    pub fn guard(&mut self, values: Vec<Expr>, labels: &[String]) -> Vec<Expr> {
        let sizes: Vec<_> = values.iter().map(|value| self.size(value)).collect();
        let columns =
            itertools::izip!(values, sizes, labels).map(|(value, (own, inherited), label)| {
                let is_fenced = own > 1 && inherited > MOST_INHERITED;
                self.0
                    .insert(label.clone(), if is_fenced { 1 } else { own + inherited });
                match is_fenced {
                    true => {
                        ScalarUDF::new_from_impl(Fence(Signature::any(1, Volatility::Volatile)))
                            .call(vec![value])
                    }
                    false => value,
                }
            });
        columns.collect()
    }

    /// The parts of `value` itself, and those that its columns add.
    fn size(&self, value: &Expr) -> (usize, usize) {
        if let Expr::Column(column) = value {
            return (1, self.0.get(&column.name).map_or(0, |size| size - 1));
        }
        let mut total = (1, 0);
        plans::each_child(value, |child| {
            let (own, inherited) = self.size(child);
            total = (total.0 + own, total.1 + inherited);
        });
        total
    }
}

/// Gives its argument. It claims to be volatile, so no filter is pushed through it.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Fence(Signature);

impl ScalarUDFImpl for Fence {
    fn name(&self) -> &str {
        "fence"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&call.arg_fields[0]))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(call.args.swap_remove(0))
    }
}

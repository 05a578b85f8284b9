//! A long run of `+`, `-` and `*` on numbers, as one call.
//!
//! The engine names every part of an expression each time it asks for a type,
//! so nested calls take cubic time to plan. A sum of 200 columns would take seconds.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use itertools::Itertools;

use super::Operation;

const OPERATIONS: [(Operation, &str); 3] = [
    (Operation::Add, "add"),
    (Operation::Subtract, "sub"),
    (Operation::Multiply, "mul"),
];

/// Shorter runs stay as they are, so that the optimizer can share their parts.
const SHORTEST: usize = 12;

/// Merges `value`, a number, with the operations on its left if they are many.
pub fn merge_run(value: Expr) -> Expr {
    let (mut steps, mut operands) = (Vec::new(), Vec::new());
    let mut first = &value;
    while let Expr::ScalarFunction(call) = first {
        if let Some(run) = call.func.inner().downcast_ref::<Run>() {
            steps.extend(run.steps.iter().rev());
        } else if let Some(step) = OPERATIONS
            .iter()
            .find(|(own, _)| own.function() == call.func)
        {
            steps.push(*step);
        } else {
            break;
        }
        operands.extend(call.args[1..].iter().rev());
        first = &call.args[0];
    }
    if steps.len() < SHORTEST {
        return value;
    }
    steps.reverse();
    let operands = [first]
        .into_iter()
        .chain(operands.into_iter().rev())
        .cloned()
        .collect();
    run_of(steps).call(operands)
}

/// The run that has this name, which lists its steps.
pub fn run_called(name: &str) -> Option<Arc<ScalarUDF>> {
    let step = |name| OPERATIONS.into_iter().find(|(_, own)| *own == name);
    let steps = name.split('_').map(step).collect::<Option<_>>()?;
    Some(Arc::new(run_of(steps)))
}

fn run_of(steps: Vec<(Operation, &'static str)>) -> ScalarUDF {
    ScalarUDF::new_from_impl(Run {
        name: steps.iter().map(|(_, name)| name).join("_"),
        steps,
        signature: Signature::variadic_any(Volatility::Immutable),
    })
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Run {
    name: String,
    steps: Vec<(Operation, &'static str)>,
    signature: Signature,
}

impl ScalarUDFImpl for Run {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, operands: &[DataType]) -> Result<DataType> {
        let mut steps = self.steps.iter().zip(&operands[1..]);
        steps.try_fold(operands[0].clone(), |so_far, ((operation, _), next)| {
            Ok(operation.types(&so_far, next)?.0.result)
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut steps = self.steps.iter().zip(&call.args[1..]);
        steps.try_fold(call.args[0].clone(), |so_far, ((operation, _), next)| {
            let types = [so_far.data_type(), next.data_type()];
            let field = |data_type| Arc::new(Field::new("", data_type, true));
            operation.function().invoke_with_args(ScalarFunctionArgs {
                args: vec![so_far, next.clone()],
                return_field: field(operation.types(&types[0], &types[1])?.0.result),
                arg_fields: types.map(field).into(),
                number_rows: call.number_rows,
                config_options: Arc::clone(&call.config_options),
            })
        })
    }
}

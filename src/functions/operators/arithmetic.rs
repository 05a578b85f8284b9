//! `+`, `-`, `*`, `/`, `%` and negation, as functions that fail on overflow
//! and on division by zero.

use std::ops::{Add, Div, Mul, Rem, Sub};
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow::compute::kernels::numeric::neg;
use arrow::datatypes::{DataType, Field, FieldRef, Float32Type, Float64Type, Int32Type, Int64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::scalar::ScalarValue;

use super::cast::{cast_array, describe};
use super::decimal::{self, Decimal};
use super::kernel::{self, FailedAt};
use super::kind::{Kind, sql_name, working_type};
use super::temporal;
use crate::error::{Error, ErrorKind};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// Division in which a float over zero is infinite.
    IeeeDivide,
    Modulo,
}

/// What an operation converts its operands to, and what it gives.
pub(super) struct Types {
    pub(super) left: DataType,
    pub(super) right: DataType,
    pub(super) result: DataType,
}

impl Operation {
    pub(super) const ALL: [Self; 6] = [
        Self::Add,
        Self::Subtract,
        Self::Multiply,
        Self::Divide,
        Self::IeeeDivide,
        Self::Modulo,
    ];

    pub fn function(self) -> Arc<ScalarUDF> {
        static FUNCTIONS: LazyLock<[Arc<ScalarUDF>; 6]> = LazyLock::new(|| {
            Operation::ALL.map(|operation| {
                Arc::new(ScalarUDF::new_from_impl(Arithmetic {
                    operation,
                    signature: Signature::any(2, Volatility::Immutable),
                }))
            })
        });
        Arc::clone(&FUNCTIONS[self as usize])
    }

    fn symbol(self) -> char {
        match self {
            Self::Add => '+',
            Self::Subtract => '-',
            Self::Multiply => '*',
            Self::Divide | Self::IeeeDivide => '/',
            Self::Modulo => '%',
        }
    }

    fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::IeeeDivide | Self::Modulo)
    }

    /// The operands' types, and whether the operands change places to have them.
    pub(super) fn types(self, left: &DataType, right: &DataType) -> Result<(Types, bool), Error> {
        let in_order = self.number_types(left, right);
        let in_order = in_order.or_else(|| temporal::types(self, left, right));
        let swapped = || match self {
            Self::Add | Self::Multiply => Some((temporal::types(self, right, left)?, true)),
            _ => None,
        };
        let types = in_order.map(|types| (types, false)).or_else(swapped);
        types.ok_or_else(|| {
            let (symbol, left, right) = (self.symbol(), sql_name(left), sql_name(right));
            ErrorKind::Validation.error(format!("Cannot apply '{symbol}' to {left} and {right}"))
        })
    }

    fn number_types(self, left: &DataType, right: &DataType) -> Option<Types> {
        use Kind::{Float, Integer, Null, Text};
        let (left, right) = (working_type(left), working_type(right));
        let either_is = |data_type| left == data_type || right == data_type;
        let result = match (Kind::of(&left), Kind::of(&right)) {
            (Integer | Null, Integer | Null) if !either_is(DataType::Int64) => DataType::Int32,
            (Integer | Null, Integer | Null) | (Integer, Text) | (Text, Integer) => DataType::Int64,
            (Integer | Null | Kind::Decimal, Integer | Null | Kind::Decimal) => {
                let (left, right) = (Decimal::of(&left), Decimal::of(&right));
                return Some(Types {
                    left: left.data_type(),
                    right: right.data_type(),
                    result: Decimal::result(self, left, right).data_type(),
                });
            }
            (Float | Integer | Null, Float | Integer | Null) if !either_is(DataType::Float64) => {
                DataType::Float32
            }
            (
                Float | Integer | Null | Text | Kind::Decimal,
                Float | Integer | Null | Text | Kind::Decimal,
            ) => DataType::Float64,
            _ => return None,
        };
        Some(Types {
            left: result.clone(),
            right: result.clone(),
            result,
        })
    }

    fn apply(
        self,
        left: &dyn Array,
        right: &dyn Array,
        result: &DataType,
    ) -> Result<ArrayRef, FailedAt> {
        match result {
            DataType::Int32 => self.on_integers::<Int32Type>(left, right),
            DataType::Int64 => self.on_integers::<Int64Type>(left, right),
            DataType::Float32 => self.on_floats::<Float32Type, _>(left, right),
            DataType::Float64 => self.on_floats::<Float64Type, _>(left, right),
            DataType::Decimal128(..) => {
                let values = decimal::apply(self, left, right, Decimal::of(result))?;
                Ok(Arc::new(values))
            }
            _ => temporal::apply(self, left, right),
        }
    }

    fn on_integers<T>(self, left: &dyn Array, right: &dyn Array) -> Result<ArrayRef, FailedAt>
    where
        T: ArrowPrimitiveType<Native: Into<i64> + TryFrom<i64>>,
    {
        fn each<T>(
            left: &dyn Array,
            right: &dyn Array,
            operation: impl Fn(i64, i64) -> Option<i64>,
        ) -> Result<ArrayRef, FailedAt>
        where
            T: ArrowPrimitiveType<Native: Into<i64> + TryFrom<i64>>,
        {
            pairwise::<T>(left, right, |left, right| {
                operation(left.into(), right.into())?.try_into().ok()
            })
        }
        match self {
            Self::Add => each::<T>(left, right, i64::checked_add),
            Self::Subtract => each::<T>(left, right, i64::checked_sub),
            Self::Multiply => each::<T>(left, right, i64::checked_mul),
            Self::Divide | Self::IeeeDivide => each::<T>(left, right, i64::checked_div),
            Self::Modulo => each::<T>(left, right, |l, r| (r != 0).then(|| l.wrapping_rem(r))),
        }
    }

    fn on_floats<T, F>(self, left: &dyn Array, right: &dyn Array) -> Result<ArrayRef, FailedAt>
    where
        T: ArrowPrimitiveType<Native = F>,
        F: ArrowNativeTypeOp + Add<Output = F> + Sub<Output = F>,
        F: Mul<Output = F> + Div<Output = F> + Rem<Output = F>,
    {
        match self {
            Self::Add => pairwise::<T>(left, right, |l, r| Some(l + r)),
            Self::Subtract => pairwise::<T>(left, right, |l, r| Some(l - r)),
            Self::Multiply => pairwise::<T>(left, right, |l, r| Some(l * r)),
            Self::Divide => pairwise::<T>(left, right, |l, r| (!r.is_zero()).then(|| l / r)),
            Self::IeeeDivide => pairwise::<T>(left, right, |l, r| Some(l / r)),
            Self::Modulo => pairwise::<T>(left, right, |l, r| (!r.is_zero()).then(|| l % r)),
        }
    }

    fn failure(self, left: &ArrayRef, right: &ArrayRef, row: usize, result: &DataType) -> Error {
        // A constant has only its first row.
        let [left, right] = [left, right].map(|side| side.slice(row.min(side.len() - 1), 1));
        let (left, right) = (describe(&left, 0), describe(&right, 0));
        if self.divides() && right.parse() == Ok(0.0) {
            return ErrorKind::Function.error("Division by zero");
        }
        overflow(format!("{left} {} {right}", self.symbol()), result)
    }
}

fn pairwise<T: ArrowPrimitiveType>(
    left: &dyn Array,
    right: &dyn Array,
    operation: impl Fn(T::Native, T::Native) -> Option<T::Native>,
) -> Result<ArrayRef, FailedAt> {
    Ok(Arc::new(kernel::binary::<T, T, T>(left, right, operation)?))
}

pub(super) fn overflow(what: impl std::fmt::Display, result: &DataType) -> Error {
    let result = sql_name(result);
    ErrorKind::Function.error(format!("Overflow: {what} is out of range for {result}"))
}

/// Whether `expr` itself divides by something that is not a constant.
pub fn can_divide_by_zero(expr: &Expr) -> bool {
    let Expr::ScalarFunction(call) = expr else {
        return false;
    };
    let arithmetic = call.func.inner().downcast_ref::<Arithmetic>();
    arithmetic.is_some_and(|arithmetic| arithmetic.operation.divides())
        && call.args.last().is_some_and(Expr::any_column_refs)
}

/// The field of a function that is null only where an argument is.
fn strict_field(function: &dyn ScalarUDFImpl, arguments: &[FieldRef]) -> Result<FieldRef> {
    let types: Vec<_> = arguments
        .iter()
        .map(|field| field.data_type().clone())
        .collect();
    let nullable = arguments.iter().any(|field| field.is_nullable());
    Ok(Field::new(function.name(), function.return_type(&types)?, nullable).into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Arithmetic {
    operation: Operation,
    signature: Signature,
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        match self.operation {
            Operation::Add => "checked_add",
            Operation::Subtract => "checked_subtract",
            Operation::Multiply => "checked_multiply",
            Operation::Divide => "checked_divide",
            Operation::IeeeDivide => "ieee_divide",
            Operation::Modulo => "checked_modulo",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(self.operation.types(&arguments[0], &arguments[1])?.0.result)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        strict_field(self, call.arg_fields)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut left = kernel::operand(&call.args[0])?;
        let mut right = kernel::operand(&call.args[1])?;
        let operation = self.operation;
        let (types, swapped) = operation.types(left.data_type(), right.data_type())?;
        if swapped {
            std::mem::swap(&mut left, &mut right);
        }
        let left = cast_array(&left, &types.left)?;
        let right = cast_array(&right, &types.right)?;
        let result = operation
            .apply(&left, &right, &types.result)
            .map_err(|FailedAt(row)| operation.failure(&left, &right, row, &types.result))?;
        kernel::outcome(result, &call.args)
    }
}

pub(super) fn negative() -> Arc<ScalarUDF> {
    Arc::new(ScalarUDF::new_from_impl(Negative {
        signature: Signature::any(1, Volatility::Immutable),
    }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Negative {
    signature: Signature,
}

impl ScalarUDFImpl for Negative {
    fn name(&self) -> &str {
        "negative"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match Kind::of(&arguments[0]) {
            Kind::Null => Ok(DataType::Int32),
            Kind::Text => Ok(DataType::Float64),
            kind if kind.is_number() || kind.is_interval() => Ok(working_type(&arguments[0])),
            _ => {
                let message = format!("Cannot apply '-' to {}", sql_name(&arguments[0]));
                Err(ErrorKind::Validation.error(message).into())
            }
        }
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        strict_field(self, call.arg_fields)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let result = call.return_type();
        let operand = cast_array(&kernel::operand(&call.args[0])?, result)?;
        // Only the lowest value of a type has no opposite.
        let negated = neg(&operand).map_err(|_| {
            let lowest = ScalarValue::min(result).map(|lowest| lowest.to_string());
            overflow(format!("-({})", lowest.unwrap_or_default()), result)
        })?;
        kernel::outcome(negated, &call.args)
    }
}

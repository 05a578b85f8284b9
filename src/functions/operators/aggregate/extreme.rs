//! MIN and MAX of floats, with NaN above infinity. They expect every NaN to
//! have the same bits.

use std::sync::Arc;

use arrow::array::ArrowNativeTypeOp;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature,
};

use super::fold::Fold;

/// Stands in for the engine's `min` or `max` where groups hold floats.
pub fn float_extreme(builtin: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(FloatExtreme { builtin }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FloatExtreme {
    builtin: Arc<AggregateUDF>,
}

impl FloatExtreme {
    fn fold<T: ArrowPrimitiveType + Send>(&self) -> Box<dyn GroupsAccumulator> {
        if self.name() == "max" {
            let larger = |a: T::Native, b| Some(if a.is_lt(b) { b } else { a });
            Box::new(Fold::<T, _>::new(
                &T::DATA_TYPE,
                T::Native::MIN_TOTAL_ORDER,
                larger,
            ))
        } else {
            let smaller = |a: T::Native, b| Some(if a.is_gt(b) { b } else { a });
            Box::new(Fold::<T, _>::new(
                &T::DATA_TYPE,
                T::Native::MAX_TOTAL_ORDER,
                smaller,
            ))
        }
    }
}

impl AggregateUDFImpl for FloatExtreme {
    fn name(&self) -> &str {
        self.builtin.name()
    }

    fn signature(&self) -> &Signature {
        self.builtin.signature()
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        self.builtin.coerce_types(arguments)
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.builtin.return_type(arguments)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.builtin.accumulator(call)
    }

    fn groups_accumulator_supported(&self, _call: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match call.return_type() {
            DataType::Float16 => self.fold::<Float16Type>(),
            DataType::Float32 => self.fold::<Float32Type>(),
            _ => self.fold::<Float64Type>(),
        })
    }
}

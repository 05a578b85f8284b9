//! SUM with Dremio's result types. A total that does not fit is an error.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Float64Type, Int64Type, IntervalDayTimeType,
    IntervalYearMonthType,
};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, ReversedUDAF, Signature,
    Volatility,
};
use datafusion::scalar::ScalarValue;

use super::addend::Addend;
use super::fold::Fold;
use crate::error::ErrorKind;
use crate::functions::operators::arithmetic::overflow;
use crate::functions::operators::decimal::MAX_PRECISION;
use crate::functions::operators::kind::{DAY_TIME, Kind, YEAR_MONTH, sql_name, working_type};

pub(in crate::functions::operators) fn sum() -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::new_from_impl(Sum {
        signature: Signature::user_defined(Volatility::Immutable),
    }))
}

/// Calls a generic function with the Arrow type that a sum's result has.
macro_rules! for_addend {
    ($function:ident, $call:expr) => {
        match *$call.return_type() {
            DataType::Int64 => $function::<Int64Type>(&$call),
            DataType::Decimal128(..) => $function::<Decimal128Type>(&$call),
            DAY_TIME => $function::<IntervalDayTimeType>(&$call),
            YEAR_MONTH => $function::<IntervalYearMonthType>(&$call),
            _ => $function::<Float64Type>(&$call),
        }
    };
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Sum {
    signature: Signature,
}

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        "sum"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let [argument] = arguments else {
            return Err(ErrorKind::Validation.error("SUM takes one argument").into());
        };
        Ok(vec![match Kind::of(argument) {
            Kind::Integer | Kind::Null => DataType::Int64,
            Kind::Float | Kind::Text => DataType::Float64,
            Kind::Decimal | Kind::DayTime | Kind::YearMonth => working_type(argument),
            // Refused in `return_type`, whose errors the engine passes on as they are.
            _ => argument.clone(),
        }])
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        match self.coerce_types(arguments)?.swap_remove(0) {
            DataType::Decimal128(_, scale) => Ok(DataType::Decimal128(MAX_PRECISION as u8, scale)),
            own @ (DataType::Int64 | DataType::Float64 | DAY_TIME | YEAR_MONTH) => Ok(own),
            other => {
                let message = format!("Cannot apply SUM to {}", sql_name(&other));
                Err(ErrorKind::Validation.error(message).into())
            }
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let total = call.return_type().clone();
        let state = if call.is_distinct {
            DataType::new_list(total, true)
        } else {
            total
        };
        Ok(vec![
            Field::new(format_state_name(call.name, "sum"), state, true).into(),
        ])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        fn new<T: Addend>(call: &AccumulatorArgs) -> Box<dyn Accumulator> {
            let result = call.return_type().clone();
            match call.is_distinct {
                true => Box::new(Distinct::<T> {
                    result,
                    values: HashMap::new(),
                }),
                false => Box::new(Running::<T> {
                    result,
                    total: None,
                }),
            }
        }
        Ok(for_addend!(new, call))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        fn new<T: Addend>(call: &AccumulatorArgs) -> Box<dyn Accumulator> {
            Box::new(Sliding::<T> {
                result: call.return_type().clone(),
                leaving: Vec::new(),
                arrived: Vec::new(),
                arrived_total: T::Total::default(),
            })
        }
        if call.is_distinct {
            return self.accumulator(call);
        }
        Ok(for_addend!(new, call))
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        fn new<T: Addend>(call: &AccumulatorArgs) -> Box<dyn GroupsAccumulator> {
            Box::new(Fold::<T, _>::new(
                call.return_type(),
                T::default_value(),
                T::add,
            ))
        }
        Ok(for_addend!(new, call))
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

fn total_of<T: Addend>(values: impl Iterator<Item = T::Native>) -> Option<T::Total> {
    values.map(T::widen).reduce(|total, value| total + value)
}

fn finish<T: Addend>(total: Option<T::Total>, result: &DataType) -> Result<ScalarValue> {
    let narrow = |total| T::narrow(total).ok_or_else(|| overflow("SUM", result));
    ScalarValue::new_primitive::<T>(total.map(narrow).transpose()?, result)
}

#[derive(Debug)]
struct Running<T: Addend> {
    result: DataType,
    total: Option<T::Total>,
}

impl<T: Addend> Accumulator for Running<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<T>();
        let batch = match values.nulls() {
            None => total_of::<T>(values.values().iter().copied()),
            Some(nulls) => total_of::<T>(nulls.valid_indices().map(|row| values.value(row))),
        };
        if let Some(batch) = batch {
            self.total = Some(self.total.unwrap_or_default() + batch);
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        finish::<T>(self.total, &self.result)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

/// A window's rows as a queue made of two stacks. Nothing is ever subtracted,
/// so a NaN or a huge float leaves no trace once it has left the frame.
#[derive(Debug)]
struct Sliding<T: Addend> {
    result: DataType,
    /// For each older value, oldest last, its total with those that follow it.
    leaving: Vec<T::Total>,
    arrived: Vec<T::Native>,
    arrived_total: T::Total,
}

impl<T: Addend> Accumulator for Sliding<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<T>().iter().flatten() {
            self.arrived.push(value);
            self.arrived_total = self.arrived_total + T::widen(value);
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.leaving.is_empty() {
                let mut total = T::Total::default();
                self.arrived_total = total;
                for value in self.arrived.drain(..).rev() {
                    total = total + T::widen(value);
                    self.leaving.push(total);
                }
            }
            self.leaving.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let total = match self.leaving.last() {
            Some(&older) => Some(older + self.arrived_total),
            None => (!self.arrived.is_empty()).then_some(self.arrived_total),
        };
        finish::<T>(total, &self.result)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + size_of_val(self.leaving.as_slice())
            + size_of_val(self.arrived.as_slice())
    }
}

#[derive(Debug)]
struct Distinct<T: Addend> {
    result: DataType,
    /// Each value, and how many rows have it.
    values: HashMap<i128, (T::Native, usize)>,
}

impl<T: Addend> Distinct<T> {
    fn values(&self) -> impl Iterator<Item = T::Native> {
        self.values.values().map(|&(value, _)| value)
    }
}

impl<T: Addend> Accumulator for Distinct<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<T>().iter().flatten() {
            self.values.entry(T::key(value)).or_insert((value, 0)).1 += 1;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<T>().iter().flatten() {
            if let Entry::Occupied(mut entry) = self.values.entry(T::key(value)) {
                entry.get_mut().1 -= 1;
                if entry.get().1 == 0 {
                    entry.remove();
                }
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let mut lists = states[0].as_list::<i32>().iter().flatten();
        lists.try_for_each(|values| self.update_batch(&[values]))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        finish::<T>(total_of::<T>(self.values()), &self.result)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = PrimitiveArray::<T>::from_iter_values(self.values());
        let values = Arc::new(values.with_data_type(self.result.clone()));
        Ok(vec![
            SingleRowListArrayBuilder::new(values).build_list_scalar(),
        ])
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.values.capacity() * size_of::<(i128, (T::Native, usize))>()
    }
}

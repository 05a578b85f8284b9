//! Folds the values of each group into one value of the same type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::compute::prep_null_mask_filter;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;

use crate::functions::operators::arithmetic::overflow;

pub(super) struct Fold<T: ArrowPrimitiveType, F> {
    totals: Vec<T::Native>,
    seen: NullState,
    result: DataType,
    start: T::Native,
    /// Gives `None` on overflow.
    step: F,
}

impl<T: ArrowPrimitiveType, F: Fn(T::Native, T::Native) -> Option<T::Native>> Fold<T, F> {
    pub(super) fn new(result: &DataType, start: T::Native, step: F) -> Self {
        Self {
            totals: Vec::new(),
            seen: NullState::new(),
            result: result.clone(),
            start,
            step,
        }
    }

    fn column(&self, values: PrimitiveArray<T>) -> ArrayRef {
        Arc::new(values.with_data_type(self.result.clone()))
    }
}

impl<T, F> GroupsAccumulator for Fold<T, F>
where
    T: ArrowPrimitiveType + Send,
    F: Fn(T::Native, T::Native) -> Option<T::Native> + Send + Sync + 'static,
{
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.totals.resize(group_count, self.start);
        let (totals, step) = (self.totals.as_mut_slice(), &self.step);
        let mut overflowed = false;
        let values = values[0].as_primitive::<T>();
        self.seen.accumulate(
            groups,
            values,
            filter,
            group_count,
            |group, value| match step(totals[group], value) {
                Some(total) => totals[group] = total,
                None => overflowed = true,
            },
        );
        if overflowed {
            return Err(overflow("SUM", &self.result).into());
        }
        Ok(())
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let totals = emit.take_needed(&mut self.totals);
        let nulls = self.seen.build(emit);
        let totals = self.column(PrimitiveArray::new(totals.into(), nulls));
        if let (Some(decimals), DataType::Decimal128(precision, _)) = (
            totals.as_primitive_opt::<arrow::datatypes::Decimal128Type>(),
            &self.result,
        ) {
            let fits = decimals.validate_decimal_precision(*precision);
            fits.map_err(|_| overflow("SUM", &self.result))?;
        }
        Ok(totals)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let values = values[0].as_primitive::<T>();
        let kept = filter.map(|filter| match filter.null_count() {
            0 => NullBuffer::new(filter.values().clone()),
            _ => NullBuffer::new(prep_null_mask_filter(filter).into_parts().0),
        });
        let nulls = NullBuffer::union(values.nulls(), kept.as_ref());
        Ok(vec![self.column(PrimitiveArray::new(
            values.values().clone(),
            nulls,
        ))])
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}

//! Narrower forms of the two types that take 16 bytes a row.
//!
//! Widening a batch in the processor's cache is no slower than fetching it wide
//! from memory, and several times as many rows fit.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, Decimal128Array, StringViewArray, UInt8Array, UInt32Array,
};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::{DataType, Decimal128Type};

use crate::error::Result;

/// Four times the number of codes, so that a probe soon meets a free slot.
const SLOTS: usize = 1024;

/// One batch of one column.
pub(super) enum Packed {
    Plain(ArrayRef),
    Decimal(Narrow, Option<NullBuffer>, DataType),
    /// Text with few distinct values, as their positions in a list.
    Coded(UInt8Array, ArrayRef),
}

pub(super) enum Narrow {
    Short(Vec<i16>),
    Medium(Vec<i32>),
    Long(Vec<i64>),
}

impl Packed {
    pub fn new(array: &ArrayRef) -> Self {
        let decimal = || {
            let values = Narrow::new(array.as_primitive_opt::<Decimal128Type>()?.values())?;
            Some(Self::Decimal(
                values,
                array.nulls().cloned(),
                array.data_type().clone(),
            ))
        };
        let coded = || coded(array.as_string_view_opt()?);
        decimal()
            .or_else(coded)
            .unwrap_or_else(|| Self::Plain(Arc::clone(array)))
    }

    pub fn unpack(&self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Plain(array) => Arc::clone(array),
            Self::Decimal(values, nulls, data_type) => {
                let array = Decimal128Array::try_new(values.widen().into(), nulls.clone())?;
                Arc::new(array.with_data_type(data_type.clone()))
            }
            Self::Coded(codes, values) => take(values, codes, None)?,
        })
    }
}

impl Narrow {
    fn new(values: &[i128]) -> Option<Self> {
        // A negative number has as many leading ones as its complement has zeros.
        let magnitudes = values
            .iter()
            .fold(0, |all, value| all | (value ^ (value >> 127)));
        let values = values.iter();
        Some(match i128::BITS + 1 - magnitudes.leading_zeros() {
            ..=16 => Self::Short(values.map(|value| *value as i16).collect()),
            17..=32 => Self::Medium(values.map(|value| *value as i32).collect()),
            33..=64 => Self::Long(values.map(|value| *value as i64).collect()),
            _ => return None,
        })
    }

    fn widen(&self) -> Vec<i128> {
        fn widen<T: Copy + Into<i128>>(values: &[T]) -> Vec<i128> {
            values.iter().map(|value| (*value).into()).collect()
        }
        match self {
            Self::Short(values) => widen(values),
            Self::Medium(values) => widen(values),
            Self::Long(values) => widen(values),
        }
    }

    fn memory_size(&self) -> usize {
        match self {
            Self::Short(values) => size_of_val(&values[..]),
            Self::Medium(values) => size_of_val(&values[..]),
            Self::Long(values) => size_of_val(&values[..]),
        }
    }
}

/// Equal views are equal text. Short values always have them, and so do long
/// ones that came from a Parquet dictionary.
fn coded(text: &StringViewArray) -> Option<Packed> {
    let mut slots = [None; SLOTS];
    let (mut views, mut first_rows) = (Vec::new(), Vec::new());
    let mut codes = vec![0; text.len()];
    for (row, (view, code)) in text.views().iter().zip(&mut codes).enumerate() {
        if text.is_null(row) {
            continue;
        }
        let folded = (*view as u64) ^ ((*view >> 64) as u64).rotate_left(29);
        let mut slot =
            (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize;
        *code = loop {
            match slots[slot] {
                Some(code) if views[usize::from(code)] == *view => break code,
                Some(_) => slot = (slot + 1) % SLOTS,
                None => {
                    slots[slot] = Some(u8::try_from(views.len()).ok()?);
                    views.push(*view);
                    first_rows.push(u32::try_from(row).ok()?);
                }
            }
        };
    }
    if views.is_empty() {
        return None;
    }
    let values = take(text, &UInt32Array::from(first_rows), None).ok()?;
    let codes = UInt8Array::new(codes.into(), text.nulls().cloned());
    Some(Packed::Coded(codes, Arc::new(values.as_string_view().gc())))
}

/// Batches share the pages that their text points into, which count once.
pub(super) fn memory_size(batches: &[Packed]) -> usize {
    fn note(data: &ArrayData, allocations: &mut HashMap<usize, usize>) {
        for buffer in data
            .buffers()
            .iter()
            .chain(data.nulls().map(NullBuffer::buffer))
        {
            allocations.insert(
                buffer.data_ptr().addr().get(),
                buffer.capacity().max(buffer.len()),
            );
        }
        data.child_data()
            .iter()
            .for_each(|child| note(child, allocations));
    }
    let mut allocations = HashMap::new();
    let mut narrow = 0;
    for batch in batches {
        match batch {
            Packed::Plain(array) => note(&array.to_data(), &mut allocations),
            Packed::Decimal(values, nulls, _) => {
                narrow +=
                    values.memory_size() + nulls.as_ref().map_or(0, |it| it.buffer().capacity());
            }
            Packed::Coded(codes, values) => {
                narrow += codes.get_buffer_memory_size() + values.get_buffer_memory_size();
            }
        }
    }
    size_of_val(batches) + narrow + allocations.values().sum::<usize>()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// Values on both sides of each width's ends.
    fn edge() -> impl Strategy<Value = i128> {
        let bits = prop::sample::select(vec![0, 15, 31, 63, 100]);
        (bits, -2..2_i128, any::<bool>()).prop_map(|(bits, step, is_negative)| {
            step + if is_negative { -(1 << bits) } else { 1 << bits }
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn decimals_come_back(values in prop::collection::vec(prop::option::of(edge()), 0..4)) {
            let array = Decimal128Array::from(values).with_precision_and_scale(38, 2).unwrap();
            let array: ArrayRef = Arc::new(array);
            prop_assert_eq!(&Packed::new(&array).unpack().unwrap(), &array);
        }

        #[test]
        fn text_comes_back(
            values in prop::collection::vec(prop::option::of(0..400_usize), 0..600),
            width in 0..16_usize,
        ) {
            let values = values.iter().map(|value| value.map(|it| format!("{it:width$}")));
            let array: ArrayRef = Arc::new(values.collect::<StringViewArray>());
            prop_assert_eq!(&Packed::new(&array).unpack().unwrap(), &array);
        }
    }

    #[test]
    fn prices_and_flags_take_a_fraction_of_the_room() {
        let prices = Decimal128Array::from_iter_values(0..8192);
        let flags = StringViewArray::from_iter_values(["open", "closed"].repeat(4096));
        for array in [Arc::new(prices) as ArrayRef, Arc::new(flags)] {
            assert!(memory_size(&[Packed::new(&array)]) < array.get_buffer_memory_size() / 7);
        }
    }
}

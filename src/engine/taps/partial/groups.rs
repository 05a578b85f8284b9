//! Finds the group of each row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{take, take_arrays};
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use crate::engine::taps::keys::{is_integer_key, with_keys};

const CACHE_BITS: u32 = 12;
/// With more groups, too many would share a slot of the cache.
const MAX_CACHED_GROUPS: usize = 1 << (CACHE_BITS - 2);
/// The longest text that fits in a word beside its length.
const MAX_TEXT_BYTES: u32 = 7;
/// No text and no 32-bit integer has this word.
const NULL: u64 = (1 << 63) | 0xff;
const ABSENT: usize = usize::MAX;

pub(super) fn suits(keys: &[FieldRef]) -> bool {
    let fits_a_word =
        |key: &FieldRef| is_integer_key(key.data_type()) || *key.data_type() == DataType::Utf8View;
    matches!(keys.len(), 1 | 2) && keys.iter().all(fits_a_word)
}

/// For one integer key in ascending order: numbers its runs, and gives their keys.
pub(super) fn runs(keys: &[ArrayRef], ids: &mut Vec<usize>) -> Result<Option<ArrayRef>> {
    fn number<T: Ord>(keys: &[T], ids: &mut Vec<usize>) -> Option<Vec<u32>> {
        let mut previous = keys.first().filter(|_| keys.is_sorted())?;
        let mut run = 0;
        ids.clear();
        ids.extend(keys.iter().map(|key| {
            run += usize::from(key != std::mem::replace(&mut previous, key));
            run
        }));
        let mut rows = vec![0; run + 1];
        for (row, &run) in (0..).zip(ids.iter()) {
            rows[run] = row;
        }
        Some(rows)
    }
    let [key] = keys else { return Ok(None) };
    if !is_integer_key(key.data_type()) || key.null_count() > 0 {
        return Ok(None);
    }
    let rows = with_keys!(key, |keys| number(keys, ids));
    Ok(rows
        .map(|rows| take(key, &UInt32Array::from(rows), None))
        .transpose()?)
}

/// The engine's table of groups, behind a cache of those with short keys.
pub(super) struct Groups {
    schema: SchemaRef,
    table: Box<dyn GroupValues>,
    cache: Vec<([u64; 2], usize)>,
}

impl Groups {
    pub(super) fn new(schema: SchemaRef) -> Result<Self> {
        Ok(Self {
            table: new_group_values(Arc::clone(&schema), &GroupOrdering::None)?,
            cache: vec![([0; 2], ABSENT); 1 << CACHE_BITS],
            schema,
        })
    }

    pub(super) fn size(&self) -> usize {
        self.table.size() + size_of_val(self.cache.as_slice())
    }

    /// Gives the keys of all groups, and forgets them.
    pub(super) fn take(&mut self) -> Result<Vec<ArrayRef>> {
        let empty = Self::new(Arc::clone(&self.schema))?;
        std::mem::replace(self, empty).table.emit(EmitTo::All)
    }

    /// Sets `ids` to each row's group, and gives the number of groups.
    pub(super) fn assign(&mut self, keys: &[ArrayRef], ids: &mut Vec<usize>) -> Result<usize> {
        let is_worth_it = self.table.len() <= MAX_CACHED_GROUPS;
        let words = keys
            .iter()
            .map(|key| is_worth_it.then(|| words(key)).flatten());
        let Some(words) = words.collect::<Option<Vec<_>>>() else {
            self.table.intern(keys, ids)?;
            return Ok(self.table.len());
        };
        let (first, second) = (&words[0], &words[words.len() - 1]);
        let mut all_found = true;
        ids.clear();
        ids.extend(first.iter().zip(second).map(|(&first, &second)| {
            let (key, id) = self.cache[slot([first, second])];
            let id = if key == [first, second] { id } else { ABSENT };
            all_found &= id != ABSENT;
            id
        }));
        if !all_found {
            let missed = (0..).zip(ids.iter()).filter(|(_, id)| **id == ABSENT);
            let missed = UInt32Array::from_iter_values(missed.map(|(row, _)| row));
            let mut found = Vec::new();
            self.table
                .intern(&take_arrays(keys, &missed, None)?, &mut found)?;
            for (&row, id) in missed.values().iter().zip(found) {
                let key = [first[row as usize], second[row as usize]];
                self.cache[slot(key)] = (key, id);
                ids[row as usize] = id;
            }
        }
        Ok(self.table.len())
    }
}

fn slot([first, second]: [u64; 2]) -> usize {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let mixed = (first.wrapping_mul(GOLDEN_RATIO) ^ second).wrapping_mul(GOLDEN_RATIO);
    (mixed >> (u64::BITS - CACHE_BITS)) as usize
}

/// A different word for each different value, if all are short enough.
fn words(key: &ArrayRef) -> Option<Vec<u64>> {
    let mut words: Vec<u64> = match key.as_string_view_opt() {
        Some(text) => {
            let mut lengths = 0;
            // A short view is its length in four bytes, then its text, then zeros.
            let words = text.views().iter().map(|&view| {
                lengths |= view as u32;
                ((view >> 32) as u64) << 8 | u64::from(view as u8)
            });
            let words = words.collect();
            (lengths <= MAX_TEXT_BYTES).then_some(words)?
        }
        None => {
            let words: Vec<_> =
                with_keys!(key, |keys| keys.iter().map(|&key| key as u64).collect());
            (!words.contains(&NULL)).then_some(words)?
        }
    };
    if let Some(nulls) = key.nulls() {
        for row in (!nulls.inner()).set_indices() {
            words[row] = NULL;
        }
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, RecordBatch, StringViewArray};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn row() -> impl Strategy<Value = (Option<i64>, Option<String>)> {
        let number = prop_oneof![30 => -2..3_i64, 1 => Just(NULL as i64)];
        let text = prop_oneof![30 => "[a\0]{0,2}", 1 => "a{6,8}"];
        (prop::option::of(number), prop::option::of(text))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn rows_share_a_group_just_when_their_keys_are_equal(rows in prop::collection::vec(row(), 1..80)) {
            let numbers = Int64Array::from_iter(rows.iter().map(|row| row.0));
            let texts = StringViewArray::from_iter(rows.iter().map(|row| row.1.as_deref()));
            let columns: [(_, ArrayRef, _); 2] = [("n", Arc::new(numbers), true), ("s", Arc::new(texts), true)];
            let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
            let mut groups = Groups::new(batch.schema()).unwrap();
            let (mut ids, mut all) = (Vec::new(), Vec::new());
            for part in super::super::slices(batch, 8) {
                groups.assign(part.columns(), &mut ids).unwrap();
                all.extend(ids.iter().copied());
            }
            for (a, b) in itertools::iproduct!(0..rows.len(), 0..rows.len()) {
                prop_assert_eq!(all[a] == all[b], rows[a] == rows[b]);
            }
        }
    }
}

//! Matches the columns of files, or the keys of objects, with a table's.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;

use crate::error::Result;
use crate::names;

/// Casts a column to its table's type. A value that does not fit is an error.
pub(super) fn widen_to(column: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if column.data_type() == data_type {
        return Ok(Arc::clone(column));
    }
    let strictly = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(column, data_type, &strictly)?)
}

/// Names as they were first spelt. Two that differ only in case are one
/// column, unless some file or object has both.
#[derive(Debug, Clone, Default)]
pub(super) struct ColumnNames {
    spellings: Vec<String>,
    by_folded: HashMap<String, Vec<usize>>,
}

impl Hash for ColumnNames {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.spellings.hash(hasher);
    }
}

impl ColumnNames {
    pub fn spellings(&self) -> &[String] {
        &self.spellings
    }

    /// The names that queries use, which are distinct ignoring case.
    pub fn unique(&self) -> Vec<String> {
        names::make_unique(self.spellings.iter().cloned())
    }

    /// The columns that are called `name`, in any case.
    pub fn called(&self, name: &str) -> &[usize] {
        self.by_folded.get(&names::fold(name)).map_or(&[], |it| it)
    }

    /// Each name's column, if it has one. No two get the same.
    pub fn find(&self, names: &[impl AsRef<str>]) -> Vec<Option<usize>> {
        let mut rest = self.spellings.iter().enumerate();
        let in_order = names.iter().map(|name| {
            let found = rest.find(|(_, spelling)| *spelling == name.as_ref());
            found.map(|(column, _)| column)
        });
        let mut columns: Vec<_> = in_order.collect();
        if columns.last().is_none_or(Option::is_some) {
            return columns;
        }
        columns.fill(None);
        let mut taken = vec![false; self.spellings.len()];
        for exactly in [true, false] {
            let unplaced = names.iter().zip(&mut columns).filter(|it| it.1.is_none());
            for (name, column) in unplaced {
                let name = name.as_ref();
                let fits = |it: &usize| !taken[*it] && (!exactly || self.spellings[*it] == name);
                *column = self.called(name).iter().copied().find(fits);
                if let Some(column) = *column {
                    taken[column] = true;
                }
            }
        }
        columns
    }

    /// Each name's column, which is added at the end if it is new.
    pub fn place(&mut self, names: &[impl AsRef<str>]) -> Vec<usize> {
        let found = self.find(names).into_iter().zip(names);
        let placed = found.map(|(column, name)| column.unwrap_or_else(|| self.add(name.as_ref())));
        placed.collect()
    }

    fn add(&mut self, name: &str) -> usize {
        let column = self.spellings.len();
        self.spellings.push(name.to_owned());
        let namesakes = self.by_folded.entry(names::fold(name));
        namesakes.or_default().push(column);
        column
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_is_ignored_unless_both_spellings_meet() {
        let mut columns = ColumnNames::default();
        assert_eq!(columns.place(&["a", "b"]), [0, 1]);
        assert_eq!(columns.place(&["B", "c", "A"]), [1, 2, 0]);
        assert_eq!(columns.place(&["A", "a"]), [3, 0]);
        assert_eq!(columns.place(&["b", "b"]), [1, 4]);
        assert_eq!(columns.unique(), ["a", "b", "c", "A0", "b0"]);
    }
}

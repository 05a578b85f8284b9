//! The columns that a table gets from its folders' names, and pruning by them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringViewArray};
use arrow::datatypes::{Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use itertools::Itertools;

use super::columns::ColumnNames;
use super::file::PinnedFile;
use super::text::infer_column;
use crate::error::Result;
use crate::names;

const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// A row for each file beneath `folder`: `dir0`, `dir1` and so on, then a
/// column for each `key=value`. A key that `is_stored` in the files adds none.
pub(super) fn partition_columns(
    folder: &str,
    files: &[PinnedFile],
    file_schema: &Schema,
    is_stored: impl Fn(&str) -> bool,
) -> Result<RecordBatch> {
    let folders = files.iter().map(|file| {
        let beneath = file.path.strip_prefix(folder).unwrap_or_default();
        let parts = beneath.trim_start_matches('/').split('/');
        parts.dropping_back(1).collect_vec()
    });
    let folders = folders.collect_vec();
    let depth = folders.iter().map(Vec::len).max().unwrap_or(0);
    let mut columns = Vec::<(String, ArrayRef)>::new();
    for level in 0..depth {
        let values: StringViewArray = folders.iter().map(|it| it.get(level).copied()).collect();
        columns.push((format!("dir{level}"), Arc::new(values)));
    }
    let (keys, values) = keys_and_values(&folders);
    for (key, values) in keys.spellings().iter().zip(values) {
        if !is_stored(key) {
            columns.push((key.clone(), infer_column(&values)?));
        }
    }

    let mut fields = Vec::new();
    if !columns.is_empty() {
        let stored = file_schema.fields().iter().map(|it| it.name().clone());
        let all = names::make_unique(stored.chain(columns.iter().map(|it| it.0.clone())));
        let named = all[file_schema.fields().len()..].iter().zip(&columns);
        fields.extend(named.map(|(name, it)| Field::new(name, it.1.data_type().clone(), true)));
    }
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        columns.into_iter().map(|(_, values)| values).collect(),
        &RecordBatchOptions::new().with_row_count(Some(files.len())),
    )?)
}

fn keys_and_values(folders: &[Vec<&str>]) -> (ColumnNames, Vec<Vec<Option<String>>>) {
    let mut keys = ColumnNames::default();
    let mut values = Vec::new();
    for (file, parts) in folders.iter().enumerate() {
        let pairs = parts.iter().filter_map(|part| key_and_value(part));
        let (names, texts): (Vec<_>, Vec<_>) = pairs.unzip();
        let columns = keys.place(&names);
        values.resize_with(keys.spellings().len(), || vec![None; folders.len()]);
        for (column, text) in columns.into_iter().zip(texts) {
            values[column][file] = Some(text).filter(|text| text != HIVE_NULL);
        }
    }
    (keys, values)
}

fn key_and_value(folder: &str) -> Option<(String, String)> {
    folder.find('=').filter(|position| *position > 0)?;
    // Hive escapes with `%` as forms do, but `+` and `&` stand for themselves.
    let form = folder.replace('+', "%2B").replace('&', "%26");
    let mut pairs = url::form_urlencoded::parse(form.as_bytes()).into_owned();
    pairs.next()
}

/// The rows that may pass `filters`. A filter that needs other columns, or
/// that fails, rules out nothing: the engine still applies every one.
pub fn rows_passing(state: &dyn Session, rows: &RecordBatch, filters: &[Expr]) -> Vec<usize> {
    let verdicts = |filter: &Expr| {
        let schema = rows.schema();
        let columns = filter.column_refs();
        if filter.is_volatile() || !columns.iter().all(|it| schema.index_of(&it.name).is_ok()) {
            return None;
        }
        let schema = DFSchema::try_from(schema).ok()?;
        let filter = state.create_physical_expr(unnormalize_col(filter.clone()), &schema);
        let verdicts = filter.ok()?.evaluate(rows).ok()?;
        let verdicts = verdicts.into_array(rows.num_rows()).ok()?;
        verdicts.as_boolean_opt().cloned()
    };
    let mut passing = vec![true; rows.num_rows()];
    if rows.num_columns() > 0 {
        for verdicts in filters.iter().filter_map(verdicts) {
            for (passes, verdict) in passing.iter_mut().zip(&verdicts) {
                *passes &= verdict == Some(true);
            }
        }
    }
    passing.into_iter().positions(|passes| passes).collect()
}

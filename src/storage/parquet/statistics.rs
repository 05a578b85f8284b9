//! The statistics of a footer that can be trusted, in the engine's terms.

use std::cmp::Ordering;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, Statistics};
use datafusion::parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use datafusion::parquet::basic::{LogicalType, SortOrder, Type};
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::parquet::file::page_index::column_index::ColumnIndexMetaData;
use datafusion::parquet::file::statistics::Statistics as Stored;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::footer::Footer;

/// Takes out the statistics by which the engine would skip rows that it needs.
pub(super) fn without_misleading(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    let mut pages = builder.take_column_index();
    for (position, group) in groups.iter_mut().enumerate() {
        for (leaf, chunk) in group.columns_mut().iter_mut().enumerate() {
            if !is_misleading(chunk) {
                continue;
            }
            let cleared = chunk.clone().into_builder().set_column_index_offset(None);
            *chunk = match chunk.statistics().and_then(lower_bound) {
                Some(statistics) => cleared.set_statistics(statistics).build()?,
                None => cleared.clear_statistics().build()?,
            };
            let index = pages
                .as_mut()
                .and_then(|it| it.get_mut(position)?.get_mut(leaf));
            if let Some(index) = index {
                *index = ColumnIndexMetaData::NONE;
            }
        }
    }
    let builder = builder.set_row_groups(groups).set_column_index(pages);
    Ok(builder.build())
}

fn is_misleading(chunk: &ColumnChunkMetaData) -> bool {
    let column = chunk.column_descr();
    // Writers leave NaN out of a float's bounds, and INT96 has no order.
    let lacks_order = matches!(
        chunk.column_type(),
        Type::FLOAT | Type::DOUBLE | Type::INT96
    ) || column.logical_type_ref() == Some(&LogicalType::Float16);
    lacks_order
        || chunk.statistics().is_some_and(|stored| {
            // The first writers compared everything as signed, byte by byte.
            let is_bytes = matches!(stored, Stored::ByteArray(_) | Stored::FixedLenByteArray(_));
            let is_misordered = stored.is_min_max_deprecated()
                && stored.min_bytes_opt().is_some()
                && (is_bytes || column.sort_order() != SortOrder::SIGNED)
                && chunk.column_type() != Type::BOOLEAN;
            // The engine takes a missing count of nulls for zero.
            is_misordered || (stored.null_count_opt().is_none() && column.max_def_level() > 0)
        })
}

/// NaN is above every number, so a float's minimum holds without it.
fn lower_bound(stored: &Stored) -> Option<Stored> {
    let nulls = Some(stored.null_count_opt()?);
    match stored {
        Stored::Float(values) => {
            let min = values.min_opt().copied().filter(|min| !min.is_nan());
            Some(Stored::float(min, None, None, nulls, false))
        }
        Stored::Double(values) => {
            let min = values.min_opt().copied().filter(|min| !min.is_nan());
            Some(Stored::double(min, None, None, nulls, false))
        }
        _ => None,
    }
}

pub(super) fn of_file(metadata: &ParquetMetaData, decoded: &Schema, seen: &Schema) -> Statistics {
    let rows = metadata
        .row_groups()
        .iter()
        .map(|it| it.num_rows() as usize);
    let rows = rows.fold(0, usize::saturating_add);
    // Statistics are looked up by name.
    let has_twins = !seen.fields().iter().map(|it| it.name()).all_unique();
    let parquet = metadata.file_metadata().schema_descr();
    let columns = seen.fields().iter().map(|field| {
        let converter = StatisticsConverter::try_new(field.name(), decoded, parquet).ok();
        converter
            .filter(|_| !has_twins)
            .and_then(|converter| of_column(metadata, &converter, field.data_type(), rows))
            .unwrap_or_else(ColumnStatistics::new_unknown)
    });
    let mut statistics = Statistics {
        num_rows: Precision::Exact(rows),
        total_byte_size: Precision::Absent,
        column_statistics: columns.collect(),
    };
    statistics.calculate_total_byte_size(seen);
    statistics
}

fn of_column(
    metadata: &ParquetMetaData,
    converter: &StatisticsConverter,
    data_type: &DataType,
    rows: usize,
) -> Option<ColumnStatistics> {
    let leaf = converter.parquet_column_index()?;
    let groups = metadata.row_groups().iter();
    let stored = groups.clone().map(|it| it.column(leaf).statistics());
    let nulls: Option<u64> = stored.clone().map(|it| it?.null_count_opt()).sum();
    let mut distinct = stored.map(|it| it?.distinct_count_opt());
    let distinct = distinct.fold_options(0, u64::max);

    let filled = groups.clone().filter(|group| {
        let nulls = group
            .column(leaf)
            .statistics()
            .and_then(Stored::null_count_opt);
        nulls != Some(group.num_rows() as u64)
    });
    let bound = |bounds: Result<ArrayRef>, is_exact: fn(&Stored) -> bool, outward| {
        let mut stored = filled.clone().map(|it| it.column(leaf).statistics());
        // A float's stored zero may have either sign.
        let is_exact = !data_type.is_floating() && stored.all(|it| it.is_some_and(is_exact));
        match bounds
            .ok()
            .and_then(|it| outermost(&it, data_type, outward))
        {
            Some(value) if is_exact => Precision::Exact(value),
            Some(value) => Precision::Inexact(value),
            None => Precision::Absent,
        }
    };
    let (mins, maxes) = (
        converter.row_group_mins(filled.clone()),
        converter.row_group_maxes(filled.clone()),
    );
    let stored_bytes = groups.map(|group| group.column(leaf).uncompressed_size() as usize);
    Some(ColumnStatistics {
        null_count: nulls.map_or(Precision::Absent, |it| Precision::Exact(it as usize)),
        distinct_count: distinct.map_or(Precision::Absent, |it| Precision::Inexact(it as usize)),
        min_value: bound(mins, Stored::min_is_exact, Ordering::Less),
        max_value: bound(maxes, Stored::max_is_exact, Ordering::Greater),
        sum_value: Precision::Absent,
        byte_size: match data_type.primitive_width() {
            Some(width) => Precision::Exact(rows.saturating_mul(width)),
            None => Precision::Inexact(stored_bytes.fold(0, usize::saturating_add)),
        },
    })
}

/// `None` if any row group's bound is unknown.
fn outermost(bounds: &ArrayRef, data_type: &DataType, outward: Ordering) -> Option<ScalarValue> {
    let mut outermost = None;
    for group in 0..bounds.len() {
        let bound = ScalarValue::try_from_array(bounds, group).ok();
        let bound = bound.filter(|bound| !bound.is_null())?;
        if outermost
            .as_ref()
            .is_none_or(|it| bound.partial_cmp(it) == Some(outward))
        {
            outermost = Some(bound);
        }
    }
    outermost?.cast_to(data_type).ok()
}

/// A file's statistics as those of a table in which its columns are at `positions`.
pub(super) fn rearrange(file: &Statistics, positions: &[usize], table: &Schema) -> Statistics {
    let missing = ColumnStatistics::new_unknown().with_null_count(file.num_rows);
    let mut columns = vec![missing; table.fields().len()];
    for (own, position) in file.column_statistics.iter().zip(positions) {
        let data_type = table.field(*position).data_type();
        let widen = |bound: &Precision<ScalarValue>| bound.cast_to(data_type).unwrap_or_default();
        columns[*position] = ColumnStatistics {
            min_value: widen(&own.min_value),
            max_value: widen(&own.max_value),
            ..own.clone()
        };
    }
    Statistics {
        num_rows: file.num_rows,
        total_byte_size: file.total_byte_size.to_inexact(),
        column_statistics: columns,
    }
}

/// Whether a DOUBLE is known to hold each of a column's integers exactly.
pub(super) fn fits_double(footer: &Footer, column: usize) -> bool {
    let is_wide = matches!(
        footer.columns.field(column).data_type(),
        DataType::Int64 | DataType::UInt64
    );
    let statistics = &footer.statistics.column_statistics[column];
    let is_small = |bound: &Precision<ScalarValue>| {
        matches!(bound.cast_to(&DataType::Int64),
            Ok(Precision::Exact(ScalarValue::Int64(Some(value))))
            if value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS)
    };
    !is_wide
        || statistics.null_count == footer.statistics.num_rows
        || (is_small(&statistics.min_value) && is_small(&statistics.max_value))
}

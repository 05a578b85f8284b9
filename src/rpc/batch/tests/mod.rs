mod arbitrary;
mod captured;
mod properties;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Field, Int64Type, IntervalUnit};

use super::*;
use crate::types::{list_of, map_of};

const DRILL_JDBC: Format = Format::Drill { var_decimal: true };
const DRILL_NATIVE: Format = Format::Drill { var_decimal: false };
const FORMATS: [Format; 5] = [
    Format::Dremio23,
    Format::Dremio14,
    Format::Dremio09,
    DRILL_JDBC,
    DRILL_NATIVE,
];

fn batch_of(array: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("c", array, true)]).unwrap()
}

#[test]
fn a_large_buffer_is_shared_unless_the_slice_is_a_small_part_of_it() {
    let batch = batch_of(Arc::new(Int64Array::from_iter_values(0..10_000)));
    let values = batch.column(0).as_primitive::<Int64Type>().values();
    let memory = values.inner().as_ptr_range();
    for format in FORMATS {
        for (rows, shared) in [(10_000, true), (6_000, true), (4_000, false), (10, false)] {
            let body = encode(&batch.slice(10_000 - rows, rows), format)
                .unwrap()
                .body;
            let shares = body.iter().any(|link| memory.contains(&link.as_ptr()));
            assert_eq!(shares, shared, "{rows} rows in {format:?}");
        }
    }
}

#[test]
fn small_columns_are_joined_and_no_rows_have_no_body() {
    let column: ArrayRef = Arc::new(StringArray::from(vec!["a", "b"]));
    let columns = (0..2_000).map(|at| (format!("c{at}"), Arc::clone(&column)));
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    for format in FORMATS {
        assert_eq!(encode(&batch, format).unwrap().body.len(), 1);
        assert!(encode(&batch.slice(1, 0), format).unwrap().body.is_empty());
    }
}

#[test]
fn a_value_beneath_a_null_is_not_sent() {
    let hide = BooleanArray::from(vec![false, true]);
    let pairs: [[ArrayRef; 2]; 3] = [
        [1234, 0].map(|hidden| Arc::new(Int64Array::from(vec![1, hidden])) as _),
        ["secret", ""].map(|hidden| Arc::new(StringArray::from(vec!["a", hidden])) as _),
        [true, false].map(|hidden| Arc::new(BooleanArray::from(vec![true, hidden])) as _),
    ];
    for (pair, format) in itertools::iproduct!(&pairs, FORMATS) {
        let [secret, blank] = pair.each_ref().map(|array| {
            let masked = batch_of(nullif(array, &hide).unwrap());
            let sent = crate::types::to_client(&masked, masked.schema_ref()).unwrap();
            encode(&sent, format).unwrap().body
        });
        assert_eq!(secret, blank, "{} in {format:?}", pair[0].data_type());
    }
}

#[test]
fn nested_columns_are_text_where_a_format_cannot_show_them() {
    const TEXT: &str = "CHARACTER VARYING";
    let record = DataType::Struct(vec![Field::new("a", DataType::Int32, true)].into());
    let span = DataType::Interval(IntervalUnit::DayTime);
    let nested = |depth| (0..depth).fold(DataType::Int32, |inner, _| list_of(inner));
    let cases = [
        (nested(2), ["ARRAY", "ARRAY", "ARRAY", "ARRAY", TEXT]),
        (record.clone(), ["ROW", "ROW", "ROW", TEXT, TEXT]),
        (list_of(record), ["ARRAY", "ARRAY", "ARRAY", TEXT, TEXT]),
        (
            map_of(DataType::Utf8, DataType::Int8),
            ["MAP", "ARRAY", "ARRAY", TEXT, TEXT],
        ),
        (list_of(span), ["ARRAY", "ARRAY", "ARRAY", TEXT, TEXT]),
        (nested(25), [TEXT; 5]),
    ];
    for (data_type, expected) in cases {
        let names = |complex| FORMATS.map(|format| column_type(&data_type, complex, format).name);
        assert_eq!(names(true), expected, "{data_type}");
        assert_eq!(names(false), [TEXT; 5], "{data_type}");
    }
}

#[test]
fn a_type_that_the_format_lacks_is_refused_by_name() {
    let maps = arrow::array::new_null_array(&map_of(DataType::Utf8, DataType::Int32), 1);
    let error = encode(&batch_of(maps), DRILL_JDBC).unwrap_err();
    assert_eq!(
        error.message,
        "Column \"c\" holds a MAP that this client's format cannot carry"
    );
}

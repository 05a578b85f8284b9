//! What Parquet files cannot bring about. `tests/it/types.rs` has the rest.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;

use super::*;
use crate::error::Result;

fn batch_of(array: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("c", Arc::new(array) as ArrayRef)]).unwrap()
}

fn convert(batch: &RecordBatch, complex_types: bool) -> Result<ArrayRef> {
    let schema = client_schema(batch.schema_ref(), complex_types)?;
    Ok(Arc::clone(to_client(batch, &schema)?.column(0)))
}

/// The cells that a client reads, joined with `|`, or the error that it gets.
fn read(array: impl Array + 'static, complex_types: bool) -> String {
    match convert(&batch_of(array), complex_types) {
        Ok(column) => {
            let cell = |row| text::cell(&column, row).unwrap_or_else(|| "NULL".into());
            (0..column.len()).map(cell).collect::<Vec<_>>().join("|")
        }
        Err(error) => error.message,
    }
}

#[test]
fn floats_are_spelt_as_in_java() {
    let doubles = [
        (1e-3, "0.001"),
        (9.99e-4, "9.99E-4"),
        (9_999_999.5, "9999999.5"),
        (-1e7, "-1.0E7"),
        (2e23, "2.0E23"),
        (5e-324, "4.9E-324"),
        (f64::NEG_INFINITY, "-Infinity"),
    ];
    for (value, expected) in doubles {
        assert_eq!(text::java_double(value), expected);
    }
    assert_eq!(text::java_float(1e-3), "0.001");
    assert_eq!(text::java_float(1.1e10), "1.1E10");
}

#[test]
fn labels_are_filled_in_and_made_distinct_at_every_depth() {
    let names = ["k", "", "K", "expr$1"];
    let fields = Fields::from_iter(names.map(|name| Field::new(name, DataType::Int32, false)));
    let labels = |fields: &Fields| fields.iter().map(|f| f.name().clone()).collect::<Vec<_>>();
    let expected = ["k", "EXPR$1", "K0", "expr$10"];

    let schema = client_schema(&Schema::new(fields.clone()), true).unwrap();
    assert_eq!(labels(schema.fields()), expected);
    let Some(DataType::Struct(members)) = client_type(&DataType::Struct(fields)) else {
        panic!("a struct arrives as a struct");
    };
    assert_eq!(labels(&members), expected);
}

#[test]
fn buffers_that_fit_are_shared() {
    let arrays: [ArrayRef; 6] = [
        Arc::new(Int64Array::from(vec![1])),
        Arc::new(StringArray::from(vec!["a"])),
        Arc::new(Decimal128Array::from(vec![1])),
        Arc::new(Date64Array::from(vec![MILLIS_PER_DAY])),
        Arc::new(Time32MillisecondArray::from(vec![1])),
        Arc::new(TimestampMillisecondArray::from(vec![1]).with_timezone("Asia/Tokyo")),
    ];
    for array in arrays {
        let batch = RecordBatch::try_from_iter([("c", Arc::clone(&array))]).unwrap();
        let (before, after) = (array.to_data(), convert(&batch, true).unwrap().to_data());
        assert!(
            after.buffers()[0].ptr_eq(&before.buffers()[0]),
            "{}",
            array.data_type()
        );
    }
}

#[test]
fn values_that_no_row_shows_do_not_fail_the_query() {
    let dates = || Arc::new(Date32Array::from(vec![0, i32::MAX]));
    let first_only = || Some(NullBuffer::from(vec![true, false]));
    let element = Arc::new(Field::new("d", DataType::Date32, true));
    let lists = |nulls| {
        ListArray::new(
            element.clone(),
            OffsetBuffer::from_lengths([1, 1]),
            dates(),
            nulls,
        )
    };

    let masked = Date32Array::new(dates().values().clone(), first_only());
    assert_eq!(read(masked, false), "1970-01-01|NULL");
    let unused = DictionaryArray::new(Int8Array::from(vec![Some(0), None]), dates());
    assert_eq!(read(unused, false), "1970-01-01|NULL");
    assert_eq!(read(lists(None).slice(0, 1), false), r#"["1970-01-01"]"#);
    assert_eq!(read(lists(first_only()), false), r#"["1970-01-01"]|NULL"#);
    let fixed = FixedSizeListArray::new(element.clone(), 1, dates(), first_only());
    assert_eq!(read(fixed, false), r#"["1970-01-01"]|NULL"#);
    let structs = StructArray::new(vec![element.clone()].into(), vec![dates()], first_only());
    assert_eq!(read(structs, false), r#"{"d":"1970-01-01"}|NULL"#);

    assert_eq!(
        read(lists(None), true),
        "Column \"c\" holds a DATE outside the years 0001 to 9999, which clients cannot read"
    );
}

#[test]
fn intervals_arrive_with_one_sign_or_fail_by_name() {
    let spans = |months, days, nanos| {
        IntervalMonthDayNanoArray::from(vec![IntervalMonthDayNano::new(months, days, nanos)])
    };
    let hour = 3_600_000_000_000;
    assert_eq!(read(spans(0, 1, 25 * hour), true), "2 days 1:0:0.0");
    assert_eq!(read(spans(0, 1, -hour), true), "0 days 23:0:0.0");
    assert_eq!(read(spans(0, -2, hour), true), "-1 day -23:0:0.0");
    assert_eq!(read(spans(0, 0, -1), true), "0 days 0:0:0.-1");
    assert!(read(spans(1, 0, 0), true).contains("\"c\" holds months in an INTERVAL DAY"));
    assert!(read(spans(0, i32::MAX, 24 * hour), true).contains("INTERVAL of more than"));
}

#[test]
fn a_negative_scale_is_multiplied_out() {
    let decimals = |value, precision| {
        let array = Decimal128Array::from(vec![value]);
        array.with_precision_and_scale(precision, -3).unwrap()
    };
    assert_eq!(read(decimals(-12, 5), true), "-12000");
    assert!(read(decimals(10_i128.pow(35), 38), true).contains("too large for DECIMAL(38, 0)"));
}

#[test]
fn a_union_is_refused_at_any_depth() {
    let union = DataType::Union(UnionFields::empty(), UnionMode::Sparse);
    let schema = Schema::new(vec![Field::new("u", list_of(union.clone()), true)]);
    assert_eq!(
        client_schema(&schema, false).unwrap_err().message,
        "Column \"u\" holds a UNION, which clients cannot read"
    );
    assert_eq!(SqlType::of(&union).name, "ANY");
}

#[test]
fn json_text_keeps_nulls_and_quotes_every_key() {
    let mut maps = MapBuilder::new(None, Int32Builder::new(), DurationMillisecondBuilder::new());
    maps.keys().append_slice(&[1, 2, 3]);
    maps.values().extend([Some(93_784_005), None, Some(-500)]);
    maps.append(true).unwrap();
    assert_eq!(
        read(maps.finish(), false),
        r#"{"1":"P1DT2H3M4.005S","2":null,"3":"P0DT0H0M-0.5S"}"#
    );
}

#[test]
fn wire_size_counts_the_rows_and_not_the_buffers() {
    let long = "x".repeat(1_000);
    let plain = StringArray::from(vec![long.as_str(); 800]);
    let run_ends = Int32Array::from(vec![800]);
    let batches = [
        batch_of(StringViewArray::from(&plain)),
        batch_of(DictionaryArray::<Int8Type>::from_iter(&plain)),
        batch_of(RunArray::try_new(&run_ends, &plain.slice(0, 1)).unwrap()),
        batch_of(plain),
    ];
    for batch in batches {
        let data_type = batch.column(0).data_type();
        assert_eq!(wire_size(&batch), 800 * 1_004 + 100, "{data_type}");
        assert_eq!(wire_size(&batch.slice(5, 1)), 1_004 + 1, "{data_type}");
    }
    assert_eq!(
        wire_size(&batch_of(Date32Array::from(vec![0; 8]))),
        8 * 8 + 1
    );
}

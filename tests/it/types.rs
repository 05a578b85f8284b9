//! Every type that a Parquet file can hold, from the file to each batch format.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{cast, concat};
use arrow::datatypes::*;
use gangway::client::{Client, Login};
use gangway::error::ErrorKind;
use gangway::rpc::batch::Format;
use gangway::rpc::proto::{GetColumnsReq, LikeFilter};
use gangway::types::{SqlType, text};
use itertools::Itertools;

use crate::harness::{Server, Setup, failure, write_parquet};

const FORMATS: [Format; 5] = [
    Format::Dremio23,
    Format::Dremio14,
    Format::Dremio09,
    Format::Drill { var_decimal: true },
    Format::Drill { var_decimal: false },
];
const TEXT: &str = "CHARACTER VARYING";

/// Text cast to `data_type`, by way of an integer where Arrow has no parser.
fn column(data_type: &DataType, values: &[&str]) -> ArrayRef {
    let mut array: ArrayRef = Arc::new(StringArray::from(values.to_vec()));
    match data_type {
        DataType::Duration(_) => array = cast(&array, &DataType::Int64).unwrap(),
        DataType::FixedSizeBinary(_) => array = cast(&array, &DataType::Binary).unwrap(),
        _ => {}
    }
    let array = cast(&array, data_type).unwrap();
    assert_eq!(array.null_count(), 0, "{values:?} as {data_type}");
    array
}

/// A file's type and two of its values, then the type and text that arrive.
#[rustfmt::skip]
fn scalars() -> Vec<(DataType, [&'static str; 2], &'static str, [&'static str; 2])> {
    use DataType::*;
    use TimeUnit::*;
    let same = |data_type, name, values| (data_type, values, name, values);
    let nines = ["99999999999999999999999999999999999999", "-99999999999999999999999999999999999999"];
    let words = ["東京🙂 and more than twelve bytes", ""];
    let years = ["0001-01-01", "9999-12-31"];
    let ends = ["0001-01-01 00:00:00.0", "9999-12-31 23:59:59.999"];
    let day = ["00:00:00", "23:59:59.999"];
    let bytes = |data_type| (data_type, ["a\\", "ö"], "BINARY VARYING", [r"a\x5C", r"\xC3\xB6"]);
    let span = |unit, values, texts| (Duration(unit), values, "INTERVAL DAY TO SECOND", texts);
    vec![
        same(Boolean, "BOOLEAN", ["true", "false"]),
        same(Int8, "INTEGER", ["-128", "127"]),
        same(Int16, "INTEGER", ["-32768", "32767"]),
        same(Int32, "INTEGER", ["-2147483648", "2147483647"]),
        same(Int64, "BIGINT", ["-9223372036854775808", "9223372036854775807"]),
        same(UInt8, "INTEGER", ["0", "255"]),
        same(UInt16, "INTEGER", ["0", "65535"]),
        same(UInt32, "BIGINT", ["0", "4294967295"]),
        same(UInt64, "DECIMAL", ["0", "18446744073709551615"]),
        same(Float16, "FLOAT", ["65504.0", "-0.5"]),
        same(Float32, "FLOAT", ["3.4028235E38", "NaN"]),
        same(Float64, "DOUBLE", ["4.9E-324", "-Infinity"]),
        same(Decimal32(9, 2), "DECIMAL", ["9999999.99", "-0.01"]),
        same(Decimal64(18, 9), "DECIMAL", ["999999999.999999999", "-1.000000000"]),
        same(Decimal128(38, 0), "DECIMAL", nines),
        same(Decimal128(38, 38), "DECIMAL", ["0.99999999999999999999999999999999999999", "-0.10000000000000000000000000000000000001"]),
        same(Decimal256(76, 0), "DECIMAL", nines),
        same(Decimal256(60, 20), TEXT, ["9999999999999999999999999999999999999999.00000000000000000001", "-0.50000000000000000000"]),
        same(Utf8, TEXT, words),
        same(LargeUtf8, TEXT, words),
        same(Utf8View, TEXT, words),
        same(Dictionary(Box::new(Int8), Box::new(Utf8)), TEXT, words),
        bytes(Binary),
        bytes(LargeBinary),
        bytes(BinaryView),
        bytes(FixedSizeBinary(2)),
        same(Date32, "DATE", years),
        same(Date64, "DATE", years),
        same(Time32(Second), "TIME", ["00:00:00", "23:59:59"]),
        same(Time32(Millisecond), "TIME", day),
        (Time64(Microsecond), ["00:00:00.000999", "23:59:59.999999"], "TIME", day),
        (Time64(Nanosecond), ["00:00:00.000999999", "23:59:59.999999999"], "TIME", day),
        same(Timestamp(Second, None), "TIMESTAMP", [ends[0], "9999-12-31 23:59:59.0"]),
        same(Timestamp(Millisecond, None), "TIMESTAMP", ends),
        (Timestamp(Microsecond, None), ["0001-01-01 00:00:00.000999", "9999-12-31 23:59:59.999999"], "TIMESTAMP", ends),
        (Timestamp(Nanosecond, None), ["1969-12-31 23:59:59.999999999", "2024-03-10 02:30:00"], "TIMESTAMP", ["1969-12-31 23:59:59.999", "2024-03-10 02:30:00.0"]),
        (Timestamp(Microsecond, Some("Asia/Tokyo".into())), ["2024-01-01T08:00:00+09:00", "1960-01-01T00:00:00Z"], "TIMESTAMP", ["2023-12-31 23:00:00.0", "1960-01-01 00:00:00.0"]),
        span(Second, ["93784", "-1"], ["1 day 2:3:4.0", "0 days 0:0:-1.0"]),
        span(Nanosecond, ["1999999", "-1"], ["0 days 0:0:0.1", "0 days 0:0:0.-1"]),
        (Interval(IntervalUnit::YearMonth), ["14 months", "-1 year"], "INTERVAL YEAR TO MONTH", ["1 year 2 months ", "-1 year 0 months "]),
        (Interval(IntervalUnit::DayTime), ["1 day 2 hours", "-3 days"], "INTERVAL DAY TO SECOND", ["1 day 2:0:0.0", "-3 days 0:0:0.0"]),
    ]
}

/// Serves each array, followed by a null, as column `c` of `lake.t<position>`.
fn serve(arrays: impl IntoIterator<Item = ArrayRef>) -> Server {
    // Any zone but UTC would show in a result that depended on it.
    let setup = Setup::new().source("lake").env("TZ", "America/New_York");
    for (position, array) in arrays.into_iter().enumerate() {
        let array = concat(&[&array, &new_null_array(array.data_type(), 1)]).unwrap();
        let batch = RecordBatch::try_from_iter([("c", array)]).unwrap();
        write_parquet(&setup.path(&format!("lake/t{position}.parquet")), &batch);
    }
    setup.start()
}

async fn connect(server: &Server, format: Format, complex_types: bool) -> Client {
    let login = Login {
        format,
        complex_types,
        ..server.login()
    };
    Client::connect(&login).await.unwrap()
}

/// The type's name and the cells of a result's first column.
async fn read(client: &Client, sql: &str) -> (&'static str, Vec<String>) {
    let batches = client
        .collect(sql)
        .await
        .unwrap_or_else(|error| panic!("{sql}: {error}"));
    let cells = batches.iter().flat_map(|batch| {
        (0..batch.num_rows()).map(|row| text::cell(batch.column(0), row).unwrap_or("NULL".into()))
    });
    (
        SqlType::of(batches[0].column(0).data_type()).name,
        cells.collect(),
    )
}

/// Checks a table's values, and that all metadata names the type that arrives.
async fn assert_table(client: &Client, position: usize, name: &str, texts: &[&str], what: &str) {
    let sql = format!("SELECT c FROM lake.t{position}");
    let cells = texts
        .iter()
        .chain(&["NULL"])
        .map(ToString::to_string)
        .collect_vec();
    assert_eq!(read(client, &sql).await, (name, cells), "{what}");
    assert_eq!(
        read(client, &format!("{sql} LIMIT 0")).await,
        (name, Vec::new()),
        "{what}"
    );

    let arrived = SqlType::of(client.collect(&sql).await.unwrap()[0].column(0).data_type());
    let prepared = client.prepare(&sql).await.unwrap().columns.remove(0);
    // Drill's driver throws on a prepared `ROW`.
    assert_eq!(
        prepared.data_type(),
        name.replace("ROW", "STRUCT"),
        "{what}"
    );
    assert_eq!(
        (prepared.precision, prepared.scale),
        (arrived.result_precision, arrived.result_scale),
        "{what}"
    );

    let request = GetColumnsReq {
        table_name_filter: Some(LikeFilter {
            pattern: Some(format!("t{position}")),
            escape: None,
        }),
        supports_complex_types: Some(true),
        ..GetColumnsReq::default()
    };
    let listed = client.call(request).await.unwrap().remove(0);
    assert_eq!(
        (listed.data_type(), listed.column_size, listed.numeric_scale),
        (name, arrived.column_size, arrived.numeric_scale),
        "{what}"
    );
}

#[tokio::test]
async fn every_scalar_type_arrives_exactly_and_as_its_metadata_says() {
    let cases = scalars();
    let server = serve(
        cases
            .iter()
            .map(|(data_type, values, ..)| column(data_type, values)),
    );
    for format in FORMATS {
        let client = connect(&server, format, true).await;
        for (position, (data_type, _, name, texts)) in cases.iter().enumerate() {
            assert_table(
                &client,
                position,
                name,
                texts,
                &format!("{data_type} in {format:?}"),
            )
            .await;
        }
    }
}

fn nested() -> [ArrayRef; 5] {
    let rows = [Some(vec![Some(255), None]), Some(vec![])];
    let large = LargeListArray::from_iter_primitive::<UInt8Type, _, _>(rows);
    let fixed =
        FixedSizeListArray::from_iter_primitive::<Int16Type, _, _>([Some([Some(1), Some(2)])], 2);
    let mut deep = ListBuilder::new(ListBuilder::new(StringBuilder::new()));
    deep.append_value([Some(vec![Some("a\"")]), Some(vec![]), None]);
    let members = [
        ("d", column(&DataType::Decimal128(5, 2), &["-1.50"])),
        ("n", new_null_array(&DataType::Int32, 1)),
    ];
    let mut map = MapBuilder::new(None, StringBuilder::new(), Int64Builder::new());
    map.keys().append_value("k");
    map.values().append_value(1);
    map.append(true).unwrap();
    [
        Arc::new(large),
        Arc::new(fixed),
        Arc::new(deep.finish()),
        Arc::new(StructArray::try_from(members.to_vec()).unwrap()),
        Arc::new(map.finish()),
    ]
}

#[tokio::test]
async fn nested_types_arrive_as_such_or_as_json_text() {
    let server = serve(nested());
    let lists: [&[&str]; 3] = [&["[255,null]", "[]"], &["[1,2]"], &[r#"[["a\""],[],null]"#]];
    for (format, complex_types) in FORMATS.into_iter().cartesian_product([true, false]) {
        let client = connect(&server, format, complex_types).await;
        let what = format!("{format:?}, complex types {complex_types}");
        let (list, record, map) = match format {
            _ if !complex_types => (TEXT, TEXT, TEXT),
            Format::Dremio23 => ("ARRAY", "ROW", "MAP"),
            Format::Dremio14 | Format::Dremio09 => ("ARRAY", "ROW", "ARRAY"),
            Format::Drill { var_decimal: true } => ("ARRAY", TEXT, TEXT),
            Format::Drill { var_decimal: false } => (TEXT, TEXT, TEXT),
        };
        for (position, texts) in lists.iter().enumerate() {
            assert_table(&client, position, list, texts, &what).await;
        }
        let members = if record == TEXT {
            r#"{"d":-1.50,"n":null}"#
        } else {
            r#"{"d":-1.50}"#
        };
        assert_table(&client, 3, record, &[members], &what).await;
        let entries = if map == TEXT {
            r#"{"k":1}"#
        } else {
            r#"[{"key":"k","value":1}]"#
        };
        assert_table(&client, 4, map, &[entries], &what).await;
    }
}

#[tokio::test]
async fn a_value_that_clients_would_misread_fails_by_name() {
    let cases: [(ArrayRef, &str); 5] = [
        (
            Arc::new(Date32Array::from(vec![2_932_897])),
            "DATE outside the years",
        ),
        (
            Arc::new(TimestampSecondArray::from(vec![-62_135_596_801])),
            "TIMESTAMP outside the years",
        ),
        (
            Arc::new(Time64MicrosecondArray::from(vec![86_400_000_000])),
            "TIME outside",
        ),
        (
            Arc::new(DurationSecondArray::from(vec![i64::MAX])),
            "INTERVAL of more than",
        ),
        (
            column(
                &DataType::Decimal256(76, 0),
                &[&format!("1{}", "0".repeat(38))],
            ),
            "too large for DECIMAL(38, 0)",
        ),
    ];
    let server = serve(cases.iter().map(|(array, _)| Arc::clone(array)));
    let client = server.client().await;
    for (position, (_, cause)) in cases.iter().enumerate() {
        let error = failure(&client, &format!("SELECT c AS odd FROM lake.t{position}")).await;
        assert_eq!(error.kind, ErrorKind::Unsupported, "{error}");
        assert!(
            error.message.starts_with("Column \"odd\"") && error.message.contains(cause),
            "{error}"
        );
    }
}

#[tokio::test]
async fn types_that_only_expressions_give_arrive_too() {
    let server = Server::start();
    let cases: [(&str, &str, &[&str]); 7] = [
        ("SELECT NULL", "INTEGER", &["NULL"]),
        (
            "SELECT NULL FROM (VALUES (1)) t(n) WHERE n = 2",
            "INTEGER",
            &[],
        ),
        ("SELECT ARRAY[NULL]", "ARRAY", &["[null]"]),
        ("SELECT ARRAY[]", "ARRAY", &["[]"]),
        (
            "SELECT INTERVAL '1-2' YEAR TO MONTH",
            "INTERVAL YEAR TO MONTH",
            &["1 year 2 months "],
        ),
        (
            "SELECT INTERVAL '25' HOUR",
            "INTERVAL DAY TO SECOND",
            &["1 day 1:0:0.0"],
        ),
        ("SELECT ROW_NUMBER() OVER ()", "BIGINT", &["1"]),
    ];
    for format in &FORMATS[..4] {
        let client = connect(&server, *format, true).await;
        for (sql, name, cells) in cases {
            let (arrived, texts) = read(&client, sql).await;
            assert!(
                arrived == name && texts == cells,
                "{sql} in {format:?}: {arrived} {texts:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_5_mb_string_and_2000_columns_arrive_in_every_format() {
    let server = Server::start();
    let wide = format!(
        "SELECT {}",
        (0..2_000).map(|n| format!("{n} AS größe{n}")).format(", ")
    );
    for format in FORMATS {
        let client = connect(&server, format, true).await;
        let (_, long) = read(&client, "SELECT REPEAT('東京🙂', 500000)").await;
        assert!(long == ["東京🙂".repeat(500_000)], "{format:?}");

        let batch = client.collect(&wide).await.unwrap().remove(0);
        assert_eq!(batch.num_columns(), 2_000);
        assert_eq!(
            text::cell(&batch["größe1999"], 0).unwrap(),
            "1999",
            "{format:?}"
        );
    }
}

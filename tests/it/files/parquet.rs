use std::fs;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use arrow::datatypes::Int8Type;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::data_type::{DataType, FixedLenByteArrayType, Int96, Int96Type};
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::parser::parse_message_type;

use super::Lake;
use crate::harness::{start_paused, write_parquet};

pub fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

pub fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub fn in_row_groups(batch: &RecordBatch, rows: usize) -> Vec<u8> {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(rows));
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

/// The sum of a scan's counter in `EXPLAIN ANALYZE`, as it is shown.
pub async fn counter(lake: &Lake, sql: &str, name: &str) -> String {
    let plan = lake.rows(&format!("EXPLAIN ANALYZE {sql}")).await.concat();
    let (_, after) = plan
        .split_once(&format!(" {name}="))
        .unwrap_or_else(|| panic!("no {name} in {plan}"));
    after.split([',', ']']).next().unwrap().to_owned()
}

/// A file of one column, in a type that Arrow does not write so.
fn raw<T: DataType>(column: &str, values: &[T::T]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message file {{ required {column}; }}")).unwrap();
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[tokio::test]
async fn an_interval_loses_neither_its_months_nor_its_days() {
    let lake = Lake::start().await;
    for (table, parts) in [
        ("months", [14_u32, 0, 0]),
        ("days", [0, 2, 0]),
        ("mixed", [1, 2, 0]),
    ] {
        let value = parts.map(u32::to_le_bytes).concat().into();
        let file =
            raw::<FixedLenByteArrayType>("fixed_len_byte_array(12) span (INTERVAL)", &[value]);
        lake.write(&format!("{table}.parquet"), file);
    }
    let sql = "SELECT CAST(DATE '2024-01-01' + m.span + d.span AS DATE) FROM lake.\"months\" m, lake.\"days\" d";
    assert_eq!(lake.rows(sql).await, ["2025-03-03T00:00:00"]);
    lake.refuses(
        "SELECT * FROM lake.mixed",
        &["mixed.parquet", "column span mix months with days"],
    )
    .await;
}

#[tokio::test]
async fn int96_timestamps_keep_their_year() {
    let lake = Lake::start().await;
    let julian_days = [1_721_426, 5_373_484].map(|day| Int96::from(vec![0, 0, day]));
    lake.write("t.parquet", raw::<Int96Type>("int96 moment", &julian_days));
    let moments = ["0001-01-01T00:00:00", "9999-12-31T00:00:00"];
    assert_eq!(lake.rows("SELECT moment FROM lake.t").await, moments);
    let late = "SELECT moment FROM lake.t WHERE moment > TIMESTAMP '3000-01-01 00:00:00'";
    assert_eq!(lake.rows(late).await, moments[1..]);
}

#[tokio::test]
async fn statistics_never_hide_a_nan() {
    let lake = Lake::start().await;
    let values = Arc::new(Float64Array::from(vec![1.0, f64::NAN, 1.0]));
    write_parquet(&lake.path("t.parquet"), &batch([("x", values)]));
    let cases = [
        ("SELECT x FROM lake.t WHERE x <> 1", "NaN"),
        ("SELECT x FROM lake.t WHERE x > 5", "NaN"),
        ("SELECT MAX(x), MIN(x) FROM lake.t", "NaN|1.0"),
        ("SELECT x FROM lake.t ORDER BY x DESC LIMIT 1", "NaN"),
        ("SELECT COUNT(DISTINCT x) FROM lake.t", "2"),
    ];
    for (sql, row) in cases {
        assert_eq!(lake.rows(sql).await, [row], "{sql}");
    }
}

#[tokio::test]
async fn files_merge_by_name_and_widen() {
    let lake = Lake::start().await;
    let narrow = Arc::new(Int32Array::from(vec![1]));
    let coded = Arc::new(DictionaryArray::<Int8Type>::from_iter(["a"]));
    write_parquet(
        &lake.path("t/1.parquet"),
        &batch([("id", narrow), ("Name", coded)]),
    );
    let zoned = TimestampMicrosecondArray::from(vec![3_600_000_000]).with_timezone("Asia/Tokyo");
    let plain = Arc::new(StringArray::from(vec!["b"]));
    let second = batch([
        ("NAME", plain),
        ("seen", Arc::new(zoned)),
        ("id", longs([1 << 40])),
    ]);
    write_parquet(&lake.path("t/2.parquet"), &second);

    assert_eq!(
        lake.columns("lake.t").await,
        ["id BIGINT", "Name CHARACTER VARYING", "seen TIMESTAMP"]
    );
    let all = ["1|a|NULL", "1099511627776|b|1970-01-01T01:00:00"];
    assert_eq!(lake.rows("SELECT * FROM lake.t ORDER BY id").await, all);
    assert_eq!(
        lake.rows("SELECT * FROM lake.t WHERE seen IS NULL").await,
        all[..1]
    );
    assert_eq!(
        lake.rows("SELECT * FROM lake.t WHERE name = 'b'").await,
        all[1..]
    );
    assert_eq!(
        lake.rows("SELECT MIN(id), COUNT(seen) FROM lake.t").await,
        ["1|1"]
    );

    write_parquet(&lake.path("t/3.parquet"), &batch([("name", longs([7]))]));
    lake.refuses(
        "SELECT * FROM lake.t",
        &["Name is BIGINT in lake/t/3.parquet"],
    )
    .await;
}

#[tokio::test]
async fn filters_skip_row_groups_and_probes_scan_nothing() {
    let lake = Lake::start().await;
    lake.write(
        "t.parquet",
        in_row_groups(&batch([("id", longs(0..40_000))]), 4000),
    );
    let sql = "SELECT id FROM lake.t WHERE id = 250";
    assert_eq!(
        counter(&lake, sql, "row_groups_pruned_statistics").await,
        "10 total → 1 matched"
    );
    for probe in ["WHERE 1=0", "LIMIT 0", "WHERE 1 <> 1 LIMIT 0"] {
        let plan = lake
            .rows(&format!("EXPLAIN PLAN FOR SELECT * FROM lake.t {probe}"))
            .await
            .concat();
        assert!(
            plan.contains("EmptyExec") && !plan.contains("t.parquet"),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn a_damaged_file_is_named() {
    let lake = Lake::start().await;
    let whole = in_row_groups(&batch([("id", longs(0..1000))]), 1000);
    let mut garbled = whole.clone();
    garbled[4..200].fill(0xff);
    let cases = [
        ("cut", &whole[..whole.len() / 2]),
        ("garbled", &garbled),
        ("blank", &[]),
    ];
    for (table, contents) in cases {
        let file = format!("{table}.parquet");
        lake.write(&file, contents);
        lake.refuses(
            &format!("SELECT * FROM lake.{table}"),
            &["DATA_READ", &file],
        )
        .await;
    }
}

#[tokio::test]
async fn no_damaged_byte_gives_an_error_without_the_files_name() {
    let lake = Lake::start().await;
    let whole = in_row_groups(&batch([("id", longs([1, 2, 2]))]), 3);
    for position in 0..whole.len() {
        let mut damaged = whole.clone();
        // The lowest bit of a length in the footer is its sign.
        damaged[position] ^= 1;
        lake.write("t.parquet", damaged);
        if let Err(error) = lake.client.collect("SELECT * FROM lake.t").await {
            assert!(
                error.message.contains("lake/t.parquet"),
                "byte {position}: {error}"
            );
        }
    }
}

#[tokio::test]
async fn a_file_that_changes_in_mid_query_fails_it() {
    let lake = Lake::start().await;
    let contents = |first| in_row_groups(&batch([("id", longs(first..first + 1000))]), 100);
    let changes: [&dyn Fn(); 4] = [
        &|| lake.write("t.parquet", contents(1)),
        &|| lake.write("t.parquet", &contents(0)[..500]),
        &|| fs::remove_file(lake.path("t.parquet")).unwrap(),
        &|| {
            lake.write("new", contents(0));
            fs::rename(lake.path("new"), lake.path("t.parquet")).unwrap();
        },
    ];
    for change in changes {
        lake.write("t.parquet", contents(0));
        let paused = start_paused(&lake.server, "SELECT * FROM lake.t").await;
        change();
        let error = paused.resume().await.unwrap_err().message;
        assert!(
            error.contains("lake/t.parquet: it changed while the query ran"),
            "{error}"
        );
    }
}

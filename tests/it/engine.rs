//! What the engine does beyond its answers: pruning, join order and spilling.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int32Array, RecordBatch, StringArray,
    TimestampMicrosecondArray, TimestampNanosecondArray,
};
use gangway::client::Client;
use gangway::error::ErrorKind;

use crate::harness::{Server, Setup, failure, rows, write_parquet};

async fn plan(client: &Client, explain: &str) -> String {
    rows(client, explain).await.join("\n")
}

/// 10,000 equal rows, `day` days into 1970.
fn day(day: i32) -> RecordBatch {
    const ROWS: usize = 10_000;
    let seconds = i64::from(day) * 86_400 + 60;
    let price = Decimal128Array::from_value(i128::from(day) * 100, ROWS);
    let columns: [(_, ArrayRef); _] = [
        ("n", Arc::new(Int32Array::from_value(day, ROWS))),
        (
            "price",
            Arc::new(price.with_precision_and_scale(9, 2).unwrap()),
        ),
        ("f", Arc::new(Float64Array::from_value(day.into(), ROWS))),
        (
            "s",
            Arc::new(StringArray::new_repeated(format!("day {}", day * 2), ROWS)),
        ),
        ("d", Arc::new(Date32Array::from_value(day, ROWS))),
        (
            "micros",
            Arc::new(TimestampMicrosecondArray::from_value(
                seconds * 1_000_000,
                ROWS,
            )),
        ),
        (
            "nanos",
            Arc::new(TimestampNanosecondArray::from_value(
                seconds * 1_000_000_000,
                ROWS,
            )),
        ),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

#[tokio::test]
async fn filters_skip_files_whatever_casts_they_need() {
    let server = Setup::new().source("lake").start();
    for number in 0..8 {
        write_parquet(
            &server.path(&format!("lake/days/{number}.parquet")),
            &day(number),
        );
    }
    let client = server.client().await;
    for filter in [
        "n = 0",
        "n < 2 - 1",
        "n = '0'",
        "n < 0.5",
        "n IN (0, 3000000000)",
        "CAST(n AS BIGINT) = 0",
        "n < 1 AND 5 / (n + 1) > 0",
        "price < 1",
        "price BETWEEN -0.125 AND 0.125",
        "price < 0.5e0",
        "f < 0.5",
        "s = 'day 0'",
        "s LIKE 'day 0%'",
        "d = '1970-01-01'",
        "d < DATE '1970-02-02' - INTERVAL '1' MONTH",
        "d < TIMESTAMP '1970-01-01 12:00:00'",
        "micros < TIMESTAMP '1970-01-01 12:00:00'",
        "nanos < '1970-01-02'",
        "nanos BETWEEN DATE '1000-01-01' AND DATE '1970-01-02'",
        "CAST(micros AS DATE) = DATE '1970-01-01'",
    ] {
        let sql = format!("SELECT DISTINCT n FROM lake.days WHERE {filter}");
        assert_eq!(rows(&client, &sql).await, ["0"], "{filter}");
        let plan = plan(&client, &format!("EXPLAIN ANALYZE {sql}")).await;
        let scan = plan
            .lines()
            .find(|line| line.contains("DataSourceExec"))
            .unwrap();
        assert!(scan.contains("output_rows=10.00 K"), "{filter}: {scan}");
    }
}

#[tokio::test]
async fn joins_are_ordered_by_size_and_sift_their_scans() {
    let server = Server::start();
    let client = server.client().await;
    for (table, columns, count) in [
        (
            "sales",
            "value % 1000 AS buyer, value % 100 AS item",
            60_000,
        ),
        ("buyers", "value - 1 AS buyer_id", 1_000),
        ("items", "value - 1 AS item_id, value AS code", 100),
    ] {
        let series = format!("TABLE(generate_series(1, {count}))");
        rows(
            &client,
            &format!("CREATE TABLE $scratch.{table} AS SELECT {columns} FROM {series}"),
        )
        .await;
    }
    let sql = "SELECT COUNT(*) FROM $scratch.sales, $scratch.buyers, $scratch.items
               WHERE buyer = buyer_id AND item = item_id AND code = 7";
    assert_eq!(rows(&client, sql).await, ["600"]);
    let plan = plan(&client, &format!("EXPLAIN PLAN FOR {sql}")).await;
    let first_join = plan
        .lines()
        .rfind(|line| line.contains("HashJoinExec"))
        .unwrap();
    assert!(first_join.contains("on=[(item_id"), "{plan}");
    assert!(plan.contains("SieveExec"), "{plan}");
}

#[tokio::test]
async fn groups_are_whole_however_their_keys_arrive() {
    let server = Server::start();
    let client = server.client().await;
    for (key, expected) in [
        ("value / 3", "40001|3"),
        (
            "CASE WHEN value < 60000 THEN value / 4 ELSE value % 7 END",
            "15000|8576",
        ),
        ("value * 7919 % 119000", "119000|2"),
        ("NULLIF(value % 5, 0), value % 2", "10|12000"),
    ] {
        let sql = format!(
            "SELECT COUNT(*), MAX(n), SUM(n), SUM(even) FROM (
               SELECT COUNT(*) AS n, SUM(value) FILTER (WHERE value % 2 = 0) AS even
               FROM TABLE(generate_series(1, 120000)) GROUP BY {key}) t"
        );
        assert_eq!(
            rows(&client, &sql).await,
            [format!("{expected}|120000|3600060000")],
            "{key}"
        );
    }
}

const WIDE_ROWS: usize = 400_000;

/// A server with 32 MiB of query memory, and a table five times that size.
async fn with_wide_table() -> (Server, Client) {
    let setup = Setup::new().env("GANGWAY_QUERY__MEMORY_LIMIT", "32 MiB");
    let server = setup.env("GANGWAY_QUERY__THREADS", "2").start();
    let client = server.client().await;
    let create = format!(
        "CREATE TABLE $scratch.wide AS
         SELECT value AS id, CAST(value * 7919 % {WIDE_ROWS} AS VARCHAR) || REPEAT('.', 400) AS s
         FROM TABLE(generate_series(1, {WIDE_ROWS}))"
    );
    rows(&client, &create).await;
    (server, client)
}

#[tokio::test]
async fn a_sort_of_text_spills() {
    let (_server, client) = with_wide_table().await;
    let ids = rows(&client, "SELECT id FROM $scratch.wide ORDER BY s").await;
    assert_eq!(ids.len(), WIDE_ROWS);
    let text = |id: &String| format!("{}.", id.parse::<usize>().unwrap() * 7919 % WIDE_ROWS);
    assert!(ids.iter().is_sorted_by_key(text));
}

#[tokio::test]
async fn groups_and_distinct_counts_spill() {
    let (_server, client) = with_wide_table().await;
    let grouped =
        "SELECT COUNT(*), SUM(n) FROM (SELECT MAX(id) AS n FROM $scratch.wide GROUP BY s) t";
    assert_eq!(rows(&client, grouped).await, ["400000|80000200000"]);
    let distinct = "SELECT COUNT(DISTINCT s), SUM(DISTINCT id % 10), COUNT(*) FROM $scratch.wide";
    assert_eq!(rows(&client, distinct).await, ["400000|45|400000"]);
}

#[tokio::test]
async fn a_join_that_does_not_fit_is_merged() {
    let (_server, client) = with_wide_table().await;
    let sql = "SELECT COUNT(*), COUNT(b.id) FROM $scratch.wide a
               LEFT JOIN $scratch.wide b ON a.s = b.s AND a.id + b.id > 20";
    assert_eq!(rows(&client, sql).await, ["400000|399990"]);
}

#[tokio::test]
async fn what_cannot_spill_fails_alone() {
    let (_server, client) = with_wide_table().await;
    for sql in [
        "SELECT ARRAY_AGG(s) FROM $scratch.wide",
        "SELECT LISTAGG(s) FROM $scratch.wide",
        "SELECT MAX(a.s || b.s) FROM $scratch.wide a, $scratch.wide b",
        "SELECT s, SUM(id) OVER () FROM $scratch.wide",
    ] {
        assert_eq!(
            failure(&client, sql).await.kind,
            ErrorKind::Resource,
            "{sql}"
        );
    }
    assert_eq!(
        rows(&client, "SELECT MAX(id) FROM $scratch.wide").await,
        ["400000"]
    );
}

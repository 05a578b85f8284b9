//! The cache of decoded columns changes no answer.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Decimal128Array, Int32Array, StringArray};

use super::Lake;
use super::parquet::{batch, counter, in_row_groups, longs};
use crate::harness::Setup;

const ROWS: i64 = 40_000;

/// Nothing is cached of a file that has only just changed.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(50)).await;
}

async fn is_cached(lake: &Lake, sql: &str) -> bool {
    counter(lake, sql, "column_cache_misses").await == "0"
}

fn sales(first: i64) -> Vec<u8> {
    let ids = || first..first + ROWS;
    let prices: Decimal128Array = ids()
        .map(|id| (id % 7 > 0).then_some(i128::from(id * id - 500)))
        .collect();
    let kinds: StringArray = ids()
        .map(|id| [None, Some("a"), Some("a kind with a long name")][id as usize % 3])
        .collect();
    let columns: [(_, ArrayRef); 4] = [
        ("id", longs(ids())),
        (
            "price",
            Arc::new(prices.with_precision_and_scale(18, 2).unwrap()),
        ),
        ("kind", Arc::new(kinds)),
        (
            "note",
            Arc::new(StringArray::from_iter_values(
                ids().map(|id| format!("the note of sale {id}")),
            )),
        ),
    ];
    in_row_groups(&batch(columns), 9000)
}

#[tokio::test]
async fn cached_columns_give_the_answers_of_the_engines_decoder() {
    let lake = Lake::start().await;
    let narrow = |values: [i32; 2]| Arc::new(Int32Array::from(values.to_vec())) as ArrayRef;
    let other = batch([
        ("extra", narrow([5, 20_000])),
        ("ID", narrow([70_000, 70_001])),
    ]);
    lake.write("t/k=0/a.parquet", sales(0));
    lake.write("t/k=1/b.parquet", in_row_groups(&other, 1));
    // A scan that reads a nested column bypasses the cache.
    lake.rows("CREATE TABLE $scratch.nested AS SELECT *, ARRAY[id] AS ids FROM lake.t")
        .await;
    let uncached = "(SELECT ids[0] AS id, price, kind, note, extra, dir0, k FROM $scratch.nested WHERE CARDINALITY(ids) = 1)";
    settle().await;
    let queries = [
        "SELECT SUM(price), COUNT(price) FROM lake.t x",
        "SELECT kind, MAX(note), SUM(price), SUM(id) FROM lake.t x GROUP BY kind ORDER BY kind",
        "SELECT * FROM lake.t x WHERE id IN (8999, 9000, 70000) ORDER BY id",
        "SELECT id, note, k FROM lake.t x ORDER BY id DESC LIMIT 3",
        "SELECT id FROM lake.t x ORDER BY price LIMIT 2",
        "SELECT COUNT(*), SUM(extra) FROM lake.t x WHERE price IS NULL",
        "SELECT k, COUNT(*) FROM lake.t x WHERE k = 1 OR id > 39990 GROUP BY k ORDER BY k",
        "SELECT a.note FROM lake.t a JOIN lake.t b ON a.id = b.extra ORDER BY 1",
    ];
    for sql in queries {
        let expected = lake.rows(&sql.replace("lake.t", uncached)).await;
        for _ in 0..2 {
            assert_eq!(lake.rows(sql).await, expected, "{sql}");
        }
        assert!(is_cached(&lake, sql).await, "{sql}");
    }
}

#[tokio::test]
async fn a_replaced_file_is_never_answered_from_the_cache() {
    let lake = Lake::start().await;
    for first in [100_000, 200_000] {
        lake.write("p.parquet", sales(first));
        lake.write("c.csv", format!("id\n{first}\n"));
        lake.write("j.json", format!("{{\"id\": {first}}}"));
        settle().await;
        for table in ["p", "c", "j"] {
            let sql = format!("SELECT MIN(id / 1) FROM lake.{table}");
            assert_eq!(lake.rows(&sql).await, [first.to_string()]);
            assert!(is_cached(&lake, &sql).await, "{sql}");
        }
    }
    lake.rows("ALTER TABLE lake.p REFRESH METADATA").await;
    assert!(!is_cached(&lake, "SELECT SUM(id) FROM lake.p").await);
}

#[tokio::test]
async fn one_text_file_is_cached_apart_for_each_way_of_reading_it() {
    let lake = Lake::start().await;
    lake.write("t/a.csv", "n,day\n1.50,01/02/2024\n");
    lake.write("t/b.csv", "n,day\nx,13/02/2024\n");
    settle().await;
    let cases = [
        ("lake.t ORDER BY n LIMIT 1", "1.50|2024-02-01T00:00:00"),
        (
            "TABLE(lake.t.a(dateOrder => 'month_first'))",
            "1.5|2024-01-02T00:00:00",
        ),
        ("TABLE(lake.t.a(inferTypes => false))", "1.50|01/02/2024"),
    ];
    for (from, row) in cases.repeat(2) {
        assert_eq!(
            lake.rows(&format!("SELECT * FROM {from}")).await,
            [row],
            "{from}"
        );
    }
}

#[tokio::test]
async fn the_cache_stays_within_half_of_query_memory() {
    let lake = Lake::start_with(Setup::new().env("GANGWAY_QUERY__MEMORY_LIMIT", "8 MiB")).await;
    (0..4).for_each(|file| lake.write(&format!("t{file}.parquet"), sales(0)));
    settle().await;
    for file in (0..4).cycle().take(12) {
        let sql = format!("SELECT COUNT(NULLIF(note, '')) FROM lake.t{file}");
        assert_eq!(lake.rows(&sql).await, [ROWS.to_string()]);
    }
    let mebibytes = lake.server.metric("column_cache_bytes") / f64::from(1 << 20);
    assert!((2.0..=4.0).contains(&mebibytes), "{mebibytes}");
}

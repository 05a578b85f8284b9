use std::fs;

use futures::future::join_all;

use super::listed;
use crate::files::{Lake, refuses};
use crate::harness::{Setup, eventually, rows};

async fn writable() -> Lake {
    Lake::start_with(Setup::new().env("GANGWAY_SOURCES__LAKE__WRITABLE", "true")).await
}

#[tokio::test]
async fn a_table_is_created_added_to_and_dropped() {
    let lake = writable().await;
    for table in ["$scratch.Totals", "lake.\"new\".folder.Totals"] {
        let created = lake
            .rows(&format!(
                "CREATE TABLE {table} AS SELECT 1 AS id, 'a' AS Name"
            ))
            .await;
        assert!(created[0].starts_with("0_0|1|"), "{created:?}");
        assert_eq!(
            lake.rows(&format!("INSERT INTO {table} VALUES (2, 'b'), (3, NULL)"))
                .await,
            ["2"]
        );
        assert_eq!(
            lake.rows(&format!(
                "INSERT INTO {table} SELECT id + 3, name FROM {table}"
            ))
            .await,
            ["3"]
        );
        assert_eq!(
            lake.rows(&format!("SELECT SUM(id), COUNT(name) FROM {table}"))
                .await,
            ["21|4"]
        );
        lake.refuses(
            &format!("CREATE TABLE {} AS SELECT 1 AS a", table.to_lowercase()),
            &["already exists"],
        )
        .await;
    }
    assert_eq!(
        listed(&lake.client).await,
        ["$scratch|Totals|TABLE", "lake.new.folder|Totals|TABLE"]
    );
    lake.rows("DROP TABLE $scratch.totals").await;
    lake.rows("DROP TABLE \"lake.new.folder\".totals").await;
    assert_eq!(listed(&lake.client).await, [""; 0]);
    assert!(!lake.path("new/folder/Totals").exists());
}

#[tokio::test]
async fn every_type_reads_back_as_it_was_written() {
    let lake = Lake::start().await;
    let query = "SELECT TRUE AS a, 1 AS b, 5000000000 AS c, 2.50 AS d, 1e3 AS e, CAST(1 AS FLOAT) AS f, 'é' AS g, \
                 CAST('x' AS VARBINARY) AS h, DATE '0001-01-01' AS i, TIME '01:02:03.456' AS j, \
                 TIMESTAMP '9999-12-31 23:59:59.999' AS k, INTERVAL '14' MONTH AS l, INTERVAL '-25' HOUR AS m, \
                 ARRAY[1, NULL] AS n, CONVERT_FROM('{\"x\": [\"y\"]}', 'JSON') AS o, MAP['k', 1] AS p, NULL AS q";
    let direct = lake.client.collect(query).await.unwrap();
    lake.rows(&format!("CREATE TABLE $scratch.t AS {query}"))
        .await;
    assert_eq!(
        lake.client
            .collect("SELECT * FROM $scratch.t")
            .await
            .unwrap(),
        direct
    );
    lake.rows(&format!("CREATE TABLE $scratch.blank AS {query} LIMIT 0"))
        .await;
    assert_eq!(
        lake.columns("$scratch.blank").await,
        lake.columns("$scratch.t").await
    );
    lake.rows(&format!("INSERT INTO $scratch.blank {query}"))
        .await;
    assert_eq!(
        lake.client
            .collect("SELECT * FROM $scratch.blank")
            .await
            .unwrap(),
        direct
    );
}

#[tokio::test]
async fn a_source_is_read_only_unless_marked() {
    let lake = Lake::start().await;
    lake.write("t.csv", "a\n1\n");
    for sql in [
        "CREATE TABLE lake.u AS SELECT 1 AS a",
        "INSERT INTO lake.t VALUES (1)",
        "DROP TABLE lake.t",
    ] {
        lake.refuses(sql, &["PERMISSION", "read-only"]).await;
    }
    assert_eq!(fs::read_dir(lake.path("")).unwrap().count(), 1);
}

#[tokio::test]
async fn files_of_others_are_never_deleted_or_shadowed() {
    let lake = writable().await;
    lake.write("t.csv", "a\n1\n");
    lake.write("hive/k=1/x.csv", "a\n1\n");
    lake.rows("CREATE TABLE lake.ours AS SELECT 1 AS a").await;
    lake.write("ours/notes.txt", "keep me");
    let cases = [
        ("DROP TABLE lake.t", "only tables that it wrote"),
        ("DROP TABLE lake.hive", "only tables that it wrote"),
        ("DROP TABLE lake", "only tables that it wrote"),
        ("DROP TABLE lake.ours", "notes.txt"),
        (
            "INSERT INTO lake.t VALUES (2)",
            "not a folder of Parquet files",
        ),
        ("CREATE TABLE lake.T AS SELECT 1 AS a", "already exists"),
        (
            "CREATE TABLE lake.hive.more AS SELECT 1 AS a",
            "itself a table",
        ),
        ("CREATE TABLE lake.t.more AS SELECT 1 AS a", "t is a file"),
        ("CREATE TABLE lake.\"..\".t AS SELECT 1 AS a", "hidden"),
        (
            "CREATE TABLE lake.\"../t\" AS SELECT 1 AS a",
            "without slashes",
        ),
        (
            "CREATE TABLE nowhere.t AS SELECT 1 AS a",
            "tables go in $scratch",
        ),
    ];
    for (sql, complaint) in cases {
        lake.refuses(sql, &[complaint]).await;
    }
    assert_eq!(
        listed(&lake.client).await,
        ["lake|hive|TABLE", "lake|ours|TABLE", "lake|t|TABLE"]
    );
}

#[tokio::test]
async fn a_table_is_its_owners_to_change() {
    let lake = Lake::start().await;
    let (bo, eve) = (
        lake.server.client_as("bo").await,
        lake.server.client_as("eve").await,
    );
    rows(&bo, "CREATE TABLE $scratch.t AS SELECT 1 AS a").await;
    assert_eq!(rows(&eve, "SELECT * FROM $scratch.t").await, ["1"]);
    for sql in ["INSERT INTO $scratch.t VALUES (2)", "DROP TABLE $scratch.t"] {
        refuses(&eve, sql, &["PERMISSION", "owner"]).await;
    }
    lake.rows("DROP TABLE $scratch.t").await;
}

#[tokio::test]
async fn a_write_that_fails_or_is_cancelled_leaves_nothing() {
    let lake = writable().await;
    lake.rows("CREATE TABLE lake.t AS SELECT CAST(0 AS BIGINT) AS a")
        .await;
    let drafts = || fs::read_dir(lake.path(".gangway-drafts")).unwrap().count();
    for write in ["CREATE TABLE lake.u AS", "INSERT INTO lake.t"] {
        let failing = format!(
            "{write} SELECT 1 / (100000 - \"value\") AS a FROM TABLE(generate_series(1, 100000))"
        );
        lake.refuses(&failing, &["zero"]).await;
        eventually("the cleaning", async || drafts() == 0).await;

        let endless =
            format!("{write} SELECT \"value\" AS a FROM TABLE(generate_series(1, 100000000000))");
        let mut running = lake.client.query(&endless).await.unwrap();
        eventually("the draft", async || drafts() == 1).await;
        running.cancel();
        running.collect().await.unwrap();
        eventually("the cleaning", async || drafts() == 0).await;
    }
    assert_eq!(listed(&lake.client).await, ["lake|t|TABLE"]);
    assert_eq!(lake.rows("SELECT COUNT(*) FROM lake.t").await, ["1"]);
}

#[tokio::test]
async fn of_racing_creates_one_wins_and_racing_inserts_all_do() {
    let lake = Lake::start().await;
    let creates = ["t", "T"]
        .repeat(4)
        .into_iter()
        .map(|name| format!("CREATE TABLE $scratch.{name} AS SELECT 1 AS a"));
    let outcomes = join_all(creates.map(async |sql| lake.client.collect(&sql).await)).await;
    assert_eq!(outcomes.iter().flatten().count(), 1);
    join_all((0..8).map(|_| lake.rows("INSERT INTO $scratch.t VALUES (1)"))).await;
    assert_eq!(lake.rows("SELECT SUM(a) FROM $scratch.t").await, ["9"]);
}

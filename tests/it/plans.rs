//! A kept plan is used again, and never gives an answer that a new one would not.

use std::time::Duration;

use gangway::client::{Client, Login};
use gangway::rpc::proto::ParameterValue;

use crate::harness::{Server, Setup, failure, lines, rows, write_file};

/// Runs `sql` often enough that its operators are kept too.
async fn repeated(client: &Client, sql: &str) -> Vec<String> {
    let first = rows(client, sql).await;
    for _ in 0..3 {
        assert_eq!(rows(client, sql).await, first, "{sql}");
    }
    first
}

/// A file that has only just changed is not trusted to stay as it is.
async fn let_files_settle() {
    tokio::time::sleep(Duration::from_millis(2100)).await;
}

fn lake() -> Server {
    let server = Setup::new().source("lake").start();
    write_file(&server.path("lake/t/part-1.csv"), "k,n\na,1\nb,2\na,3\n");
    server
}

#[tokio::test]
async fn every_kind_of_operator_gives_the_same_rows_each_time() {
    let server = lake();
    let client = server.client().await;
    let_files_settle().await;
    let cases: [(&str, &[&str]); 9] = [
        ("SELECT 1", &["1"]),
        ("SELECT n FROM lake.t WHERE k = 'a' LIMIT 1", &["1"]),
        ("SELECT n FROM lake.t ORDER BY n DESC LIMIT 2", &["3", "2"]),
        (
            "SELECT k, sum(n) FROM lake.t GROUP BY k ORDER BY k",
            &["a|4", "b|2"],
        ),
        (
            "SELECT min(n), count(DISTINCT k) FROM lake.t WHERE n > 1",
            &["2|2"],
        ),
        (
            "SELECT count(*) FROM lake.t x JOIN lake.t y ON x.k = y.k, lake.t z",
            &["15"],
        ),
        (
            "SELECT n FROM lake.t WHERE n = (SELECT max(n) FROM lake.t)",
            &["3"],
        ),
        (
            "SELECT sum(n) OVER (ORDER BY n) FROM lake.t ORDER BY 1",
            &["1", "3", "6"],
        ),
        (
            "SELECT k FROM lake.t UNION SELECT 'c' ORDER BY 1",
            &["a", "b", "c"],
        ),
    ];
    for (sql, expected) in cases {
        assert_eq!(repeated(&client, sql).await, expected, "{sql}");
    }
    assert_eq!(server.metric("plan_cache_hits_total"), 27.0);
}

#[tokio::test]
async fn a_changed_file_or_view_is_seen_by_the_next_run() {
    let server = lake();
    let client = server.client().await;
    let sum = async || repeated(&client, "SELECT sum(n) FROM reports.v").await;
    rows(&client, "CREATE VIEW reports.v AS SELECT n FROM lake.t").await;
    assert_eq!(sum().await, ["6"]);
    write_file(&server.path("lake/t/part-1.csv"), "k,n\na,1\nb,2\na,4\n");
    assert_eq!(sum().await, ["7"]);
    write_file(&server.path("lake/t/part-2.csv"), "n\n10\n");
    assert_eq!(sum().await, ["17"]);
    rows(
        &client,
        "CREATE OR REPLACE VIEW reports.v AS SELECT -n AS n FROM lake.t",
    )
    .await;
    assert_eq!(sum().await, ["-17"]);
    std::fs::remove_dir_all(server.path("lake/t")).unwrap();
    failure(&client, "SELECT sum(n) FROM reports.v").await;
}

#[tokio::test]
async fn the_clock_chance_and_live_tables_are_never_frozen() {
    let server = lake();
    let client = server.client().await;
    rows(
        &client,
        "CREATE VIEW reports.clock AS SELECT LOCALTIMESTAMP AS t",
    )
    .await;
    let changing = [
        "SELECT NOW()",
        "SELECT CURRENT_TIME FROM lake.t LIMIT 1",
        "SELECT t FROM reports.clock",
        "SELECT (SELECT CURRENT_TIMESTAMP)",
        "VALUES (CURRENT_TIMESTAMP)",
        "SELECT RANDOM()",
        "VALUES (RANDOM())",
        "SELECT count(*) FROM sys.jobs",
    ];
    for sql in changing {
        let mut seen = std::collections::HashSet::new();
        for _ in 0..4 {
            assert!(seen.insert(rows(&client, sql).await), "{sql}");
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

#[tokio::test]
async fn users_and_settings_do_not_share_plans() {
    let server = Setup::new()
        .source("lake")
        .env("GANGWAY_SOURCES__LAKE__USERS", "bo")
        .start();
    write_file(&server.path("lake/t.csv"), "n\n1\n2\n");
    let (bo, cy) = (server.client_as("bo").await, server.client_as("cy").await);
    assert_eq!(repeated(&bo, "SELECT USER").await, ["bo"]);
    assert_eq!(repeated(&cy, "SELECT USER").await, ["cy"]);
    assert_eq!(repeated(&bo, "SELECT n FROM lake.t").await, ["1", "2"]);
    failure(&cy, "SELECT n FROM lake.t").await;
    rows(&bo, r#"ALTER SESSION SET "exec.query.max_rows" = 1"#).await;
    assert_eq!(repeated(&bo, "SELECT n FROM lake.t").await, ["1"]);

    let properties = vec![("quoting".to_owned(), "BRACKET".to_owned())];
    let brackets = Client::connect(&Login {
        properties,
        ..server.login()
    })
    .await
    .unwrap();
    assert_eq!(repeated(&brackets, "SELECT 1 AS [n]").await, ["1"]);
    failure(&server.client().await, "SELECT 1 AS [n]").await;
}

async fn with_values(client: &Client, sql: &str, values: &[ParameterValue]) -> Vec<String> {
    let prepared = client.prepare(sql).await.unwrap();
    let mut run = client.execute(&prepared, values.to_vec()).await.unwrap();
    lines(&run.collect().await.unwrap())
}

fn long(value: i64) -> ParameterValue {
    ParameterValue {
        long_value: Some(value),
        ..Default::default()
    }
}

#[tokio::test]
async fn a_lookup_is_planned_once_and_answers_as_with_literals() {
    let server = Setup::new().source("lake").start();
    let file = server.path("lake/t.csv");
    write_file(&file, "n,f,s\n1,-0.0,a\n2,1.5,b\n3,,\n,2.0,2\n");
    let_files_settle().await;
    let client = server.client().await;
    let open = [
        "SELECT s FROM lake.t WHERE n = ?",
        "SELECT n FROM lake.t WHERE ? = f OR n > ?",
        "SELECT n FROM lake.t WHERE n BETWEEN ? AND 2 ORDER BY n DESC LIMIT 1",
        "SELECT count(*), max(m) FROM (SELECT n + 1 AS m FROM lake.t) t WHERE m <> ?",
    ];
    let closed = [
        "SELECT n FROM lake.t ORDER BY n LIMIT ?",
        "SELECT n + ? FROM lake.t WHERE n >= ?",
        "SELECT n FROM lake.t WHERE n IN (?, 3)",
    ];
    for (statements, hits) in [(&open[..], 3.0), (&closed[..], 0.0)] {
        for sql in statements {
            let before = server.metric("plan_cache_hits_total");
            for value in 0..4 {
                let values = vec![long(value); sql.matches('?').count()];
                let literal = rows(&client, &sql.replace('?', &value.to_string())).await;
                assert_eq!(
                    with_values(&client, sql, &values).await,
                    literal,
                    "{sql} with {value}"
                );
            }
            assert_eq!(
                server.metric("plan_cache_hits_total") - before,
                hits,
                "{sql}"
            );
        }
    }
    let text = ParameterValue {
        string_value: Some("2".to_owned()),
        ..Default::default()
    };
    assert_eq!(with_values(&client, open[0], &[text]).await, ["b"]);
    write_file(&file, "n,f,s\n1,0.5,z\n");
    assert_eq!(with_values(&client, open[0], &[long(1)]).await, ["z"]);
}

//! The machine runs short, or the code is wrong: those affected get an error,
//! and the server recovers by itself.

use std::fs;
use std::path::Path;

use gangway::client::Client;
use gangway::error::ErrorKind;
use rustix::process::Resource;
use tokio::net::TcpStream;

use crate::harness::{Server, Setup, eventually, failure, rows, series, write_file};
use crate::overload::assert_idle;

/// A sort of about 160 MB.
fn large_sort() -> String {
    let text = r#"CAST("value" * 7919 % 400000 AS VARCHAR) || REPEAT('.', 400)"#;
    format!("SELECT {text} AS s FROM {} ORDER BY s", series(400_000))
}

fn with_little_memory() -> Server {
    Setup::new()
        .env("GANGWAY_QUERY__MEMORY_LIMIT", "32 MiB")
        .start()
}

fn files_beneath(path: &Path) -> usize {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flatten()
            .map(|entry| files_beneath(&entry.path()))
            .sum(),
        Err(_) => path.exists().into(),
    }
}

async fn assert_leaves_no_spill(server: &Server) {
    eventually("no spill files", async || {
        files_beneath(&server.path("state/spill")) == 0
    })
    .await;
    eventually("no memory", async || {
        server.metric("query_memory_bytes") == 0.0
    })
    .await;
}

async fn cancel_when(client: &Client, sql: &str, is_due: impl AsyncFnMut() -> bool) {
    let mut query = client.query(sql).await.unwrap();
    eventually("the moment to cancel", is_due).await;
    query.cancel();
    query.collect().await.unwrap();
    assert!(query.was_canceled());
}

/// A limit on the size of files stands in for a full disk, which needs root.
#[tokio::test]
async fn a_write_that_the_disk_refuses_fails_its_statement_and_leaves_nothing() {
    let server = with_little_memory();
    let client = server.client().await;
    let noise = format!(
        r#"SELECT MD5(CAST("value" AS VARCHAR)) AS s FROM {}"#,
        series(50_000)
    );
    let insert = format!("INSERT INTO $scratch.t {noise}");
    rows(&client, "CREATE TABLE $scratch.t AS SELECT 'first' AS s").await;

    let before = server.limit(Resource::Fsize, Some(100 << 10));
    for sql in [
        &format!("CREATE TABLE $scratch.u AS {noise}"),
        &insert,
        &large_sort(),
    ] {
        let error = failure(&client, sql).await;
        assert!(
            matches!(error.kind, ErrorKind::DataWrite | ErrorKind::Resource),
            "{error}"
        );
        assert!(error.message.contains("File too large"), "{error}");
    }
    assert_leaves_no_spill(&server).await;
    assert_eq!(
        rows(&client, "SHOW TABLES IN $scratch").await,
        ["$scratch|t"]
    );
    assert_eq!(
        rows(&client, "SELECT count(*) FROM $scratch.t").await,
        ["1"]
    );

    server.limit(Resource::Fsize, before);
    rows(&client, &insert).await;
    assert_eq!(
        rows(&client, "SELECT count(*) FROM $scratch.t").await,
        ["50001"]
    );
}

#[tokio::test]
async fn without_descriptors_a_query_fails_whole_and_later_works() {
    let server = Setup::new().source("lake").start();
    for part in 0..20 {
        write_file(&server.path(&format!("lake/t/part-{part}.csv")), "n\n1\n");
    }
    let client = server.client().await;
    server.limit(Resource::Nofile, Some(64));
    let mut sockets = Vec::new();
    for _ in 0..100 {
        sockets.push(TcpStream::connect(server.address("rpc")).await.unwrap());
    }
    eventually("none is left", async || {
        server.log().contains("cannot accept")
    })
    .await;

    for sql in [
        "SELECT count(*) FROM lake.t",
        "SHOW TABLES IN lake",
        "CREATE TABLE $scratch.u AS SELECT 1 AS n",
    ] {
        let error = failure(&client, sql).await;
        assert!(
            error.message.contains("Too many open files"),
            "{sql}: {error}"
        );
    }
    assert_eq!(rows(&client, "SELECT 1").await, ["1"]);
    drop(sockets);
    let newcomer = server.client().await;
    eventually("they close", async || {
        server.metric("connections_active") == 2.0
    })
    .await;
    assert_eq!(rows(&newcomer, "SELECT count(*) FROM lake.t").await, ["20"]);
}

#[tokio::test]
async fn a_cancel_frees_the_spill_files() {
    let server = with_little_memory();
    let has_spilled = async || files_beneath(&server.path("state/spill")) > 0;
    cancel_when(&server.client().await, &large_sort(), has_spilled).await;
    assert_leaves_no_spill(&server).await;
}

#[tokio::test]
async fn a_cancel_stops_the_listing_of_50_000_files() {
    let server = Setup::new().source("lake").start();
    let first = server.path("lake/t/part-0.csv");
    write_file(&first, "n\n1\n");
    for part in 1..50_000 {
        fs::hard_link(&first, server.path(&format!("lake/t/part-{part}.csv"))).unwrap();
    }
    let client = server.client().await;
    cancel_when(&client, "SELECT sum(n) FROM lake.t", async || true).await;
    assert_eq!(
        rows(
            &client,
            "SELECT status FROM sys.jobs WHERE running_ms = 0 AND query LIKE '%sum(n) FROM lake.t'"
        )
        .await,
        ["CANCELED"]
    );
    drop(client);
    assert_idle(&server).await;
}

/// Only a debug build has the function that panics.
#[cfg(debug_assertions)]
#[tokio::test]
async fn a_panic_fails_its_query_and_no_other() {
    let server = Server::start();
    let (client, other) = (server.client().await, server.client().await);
    let mut bystander = other
        .query(&format!("SELECT * FROM {}", series(2_000_000)))
        .await
        .unwrap();
    // While planning, in the polling task, and in a partition's task.
    for sql in [
        "SELECT debug_panic(1)".to_owned(),
        format!(r#"SELECT debug_panic("value") FROM {}"#, series(10)),
        format!(
            r#"SELECT "value" % 7, sum(debug_panic("value")) FROM {} GROUP BY 1"#,
            series(200_000)
        ),
    ] {
        let error = failure(&client, &sql).await;
        assert!(
            error.kind == ErrorKind::System && error.message.contains("debug_panic"),
            "{error}"
        );
    }
    let batches = bystander.collect().await.unwrap();
    assert_eq!(
        batches.iter().map(|batch| batch.num_rows()).sum::<usize>(),
        2_000_000
    );
    assert_eq!(rows(&client, "SELECT 1").await, ["1"]);
    assert_leaves_no_spill(&server).await;
}

//! A query's states, and cancel, pause and resume in each of them.

use std::time::Duration;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use gangway::client::{Client, Rows};
use gangway::error::ErrorKind;
use gangway::rpc::proto::{self, WorkloadClass};
use uuid::Uuid;

use crate::harness::{
    START_PAUSED, Server, Setup, endless, eventually, failure, lines, rows, series, write_file,
};

async fn column(watcher: &Client, id: Uuid, column: &str) -> String {
    rows(
        watcher,
        &format!("SELECT {column} FROM sys.jobs WHERE job_id = '{id}'"),
    )
    .await
    .remove(0)
}

async fn reaches(watcher: &Client, id: Uuid, state: &str) {
    eventually(state, async || column(watcher, id, "status").await == state).await;
}

async fn cancel(watcher: &Client, mut query: Rows) {
    query.cancel();
    query.collect().await.unwrap();
    assert!(query.was_canceled());
    assert_eq!(column(watcher, query.id(), "status").await, "CANCELED");
}

fn one_at_a_time() -> Server {
    Setup::new().env("GANGWAY_QUERY__MAX_RUNNING", "1").start()
}

#[tokio::test]
async fn ended_queries_keep_their_state_rows_and_error() {
    let server = Server::start();
    let client = server.client().await;
    rows(&client, "VALUES (1), (2)").await;
    failure(&client, "SELECT nope").await;
    let jobs = rows(&client, "SELECT status, user_name, rows_returned, query, error_msg LIKE '%nope%' FROM sys.jobs WHERE status IN ('COMPLETED', 'FAILED') ORDER BY 1").await;
    assert_eq!(
        jobs,
        [
            "COMPLETED|ana|2|VALUES (1), (2)|NULL",
            "FAILED|ana|0|SELECT nope|true"
        ]
    );
}

#[tokio::test]
async fn cancel_works_while_queued_running_and_paused() {
    let server = one_at_a_time();
    let (client, watcher) = (server.client().await, server.client().await);
    let running = client.query(&endless()).await.unwrap();
    reaches(&watcher, running.id(), "RUNNING").await;
    let queued = client.query(&endless()).await.unwrap();
    eventually("a queue", async || {
        server.metric(r#"command_pool_depth{lane="running"}"#) == 1.0
    })
    .await;
    assert_eq!(column(&watcher, queued.id(), "status").await, "QUEUED");
    assert!(
        !client
            .call(proto::GetTablesReq::default())
            .await
            .unwrap()
            .is_empty()
    );
    rows(&client, START_PAUSED).await;
    let paused = client.query("SELECT 1").await.unwrap();
    reaches(&watcher, paused.id(), "PAUSED").await;

    for query in [queued, paused, running] {
        cancel(&watcher, query).await;
    }
    eventually("no live jobs", async || server.metric("jobs_active") == 0.0).await;
}

#[tokio::test]
async fn the_handle_and_a_cancel_do_not_wait_for_planning() {
    let server = Setup::new().source("lake").start();
    // Its types are inferred from the whole file.
    write_file(
        &server.path("lake/big.csv"),
        format!("a,b\n{}", "1,2024-03-10\n".repeat(6_000_000)),
    );
    let client = server.client().await;
    let planning = client.query("SELECT * FROM lake.big").await.unwrap();
    reaches(&client, planning.id(), "PLANNING").await;
    cancel(&client, planning).await;
}

#[tokio::test]
async fn the_pool_goes_by_priority_then_arrival() {
    let server = one_at_a_time();
    let client = server.client().await;
    let mut running = client.query(&endless()).await.unwrap();
    reaches(&client, running.id(), "RUNNING").await;
    let mut waiting = Vec::new();
    for class in [
        WorkloadClass::Background,
        WorkloadClass::General,
        WorkloadClass::General,
        WorkloadClass::Realtime,
    ] {
        let priority = Some(proto::QueryPriority {
            workload_class: Some(class.into()),
        });
        let query = proto::RunQuery {
            plan: Some(endless()),
            priority,
            ..Default::default()
        };
        waiting.push(Some(client.run(query).await.unwrap()));
    }
    eventually("a queue", async || {
        server.metric(r#"command_pool_depth{lane="running"}"#) == 4.0
    })
    .await;
    for next in [3, 1, 2, 0] {
        cancel(&client, running).await;
        running = waiting[next].take().unwrap();
        reaches(&client, running.id(), "RUNNING").await;
    }
}

#[tokio::test]
async fn past_the_limit_of_live_queries_comes_a_resource_error() {
    let server = Setup::new().env("GANGWAY_QUERY__MAX_LIVE", "1").start();
    let client = server.client().await;
    let live = client.query(&endless()).await.unwrap();
    let error = failure(&client, "SELECT 1").await;
    assert!(
        error.kind == ErrorKind::Resource && error.message.contains("query.max_live"),
        "{error}"
    );
    drop(live);
    eventually("room", async || client.collect("SELECT 1").await.is_ok()).await;
}

#[tokio::test]
async fn a_query_that_starts_paused_waits_for_either_kind_of_resume() {
    let server = Server::start();
    let (client, watcher) = (server.client().await, server.client().await);
    rows(&client, START_PAUSED).await;
    for by_rpc in [true, false] {
        let mut query = client.query("SELECT 7").await.unwrap();
        reaches(&watcher, query.id(), "PAUSED").await;
        assert_eq!(column(&watcher, query.id(), "rows_returned").await, "0");
        match by_rpc {
            true => assert!(client.resume(query.id()).await.unwrap()),
            false => drop(rows(&client, &format!("RESUME QUERY '{}'", query.id())).await),
        }
        assert_eq!(lines(&query.collect().await.unwrap()), ["7"]);
    }
}

#[tokio::test]
async fn pausing_in_mid_result_loses_and_repeats_no_row() {
    let server = Server::start();
    let (client, watcher) = (server.client().await, server.client().await);
    let mut query = client
        .query(&format!("SELECT * FROM {}", series(20_000_000)))
        .await
        .unwrap();
    let (id, first) = (query.id(), query.next().await.unwrap().unwrap());
    rows(&watcher, &format!("PAUSE QUERY '{id}'")).await;
    let reader = tokio::spawn(async move { query.collect().await.unwrap() });
    reaches(&watcher, id, "PAUSED").await;
    let sent = column(&watcher, id, "rows_returned").await;
    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
    assert_eq!(column(&watcher, id, "rows_returned").await, sent);

    assert!(watcher.resume(id).await.unwrap());
    let batches = [vec![first], reader.await.unwrap()].concat();
    let values = batches
        .iter()
        .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values());
    assert!(values.copied().eq(1..=20_000_000));
}

#[tokio::test]
async fn paused_and_stalled_queries_leave_the_pool_to_others() {
    let server = one_at_a_time();
    let (stalled, client) = (server.client().await, server.client().await);
    let unread = stalled
        .query(&format!("SELECT * FROM {}", series(1 << 40)))
        .await
        .unwrap();
    let paused = client.query(&endless()).await.unwrap();
    reaches(&client, paused.id(), "RUNNING").await;
    rows(&client, &format!("PAUSE QUERY '{}'", paused.id())).await;
    assert_eq!(
        rows(
            &client,
            &format!("SELECT sum(\"value\") FROM {}", series(4))
        )
        .await,
        ["10"]
    );
    assert!(server.metric("rpc_user_peak") < 4e6);
    cancel(&client, unread).await;
}

#[tokio::test]
async fn only_the_owner_or_an_admin_sees_and_steers_a_query() {
    let server = Server::start();
    let (admin, owner, other) = (
        server.client().await,
        server.client_as("bo").await,
        server.client_as("cy").await,
    );
    let mut query = owner.query(&endless()).await.unwrap();
    let id = query.id();
    assert!(!other.cancel(id).await.unwrap() && !other.resume(id).await.unwrap());
    for verb in ["CANCEL", "PAUSE", "RESUME"] {
        assert_eq!(
            failure(&other, &format!("{verb} QUERY '{id}'")).await.kind,
            ErrorKind::Permission
        );
    }
    for table in ["jobs", "connections"] {
        let sql = format!("SELECT DISTINCT user_name FROM sys.{table} ORDER BY 1");
        assert_eq!(rows(&other, &sql).await, ["cy"]);
        assert_eq!(rows(&admin, &sql).await, ["ana", "bo", "cy"]);
    }
    assert!(other.cancel(Uuid::new_v4()).await.unwrap());

    // The owner did not ask for it, and must not take it for the end of the rows.
    rows(&admin, &format!("CANCEL QUERY '{id}'")).await;
    assert_eq!(
        query.collect().await.unwrap_err().message,
        "The query was cancelled by ana"
    );
    assert!(
        failure(&admin, &format!("CANCEL QUERY '{id}'"))
            .await
            .message
            .contains("has ended")
    );
}

#[tokio::test]
async fn a_closed_connection_cancels_its_queries() {
    let server = Server::start();
    let watcher = server.client().await;
    let mut peer = crate::peer::Peer::log_in(&server, "Dremio").await;
    peer.run(2, &endless()).await;
    let (_, id) = peer
        .expect::<proto::QueryId>(proto::RpcMode::Response, proto::RpcType::QueryHandle)
        .await;
    reaches(&watcher, id.into(), "RUNNING").await;
    drop(peer);
    reaches(&watcher, id.into(), "CANCELED").await;
}

#[tokio::test]
async fn a_cancelled_write_leaves_no_table() {
    let server = Server::start();
    let client = server.client().await;
    let write = client
        .query(&format!(
            "CREATE TABLE \"$scratch\".t AS SELECT * FROM {}",
            series(1 << 40)
        ))
        .await
        .unwrap();
    reaches(&client, write.id(), "RUNNING").await;
    cancel(&client, write).await;
    failure(&client, "SELECT * FROM \"$scratch\".t").await;
    rows(&client, "CREATE TABLE \"$scratch\".t AS SELECT 1 AS n").await;
}

#[tokio::test]
async fn a_cancel_frees_the_threads_of_a_join_that_multiplies_its_rows() {
    let server = Server::start();
    let client = server.client().await;
    let (many, few) = (series(1_000_000), series(8000));
    let sql =
        format!("SELECT max(a.v % 7 * b.v % 5 * c.v) FROM {many} a(v), {few} b(v), {few} c(v)");
    let query = client.query(&sql).await.unwrap();
    eventually("it has its inputs", async || {
        server.metric("query_memory_bytes") > 0.0
    })
    .await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    cancel(&client, query).await;
    eventually("it has let go", async || {
        server.metric("query_memory_bytes") == 0.0
    })
    .await;
}

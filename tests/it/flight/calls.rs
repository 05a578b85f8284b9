//! Logins, sessions, tickets and cancels.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use arrow_flight::{Action, CancelFlightInfoRequest, FlightInfo};
use futures::TryStreamExt;
use prost::Message;
use rustix::process::Signal;
use tonic::Code;

use super::{Flight, status};
use crate::harness::{
    ADMIN, PASSWORD, Server, Setup, endless, eventually, lines, rows, series, write_file,
};

async fn cancel(client: &mut Flight, info: &FlightInfo) -> Result<(), Code> {
    let request = CancelFlightInfoRequest::new(info.clone()).encode_to_vec();
    let reply = client
        .0
        .do_action(Action::new("CancelFlightInfo", request))
        .await;
    reply.map(drop).map_err(|error| status(error).code())
}

#[test]
fn the_port_can_be_chosen_hunted_for_and_turned_off() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let refused = Setup::new()
        .args(["--flight-port", &port.to_string()])
        .try_start();
    assert!(refused.err().unwrap().contains("--flight-port"));
    let hunter = Setup::new()
        .args(["--port-hunting", "--flight-port", &(port - 333).to_string()])
        .start();
    assert!(hunter.address("flight").port() > port);
    for off in [
        Setup::new().args(["--no-flight"]),
        Setup::new().env("GANGWAY_FLIGHT__ENABLED", "false"),
    ] {
        assert!(!off.start().ready_line.contains("flight"));
    }
}

#[tokio::test]
async fn a_call_needs_a_token_that_is_real_and_in_use() {
    let server = Setup::new()
        .env("GANGWAY_FLIGHT__TOKEN_TIMEOUT", "2s")
        .start();
    let mut stranger = Flight::connect(&server).await;
    assert_eq!(stranger.failure("SELECT 1").await, Code::Unauthenticated);
    let wrong_password = stranger.0.handshake(ADMIN, "guess").await.unwrap_err();
    let unknown_user = stranger.0.handshake("nobody", PASSWORD).await.unwrap_err();
    assert_eq!(wrong_password.to_string(), unknown_user.to_string());
    stranger.0.set_token("0".repeat(64));
    assert_eq!(stranger.failure("SELECT 1").await, Code::Unauthenticated);

    let mut client = Flight::admin(&server).await;
    tokio::time::sleep(Duration::from_millis(2100)).await;
    assert_eq!(client.failure("SELECT 1").await, Code::Unauthenticated);
    let log = server.log();
    assert!(!log.contains(client.0.token().unwrap()) && !log.contains(PASSWORD));
}

#[tokio::test]
async fn a_removed_user_loses_their_token_and_their_queries() {
    let server = Server::start();
    let mut client = Flight::user(&server, "bo").await;
    let mut running = client.stream(&endless()).await;
    server.setup.user(&["remove", "bo"], "");
    assert_eq!(
        status(running.try_next().await.unwrap_err()).code(),
        Code::PermissionDenied
    );
    assert_eq!(client.failure("SELECT 1").await, Code::Unauthenticated);
}

#[tokio::test]
async fn a_session_keeps_its_settings_while_its_headers_repeat() {
    let server = Setup::new().source("lake").source("pond").start();
    write_file(&server.path("lake/t.csv"), "n\n1\n2\n");
    write_file(&server.path("pond/t.csv"), "n\n3\n4\n");
    let mut client = Flight::admin(&server).await;
    for (header, value) in [
        ("schema", "lake"),
        ("quoting", "BRACKET"),
        ("routing_tag", "x"),
        ("routing_queue", "High Cost"),
    ] {
        client.0.set_header(header, value);
    }
    assert_eq!(client.rows("SELECT [n] FROM t").await, ["1", "2"]);
    client.rows("USE pond").await;
    client
        .rows("ALTER SESSION SET [exec.query.max_rows] = 1")
        .await;
    assert_eq!(client.rows("SELECT n FROM t").await, ["3"]);
    assert_eq!(
        Flight::admin(&server)
            .await
            .failure("SELECT n FROM t")
            .await,
        Code::InvalidArgument
    );
    assert_eq!(
        client
            .rows("SELECT DISTINCT batch_format FROM sys.connections")
            .await,
        ["ARROW_FLIGHT"]
    );
    client.0.set_header("impersonation_target", "bo");
    assert_eq!(client.failure("SELECT 1").await, Code::Unauthenticated);
}

#[tokio::test]
async fn a_statement_runs_once_whether_or_not_it_is_read() {
    let server = Server::start();
    let mut client = Flight::admin(&server).await;
    client
        .info("CREATE TABLE $scratch.t AS SELECT 1 AS n")
        .await
        .unwrap();
    let insert = client
        .info("INSERT INTO $scratch.t VALUES (2)")
        .await
        .unwrap();
    assert_eq!(lines(&client.read(&insert).await.unwrap()), ["1"]);
    assert_eq!(
        client.read(&insert).await.unwrap_err().code(),
        Code::InvalidArgument
    );
    let update = client
        .0
        .execute_update("INSERT INTO $scratch.t VALUES (3), (4)".to_owned(), None);
    assert_eq!(update.await.unwrap(), 2);
    assert_eq!(client.rows("SELECT sum(n) FROM $scratch.t").await, ["10"]);
    assert_eq!(client.rows("SELECT count(*) FROM sys.jobs").await, ["5"]);
}

#[tokio::test]
async fn a_ticket_serves_only_its_owner_and_not_for_ever() {
    let server = Server::start();
    let (mut bo, mut cy) = (
        Flight::user(&server, "bo").await,
        Flight::user(&server, "cy").await,
    );
    let info = bo
        .info(&format!("SELECT count(*) FROM {}", series(100_000)))
        .await
        .unwrap();
    assert_eq!(
        cy.read(&info).await.unwrap_err().code(),
        Code::InvalidArgument
    );
    assert_eq!(cancel(&mut cy, &info).await, Err(Code::PermissionDenied));
    assert_eq!(lines(&bo.read(&info).await.unwrap()), ["100000"]);

    let server = Setup::new()
        .env("GANGWAY_FLIGHT__TICKET_TIMEOUT", "200ms")
        .start();
    let mut client = Flight::admin(&server).await;
    let abandoned = client.info(&endless()).await.unwrap();
    eventually("it expires", async || server.metric("jobs_active") == 0.0).await;
    let refusal = client.read(&abandoned).await.unwrap_err();
    assert!(
        refusal.message().contains("flight.ticket_timeout"),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_cancel_or_a_dropped_stream_ends_its_query() {
    let server = Server::start();
    let (mut client, watcher) = (Flight::admin(&server).await, server.client().await);
    let info = client.info(&endless()).await.unwrap();
    let mut cancelled = client.open(&info).await.unwrap();
    cancel(&mut client, &info).await.unwrap();
    assert_eq!(
        status(cancelled.try_next().await.unwrap_err()).code(),
        Code::Cancelled
    );

    drop(client.stream(&endless()).await);
    let cancels = "SELECT count(*) FROM sys.jobs WHERE status = 'CANCELED'";
    eventually("both end", async || rows(&watcher, cancels).await == ["2"]).await;
}

#[tokio::test]
async fn a_result_is_empty_with_a_batch_or_fails_but_is_never_short() {
    let server = Server::start();
    let mut client = Flight::admin(&server).await;
    let empty = client.collect("SELECT 1 AS a WHERE 1 = 0").await.unwrap();
    assert_eq!(Vec::from_iter(empty.iter().map(RecordBatch::num_rows)), [0]);
    let late = format!(r#"SELECT 1 / (900000 - "value") FROM {}"#, series(900_000));
    assert_eq!(client.failure(&late).await, Code::InvalidArgument);
}

#[tokio::test]
async fn a_value_beneath_a_null_is_not_sent() {
    let server = Server::start();
    let sql = format!(r#"SELECT NULLIF("value", 2) FROM {}"#, series(3));
    let batches = Flight::admin(&server).await.collect(&sql).await.unwrap();
    assert_eq!(
        batches[0].column(0).as_primitive::<Int64Type>().values(),
        &[1, 0, 3]
    );
}

#[tokio::test]
async fn a_prepared_statement_takes_new_values_and_an_update_many_rows() {
    let server = Server::start();
    let mut client = Flight::admin(&server).await;
    let numbers = |values: &[i64]| {
        RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(values.to_vec())) as _)])
            .unwrap()
    };
    client
        .rows("CREATE TABLE $scratch.t AS SELECT 1 AS n")
        .await;
    let mut insert = client
        .0
        .prepare("INSERT INTO $scratch.t VALUES (6 / ?)".to_owned(), None)
        .await
        .unwrap();
    insert.set_parameters(numbers(&[1, 2])).unwrap();
    assert_eq!(insert.execute_update().await.unwrap(), 2);
    insert.set_parameters(numbers(&[3, 0])).unwrap();
    assert!(
        status(insert.execute_update().await.unwrap_err())
            .message()
            .contains("row 2")
    );

    let mut query = client
        .0
        .prepare("SELECT sum(n) FROM $scratch.t WHERE n > ?".to_owned(), None)
        .await
        .unwrap();
    for (bound, sum) in [(0, "12"), (2, "9")] {
        query.set_parameters(numbers(&[bound])).unwrap();
        let info = query.execute().await.unwrap();
        assert_eq!(lines(&client.read(&info).await.unwrap()), [sum]);
    }
}

#[tokio::test]
async fn a_drain_lets_a_stream_finish() {
    let mut server = Server::start();
    let mut client = Flight::admin(&server).await;
    let stream = client
        .stream(&format!("SELECT * FROM {}", series(3_000_000)))
        .await;
    server.signal(Signal::TERM);
    let rows = stream.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows()));
    assert_eq!(rows.await.unwrap(), 3_000_000);
    assert!(
        tokio::task::spawn_blocking(move || server.wait())
            .await
            .unwrap()
            .success()
    );
}

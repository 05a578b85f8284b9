//! Flight clients that stall, die or flood cost the others nothing.

use futures::TryStreamExt;
use futures::future::join_all;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tonic::Code;

use super::Flight;
use crate::harness::{ADMIN, Server, Setup, series};
use crate::overload::{
    assert_closed_by_server, assert_idle, assert_serves, assert_stalled_reader_holds_little,
    count_up, until_writes_stall,
};

/// The preface of HTTP/2, empty settings, and the start of a call without credentials.
const OPENING: &[u8] =
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0\0\0\x03\x01\x04\0\0\0\x01\x83\x86\x84";

fn numbers(last: u64) -> String {
    format!("SELECT * FROM {}", series(last))
}

/// Reads 1 to `last`, each once and in order, with `pause` before the first batch.
async fn read_series(client: &mut Flight, last: u64, pause: impl Future<Output = ()>) {
    let (mut stream, mut next) = (client.stream(&numbers(last)).await, 1);
    pause.await;
    while let Some(batch) = stream.try_next().await.unwrap() {
        next = count_up(&batch, next);
    }
    assert_eq!(next.cast_unsigned(), last + 1);
}

#[tokio::test]
async fn a_reader_that_stalls_holds_little_and_then_gets_every_row() {
    let server = Server::start();
    let stall = assert_stalled_reader_holds_little(&server);
    read_series(&mut Flight::admin(&server).await, 5_000_000, stall).await;
    assert_idle(&server).await;
}

#[tokio::test]
async fn two_hundred_stalled_readers_leave_room_for_a_new_client() {
    let server = Server::start();
    let mut stalled = Vec::new();
    for _ in 0..200 {
        let mut client = Flight::admin(&server).await;
        stalled.push((client.stream(&numbers(1 << 60)).await, client));
    }
    until_writes_stall(&server).await;
    assert_eq!(server.metric("jobs_active"), 200.0);

    assert_serves(&server).await;
    read_series(&mut Flight::user(&server, "cy").await, 500_000, async {}).await;
    assert!(server.metric("rpc_user_peak") <= server.metric("rpc_user_maximum"));
    drop(stalled);
    assert_idle(&server).await;
}

#[tokio::test]
async fn tickets_that_nobody_reads_do_not_lock_their_user_out() {
    let server = Server::start();
    let mut client = Flight::admin(&server).await;
    for _ in 0..800 {
        client.info(&numbers(1 << 60)).await.unwrap();
    }
    assert_eq!(client.rows("SELECT 1").await, ["1"]);
    assert_eq!(server.metric("rpc_sent_rows_total"), 1.0);
}

#[tokio::test]
async fn a_client_that_never_logs_in_is_closed_at_any_byte() {
    let server = Setup::new()
        .env("GANGWAY_RPC__HANDSHAKE_TIMEOUT", "1s")
        .start();
    let mut silent = Vec::new();
    for sent in 0..=OPENING.len() {
        for is_killed in [false, true] {
            let mut socket = TcpStream::connect(server.address("flight")).await.unwrap();
            socket.write_all(&OPENING[..sent]).await.unwrap();
            match is_killed {
                true => socket.set_zero_linger().unwrap(),
                false => silent.push(socket),
            }
        }
    }
    join_all(silent.into_iter().map(assert_closed_by_server)).await;
    assert_idle(&server).await;
    assert!(!server.log().contains("panicked"));
}

#[tokio::test]
async fn a_huge_request_is_refused_and_before_a_login_is_not_even_read() {
    let server = Server::start();
    let huge = " ".repeat(33 << 20);
    assert_eq!(
        Flight::connect(&server).await.failure(&huge).await,
        Code::Unauthenticated
    );
    assert_eq!(server.metric("rpc_user_peak"), 0.0);
    let mut client = Flight::admin(&server).await;
    assert_eq!(client.failure(&huge).await, Code::ResourceExhausted);
    assert_eq!(client.rows("SELECT 1").await, ["1"]);
}

#[tokio::test]
async fn a_flood_of_wrong_passwords_spares_those_logged_in() {
    let server = Setup::new()
        .env("GANGWAY_RPC__HANDSHAKE_TIMEOUT", "60s")
        .start();
    let mut logged_in = Flight::user(&server, "bo").await;
    let guesses = (0..15).map(async |_| {
        let refusal = Flight::connect(&server)
            .await
            .0
            .handshake(ADMIN, "guess")
            .await;
        refusal.unwrap_err().to_string()
    });
    let (refusals, ()) = tokio::join!(
        join_all(guesses),
        read_series(&mut logged_in, 500_000, async {})
    );
    assert!(
        refusals
            .iter()
            .all(|text| text.contains("password is wrong")),
        "{refusals:?}"
    );
}

//! Clients that stall, die or flood must cost the others nothing, and leave
//! nothing behind. Settings are the defaults, unless a test sets one.

use std::time::Duration;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::future::join_all;
use gangway::client::{Client, Login};
use gangway::error::ErrorKind;
use gangway::rpc::frame::{Frame, Header};
use gangway::rpc::proto::{GetTablesReq, QueryType, RpcMode, RpcType, RunQuery};
use prost::Message;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt, sink};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::harness::{ADMIN, PASSWORD, Server, Setup, eventually, rows, series};

pub const MIB: f64 = (1 << 20) as f64;
/// Only keeps a fault from hanging the test.
const PATIENCE: Duration = Duration::from_secs(60);
/// More rows than any test lives to read.
const ENDLESS: i64 = 1 << 60;

fn numbers(last: i64) -> String {
    format!("SELECT * FROM {}", series(last.unsigned_abs()))
}

fn bytes_of(frame: Frame) -> Vec<u8> {
    frame.into_chunks().flatten().collect()
}

fn request(call: RpcType, body: &impl Message) -> Vec<u8> {
    bytes_of(Frame::new(Header::new(RpcMode::Request, 1, call), body))
}

fn hello(server: &Server) -> Vec<u8> {
    request(RpcType::Handshake, &server.login().handshake())
}

fn query(sql: String) -> Vec<u8> {
    let query = RunQuery {
        r#type: Some(QueryType::Sql.into()),
        plan: Some(sql),
        ..RunQuery::default()
    };
    request(RpcType::RunQuery, &query)
}

/// The first bytes of a request of `length` bytes.
fn start_of_request(call: RpcType, length: usize) -> Vec<u8> {
    let mut start = Vec::new();
    prost::encode_length_delimiter(length, &mut start).unwrap();
    start.extend(&request(call, &())[1..]);
    start.resize(100, 0);
    start
}

fn with_small_budget() -> Server {
    let setup = Setup::new().env("GANGWAY_RPC__MEMORY_MAXIMUM", "16 MiB");
    setup
        .env("GANGWAY_RPC__MEMORY_RESERVATION", "4 MiB")
        .start()
}

/// A socket that has sent `bytes`, and reads nothing by itself.
async fn peer(server: &Server, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(server.address("rpc")).await.unwrap();
    socket.write_all(bytes).await.unwrap();
    socket
}

async fn peers(server: &Server, count: usize, bytes: &[u8]) -> Vec<TcpStream> {
    let mut sockets = Vec::new();
    for _ in 0..count {
        sockets.push(peer(server, bytes).await);
    }
    sockets
}

pub async fn assert_closed_by_server(mut socket: TcpStream) {
    // A reset is a close too.
    let drained = timeout(PATIENCE, tokio::io::copy(&mut socket, &mut sink())).await;
    assert!(drained.is_ok(), "the server kept the connection");
}

/// Requires the numbers from `first` on, and returns the one after them.
pub fn count_up(batch: &RecordBatch, first: i64) -> i64 {
    let values = batch.column(0).as_primitive::<Int64Type>().values();
    let next = first + values.len() as i64;
    assert!(values.iter().copied().eq(first..next), "from row {first}");
    next
}

/// Reads 1 to `last`, each once and in order, with `pause` after the first batch.
async fn read_series(client: &Client, last: i64, pause: impl Future<Output = ()>) {
    let mut rows = client.query(&numbers(last)).await.unwrap();
    let (mut next, mut pause) = (1, Some(pause));
    while let Some(batch) = rows.next().await.unwrap() {
        next = count_up(&batch, next);
        if let Some(pause) = pause.take() {
            pause.await;
        }
    }
    assert_eq!(next, last + 1);
}

/// Another user logs in, browses, and reads a result of many full batches.
pub async fn assert_serves(server: &Server) {
    let served = timeout(PATIENCE, async {
        let client = server.client_as("cy").await;
        assert!(
            !client
                .call(GetTablesReq::default())
                .await
                .unwrap()
                .is_empty()
        );
        read_series(&client, 500_000, async {}).await;
    });
    served.await.expect("a new client was held up");
}

/// Waits until the server has written all that its clients will take.
pub async fn until_writes_stall(server: &Server) {
    eventually("writes stall", async || {
        let before = server.metric("rpc_sent_bytes_total");
        sleep(Duration::from_secs(1)).await;
        server.metric("rpc_sent_bytes_total") == before
    })
    .await;
}

pub async fn assert_idle(server: &Server) {
    for gauge in [
        "connections_active",
        "jobs_active",
        "rpc_user_current",
        "query_memory_bytes",
    ] {
        eventually(&format!("{gauge} returns to 0"), async || {
            server.metric(gauge) == 0.0
        })
        .await;
    }
}

pub async fn assert_stalled_reader_holds_little(server: &Server) {
    until_writes_stall(server).await;
    assert_eq!(server.metric("jobs_active"), 1.0);
    assert!(server.metric("rpc_user_peak") < 8.0 * MIB);
    assert_serves(server).await;
}

#[tokio::test]
async fn a_reader_that_stalls_holds_little_and_then_gets_every_row() {
    let server = Server::start();
    let stall = assert_stalled_reader_holds_little(&server);
    read_series(&server.client().await, 5_000_000, stall).await;
    assert_idle(&server).await;
}

#[tokio::test]
async fn two_hundred_stalled_readers_leave_room_for_a_new_client() {
    let server = Server::start();
    // Rows this wide fill each batch to its size in bytes.
    let wide = format!(
        r#"SELECT "value", "value" AS b, "value" AS c FROM ({})"#,
        numbers(ENDLESS)
    );
    let stalled = peers(&server, 200, &[hello(&server), query(wide)].concat()).await;
    eventually("all are running", async || {
        server.metric("jobs_active") == 200.0
    })
    .await;
    until_writes_stall(&server).await;

    assert_serves(&server).await;
    assert!(server.metric("rpc_user_peak") <= server.metric("rpc_user_maximum"));
    drop(stalled);
    assert_idle(&server).await;
}

#[tokio::test]
async fn a_full_budget_holds_its_maximum_and_still_lets_short_replies_through() {
    let server = with_small_budget();
    let stalled = peers(
        &server,
        30,
        &[hello(&server), query(numbers(ENDLESS))].concat(),
    )
    .await;
    eventually("the budget fills", async || {
        server.metric("rpc_user_current") > 10.0 * MIB
    })
    .await;
    until_writes_stall(&server).await;

    let client = server.client_as("cy").await;
    let short = async {
        (
            rows(&client, "SELECT 1").await,
            client.call(GetTablesReq::default()).await,
        )
    };
    let (one, tables) = timeout(PATIENCE, short)
        .await
        .expect("a short reply was held up");
    assert!(one == ["1"] && !tables.unwrap().is_empty());
    assert!(server.metric("rpc_user_peak") <= 16.0 * MIB);
    drop((stalled, client));
    assert_idle(&server).await;
}

#[tokio::test]
async fn a_client_may_die_or_half_close_at_any_byte() {
    let server = Server::start();
    let ack = bytes_of(Frame::ack(RpcMode::Response, 1));
    let conversation = [hello(&server), query(numbers(ENDLESS)), ack].concat();
    for sent in 0..=conversation.len() {
        peer(&server, &conversation[..sent])
            .await
            .set_zero_linger()
            .unwrap();
        let mut half_closed = peer(&server, &conversation[..sent]).await;
        half_closed.shutdown().await.unwrap();
        assert_closed_by_server(half_closed).await;
    }
    assert_idle(&server).await;
    assert_serves(&server).await;
    assert!(!server.log().contains("panicked"));
}

#[tokio::test]
async fn a_client_that_leaves_a_blocked_write_behind_stops_its_query() {
    let server = Server::start();
    let mut sockets = peers(
        &server,
        2,
        &[hello(&server), query(numbers(ENDLESS))].concat(),
    )
    .await;
    eventually("both are running", async || {
        server.metric("jobs_active") == 2.0
    })
    .await;
    until_writes_stall(&server).await;
    drop(sockets.pop());
    sockets[0].shutdown().await.unwrap();
    assert_idle(&server).await;
}

#[tokio::test]
async fn a_client_that_falls_silent_at_any_byte_is_closed() {
    let setup = Setup::new().env("GANGWAY_RPC__HANDSHAKE_TIMEOUT", "1s");
    let server = setup.env("GANGWAY_RPC__IDLE_TIMEOUT", "1s").start();
    let conversation = [hello(&server), query(numbers(ENDLESS))].concat();
    let mut silent = Vec::new();
    for sent in 0..=conversation.len() {
        silent.push(peer(&server, &conversation[..sent]).await);
    }
    join_all(silent.into_iter().map(assert_closed_by_server)).await;
    assert_idle(&server).await;
}

#[tokio::test]
async fn requests_from_a_client_that_never_reads_wait_in_its_socket() {
    let server = Server::start();
    let floods = [
        bytes_of(Frame::ack(RpcMode::Ping, 0)),
        request(RpcType::GetTables, &GetTablesReq::default()),
        request(RpcType::Handshake, &()),
        query(numbers(ENDLESS)),
    ];
    for flood in floods {
        let mut socket = peer(&server, &hello(&server)).await;
        let burst = flood.repeat(10_000);
        eventually("the server stops reading", async || {
            let written = timeout(Duration::from_secs(2), socket.write_all(&burst)).await;
            written.map(Result::unwrap).is_err()
        })
        .await;
        assert!(server.metric("rpc_user_peak") < 16.0 * MIB);
        assert_serves(&server).await;
        drop(socket);
        assert_idle(&server).await;
    }
}

#[tokio::test]
async fn requests_that_are_announced_and_never_sent_hold_up_nobody() {
    let server = Server::start();
    let mut announced = Vec::new();
    // Ever smaller, so that together they could fill the budget to its brim.
    for length in [30 << 20, 1 << 20, 100 << 10] {
        let start = [hello(&server), start_of_request(RpcType::RunQuery, length)].concat();
        announced.extend(peers(&server, 40, &start).await);
        until_writes_stall(&server).await;
    }
    assert_serves(&server).await;
    drop(announced);
    assert_idle(&server).await;
}

#[tokio::test]
async fn requests_that_stop_short_of_their_last_byte_hold_up_nobody() {
    let server = with_small_budget();
    let mut unfinished = [hello(&server), query(" ".repeat(500 << 10))].concat();
    unfinished.pop();
    let stalled = peers(&server, 60, &unfinished).await;
    eventually("they are charged", async || {
        server.metric("rpc_user_current") > 4.0 * MIB
    })
    .await;
    assert_serves(&server).await;
    drop(stalled);
    assert_idle(&server).await;
}

#[tokio::test]
async fn a_huge_length_before_login_is_refused_with_no_memory_taken() {
    let server = Setup::new()
        .env("GANGWAY_RPC__HANDSHAKE_TIMEOUT", "1h")
        .start();
    for length in [17 << 10, 1 << 30, i32::MAX as usize, 1 << 31, 1 << 40] {
        let socket = peer(&server, &start_of_request(RpcType::Handshake, length)).await;
        assert_closed_by_server(socket).await;
    }
    assert!(server.metric("rpc_user_peak") < MIB);
}

#[tokio::test]
async fn dribbled_bytes_do_not_extend_the_handshake_deadline() {
    let server = Setup::new()
        .env("GANGWAY_RPC__HANDSHAKE_TIMEOUT", "500ms")
        .start();
    let mut socket = peer(&server, &[]).await;
    for byte in hello(&server) {
        if socket.write_all(&[byte]).await.is_err() {
            break;
        }
        sleep(Duration::from_millis(200)).await;
    }
    assert!(
        socket.read_u8().await.is_err(),
        "the handshake was answered"
    );
}

#[tokio::test]
async fn ten_thousand_silent_sockets_cost_little_and_hold_up_nobody() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: files.maximum,
            ..files
        },
    )
    .unwrap();
    let server = Setup::new()
        .env("GANGWAY_RPC__HANDSHAKE_TIMEOUT", "1h")
        .start();
    let logged_in = server.client().await;
    let before = server.metric("process_resident_memory_bytes");

    let silent = peers(&server, 10_000, &[]).await;
    assert_eq!(rows(&logged_in, "SELECT 1").await, ["1"]);
    assert_serves(&server).await;
    assert!(server.metric("process_resident_memory_bytes") - before < 256.0 * MIB);
    drop((silent, logged_in));
    assert_idle(&server).await;
}

#[tokio::test]
async fn a_flood_of_wrong_passwords_gets_one_answer_and_spares_those_logged_in() {
    // Guesses wait their turn, for longer than the default on a busy machine.
    let server = Setup::new()
        .env("GANGWAY_RPC__HANDSHAKE_TIMEOUT", "60s")
        .start();
    let logged_in = server.client_as("bo").await;
    let before = server.metric("process_resident_memory_bytes");
    let known = [ADMIN, "bo"]
        .map(str::to_owned)
        .into_iter()
        .cycle()
        .take(30);
    let unknown = (0..60).map(|number| format!("nobody{number}"));
    let guesses = known.chain(unknown).map(async |user| {
        let login = Login::new("127.0.0.1", server.port(), &user, &PASSWORD.to_uppercase());
        Client::connect(&login).await.err().unwrap()
    });
    let meanwhile = async {
        read_series(&logged_in, 500_000, async {}).await;
        server.metric("process_resident_memory_bytes")
    };
    let (refusals, during) = tokio::join!(join_all(guesses), meanwhile);

    assert_eq!(refusals[0].kind, ErrorKind::Permission);
    assert!(
        refusals.iter().all(|refusal| *refusal == refusals[0]),
        "{refusals:?}"
    );
    assert!(during - before < 256.0 * MIB);
    assert_serves(&server).await;
}

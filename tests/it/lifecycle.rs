//! Starting, listening and stopping.

use std::net::{TcpListener, TcpStream};

use gangway::client::Client;
use rustix::process::Signal;

use crate::harness::{
    Server, Setup, endless, eventually, failure, gangway, lines, rows, run, write_file,
};

#[tokio::test]
async fn the_ready_line_has_the_real_ports_and_the_samples_are_served() {
    let server = Server::start();
    let expected = format!(
        "gangway ready rpc=127.0.0.1:{} metrics={} flight={}\n",
        server.port(),
        server.address("metrics"),
        server.address("flight")
    );
    assert_eq!(server.ready_line, expected);
    assert!(server.get("/").starts_with("HTTP/1.0 200"));
    assert!(
        !rows(&server.client().await, "SHOW TABLES IN samples")
            .await
            .is_empty()
    );
}

#[test]
fn a_taken_port_is_named_or_hunted_past() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    for flag in ["--port", "--metrics-port"] {
        let log = Setup::new()
            .args([flag, &port.to_string()])
            .try_start()
            .err()
            .unwrap();
        assert!(
            log.contains(&format!("127.0.0.1:{port}")) && log.contains(flag),
            "{log}"
        );
    }
    let hunter = Setup::new()
        .args(["--port-hunting", "--port", &(port - 333).to_string()])
        .start();
    assert!(
        (port + 1..port + 50).contains(&hunter.port()),
        "{}",
        hunter.ready_line
    );
}

#[test]
fn a_start_that_cannot_work_says_why() {
    let cases = [
        (Setup::new().args(["--bind", "0.0.0.0"]), "allow_plaintext"),
        (Setup::new().env("GANGWAY_QUERY__MAX_LIV", "1"), "max_liv"),
        (Setup::new().env("GANGWAY_PASSWORD", ""), "GANGWAY_PASSWORD"),
        (
            Setup::new().env("GANGWAY_LOG__LEVEL", "gangway=loud"),
            "log.level",
        ),
        (
            Setup::new().args(["--source", "lake=/no/such/folder"]),
            "/no/such/folder",
        ),
        (Setup::new().args(["--init", "missing.sql"]), "missing.sql"),
    ];
    for (setup, named) in cases {
        let log = setup.try_start().err().unwrap();
        assert!(log.contains(named), "{log}");
    }
}

#[test]
fn two_servers_cannot_share_a_state_folder() {
    let first = Server::start();
    let mut second = gangway();
    second
        .args(["serve", "--port", "0", "--metrics-port", "0", "--state-dir"])
        .arg(first.path("state"));
    let output = run(&mut second, "");
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("another server is using it"));
}

#[test]
fn only_a_coordinator_opens_the_user_port() {
    let server = Setup::new().env("GANGWAY_ROLE", "executor").start();
    assert_eq!(
        server.ready_line,
        format!("gangway ready metrics={}\n", server.address("metrics"))
    );
}

#[tokio::test]
async fn the_init_script_runs_in_one_session_before_the_ready_line() {
    let with_script = |script: &str| {
        let setup = Setup::new();
        let path = setup.path("init.sql");
        write_file(&path, script);
        setup.args(["--init", path.to_str().unwrap()]).try_start()
    };
    let server = with_script(
        "\u{feff}USE \"$scratch\"; -- a; b\nCREATE TABLE t AS SELECT ';' AS s;\nCREATE VIEW v.w AS SELECT * FROM t",
    );
    assert_eq!(
        rows(&server.unwrap().client().await, "SELECT * FROM v.w").await,
        [";"]
    );
    let log = with_script("SELECT 1; SELECT nope;").err().unwrap();
    assert!(log.contains("statement 2") && log.contains("nope"), "{log}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_lets_a_live_query_finish_and_takes_no_new_work() {
    let mut server = Setup::new().env("GANGWAY_SHUTDOWN_GRACE", "5m").start();
    let client = server.client().await;
    rows(
        &client,
        r#"ALTER SESSION SET "exec.query.start_paused" = true"#,
    )
    .await;
    let mut live = client.query("SELECT 7").await.unwrap();
    server.signal(Signal::TERM);
    eventually("no listener", async || {
        TcpStream::connect(server.address("rpc")).is_err()
    })
    .await;
    eventually("the log", async || server.log().contains("draining")).await;
    assert!(
        server.get("/health/ready").contains(" 503 ")
            && server.get("/health/live").contains(" 200 ")
    );
    assert_eq!(
        failure(&client, "SELECT 1").await.message,
        "The server is shutting down"
    );

    client.resume(live.id()).await.unwrap();
    assert_eq!(lines(&live.collect().await.unwrap()), ["7"]);
    assert!(server.wait().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn what_outlasts_the_grace_period_fails_with_a_reason() {
    let mut server = Setup::new().env("GANGWAY_SHUTDOWN_GRACE", "100ms").start();
    let mut live = server.client().await.query(&endless()).await.unwrap();
    server.signal(Signal::TERM);
    assert_eq!(
        live.collect().await.unwrap_err().message,
        "The server is shutting down"
    );
    assert!(server.wait().success());
}

#[tokio::test]
async fn connections_past_the_limit_are_turned_away() {
    let server = Setup::new()
        .env("GANGWAY_RPC__MAX_CONNECTIONS", "1")
        .start();
    let first = server.client().await;
    assert!(Client::connect(&server.login()).await.is_err());
    assert!(server.log().contains("rpc.max_connections"));
    drop(first);
    eventually("room", async || {
        Client::connect(&server.login()).await.is_ok()
    })
    .await;
}

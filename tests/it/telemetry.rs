//! Metrics, health checks and logs.

use gangway::client::Client;

use crate::harness::{PASSWORD, Server, Setup, eventually, failure, gangway, rows, run, series};
use crate::peer::Peer;

#[tokio::test]
async fn the_ports_gauges_count_real_buffers_and_return_to_idle() {
    let server = Server::start();
    assert_eq!(server.metric("rpc_user_current"), 0.0);
    let mut stalled = Peer::log_in(&server, "Dremio").await;
    stalled
        .run(2, &format!("SELECT * FROM {}", series(1 << 40)))
        .await;
    eventually("queued batches", async || {
        server.metric("rpc_user_current") > 1e6
    })
    .await;
    assert_eq!(
        (
            server.metric("connections_active"),
            server.metric("jobs_active")
        ),
        (1.0, 1.0)
    );

    drop(stalled);
    for gauge in [
        "rpc_user_current",
        "connections_active",
        "jobs_active",
        "query_memory_bytes",
    ] {
        eventually(gauge, async || server.metric(gauge) == 0.0).await;
    }
    assert!(
        server.metric("rpc_user_peak") > 1e6
            && server.metric("process_resident_memory_bytes") > 1e6
    );
}

#[tokio::test]
async fn calls_rows_and_outcomes_are_counted() {
    let server = Server::start();
    let client = server.client().await;
    rows(&client, &format!("SELECT * FROM {}", series(1000))).await;
    failure(&client, "SELECT nope").await;
    let expected = [
        (r#"rpc_calls_total{type="RUN_QUERY"}"#, 2.0),
        (r#"rpc_call_duration_seconds_count{type="RUN_QUERY"}"#, 2.0),
        (r#"command_pool_wait_seconds_count{lane="running"}"#, 1.0),
        (r#"jobs_total{state="COMPLETED"}"#, 1.0),
        (r#"jobs_total{state="FAILED"}"#, 1.0),
        (r#"logins_total{result="accepted"}"#, 1.0),
        ("rpc_sent_rows_total", 1000.0),
    ];
    for (series, value) in expected {
        eventually(series, async || server.metric(series) == value).await;
    }
    assert!(server.metric("rpc_sent_bytes_total") > 8000.0);
    assert_eq!(
        rows(&client, "SELECT rpc_user_maximum FROM sys.memory").await,
        [(1 << 30).to_string()]
    );
    assert_eq!(
        rows(&client, "SELECT user_port FROM sys.nodes").await,
        [server.port().to_string()]
    );
}

#[tokio::test]
async fn every_metric_is_described_and_documented() {
    let server = Server::start();
    rows(&server.client().await, "SELECT 1").await;
    let scrape = server.get("/metrics");
    let names: Vec<_> = scrape
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    assert!(names.len() > 10);
    for name in names {
        assert!(scrape.contains(&format!("# HELP {name} ")), "{name}");
        assert!(
            include_str!("../../docs/metrics.md").contains(&format!("`{name}`")),
            "{name}"
        );
    }
}

#[test]
fn the_health_command_follows_the_server() {
    let server = Server::start();
    let port = server.address("metrics").port().to_string();
    let is_healthy = || {
        run(
            gangway().arg("health").env("GANGWAY_METRICS_PORT", &port),
            "",
        )
        .status
        .success()
    };
    assert!(is_healthy());
    drop(server);
    assert!(!is_healthy());
}

#[tokio::test]
async fn json_logs_tie_a_query_to_its_connection_and_hold_no_secrets() {
    let server = Setup::new()
        .env("GANGWAY_LOG__FORMAT", "json")
        .env("GANGWAY_LOG__LEVEL", "gangway=debug")
        .start();
    let mut login = server.login();
    login
        .properties
        .push(("trustStorePassword".into(), "hidden".into()));
    let mut query = Client::connect(&login)
        .await
        .unwrap()
        .query("SELECT 'hidden'")
        .await
        .unwrap();
    query.collect().await.unwrap();
    eventually("the line", async || server.log().contains("query ended")).await;

    let log = server.log();
    let mut lines = log
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let ended = lines.find(|line| line["message"] == "query ended").unwrap();
    assert_eq!(
        (&ended["user"], &ended["state"]),
        (&"ana".into(), &"COMPLETED".into())
    );
    assert_eq!(
        (&ended["spans"][0]["id"], &ended["spans"][1]["id"]),
        (&1.into(), &query.id().to_string().into())
    );
    assert!(!log.contains("hidden") && !log.contains(PASSWORD));
}

#[tokio::test]
async fn a_clients_name_cannot_forge_a_log_line() {
    let server = Server::start();
    Peer::log_in(&server, "x\nERROR forged \x1b[2J")
        .await
        .assert_alive()
        .await;
    let log = server.log();
    assert!(
        log.contains("forged") && !log.contains("\nERROR forged") && !log.contains('\x1b'),
        "{log}"
    );
}

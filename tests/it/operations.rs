//! What operators set and do: limits, reloads, secrets in files, backups.

use gangway::client::Client;
use gangway::error::ErrorKind;
use rustix::process::Signal;

use crate::harness::{
    PASSWORD, Server, Setup, endless, eventually, failure, gangway, rows, run, series, write_file,
};

#[tokio::test]
async fn a_query_past_a_time_limit_fails_with_the_limits_name() {
    let server = Setup::new().env("GANGWAY_QUERY__MAX_TIME", "200ms").start();
    let error = failure(&server.client().await, &endless()).await;
    assert!(
        error.kind == ErrorKind::Resource && error.message.contains("query.max_time"),
        "{error}"
    );

    let server = Setup::new()
        .env("GANGWAY_QUERY__MAX_QUEUE_TIME", "200ms")
        .env("GANGWAY_QUERY__MAX_RUNNING", "1")
        .start();
    let client = server.client().await;
    let _running = client.query(&endless()).await.unwrap();
    let is_running = "SELECT 1 FROM sys.jobs WHERE status = 'RUNNING'";
    eventually("it runs", async || {
        !rows(&client, is_running).await.is_empty()
    })
    .await;
    assert!(
        failure(&client, &endless())
            .await
            .message
            .contains("query.max_queue_time")
    );
}

#[tokio::test]
async fn past_the_memory_ceiling_the_largest_query_fails_and_the_server_lives() {
    let server = Setup::new()
        .env("GANGWAY_MEMORY_CEILING", "400 MiB")
        .start();
    let client = server.client().await;
    let hoard = format!(
        "SELECT cardinality(array_agg(repeat('x', 1000) || \"value\")) FROM {}",
        series(3_000_000)
    );
    let error = failure(&client, &hoard).await;
    assert!(
        error.kind == ErrorKind::Resource && error.message.contains("memory_ceiling"),
        "{error}"
    );
    eventually("an answer", async || {
        client.collect("SELECT 1").await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn unread_queries_cannot_keep_all_query_memory() {
    let server = Setup::new()
        .env("GANGWAY_QUERY__MEMORY_LIMIT", "32 MiB")
        .start();
    let (watcher, mut unread) = (server.client().await, Vec::new());
    let join = format!("SELECT * FROM {0} a, {0} b", series(300_000));
    let parked = "SELECT 1 FROM sys.jobs WHERE error_msg LIKE '%paused or unread%'";
    for _ in 0..12 {
        let mut query = server.client().await.query(&join).await.unwrap();
        // The last may find the memory full already.
        let _ = query.next().await;
        unread.push(query);
    }
    eventually("a failure", async || {
        !rows(&watcher, parked).await.is_empty()
    })
    .await;
    eventually("room", async || {
        server.metric("query_memory_bytes") <= f64::from(24 << 20)
    })
    .await;
}

#[tokio::test]
async fn by_default_one_user_cannot_take_every_place() {
    let limits = [
        "GANGWAY_QUERY__MAX_RUNNING",
        "GANGWAY_QUERY__MAX_LIVE",
        "GANGWAY_RPC__MAX_CONNECTIONS",
    ];
    let server = limits
        .iter()
        .zip(["4", "8", "4"])
        .fold(Setup::new(), |setup, (key, value)| setup.env(key, value))
        .start();
    let greedy = [
        server.client().await,
        server.client().await,
        server.client().await,
    ];
    let refusal = Client::connect(&server.login()).await.err().unwrap();
    assert!(
        refusal.message.contains("rpc.max_connections_per_user"),
        "{refusal}"
    );
    let mut live = Vec::new();
    for _ in 0..6 {
        live.push(greedy[0].query(&endless()).await.unwrap());
    }
    assert!(
        failure(&greedy[1], "SELECT 1")
            .await
            .message
            .contains("query.max_live_per_user")
    );

    eventually("a queue", async || {
        server.metric(r#"command_pool_depth{lane="running"}"#) == 3.0
    })
    .await;
    let other = server.client_as("bo").await;
    assert_eq!(
        rows(&other, &format!("SELECT count(*) FROM {}", series(5))).await,
        ["5"]
    );
}

#[tokio::test]
async fn sighup_reloads_sources_and_the_log_level_or_keeps_the_old_ones() {
    let setup = Setup::new();
    let (file, pond) = (setup.path("gangway.toml"), setup.path("pond"));
    write_file(&pond.join("t.csv"), "n\n7\n");
    write_file(&file, "log.level = 'error'");
    let server = setup.args(["--config", file.to_str().unwrap()]).start();
    let client = server.client().await;
    failure(&client, "SELECT * FROM pond.t").await;
    assert_eq!(server.log(), "");

    for (settings, logged) in [
        (format!("sources.pond.path = {pond:?}"), "reloaded"),
        ("prot = 1".to_owned(), "prot"),
    ] {
        write_file(&file, settings);
        server.signal(Signal::HUP);
        eventually(logged, async || server.log().contains(logged)).await;
        assert_eq!(rows(&client, "SELECT * FROM pond.t").await, ["7"]);
    }
}

#[tokio::test]
async fn the_admins_password_can_come_from_a_file() {
    let setup = Setup::new().env("GANGWAY_PASSWORD", "");
    let file = setup.path("secret");
    write_file(&file, format!("{PASSWORD}\n"));
    let server = setup
        .env("GANGWAY_PASSWORD_FILE", file.to_str().unwrap())
        .start();
    assert_eq!(rows(&server.client().await, "SELECT 1").await, ["1"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_during_writes_restores_whole_tables_views_and_accounts() {
    let server = Server::start();
    let client = server.client_as("bo").await;
    rows(&client, r#"CREATE TABLE "$scratch".kept AS SELECT 7 AS n"#).await;
    rows(
        &client,
        r#"CREATE VIEW reports.v AS SELECT n FROM "$scratch".kept"#,
    )
    .await;
    let churn = tokio::spawn(async move {
        loop {
            rows(&client, r#"CREATE TABLE "$scratch".busy AS SELECT 1 AS n"#).await;
            rows(&client, r#"INSERT INTO "$scratch".busy VALUES (2), (3)"#).await;
            rows(&client, r#"DROP TABLE "$scratch".busy"#).await;
        }
    });
    for _ in 0..10 {
        let restored = Setup::new();
        let mut backup = gangway();
        backup
            .arg("backup")
            .arg(restored.path("state"))
            .arg("--state-dir")
            .arg(server.path("state"));
        assert!(run(&mut backup, "").status.success());
        assert!(String::from_utf8_lossy(&run(&mut backup, "").stderr).contains("already exists"));

        let restored = restored.start();
        let login = gangway::client::Login {
            user: "bo".to_owned(),
            ..restored.login()
        };
        let client = Client::connect(&login).await.unwrap();
        assert_eq!(rows(&client, "SELECT * FROM reports.v").await, ["7"]);
        if rows(&client, r#"SHOW TABLES IN "$scratch""#).await.len() == 2 {
            let sum = rows(&client, r#"SELECT sum(n) FROM "$scratch".busy"#).await;
            assert!(sum == ["1"] || sum == ["6"], "{sum:?}");
        }
    }
    assert!(!churn.is_finished());
    churn.abort();
}

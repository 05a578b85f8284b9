//! Workers that die, hang, drain and come back, and queries that are given up.

use std::time::Duration;

use gangway::client::Rows;
use gangway::error::Error;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;

use super::{Cluster, until_ready};
use crate::files::refuses;
use crate::harness::{Server, Setup, eventually, lines, rows};

/// Joins for minutes on every worker, and sends nothing.
const ENDLESS: &str =
    "SELECT sum(a.id % 7 * b.id % 3) FROM sales a, sales b, items i WHERE a.id + i.item <> b.id";
/// Sends rows at once, for as long as any test lasts.
const TORRENT: &str = "SELECT a.id, b.id FROM items i, sales a, sales b";

fn impatient(setup: Setup) -> Setup {
    setup.env("GANGWAY_CLUSTER__TIMEOUT", "1s")
}

async fn eventual_error(mut query: Rows) -> Error {
    loop {
        match query.next().await {
            Ok(batch) => assert!(batch.is_some(), "a short result"),
            Err(error) => return error,
        }
    }
}

impl Cluster {
    async fn until_busy(&self) {
        let is_busy = async || self.each_worker("worker_queries_active") == [1.0; 3];
        eventually("every worker has the query", is_busy).await;
    }

    fn restart(&mut self, worker: usize) {
        let started = self.workers.remove(worker).kill().start();
        self.workers.insert(worker, started);
    }

    fn name_of(&self, worker: usize) -> String {
        format!("Worker {} was lost", self.workers[worker].address("worker"))
    }

    async fn status_of(&self, worker: &Server) -> String {
        let port = worker.address("worker").port();
        let sql = format!("SELECT status FROM sys.nodes WHERE fabric_port = {port}");
        rows(&self.client, &sql).await.concat()
    }
}

#[tokio::test]
async fn cancel_and_disconnect_stop_every_node() {
    let cluster = Cluster::start().await;
    rows(&cluster.client, "SELECT count(id + 0) FROM sales").await;
    cluster.until_idle().await;
    let idle_tasks = cluster.each_worker("tasks_active");
    for disconnects in [false, true] {
        let client = cluster.coordinator.client().await;
        rows(&client, "USE lake").await;
        let query = client.query(ENDLESS).await.unwrap();
        cluster.until_busy().await;
        match disconnects {
            true => drop((query, client)),
            false => query.cancel(),
        }
        cluster.until_idle().await;
        let has_stopped = async || {
            let now = cluster.each_worker("tasks_active");
            now.iter().zip(&idle_tasks).all(|(now, idle)| now <= idle)
        };
        eventually("the workers' tasks have ended", has_stopped).await;
    }
}

#[tokio::test]
async fn an_unread_query_cannot_keep_the_workers_memory() {
    let mut cluster = Cluster::start().await;
    let is_stalled = async |cluster: &Cluster| {
        let sent = cluster.coordinator.metric("rpc_sent_rows_total");
        tokio::time::sleep(Duration::from_secs(1)).await;
        sent > 100.0 && sent == cluster.coordinator.metric("rpc_sent_rows_total")
    };
    let wide = "SELECT a.s, b.id FROM sales b, (SELECT repeat('x', 500) || id s FROM sales LIMIT 20000) a WHERE b.id + length(a.s) > 0";
    let query = cluster.client.query(wide).await.unwrap();
    eventually("it stalls", async || is_stalled(&cluster).await).await;
    let held = cluster
        .each_worker("query_memory_bytes")
        .into_iter()
        .fold(0.0, f64::max);
    drop(query);
    let limit = format!("{:.0} B", held * 1.25);
    let setups = cluster
        .workers
        .drain(..)
        .map(Server::kill)
        .collect::<Vec<_>>();
    until_ready(&cluster.coordinator, 0).await;
    let limited = setups
        .into_iter()
        .map(|it| it.env("GANGWAY_QUERY__MEMORY_LIMIT", &limit));
    cluster.workers = limited.map(Setup::start).collect();
    until_ready(&cluster.coordinator, 3).await;

    let (reader, watcher) = (
        cluster.coordinator.client().await,
        cluster.coordinator.client().await,
    );
    rows(&reader, "USE lake").await;
    let unread = reader.query(wide).await.unwrap();
    let outcome = format!(
        "SELECT error_msg FROM sys.jobs WHERE job_id = '{}'",
        unread.id()
    );
    let has_failed = async || rows(&watcher, &outcome).await != ["NULL"];
    eventually("it is failed", has_failed).await;
    let error = rows(&watcher, &outcome).await.concat();
    assert!(error.contains("paused or unread"), "{error}");
    cluster.until_idle().await;
}

#[tokio::test]
async fn a_worker_past_its_memory_ceiling_fails_its_largest_query() {
    let mut cluster = Cluster::start().await;
    let small = cluster.workers.remove(0).kill();
    until_ready(&cluster.coordinator, 2).await;
    let small = small.env("GANGWAY_MEMORY_CEILING", "1 MB").start();
    until_ready(&cluster.coordinator, 3).await;
    let name = format!("on worker {}", small.address("worker"));
    refuses(&cluster.client, ENDLESS, &["memory_ceiling", &name]).await;
}

#[tokio::test]
async fn workers_drop_the_queries_of_a_coordinator_that_hangs() {
    let cluster = Cluster::start_with(|it| it.env("GANGWAY_CLUSTER__TIMEOUT", "3s")).await;
    let mut query = cluster.client.query(TORRENT).await.unwrap();
    query.next().await.unwrap().unwrap();
    cluster.coordinator.signal(Signal::STOP);
    cluster.until_idle().await;
    cluster.coordinator.signal(Signal::CONT);
    let error = eventual_error(query).await;
    assert!(error.message.contains("was lost"), "{error}");
}

#[tokio::test]
async fn a_worker_lost_before_the_first_row_is_left_out_and_later_used_again() {
    let mut cluster = Cluster::start().await;
    let total = "SELECT sum(id + 0) AS n FROM sales";
    let create = format!("CREATE TABLE $scratch.t AS {total}");
    let rounds = [(Signal::KILL, total), (Signal::STOP, &create)];
    for (round, (signal, sql)) in rounds.into_iter().enumerate() {
        // Stopped first, so that the query cannot end before the fault.
        cluster.workers[1].signal(Signal::STOP);
        let (mut answer, ()) = tokio::join!(rows(&cluster.client, sql), async {
            let has_begun = async || cluster.workers[0].metric("worker_queries_active") == 1.0;
            eventually("the query has begun", has_begun).await;
            cluster.workers[1].signal(signal);
        });
        if sql == create {
            answer = rows(&cluster.client, "SELECT * FROM $scratch.t").await;
        }
        assert_eq!(answer, ["1800030000"]);
        assert!(cluster.coordinator.metric("workers_lost_total") > round as f64);
        assert!(
            cluster
                .status_of(&cluster.workers[1])
                .await
                .starts_with("down: ")
        );
        match signal {
            Signal::KILL => cluster.restart(1),
            _ => cluster.workers[1].signal(Signal::CONT),
        }
        until_ready(&cluster.coordinator, 3).await;
        cluster.until_idle().await;
    }
    let before = cluster.workers[1].metric("worker_tasks_total");
    rows(&cluster.client, "SELECT count(id + 0) FROM sales").await;
    assert!(cluster.workers[1].metric("worker_tasks_total") > before);

    cluster.workers.clear();
    assert_eq!(
        rows(&cluster.client, "SELECT count(id + 0) FROM sales").await,
        ["60000"]
    );
    until_ready(&cluster.coordinator, 0).await;
    assert!(cluster.plan(total).await.contains("no worker is up"));
}

#[tokio::test]
async fn a_worker_lost_after_the_first_row_is_named() {
    let mut cluster = Cluster::start_with(|it| {
        it.env("GANGWAY_CLUSTER__TIMEOUT", "3s")
            .env("GANGWAY_SHUTDOWN_GRACE", "200ms")
    })
    .await;
    for signal in [Signal::KILL, Signal::STOP, Signal::TERM] {
        let mut query = cluster.client.query(TORRENT).await.unwrap();
        query.next().await.unwrap().unwrap();
        cluster.workers[2].signal(signal);
        let error = eventual_error(query).await;
        assert!(error.message.contains(&cluster.name_of(2)), "{error}");
        cluster.restart(2);
        until_ready(&cluster.coordinator, 3).await;
    }
}

#[tokio::test]
async fn a_draining_worker_finishes_its_queries_and_takes_no_more() {
    let mut cluster = Cluster::start_with(|it| it.env("GANGWAY_SHUTDOWN_GRACE", "5m")).await;
    let mut query = cluster
        .client
        .query("SELECT s.id, i.kind FROM sales s, items i")
        .await
        .unwrap();
    let mut count = query.next().await.unwrap().unwrap().num_rows();
    cluster.until_busy().await;
    cluster.workers[0].signal(Signal::TERM);
    until_ready(&cluster.coordinator, 2).await;
    assert!(cluster.workers[0].get("/health/ready").contains("503"));
    let other = cluster.coordinator.client().await;
    let statuses = rows(&other, "SELECT status FROM sys.nodes ORDER BY 1").await;
    assert_eq!(statuses, ["draining", "up", "up", "up"]);
    assert_eq!(
        rows(&other, "SELECT count(id + 0) FROM lake.sales").await,
        ["60000"]
    );
    while let Some(batch) = query.next().await.unwrap() {
        count += batch.num_rows();
    }
    assert_eq!(count, 6_000_000);
    assert!(cluster.workers[0].wait().success());
    assert_eq!(cluster.coordinator.metric("workers_lost_total"), 0.0);
}

/// `WORKER_FAULTS` sets the number of rounds.
#[tokio::test]
async fn faults_at_random_moments_give_right_answers_or_named_errors() {
    let mut cluster = Cluster::start_with(impatient).await;
    let (_server, single) = cluster.single_node(Setup::new()).await;
    let mut cases = Vec::new();
    for sql in [
        "SELECT region, count(*), sum(price) FROM sales s JOIN buyers b ON s.buyer = b.buyer GROUP BY 1",
        "SELECT b.buyer, count(s.id) FROM buyers b LEFT JOIN sales s ON s.buyer = b.buyer GROUP BY 1",
        "SELECT id, repeat(channel, 60) FROM sales",
    ] {
        let mut expected = rows(&single, sql).await;
        expected.sort();
        let began = std::time::Instant::now();
        cluster.client.collect(sql).await.unwrap();
        cases.push((sql, expected, began.elapsed()));
    }
    let rounds = std::env::var("WORKER_FAULTS").map_or(100, |rounds| rounds.parse().unwrap());
    let (mut random, mut errors) = (StdRng::seed_from_u64(9), 0);
    for round in 0..rounds {
        let (sql, expected, usual) = &cases[round % cases.len()];
        let (victim, delay) = (random.random_range(0..3), usual.mul_f64(random.random()));
        let signal = [Signal::KILL, Signal::STOP][round % 2];
        let answer = tokio::time::timeout(Duration::from_secs(120), cluster.client.collect(sql));
        let (answer, ()) = tokio::join!(answer, async {
            tokio::time::sleep(delay).await;
            cluster.workers[victim].signal(signal);
        });
        match answer.expect("a hang") {
            Ok(batches) => {
                let mut answer = lines(&batches);
                answer.sort();
                assert!(
                    answer == *expected,
                    "round {round}: a wrong answer to {sql}"
                );
            }
            Err(error) => {
                assert!(
                    error.message.contains(&cluster.name_of(victim)),
                    "round {round}: {error}"
                );
                errors += 1;
            }
        }
        match signal {
            Signal::KILL => cluster.restart(victim),
            _ => cluster.workers[victim].signal(Signal::CONT),
        }
        until_ready(&cluster.coordinator, 3).await;
    }
    cluster.until_idle().await;
    let lost = cluster.coordinator.metric("workers_lost_total");
    println!("{rounds} faults: {lost} ended an attempt, and {errors} of those the query");
    assert!(lost > f64::from(errors), "no fault led to a retry");
}

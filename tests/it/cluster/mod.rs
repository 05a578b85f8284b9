//! A coordinator with worker processes, on a real S3 server.

mod answers;
mod faults;
mod guards;

use gangway::client::Client;

use crate::harness::{Server, Setup, eventually, rows, series};
use crate::rules::TABLES;
use crate::s3_server::{S3, free_port};

const SECRET: &str = "a long and random secret";

/// A node that distributes every query that it can.
fn node(setup: Setup) -> Setup {
    setup
        .env("GANGWAY_CLUSTER_SECRET", SECRET)
        .env("GANGWAY_CLUSTER__MIN_SCAN_BYTES", "0")
        .env("GANGWAY_QUERY__THREADS", "2")
}

/// It keeps its port when it starts again.
fn worker() -> Setup {
    node(Setup::worker()).env("GANGWAY_PORT", &free_port().to_string())
}

pub fn coordinator_of(workers: &[Server], setup: Setup) -> Setup {
    workers.iter().fold(node(setup), |setup, worker| {
        setup.args(["--worker", &worker.address("worker").to_string()])
    })
}

pub fn three_workers(adjust: impl Fn(Setup) -> Setup) -> Vec<Server> {
    (0..3).map(|_| adjust(worker()).start()).collect()
}

pub async fn until_ready(coordinator: &Server, workers: usize) {
    let what = format!("{workers} workers are ready");
    eventually(&what, async || {
        coordinator.metric("workers_ready") == workers as f64
    })
    .await;
}

struct Cluster {
    s3: S3,
    workers: Vec<Server>,
    coordinator: Server,
    /// The admin's, in the schema `lake`.
    client: Client,
}

impl Cluster {
    async fn start() -> Self {
        Self::start_with(|setup| setup).await
    }

    /// `adjust` applies to every node. The lake has [`TABLES`], each in six files.
    async fn start_with(adjust: impl Fn(Setup) -> Setup) -> Self {
        let s3 = S3::start().await;
        let workers = three_workers(|setup| adjust(s3.serve(setup)));
        let coordinator = adjust(coordinator_of(&workers, s3.serve(Setup::new()))).start();
        let writer = Server::start();
        let writing = writer.client().await;
        for (name, columns, count) in TABLES {
            for part in 0..6 {
                let verb = if part == 0 {
                    format!("CREATE TABLE $scratch.{name} AS")
                } else {
                    format!("INSERT INTO $scratch.{name}")
                };
                let from = format!(
                    "{} t(v) WHERE (v - 1) * 6 / {count} = {part}",
                    series(count)
                );
                rows(&writing, &format!("{verb} SELECT {columns} FROM {from}")).await;
            }
        }
        s3.put_folder("lake", &writer.path("state/scratch")).await;
        until_ready(&coordinator, 3).await;
        let client = coordinator.client().await;
        rows(&client, "USE lake").await;
        Self {
            s3,
            workers,
            coordinator,
            client,
        }
    }

    /// A server of the same lake, with no workers.
    async fn single_node(&self, setup: Setup) -> (Server, Client) {
        let server = self.s3.serve(setup).start();
        let client = server.client().await;
        rows(&client, "USE lake").await;
        (server, client)
    }

    async fn plan(&self, sql: &str) -> String {
        rows(&self.client, &format!("EXPLAIN PLAN FOR {sql}"))
            .await
            .concat()
    }

    fn each_worker(&self, series: &str) -> Vec<f64> {
        self.workers.iter().map(|it| it.metric(series)).collect()
    }

    async fn until_idle(&self) {
        for series in ["worker_queries_active", "query_memory_bytes"] {
            let is_idle = async || self.each_worker(series).iter().all(|it| *it == 0.0);
            eventually(&format!("{series} is 0"), is_idle).await;
        }
    }
}

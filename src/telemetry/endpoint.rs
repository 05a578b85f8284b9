//! Serves `/metrics`, `/health/live` and `/health/ready`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use metrics::{counter, describe_counter, describe_gauge, describe_histogram};
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;

pub const READY_PATH: &str = "/health/ready";

const SECONDS_BUCKETS: [f64; 12] = [
    0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0,
];

/// Samples pile up until they are folded into their buckets.
const UPKEEP_EVERY: Duration = Duration::from_secs(2);

pub struct Endpoint {
    recorder: PrometheusHandle,
    /// Sets the gauges, just before each scrape.
    sample: Box<dyn Fn() + Send + Sync>,
    is_ready: AtomicBool,
}

impl Endpoint {
    /// Installs the process's one recorder, and serves until the runtime ends.
    pub fn start(
        listener: TcpListener,
        sample: impl Fn() + Send + Sync + 'static,
    ) -> Result<Arc<Self>, BuildError> {
        let recorder = PrometheusBuilder::new()
            .set_buckets(&SECONDS_BUCKETS)?
            .install_recorder()?;
        describe();
        let this = Arc::new(Self {
            recorder: recorder.clone(),
            sample: Box::new(sample),
            is_ready: AtomicBool::new(false),
        });
        let routes = Router::new()
            .route("/metrics", get(scrape))
            .route("/health/live", get(async || "live\n"))
            // Jobs that wait for Dremio poll this on its web port.
            .route("/", get(readiness))
            .route(READY_PATH, get(readiness));
        tokio::spawn(axum::serve(listener, routes.with_state(Arc::clone(&this))).into_future());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(UPKEEP_EVERY).await;
                recorder.run_upkeep();
            }
        });
        Ok(this)
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
    }
}

async fn scrape(State(endpoint): State<Arc<Endpoint>>) -> impl IntoResponse {
    (endpoint.sample)();
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4")],
        endpoint.recorder.render(),
    )
}

async fn readiness(State(endpoint): State<Arc<Endpoint>>) -> impl IntoResponse {
    match endpoint.is_ready.load(Ordering::Relaxed) {
        true => (StatusCode::OK, "ready\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
    }
}

fn describe() {
    describe_gauge!(
        "rpc_user_current",
        "Bytes in the buffers of the user and Flight ports"
    );
    describe_gauge!("rpc_user_peak", "The most that rpc_user_current has been");
    describe_gauge!(
        "rpc_user_reservation",
        "Bytes of the port's budget kept for small frames"
    );
    describe_gauge!("rpc_user_maximum", "The port's budget, in bytes");
    describe_gauge!(
        "query_memory_bytes",
        "Memory that running queries have reserved"
    );
    describe_gauge!(
        "column_cache_bytes",
        "Decoded columns of hot files, in the memory that queries leave free"
    );
    describe_gauge!(
        "query_memory_limit_bytes",
        "The most that queries may reserve"
    );
    describe_gauge!(
        "process_resident_memory_bytes",
        "The process's memory that is in RAM"
    );
    describe_gauge!(
        "connections_active",
        "Open connections to the user and Flight ports"
    );
    describe_gauge!(
        "tasks_active",
        "Async tasks, of connections and queries alike"
    );
    describe_gauge!(
        "jobs_active",
        "Statements that are queued, planning, running or paused"
    );
    describe_gauge!(
        "command_pool_depth",
        "Statements that wait for the pool, by lane"
    );
    describe_histogram!(
        "command_pool_wait_seconds",
        "How long statements waited for the pool, by lane"
    );
    describe_histogram!(
        "job_duration_seconds",
        "From a statement's arrival to its outcome"
    );
    describe_histogram!(
        "rpc_call_duration_seconds",
        "From a request's arrival until its last frame is queued"
    );
    describe_counter!("jobs_total", "Statements that have ended, by state");
    describe_counter!("plan_cache_hits_total", "Queries that ran on a kept plan");
    describe_gauge!(
        "workers_known",
        "Workers that the coordinator's settings and DNS name"
    );
    describe_gauge!("workers_ready", "Workers that take new queries");
    describe_counter!("distributed_queries_total", "Attempts that ran on workers");
    describe_counter!("workers_lost_total", "Attempts that a worker's loss ended");
    describe_gauge!(
        "worker_queries_active",
        "Queries that have tasks on this worker"
    );
    describe_counter!("worker_tasks_total", "Tasks that this worker has started");
    describe_counter!(
        "worker_scanned_rows_total",
        "Rows that this worker has read from files"
    );
    describe_counter!("logins_total", "Logins, by result");
    describe_counter!(
        "rpc_calls_total",
        "Requests that have been answered, by type"
    );
    describe_counter!("rpc_sent_rows_total", "Result rows sent");
    describe_counter!(
        "rpc_sent_bytes_total",
        "Bytes written to the user port, and of Flight results, before TLS"
    );
    // A series that starts at 0 lets `rate()` see its first step.
    counter!("plan_cache_hits_total").absolute(0);
    counter!("rpc_sent_rows_total").absolute(0);
    counter!("rpc_sent_bytes_total").absolute(0);
    for state in ["COMPLETED", "CANCELED", "FAILED"] {
        counter!("jobs_total", "state" => state).absolute(0);
    }
    for result in ["accepted", "refused"] {
        counter!("logins_total", "result" => result).absolute(0);
    }
}

//! [`WorkerServer`] opens a worker's port, watches its memory and drains it.

use std::sync::Arc;
use std::time::Duration;

use metrics::{counter, gauge};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::accept::{Acceptor, Door};
use super::{Listeners, StartError, engine, vitals};
use crate::cluster::{Dialer, Port};
use crate::config::Config;
use crate::engine::Executor;
use crate::memory::Ceiling;
use crate::telemetry::Endpoint;
use crate::work::Runtimes;

pub struct WorkerServer {
    /// Absent without a cluster secret, when nobody could give it a task.
    executor: Option<Arc<Executor>>,
    endpoint: Arc<Endpoint>,
    connections: TaskTracker,
    closing: CancellationToken,
    grace: Duration,
}

impl WorkerServer {
    pub fn start(
        config: &Config,
        listeners: Listeners,
        runtimes: &Runtimes,
    ) -> Result<Self, StartError> {
        let (engine, memory) = engine(config)?;
        let engine = Arc::new(engine);
        let (connections, closing) = (TaskTracker::new(), CancellationToken::new());
        let mut executor = None;
        if let Some((secret, listener)) = config.cluster_secret.as_ref().zip(listeners.worker) {
            if config.tls.is_some() && config.cluster.tls_authority.is_none() {
                return Err(StartError::NoAuthority);
            }
            let dialer = Dialer::new(&config.cluster, secret)?;
            let host = Executor::new(Arc::clone(&engine), dialer, config.query.threads.get());
            host.set_sources(&config.sources)?;
            let port = Port::new(
                Arc::clone(&host) as _,
                &config.cluster,
                secret,
                runtimes.engine(),
                closing.clone(),
            );
            let acceptor = Acceptor::new(Door::Worker(port), config, &connections, &closing)?;
            tokio::spawn(
                closing
                    .clone()
                    .run_until_cancelled_owned(acceptor.run(listener.socket)),
            );
            tokio::spawn(patrol(Arc::clone(&host), Ceiling::new(memory.process)));
            executor = Some(host);
        } else {
            tracing::warn!("GANGWAY_CLUSTER_SECRET is not set, so this executor takes no tasks");
        }
        let (host, open, threads) = (executor.clone(), connections.clone(), runtimes.engine());
        let endpoint = Endpoint::start(listeners.metrics.socket, move || {
            vitals::set_memory_gauges(&vitals::engine_memory(&engine, memory.queries));
            let queries = host.as_ref().map_or(0, |host| host.query_count());
            gauge!("worker_queries_active").set(queries as f64);
            gauge!("connections_active").set(open.len() as f64);
            let tasks = [&Handle::current(), &threads].map(|it| it.metrics().num_alive_tasks());
            gauge!("tasks_active").set(tasks.iter().sum::<usize>() as f64);
        })?;
        counter!("worker_tasks_total").increment(0);
        counter!("worker_scanned_rows_total").increment(0);
        endpoint.set_ready(true);
        Ok(Self {
            executor,
            endpoint,
            connections,
            closing,
            grace: config.shutdown_grace,
        })
    }

    pub fn executor(&self) -> Option<Arc<Executor>> {
        self.executor.clone()
    }

    /// Takes no new query, and lets the others finish for the grace period or
    /// until `hurry`. The port stays open meanwhile, since their tasks still call it.
    pub async fn drain(self, hurry: impl Future<Output = ()>) {
        self.endpoint.set_ready(false);
        if let Some(executor) = &self.executor {
            tracing::info!(live_queries = executor.query_count(), grace = ?self.grace, "draining");
            tokio::select! {
                _ = tokio::time::timeout(self.grace, executor.drain()) => {}
                () = hurry => {}
            }
        }
        // Were the engine to stop first, its readers would see their streams end as if whole.
        self.closing.cancel();
        self.connections.close();
        self.connections.wait().await;
        tracing::info!("stopped");
    }
}

async fn patrol(executor: Arc<Executor>, mut ceiling: Ceiling) {
    loop {
        tokio::time::sleep(Ceiling::CHECK_EVERY).await;
        if executor.query_count() > 0
            && let Some(reason) = ceiling.overrun()
        {
            executor.fail_largest(&reason);
        }
    }
}

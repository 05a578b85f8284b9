//! Takes one statement from the queue through planning to its outcome.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::batcher::Batcher;
use super::commands::{self, Executor};
use super::job::{Job, Outcome, Phase};
use super::manager::Live;
use super::plans::{Load, Plan, Query, Recalled};
use super::pool::contain_panic;
use super::results::{Encoder, Event, Outlet};
use super::turn::Turn;
use super::{Request, UserWorker};
use crate::error::{ErrorKind, Result};
use crate::session::Session;
use crate::sql::Command;

/// How long a slow query's rows wait for others to fill their batch.
const LINGER: Duration = Duration::from_millis(100);

pub(super) struct Foreman<E: Encoder> {
    worker: Arc<UserWorker>,
    session: Arc<Session>,
    request: Request,
    outlet: Outlet<E::Output>,
    encoder: E,
}

/// The batch that goes out with a statement's outcome.
type Last<E> = Option<<E as Encoder>::Output>;

impl<E: Encoder> Foreman<E> {
    pub fn new(
        worker: Arc<UserWorker>,
        session: Arc<Session>,
        request: Request,
        outlet: Outlet<E::Output>,
        encoder: E,
    ) -> Self {
        Self {
            worker,
            session,
            request,
            outlet,
            encoder,
        }
    }

    pub fn run(self, live: Live, recalled: Option<Recalled>) -> impl Future<Output = ()> {
        let span = tracing::info_span!("query", id = %live.job().id);
        self.see_through(live, recalled).instrument(span)
    }

    async fn see_through(self, live: Live, recalled: Option<Recalled>) {
        let (job, outlet) = (Arc::clone(live.job()), self.outlet.clone());
        let (last, outcome) = tokio::select! {
            biased;
            outcome = job.stopped() => (None, outcome),
            // Safe to drop: a job that has committed cannot be stopped.
            result = contain_panic(self.attempt(Arc::clone(&job), recalled)) => match result {
                Ok(last) => (last, Outcome::Completed),
                Err(error) => (None, Outcome::Failed(error)),
            },
        };
        let decided_here = job.finish(&outcome);
        // A client that has its answer may count on its place being free.
        drop(live);
        if decided_here {
            let _ = outlet.send(Event::End(last, outcome));
        }
        record(&job);
    }

    async fn attempt(self, job: Arc<Job>, recalled: Option<Recalled>) -> Result<Last<E>> {
        let worker = Arc::clone(&self.worker);
        let plan = {
            let _permit = worker.pool.planning.enter(&job.rank).await;
            job.enter(Phase::Planning);
            let recalled = recalled.unwrap_or_else(|| worker.plans.recall(&self.request));
            worker.plans.plan(&self.request, recalled).await?
        };
        let load = match &plan {
            Plan::Query(query) => query.load,
            Plan::Command(command) if commands::runs_a_query(command) => Load::Heavy,
            Plan::Command(_) => Load::Trivial,
        };
        let lane = (load > Load::Trivial).then(|| Arc::clone(&worker.pool.running));
        let turn = Turn::new(Arc::clone(&job), lane);
        let work = Box::pin(async move {
            match plan {
                Plan::Query(query) => self.query(&job, turn, &query).await,
                Plan::Command(command) => Box::pin(self.command(&job, turn, *command)).await,
            }
        });
        match load {
            Load::Heavy => worker.pool.compute(work.in_current_span()).await,
            _ => work.await,
        }
    }

    async fn query(&self, job: &Job, mut turn: Turn, query: &Query) -> Result<Last<E>> {
        let schema = self.encoder.client_schema(&query.schema)?;
        let wanted = self.encoder.announce(&schema);
        if query.load == Load::Heavy {
            job.enter(Phase::Queued);
            wanted.await;
        }
        let (engine, parameters) = (&self.worker.engine, &self.request.parameters);
        loop {
            let batcher = Batcher::new(Arc::clone(&schema), self.encoder.max_batch_rows());
            let rows = engine.start(&query.compiled, parameters, job.run(engine));
            let rows = turn.run(rows).await?;
            match self.stream(job, &mut turn, rows, batcher).await {
                Err(_) if job.may_retry() => {}
                outcome => return outcome,
            }
        }
    }

    async fn stream(
        &self,
        job: &Job,
        turn: &mut Turn,
        mut rows: SendableRecordBatchStream,
        mut batcher: Batcher,
    ) -> Result<Last<E>> {
        let mut has_sent = false;
        let mut send_by = None;
        loop {
            let next = turn.run(async {
                match send_by {
                    Some(deadline) => timeout_at(deadline, rows.try_next()).await.ok(),
                    None => Some(rows.try_next().await),
                }
            });
            match next.await.transpose()? {
                Some(Some(batch)) => batcher.push(batch),
                Some(None) => break,
                None => {}
            }
            // The timeout alone would never fire on an input that is always ready.
            let is_due = |send_by: Option<Instant>| send_by.is_some_and(|at| at <= Instant::now());
            while batcher.overflows() || is_due(send_by) {
                let batch = self.encode_next(job, turn, &mut batcher).await?;
                let _ = self.outlet.send(Event::Batch(batch));
                (has_sent, send_by) = (true, None);
            }
            if !batcher.is_empty() {
                send_by.get_or_insert_with(|| Instant::now() + LINGER);
            }
        }
        drop(rows);
        if has_sent && batcher.is_empty() {
            return Ok(None);
        }
        self.encode_next(job, turn, &mut batcher).await.map(Some)
    }

    async fn encode_next(
        &self,
        job: &Job,
        turn: &mut Turn,
        batcher: &mut Batcher,
    ) -> Result<E::Output> {
        turn.sit_out_pause().await;
        let batch = batcher.pop()?;
        let rows = batch.num_rows();
        let encoded = turn
            .wait_for_client(self.encoder.encode(batch, None))
            .await?;
        job.count_rows(rows);
        Ok(encoded)
    }

    async fn command(&self, job: &Arc<Job>, mut turn: Turn, command: Command) -> Result<Last<E>> {
        let can_pause = commands::runs_a_query(&command);
        let executor = Executor {
            worker: &self.worker,
            session: &self.session,
            context: &self.request.context,
            job,
            counts_updates: self.request.counts_updates,
        };
        let reply = if can_pause {
            loop {
                match turn.run(executor.execute(command.clone())).await {
                    Err(_) if job.may_retry() => {}
                    outcome => break outcome?,
                }
            }
        } else {
            job.enter(Phase::Running);
            executor.execute(command).await?
        };
        drop(turn);
        job.count_rows(reply.batch.num_rows());
        self.encoder
            .encode(reply.batch, reply.update_count)
            .await
            .map(Some)
    }
}

/// Logs and counts a job that has ended. Its text and most errors' text stay
/// out of the log, since they can hold users' data.
fn record(job: &Job) {
    let progress = job.progress();
    let (state, elapsed) = (progress.state(), progress.elapsed());
    metrics::counter!("jobs_total", "state" => state).increment(1);
    metrics::histogram!("job_duration_seconds").record(elapsed);
    let error = progress.outcome.as_ref().and_then(Outcome::error);
    if let Some(error) = error.filter(|error| error.kind == ErrorKind::System) {
        tracing::error!(cause = error.message, "internal error");
    }
    let error = error.map(|error| error.kind.name());
    tracing::info!(
        user = job.user,
        state,
        error,
        rows = progress.rows,
        ?elapsed,
        "query ended"
    );
}

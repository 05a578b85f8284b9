//! Takes one statement from the queue through planning to its outcome.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableType};
use futures::TryStreamExt;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use super::batcher::Batcher;
use super::commands::{self, Executor};
use super::job::{Job, Outcome, Phase};
use super::manager::Live;
use super::pool::contain_panic;
use super::results::{Encoder, Event, Outlet};
use super::turn::Turn;
use super::{Request, UserWorker};
use crate::error::{ErrorKind, Result};
use crate::session::Session;
use crate::sql::{Command, Statement};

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

    pub fn run(self, live: Live) -> impl Future<Output = ()> {
        let span = tracing::info_span!("query", id = %live.job().id);
        self.see_through(live).instrument(span)
    }

    async fn see_through(self, live: Live) {
        let (job, outlet) = (Arc::clone(live.job()), self.outlet.clone());
        let (last, outcome) = tokio::select! {
            biased;
            outcome = job.stopped() => (None, outcome),
            // Safe to drop: a job that has committed cannot be stopped.
            result = contain_panic(self.attempt(Arc::clone(&job))) => match result {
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

    async fn attempt(self, job: Arc<Job>) -> Result<Last<E>> {
        let worker = Arc::clone(&self.worker);
        let statement = {
            let _permit = worker.pool.planning.enter(&job.rank).await;
            job.enter(Phase::Planning);
            let Request {
                context,
                sql,
                parameters,
                ..
            } = &self.request;
            worker.planner.plan(context, sql, parameters).await?.0
        };
        let is_heavy = match &statement {
            Statement::Query(plan) => is_heavy(plan)?,
            Statement::Command(command) => commands::runs_a_query(command),
        };
        let turn = Turn::new(
            Arc::clone(&job),
            is_heavy.then(|| Arc::clone(&worker.pool.running)),
        );
        let work = Box::pin(async move {
            match statement {
                Statement::Query(plan) => self.query(&job, turn, *plan).await,
                Statement::Command(command) => self.command(&job, turn, *command).await,
            }
        });
        match is_heavy {
            true => worker.pool.compute(work.in_current_span()).await,
            false => work.await,
        }
    }

    async fn query(&self, job: &Job, mut turn: Turn, mut plan: LogicalPlan) -> Result<Last<E>> {
        if let Some(max_rows) = self.request.context.options.max_rows() {
            plan = LogicalPlanBuilder::from(plan)
                .limit(0, Some(max_rows))?
                .build()?;
        }
        let schema = self.encoder.client_schema(plan.schema().as_arrow())?;
        let engine = &self.worker.engine;
        let started = async { job.start(engine, &engine.compile(plan)?).await };
        let rows = turn.run(started).await?;
        self.stream(
            job,
            turn,
            rows,
            Batcher::new(schema, self.encoder.max_batch_rows()),
        )
        .await
    }

    async fn stream(
        &self,
        job: &Job,
        mut turn: Turn,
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
                let batch = self.encode_next(job, &mut turn, &mut batcher).await?;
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
        self.encode_next(job, &mut turn, &mut batcher)
            .await
            .map(Some)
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
        };
        let reply = if can_pause {
            turn.run(executor.execute(command)).await?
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

/// Whether a query reads files or can multiply its rows. Others, such as a
/// pool's `SELECT 1` and a look at `sys.jobs`, never wait behind running ones.
fn is_heavy(plan: &LogicalPlan) -> Result<bool> {
    let walk = plan.apply_with_subqueries(|node| {
        Ok(match node {
            LogicalPlan::TableScan(scan) if scan.source.table_type() != TableType::Base => {
                TreeNodeRecursion::Continue
            }
            LogicalPlan::TableScan(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::RecursiveQuery(_) => TreeNodeRecursion::Stop,
            _ => TreeNodeRecursion::Continue,
        })
    })?;
    Ok(walk == TreeNodeRecursion::Stop)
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

//! What a door gets for a statement: its batches, then exactly one outcome.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use tokio::sync::mpsc;
use uuid::Uuid;

use super::job::{Job, Outcome};
use super::manager::shutting_down;
use crate::error::{Error, ErrorKind, Result};

/// A door's way of putting batches on its wire. It runs beside the query, off
/// the socket threads.
pub trait Encoder: Send + Sync + 'static {
    type Output: Send + 'static;

    /// The schema in which this client gets a result of the engine's `schema`.
    fn client_schema(&self, schema: &Schema) -> Result<SchemaRef>;

    /// Called with that schema once a query is planned. A heavy query starts only
    /// when the future says that its rows are wanted.
    fn announce(&self, _schema: &SchemaRef) -> impl Future<Output = ()> + Send {
        async {}
    }

    fn max_batch_rows(&self) -> usize {
        usize::MAX
    }

    /// Waits while the client has too much unread, which is the back-pressure.
    /// A command's one batch may come with the number of rows that it changed.
    fn encode(
        &self,
        batch: RecordBatch,
        update_count: Option<u64>,
    ) -> impl Future<Output = Result<Self::Output>> + Send;
}

pub enum Event<T> {
    /// Never empty, and never before the query has rows.
    Batch(T),
    /// The last batch comes with the outcome, so that they can share a write. A
    /// result without rows has an empty one, for its schema.
    End(Option<T>, Outcome),
}

/// Dropping this cancels the statement.
pub struct Results<T> {
    id: Uuid,
    job: Option<Arc<Job>>,
    events: mpsc::UnboundedReceiver<Event<T>>,
}

pub(super) type Outlet<T> = mpsc::UnboundedSender<Event<T>>;

pub(super) fn channel<T>(job: Arc<Job>) -> (Outlet<T>, Results<T>) {
    let (outlet, events) = mpsc::unbounded_channel();
    (
        outlet,
        Results {
            id: job.id,
            job: Some(job),
            events,
        },
    )
}

impl<T> Results<T> {
    /// The results of a statement that never started.
    pub fn refused(error: Error) -> Self {
        let (outlet, events) = mpsc::unbounded_channel();
        let _ = outlet.send(Event::End(None, Outcome::Failed(error)));
        Self {
            id: Uuid::new_v4(),
            job: None,
            events,
        }
    }

    pub fn id(&self) -> Uuid {
        self.id
    }

    /// Safe to drop in a `select!`. Not to be called after the end.
    pub async fn next(&mut self) -> Event<T> {
        // A stop is reported at once, though planning cannot be interrupted.
        let stopped = async {
            match &self.job {
                Some(job) => job.stopped().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            outcome = stopped => Event::End(None, outcome),
            event = self.events.recv() => event.unwrap_or_else(|| {
                let outcome = self.job.as_ref().and_then(|job| job.progress().outcome);
                Event::End(None, outcome.unwrap_or(Outcome::Failed(shutting_down())))
            }),
        }
    }
}

impl<T> Drop for Results<T> {
    fn drop(&mut self) {
        if let Some(job) = &self.job {
            job.stop(|| Outcome::Canceled(ErrorKind::Connection.error("The client went away")));
        }
    }
}

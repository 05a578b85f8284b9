//! Runs statements for whichever door a client came through.
//!
//! [`UserWorker`] is all that a door calls. Nothing here knows protobuf or
//! sockets.

mod batcher;
mod commands;
mod foreman;
mod job;
mod jobs_table;
mod lane;
mod manager;
mod patrol;
mod plans;
mod pool;
mod prepared;
mod results;
mod turn;

use std::sync::Arc;

use datafusion::scalar::ScalarValue;
use futures::FutureExt;
use uuid::Uuid;

use self::foreman::Foreman;
pub use self::job::Outcome;
pub use self::lane::Priority;
pub use self::manager::ForemenWorkManager;
pub use self::patrol::Patrol;
use self::plans::{Plans, Recalled};
pub use self::pool::{CommandPool, Runtimes, STACK_BYTES};
pub use self::prepared::Prepared;
pub use self::results::{Encoder, Event, Results};
use crate::catalog::Catalog;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::session::{Context, Session, User};
use crate::sql::{JobAction, Planner};

pub type Parameter = ScalarValue;

/// A longer request is not even looked up on its caller's thread.
const SHORT_REQUEST_BYTES: usize = 4 << 10;

pub struct Request {
    id: Uuid,
    sql: String,
    parameters: Vec<Parameter>,
    context: Arc<Context>,
    pub priority: Priority,
    /// Whether each command's reply is to say how many rows it changed.
    pub counts_updates: bool,
}

impl Request {
    pub fn sql(context: Arc<Context>, sql: String) -> Self {
        Self {
            // `new_v4` would make a system call.
            id: uuid::Builder::from_random_bytes(rand::random()).into_uuid(),
            counts_updates: context.options.update_counts(),
            sql,
            parameters: Vec::new(),
            context,
            priority: Priority::default(),
        }
    }

    pub fn id(&self) -> Uuid {
        self.id
    }

    /// The arguments with which to prepare the same statement.
    pub fn into_text(self) -> (Arc<Context>, String) {
        (self.context, self.sql)
    }

    fn is_short(&self) -> bool {
        let values: usize = self.parameters.iter().map(Parameter::size).sum();
        self.sql.len() + values <= SHORT_REQUEST_BYTES
    }
}

pub struct UserWorker {
    catalog: Arc<Catalog>,
    engine: Arc<Engine>,
    plans: Plans,
    pool: CommandPool,
    foremen: Arc<ForemenWorkManager>,
}

impl UserWorker {
    pub fn new(
        catalog: Arc<Catalog>,
        engine: Arc<Engine>,
        pool: CommandPool,
        foremen: Arc<ForemenWorkManager>,
    ) -> Arc<Self> {
        let planner = Planner::new(Arc::clone(&catalog), Arc::clone(&engine));
        let plans = Plans::new(planner, Arc::clone(&engine));
        Arc::new(Self {
            catalog,
            engine,
            plans,
            pool,
            foremen,
        })
    }

    pub fn pool(&self) -> &CommandPool {
        &self.pool
    }

    /// Starts a statement and returns at once. A refusal is its outcome.
    pub fn submit<E: Encoder>(
        self: &Arc<Self>,
        session: Arc<Session>,
        request: Request,
        encoder: E,
    ) -> Results<E::Output> {
        match self.foremen.admit(&request) {
            Ok(live) => {
                let (outlet, results) = results::channel(Arc::clone(live.job()));
                let recalled = request.is_short().then(|| self.plans.recall(&request));
                let is_instant = recalled.as_ref().is_some_and(Recalled::is_instant);
                let foreman = Foreman::new(Arc::clone(self), session, request, outlet, encoder);
                let mut foreman = Box::pin(foreman.run(live, recalled));
                // Waking two threads would take longer. Anything that waits moves to the pool.
                if !is_instant || foreman.as_mut().now_or_never().is_none() {
                    self.pool.start(foreman);
                }
                results
            }
            Err(refusal) => Results::refused(refusal),
        }
    }

    /// Cancels, pauses or resumes a query that `user` oversees. Returns whether
    /// the query was live and could still be steered.
    pub fn steer(&self, user: &User, id: Uuid, action: JobAction) -> Result<bool> {
        self.foremen.steer(user, id, action)
    }

    /// Ends a live query for a reason of the door's.
    pub fn fail(&self, id: Uuid, error: &Error) {
        self.foremen.fail(id, error);
    }

    /// Runs a metadata call. It waits behind no query.
    pub async fn browse<T, F>(&self, call: impl FnOnce(Arc<Catalog>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        self.pool.command(call(Arc::clone(&self.catalog))).await
    }
}

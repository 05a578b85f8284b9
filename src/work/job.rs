//! One statement's state, shared by its foreman and by whoever steers it.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::Request;
use super::lane::Rank;
use crate::engine::{Attempts, Engine, QueryMemory, Run};
use crate::error::{Error, ErrorKind, Result};

/// How much of a statement's text `sys.jobs` keeps.
const KEPT_SQL_BYTES: usize = 8 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    Completed,
    /// With the reason, for a client that did not ask for it.
    Canceled(Error),
    Failed(Error),
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Completed => "COMPLETED",
            Self::Canceled(_) => "CANCELED",
            Self::Failed(_) => "FAILED",
        }
    }

    pub fn error(&self) -> Option<&Error> {
        match self {
            Self::Completed => None,
            Self::Canceled(error) | Self::Failed(error) => Some(error),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Queued,
    Planning,
    Running,
    Paused,
}

#[derive(Debug, Clone)]
pub(super) struct Progress {
    phase: Phase,
    since: Instant,
    /// By phase, up to `since`.
    spent: [Duration; 4],
    /// Past this point a change is being made, and nothing may stop it.
    committed: bool,
    parked_since: Option<Instant>,
    pub outcome: Option<Outcome>,
    pub rows: u64,
}

impl Progress {
    pub fn state(&self) -> &'static str {
        match (&self.outcome, self.phase) {
            (Some(outcome), _) => outcome.name(),
            (None, Phase::Queued) => "QUEUED",
            (None, Phase::Planning) => "PLANNING",
            (None, Phase::Running) => "RUNNING",
            (None, Phase::Paused) => "PAUSED",
        }
    }

    pub fn spent(&self, phase: Phase) -> Duration {
        self.spent[phase as usize]
    }

    pub fn elapsed(&self) -> Duration {
        self.spent.iter().sum()
    }

    pub fn parked_for(&self) -> Duration {
        self.parked_since
            .map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Brings the clocks up to now. They stop with the outcome.
    fn tick(&mut self) {
        if self.outcome.is_none() {
            let now = Instant::now();
            self.spent[self.phase as usize] += now - std::mem::replace(&mut self.since, now);
        }
    }
}

#[derive(Debug)]
pub(super) struct Job {
    pub id: Uuid,
    pub user: String,
    pub sql: String,
    pub submitted: SystemTime,
    pub rank: Rank,
    pub paused: watch::Sender<bool>,
    progress: Mutex<Progress>,
    memory: OnceLock<Arc<QueryMemory>>,
    attempts: Arc<Attempts>,
    stopped: CancellationToken,
}

impl Job {
    pub fn new(request: &Request, arrival: u64) -> Self {
        Self {
            id: request.id,
            user: request.context.user.name.clone(),
            sql: request.sql[..request.sql.floor_char_boundary(KEPT_SQL_BYTES)].to_owned(),
            submitted: SystemTime::now(),
            rank: Rank::new(request.priority, arrival, &request.context.user.name),
            paused: watch::Sender::new(request.context.options.start_paused()),
            progress: Mutex::new(Progress {
                phase: Phase::Queued,
                since: Instant::now(),
                spent: Default::default(),
                committed: false,
                parked_since: None,
                outcome: None,
                rows: 0,
            }),
            memory: OnceLock::new(),
            attempts: Arc::default(),
            stopped: CancellationToken::new(),
        }
    }

    pub fn progress(&self) -> Progress {
        let mut progress = self.progress.lock();
        progress.tick();
        progress.clone()
    }

    pub fn enter(&self, phase: Phase) {
        let mut progress = self.progress.lock();
        progress.tick();
        progress.phase = phase;
    }

    pub fn set_parked(&self, is_parked: bool) {
        let since = &mut self.progress.lock().parked_since;
        *since = is_parked.then(|| since.unwrap_or_else(Instant::now));
    }

    /// Ties a query's memory, its pauses and its lost workers to the job.
    pub fn run(&self, engine: &Engine) -> Run {
        Run {
            memory: Arc::clone(self.memory.get_or_init(|| engine.query_memory())),
            held: self.paused.subscribe(),
            attempts: Arc::clone(&self.attempts),
        }
    }

    /// Whether the attempt that has just failed may go better on the workers, and sent no row.
    pub fn may_retry(&self) -> bool {
        let may = self.attempts.take_reason_to_retry() && self.progress.lock().rows == 0;
        if may {
            tracing::info!("running the statement again");
        }
        may
    }

    /// The bytes that its operators have reserved.
    pub fn memory(&self) -> usize {
        self.memory.get().map_or(0, |memory| memory.bytes())
    }

    /// The largest part of any node's query memory that it holds.
    pub fn memory_share(&self) -> f64 {
        let own = self.memory.get().map_or(0.0, |memory| memory.share());
        own.max(self.attempts.largest_share())
    }

    pub fn count_rows(&self, rows: usize) {
        self.progress.lock().rows += rows as u64;
    }

    /// Called just before a change is made. From here the job runs to its end,
    /// so that a client is never told that a change which took place did not.
    pub fn commit(&self) -> Result<()> {
        let mut progress = self.progress.lock();
        progress.committed = progress.outcome.is_none();
        match progress.committed {
            true => Ok(()),
            false => Err(ErrorKind::Resource.error("The statement was stopped")),
        }
    }

    /// Sets the foreman's outcome, unless the job was stopped first.
    pub fn finish(&self, outcome: &Outcome) -> bool {
        let mut progress = self.progress.lock();
        progress.tick();
        let is_first = progress.outcome.is_none();
        progress.outcome.get_or_insert_with(|| outcome.clone());
        is_first
    }

    /// Ends the job from outside, unless it has ended or committed.
    pub fn stop(&self, outcome: impl FnOnce() -> Outcome) -> bool {
        let mut progress = self.progress.lock();
        if progress.committed || progress.outcome.is_some() {
            return false;
        }
        progress.tick();
        progress.outcome = Some(outcome());
        drop(progress);
        self.stopped.cancel();
        true
    }

    /// Resolves only if [`stop`](Self::stop) ends the job.
    pub async fn stopped(&self) -> Outcome {
        self.stopped.cancelled().await;
        self.progress()
            .outcome
            .expect("stop sets the outcome first")
    }
}

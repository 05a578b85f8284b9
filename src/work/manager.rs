//! Admits statements, and keeps the live ones and a history of those that ended.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

use super::Request;
use super::job::{Job, Outcome};
use crate::config::QueryConfig;
use crate::error::{Error, ErrorKind, Result};
use crate::session::User;
use crate::sql::JobAction;

const HISTORY: usize = 1000;

pub struct ForemenWorkManager {
    pub(super) limits: QueryConfig,
    arrivals: AtomicU64,
    jobs: Mutex<Jobs>,
    foremen: TaskTracker,
}

#[derive(Default)]
struct Jobs {
    live: HashMap<Uuid, Arc<Job>>,
    live_by_user: HashMap<String, usize>,
    ended: VecDeque<Arc<Job>>,
}

pub(super) fn shutting_down() -> Error {
    ErrorKind::Resource.error("The server is shutting down")
}

impl ForemenWorkManager {
    pub fn new(limits: QueryConfig) -> Arc<Self> {
        Arc::new(Self {
            limits,
            arrivals: AtomicU64::new(0),
            jobs: Mutex::default(),
            foremen: TaskTracker::new(),
        })
    }

    pub fn live_count(&self) -> usize {
        self.jobs.lock().live.len()
    }

    /// Refuses new statements, and resolves once the live ones have ended.
    pub async fn drain(&self) {
        self.foremen.close();
        self.foremen.wait().await;
    }

    /// Fails every live statement that is not in the middle of a change.
    pub fn fail_all(&self) {
        for job in self.jobs.lock().live.values() {
            job.stop(|| Outcome::Failed(shutting_down()));
        }
    }

    pub(super) fn live(&self) -> Vec<Arc<Job>> {
        self.jobs.lock().live.values().cloned().collect()
    }

    pub(super) fn fail(&self, id: Uuid, error: &Error) {
        if let Some(job) = self.jobs.lock().live.get(&id) {
            job.stop(|| Outcome::Failed(error.clone()));
        }
    }

    pub(super) fn next_arrival(&self) -> u64 {
        self.arrivals.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn admit(self: &Arc<Self>, request: &Request) -> Result<Live> {
        let job = Arc::new(Job::new(request, self.next_arrival()));
        let tracked = self.foremen.token();
        let mut jobs = self.jobs.lock();
        if self.foremen.is_closed() {
            return Err(shutting_down());
        }
        let all = jobs.live.len();
        let own = jobs.live_by_user.entry(job.user.clone()).or_default();
        let limits = [
            (all, self.limits.max_live.get(), "queries", "max_live"),
            (
                *own,
                self.limits.live_per_user(),
                "of your queries",
                "max_live_per_user",
            ),
        ];
        if let Some((live, _, whose, key)) = limits.iter().find(|(live, limit, ..)| live >= limit) {
            return Err(ErrorKind::Resource.error(format!(
                "{live} {whose} are already live, which is query.{key}. Try again later"
            )));
        }
        *own += 1;
        jobs.live.insert(job.id, Arc::clone(&job));
        Ok(Live {
            manager: Arc::clone(self),
            job,
            _tracked: tracked,
        })
    }

    pub(super) fn steer(&self, user: &User, id: Uuid, action: JobAction) -> Result<bool> {
        let Some(job) = self.jobs.lock().live.get(&id).cloned() else {
            return Ok(false);
        };
        if !user.oversees(&job.user) {
            return Err(ErrorKind::Permission.error(format!("Query {id} belongs to another user")));
        }
        Ok(match action {
            JobAction::Cancel => job.stop(|| {
                let reason = format!("The query was cancelled by {}", user.name);
                Outcome::Canceled(ErrorKind::Resource.error(reason))
            }),
            JobAction::Pause | JobAction::Resume => {
                job.paused.send_replace(action == JobAction::Pause);
                true
            }
        })
    }

    /// The jobs that `user` may see, oldest first.
    pub(super) fn visible_to(&self, user: &User) -> Vec<Arc<Job>> {
        let jobs = self.jobs.lock();
        let all = jobs.ended.iter().chain(jobs.live.values());
        let mut visible: Vec<_> = all
            .filter(|job| user.oversees(&job.user))
            .cloned()
            .collect();
        drop(jobs);
        visible.sort_by_key(|job| job.submitted);
        visible
    }
}

/// A job's place among the live ones. Dropping it moves the job to the history.
pub(super) struct Live {
    manager: Arc<ForemenWorkManager>,
    job: Arc<Job>,
    _tracked: TaskTrackerToken,
}

impl Live {
    pub(super) fn job(&self) -> &Arc<Job> {
        &self.job
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        let mut jobs = self.manager.jobs.lock();
        jobs.live.remove(&self.job.id);
        if let Some(own) = jobs.live_by_user.get_mut(&self.job.user) {
            *own -= 1;
        }
        if jobs.ended.len() == HISTORY {
            jobs.ended.pop_front();
        }
        jobs.ended.push_back(Arc::clone(&self.job));
    }
}

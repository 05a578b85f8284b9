//! Ends the statements that are past a limit of time or of memory.

use std::sync::Arc;
use std::time::Duration;

use super::job::{Job, Outcome, Phase};
use super::manager::ForemenWorkManager;
use crate::config::QueryConfig;
use crate::error::ErrorKind;
use crate::memory::{Ceiling, Limits};

const EVERY: Duration = Ceiling::CHECK_EVERY;
/// A client that is merely slow parks its query for less than this.
const LONG_PARKED: Duration = Duration::from_secs(3);

pub struct Patrol {
    foremen: Arc<ForemenWorkManager>,
    ceiling: Ceiling,
}

impl Patrol {
    pub fn new(foremen: Arc<ForemenWorkManager>, memory: Limits) -> Self {
        Self {
            foremen,
            ceiling: Ceiling::new(memory.process),
        }
    }

    pub async fn run(mut self) {
        loop {
            tokio::time::sleep(EVERY).await;
            let mut jobs = self.foremen.live();
            // A query that has just arrived is to blame for nothing.
            jobs.retain(|job| job.progress().elapsed() >= EVERY);
            if !jobs.is_empty() {
                jobs.iter()
                    .for_each(|job| limit_time(job, &self.foremen.limits));
                limit_parked_memory(&jobs);
                if let Some(reason) = self.ceiling.overrun() {
                    fail_largest(jobs.iter(), |job| job.memory() as f64, &reason);
                }
            }
        }
    }
}

/// On workers too, whose memory a query holds while its client does not read.
fn limit_parked_memory(jobs: &[Arc<Job>]) {
    let is_parked = |job: &&Arc<Job>| job.progress().parked_for() >= LONG_PARKED;
    let parked = || jobs.iter().filter(is_parked);
    if parked().map(|job| job.memory_share()).sum::<f64>() > 0.75 {
        fail_largest(
            parked(),
            Job::memory_share,
            "Queries that are paused or unread hold over three quarters of query.memory_limit",
        );
    }
}

fn limit_time(job: &Job, limits: &QueryConfig) {
    let progress = job.progress();
    // A query that has sent rows is in the queue only after being parked.
    let queued = if progress.rows == 0 {
        progress.spent(Phase::Queued)
    } else {
        Duration::ZERO
    };
    let clocks = [
        (progress.elapsed(), limits.max_time, "took", "max_time"),
        (
            queued,
            limits.max_queue_time,
            "was queued for",
            "max_queue_time",
        ),
    ];
    if let Some((_, limit, verb, key)) = clocks
        .iter()
        .find(|(spent, limit, ..)| !limit.is_zero() && spent > limit)
    {
        fail(
            job,
            &format!("The query {verb} more than {limit:?}, which is query.{key}"),
        );
    }
}

/// Among queries that have reserved as much, it picks the one that has run longest.
fn fail_largest<'a>(jobs: impl Iterator<Item = &'a Arc<Job>>, size: fn(&Job) -> f64, reason: &str) {
    let mut jobs: Vec<_> = jobs.collect();
    // The bits of floats that are not negative sort as the floats do.
    jobs.sort_by_cached_key(|job| (size(job).to_bits(), job.progress().spent(Phase::Running)));
    let reason = format!("{reason}. This query was the largest");
    jobs.iter().rev().any(|job| fail(job, &reason));
}

fn fail(job: &Job, reason: &str) -> bool {
    job.stop(|| Outcome::Failed(ErrorKind::Resource.error(reason)))
}

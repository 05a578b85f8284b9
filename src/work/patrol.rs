//! Ends the statements that are past a limit of time or of memory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::job::{Job, Outcome, Phase};
use super::manager::ForemenWorkManager;
use crate::config::QueryConfig;
use crate::error::ErrorKind;
use crate::memory::{self, Limits};

const EVERY: Duration = Duration::from_millis(100);
/// A client that is merely slow parks its query for less than this.
const LONG_PARKED: Duration = Duration::from_secs(3);
/// How long the allocator may keep the memory of a query that has ended.
const RELEASE_TIME: Duration = Duration::from_secs(3);

pub struct Patrol {
    foremen: Arc<ForemenWorkManager>,
    memory: Limits,
    /// When the last query was failed for the process's size, and that size.
    last_cull: Option<(Instant, u64)>,
}

impl Patrol {
    pub fn new(foremen: Arc<ForemenWorkManager>, memory: Limits) -> Self {
        Self {
            foremen,
            memory,
            last_cull: None,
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
                self.limit_parked_memory(&jobs);
                self.limit_process_memory(&jobs);
            }
        }
    }

    fn limit_parked_memory(&self, jobs: &[Arc<Job>]) {
        let is_parked = |job: &&Arc<Job>| job.progress().parked_for() >= LONG_PARKED;
        let held: usize = jobs.iter().filter(is_parked).map(|job| job.memory()).sum();
        if held > self.memory.queries / 4 * 3 {
            fail_largest(
                jobs.iter().filter(is_parked),
                "Queries that are paused or unread hold over three quarters of query.memory_limit",
            );
        }
    }

    /// Functions and the rows in flight take memory that the engine does not count.
    fn limit_process_memory(&mut self, jobs: &[Arc<Job>]) {
        let Some(resident) = memory::resident().filter(|&resident| resident > self.memory.process)
        else {
            return;
        };
        if self
            .last_cull
            .is_some_and(|(at, size)| at.elapsed() < RELEASE_TIME && resident <= size)
        {
            return;
        }
        self.last_cull = Some((Instant::now(), resident));
        let [resident, limit] = [resident, self.memory.process].map(ByteSize);
        tracing::warn!(%resident, %limit, "failing the largest query");
        fail_largest(
            jobs.iter(),
            &format!("The server uses {resident}, and its memory_ceiling is {limit}"),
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
fn fail_largest<'a>(jobs: impl Iterator<Item = &'a Arc<Job>>, reason: &str) {
    let mut jobs: Vec<_> = jobs.collect();
    jobs.sort_by_cached_key(|job| (job.memory(), job.progress().spent(Phase::Running)));
    let reason = format!("{reason}. This query was the largest");
    jobs.iter().rev().any(|job| fail(job, &reason));
}

fn fail(job: &Job, reason: &str) -> bool {
    job.stop(|| Outcome::Failed(ErrorKind::Resource.error(reason)))
}

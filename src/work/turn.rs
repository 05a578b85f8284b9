//! A running statement's hold on the pool. A statement that is paused, or whose
//! client has stopped reading, is parked: it gives its place to another.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::watch;

use super::job::{Job, Phase};
use super::lane::{Lane, Permit};

/// A client that takes longer than this over a batch is not keeping up.
const PARK_AFTER: Duration = Duration::from_millis(100);

pub(super) struct Turn {
    job: Arc<Job>,
    paused: watch::Receiver<bool>,
    /// Absent for a statement too light to wait in line.
    lane: Option<Arc<Lane>>,
    permit: Option<Permit>,
}

impl Turn {
    pub fn new(job: Arc<Job>, lane: Option<Arc<Lane>>) -> Self {
        Self {
            paused: job.paused.subscribe(),
            job,
            lane,
            permit: None,
        }
    }

    /// Polls `work` only while the statement is not paused and has its place.
    pub async fn run<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            self.sit_out_pause().await;
            if let (Some(lane), None) = (&self.lane, &self.permit) {
                self.job.enter(Phase::Queued);
                self.permit = Some(lane.enter(&self.job.rank).await);
            }
            self.job.enter(Phase::Running);
            self.job.set_parked(false);
            tokio::select! {
                biased;
                () = self.until_paused_is(true) => {}
                output = &mut work => return output,
            }
        }
    }

    /// Awaits `room`, which waits on the client, and parks if that is slow.
    pub async fn wait_for_client<T>(&mut self, room: impl Future<Output = T>) -> T {
        let mut room = pin!(room);
        if let Ok(output) = tokio::time::timeout(PARK_AFTER, &mut room).await {
            return output;
        }
        self.park();
        loop {
            tokio::select! {
                biased;
                () = self.until_paused_is(true) => self.sit_out_pause().await,
                output = &mut room => return output,
            }
        }
    }

    pub async fn sit_out_pause(&mut self) {
        if *self.paused.borrow() {
            self.park();
            self.job.enter(Phase::Paused);
            self.until_paused_is(false).await;
            self.job.enter(Phase::Running);
        }
    }

    fn park(&mut self) {
        self.permit = None;
        self.job.set_parked(true);
    }

    async fn until_paused_is(&mut self, wanted: bool) {
        self.paused
            .wait_for(|&paused| paused == wanted)
            .map(drop)
            .await;
    }
}

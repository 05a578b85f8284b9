//! What one statement has come to on the workers, over all its attempts.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use uuid::Uuid;

use crate::cluster::Members;

#[derive(Default)]
pub struct Attempts(Mutex<State>);

#[derive(Default)]
struct State {
    /// The id under which the workers know the latest.
    latest: Option<(Uuid, Arc<Members>)>,
    /// These are not used again.
    lost: Vec<SocketAddr>,
    shuns_broadcasts: bool,
    is_worth_retrying: bool,
}

impl Attempts {
    pub(super) fn begin(&self, members: &Arc<Members>) -> Uuid {
        let id = Uuid::new_v4();
        self.0.lock().latest = Some((id, Arc::clone(members)));
        id
    }

    pub(super) fn lose(&self, worker: SocketAddr) {
        let mut state = self.0.lock();
        state.lost.push(worker);
        state.is_worth_retrying = true;
    }

    /// From here on, joins shuffle both sides, so that each worker holds only its part.
    pub(super) fn shun_broadcasts(&self) {
        let mut state = self.0.lock();
        (state.shuns_broadcasts, state.is_worth_retrying) = (true, true);
    }

    pub(super) fn shuns_broadcasts(&self) -> bool {
        self.0.lock().shuns_broadcasts
    }

    pub(super) fn has_lost(&self, worker: SocketAddr) -> bool {
        self.0.lock().lost.contains(&worker)
    }

    /// Whether a failure since the last call has changed how the next attempt would run.
    pub fn take_reason_to_retry(&self) -> bool {
        std::mem::take(&mut self.0.lock().is_worth_retrying)
    }

    /// The largest part of any worker's memory that the statement holds.
    pub fn largest_share(&self) -> f64 {
        let latest = self.0.lock().latest.clone();
        latest.map_or(0.0, |(id, members)| members.largest_share(id))
    }
}

impl fmt::Debug for Attempts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.lock().lost.fmt(out)
    }
}

//! Back-pressure: how much a client may have unread before its queries wait.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{ErrorKind, Result};
use crate::memory::{Budget, Share};

/// One batch on the socket and the next one ready. TCP is the real window.
const WINDOW_BYTES: u32 = 5 << 19;

pub struct Window {
    budget: Arc<Budget>,
    room: Arc<Semaphore>,
}

/// What a message holds until it is written.
pub struct Hold {
    _share: Share,
    _place: Option<OwnedSemaphorePermit>,
}

impl Window {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self {
            budget,
            room: Arc::new(Semaphore::new(WINDOW_BYTES as usize)),
        }
    }

    /// For a message that must not wait. `place` or the like bounds their number.
    pub fn bypass(&self, size: usize, place: Option<OwnedSemaphorePermit>) -> Hold {
        Hold {
            _share: self.budget.charge(size),
            _place: place,
        }
    }

    /// Waits for room in the window, then in the budget.
    pub async fn enter(&self, size: usize) -> Result<Hold> {
        // With many stalled clients, each gets one batch at a time.
        let claim = if self.budget.is_tight() {
            size * 2
        } else {
            size
        };
        let room = claim.min(WINDOW_BYTES as usize) as u32;
        let place = Arc::clone(&self.room).acquire_many_owned(room).await;
        let place = place.map_err(|_| ErrorKind::Connection.error("The client went away"))?;
        Ok(Hold {
            _share: self.budget.take(size).await?,
            _place: Some(place),
        })
    }

    /// Fails whoever waits for room.
    pub fn close(&self) {
        self.room.close();
    }
}

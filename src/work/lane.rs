//! A bounded number of places, handed out by priority and then by arrival.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Low,
    #[default]
    Medium,
    High,
}

/// A statement's place in line.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank {
    priority: Reverse<Priority>,
    arrival: u64,
    user: Arc<str>,
}

impl Rank {
    /// No two statements may share an `arrival`.
    pub fn new(priority: Priority, arrival: u64, user: &str) -> Self {
        Self {
            priority: Reverse(priority),
            arrival,
            user: user.into(),
        }
    }
}

pub(super) struct Lane {
    pub name: &'static str,
    queue: Mutex<Queue>,
}

struct Queue {
    free: usize,
    per_user: usize,
    held: HashMap<Arc<str>, usize>,
    waiting: BTreeMap<Rank, oneshot::Sender<()>>,
}

/// A place in a lane, or in its queue. Dropping it gives up either.
pub(super) struct Permit {
    lane: Arc<Lane>,
    rank: Rank,
}

impl Lane {
    pub fn new(name: &'static str, places: usize, per_user: usize) -> Arc<Self> {
        let queue = Queue {
            free: places,
            per_user,
            held: HashMap::new(),
            waiting: BTreeMap::new(),
        };
        Arc::new(Self {
            name,
            queue: Mutex::new(queue),
        })
    }

    pub fn depth(&self) -> usize {
        self.queue.lock().waiting.len()
    }

    pub async fn enter(self: &Arc<Self>, rank: &Rank) -> Permit {
        let began = Instant::now();
        let called = self.queue.lock().join(rank);
        let permit = Permit {
            lane: Arc::clone(self),
            rank: rank.clone(),
        };
        if let Some(called) = called {
            let _ = called.await;
        }
        metrics::histogram!("command_pool_wait_seconds", "lane" => self.name)
            .record(began.elapsed());
        permit
    }
}

impl Queue {
    /// Takes a free place, or says when one has been handed over.
    fn join(&mut self, rank: &Rank) -> Option<oneshot::Receiver<()>> {
        if self.has_room_for(rank) {
            self.seat(rank);
            return None;
        }
        let (call, called) = oneshot::channel();
        self.waiting.insert(rank.clone(), call);
        Some(called)
    }

    fn leave(&mut self, rank: &Rank) {
        if self.waiting.remove(rank).is_some() {
            return;
        }
        self.free += 1;
        self.held
            .entry(Arc::clone(&rank.user))
            .and_modify(|held| *held -= 1);
        let next = self
            .waiting
            .keys()
            .find(|rank| self.has_room_for(rank))
            .cloned();
        if let Some((rank, call)) = next.and_then(|rank| self.waiting.remove_entry(&rank)) {
            self.seat(&rank);
            // A waiter that is leaving passes the place on through its own permit.
            let _ = call.send(());
        }
    }

    fn has_room_for(&self, rank: &Rank) -> bool {
        self.free > 0
            && self
                .held
                .get(&rank.user)
                .is_none_or(|&held| held < self.per_user)
    }

    fn seat(&mut self, rank: &Rank) {
        self.free -= 1;
        *self.held.entry(Arc::clone(&rank.user)).or_default() += 1;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.lane.queue.lock().leave(&self.rank);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::stream::{FuturesUnordered, StreamExt};

    use super::*;

    async fn enter(lane: &Arc<Lane>, arrival: u64, user: &str) -> Permit {
        lane.enter(&Rank::new(Priority::Medium, arrival, user))
            .await
    }

    #[tokio::test]
    async fn places_go_by_priority_then_arrival() {
        let lane = &Lane::new("test", 1, 1);
        let first = enter(lane, 0, "ana").await;
        let arrivals = [
            (Priority::Low, 1),
            (Priority::Medium, 3),
            (Priority::Medium, 2),
            (Priority::High, 4),
        ];
        let waiters = arrivals.map(|(priority, arrival)| async move {
            let _permit = lane.enter(&Rank::new(priority, arrival, "ana")).await;
            arrival
        });
        let mut waiters = FuturesUnordered::from_iter(waiters);
        while lane.depth() < arrivals.len() {
            assert!(waiters.next().now_or_never().is_none());
        }
        drop(first);
        assert_eq!(waiters.collect::<Vec<_>>().await, [4, 2, 3, 1]);
    }

    #[tokio::test]
    async fn a_waiter_that_leaves_loses_no_place() {
        let lane = Lane::new("test", 1, 1);
        let first = enter(&lane, 0, "ana").await;
        assert!(enter(&lane, 1, "ana").now_or_never().is_none());
        let mut leaves_when_called = Box::pin(enter(&lane, 2, "ana"));
        assert!((&mut leaves_when_called).now_or_never().is_none());
        drop(first);
        drop(leaves_when_called);
        assert!(enter(&lane, 3, "ana").now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_user_at_their_limit_holds_nobody_up() {
        let lane = Lane::new("test", 2, 1);
        let first = enter(&lane, 0, "ana").await;
        let mut second = Box::pin(enter(&lane, 1, "ana"));
        assert!((&mut second).now_or_never().is_none());
        drop(enter(&lane, 2, "bo").now_or_never().unwrap());
        assert!((&mut second).now_or_never().is_none());
        drop(first);
        assert!(second.now_or_never().is_some());
    }
}

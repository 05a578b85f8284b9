//! Slows down guesses at a password.
//!
//! Logins to one name from one address take turns. So a guesser holds up no
//! other user or address, and a pool's connections need one Argon2 run in all.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};

use crate::names;

const FREE_FAILURES: u32 = 10;
const PAUSE: Duration = Duration::from_millis(500);
const FORGET_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Throttle(Cache<(IpAddr, blake3::Hash), Arc<Mutex<Record>>>);

struct Record {
    failures: u32,
    last: Instant,
}

/// One attempt, which counts as a failure unless it is [passed](Self::pass).
pub(super) struct Attempt(OwnedMutexGuard<Record>);

impl Throttle {
    pub fn new() -> Self {
        Self(
            Cache::builder()
                .max_capacity(100_000)
                .time_to_idle(FORGET_AFTER)
                .build(),
        )
    }

    pub async fn attempt(&self, address: IpAddr, name: &str) -> Attempt {
        let key = (address, blake3::hash(names::fold(name).as_bytes()));
        let record = self.0.get_with(key, || {
            Arc::new(Mutex::new(Record {
                failures: 0,
                last: Instant::now(),
            }))
        });
        let mut record = record.lock_owned().await;
        if record.failures >= FREE_FAILURES {
            sleep_until(record.last + PAUSE).await;
        }
        *record = Record {
            failures: record.failures.saturating_add(1),
            last: Instant::now(),
        };
        Attempt(record)
    }
}

impl Attempt {
    /// Takes back this attempt alone, so that a pool's logins clear no guesser.
    pub fn pass(mut self) {
        self.0.failures -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_repeated_failures_of_one_name_and_address_wait() {
        let (throttle, began) = (Throttle::new(), Instant::now());
        let [here, there] = [1, 2].map(|host| IpAddr::from(Ipv4Addr::new(127, 0, 0, host)));
        for _ in 0..FREE_FAILURES {
            throttle.attempt(here, "ana").await.pass();
            throttle.attempt(here, "ana").await;
        }
        throttle.attempt(there, "ana").await;
        throttle.attempt(here, "bo").await;
        assert_eq!(began.elapsed(), Duration::ZERO);
        for _ in 0..4 {
            throttle.attempt(here, "ANA").await;
        }
        assert_eq!(began.elapsed(), 4 * PAUSE);
    }
}

//! Statements between the call that starts them and the call that reads them.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::statements::Started;
use crate::error::{ErrorKind, Result};
use crate::session::User;

/// Some clients ask for a query's ticket only to learn its columns. Past this,
/// a user's oldest ticket ends.
const TICKETS_PER_USER: usize = 256;

pub(super) struct Tickets {
    timeout: Duration,
    /// By user, oldest first.
    waiting: Mutex<HashMap<String, VecDeque<Waiting>>>,
}

struct Waiting {
    statement: Started,
    _expiry: AbortOnDropHandle<()>,
}

impl Tickets {
    pub fn new(timeout: Duration) -> Arc<Self> {
        Arc::new(Self {
            timeout,
            waiting: Mutex::default(),
        })
    }

    pub fn issue(self: &Arc<Self>, owner: &User, statement: Started) {
        let mut waiting = self.waiting.lock();
        let expiry = expire(
            Arc::downgrade(self),
            self.timeout,
            owner.clone(),
            statement.id(),
        );
        let own = waiting.entry(owner.name.clone()).or_default();
        if own.len() == TICKETS_PER_USER {
            own.pop_front();
        }
        own.push_back(Waiting {
            statement,
            _expiry: AbortOnDropHandle::new(tokio::spawn(expiry)),
        });
    }

    /// Another user's ticket looks like one that never was.
    pub fn redeem(&self, user: &User, id: Uuid) -> Result<Started> {
        let mut waiting = self.waiting.lock();
        let found = waiting.get_mut(&user.name).and_then(|own| {
            own.remove(
                own.iter()
                    .rposition(|waiting| waiting.statement.id() == id)?,
            )
        });
        found.map(|waiting| waiting.statement).ok_or_else(|| {
            ErrorKind::Validation.error(
                "The ticket was used already, went unused for flight.ticket_timeout, \
                 or is not yours. Run the statement again",
            )
        })
    }
}

async fn expire(tickets: Weak<Tickets>, timeout: Duration, owner: User, id: Uuid) {
    tokio::time::sleep(timeout).await;
    drop(tickets.upgrade().map(|tickets| tickets.redeem(&owner, id)));
}

//! Who is logged in, which `sys.connections` shows.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Int64, Timestamp, Utf8};
use arrow::datatypes::TimeUnit;
use chrono::Utc;
use parking_lot::Mutex;

use super::{Arrival, Refusal};
use crate::catalog::SystemTable;
use crate::catalog::rows::batch_of;
use crate::error::Result;
use crate::session::{Context, User};

pub struct Roster {
    per_user: usize,
    /// By user, then by connection id.
    entries: Mutex<BTreeMap<String, BTreeMap<u64, Entry>>>,
}

#[derive(Clone)]
struct Entry {
    id: u64,
    user: String,
    address: SocketAddr,
    is_tls: bool,
    client: String,
    format: &'static str,
    since_millis: i64,
}

/// Takes its connection off the roster on drop.
pub struct Listed {
    roster: Arc<Roster>,
    user: String,
    id: u64,
}

impl Roster {
    pub fn new(per_user: usize) -> Self {
        Self {
            per_user,
            entries: Mutex::default(),
        }
    }

    /// `client` is the name that it gave itself, and `format` that of its batches.
    pub fn list(
        self: &Arc<Self>,
        arrival: &Arrival,
        user: &User,
        client: &str,
        format: &'static str,
    ) -> Result<Listed, Refusal> {
        let &Arrival {
            id,
            address,
            is_tls,
            ..
        } = arrival;
        let mut entries = self.entries.lock();
        let own = entries.entry(user.name.clone()).or_default();
        if own.len() >= self.per_user {
            return Err(Refusal::Other(
                "This user has rpc.max_connections_per_user connections open",
            ));
        }
        let entry = Entry {
            id,
            user: user.name.clone(),
            address,
            is_tls,
            client: client.to_owned(),
            format,
            since_millis: Utc::now().timestamp_millis(),
        };
        own.insert(id, entry);
        Ok(Listed {
            roster: Arc::clone(self),
            user: user.name.clone(),
            id,
        })
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        if let Some(own) = self.roster.entries.lock().get_mut(&self.user) {
            own.remove(&self.id);
        }
    }
}

impl SystemTable for Roster {
    fn name(&self) -> &'static str {
        "connections"
    }

    fn rows(&self, context: &Context) -> Result<RecordBatch> {
        let is_visible = |entry: &&Entry| context.user.oversees(&entry.user);
        let entries: Vec<_> = self
            .entries
            .lock()
            .values()
            .flat_map(BTreeMap::values)
            .filter(is_visible)
            .cloned()
            .collect();
        let columns = [
            ("connection_id", Int64),
            ("user_name", Utf8),
            ("address", Utf8),
            ("client", Utf8),
            ("batch_format", Utf8),
            ("tls", Boolean),
            ("connected_ts", Timestamp(TimeUnit::Millisecond, None)),
        ];
        let rows = entries.into_iter().map(|entry| {
            [
                entry.id.into(),
                entry.user.into(),
                entry.address.to_string().into(),
                entry.client.into(),
                entry.format.into(),
                entry.is_tls.into(),
                entry.since_millis.into(),
            ]
        });
        batch_of(columns, rows)
    }
}

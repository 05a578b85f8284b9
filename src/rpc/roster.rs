//! Who is logged in, which `sys.connections` shows.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{Boolean, Int64, Timestamp, Utf8};
use arrow::datatypes::TimeUnit;
use chrono::Utc;
use parking_lot::Mutex;

use super::connection::Arrival;
use super::handshake::Peer;
use super::proto::RecordBatchFormat;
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
    peer: Arc<Peer>,
    since_millis: i64,
}

/// Takes its connection off the roster on drop.
pub(super) struct Listed<'a> {
    roster: &'a Roster,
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

    /// `None` if the user has as many connections as they may.
    pub(super) fn list(
        &self,
        arrival: &Arrival,
        user: &User,
        peer: &Arc<Peer>,
    ) -> Option<Listed<'_>> {
        let &Arrival {
            id,
            address,
            is_tls,
            ..
        } = arrival;
        let mut entries = self.entries.lock();
        let own = entries.entry(user.name.clone()).or_default();
        (own.len() < self.per_user).then(|| {
            let since_millis = Utc::now().timestamp_millis();
            own.insert(
                id,
                Entry {
                    id,
                    user: user.name.clone(),
                    address,
                    is_tls,
                    peer: Arc::clone(peer),
                    since_millis,
                },
            );
            Listed {
                roster: self,
                user: user.name.clone(),
                id,
            }
        })
    }
}

impl Drop for Listed<'_> {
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
            let format = RecordBatchFormat::from(entry.peer.format).as_str_name();
            [
                entry.id.into(),
                entry.user.into(),
                entry.address.to_string().into(),
                entry.peer.name.as_str().into(),
                format.trim_start_matches("RECORD_BATCH_FORMAT_").into(),
                entry.is_tls.into(),
                entry.since_millis.into(),
            ]
        });
        batch_of(columns, rows)
    }
}

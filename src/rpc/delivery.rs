//! Sends one query's handle, batches and final state, in the order and with the
//! timing that each driver needs. Nothing else sends a final state.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::batch::{self, Encoded, Format};
use super::call::remote_error;
use super::frame::{Frame, Header};
use super::handshake::{Driver, Peer};
use super::outbox::{Outbox, Parcel};
use super::proto::{QueryData, QueryResult, QueryState, RpcMode, RpcType};
use crate::error::{Error, Result};
use crate::work::{Encoder, Event, Outcome, Results};

/// A query that ends this soon shares one write with its handle. For any other
/// the handle goes ahead, since a client cannot cancel without it.
const HANDLE_DELAY: Duration = Duration::from_millis(2);

/// Drill's limit, which the ODBC drivers may rely on.
const MAX_BATCH_ROWS: usize = 65_535;
/// The JDBC drivers have no limit, and need full batches of narrow rows too.
const MAX_JDBC_BATCH_ROWS: usize = 1 << 20;

/// How long Dremio's driver gets to take in a failure's batch, then to trip on it.
const RECEIPT_WAIT: Duration = Duration::from_secs(5);
const TRIP_WAIT: Duration = Duration::from_millis(100);

pub(super) struct BatchEncoder {
    pub id: Uuid,
    pub peer: Arc<Peer>,
    pub outbox: Arc<Outbox>,
    /// Drill's `PreparedStatement` throws on an update count.
    pub is_prepared: bool,
}

impl Encoder for BatchEncoder {
    type Output = Parcel;

    fn client_schema(&self, schema: &Schema) -> Result<SchemaRef> {
        batch::result_schema(schema, self.peer.complex_types, self.peer.format)
    }

    fn max_batch_rows(&self) -> usize {
        match self.peer.driver {
            Driver::DremioJdbc | Driver::DrillJdbc => MAX_JDBC_BATCH_ROWS,
            Driver::Native | Driver::Other => MAX_BATCH_ROWS,
        }
    }

    async fn encode(&self, batch: RecordBatch, update_count: Option<u64>) -> Result<Parcel> {
        let rows = batch.num_rows() as u64;
        let mut encoded = batch::encode(&batch, self.peer.format)?;
        // An empty raw part makes Drill's driver report a row that is not there.
        // Without one, Dremio's drops the connection in its oldest format.
        if encoded.body.is_empty() && self.peer.format == Format::Dremio09 {
            encoded.body.push(Bytes::new());
        }
        drop(batch);
        let takes_counts = matches!(self.peer.format, Format::Drill { .. }) && !self.is_prepared;
        let update_count = update_count
            .filter(|_| takes_counts)
            .map(|count| count.try_into().unwrap_or(i32::MAX));
        let parcel = self
            .outbox
            .large(data_frame(self.id, encoded, update_count))
            .await?;
        metrics::counter!("rpc_sent_rows_total").increment(rows);
        Ok(parcel)
    }
}

fn data_frame(id: Uuid, encoded: Encoded, affected_rows_count: Option<i32>) -> Frame {
    let data = QueryData {
        query_id: Some(id.into()),
        row_count: encoded.def.record_count,
        def: Some(encoded.def),
        affected_rows_count,
    };
    Frame {
        raw: encoded.body,
        ..Frame::new(Header::new(RpcMode::Request, 0, RpcType::QueryData), &data)
    }
}

pub(super) struct Delivery<'a> {
    pub peer: &'a Peer,
    pub outbox: &'a Outbox,
    pub results: Results<Parcel>,
    /// Fires when this client sends CANCEL_QUERY for it.
    pub cancel_asked: CancellationToken,
}

impl Delivery<'_> {
    pub async fn run(mut self, handle: Parcel) {
        let mut handle = Some(handle);
        let mut has_sent = false;
        let (last, outcome) = loop {
            let event = tokio::select! {
                biased;
                event = self.results.next() => event,
                () = sleep(HANDLE_DELAY), if handle.is_some() => {
                    self.outbox.send_urgent(handle.take().expect("checked by the guard"));
                    continue;
                }
            };
            match event {
                Event::Batch(batch) => self
                    .outbox
                    .send_ordered(handle.take().into_iter().chain([batch])),
                Event::End(last, outcome) => break (last, outcome),
            }
            has_sent = true;
        };

        let (state, error) = self.final_state(outcome);
        if let Some(error) = error
            .as_ref()
            .filter(|_| has_sent && self.peer.driver == Driver::DremioJdbc)
        {
            self.trip_reader(error).await;
        }
        let id = self.results.id();
        let result = QueryResult {
            query_state: Some(state.into()),
            query_id: Some(id.into()),
            error: error.iter().map(|error| remote_error(error, id)).collect(),
        };
        let result = Frame::new(
            Header::new(RpcMode::Request, 0, RpcType::QueryResult),
            &result,
        );
        // Drill's JDBC driver waits 50 ms if it reads a batch before it has the
        // final state. It keeps what overtakes the handle; the C++ client does not.
        let (before, after) = match self.peer.driver {
            Driver::DrillJdbc => (None, handle),
            _ => (handle, None),
        };
        let frames = [before, last, Some(self.outbox.small(result, None)), after];
        self.outbox.send_ordered(frames.into_iter().flatten());
    }

    /// Drivers take CANCELED for a whole result, so it goes only to one that asked.
    fn final_state(&self, outcome: Outcome) -> (QueryState, Option<Error>) {
        match outcome {
            Outcome::Completed => (QueryState::Completed, None),
            Outcome::Canceled(_) if self.cancel_asked.is_cancelled() => {
                (QueryState::Canceled, None)
            }
            Outcome::Canceled(error) | Outcome::Failed(error) => (QueryState::Failed, Some(error)),
        }
    }

    /// A reader that waits inside Dremio's driver takes FAILED for the end of the
    /// rows. A batch that it cannot load makes it throw instead.
    async fn trip_reader(&self, error: &Error) {
        let unloadable = batch::unloadable(&error.to_string(), self.peer.format);
        self.outbox.send_ordered([self
            .outbox
            .small(data_frame(self.results.id(), unloadable, None), None)]);
        let tripped = async {
            // A client that has stopped reading has other rows to wake up to.
            let _ = timeout(RECEIPT_WAIT, self.outbox.all_answered()).await;
            sleep(TRIP_WAIT).await;
        };
        self.cancel_asked.run_until_cancelled(tripped).await;
    }
}

//! Puts batches on a DoGet stream, straight from Arrow's buffers.
//!
//! tonic would copy each batch twice, and could not tell when one has been
//! written. So the stream's gRPC messages are laid out here.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::{IpcWriteOptions, StreamEncoder};
use arrow_flight::{FlightData, SchemaAsIpc};
use bytes::{BufMut, Bytes};
use futures::{Stream, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::HeaderMap;
use hyper::body::Frame;
use parking_lot::Mutex;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

use crate::door::{Chain, Hold, Window};
use crate::error::{ErrorKind, Result};
use crate::types;
use crate::work::Encoder;

/// The number of `FlightData.data_body`.
const BODY_FIELD: u32 = 1000;
/// A marker, then the length of the header that follows.
const IPC_PREFIX_BYTES: usize = 8;

/// One batch as a gRPC message.
pub(super) struct Parcel {
    pub schema: SchemaRef,
    pub update_count: Option<u64>,
    chunks: Vec<Bytes>,
}

impl Parcel {
    /// Waits for room in `window`, and keeps it until the message is written.
    pub async fn of(batch: RecordBatch, window: &Window) -> Result<Self> {
        let (schema, rows) = (batch.schema(), batch.num_rows());
        let mut buffers = VecDeque::from(StreamEncoder::try_new(&schema)?.encode(&batch)?);
        drop(batch);
        let _schema_header = take_header(&mut buffers);
        let header = take_header(&mut buffers);
        let mut chunks = message(
            FlightData {
                data_header: header.into(),
                ..FlightData::default()
            },
            buffers,
        )?;
        let hold = window.enter(chunks.iter().map(Bytes::len).sum()).await?;
        let last = chunks.pop().unwrap_or_default();
        chunks.push(Bytes::from_owner(Held { last, _hold: hold }));
        metrics::counter!("rpc_sent_rows_total").increment(rows as u64);
        Ok(Self {
            schema,
            update_count: None,
            chunks,
        })
    }
}

struct Held {
    last: Bytes,
    _hold: Hold,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.last
    }
}

/// Takes the header of the next message off an IPC stream.
fn take_header(stream: &mut VecDeque<Buffer>) -> Vec<u8> {
    let mut take = |count: usize| {
        let mut bytes = Vec::with_capacity(count);
        while bytes.len() < count
            && let Some(buffer) = stream.pop_front()
        {
            let wanted = buffer.len().min(count - bytes.len());
            bytes.extend_from_slice(&buffer[..wanted]);
            if wanted < buffer.len() {
                stream.push_front(buffer.slice(wanted));
            }
        }
        bytes
    };
    let length = take(IPC_PREFIX_BYTES)
        .last_chunk()
        .map_or(0, |length| u32::from_le_bytes(*length));
    take(length as usize)
}

fn message(head: FlightData, body: VecDeque<Buffer>) -> Result<Vec<Bytes>> {
    let body_bytes: usize = body.iter().map(Buffer::len).sum();
    let mut fields = head.encode_to_vec();
    encode_key(BODY_FIELD, WireType::LengthDelimited, &mut fields);
    encode_varint(body_bytes as u64, &mut fields);
    let length = i32::try_from(fields.len() + body_bytes)
        .map_err(|_| ErrorKind::Resource.error("A row of more than 2 GB cannot be sent"))?;
    // Its first byte says that the message is not compressed.
    let mut start = vec![0];
    start.put_i32(length);
    start.extend(fields);
    let mut chain = Chain::default();
    chain.push(Buffer::from_vec(start));
    body.into_iter().for_each(|buffer| chain.push(buffer));
    Ok(chain.finish())
}

pub(super) struct BatchEncoder {
    pub window: Window,
    pub planned: watch::Sender<Option<SchemaRef>>,
    /// Fires when a client starts to read.
    pub wanted: CancellationToken,
}

impl Encoder for BatchEncoder {
    type Output = Parcel;

    fn client_schema(&self, schema: &Schema) -> Result<SchemaRef> {
        types::client_schema(schema, true)
    }

    fn announce(&self, schema: &SchemaRef) -> impl Future<Output = ()> + Send {
        self.planned.send_replace(Some(Arc::clone(schema)));
        self.wanted.cancelled()
    }

    async fn encode(&self, batch: RecordBatch, update_count: Option<u64>) -> Result<Parcel> {
        Ok(Parcel {
            update_count,
            ..Parcel::of(batch, &self.window).await?
        })
    }
}

/// The body that takes the place of tonic's. It travels in the response's extensions.
#[derive(Clone)]
pub(super) struct Streamed(Arc<Mutex<Option<Body>>>);

impl Streamed {
    /// A failure is the last of `parcels`.
    pub fn new(
        schema: &Schema,
        parcels: impl Stream<Item = Result<Parcel, Status>> + Send + 'static,
    ) -> Result<Self> {
        let schema = SchemaAsIpc::new(schema, &IpcWriteOptions::default()).into();
        let batches = parcels.map(|parcel| parcel.map(|parcel| parcel.chunks));
        let items = stream::iter([Ok(message(schema, VecDeque::new())?)])
            .chain(batches)
            .chain(stream::iter([Err(Status::ok(""))]));
        // Nothing after the first trailers is read.
        let frames = items.flat_map(|item| stream::iter(frames(item)));
        let body = Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)));
        Ok(Self(Arc::new(Mutex::new(Some(body)))))
    }

    pub fn into_body(self) -> Option<Body> {
        self.0.lock().take()
    }
}

fn frames(item: Result<Vec<Bytes>, Status>) -> Vec<Frame<Bytes>> {
    match item {
        Ok(chunks) => {
            let bytes: usize = chunks.iter().map(Bytes::len).sum();
            metrics::counter!("rpc_sent_bytes_total").increment(bytes as u64);
            chunks.into_iter().map(Frame::data).collect()
        }
        Err(status) => {
            let mut trailers = HeaderMap::new();
            // Only a message that cannot be escaped fails, and the code is set before it.
            let _ = status.add_header(&mut trailers);
            vec![Frame::trailers(trailers)]
        }
    }
}

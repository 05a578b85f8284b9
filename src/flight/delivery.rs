//! Puts batches on a DoGet stream.
//!
//! tonic would copy each batch twice, on a socket's thread, and could not tell
//! when one has been written. So the stream's gRPC messages are laid out here.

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

use crate::door::{Hold, Window};
use crate::error::{ErrorKind, Result};
use crate::types;
use crate::work::Encoder;

/// The number of `FlightData.data_body`.
const BODY_FIELD: u32 = 1000;
/// A marker, then the length of the header that follows.
const IPC_PREFIX_BYTES: usize = 8;

const GRPC_PREFIX_BYTES: usize = 5;
const NOT_COMPRESSED: u8 = 0;

/// One batch as a gRPC message.
pub(super) struct Parcel {
    pub schema: SchemaRef,
    pub update_count: Option<u64>,
    message: Bytes,
}

impl Parcel {
    /// Waits for room in `window`, and keeps it until the message is written.
    pub async fn of(batch: RecordBatch, window: &Window) -> Result<Self> {
        let (schema, rows) = (batch.schema(), batch.num_rows());
        let mut buffers = VecDeque::from(StreamEncoder::try_new(&schema)?.encode(&batch)?);
        drop(batch);
        let _schema_header = take_header(&mut buffers);
        let header = take_header(&mut buffers);
        let head = FlightData {
            data_header: header.into(),
            ..FlightData::default()
        };
        let message = message(head, buffers)?;
        let _hold = window.enter(message.len()).await?;
        metrics::counter!("rpc_sent_rows_total").increment(rows as u64);
        Ok(Self {
            schema,
            update_count: None,
            message: Bytes::from_owner(Held { message, _hold }),
        })
    }
}

struct Held {
    message: Vec<u8>,
    _hold: Hold,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.message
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

/// In one piece, since HTTP/2 makes a system call for each.
fn message(head: FlightData, body: VecDeque<Buffer>) -> Result<Vec<u8>> {
    let body_bytes: usize = body.iter().map(Buffer::len).sum();
    let mut fields = head.encode_to_vec();
    encode_key(BODY_FIELD, WireType::LengthDelimited, &mut fields);
    encode_varint(body_bytes as u64, &mut fields);
    let length = i32::try_from(fields.len() + body_bytes)
        .map_err(|_| ErrorKind::Resource.error("A row of more than 2 GB cannot be sent"))?;
    let mut message = Vec::with_capacity(GRPC_PREFIX_BYTES + fields.len() + body_bytes);
    message.put_u8(NOT_COMPRESSED);
    message.put_i32(length);
    message.extend(fields);
    body.iter()
        .for_each(|buffer| message.extend_from_slice(buffer));
    Ok(message)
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
        let batches = parcels.map(|parcel| parcel.map(|parcel| parcel.message));
        let items = stream::iter([Ok(message(schema, VecDeque::new())?.into())])
            .chain(batches)
            .chain(stream::iter([Err(Status::ok(""))]));
        // Nothing after the first trailers is read.
        let body = Body::new(StreamBody::new(
            items.map(|item| Ok::<_, Infallible>(frame(item))),
        ));
        Ok(Self(Arc::new(Mutex::new(Some(body)))))
    }

    pub fn into_body(self) -> Option<Body> {
        self.0.lock().take()
    }
}

fn frame(item: Result<Bytes, Status>) -> Frame<Bytes> {
    match item {
        Ok(message) => {
            metrics::counter!("rpc_sent_bytes_total").increment(message.len() as u64);
            Frame::data(message)
        }
        Err(status) => {
            let mut trailers = HeaderMap::new();
            // Only a message that cannot be escaped fails, and the code is set before it.
            let _ = status.add_header(&mut trailers);
            Frame::trailers(trailers)
        }
    }
}

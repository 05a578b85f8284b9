//! Cuts the byte stream of a connection into RPC frames, and writes them.
//!
//! A frame is a varint length, then a header, a protobuf body and an optional
//! raw body, each tagged like a protobuf field but read by position. The length
//! is compared with the limit before memory is reserved for the body.

use std::io;
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use prost::Message;
use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};
use tokio_util::codec::{Decoder, Encoder};

use super::proto::{Ack, RpcHeader, RpcMode, RpcType};
use crate::memory::{Budget, Share};

const HEADER_TAG: u8 = 0x0a;
const BODY_TAG: u8 = 0x12;
const RAW_TAG: u8 = 0x1a;

/// The most that a length prefix can say.
pub const MAX_FRAME: usize = i32::MAX as usize;
/// The read buffer that a connection keeps. Frames that fit need no more.
pub const READ_BUFFER: usize = 1024;
/// Room for a tagged header whose three fields take ten bytes each.
const MAX_HEADER: usize = 40;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("malformed frame: {0}")]
    Malformed(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub mode: RpcMode,
    pub id: i32,
    /// Kept as a number, so that an unknown one can be named.
    pub rpc_type: i32,
}

impl Header {
    pub fn new(mode: RpcMode, id: i32, rpc_type: RpcType) -> Self {
        Self {
            mode,
            id,
            rpc_type: rpc_type.into(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub header: Header,
    pub body: Bytes,
    /// In pieces, so that Arrow buffers are written without a copy. A frame
    /// that was read has at most one. With none, the frame has no raw part.
    pub raw: Vec<Bytes>,
}

impl Frame {
    pub fn new(header: Header, body: &impl Message) -> Self {
        Self {
            header,
            body: body.encode_to_vec().into(),
            raw: Vec::new(),
        }
    }

    /// A PING, a PONG or the RESPONSE that acknowledges request `id`.
    pub fn ack(mode: RpcMode, id: i32) -> Self {
        let rpc_type = match mode {
            RpcMode::Response => RpcType::Ack,
            _ => RpcType::Handshake,
        };
        Self::new(Header::new(mode, id, rpc_type), &Ack { ok: Some(true) })
    }

    /// The bytes that it holds, near enough.
    pub fn size(&self) -> usize {
        MAX_HEADER + self.body.len() + self.raw.iter().map(Bytes::len).sum::<usize>()
    }

    /// The frame's bytes, in pieces.
    pub fn into_chunks(self) -> impl Iterator<Item = Bytes> {
        // All three fields are written: Drill's C++ client needs a mode of 0.
        let header = RpcHeader {
            mode: Some(self.header.mode.into()),
            coordination_id: Some(self.header.id),
            rpc_type: Some(self.header.rpc_type),
        };
        let raw_len: usize = self.raw.iter().map(Bytes::len).sum();
        let tagged = |len: usize| 1 + encoded_len_varint(len as u64) + len;
        let before_raw = tagged(header.encoded_len()) + tagged(self.body.len());
        let total = before_raw
            + if self.raw.is_empty() {
                0
            } else {
                tagged(raw_len)
            };

        let mut head = Vec::with_capacity(encoded_len_varint(total as u64) + total - raw_len);
        encode_varint(total as u64, &mut head);
        for (tag, part) in [
            (HEADER_TAG, &header.encode_to_vec()[..]),
            (BODY_TAG, &self.body),
        ] {
            head.push(tag);
            encode_varint(part.len() as u64, &mut head);
            head.extend_from_slice(part);
        }
        if !self.raw.is_empty() {
            head.push(RAW_TAG);
            encode_varint(raw_len as u64, &mut head);
        }
        std::iter::once(head.into())
            .chain(self.raw)
            .filter(|chunk| !chunk.is_empty())
    }

    fn parse(mut bytes: Bytes) -> Result<Self, FrameError> {
        let header = take_header(&mut bytes)?;
        let body = take_part(&mut bytes, BODY_TAG)?;
        let mut raw = Vec::new();
        if !bytes.is_empty() {
            raw.push(take_part(&mut bytes, RAW_TAG)?);
        }
        if !bytes.is_empty() {
            return Err(FrameError::Malformed("bytes after the last part"));
        }
        Ok(Self { header, body, raw })
    }
}

fn take_part(bytes: &mut Bytes, tag: u8) -> Result<Bytes, FrameError> {
    if bytes.try_get_u8() != Ok(tag) {
        return Err(FrameError::Malformed("a part is missing or out of order"));
    }
    match decode_varint(bytes).map(usize::try_from) {
        Ok(Ok(len)) if len <= bytes.len() => Ok(bytes.split_to(len)),
        _ => Err(FrameError::Malformed("a part is longer than its frame")),
    }
}

fn take_header(bytes: &mut Bytes) -> Result<Header, FrameError> {
    let unreadable = || FrameError::Malformed("unreadable header");
    let header = RpcHeader::decode(take_part(bytes, HEADER_TAG)?).map_err(|_| unreadable())?;
    Ok(Header {
        mode: header
            .mode
            .unwrap_or(0)
            .try_into()
            .map_err(|_| unreadable())?,
        id: header.coordination_id(),
        rpc_type: header.rpc_type(),
    })
}

/// The size of the length prefix and the length it gives, once it is whole.
fn frame_length(bytes: &[u8]) -> Result<Option<(usize, usize)>, FrameError> {
    let bad = FrameError::Malformed("the length is not from 1 to 2^31-1");
    let Some(last) = bytes.iter().take(5).position(|byte| byte & 0x80 == 0) else {
        return if bytes.len() < 5 { Ok(None) } else { Err(bad) };
    };
    match decode_varint(&mut &bytes[..=last]).map(usize::try_from) {
        Ok(Ok(len @ 1..=MAX_FRAME)) => Ok(Some((last + 1, len))),
        _ => Err(bad),
    }
}

#[derive(Debug)]
pub enum Inbound {
    /// With its share of the budget, if it outgrew the read buffer.
    Frame(Frame, Option<Share>),
    /// A frame past the limit, or one that the budget has no room for. Its
    /// bytes are dropped as they arrive, so the stream stays readable.
    Skipped { header: Header, len: usize },
}

#[derive(Debug)]
pub struct FrameCodec {
    limit: usize,
    budget: Option<Arc<Budget>>,
    /// For the large frame that is arriving.
    share: Option<Share>,
    skipping: usize,
}

impl FrameCodec {
    pub fn new(limit: usize, budget: Option<Arc<Budget>>) -> Self {
        Self {
            limit,
            budget,
            share: None,
            skipping: 0,
        }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Whether a frame of `len` may go on arriving. It is charged for the `room`
    /// that it has come to need, so a length alone takes nothing from others.
    fn admits(&mut self, len: usize, room: usize) -> bool {
        match &self.budget {
            _ if len > self.limit => false,
            Some(budget) if len > READ_BUFFER => {
                let held = self.share.take().filter(|share| share.bytes() >= room);
                self.share = held.or_else(|| budget.take_for_request(room));
                self.share.is_some()
            }
            _ => true,
        }
    }
}

impl Decoder for FrameCodec {
    type Item = Inbound;
    type Error = FrameError;

    fn decode(&mut self, buffer: &mut BytesMut) -> Result<Option<Inbound>, FrameError> {
        let dropped = self.skipping.min(buffer.len());
        buffer.advance(dropped);
        self.skipping -= dropped;

        let Some((prefix, len)) = frame_length(buffer)? else {
            return Ok(None);
        };
        // Told early, or a peer of another protocol would be waited for.
        if buffer.get(prefix).is_some_and(|&tag| tag != HEADER_TAG) {
            return Err(FrameError::Malformed("no header"));
        }
        let total = prefix + len;
        let room = total.min((buffer.len() + 1).next_power_of_two().max(READ_BUFFER));
        if !self.admits(len, room) {
            let Some(start) = buffer.get(prefix..total.min(prefix + MAX_HEADER)) else {
                return Ok(None);
            };
            let header = take_header(&mut Bytes::copy_from_slice(start))?;
            self.skipping = total.saturating_sub(buffer.len());
            *buffer = fresh_buffer(buffer.get(total..).unwrap_or_default());
            return Ok(Some(Inbound::Skipped { header, len }));
        }
        if buffer.len() < total {
            buffer.reserve(room - buffer.len());
            return Ok(None);
        }
        let bytes = buffer.split_to(total).freeze().slice(prefix..);
        if len > READ_BUFFER {
            // The swollen buffer leaves with the frame.
            *buffer = fresh_buffer(buffer);
        }
        Ok(Some(Inbound::Frame(
            Frame::parse(bytes)?,
            self.share.take(),
        )))
    }
}

fn fresh_buffer(unread: &[u8]) -> BytesMut {
    let mut buffer = BytesMut::with_capacity(READ_BUFFER);
    buffer.extend_from_slice(unread);
    buffer
}

impl Encoder<Frame> for FrameCodec {
    type Error = FrameError;

    fn encode(&mut self, frame: Frame, buffer: &mut BytesMut) -> Result<(), FrameError> {
        frame.into_chunks().for_each(|chunk| buffer.put(chunk));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn bytes_of(frames: impl IntoIterator<Item = Frame>) -> Vec<u8> {
        frames
            .into_iter()
            .flat_map(Frame::into_chunks)
            .flatten()
            .collect()
    }

    fn read_in_steps(
        codec: &mut FrameCodec,
        stream: &[u8],
        step: usize,
    ) -> Result<Vec<Inbound>, FrameError> {
        let (mut buffer, mut read) = (BytesMut::new(), Vec::new());
        for piece in stream.chunks(step) {
            buffer.extend_from_slice(piece);
            while let Some(inbound) = codec.decode(&mut buffer)? {
                read.push(inbound);
            }
        }
        Ok(read)
    }

    fn request(body_len: usize) -> Frame {
        let header = Header::new(RpcMode::Request, 7, RpcType::RunQuery);
        Frame {
            header,
            body: vec![0; body_len].into(),
            raw: Vec::new(),
        }
    }

    #[test]
    fn pings_and_acks_are_the_bytes_that_the_drivers_send() {
        let ping = bytes_of([Frame::ack(RpcMode::Ping, 0)]);
        assert_eq!(hex::encode(ping), "0c0a0608031000180012020801");
        let ack = bytes_of([Frame::ack(RpcMode::Response, 1)]);
        assert_eq!(hex::encode(ack), "0c0a0608011001180112020801");
    }

    #[test]
    fn a_malformed_frame_is_refused_with_its_fault() {
        let cases = [
            ("00", "length"),
            ("808080808080", "length"),
            ("ffffffff0f", "length"),
            ("7f12", "no header"),
            ("020a00", "missing"),
            ("040a001205", "longer"),
            ("060a0208091200", "unreadable header"),
            ("070a0012001a0000", "after the last part"),
        ];
        for (bytes, fault) in cases {
            let mut codec = FrameCodec::new(MAX_FRAME, None);
            let error = read_in_steps(&mut codec, &hex::decode(bytes).unwrap(), 1).unwrap_err();
            assert!(error.to_string().contains(fault), "{bytes}: {error}");
        }
    }

    #[test]
    fn a_frame_past_the_limit_or_the_budget_is_skipped() {
        let stream = bytes_of([request(5000), request(10)]);
        for (limit, maximum) in [(4000, 1 << 20), (1 << 20, 4000)] {
            let mut codec = FrameCodec::new(limit, Some(Budget::new(0, maximum)));
            let read = read_in_steps(&mut codec, &stream, 7).unwrap();
            let [
                Inbound::Skipped { header, len: 5011 },
                Inbound::Frame(next, None),
            ] = &read[..]
            else {
                panic!("{read:?}");
            };
            assert_eq!((header.id, next), (7, &request(10)));
        }
    }

    #[test]
    fn a_large_frame_holds_a_share_until_it_is_dropped() {
        let budget = Budget::new(0, 1 << 20);
        let mut codec = FrameCodec::new(MAX_FRAME, Some(Arc::clone(&budget)));
        let read = read_in_steps(&mut codec, &bytes_of([request(5000)]), 100).unwrap();
        assert_eq!(budget.current(), 5013);
        drop(read);
        assert_eq!(budget.current(), 0);

        read_in_steps(&mut codec, &bytes_of([request(400_000)])[..3000], 100).unwrap();
        assert_eq!(budget.current(), 4096);
    }

    fn any_frame() -> impl Strategy<Value = Frame> {
        let bytes = || proptest::collection::vec(any::<u8>(), 0..1500).prop_map(Bytes::from);
        (
            0..5,
            any::<i32>(),
            any::<i32>(),
            bytes(),
            proptest::option::of(bytes()),
        )
            .prop_map(|(mode, id, rpc_type, body, raw)| Frame {
                header: Header {
                    mode: RpcMode::try_from(mode).unwrap(),
                    id,
                    rpc_type,
                },
                body,
                raw: raw.into_iter().filter(|raw| !raw.is_empty()).collect(),
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(31010),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn frames_survive_being_cut_anywhere(
            frames in proptest::collection::vec(any_frame(), 1..4),
            step in 1..3000usize,
        ) {
            let mut codec = FrameCodec::new(MAX_FRAME, None);
            let read = read_in_steps(&mut codec, &bytes_of(frames.clone()), step).unwrap();
            let read = read.into_iter().filter_map(|inbound| match inbound {
                Inbound::Frame(frame, _) => Some(frame),
                Inbound::Skipped { .. } => None,
            });
            prop_assert_eq!(read.collect::<Vec<_>>(), frames);
        }

        #[test]
        fn a_damaged_stream_neither_panics_nor_passes_the_limit(
            frame in any_frame(),
            damage in proptest::collection::vec((0..12usize, any::<u8>()), 1..4),
        ) {
            let mut stream = bytes_of([frame.clone(), frame]);
            for (at, byte) in damage {
                stream[at] = byte;
            }
            let budget = Budget::new(0, usize::MAX);
            let mut codec = FrameCodec::new(2000, Some(Arc::clone(&budget)));
            let frames = read_in_steps(&mut codec, &stream, 5).map_or(2, |read| read.len());
            prop_assert!(budget.peak() <= 2005 * (frames + 1));
        }
    }
}

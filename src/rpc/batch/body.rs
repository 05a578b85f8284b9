//! Collects the pieces of a batch's body into a short chain of `Bytes`.
//!
//! The port's memory budget counts the bytes of the chain, so no link may keep
//! much more memory alive than its own length.

use std::mem;

use arrow::buffer::Buffer;
use bytes::Bytes;

/// Below this, a copy costs less than one more link in a vectored write.
const MIN_LINK: usize = 4096;

#[derive(Default)]
pub(super) struct Body {
    chain: Vec<Bytes>,
    /// The small pieces since the last link.
    joined: Vec<u8>,
    len: usize,
}

struct Shared(Buffer);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Body {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn push(&mut self, piece: Buffer) {
        self.len += piece.len();
        if piece.len() < MIN_LINK {
            return self.joined.extend_from_slice(&piece);
        }
        self.link_joined();
        let is_most_of_its_buffer = piece.len() > piece.capacity() / 2;
        self.chain.push(if is_most_of_its_buffer {
            Bytes::from_owner(Shared(piece))
        } else {
            Bytes::copy_from_slice(&piece)
        });
    }

    pub(super) fn finish(mut self) -> Vec<Bytes> {
        self.link_joined();
        self.chain
    }

    fn link_joined(&mut self) {
        if !self.joined.is_empty() {
            let joined = mem::take(&mut self.joined).into_boxed_slice();
            self.chain.push(joined.into());
        }
    }
}

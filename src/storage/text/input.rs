//! A file's text, decompressed and checked, handed out one record at a time.

use std::fmt::Display;
use std::io::{self, BufRead, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use flate2::bufread::MultiGzDecoder;

use crate::error::{Error, ErrorKind, Result};
use crate::storage::file::{OpenFile, PinnedFile, unreadable};
use crate::storage::format::Compression;
use crate::storage::root::Root;

const CHUNK_BYTES: usize = 128 * 1024;
/// One request reads a piece of an object, and the record that crosses its end.
const REMOTE_CHUNK_BYTES: u64 = super::STRIDE + 2 * CHUNK_BYTES as u64;
const MAX_RECORD_MEBIBYTES: usize = 128;

/// A place between records, in the decompressed text.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Start {
    pub offset: u64,
    lines_before: u64,
}

/// A syntax error, `at` some byte of the text that was being cut.
pub(super) struct Fault {
    pub at: usize,
    pub cause: String,
}

/// The length of the first record of some text, or `None` if more is needed.
pub(super) type Cut = Result<Option<usize>, Fault>;

pub(super) struct Input {
    bytes: Box<dyn Read + Send>,
    label: String,
    is_seekable: bool,
    text: String,
    /// The start of a character that the last read cut in two.
    pending: Vec<u8>,
    at_end: bool,
    text_start: Start,
    record: Range<usize>,
}

impl Input {
    pub fn open(root: &Root, file: &PinnedFile, start: Start) -> Result<Self> {
        let compression = Compression::of(&file.path);
        let file = root.open_file(file)?;
        let label = file.label.clone();
        let stored = Chunks {
            file,
            offset: compression.map_or(start.offset, |_| 0),
            chunk: Bytes::new(),
        };
        let mut bytes: Box<dyn Read + Send> = match compression {
            None => Box::new(stored),
            Some(Compression::Gzip) => Box::new(MultiGzDecoder::new(stored)),
            Some(Compression::Zstd) => {
                Box::new(zstd::Decoder::with_buffer(stored).map_err(|e| failure(&label, e))?)
            }
        };
        if compression.is_some() {
            io::copy(&mut bytes.by_ref().take(start.offset), &mut io::sink())
                .map_err(|error| failure(&label, error))?;
        }
        let mut input = Self {
            bytes,
            label,
            is_seekable: compression.is_none(),
            text: String::new(),
            pending: Vec::new(),
            at_end: false,
            text_start: start,
            record: 0..0,
        };
        input.refill()?;
        if start.offset == 0 && input.text.starts_with('\u{feff}') {
            input.record.end = '\u{feff}'.len_utf8();
        }
        Ok(input)
    }

    /// Moves to the record that `cut` finds. It is told whether the text that
    /// it sees is the last. Returns false at the end of the file.
    pub fn take(&mut self, mut cut: impl FnMut(&str, bool) -> Cut) -> Result<bool> {
        loop {
            let start = self.record.end;
            let (rest, at_end) = self.ahead();
            if rest.is_empty() && at_end {
                self.record.start = start;
                return Ok(false);
            }
            match cut(rest, at_end) {
                Ok(Some(length)) => {
                    self.record = start..start + length;
                    return Ok(true);
                }
                Ok(None) if at_end => {
                    let end = start + rest.trim_end().len();
                    return Err(self.error_at(end, "the file ends in the middle of a record"));
                }
                Ok(None) => self.refill()?,
                Err(fault) => return Err(self.error_at(start + fault.at, fault.cause)),
            }
        }
    }

    pub fn record(&self) -> &str {
        &self.text[self.record.clone()]
    }

    /// The text in hand after the current record, and whether the file ends with it.
    pub fn ahead(&self) -> (&str, bool) {
        (&self.text[self.record.end..], self.at_end)
    }

    pub fn is_seekable(&self) -> bool {
        self.is_seekable
    }

    /// The offset at which the current record ends.
    pub fn offset(&self) -> u64 {
        self.text_start.offset + self.record.end as u64
    }

    pub fn next_start(&self) -> Start {
        Start {
            offset: self.offset(),
            lines_before: self.lines_before(self.record.end),
        }
    }

    /// An error in the current record.
    pub fn error(&self, cause: impl Display) -> Error {
        let blank = self.record().len() - self.record().trim_start().len();
        self.error_at(self.record.start + blank, cause)
    }

    fn error_at(&self, position: usize, cause: impl Display) -> Error {
        let line = self.lines_before(position) + 1;
        ErrorKind::DataRead.error(format!("Cannot read {}, line {line}: {cause}", self.label))
    }

    fn lines_before(&self, position: usize) -> u64 {
        let bytes = &self.text.as_bytes()[..position];
        let feeds = bytes.iter().filter(|byte| **byte == b'\n').count();
        let mut lone_returns = 0;
        if bytes.contains(&b'\r') {
            let followers = self.text.as_bytes()[1..].iter().chain(&[0]);
            let pairs = bytes.iter().zip(followers);
            lone_returns = pairs.filter(|it| *it.0 == b'\r' && *it.1 != b'\n').count();
        }
        self.text_start.lines_before + (feeds + lone_returns) as u64
    }

    fn refill(&mut self) -> Result<()> {
        self.text_start = self.next_start();
        self.text.drain(..self.record.end);
        self.record = 0..0;
        if self.text.len() >= MAX_RECORD_MEBIBYTES << 20 {
            let cause = format!("a record is over {MAX_RECORD_MEBIBYTES} MiB, or a quote is open");
            return Err(self.error_at(0, cause));
        }
        // Doubling keeps the repeated cutting of one long record linear.
        let wanted = CHUNK_BYTES.max(self.text.len());
        self.pending.reserve(wanted);
        let mut more = self.bytes.by_ref().take(wanted as u64);
        let read = more.read_to_end(&mut self.pending);
        self.at_end = read.map_err(|error| failure(&self.label, error))? < wanted;
        let (valid, is_broken) = match str::from_utf8(&self.pending) {
            Ok(text) => (text, false),
            Err(error) => {
                let valid = self
                    .pending
                    .utf8_chunks()
                    .next()
                    .map_or("", |it| it.valid());
                (valid, self.at_end || error.error_len().is_some())
            }
        };
        self.text.push_str(valid);
        self.pending.drain(..valid.len());
        if is_broken {
            let cause = "the text is not UTF-8. Save the file in that encoding";
            return Err(self.error_at(self.text.len(), cause));
        }
        Ok(())
    }
}

fn failure(label: &str, error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(ours) => ours,
        Err(error) => unreadable(label, format!("it cannot be decompressed ({error})")),
    }
}

/// Reads a pinned file from `offset` to its end.
struct Chunks {
    file: OpenFile,
    offset: u64,
    chunk: Bytes,
}

impl BufRead for Chunks {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let length = match self.file.is_remote() {
            true => REMOTE_CHUNK_BYTES,
            false => CHUNK_BYTES as u64,
        };
        let end = self.file.identity.size.min(self.offset + length);
        if self.chunk.is_empty() && self.offset < end {
            self.chunk = self.file.read(self.offset..end).map_err(io::Error::other)?;
            self.offset = end;
        }
        Ok(&self.chunk)
    }

    fn consume(&mut self, amount: usize) {
        self.chunk.advance(amount);
    }
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

/// A user's text as a message shows it: short, and with no control characters.
pub(super) fn excerpt(text: &str) -> String {
    const LENGTH: usize = 40;
    let shown = text.chars().take(LENGTH);
    let shown: String = shown
        .map(|c| if c.is_control() { '\u{fffd}' } else { c })
        .collect();
    let more = if text.chars().nth(LENGTH).is_some() {
        "..."
    } else {
        ""
    };
    format!("'{shown}{more}'")
}

//! Parses one JSON value into a flat list of tokens.
//!
//! Numbers keep their text, which `serde_json` would round to a DOUBLE.

use std::borrow::Cow;
use std::ops::Range;

use crate::storage::text::input::{Cut, Fault, excerpt};
use crate::storage::text::number::Literal;

const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Number,
    String { has_escapes: bool },
    Array,
    Object,
}

#[derive(Debug, Clone)]
pub(super) struct Token {
    kind: Kind,
    range: Range<usize>,
    /// How many of the next tokens are inside this one.
    descendants: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    text: &'a str,
    /// This value's token comes first.
    tape: &'a [Token],
}

impl<'a> Value<'a> {
    pub fn first(text: &'a str, tape: &'a [Token]) -> Option<Self> {
        (!tape.is_empty()).then_some(Self { text, tape })
    }

    pub fn kind(self) -> Kind {
        self.tape[0].kind
    }

    /// A string's contents, or any other value as it is written.
    pub fn text(self) -> Cow<'a, str> {
        let written = &self.text[self.tape[0].range.clone()];
        match self.kind() {
            Kind::String { has_escapes: false } => written[1..written.len() - 1].into(),
            // The parser has checked the escapes.
            Kind::String { .. } => serde_json::from_str(written).map_or(written.into(), Cow::Owned),
            _ => written.into(),
        }
    }

    /// An array's items, or an object's keys and values in turn.
    pub fn children(self) -> impl Iterator<Item = Self> {
        let mut rest = &self.tape[1..=self.tape[0].descendants];
        std::iter::from_fn(move || {
            let child = Self::first(self.text, rest)?;
            rest = &rest[1 + rest[0].descendants..];
            Some(child)
        })
    }

    pub fn keys(self) -> Vec<Cow<'a, str>> {
        self.children().step_by(2).map(Self::text).collect()
    }

    pub fn members(self) -> impl Iterator<Item = Self> {
        self.children().skip(1).step_by(2)
    }
}

pub(super) enum Halt {
    Incomplete,
    Fault(Fault),
}

pub(super) struct Parser<'a> {
    text: &'a str,
    at: usize,
    tape: &'a mut Vec<Token>,
}

impl<'a> Parser<'a> {
    /// Cuts off as much of `text` as `parse` takes, and leaves its tokens in `tape`.
    pub fn cut(
        text: &'a str,
        tape: &'a mut Vec<Token>,
        parse: impl FnOnce(&mut Self) -> Result<(), Halt>,
    ) -> Cut {
        tape.clear();
        let mut parser = Self { text, at: 0, tape };
        match parse(&mut parser) {
            Ok(()) => Ok(Some(parser.at)),
            Err(Halt::Incomplete) => Ok(None),
            Err(Halt::Fault(fault)) => Err(fault),
        }
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Result<u8, Halt> {
        let rest = self.text[self.at..].trim_ascii_start();
        self.at = self.text.len() - rest.len();
        rest.bytes().next().ok_or(Halt::Incomplete)
    }

    pub fn eat(&mut self, byte: u8) -> Result<bool, Halt> {
        let is_next = self.peek()? == byte;
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    pub fn expected(&self, what: &str) -> Halt {
        let found = self.text[self.at..].split(['\r', '\n']).next();
        let found = excerpt(found.unwrap_or_default());
        self.fault(format!("expected {what} in JSON, but found {found}"))
    }

    fn fault(&self, cause: String) -> Halt {
        Halt::Fault(Fault { at: self.at, cause })
    }

    pub fn value(&mut self, depth: usize) -> Result<(), Halt> {
        let first = self.peek()?;
        let (start, slot) = (self.at, self.tape.len());
        self.tape.push(Token {
            kind: Kind::Null,
            range: 0..0,
            descendants: 0,
        });
        let kind = match first {
            b'{' | b'[' if depth >= MAX_DEPTH => {
                return Err(self.fault(format!("values nest more than {MAX_DEPTH} deep")));
            }
            b'{' => self.container(Kind::Object, b'}', depth + 1)?,
            b'[' => self.container(Kind::Array, b']', depth + 1)?,
            b'"' => self.string()?,
            _ => self.word()?,
        };
        self.tape[slot] = Token {
            kind,
            range: start..self.at,
            descendants: self.tape.len() - slot - 1,
        };
        Ok(())
    }

    fn container(&mut self, kind: Kind, close: u8, depth: usize) -> Result<Kind, Halt> {
        self.at += 1;
        let mut is_first = true;
        while !self.eat(close)? {
            if !std::mem::take(&mut is_first) && !self.eat(b',')? {
                return Err(self.expected(&format!("',' or '{}'", char::from(close))));
            }
            if kind == Kind::Object {
                if self.peek()? != b'"' {
                    return Err(self.expected("a quoted key"));
                }
                self.value(depth)?;
                if !self.eat(b':')? {
                    return Err(self.expected("':'"));
                }
            }
            self.value(depth)?;
        }
        Ok(kind)
    }

    fn string(&mut self) -> Result<Kind, Halt> {
        let bytes = self.text.as_bytes();
        let (mut end, mut has_escapes) = (self.at + 1, false);
        loop {
            let rest = bytes.get(end..).unwrap_or_default();
            let stop = rest
                .iter()
                .position(|it| matches!(it, b'"' | b'\\' | b'\n'));
            end += stop.ok_or(Halt::Incomplete)?;
            match bytes[end] {
                b'"' => break,
                b'\\' => (end, has_escapes) = (end + 2, true),
                _ => return Err(self.fault("a string does not end on its line".to_owned())),
            }
        }
        let written = &self.text[self.at..=end];
        if has_escapes && serde_json::from_str::<String>(written).is_err() {
            return Err(self.fault(format!("{} has an invalid escape", excerpt(written))));
        }
        self.at = end + 1;
        Ok(Kind::String { has_escapes })
    }

    fn word(&mut self) -> Result<Kind, Halt> {
        let rest = &self.text[self.at..];
        let ends = |it: u8| !it.is_ascii_alphanumeric() && !matches!(it, b'+' | b'-' | b'.');
        let word = &rest[..rest.bytes().position(ends).ok_or(Halt::Incomplete)?];
        let kind = match word {
            "null" => Kind::Null,
            "true" | "false" => Kind::Boolean,
            // Python writes these.
            "NaN" | "Infinity" | "-Infinity" => Kind::Number,
            _ if Literal::parse(word).is_some() => Kind::Number,
            _ => return Err(self.expected("a value")),
        };
        self.at += word.len();
        Ok(kind)
    }
}

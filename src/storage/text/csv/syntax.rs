//! Cuts delimited text into records and fields.
//!
//! The `csv` crate never fails, so there a stray quote silently swallows the
//! rows after it. It also cannot tell `""` from a missing value.

use std::borrow::Cow;
use std::ops::Range;

use crate::storage::text::input::{Cut, Fault};

#[derive(Debug, Clone, Copy)]
pub(super) struct Syntax {
    pub delimiter: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    /// Whether a space after a delimiter belongs to the delimiter.
    pub is_spaced: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Field {
    range: Range<usize>,
    pub is_quoted: bool,
    has_escapes: bool,
}

impl Field {
    pub fn is_blank(&self, record: &str) -> bool {
        record[self.range.clone()].trim_ascii().is_empty()
    }
}

enum Quoted {
    /// The field, and the position after it.
    Field(Field, usize),
    /// The quote is an ordinary character, as in `"Big" nut`.
    Literal,
    Incomplete,
}

fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

/// The length of the first line, with its ending.
pub(super) fn cut_line(text: &str, at_end: bool) -> Cut {
    let end = text.bytes().position(is_line_end).unwrap_or(text.len());
    Ok(after_line_end(text.as_bytes(), end, at_end))
}

fn after_line_end(bytes: &[u8], end: usize, at_end: bool) -> Option<usize> {
    match bytes[end..] {
        [] | [b'\r'] => at_end.then_some(bytes.len()),
        [b'\r', b'\n', ..] => Some(end + 2),
        _ => Some(end + 1),
    }
}

impl Syntax {
    /// Cuts off the first record. A comment is a record without fields.
    pub fn cut(&self, text: &str, at_end: bool, fields: &mut Vec<Field>) -> Cut {
        fields.clear();
        let bytes = text.as_bytes();
        if self.comment.is_some() && bytes.first() == self.comment.as_ref() {
            return cut_line(text, at_end);
        }
        let mut start = 0;
        loop {
            if self.is_spaced && start > 0 && bytes.get(start) == Some(&b' ') {
                start += 1;
            }
            let (field, end) = match self.quoted(bytes, start, at_end)? {
                Quoted::Field(field, end) => (field, end),
                Quoted::Literal => self.unquoted(bytes, start),
                Quoted::Incomplete => return Ok(None),
            };
            fields.push(field);
            if bytes.get(end) != Some(&self.delimiter) {
                return Ok(after_line_end(bytes, end, at_end));
            }
            start = end + 1;
        }
    }

    fn ends_field(&self, byte: u8) -> bool {
        byte == self.delimiter || is_line_end(byte)
    }

    fn unquoted(&self, bytes: &[u8], start: usize) -> (Field, usize) {
        let length = bytes[start..].iter().position(|it| self.ends_field(*it));
        let end = length.map_or(bytes.len(), |length| start + length);
        let field = Field {
            range: start..end,
            is_quoted: false,
            has_escapes: false,
        };
        (field, end)
    }

    fn quoted(&self, bytes: &[u8], start: usize, at_end: bool) -> Result<Quoted, Fault> {
        let Some(quote) = self.quote.filter(|it| bytes.get(start) == Some(it)) else {
            return Ok(Quoted::Literal);
        };
        let escape = self.escape.unwrap_or(quote);
        let fault = |cause: &str| Fault {
            at: start,
            cause: format!(
                "{cause}. If quotes are ordinary text here, use TABLE(name(quote => ''))"
            ),
        };
        let (mut close, mut has_escapes) = (start + 1, false);
        loop {
            let Some(length) = bytes[close..]
                .iter()
                .position(|it| *it == quote || *it == escape)
            else {
                return match at_end {
                    true => Err(fault("a quote opens here and never closes")),
                    false => Ok(Quoted::Incomplete),
                };
            };
            close += length;
            match bytes[close..] {
                [_] if !at_end => return Ok(Quoted::Incomplete),
                [first, next, ..] if next == quote || (first != quote && next == escape) => {
                    has_escapes = true;
                    close += 2;
                }
                [first, ..] if first != quote => close += 1,
                _ => break,
            }
        }
        let (after, end) = self.unquoted(bytes, close + 1);
        if bytes[after.range].iter().all(|byte| *byte == b' ') {
            let field = Field {
                range: start + 1..close,
                is_quoted: true,
                has_escapes,
            };
            Ok(Quoted::Field(field, end))
        } else if bytes[start..close].iter().any(|byte| is_line_end(*byte)) {
            Err(fault(
                "a quote opens here and closes in mid-field on a later line",
            ))
        } else {
            Ok(Quoted::Literal)
        }
    }

    pub fn value<'a>(&self, record: &'a str, field: &Field) -> Cow<'a, str> {
        let text = &record[field.range.clone()];
        if !field.has_escapes {
            return text.into();
        }
        let is_special =
            |c: &char| [self.quote, self.escape].contains(&Some(*c as u8)) && c.is_ascii();
        let mut characters = text.chars().peekable();
        let unescaped = std::iter::from_fn(|| {
            let character = characters.next()?;
            let escaped = characters.next_if(|next| is_special(&character) && is_special(next));
            Some(escaped.unwrap_or(character))
        });
        unescaped.collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const COMMAS: Syntax = Syntax {
        delimiter: b',',
        quote: Some(b'"'),
        escape: None,
        comment: None,
        is_spaced: false,
    };

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn a_written_record_reads_back_and_no_prefix_passes_for_it(
            values in prop::collection::vec("[aé\",\r\n ]{0,5}", 2..5),
        ) {
            let mut writer = csv::Writer::from_writer(Vec::new());
            writer.write_record(&values).unwrap();
            let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            let mut fields = Vec::new();
            for (end, _) in text.char_indices() {
                prop_assert!(matches!(COMMAS.cut(&text[..end], false, &mut fields), Ok(None)));
            }
            prop_assert_eq!(COMMAS.cut(&text, false, &mut fields).ok(), Some(Some(text.len())));
            let read: Vec<_> = fields.iter().map(|it| COMMAS.value(&text, it)).collect();
            prop_assert_eq!(read, values);
        }
    }
}

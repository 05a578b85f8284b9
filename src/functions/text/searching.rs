//! Functions that find a place or a part in text, or compare two texts.

use arrow::datatypes::DataType::{Boolean, Int32};

use super::{regex, split_at_character};
use crate::error::{ErrorKind, Result};
use crate::functions::scalar::Param::{Any, Integer, Text};
use crate::functions::scalar::{Function, TEXT, failure};

/// The most pairs of characters that LEVENSHTEIN compares for one row.
const MAX_COMPARISONS: usize = 25_000_000;

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new("substring")
            .also(&["substr"])
            .form(&[Text, Integer, Integer], TEXT, |call| call.map(substring))
            .optional(1)
            .form(&[Text, Text], TEXT, regex::first_match),
        Function::new("locate")
            .partial()
            .also(&["position", "locate_2"])
            .form(&[Text, Text, Integer], Int32, |call| call.map(locate))
            .optional(1),
        Function::new("strpos")
            .also(&["instr"])
            .form(&[Text, Text], Int32, |call| {
                call.map(|(text, needle)| locate((needle, text, None)))
            }),
        Function::new("is_substr").form(&[Text, Text], Boolean, |call| {
            call.map(|(text, needle): (&str, &str)| Ok(text.contains(needle)))
        }),
        Function::new("split_part")
            .partial()
            .form(&[Text, Text, Integer], TEXT, |call| call.map(split_part)),
        Function::new("find_in_set").form(&[Text, Text], Int32, |call| {
            call.map(|(member, set): (&str, &str)| {
                let found = set.split(',').position(|other| other == member);
                Ok(found.map_or(0, |index| index as i64 + 1))
            })
        }),
        // The first byte, signed as in Java.
        Function::new("ascii").form(&[Text], Int32, |call| {
            call.map(|text: &str| Ok(text.bytes().next().map_or(0, |byte| i64::from(byte as i8))))
        }),
        Function::new("levenshtein").form(&[Text, Text], Int32, |call| call.map(levenshtein)),
        Function::new("soundex").form(&[Text], TEXT, |call| {
            let text = call.column::<&str>(0);
            call.write_rows(|row, out| Ok(text(row).and_then(|text| soundex(text, out))))
        }),
        Function::new("isnumeric")
            .form(&[Text], Boolean, |call| {
                let text = call.column::<&str>(0);
                call.each_row(|row| Ok(Some(text(row).is_some_and(is_numeric))))
            })
            .form(&[Any], Boolean, |call| {
                let (is_number, value) =
                    (call.arg(0).data_type().is_numeric(), call.column::<()>(0));
                call.each_row(|row| Ok(Some(is_number && value(row).is_some())))
            }),
    ]
}

/// A start of 0 acts as 1, and a negative one counts from the end.
fn substring((text, start, length): (&str, i64, Option<i64>)) -> Result<&str> {
    let rest = if start < 0 {
        let first = text.char_indices().nth_back(!start as usize);
        first.map_or("", |(offset, _)| &text[offset..])
    } else {
        split_at_character(text, start - 1).1
    };
    Ok(length.map_or(rest, |length| split_at_character(rest, length).0))
}

fn locate((needle, text, start): (&str, &str, Option<i64>)) -> Result<i64> {
    let start = start.unwrap_or(1);
    if start < 1 {
        return Err(failure(format!(
            "The start of a search must be 1 or more, not {start}"
        )));
    }
    let (_, rest) = split_at_character(text, start - 1);
    let found = find(rest, needle);
    Ok(found.map_or(0, |offset| start + rest[..offset].chars().count() as i64))
}

/// Empty text is found nowhere.
pub(super) fn find(text: &str, needle: &str) -> Option<usize> {
    /// Up to this length, trying each place beats setting up a linear search.
    const SHORT: usize = 16;
    let (&first, bytes) = (needle.as_bytes().first()?, text.as_bytes());
    if needle.len() > SHORT {
        return text.find(needle);
    }
    (0..bytes.len()).find(|&at| bytes[at] == first && bytes[at..].starts_with(needle.as_bytes()))
}

fn split_part<'a>((mut text, separator, part): (&'a str, &str, i64)) -> Result<&'a str> {
    if part < 1 {
        return Err(failure(format!(
            "The part number of SPLIT_PART must be 1 or more, not {part}"
        )));
    }
    for _ in 1..part {
        let Some(offset) = find(text, separator) else {
            return Ok("");
        };
        text = &text[offset + separator.len()..];
    }
    Ok(find(text, separator).map_or(text, |end| &text[..end]))
}

fn levenshtein((left, right): (&str, &str)) -> Result<i64> {
    if left.len().saturating_mul(right.len()) > MAX_COMPARISONS {
        return Err(ErrorKind::Resource.error(format!(
            "The lengths of the texts in LEVENSHTEIN multiply to over the limit of {MAX_COMPARISONS}"
        )));
    }
    Ok(strsim::levenshtein(left, right) as i64)
}

/// `None` for text without a letter. H and W part two like sounds, as vowels do.
fn soundex(text: &str, out: &mut String) -> Option<()> {
    const GROUPS: [&str; 6] = ["BFPV", "CGJKQSXZ", "DT", "L", "MN", "R"];
    if text.is_empty() {
        return Some(());
    }
    let group = |letter: char| {
        (b'1'..)
            .zip(GROUPS)
            .find(|(_, group)| group.contains(letter))
    };
    let letters = text.chars().filter(char::is_ascii_alphabetic);
    let mut letters = letters.map(|letter| letter.to_ascii_uppercase());
    let first = letters.next()?;
    out.push(first);
    let mut previous = group(first);
    let changes = letters
        .map(group)
        .filter(|&sound| std::mem::replace(&mut previous, sound) != sound);
    let digits = changes.flatten().map(|(digit, _)| char::from(digit));
    out.extend(digits.chain(std::iter::repeat('0')).take(3));
    Some(())
}

/// Digits with an optional sign and fraction, and no exponent.
fn is_numeric(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    unsigned.splitn(2, '.').all(is_digits)
}

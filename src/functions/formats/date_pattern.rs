//! Reads a date format into tokens. Dremio's letters are other names for Joda's.

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::functions::scalar::{failure, quoted};

const JODA_LETTERS: &str = "GCYxweEyDMdaKhHkmsSzZ";

/// Stands for Dremio's `D`, which counts from Sunday. Joda has no such letter.
pub(super) const DAY_FROM_SUNDAY: char = '1';

/// Dremio's letters, the longer before their prefixes, with Joda's letter and count.
#[rustfmt::skip]
const DREMIO_LETTERS: [(&str, char, usize); 24] = [
    ("YYYY", 'y', 4), ("YY", 'y', 2), ("CC", 'C', 1), ("AD", 'G', 1), ("BC", 'G', 1),
    ("MONTH", 'M', 4), ("MON", 'M', 3), ("MM", 'M', 2), ("WW", 'w', 2),
    ("DDD", 'D', 3), ("DD", 'd', 2), ("DAY", 'E', 4), ("DY", 'E', 1), ("D", DAY_FROM_SUNDAY, 1),
    ("HH24", 'H', 2), ("HH12", 'h', 2), ("HH", 'h', 2), ("AM", 'a', 1), ("PM", 'a', 1),
    ("MI", 'm', 2), ("SS", 's', 2), ("F", 'S', 1), ("TZD", 'z', 1), ("TZO", 'Z', 2),
];

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Token {
    /// One of Joda's letters, and how often it was written.
    Field(char, usize),
    Literal(String),
}

pub(super) fn dremio(format: &str) -> Result<Vec<Token>> {
    let (mut tokens, mut rest) = (Vec::new(), format);
    while let Some(first) = rest.chars().next() {
        let has = |letters: &str| {
            rest.get(..letters.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(letters))
        };
        let field = DREMIO_LETTERS
            .into_iter()
            .chain([("TZH:TZM", 'Z', 2)])
            .find(|(letters, ..)| has(letters));
        let (token, length) = match (first, field) {
            (_, Some((letters, letter, count))) => (Token::Field(letter, count), letters.len()),
            ('*' | '-' | '/' | ',' | '.' | ';' | ':' | ' ', _) => (Token::Literal(first.into()), 1),
            ('"', _) => {
                let (text, _) = rest[1..].split_once('"').ok_or_else(|| unclosed(format))?;
                (Token::Literal(text.to_owned()), text.len() + 2)
            }
            _ => return Err(unknown(format, rest, "double")),
        };
        tokens.push(token);
        rest = &rest[length..];
    }
    let fractions_joined = tokens
        .into_iter()
        .coalesce(|left, right| match (left, right) {
            (Token::Field('S', left), Token::Field('S', right)) => {
                Ok(Token::Field('S', left + right))
            }
            apart => Err(apart),
        });
    Ok(fractions_joined.collect())
}

pub(super) fn joda(format: &str) -> Result<Vec<Token>> {
    let (mut tokens, mut rest, mut in_quotes) = (Vec::new(), format, false);
    while let Some(first) = rest.chars().next() {
        let mut length = first.len_utf8();
        if rest.starts_with("''") {
            tokens.push(Token::Literal("'".to_owned()));
            length = 2;
        } else if first == '\'' {
            in_quotes = !in_quotes;
        } else if in_quotes || !first.is_ascii_alphabetic() {
            tokens.push(Token::Literal(first.into()));
        } else if JODA_LETTERS.contains(first) {
            length = rest.len() - rest.trim_start_matches(first).len();
            tokens.push(Token::Field(first, length));
        } else {
            return Err(unknown(format, rest, "single"));
        }
        rest = &rest[length..];
    }
    Ok(tokens)
}

fn unknown(format: &str, rest: &str, quotes: &str) -> Error {
    failure(format!(
        "The date format {} is not understood from {} on. Put plain text in {quotes} quotes",
        quoted(format),
        quoted(rest)
    ))
}

fn unclosed(format: &str) -> Error {
    failure(format!(
        "The date format {} has a quote that is not closed",
        quoted(format)
    ))
}

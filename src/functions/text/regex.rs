//! The `REGEXP_` functions.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringViewBuilder};
use arrow::datatypes::DataType;

use super::append;
use super::java_regex::{EDITING, MATCHING, Regex};
use crate::error::Result;
use crate::functions::scalar::Param::{Integer, Text};
use crate::functions::scalar::{Call, Function, TEXT, check_size, failure, quoted};

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new("regexp_like")
            .also(&["regexp_matches", "regexp_col_like", "regexp_col_matches"])
            .form(&[Text, Text], DataType::Boolean, |call| {
                let mut regex = MATCHING.latest();
                call.map(|(text, pattern)| regex.get(pattern)?.is_match(text))
            }),
        Function::new("regexp_extract")
            .form(&[Text, Text, Integer], TEXT, extract)
            .optional(1),
        Function::new("regexp_replace").form(&[Text, Text, Text], TEXT, replace),
        Function::new("regexp_split").form(
            &[Text, Text, Text, Integer],
            DataType::new_list(TEXT, true),
            split,
        ),
    ]
}

pub(super) fn first_match(call: &Call) -> Result<ArrayRef> {
    let mut regex = EDITING.latest();
    call.map_or_null(|(text, pattern): (&str, &str)| {
        let found = regex.get(pattern)?.matches(text).next().transpose()?;
        Ok(found.map(|found| &text[found]))
    })
}

fn extract(call: &Call) -> Result<ArrayRef> {
    let mut regex = EDITING.latest();
    call.map(|(text, pattern, group): (&str, &str, Option<i64>)| {
        let (regex, group) = (regex.get(pattern)?, group.unwrap_or(1));
        let Some(groups) = regex.groups(text, 0)? else {
            return Ok("");
        };
        let number = usize::try_from(group)
            .ok()
            .filter(|&number| number < groups.len());
        let number = number.ok_or_else(|| {
            failure(format!(
                "The regular expression {} has no group {group}",
                quoted(pattern)
            ))
        })?;
        Ok(groups.get(number).map_or("", |found| found.as_str()))
    })
}

/// A part of a replacement.
enum Piece<'a> {
    Text(&'a str),
    Group(usize),
}

fn replace(call: &Call) -> Result<ArrayRef> {
    let mut regex = EDITING.latest();
    let mut latest = (None, Vec::new());
    call.write(|(text, pattern, replacement): (&str, &str, &str), out| {
        let (regex, mut copied) = (regex.get(pattern)?, 0);
        for found in regex.matches(text) {
            let found = found?;
            if latest.0 != Some((pattern, replacement)) {
                latest = (Some((pattern, replacement)), pieces(replacement, regex)?);
            }
            let needs_groups = latest
                .1
                .iter()
                .any(|piece| matches!(piece, Piece::Group(_)));
            let groups = if needs_groups {
                regex.groups(text, found.start)?
            } else {
                None
            };
            out.push_str(&text[copied..found.start]);
            for piece in &latest.1 {
                let group = |number| Some(groups.as_ref()?.get(number)?.as_str());
                match *piece {
                    Piece::Text(text) => append(text, out)?,
                    Piece::Group(number) => append(group(number).unwrap_or_default(), out)?,
                }
            }
            copied = found.end;
        }
        append(&text[copied..], out)
    })
}

/// Reads Java's `$1`, `${name}` and `\$`.
fn pieces<'a>(replacement: &'a str, regex: &Regex) -> Result<Vec<Piece<'a>>> {
    let (mut pieces, mut rest) = (Vec::new(), replacement);
    while let Some(offset) = rest.find(['$', '\\']) {
        let after = &rest[offset + 1..];
        let special = if rest[offset..].starts_with('\\') {
            let escaped = after
                .chars()
                .next()
                .map(|next| after.split_at(next.len_utf8()));
            escaped.map(|(escaped, rest)| (Piece::Text(escaped), rest))
        } else {
            group_reference(after, regex)
        };
        let (piece, after) = special.ok_or_else(|| {
            failure(format!(
                "In the replacement {}, $ must name a group and \\ must precede a character",
                quoted(replacement)
            ))
        })?;
        pieces.extend([Piece::Text(&rest[..offset]), piece]);
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

/// A number takes as many digits as still name a group.
fn group_reference<'a>(text: &'a str, regex: &Regex) -> Option<(Piece<'a>, &'a str)> {
    if let Some(named) = text.strip_prefix('{') {
        let (name, rest) = named.split_once('}')?;
        return Some((Piece::Group(regex.group(name)?), rest));
    }
    let lengths = 1..=text.bytes().take_while(u8::is_ascii_digit).count().min(9);
    let groups = lengths.map_while(|length| Some((regex.group(&text[..length])?, &text[length..])));
    groups
        .last()
        .map(|(number, rest)| (Piece::Group(number), rest))
}

fn split(call: &Call) -> Result<ArrayRef> {
    const VIEW_BYTES: usize = size_of::<u128>();
    let (mut regex, mut budget) = (EDITING.latest(), call.budget());
    let read = call.values::<(&str, &str, &str, i64)>();
    let mut lists = ListBuilder::new(StringViewBuilder::new());
    for values in (0..call.rows()).map(read) {
        let Some((text, pattern, mode, number)) = values else {
            lists.append_null();
            continue;
        };
        let matches = regex.get(pattern)?.matches(text);
        let (cuts, most_parts) = chosen_cuts(matches, mode, number)?;
        let (mut start, mut size) = (0, text.len());
        for cut in cuts.chain([Ok(text.len()..text.len())]).take(most_parts) {
            let cut = cut?;
            size += VIEW_BYTES;
            check_size(size)?;
            lists.values().append_value(&text[start..cut.start]);
            start = cut.end;
        }
        budget.spend(size)?;
        lists.append(true);
    }
    Ok(Arc::new(lists.finish()))
}

type Cuts<'a> = Box<dyn Iterator<Item = Result<Range<usize>>> + 'a>;

/// The matches at which to cut, and how many parts to keep.
fn chosen_cuts<'a>(
    matches: impl Iterator<Item = Result<Range<usize>>> + 'a,
    mode: &str,
    number: i64,
) -> Result<(Cuts<'a>, usize)> {
    let number = usize::try_from(number).ok();
    let is = |word| mode.eq_ignore_ascii_case(word);
    Ok(if is("FIRST") {
        (Box::new(matches.take(1)), 2)
    } else if is("LAST") {
        (Box::new(matches.last().into_iter()), 2)
    } else if is("INDEX") {
        let chosen = matches
            .enumerate()
            .filter(move |(index, cut)| Some(*index) == number || cut.is_err());
        (Box::new(chosen.map(|(_, cut)| cut).take(1)), 2)
    } else if is("ALL") {
        (Box::new(matches), number.unwrap_or(0).max(1))
    } else {
        let mode = quoted(mode);
        return Err(failure(format!(
            "REGEXP_SPLIT has no mode {mode}. Use FIRST, LAST, INDEX or ALL"
        )));
    })
}

//! Functions that build text. Each checks the size of what it is about to add.

use arrow::array::ArrayRef;

use super::searching::find;
use super::split_at_character;
use crate::error::Result;
use crate::functions::scalar::Param::{Integer, Text};
use crate::functions::scalar::{Call, Function, TEXT, check_size, failure};

pub(super) fn functions() -> Vec<Function> {
    let pad = |name, on_the_left| {
        let kernel = move |call: &Call| call.write(|values, out| pad(values, on_the_left, out));
        Function::new(name)
            .form(&[Text, Integer, Text], TEXT, kernel)
            .optional(1)
    };
    vec![
        Function::new("concat")
            .form(&[Text], TEXT, |call| join(call, 0, |_| Some("")))
            .repeating(),
        Function::new("concat_ws")
            .form(&[Text, Text], TEXT, |call| join(call, 1, call.column(0)))
            .repeating(),
        Function::new("repeat")
            .also(&["repeatstr"])
            .form(&[Text, Integer], TEXT, |call| {
                call.write(|(text, times), out| repeat(text, times, out))
            }),
        Function::new("space").form(&[Integer], TEXT, |call| {
            call.write(|times, out| repeat(" ", times, out))
        }),
        pad("lpad", true),
        pad("rpad", false),
        Function::new("replace").form(&[Text, Text, Text], TEXT, |call| call.write(replace)),
        Function::new("overlay")
            .form(&[Text, Text, Integer, Integer], TEXT, |call| {
                call.write(overlay)
            })
            .optional(1),
        Function::new("insert").form(&[Text, Integer, Integer, Text], TEXT, |call| {
            call.write(|(text, start, length, new), out| {
                overlay((text, new, start, Some(length)), out)
            })
        }),
        Function::new("chr")
            .partial()
            .also(&["char"])
            .form(&[Integer], TEXT, |call| call.write(character)),
        Function::new("quote").form(&[Text], TEXT, |call| {
            call.write(|text: &str, out| {
                out.push('\'');
                replace((text, "'", "\\'"), out)?;
                append("'", out)
            })
        }),
        Function::new("elt")
            .form(&[Integer, Text], TEXT, choose)
            .repeating(),
    ]
}

pub(in crate::functions) fn append(text: &str, out: &mut String) -> Result<()> {
    check_size(out.len() + text.len())?;
    out.push_str(text);
    Ok(())
}

/// Joins the arguments from `first` on, leaving out nulls.
fn join<'a>(
    call: &'a Call,
    first: usize,
    separator: impl Fn(usize) -> Option<&'a str>,
) -> Result<ArrayRef> {
    let parts = texts(call, first);
    call.write_rows(|row, out| {
        let Some(separator) = separator(row) else {
            return Ok(None);
        };
        for (index, part) in parts.iter().filter_map(|part| part(row)).enumerate() {
            if index > 0 && !separator.is_empty() {
                append(separator, out)?;
            }
            append(part, out)?;
        }
        Ok(Some(()))
    })
}

fn choose(call: &Call) -> Result<ArrayRef> {
    let (number, choices) = (call.column::<i64>(0), texts(call, 1));
    let chosen = |row| choices.get(usize::try_from(number(row)?).ok()?.checked_sub(1)?)?(row);
    call.each_row(|row| Ok(chosen(row)))
}

fn texts<'a>(call: &'a Call, first: usize) -> Vec<impl Fn(usize) -> Option<&'a str>> {
    (first..call.args().len())
        .map(|position| call.column(position))
        .collect()
}

fn repeat(text: &str, times: i64, out: &mut String) -> Result<()> {
    let added = text
        .len()
        .saturating_mul(usize::try_from(times).unwrap_or(0));
    check_size(out.len().saturating_add(added))?;
    let (start, end) = (out.len(), out.len() + added);
    if added > 0 {
        out.push_str(text);
    }
    while out.len() < end {
        let copied = (out.len() - start).min(end - out.len());
        out.extend_from_within(start..start + copied);
    }
    Ok(())
}

/// Text that is too long is cut on the right, whichever side is padded.
fn pad(
    (text, length, fill): (&str, i64, Option<&str>),
    on_the_left: bool,
    out: &mut String,
) -> Result<()> {
    let (text, fill) = (split_at_character(text, length).0, fill.unwrap_or(" "));
    let missing = length.max(0) - text.chars().count() as i64;
    let fill_length = fill.chars().count().max(1) as i64;
    let (before, after) = if on_the_left { ("", text) } else { (text, "") };
    out.push_str(before);
    repeat(fill, missing / fill_length, out)?;
    out.push_str(split_at_character(fill, missing % fill_length).0);
    append(after, out)
}

fn replace((mut text, old, new): (&str, &str, &str), out: &mut String) -> Result<()> {
    while let Some(offset) = find(text, old) {
        out.push_str(&text[..offset]);
        append(new, out)?;
        text = &text[offset + old.len()..];
    }
    append(text, out)
}

fn overlay(
    (text, new, start, length): (&str, &str, i64, Option<i64>),
    out: &mut String,
) -> Result<()> {
    let (before, rest) = split_at_character(text, start.saturating_sub(1));
    let length = length.unwrap_or_else(|| new.chars().count() as i64);
    out.extend([before, new, split_at_character(rest, length).1]);
    Ok(())
}

fn character(code: i64, out: &mut String) -> Result<()> {
    let found = u32::try_from(code).ok().and_then(char::from_u32);
    out.push(found.ok_or_else(|| failure(format!("No character has the code {code}")))?);
    Ok(())
}

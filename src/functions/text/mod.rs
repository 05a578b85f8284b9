//! Functions on text and bytes.

mod building;
mod bytes;
mod java_regex;
mod like;
mod regex;
mod searching;
mod url;

use arrow::datatypes::DataType::Int32;
use datafusion::functions::{string, unicode};

pub(super) use self::building::append;
use super::scalar::Param::{Bytes, Integer, Text};
use super::scalar::{Function, TEXT};

pub(super) fn functions() -> Vec<Function> {
    let groups = [
        from_the_engine(),
        building::functions(),
        bytes::functions(),
        like::functions(),
        regex::functions(),
        searching::functions(),
        vec![url::function()],
    ];
    groups.into_iter().flatten().collect()
}

/// These differ from the engine's only in taking any value as text.
fn from_the_engine() -> Vec<Function> {
    let unary = |name, engine| Function::new(name).engine_form(&[Text], TEXT, engine);
    let trim = |name, engine| {
        Function::new(name)
            .engine_form(&[Text, Text], TEXT, engine)
            .optional(1)
    };
    let byte_count = |function: Function, factor: i64| {
        function.form(&[Bytes], Int32, move |call| {
            call.map(|bytes: &[u8]| Ok(bytes.len() as i64 * factor))
        })
    };
    let size = |name, engine| Function::new(name).engine_form(&[Text], Int32, engine);
    vec![
        unary("upper", string::upper()).also(&["ucase"]),
        unary("lower", string::lower()).also(&["lcase"]),
        unary("initcap", unicode::initcap()),
        unary("reverse", unicode::reverse()),
        trim("btrim", string::btrim()).also(&["trim"]),
        trim("ltrim", string::ltrim()),
        trim("rtrim", string::rtrim()),
        Function::new("left").engine_form(&[Text, Integer], TEXT, unicode::left()),
        Function::new("right").engine_form(&[Text, Integer], TEXT, unicode::right()),
        Function::new("translate")
            .also(&["translate3"])
            .engine_form(&[Text, Text, Text], TEXT, unicode::translate()),
        Function::new("substring_index").engine_form(
            &[Text, Text, Integer],
            TEXT,
            unicode::substr_index(),
        ),
        byte_count(size("length", unicode::character_length()), 1)
            .also(&["char_length", "character_length"]),
        byte_count(size("octet_length", string::octet_length()), 1),
        byte_count(size("bit_length", string::bit_length()), 8),
    ]
}

/// Splits `text` after `count` characters, or at its end.
fn split_at_character(text: &str, count: i64) -> (&str, &str) {
    let count = usize::try_from(count).unwrap_or(0).min(text.len());
    if text.as_bytes()[..count].is_ascii() {
        return text.split_at(count);
    }
    let next = text.char_indices().nth(count);
    text.split_at(next.map_or(text.len(), |(offset, _)| offset))
}

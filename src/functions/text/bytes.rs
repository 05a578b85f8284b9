//! Digests, and the spellings of bytes as text.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType::{BinaryView, Boolean, Int64};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use datafusion::functions::crypto;
use datafusion::logical_expr::ScalarUDF;
use sha1::{Digest, Sha1};

use crate::error::Result;
use crate::functions::scalar::Param::{Bytes, Int, Integer, Text};
use crate::functions::scalar::{Call, Function, TEXT, failure, quoted};

const LOWER_CASE: &[u8; 16] = b"0123456789abcdef";
const UPPER_CASE: &[u8; 16] = b"0123456789ABCDEF";

pub(super) fn functions() -> Vec<Function> {
    vec![
        Function::new("md5").engine_form(&[Bytes], TEXT, crypto::md5()),
        Function::new("sha1")
            .also(&["sha"])
            .form(&[Bytes], TEXT, |call| {
                call.write(|bytes: &[u8], out| hex(&Sha1::digest(bytes), LOWER_CASE, out))
            }),
        digest("sha256", crypto::sha256()),
        digest("sha512", crypto::sha512()),
        Function::new("crc32").form(&[Bytes], Int64, |call| {
            call.map(|bytes: &[u8]| {
                let mut crc = flate2::Crc::new();
                crc.update(bytes);
                Ok(i64::from(crc.sum()))
            })
        }),
        Function::new("hex")
            .also(&["to_hex"])
            .form(&[Bytes], TEXT, |call| {
                call.write(|bytes, out| hex(bytes, UPPER_CASE, out))
            })
            .form(&[Integer], TEXT, |call| {
                call.write(|number: i64, out| write!(out, "{number:X}").map_err(failure))
            }),
        Function::new("bin")
            .form(&[Int], TEXT, |call| {
                call.write(|number: i64, out| write!(out, "{:b}", number as i32).map_err(failure))
            })
            .form(&[Integer], TEXT, |call| {
                call.write(|number: i64, out| write!(out, "{number:b}").map_err(failure))
            }),
        Function::new("from_hex")
            .partial()
            .also(&["unhex"])
            .form(&[Text], BinaryView, |call| {
                decode(call, "pairs of hex digits", |text| {
                    let mut bytes = vec![0; text.len() / 2];
                    hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
                })
            }),
        Function::new("base64").form(&[Bytes], TEXT, |call| {
            call.write(|bytes: &[u8], out| {
                BASE64_STANDARD.encode_string(bytes, out);
                Ok(())
            })
        }),
        Function::new("unbase64")
            .partial()
            .form(&[Text], BinaryView, |call| {
                decode(call, "Base64", |text| BASE64_STANDARD.decode(text).ok())
            }),
        Function::new("binary_string").form(&[Bytes], BinaryView, |call| call.map(unescape)),
        Function::new("string_binary").form(&[Bytes], TEXT, |call| call.write(escape)),
        Function::new("is_utf8").form(&[Bytes], Boolean, |call| {
            call.map(|bytes: &[u8]| Ok(str::from_utf8(bytes).is_ok()))
        }),
    ]
}

/// The engine gives a digest as bytes, and Dremio as hex.
fn digest(name: &'static str, engine: Arc<ScalarUDF>) -> Function {
    Function::new(name).form(&[Bytes], TEXT, move |call| {
        let digests = call.run(&engine)?;
        let mut digests = digests.as_binary::<i32>().iter();
        call.write_rows(|_, out| {
            let digest = digests.next().flatten();
            digest.map(|bytes| hex(bytes, LOWER_CASE, out)).transpose()
        })
    })
}

fn hex(bytes: &[u8], digits: &[u8; 16], out: &mut String) -> Result<()> {
    let halves = bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]);
    out.extend(halves.map(|half| char::from(digits[usize::from(half)])));
    Ok(())
}

fn decode(call: &Call, spelling: &str, read: fn(&str) -> Option<Vec<u8>>) -> Result<ArrayRef> {
    call.map(|text| {
        read(text).ok_or_else(|| failure(format!("{} is not {spelling}", quoted(text))))
    })
}

/// Reads each `\xNN` as a byte.
fn unescape(mut text: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        let mut byte = [*first];
        let escaped = matches!(text, [b'\\', b'x' | b'X', _, _, ..])
            && text[2..4].iter().all(u8::is_ascii_hexdigit)
            && hex::decode_to_slice(&text[2..4], &mut byte).is_ok();
        bytes.extend(byte);
        text = if escaped { &text[4..] } else { rest };
    }
    Ok(bytes)
}

fn escape(bytes: &[u8], out: &mut String) -> Result<()> {
    for &byte in bytes {
        if (b' '..=b'~').contains(&byte) && byte != b'\\' {
            out.push(byte.into());
        } else {
            out.push_str("\\x");
            hex(&[byte], UPPER_CASE, out)?;
        }
    }
    Ok(())
}

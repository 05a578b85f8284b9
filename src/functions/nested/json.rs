//! `CONVERT_FROM`, `TRY_CONVERT_FROM` and `CONVERT_TO`.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, RecordBatch, StructArray, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::json::ReaderBuilder;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use regex::bytes;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::error::{ErrorKind, Result};
use crate::functions::operators::cast_array;
use crate::functions::scalar::Param::{Any, Bytes, Text};
use crate::functions::scalar::{
    Call, Compiler, Function, Returns, Site, TEXT, check_size, failure, place_in, quoted,
};
use crate::names;
use crate::types::json::Json;
use crate::types::{client_schema, to_client};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Utf8,
    Json,
    CompactJson,
}

impl Encoding {
    fn named(name: &str) -> Result<Self> {
        match name.to_ascii_uppercase().as_str() {
            "UTF8" => Ok(Self::Utf8),
            "JSON" | "SIMPLEJSON" => Ok(Self::Json),
            "COMPACTJSON" => Ok(Self::CompactJson),
            _ => Err(ErrorKind::Unsupported.error(format!(
                "The encoding {} is not supported. Use 'UTF8', 'JSON' or 'COMPACTJSON'",
                quoted(name)
            ))),
        }
    }

    fn planned(site: &Site) -> Result<Self> {
        Self::named(site.word(1, "encoding")?)
    }
}

pub(super) fn functions() -> Vec<Function> {
    let bytes = |site: &Site| Encoding::planned(site).map(|_| DataType::BinaryView);
    vec![
        Function::new("convert_from").partial().form(
            &[Bytes, Text],
            Returns::with(decoded_type),
            |call| match Encoding::named(call.word(1))? {
                Encoding::Utf8 => call.map(|bytes| {
                    str::from_utf8(bytes)
                        .map_err(|error| failure(format!("The bytes are not UTF-8: {error}")))
                }),
                _ => read(&documents(call), call.result_type()),
            },
        ),
        Function::new("try_convert_from").form(&[Bytes, Any], Returns::Argument(1), read_or_null),
        Function::new("convert_to").form(&[Any, Text], Returns::with(bytes), encode),
        Function::new("convert_replaceutf8").form(&[Bytes, Text], TEXT, |call| {
            call.write(|(bytes, replacement): (&[u8], &str), out| {
                for chunk in bytes.utf8_chunks() {
                    check_size(out.len() + replacement.len() * chunk.invalid().len())?;
                    out.push_str(chunk.valid());
                    out.extend(chunk.invalid().iter().map(|_| replacement));
                }
                Ok(())
            })
        }),
    ]
}

/// JSON has its type in its data, which only a constant shows in time.
fn decoded_type(site: &Site) -> Result<DataType> {
    if Encoding::planned(site)? == Encoding::Utf8 {
        return Ok(TEXT);
    }
    let document = site.literal(0).ok_or_else(|| {
        ErrorKind::Unsupported.error(
            "CONVERT_FROM(.., 'JSON') is supported for constants only. \
             For a column, name the type: TRY_CONVERT_FROM(column AS ROW(name VARCHAR))",
        )
    })?;
    let ScalarValue::Binary(Some(document)) = document.cast_to(&DataType::Binary)? else {
        return Ok(DataType::Null);
    };
    let value = serde_json::from_slice(&document)
        .map_err(|error| site.invalid(format!("cannot read its JSON: {error}")))?;
    type_of(&[&value]).ok_or_else(|| {
        site.invalid("cannot give one type to a list or an object and a value of another kind")
    })
}

/// The type that holds all of `values`. Plain values of several kinds become text.
fn type_of(values: &[&Value]) -> Option<DataType> {
    let values: Vec<_> = values.iter().filter(|value| !value.is_null()).collect();
    let all = |is: fn(&Value) -> bool| values.iter().all(|value| is(value));
    let plain = [
        (Value::is_null as fn(&Value) -> bool, DataType::Null),
        (Value::is_boolean, DataType::Boolean),
        (Value::is_i64, DataType::Int64),
        (Value::is_number, DataType::Float64),
        (
            |value| !value.is_array() && !value.is_object(),
            DataType::Utf8,
        ),
    ];
    if let Some((_, data_type)) = plain.into_iter().find(|(is, _)| all(*is)) {
        return Some(data_type);
    }
    if all(Value::is_array) {
        let elements = values.iter().filter_map(|value| value.as_array()).flatten();
        return Some(DataType::new_list(type_of(&elements.collect_vec())?, true));
    }
    let members = || {
        values
            .iter()
            .filter_map(|value| value.as_object())
            .flatten()
    };
    let by_name = members().into_group_map();
    let field = |name| Some(Field::new(name, type_of(&by_name[name])?, true));
    let fields: Option<_> = members()
        .map(|(name, _)| name)
        .unique()
        .map(field)
        .collect();
    fields
        .filter(|_| all(Value::is_object))
        .map(DataType::Struct)
}

/// The first argument's rows. One that is not a single JSON value is `null`,
/// since it could otherwise run on into the next.
fn documents<'a>(call: &'a Call) -> Vec<&'a [u8]> {
    let is_json = |document: &&[u8]| serde_json::from_slice::<IgnoredAny>(document).is_ok();
    let document = call.column::<&[u8]>(0);
    (0..call.rows())
        .map(|row| document(row).filter(is_json).unwrap_or(b"null"))
        .collect()
}

fn read_or_null(call: &Call) -> Result<ArrayRef> {
    /// Halves the rows until those that do not fit stand alone.
    fn salvage(documents: &[&[u8]], target: &DataType) -> Result<ArrayRef> {
        read(documents, target).or_else(|_| {
            if documents.len() == 1 {
                return Ok(new_null_array(target, 1));
            }
            let (left, right) = documents.split_at(documents.len() / 2);
            Ok(concat(&[
                &salvage(left, target)?,
                &salvage(right, target)?,
            ])?)
        })
    }
    let documents = respelt(documents(call), call.result_type())?;
    let documents: Vec<_> = documents.iter().map(|document| &**document).collect();
    salvage(&documents, call.result_type())
}

/// Spells keys as `target` spells its members, since names ignore case.
fn respelt<'a>(documents: Vec<&'a [u8]>, target: &DataType) -> Result<Vec<Cow<'a, [u8]>>> {
    static KEYS: Compiler<bytes::Regex> = Compiler::new(|names| {
        bytes::Regex::new(&format!(r#"(?i)"(?:{names})"\s*:"#)).map_err(failure)
    });
    let members = member_names(target);
    let keys = KEYS.get(&members.iter().map(|name| regex::escape(name)).join("|"))?;
    let respell = |document: &'a [u8]| {
        let (mut out, mut copied) = (Vec::new(), 0);
        for key in keys.find_iter(document) {
            let quoted = key.as_bytes()[1..key.len() - 1].trim_ascii_end();
            let name = str::from_utf8(&quoted[..quoted.len() - 1]).unwrap_or_default();
            if !members.contains(&name)
                && let Some(member) = members.iter().find(|member| names::same(member, name))
            {
                out.extend([&document[copied..=key.start()], member.as_bytes()].concat());
                copied = key.start() + 1 + name.len();
            }
        }
        match copied {
            0 => Cow::Borrowed(document),
            _ => Cow::Owned([&out, &document[copied..]].concat()),
        }
    };
    Ok(documents.into_iter().map(respell).collect())
}

fn member_names(target: &DataType) -> Vec<&str> {
    match target {
        DataType::List(element) => member_names(element.data_type()),
        DataType::Struct(members) => {
            let inner = members
                .iter()
                .flat_map(|member| member_names(member.data_type()));
            members
                .iter()
                .map(|member| member.name().as_str())
                .chain(inner)
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Reads each plain value as text and casts it, so that CAST's rules hold.
fn read(documents: &[&[u8]], target: &DataType) -> Result<ArrayRef> {
    let mut decoder = ReaderBuilder::new_with_field(Field::new("", as_text(target), true))
        .with_coerce_primitive(true)
        .with_batch_size(documents.len() + 1)
        .build_decoder()?;
    for document in documents {
        decoder.decode(document)?;
        decoder.decode(b"\n")?;
    }
    let batch = decoder
        .flush()?
        .ok_or_else(|| failure("The text holds no JSON"))?;
    from_text(batch.column(0), target)
}

fn as_text(target: &DataType) -> DataType {
    let field =
        |field: &FieldRef| Arc::new(Field::new(field.name(), as_text(field.data_type()), true));
    match target {
        DataType::List(element) => DataType::List(field(element)),
        DataType::Struct(members) => DataType::Struct(members.iter().map(field).collect()),
        DataType::Map(..) | DataType::Null => target.clone(),
        _ => DataType::Utf8,
    }
}

fn from_text(values: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    let nulls = values.nulls().cloned();
    Ok(match target {
        DataType::List(element) => {
            let lists = values.as_list::<i32>();
            let elements = from_text(lists.values(), element.data_type())?;
            Arc::new(ListArray::try_new(
                Arc::clone(element),
                lists.offsets().clone(),
                elements,
                nulls,
            )?)
        }
        DataType::Struct(members) => {
            let columns = values.as_struct().columns().iter().zip(members);
            let columns = columns.map(|(column, member)| from_text(column, member.data_type()));
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                members.clone(),
                columns,
                nulls,
                values.len(),
            )?)
        }
        _ => cast_array(values, target)?,
    })
}

fn encode(call: &Call) -> Result<ArrayRef> {
    let encoding = Encoding::named(call.word(1))?;
    if encoding == Encoding::Utf8 {
        return cast_array(call.arg(0), &TEXT);
    }
    let batch = RecordBatch::try_from_iter([("CONVERT_TO", Arc::clone(call.arg(0)))])?;
    let batch = to_client(&batch, &client_schema(batch.schema_ref(), true)?)?;
    let (values, is_valid) = (batch.column(0), call.values::<()>());
    let place = place_in(values);
    call.write_rows(|row, out| {
        let compact = |()| Json::of(values, place(row)).to_string();
        Ok(is_valid(row)
            .map(compact)
            .map(|json| lay_out(&json, encoding == Encoding::Json, out)))
    })
}

/// Leaves out null members. With `spread`, adds Jackson's spaces and indents.
fn lay_out(compact: &str, spread: bool, out: &mut String) {
    let (mut depth, mut previous) = (0, None);
    for token in tokens(compact).filter(|token| !token.ends_with("\":null")) {
        let name = token.strip_suffix(':');
        let follows_value =
            previous.is_some_and(|previous: &str| !previous.ends_with(['[', '{', ':']));
        if follows_value && !matches!(token, "]" | "}") {
            out.push(',');
        }
        depth -= usize::from(token == "}");
        if spread && (name.is_some() || (token == "}" && follows_value)) {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth));
        } else if spread && previous.is_some() {
            out.push(' ');
        }
        depth += usize::from(token == "{");
        match name {
            Some(name) if spread => out.extend([name, " :"]),
            _ => out.push_str(token),
        }
        previous = Some(token);
    }
}

/// Brackets, values and names, without the commas. A name keeps its colon,
/// and its value too if that is null.
fn tokens(mut compact: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        compact = compact.trim_start_matches(',');
        let length = match compact.as_bytes().first()? {
            b'"' => {
                let mut escaped = true;
                let close = compact.bytes().position(|byte| {
                    let closes = byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    closes
                })?;
                let tail = [":null", ":"]
                    .into_iter()
                    .find(|tail| compact[close + 1..].starts_with(tail));
                close + 1 + tail.map_or(0, str::len)
            }
            b'[' | b']' | b'{' | b'}' => 1,
            _ => compact.find([',', ']', '}']).unwrap_or(compact.len()),
        };
        let (token, rest) = compact.split_at(length);
        compact = rest;
        Some(token)
    })
}

//! Batches that the real drivers were seen to read, with the text that they
//! read as. Each must decode to that text, and encode back to the same bytes.

use arrow::array::RecordBatch;
use bytes::Bytes;
use prost::Message;
use serde_json::Value;

use super::{DRILL_JDBC, DRILL_NATIVE};
use crate::rpc::batch::{Format, decode, encode, unloadable};
use crate::rpc::proto::{DataMode, MinorType, QueryData, RecordBatchDef, SerializedField};
use crate::types::text;

const DREMIO: &str = include_str!("../../../../tests/captures/dremio-jdbc.jsonl");
const DRILL: &str = include_str!("../../../../tests/captures/drill-jdbc.jsonl");

/// A frame has the shape of this message, after its length.
#[derive(Message)]
struct Frame {
    #[prost(message, required, tag = "2")]
    data: QueryData,
    #[prost(bytes = "bytes", tag = "3")]
    body: Bytes,
}

struct Capture {
    what: String,
    def: RecordBatchDef,
    body: Bytes,
    reads_as: Value,
}

fn captures(file: &str, pick: impl Fn(&str) -> bool) -> Vec<Capture> {
    let lines = file
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let picked = lines.filter(|line| pick(line["what"].as_str().unwrap()));
    let captures = picked.map(|line| {
        let bytes = hex::decode(line["hex"].as_str().unwrap()).unwrap();
        let frame = Frame::decode_length_delimited(bytes.as_slice()).unwrap();
        Capture {
            what: line["what"].as_str().unwrap().to_owned(),
            def: frame.data.def.unwrap(),
            body: frame.body,
            reads_as: line["reads_as"].clone(),
        }
    });
    captures.collect()
}

fn rows(batch: &RecordBatch) -> Vec<Vec<Option<String>>> {
    let row = |row| {
        batch
            .columns()
            .iter()
            .map(|column| text::cell(column, row))
            .collect()
    };
    (0..batch.num_rows()).map(row).collect()
}

fn visit(nodes: &mut [SerializedField], change: &impl Fn(&mut SerializedField)) {
    for node in nodes {
        change(node);
        visit(&mut node.child, change);
    }
}

#[test]
fn dremio_batches_are_read_and_written_as_recorded() {
    let formats = [
        ("batch DREMIO_23_0", Format::Dremio23, 42),
        ("batch DREMIO_1_4", Format::Dremio14, 2),
        ("batch DREMIO_0_9", Format::Dremio09, 3),
    ];
    for (prefix, format, count) in formats {
        let captures = captures(DREMIO, |what| what.starts_with(prefix));
        assert_eq!(captures.len(), count, "{prefix}");
        for Capture {
            what,
            mut def,
            body,
            reads_as,
        } in captures
        {
            let batch = decode(&def, body.clone(), format).unwrap();
            // Java's calendar skips ten days of 1582, so it moves this date.
            let expected = reads_as.to_string().replace("1582-10-20", "1582-10-10");
            assert_eq!(
                Value::from(rows(&batch).concat()).to_string(),
                expected,
                "{what}"
            );

            // Untyped nulls are sent as integers, so only the decoder knows them.
            if what.ends_with("LIST of NULL") {
                continue;
            }
            // The driver does not read the name of a list's element.
            visit(&mut def.field, &|node| {
                if node.major_type.unwrap().minor_type() == MinorType::List {
                    node.child[2].name_part.as_mut().unwrap().name = Some("$data$".into());
                }
            });
            let ours = encode(&batch, format).unwrap();
            assert_eq!(ours.def, def, "{what}");
            assert_eq!(ours.body.concat(), body, "{what}");
        }
    }
}

#[test]
fn the_unloadable_batch_is_the_recorded_one() {
    let recorded = &captures(DREMIO, |what| what.starts_with("unloadable"))[0];
    for format in [Format::Dremio23, Format::Dremio14, Format::Dremio09] {
        let ours = unloadable("VALIDATION ERROR: boom", format);
        assert_eq!(ours.def, recorded.def);
        assert_eq!(ours.body.concat(), recorded.body);
        assert!(decode(&ours.def, recorded.body.clone(), format).is_err());
    }
}

/// Drops what Drill's clients do not read, and where we differ from a Drillbit.
fn essentials(mut def: RecordBatchDef) -> Vec<SerializedField> {
    visit(&mut def.field, &|node| {
        let major_type = node.major_type.as_mut().unwrap();
        if major_type.scale.is_none() {
            major_type.precision = None;
        }
        if let [_, values] = node.child.as_mut_slice() {
            let values = values.major_type.as_mut().unwrap();
            values.set_mode(DataMode::Required);
            (values.precision, values.scale) = (None, None);
        }
    });
    def.field
}

#[test]
fn drill_batches_are_read_and_written_as_recorded() {
    let captures = captures(DRILL, |what| {
        let is_nullable = what.contains("OPTIONAL") || what.contains("worked example");
        // We never send an interval of both months and days.
        is_nullable && !what.ends_with("INTERVAL")
    });
    assert_eq!(captures.len(), 21);
    for Capture {
        what,
        def,
        body,
        reads_as,
    } in captures
    {
        let format = if what.contains("SPARSE") {
            DRILL_NATIVE
        } else {
            DRILL_JDBC
        };
        let batch = decode(&def, body.clone(), format).unwrap();
        let expected = match what.rsplit(' ').next().unwrap() {
            // The two drivers spell intervals differently.
            "INTERVALYEAR" => r#"[["1 year 2 months "],[null],["-1 year -2 months "]]"#.into(),
            "INTERVALDAY" => r#"[["1 day 2:0:0.5"],[null],["-1 day -2:0:0.0"]]"#.into(),
            _ => reads_as.to_string(),
        };
        assert_eq!(Value::from(rows(&batch)).to_string(), expected, "{what}");

        // Any length will do for a VARDECIMAL, and ours is always 16 bytes.
        if what.contains("VARDECIMAL") || what.contains("worked example") {
            continue;
        }
        let ours = encode(&batch, format).unwrap();
        assert_eq!(essentials(ours.def), essentials(def), "{what}");
        // A Drillbit leaves stale bytes in the slots of nulls, and in padding.
        if !what.starts_with("drillbit") || what.contains(" VAR") {
            assert_eq!(ours.body.concat(), body, "{what}");
        }
    }
}

#[test]
fn a_var_decimal_is_big_endian() {
    let recorded = &captures(DRILL, |what| what.ends_with("VARDECIMAL(38,10)"))[0];
    let batch = decode(&recorded.def, recorded.body.clone(), DRILL_JDBC).unwrap();
    let ours = encode(&batch, DRILL_JDBC).unwrap().body.concat();
    let (validity, rest) = ours.split_at(3);
    let (offsets, values) = rest.split_at(16);
    assert_eq!(validity, [1, 0, 1]);
    assert_eq!(offsets, [0_i32, 16, 32, 48].map(i32::to_le_bytes).concat());
    assert_eq!([&values[..16], &values[32..]].concat(), recorded.body[19..]);
}

//! What holds for any batch, sliced anywhere, in every format.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::Field;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::{FORMATS, arbitrary, batch_of};
use crate::rpc::batch::{Encoded, Format, decode, encode, result_schema};
use crate::rpc::proto::{RecordBatchDef, SerializedField};
use crate::types::json::Json;
use crate::types::{client_schema, text, to_client, wire_size};

fn any_array() -> impl Strategy<Value = (ArrayRef, StdRng)> {
    (arbitrary::client_type(), 0..70_usize, any::<u64>()).prop_map(|(data_type, rows, seed)| {
        let mut rng = StdRng::seed_from_u64(seed);
        let field = Field::new("c", data_type, true);
        (arbitrary::array(&field, rows, &mut rng), rng)
    })
}

fn for_client(batch: &RecordBatch, format: Format) -> RecordBatch {
    to_client(
        batch,
        &result_schema(batch.schema_ref(), true, format).unwrap(),
    )
    .unwrap()
}

fn over_the_wire(batch: &RecordBatch, format: Format) -> RecordBatch {
    let Encoded { def, body } = encode(batch, format).unwrap();
    let def = RecordBatchDef::decode(def.encode_to_vec().as_slice()).unwrap();
    decode(&def, body.concat().into(), format).unwrap()
}

fn cells(array: &dyn Array) -> Vec<Option<String>> {
    (0..array.len()).map(|row| text::cell(array, row)).collect()
}

fn damage(node: &mut SerializedField, rng: &mut StdRng) {
    let number = [-1, 0, 1, 40, 44, i32::MAX, rng.random_range(0..64)][rng.random_range(0..7)];
    let major_type = node.major_type.get_or_insert_default();
    match rng.random_range(0..30) {
        0 => major_type.minor_type = Some(number),
        1 => major_type.mode = Some(number),
        2 => major_type.precision = Some(number),
        3 => major_type.scale = Some(number),
        4 => node.value_count = Some(number),
        5 => node.buffer_length = Some(number),
        6 => drop(node.child.pop()),
        _ => node.child.iter_mut().for_each(|child| damage(child, rng)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(31_010),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_client_batch_survives_the_formats_that_carry_every_type((array, _) in any_array()) {
        let batch = batch_of(array);
        prop_assert_eq!(&over_the_wire(&batch, Format::Dremio23), &batch);
        for format in [Format::Dremio14, Format::Dremio09] {
            let received = over_the_wire(&batch, format);
            prop_assert_eq!(cells(received.column(0)), cells(batch.column(0)));
        }
    }

    #[test]
    fn an_engine_batch_survives_every_format((array, mut rng) in any_array()) {
        let engine = cast(&array, &arbitrary::engine_type(array.data_type(), &mut rng)).unwrap();
        let start = rng.random_range(0..=array.len());
        let rows = rng.random_range(0..=array.len() - start);
        let (array, engine) = (array.slice(start, rows), batch_of(engine.slice(start, rows)));
        for format in FORMATS {
            let sent = for_client(&engine, format);
            prop_assert_eq!(&over_the_wire(&sent, format), &sent);
            let is_json = array.data_type().is_nested() && !sent.column(0).data_type().is_nested();
            let json = |row| array.is_valid(row).then(|| Json::of(&array, row).to_string());
            let expected = if is_json { (0..rows).map(json).collect() } else { cells(&array) };
            prop_assert_eq!(cells(sent.column(0)), expected, "{:?}", format);
        }
        prop_assert!(wire_size(&engine) >= rows.div_ceil(8));
    }

    #[test]
    fn json_text_is_valid_json((array, _) in any_array()) {
        let batch = batch_of(array);
        prop_assume!(batch.column(0).data_type().is_nested());
        let as_text = to_client(&batch, &client_schema(batch.schema_ref(), false).unwrap()).unwrap();
        for json in cells(as_text.column(0)).into_iter().flatten() {
            prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok(), "{}", json);
        }
    }

    #[test]
    fn wire_size_is_the_size_of_the_body((array, _) in any_array()) {
        let batch = over_the_wire(&batch_of(array), Format::Dremio23);
        let body = encode(&batch, Format::Dremio23).unwrap().body.concat();
        // It leaves out the first of each node's offsets.
        prop_assert!((0..=64).contains(&(body.len() - wire_size(&batch))));
    }

    #[test]
    fn a_damaged_batch_never_panics_the_decoder((array, mut rng) in any_array()) {
        for format in FORMATS {
            let sound = encode(&for_client(&batch_of(array.clone()), format), format).unwrap();
            for _ in 0..8 {
                let (mut def, mut body) = (sound.def.clone(), sound.body.concat());
                let at = rng.random_range(0..=body.len());
                match rng.random_range(0..8) {
                    0 => body.truncate(at),
                    1 => def.record_count = Some(rng.random()),
                    2..5 if at < body.len() => body[at] = rng.random(),
                    _ => damage(&mut def.field[0], &mut rng),
                }
                if let Ok(batch) = decode(&def, body.into(), format) {
                    prop_assert_eq!(cells(batch.column(0)).len(), array.len());
                }
            }
        }
    }
}

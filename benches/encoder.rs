//! The way of a result from the engine's batch to bytes and back, with no socket.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::*;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, SchemaRef};
use bytes::{Bytes, BytesMut};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use gangway::rpc::batch::{self, Encoded, Format};
use gangway::rpc::frame::{Frame, FrameCodec, MAX_FRAME};
use gangway::rpc::proto::RpcMode;
use gangway::types;
use tokio_util::codec::{Decoder, Encoder};

/// The server's own.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FORMATS: [(&str, Format); 5] = [
    ("dremio_23", Format::Dremio23),
    ("dremio_1_4", Format::Dremio14),
    ("dremio_0_9", Format::Dremio09),
    ("drill_jdbc", Format::Drill { var_decimal: true }),
    ("drill_native", Format::Drill { var_decimal: false }),
];

/// Three numbers, a date, a decimal and two strings, as a Parquet scan gives them.
fn flat(rows: i32) -> RecordBatch {
    let prices = Decimal128Array::from_iter_values((0..rows).map(|row| i128::from(row) * 1_001));
    let texts =
        |prefix| StringViewArray::from_iter_values((0..rows).map(|row| format!("{prefix}{row}")));
    let columns: [(&str, ArrayRef); 7] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows.into()))),
        (
            "nullable",
            Arc::new(Int32Array::from_iter(
                (0..rows).map(|row| (row % 10 > 0).then_some(row)),
            )),
        ),
        (
            "ratio",
            Arc::new(Float64Array::from_iter_values((0..rows).map(f64::from))),
        ),
        ("day", Arc::new(Date32Array::from_iter_values(0..rows))),
        (
            "price",
            Arc::new(prices.with_data_type(DataType::Decimal128(15, 2))),
        ),
        ("code", Arc::new(texts("c"))),
        (
            "comment",
            Arc::new(texts("a comment that no view holds itself ")),
        ),
    ];
    RecordBatch::try_from_iter(columns).expect("the columns have one length")
}

/// The same values, as lists of two structs.
fn nested(rows: i32) -> RecordBatch {
    let records = StructArray::from(flat(rows));
    let offsets = OffsetBuffer::from_repeated_length(2, records.len() / 2);
    let element = Field::new_list_field(records.data_type().clone(), true);
    let lists = ListArray::new(element.into(), offsets, Arc::new(records), None);
    RecordBatch::try_from_iter([("items", Arc::new(lists) as ArrayRef)]).expect("there is a column")
}

fn encode(engine: &RecordBatch, schema: &SchemaRef, format: Format) -> Encoded {
    let client = types::to_client(engine, schema).expect("every value fits");
    batch::encode(&client, format).expect("the format carries its own schema")
}

fn batches(criterion: &mut Criterion) {
    let shapes = [("flat", flat as fn(i32) -> RecordBatch), ("nested", nested)];
    for ((shape, make), rows) in itertools::iproduct!(shapes, [1_000, 10_000]) {
        let engine = make(rows);
        let mut group = criterion.benchmark_group(format!("{shape}/{rows}"));
        group.throughput(Throughput::Elements(rows.unsigned_abs().into()));
        for (name, format) in FORMATS {
            let schema = batch::result_schema(engine.schema_ref(), true, format).expect("no union");
            group.bench_function(format!("encode/{name}"), |bencher| {
                bencher.iter(|| encode(black_box(&engine), &schema, format));
            });
            let Encoded { def, body } = encode(&engine, &schema, format);
            let body = Bytes::from(body.concat());
            group.bench_function(format!("decode/{name}"), |bencher| {
                bencher.iter(|| batch::decode(&def, body.clone(), format).expect("it is sound"));
            });
        }
    }
}

fn frames(criterion: &mut Criterion) {
    let ack = Frame::ack(RpcMode::Response, 1);
    let large = Frame {
        raw: vec![vec![0; 1 << 20].into()],
        ..ack.clone()
    };
    let mut group = criterion.benchmark_group("frame");
    for (name, frame) in [("ack", ack), ("1_mib", large)] {
        group.bench_function(format!("write/{name}"), |bencher| {
            bencher.iter(|| frame.clone().into_chunks().collect::<Vec<_>>());
        });
        let (mut codec, mut bytes) = (FrameCodec::new(MAX_FRAME, None), BytesMut::new());
        codec
            .encode(frame, &mut bytes)
            .expect("memory takes any frame");
        group.bench_function(format!("read/{name}"), |bencher| {
            bencher.iter(|| codec.decode(&mut bytes.clone()).expect("it is sound"));
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = batches, frames
}
criterion_main!(benches);

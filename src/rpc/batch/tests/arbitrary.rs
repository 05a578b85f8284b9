//! Random arrays of client types, as awkward as Arrow allows: sliced at every
//! level, and with values beneath their nulls.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use proptest::prelude::{Just, Strategy, prop_oneof};
use proptest::{collection, sample};
use rand::Rng;
use rand::rngs::StdRng;

use crate::types::{list_of, map_of};

const DAY: i64 = 86_400_000;
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;

pub(super) fn client_type() -> impl Strategy<Value = DataType> {
    let decimal = (1..=38_u8).prop_flat_map(|precision| (Just(precision), 0..=precision as i8));
    let scalar = prop_oneof![
        4 => sample::select(vec![
            DataType::Boolean,
            DataType::Int32,
            DataType::Int64,
            DataType::Float32,
            DataType::Float64,
            DataType::Utf8,
            DataType::Binary,
            DataType::Date64,
            DataType::Time32(TimeUnit::Millisecond),
            DataType::Timestamp(TimeUnit::Millisecond, None),
            DataType::Interval(IntervalUnit::YearMonth),
            DataType::Interval(IntervalUnit::DayTime),
        ]),
        1 => decimal.prop_map(|(precision, scale)| DataType::Decimal128(precision, scale)),
    ];
    scalar.prop_recursive(3, 8, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(list_of),
            inner
                .clone()
                .prop_map(|value| map_of(DataType::Utf8, value)),
            collection::vec(inner, 1..4).prop_map(|members| {
                let members = members.into_iter().enumerate();
                let field = |(at, data_type)| Field::new(format!("m{at}"), data_type, true);
                DataType::Struct(members.map(field).collect())
            }),
        ]
    })
}

/// One of the engine types that arrive as `client`.
pub(super) fn engine_type(client: &DataType, rng: &mut StdRng) -> DataType {
    use DataType::*;
    let dictionary = Dictionary(Box::new(UInt16), Box::new(client.clone()));
    let runs = RunEndEncoded(
        Field::new("run_ends", Int32, false).into(),
        Field::new("values", client.clone(), true).into(),
    );
    let mut choices = match client {
        Int64 => vec![dictionary, runs],
        Decimal128(precision, scale) => vec![Decimal256(*precision, *scale)],
        Utf8 => vec![Utf8View, LargeUtf8, dictionary, runs],
        Binary => vec![BinaryView, LargeBinary, dictionary],
        Date64 => vec![Date32],
        Time32(_) => vec![Time64(TimeUnit::Microsecond), Time64(TimeUnit::Nanosecond)],
        Timestamp(..) => vec![Timestamp(TimeUnit::Microsecond, Some("+00:00".into()))],
        List(element) => {
            let element = Arc::new(Field::new("e", engine_type(element.data_type(), rng), true));
            let kinds = [List, LargeList, ListView, LargeListView];
            kinds.map(|kind| kind(Arc::clone(&element))).into()
        }
        Struct(members) => {
            let members = members.iter().map(|member| {
                Field::new(member.name(), engine_type(member.data_type(), rng), true)
            });
            vec![Struct(members.collect())]
        }
        _ => vec![client.clone()],
    };
    choices.swap_remove(rng.random_range(0..choices.len()))
}

pub(super) fn array(field: &Field, rows: usize, rng: &mut StdRng) -> ArrayRef {
    let (before, after) = (rng.random_range(0..11), rng.random_range(0..3));
    let length = before + rows + after;
    let share = [0.0, 0.2, 0.9][rng.random_range(0..3)];
    let nulls = (field.is_nullable() && share > 0.0).then(|| {
        (0..length)
            .map(|_| !rng.random_bool(share))
            .collect::<NullBuffer>()
    });
    let data = values(field.data_type(), length, rng).into_data();
    make_array(data.into_builder().nulls(nulls).build().unwrap()).slice(before, rows)
}

fn values(data_type: &DataType, rows: usize, rng: &mut StdRng) -> ArrayRef {
    use DataType::*;
    match data_type {
        Boolean => Arc::new(BooleanArray::from_iter(
            (0..rows).map(|_| Some(rng.random::<bool>())),
        )),
        Int32 => numbers::<Int32Type>(data_type, rows, || rng.random()),
        Int64 => numbers::<Int64Type>(data_type, rows, || rng.random()),
        Float32 => numbers::<Float32Type>(data_type, rows, || f32::from_bits(rng.random())),
        Float64 => numbers::<Float64Type>(data_type, rows, || f64::from_bits(rng.random())),
        Decimal128(precision, _) => numbers::<Decimal128Type>(data_type, rows, || {
            let largest = 10_i128.pow(rng.random_range(0..=*precision).into()) - 1;
            rng.random_range(-largest..=largest)
        }),
        Date64 => numbers::<Date64Type>(data_type, rows, || rng.random_range(DAYS) * DAY),
        Time32(_) => {
            numbers::<Time32MillisecondType>(data_type, rows, || rng.random_range(0..DAY as i32))
        }
        Timestamp(..) => numbers::<TimestampMillisecondType>(data_type, rows, || {
            rng.random_range(DAYS) * DAY + rng.random_range(0..DAY)
        }),
        Interval(IntervalUnit::YearMonth) => {
            numbers::<IntervalYearMonthType>(data_type, rows, || rng.random())
        }
        Interval(_) => numbers::<IntervalDayTimeType>(data_type, rows, || {
            let millis = rng.random_range(-9_999 * DAY..9_999 * DAY);
            IntervalDayTime::new((millis / DAY) as i32, (millis % DAY) as i32)
        }),
        Utf8 => Arc::new(StringArray::from_iter_values((0..rows).map(|_| text(rng)))),
        Binary => Arc::new(BinaryArray::from_iter_values((0..rows).map(|_| text(rng)))),
        List(element) | Map(element, _) => {
            let offsets = OffsetBuffer::from_lengths((0..rows).map(|_| rng.random_range(0..4)));
            let elements = array(element, offsets[rows] as usize, rng);
            let element = Arc::clone(element);
            if matches!(data_type, List(_)) {
                return Arc::new(ListArray::new(element, offsets, elements, None));
            }
            let entries = elements.as_struct().clone();
            Arc::new(MapArray::new(element, offsets, entries, None, false))
        }
        Struct(fields) => {
            let members = fields.iter().map(|field| array(field, rows, rng)).collect();
            Arc::new(StructArray::new(fields.clone(), members, None))
        }
        other => panic!("{other} is not a client type"),
    }
}

fn numbers<T: ArrowPrimitiveType>(
    data_type: &DataType,
    rows: usize,
    next: impl FnMut() -> T::Native,
) -> ArrayRef {
    let values: Vec<_> = std::iter::repeat_with(next).take(rows).collect();
    Arc::new(PrimitiveArray::<T>::new(values.into(), None).with_data_type(data_type.clone()))
}

/// Both shorter and longer than the 12 bytes that a view holds itself.
fn text(rng: &mut StdRng) -> String {
    let length = rng.random_range(0..14);
    let characters = ['a', 'z', '"', '\n', '\0', 'ö', '🙂'];
    (0..length)
        .map(|_| characters[rng.random_range(0..characters.len())])
        .collect()
}

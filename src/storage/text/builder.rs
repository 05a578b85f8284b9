//! Turns values in text into the Arrow column that their shape calls for.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanBuilder, Date32Builder, Decimal128Builder, Float64Builder, Int64Builder,
    ListArray, NullBufferBuilder, StringViewBuilder, StructArray, TimestampMicrosecondBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Fields};

use super::input::excerpt;
use super::moment::{MICROS_PER_DAY, Moment};
use super::number::Literal;
use super::shape::{Members, Shape, parse_boolean};
use crate::config::{DateOrder, DecimalMark};
use crate::error::Result;
use crate::storage::columns::ColumnNames;

/// A mark or an order is `None` where the column leaves it open.
pub(super) enum Builder {
    Boolean(BooleanBuilder),
    Integer(Int64Builder, Option<DecimalMark>),
    Double(Float64Builder, Option<DecimalMark>),
    Decimal(Decimal128Builder, Option<DecimalMark>, i8),
    Date(Date32Builder, Option<DateOrder>),
    Timestamp(TimestampMicrosecondBuilder, Option<DateOrder>),
    Text(StringViewBuilder),
    List(Box<ListBuilder>),
    Object(Box<ObjectBuilder>),
}

impl Builder {
    pub fn new(shape: &Shape) -> Self {
        match (shape, shape.data_type()) {
            (Shape::Boolean, _) => Self::Boolean(BooleanBuilder::new()),
            (Shape::Number(it), DataType::Int64) => Self::Integer(Int64Builder::new(), it.mark()),
            (Shape::Number(it), DataType::Float64) => {
                Self::Double(Float64Builder::new(), it.mark())
            }
            (Shape::Number(it), decimal @ DataType::Decimal128(_, scale)) => {
                let values = Decimal128Builder::new().with_data_type(decimal);
                Self::Decimal(values, it.mark(), scale)
            }
            (Shape::Moment(it), DataType::Date32) => Self::Date(Date32Builder::new(), it.order()),
            (Shape::Moment(it), _) => Self::Timestamp(Default::default(), it.order()),
            (Shape::List(item), _) => Self::List(Box::new(ListBuilder {
                items: Self::new(item),
                lengths: Vec::new(),
                nulls: NullBufferBuilder::new(0),
            })),
            (Shape::Object(members), DataType::Struct(_)) => {
                let all: Vec<_> = (0..members.shapes.len()).collect();
                Self::Object(Box::new(ObjectBuilder::new(members, &all)))
            }
            _ => Self::Text(StringViewBuilder::new()),
        }
    }

    /// Appends a scalar. The error is the cause of its not fitting.
    pub fn append(&mut self, text: &str) -> Result<(), String> {
        if let Self::Text(values) = self {
            values.append_value(text);
            return Ok(());
        }
        match text.trim_ascii() {
            "" => self.append_null(),
            text => self.parse(text).ok_or_else(|| self.misfit(text))?,
        }
        Ok(())
    }

    fn parse(&mut self, text: &str) -> Option<()> {
        let plain = |mark: Option<DecimalMark>| mark?.plain(text);
        let micros = |order: Option<DateOrder>| Moment::parse(text)?.micros(order?);
        match self {
            Self::Boolean(values) => values.append_value(parse_boolean(text)?),
            Self::Integer(values, mark) => values.append_value(plain(*mark)?.parse().ok()?),
            Self::Double(values, mark) => values.append_value(plain(*mark)?.parse().ok()?),
            Self::Decimal(values, mark, scale) => {
                values.append_value(Literal::parse(&plain(*mark)?)?.scaled(*scale)?);
            }
            Self::Date(values, order) => {
                values.append_value((micros(*order)? / MICROS_PER_DAY).try_into().ok()?);
            }
            Self::Timestamp(values, order) => values.append_value(micros(*order)?),
            Self::Text(_) | Self::List(_) | Self::Object(_) => return None,
        }
        Some(())
    }

    fn misfit(&self, text: &str) -> String {
        let value = excerpt(text);
        match self {
            Self::Integer(_, None) | Self::Double(_, None) | Self::Decimal(_, None, _) => format!(
                "nothing in the column of {value} shows whether its decimal mark is a point or a \
                 comma. Set the source's decimal_mark, or use TABLE(name(decimalMark => 'comma'))"
            ),
            Self::Date(_, None) | Self::Timestamp(_, None) => format!(
                "nothing in the column of {value} shows whether the day or the month comes first. \
                 Set the source's date_order, or use TABLE(name(dateOrder => 'day_first'))"
            ),
            _ => format!("{value} does not fit the type of its column"),
        }
    }

    pub fn append_null(&mut self) {
        match self {
            Self::Boolean(values) => values.append_null(),
            Self::Integer(values, _) => values.append_null(),
            Self::Double(values, _) => values.append_null(),
            Self::Decimal(values, ..) => values.append_null(),
            Self::Date(values, _) => values.append_null(),
            Self::Timestamp(values, _) => values.append_null(),
            Self::Text(values) => values.append_null(),
            Self::List(list) => {
                list.lengths.push(0);
                list.nulls.append_null();
            }
            Self::Object(object) => {
                object.members.iter_mut().for_each(|it| it.1.append_null());
                object.nulls.append_null();
            }
        }
    }

    /// Takes what was appended, and starts afresh.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        Ok(match self {
            Self::Boolean(values) => Arc::new(values.finish()),
            Self::Integer(values, _) => Arc::new(values.finish()),
            Self::Double(values, _) => Arc::new(values.finish()),
            Self::Decimal(values, ..) => Arc::new(values.finish()),
            Self::Date(values, _) => Arc::new(values.finish()),
            Self::Timestamp(values, _) => Arc::new(values.finish()),
            Self::Text(values) => Arc::new(values.finish()),
            Self::List(list) => {
                let items = list.items.finish()?;
                let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
                let offsets = OffsetBuffer::from_lengths(list.lengths.drain(..));
                Arc::new(ListArray::try_new(
                    item,
                    offsets,
                    items,
                    list.nulls.finish(),
                )?)
            }
            Self::Object(object) => Arc::new(object.finish()?),
        })
    }
}

pub(super) struct ListBuilder {
    pub items: Builder,
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
}

impl ListBuilder {
    /// Ends a list of the last `length` items.
    pub fn close(&mut self, length: usize) {
        self.lengths.push(length);
        self.nulls.append_non_null();
    }
}

/// Builds some members of objects, or some columns of rows.
pub(super) struct ObjectBuilder {
    pub names: ColumnNames,
    /// Each with its position among `names`.
    pub members: Vec<(usize, Builder)>,
    fields: Fields,
    nulls: NullBufferBuilder,
}

impl ObjectBuilder {
    pub fn new(all: &Members, wanted: &[usize]) -> Self {
        let fields = all.fields();
        let members = wanted
            .iter()
            .map(|it| (*it, Builder::new(&all.shapes[*it])));
        Self {
            names: all.names.clone(),
            members: members.collect(),
            fields: wanted.iter().map(|it| Arc::clone(&fields[*it])).collect(),
            nulls: NullBufferBuilder::new(0),
        }
    }

    /// Ends an object, for which every member has been given a value.
    pub fn close(&mut self) {
        self.nulls.append_non_null();
    }

    pub fn finish(&mut self) -> Result<StructArray> {
        let length = self.nulls.len();
        let members = self.members.iter_mut().map(|it| it.1.finish());
        let members = members.collect::<Result<_>>()?;
        let (fields, nulls) = (self.fields.clone(), self.nulls.finish());
        Ok(StructArray::try_new_with_length(
            fields, members, nulls, length,
        )?)
    }
}

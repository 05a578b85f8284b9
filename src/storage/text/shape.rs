//! What the values seen so far say about a column's type.
//!
//! A shape only ever widens, and text holds everything, so no value has to be
//! dropped or nulled to fit.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, TimeUnit};

use super::moment::Moment;
use super::number::{Digits, debit};
use crate::config::{DateOrder, DecimalMark};
use crate::storage::columns::ColumnNames;

/// An object with more keys than this uses them as data, and is kept as text.
const MAX_MEMBERS: usize = 1000;

/// The local conventions that a file may follow. By default numbers are plain.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Spelling {
    pub marks: &'static [DecimalMark],
    pub order: Option<DateOrder>,
}

#[derive(Debug, Clone, Default, Hash)]
pub(super) enum Shape {
    /// Only nulls so far.
    #[default]
    Unknown,
    Boolean,
    Number(Numbers),
    Moment(Moments),
    Text,
    List(Box<Shape>),
    Object(Box<Members>),
}

/// A column's numbers under each decimal mark that fits them all.
#[derive(Debug, Clone, Copy, Hash)]
pub(super) struct Numbers {
    pub point: Option<Digits>,
    pub comma: Option<Digits>,
}

impl Numbers {
    /// `None` if the marks give different numbers and both fit.
    pub fn mark(&self) -> Option<DecimalMark> {
        match (self.point, self.comma) {
            (None, _) => Some(DecimalMark::Comma),
            (point, comma) => (comma.is_none() || point == comma).then_some(DecimalMark::Point),
        }
    }
}

/// The orders in which all of a column's dates exist.
#[derive(Debug, Clone, Copy, Hash)]
pub(super) struct Moments {
    day_first: bool,
    month_first: bool,
    order_matters: bool,
    pub has_time: bool,
}

impl Moments {
    /// `None` if the orders give different dates and both fit.
    pub fn order(&self) -> Option<DateOrder> {
        match (self.day_first, self.month_first && self.order_matters) {
            (false, _) => Some(DateOrder::MonthFirst),
            (true, either) => (!either).then_some(DateOrder::DayFirst),
        }
    }
}

pub(super) fn parse_boolean(text: &str) -> Option<bool> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

impl Shape {
    /// Takes in a CSV field.
    pub fn observe(&mut self, text: &str, spelling: Spelling) {
        if matches!(self, Self::Text) {
            return;
        }
        let text = text.trim_ascii();
        if text.is_empty() {
            return;
        }
        let boolean = || parse_boolean(text).map(|_| Self::Boolean);
        let number = || Self::number(text, spelling.marks);
        let moment = || Self::moment(text, spelling.order);
        let shape = match self {
            Self::Number(_) => number(),
            Self::Moment(_) => moment(),
            _ => boolean().or_else(number).or_else(moment),
        };
        self.merge(&shape.unwrap_or(Self::Text));
    }

    pub fn number(text: &str, marks: &[DecimalMark]) -> Option<Self> {
        let under = |mark: DecimalMark| match marks.contains(&mark) {
            true if debit(text).is_some() => Digits::of(&mark.plain(text)?).map(Digits::uncertain),
            true => Digits::of(&mark.plain(text)?),
            false => None,
        };
        let plain = Digits::of(text);
        let (point, comma) = match plain {
            Some(_) if !text.contains('.') => (plain, plain),
            Some(_) if marks != [DecimalMark::Comma] => (plain, under(DecimalMark::Comma)),
            _ => (under(DecimalMark::Point), under(DecimalMark::Comma)),
        };
        point.or(comma)?;
        Some(Self::Number(Numbers { point, comma }))
    }

    fn moment(text: &str, given: Option<DateOrder>) -> Option<Self> {
        let moment = Moment::parse(text)?;
        let read = |order| {
            moment
                .micros(order)
                .filter(|_| given.is_none_or(|it| it == order))
        };
        let (day_first, month_first) = (read(DateOrder::DayFirst), read(DateOrder::MonthFirst));
        day_first.or(month_first)?;
        Some(Self::Moment(Moments {
            day_first: day_first.is_some(),
            month_first: month_first.is_some(),
            order_matters: day_first != month_first,
            has_time: moment.time.is_some(),
        }))
    }

    pub fn merge(&mut self, other: &Self) {
        let fits = match (&mut *self, other) {
            (_, Self::Unknown) | (Self::Text, _) | (Self::Boolean, Self::Boolean) => true,
            (Self::Unknown, _) => {
                self.clone_from(other);
                true
            }
            (Self::Number(ours), Self::Number(theirs)) => {
                let union = |a: Option<Digits>, b| Some(a?.union(b?));
                ours.point = union(ours.point, theirs.point);
                ours.comma = union(ours.comma, theirs.comma);
                ours.point.or(ours.comma).is_some()
            }
            (Self::Moment(ours), Self::Moment(theirs)) => {
                ours.day_first &= theirs.day_first;
                ours.month_first &= theirs.month_first;
                ours.order_matters |= theirs.order_matters;
                ours.has_time |= theirs.has_time;
                ours.day_first || ours.month_first
            }
            (Self::List(ours), Self::List(theirs)) => {
                ours.merge(theirs);
                true
            }
            (Self::Object(ours), Self::Object(theirs)) => {
                ours.merge(theirs);
                !ours.is_too_wide()
            }
            _ => false,
        };
        if !fits {
            *self = Self::Text;
        }
    }

    pub fn is_ambiguous(&self) -> bool {
        match self {
            Self::Number(numbers) => numbers.mark().is_none(),
            Self::Moment(moments) => moments.order().is_none(),
            _ => false,
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Number(Numbers { point, comma }) => {
                point.or(*comma).unwrap_or_default().data_type()
            }
            Self::Moment(it) if it.has_time => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Moment(_) => DataType::Date32,
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(members) if !members.shapes.is_empty() => {
                DataType::Struct(members.fields())
            }
            Self::Unknown | Self::Text | Self::Object(_) => DataType::Utf8View,
        }
    }

    fn memory_size(&self) -> usize {
        match self {
            Self::List(item) => size_of::<Self>() + item.memory_size(),
            Self::Object(members) => members.memory_size(),
            _ => 0,
        }
    }
}

/// The columns of a file, or the members of an object.
#[derive(Debug, Clone, Default, Hash)]
pub(super) struct Members {
    pub names: ColumnNames,
    pub shapes: Vec<Shape>,
}

impl Members {
    /// Each name's position, which is added if it is new.
    pub fn place(&mut self, names: &[impl AsRef<str>]) -> Vec<usize> {
        let positions = self.names.place(names);
        for name in &self.names.spellings()[self.shapes.len()..] {
            // Until now, this spelling's values were counted with its namesakes'.
            let mut shape = Shape::Unknown;
            let namesakes = self.names.called(name).iter();
            for known in namesakes.filter_map(|it| self.shapes.get(*it)) {
                shape.merge(known);
            }
            self.shapes.push(shape);
        }
        positions
    }

    pub fn merge(&mut self, other: &Self) {
        let positions = self.place(other.names.spellings());
        for (position, shape) in positions.into_iter().zip(&other.shapes) {
            self.shapes[position].merge(shape);
        }
    }

    pub fn is_too_wide(&self) -> bool {
        self.shapes.len() > MAX_MEMBERS
    }

    pub fn fields(&self) -> Fields {
        let named = self.names.unique().into_iter().zip(&self.shapes);
        let fields = named.map(|(name, shape)| Field::new(name, shape.data_type(), true));
        fields.map(Arc::new).collect()
    }

    pub fn memory_size(&self) -> usize {
        let members = self.names.spellings().iter().zip(&self.shapes);
        let sizes = members.map(|(name, shape)| 256 + 2 * name.len() + shape.memory_size());
        sizes.sum()
    }
}

//! JSON objects as rows, one after another or in one array.

mod tape;

use self::tape::{Halt, Kind, Parser, Token, Value};
use super::builder::{Builder, ObjectBuilder};
use super::input::{Input, Start};
use super::shape::{Members, Shape};
use super::source::Rows;
use super::{Grammar, Layout, MAX_COLUMNS, RowIndex};
use crate::error::Result;
use crate::storage::blocking::Stop;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Place {
    Beginning,
    BetweenObjects,
    AfterItem,
    AfterArray,
}

impl Place {
    /// Parses the next row with what precedes it, or else the array's end.
    fn advance(self, parser: &mut Parser) -> Result<Self, Halt> {
        let next = match self {
            Self::Beginning if !parser.eat(b'[')? => Self::BetweenObjects,
            Self::BetweenObjects => self,
            Self::AfterArray => return Err(parser.expected("nothing after the array")),
            _ if parser.eat(b']')? => return Ok(Self::AfterArray),
            Self::AfterItem if !parser.eat(b',')? => return Err(parser.expected("',' or ']'")),
            _ => Self::AfterItem,
        };
        if parser.peek()? != b'{' {
            return Err(parser.expected("an object for each row"));
        }
        parser.value(0).map(|()| next)
    }
}

pub(super) struct Reader {
    place: Place,
    tape: Vec<Token>,
}

impl Reader {
    pub fn at(start: Start, is_array: bool) -> Self {
        let place = match is_array {
            _ if start.offset <= '\u{feff}'.len_utf8() as u64 => Place::Beginning,
            true => Place::AfterItem,
            false => Place::BetweenObjects,
        };
        let tape = Vec::new();
        Self { place, tape }
    }

    fn next<'a>(&'a mut self, input: &'a mut Input) -> Result<Option<Value<'a>>> {
        let Self { place, tape } = self;
        tape.clear();
        while tape.is_empty() {
            let is_taken = input.take(|text, at_end| {
                Parser::cut(text, tape, |parser| match parser.peek() {
                    Err(_) if at_end && *place != Place::AfterItem => Ok(()),
                    Err(halt) => Err(halt),
                    Ok(_) => place.advance(parser).map(|next| *place = next),
                })
            })?;
            match place {
                _ if is_taken => {}
                Place::AfterItem => return Err(input.error("the file ends inside its array")),
                _ => break,
            }
        }
        Ok(Value::first(input.record(), tape))
    }
}

impl Rows for Reader {
    fn append_next(&mut self, input: &mut Input, row: &mut ObjectBuilder) -> Result<bool> {
        let Some(object) = self.next(input)? else {
            return Ok(false);
        };
        let appended = append_members(row, object);
        appended.map(|()| true).map_err(|cause| input.error(cause))
    }
}

pub(super) fn survey(mut input: Input, stop: &Stop) -> Result<Layout> {
    let mut reader = Reader::at(Start::default(), false);
    let mut columns = Members::default();
    let mut index = RowIndex::new(&input);
    while let Some(object) = reader.next(&mut input)? {
        if object.members().nth(MAX_COLUMNS).is_none() {
            observe_members(&mut columns, object);
            if columns.shapes.len() <= MAX_COLUMNS {
                index.count(&input, stop)?;
                continue;
            }
        }
        return Err(input.error(format!("the rows have more than {MAX_COLUMNS} keys")));
    }
    let is_array = reader.place == Place::AfterArray;
    Ok(Layout::new(columns, Grammar::Json { is_array }, index))
}

fn observe_members(members: &mut Members, object: Value) {
    let positions = members.place(&object.keys());
    for (position, value) in positions.into_iter().zip(object.members()) {
        observe(&mut members.shapes[position], value);
    }
}

fn observe(shape: &mut Shape, value: Value) {
    match (value.kind(), &mut *shape) {
        (Kind::Null, _) | (_, Shape::Text) => {}
        (Kind::Boolean, _) => shape.merge(&Shape::Boolean),
        (Kind::Number, _) => shape.merge(&Shape::number(&value.text(), &[]).unwrap_or(Shape::Text)),
        (Kind::Array, Shape::List(item)) => value.children().for_each(|it| observe(item, it)),
        (Kind::Object, Shape::Object(members)) => {
            observe_members(members, value);
            if members.is_too_wide() {
                *shape = Shape::Text;
            }
        }
        (kind @ (Kind::Array | Kind::Object), Shape::Unknown) => {
            *shape = match kind {
                Kind::Array => Shape::List(Box::default()),
                _ => Shape::Object(Box::default()),
            };
            observe(shape, value);
        }
        _ => *shape = Shape::Text,
    }
}

fn append_members(builder: &mut ObjectBuilder, object: Value) -> Result<(), String> {
    let mut values = vec![None; builder.names.spellings().len()];
    let positions = builder.names.find(&object.keys());
    for (position, value) in positions.into_iter().zip(object.members()) {
        values[position.ok_or("a key is repeated in a way that cannot be told apart")?] =
            Some(value);
    }
    for (position, member) in &mut builder.members {
        match values[*position] {
            Some(value) => append(member, value)?,
            None => member.append_null(),
        }
    }
    Ok(())
}

fn append(builder: &mut Builder, value: Value) -> Result<(), String> {
    match (value.kind(), builder) {
        (Kind::Null, builder) => builder.append_null(),
        (Kind::Array, Builder::List(list)) => {
            let mut length = 0;
            for item in value.children() {
                append(&mut list.items, item)?;
                length += 1;
            }
            list.close(length);
        }
        (Kind::Object, Builder::Object(object)) => {
            append_members(object, value)?;
            object.close();
        }
        (_, builder) => builder.append(&value.text())?,
    }
    Ok(())
}

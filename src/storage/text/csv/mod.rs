//! Delimited text. Each file is read by its own header.

mod options;
mod preamble;
mod syntax;

use itertools::Itertools;

pub use self::options::{CsvOptions, Header};
use self::syntax::{Field, Syntax};
use super::builder::{Builder, ObjectBuilder};
use super::input::Input;
use super::shape::{Members, Numbers, Shape, Spelling};
use super::source::Rows;
use super::{Layout, MAX_COLUMNS, RowIndex};
use crate::config::DecimalMark;
use crate::error::Result;
use crate::storage::blocking::Stop;

pub(super) struct Grammar {
    syntax: Syntax,
    is_typed: bool,
    /// The field that each column is read from.
    fields: Vec<usize>,
}

struct Records {
    syntax: Syntax,
    /// Whether a row of nothing but delimiters counts as empty.
    is_typed: bool,
    fields: Vec<Field>,
}

impl Records {
    fn new(syntax: Syntax, is_typed: bool) -> Self {
        Self {
            syntax,
            is_typed,
            fields: Vec::new(),
        }
    }

    /// Moves to the next record that is not empty.
    fn next(&mut self, input: &mut Input) -> Result<bool> {
        while input.take(|text, at_end| self.syntax.cut(text, at_end, &mut self.fields))? {
            let is_missing = |it: &Field| !it.is_quoted && it.is_blank(input.record());
            let may_be_empty = self.is_typed || self.fields.len() <= 1;
            if !(may_be_empty && self.fields.iter().all(is_missing)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn names(&self, input: &Input, trim: bool) -> Vec<String> {
        let values = self
            .fields
            .iter()
            .map(|it| self.syntax.value(input.record(), it));
        values
            .map(|name| if trim { name.trim() } else { &name }.to_owned())
            .collect()
    }

    /// A row may leave out, or add, only what has neither a name nor a value.
    fn check_width(&self, input: &Input, names: &[String], named: usize) -> Result<()> {
        let mut extra = self.fields.iter().skip(names.len());
        let is_short = self.is_typed && self.fields.len() < named;
        if !is_short && extra.all(|field| field.is_blank(input.record())) {
            return Ok(());
        }
        let hint = match is_short {
            true => "",
            false => ". If lines precede the header, count them, as in TABLE(name(skipLines => 1))",
        };
        Err(input.error(format!(
            "the header has {} field(s) and this row has {}, taking {} as the delimiter{hint}",
            names.len(),
            self.fields.len(),
            match self.syntax.delimiter {
                b'\t' => "a tab".to_owned(),
                other => format!("'{}'", other.escape_ascii()),
            }
        )))
    }
}

pub(super) fn survey(mut input: Input, options: &CsvOptions, stop: &Stop) -> Result<Layout> {
    let syntax = preamble::skip(&mut input, options)?;
    let mut records = Records::new(syntax, options.infer);
    let has_header = options.header == Header::FirstRow;
    let mut names = match has_header && records.next(&mut input)? {
        true => records.names(&input, options.trim_header),
        false => Vec::new(),
    };
    let named = names
        .iter()
        .rposition(|it| !it.is_empty())
        .map_or(0, |it| it + 1);
    let spelling = spelling(options, syntax.delimiter);
    let mut shapes = vec![Shape::Unknown; names.len()];
    let mut index = RowIndex::new(&input);
    while shapes.len() <= MAX_COLUMNS && records.next(&mut input)? {
        if has_header {
            records.check_width(&input, &names, named)?;
        } else if options.header == Header::Letters && records.fields.len() > shapes.len() {
            shapes.resize(records.fields.len(), Shape::Unknown);
        }
        for (shape, field) in shapes.iter_mut().zip(&records.fields) {
            match shape {
                Shape::Text => {}
                _ if options.infer => shape.observe(&syntax.value(input.record(), field), spelling),
                _ => *shape = Shape::Text,
            }
        }
        index.count(&input, stop)?;
    }
    if shapes.len() > MAX_COLUMNS {
        return Err(input.error(format!("there are more than {MAX_COLUMNS} columns")));
    }
    if options.header == Header::None {
        names = vec!["columns".to_owned()];
        shapes = vec![Shape::List(Box::new(Shape::Text))];
    }
    share_decimal_comma(&mut shapes);
    names.resize(shapes.len(), String::new());
    let is_void =
        |at: &usize| has_header && names[*at].is_empty() && matches!(shapes[*at], Shape::Unknown);
    let fields = (0..shapes.len()).filter(|at| !is_void(at)).collect_vec();
    let name = |at: &usize| match names[*at].as_str() {
        "" => letters(*at),
        name => name.to_owned(),
    };
    let mut columns = Members::default();
    columns.names.place(&fields.iter().map(name).collect_vec());
    columns.shapes = fields.iter().map(|at| shapes[*at].clone()).collect();
    let grammar = super::Grammar::Csv(Grammar {
        syntax,
        is_typed: options.infer,
        fields,
    });
    Ok(Layout::new(columns, grammar, index))
}

/// Spreadsheets write semicolons exactly where the comma is the decimal mark.
/// Between tabs or bars a comma may mean anything, so such values stay text.
fn spelling(options: &CsvOptions, delimiter: u8) -> Spelling {
    let marks: &[_] = match (options.decimal_mark, delimiter) {
        (Some(DecimalMark::Comma), _) => &[DecimalMark::Comma],
        (Some(DecimalMark::Point), _) | (None, b',') => &[DecimalMark::Point],
        (None, b';') => &[DecimalMark::Point, DecimalMark::Comma],
        (None, _) => &[],
    };
    let order = options.date_order;
    Spelling { marks, order }
}

/// One column that needs the decimal comma settles it for the file's others.
fn share_decimal_comma(shapes: &mut [Shape]) {
    if shapes
        .iter()
        .any(|it| matches!(it, Shape::Number(Numbers { point: None, .. })))
    {
        for shape in shapes.iter_mut().filter(|shape| shape.is_ambiguous()) {
            if let Shape::Number(numbers) = shape {
                numbers.point = None;
            }
        }
    }
}

/// A spreadsheet's name for the column at `position`: `A` to `Z`, then `AA`.
fn letters(position: usize) -> String {
    let letter = char::from(b'A' + (position % 26) as u8);
    match position / 26 {
        0 => letter.into(),
        rounds => format!("{}{letter}", letters(rounds - 1)),
    }
}

pub(super) struct Reader {
    records: Records,
    /// The field of each column that is wanted, if the file has it.
    fields: Vec<Option<usize>>,
}

impl Reader {
    pub fn new(grammar: &Grammar, own: &Members, table: &ObjectBuilder) -> Self {
        let mut fields = vec![None; table.names.spellings().len()];
        let positions = table.names.find(own.names.spellings());
        for (position, field) in positions.into_iter().flatten().zip(&grammar.fields) {
            fields[position] = Some(*field);
        }
        Self {
            records: Records::new(grammar.syntax, grammar.is_typed),
            fields: table.members.iter().map(|it| fields[it.0]).collect(),
        }
    }

    fn append(&self, record: &str, row: &mut ObjectBuilder) -> Result<(), String> {
        let Records { syntax, fields, .. } = &self.records;
        for ((_, column), position) in row.members.iter_mut().zip(&self.fields) {
            match (position.and_then(|it| fields.get(it)), column) {
                (None, column) => column.append_null(),
                (Some(_), Builder::List(list)) => {
                    for field in fields {
                        list.items.append(&syntax.value(record, field))?;
                    }
                    list.close(fields.len());
                }
                (Some(field), column) => match syntax.value(record, field).as_ref() {
                    "" if self.records.is_typed && !field.is_quoted => column.append_null(),
                    text => column.append(text)?,
                },
            }
        }
        Ok(())
    }
}

impl Rows for Reader {
    fn append_next(&mut self, input: &mut Input, row: &mut ObjectBuilder) -> Result<bool> {
        if !self.records.next(input)? {
            return Ok(false);
        }
        let appended = self.append(input.record(), row);
        appended.map(|()| true).map_err(|cause| input.error(cause))
    }
}

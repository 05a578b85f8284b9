//! A JSON array with an object on each line. It is closed only when the result
//! is complete, so that no reader takes a part for the whole.

use std::fmt::{self, Write};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::Printer;
use crate::cli::shell::terminal::inert;
use crate::types::json::{Json, Quoted};

pub(super) struct JsonArray {
    /// What goes before each column's value.
    keys: Vec<String>,
    /// The latest row, held until it is known whether a comma ends its line.
    held: String,
}

impl JsonArray {
    pub(super) fn new(schema: &Schema) -> Self {
        let keys = schema.fields().iter().enumerate().map(|(position, field)| {
            let comma = if position == 0 { "" } else { "," };
            format!("{comma}{}:", Quoted(field.name()))
        });
        Self {
            keys: keys.collect(),
            held: String::new(),
        }
    }
}

impl Printer for JsonArray {
    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> fmt::Result {
        for row in 0..batch.num_rows() {
            if self.held.is_empty() {
                out.push_str("[\n");
            } else {
                out.extend([&inert(&self.held), ",\n"]);
            }
            self.held.clear();
            self.held.push('{');
            for (key, column) in self.keys.iter().zip(batch.columns()) {
                write!(self.held, "{key}{}", Json::of(column, row))?;
            }
            self.held.push('}');
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut String) -> fmt::Result {
        if self.held.is_empty() {
            writeln!(out, "[]")
        } else {
            writeln!(out, "{}\n]", inert(&self.held))
        }
    }
}

//! CSV with a header, in which a null is empty and empty text is `""`.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::mem;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Schema;

use super::Printer;
use crate::cli::shell::terminal::inert;
use crate::types::text::Text;

pub(super) struct Csv {
    /// Empty once it is written.
    header: String,
    verbatim: bool,
    to_terminal: bool,
}

impl Csv {
    pub(super) fn new(schema: &Schema, verbatim: bool, to_terminal: bool) -> Self {
        let mut csv = Self {
            header: String::new(),
            verbatim,
            to_terminal,
        };
        let mut header = String::new();
        for field in schema.fields() {
            csv.field(field.name(), &mut header);
            header.push(',');
        }
        end_line(&mut header);
        csv.header = header;
        csv
    }

    fn field(&self, text: &str, out: &mut String) {
        let text = if self.to_terminal {
            inert(text)
        } else {
            Cow::from(text)
        };
        // Some spreadsheets also split at semicolons and tabs.
        let is_special = |byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t');
        let guard = if !self.verbatim && is_formula(&text) {
            "'"
        } else {
            ""
        };
        if text.is_empty() || text.bytes().any(is_special) {
            out.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
        } else {
            out.extend([guard, &text]);
        }
    }
}

impl Printer for Csv {
    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> fmt::Result {
        *out += &mem::take(&mut self.header);
        for row in 0..batch.num_rows() {
            for column in batch.columns() {
                match (Text::of(column, row), column.as_string_opt::<i32>()) {
                    // Readers skip a blank line, and would lose the row.
                    (None, _) if batch.num_columns() == 1 => self.field("", out),
                    (None, _) => {}
                    (Some(_), Some(strings)) => self.field(strings.value(row), out),
                    (Some(cell), _) if column.data_type().is_primitive() => {
                        write!(out, "{}", cell.plain())?;
                    }
                    (Some(cell), _) => self.field(&cell.plain().to_string(), out),
                }
                out.push(',');
            }
            end_line(out);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut String) -> fmt::Result {
        out.write_str(&self.header)
    }
}

/// Replaces the comma after the last field.
fn end_line(out: &mut String) {
    out.pop();
    out.push('\n');
}

fn is_formula(text: &str) -> bool {
    let text = text.trim_start();
    text.starts_with(['=', '+', '-', '@']) && !text.parse().is_ok_and(f64::is_finite)
}

//! Turns a result into text as its batches arrive, in bounded memory.

mod csv;
mod json;
mod table;
#[cfg(test)]
mod tests;

use std::fmt;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

#[derive(Debug, Clone, Copy, clap::Args)]
pub(super) struct Style {
    /// How results are written
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// In CSV, put no ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    verbatim: bool,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

/// Appends whole lines of one result to `out`.
pub(super) trait Printer {
    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> fmt::Result;

    /// Called only if the result is complete.
    fn finish(&mut self, out: &mut String) -> fmt::Result;
}

impl Style {
    pub(super) fn printer(self, schema: &Schema, to_terminal: bool) -> Box<dyn Printer> {
        match self.format {
            Format::Table => Box::new(table::Table::new(schema)),
            Format::Csv => Box::new(csv::Csv::new(schema, self.verbatim, to_terminal)),
            Format::Json => Box::new(json::JsonArray::new(schema)),
        }
    }
}

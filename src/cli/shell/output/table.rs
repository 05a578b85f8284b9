//! An aligned table. The first rows set the widths, and a longer value that
//! comes later widens its column from there on. Nothing is cut short.

use std::fmt::{self, Write};
use std::iter::repeat_n;
use std::mem;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::Printer;
use crate::cli::shell::terminal::inert;
use crate::types::text::Text;

/// How much is held back to measure before the first line is written.
const MEASURED_ROWS: usize = 1_000;
const MEASURED_BYTES: usize = 1 << 20;
/// A value longer than this pushes only its own row out of line.
const MAX_WIDTH: usize = 120;

struct Column {
    width: usize,
    is_number: bool,
}

pub(super) struct Table {
    columns: Vec<Column>,
    /// `None` once it is written.
    header: Option<Vec<String>>,
    held: Vec<Vec<String>>,
}

impl Table {
    pub(super) fn new(schema: &Schema) -> Self {
        let fields = schema.fields().iter();
        let columns = fields.clone().map(|field| Column {
            width: 0,
            is_number: field.data_type().is_numeric(),
        });
        let header = fields
            .map(|field| inert(field.name()).into_owned())
            .collect_vec();
        let mut table = Self {
            columns: columns.collect(),
            header: None,
            held: Vec::new(),
        };
        table.measure(&header);
        table.header = Some(header);
        table
    }

    fn measure(&mut self, cells: &[String]) {
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            let widths = cell.split('\n').map(|line| line.width().min(MAX_WIDTH));
            column.width = widths.fold(column.width, usize::max);
        }
    }

    fn has_measured_enough(&self) -> bool {
        let bytes = || self.held.iter().flatten().map(String::len).sum::<usize>();
        self.header.is_none() || self.held.len() >= MEASURED_ROWS || bytes() >= MEASURED_BYTES
    }

    fn write_held(&mut self, out: &mut String) -> fmt::Result {
        if let Some(header) = self.header.take() {
            self.write_row(&header, out);
            let rules = self
                .columns
                .iter()
                .map(|column| "-".repeat(column.width + 2));
            writeln!(out, "{}", rules.format("+"))?;
        }
        for cells in mem::take(&mut self.held) {
            self.write_row(&cells, out);
        }
        Ok(())
    }

    /// A value of several lines keeps to its column, with `+` where it goes on.
    fn write_row(&self, cells: &[String], out: &mut String) {
        let mut rests = cells.iter().map(String::as_str).collect_vec();
        let mut goes_on = true;
        while mem::take(&mut goes_on) {
            let mut end = out.len();
            for (position, (column, rest)) in self.columns.iter().zip(&mut rests).enumerate() {
                let (line, more) = rest
                    .split_once('\n')
                    .map_or((*rest, None), |(line, more)| (line, Some(more)));
                let padding = column.width.saturating_sub(line.width());
                let before = if column.is_number { padding } else { 0 };
                if position > 0 {
                    out.push('|');
                    end = out.len();
                }
                out.extend(repeat_n(' ', 1 + before));
                out.push_str(line);
                if !line.is_empty() {
                    end = out.len();
                }
                if position + 1 < cells.len() {
                    out.extend(repeat_n(' ', padding - before));
                }
                out.push(if more.is_some() { '+' } else { ' ' });
                if more.is_some() {
                    (goes_on, end) = (true, out.len());
                }
                *rest = more.unwrap_or_default();
            }
            out.truncate(end);
            out.push('\n');
        }
    }
}

impl Printer for Table {
    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> fmt::Result {
        for row in 0..batch.num_rows() {
            let cells = batch
                .columns()
                .iter()
                .map(|column| match Text::of(column, row) {
                    Some(cell) => inert(&cell.plain().to_string()).into_owned(),
                    None => "NULL".to_owned(),
                });
            let cells = cells.collect_vec();
            self.measure(&cells);
            self.held.push(cells);
        }
        if self.has_measured_enough() {
            self.write_held(out)?;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut String) -> fmt::Result {
        self.write_held(out)
    }
}

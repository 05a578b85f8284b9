//! Errors that point into a statement.

use std::fmt::Display;

use arrow::datatypes::FieldRef;

use super::ast::Name;
use super::limits::{MAX_DEPTH, MAX_LIST};
use crate::error::{Error, ErrorKind, Result};
use crate::names;

/// The SQL being read, and the view that it belongs to, if any.
#[derive(Debug, Clone, Copy)]
pub(super) struct Text<'a> {
    pub sql: &'a str,
    pub view: Option<&'a str>,
}

impl Text<'_> {
    /// `at` is a byte offset.
    pub fn error(self, kind: ErrorKind, at: usize, message: impl Display) -> Error {
        let before = &self.sql[..at];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        let view = self
            .view
            .map(|name| format!(" of view {name}"))
            .unwrap_or_default();
        kind.error(format!("{message} (line {line}, column {column}{view})"))
    }

    pub fn locate(self, at: usize, error: impl Into<Error>) -> Error {
        let Error { kind, message } = error.into();
        self.error(kind, at, message)
    }

    /// The position of the column that `name` names.
    pub fn find_column(self, name: &Name, fields: &[FieldRef]) -> Result<usize> {
        let labels = || fields.iter().map(|field| field.name().as_str());
        labels()
            .position(|label| names::same(label, &name.text))
            .ok_or_else(|| {
                let message = format!(
                    "Column '{}' not found{}",
                    name.text,
                    suggestion(&name.text, labels())
                );
                self.error(ErrorKind::Validation, name.at, message)
            })
    }

    pub fn check_length(self, items: usize, at: usize) -> Result<()> {
        if items > MAX_LIST {
            return Err(self.error(
                ErrorKind::Validation,
                at,
                format!("The list has more than {MAX_LIST} items"),
            ));
        }
        Ok(())
    }

    pub fn too_deep(self, at: usize) -> Error {
        let message = format!("The statement is nested more than {MAX_DEPTH} levels deep");
        self.error(ErrorKind::Validation, at, message)
    }
}

/// The end of a message about a name that is not among `candidates`.
pub(super) fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    names::nearest(name, candidates)
        .map(|near| format!(". Did you mean '{near}'?"))
        .unwrap_or_default()
}

/// The start of a user's text, short enough to quote in a message.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

//! The type of a function's result, from what is known when a query is planned.

use std::fmt::Display;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{ReturnFieldArgs, ScalarUDF};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use crate::error::{Error, ErrorKind, Result};
use crate::functions::operators::sql_name;

type Rule = dyn Fn(&Site) -> Result<DataType> + Send + Sync;

pub enum Returns {
    Always(DataType),
    /// The type of the argument at this position.
    Argument(usize),
    Computed(Box<Rule>),
}

impl Returns {
    pub fn with(rule: impl Fn(&Site) -> Result<DataType> + Send + Sync + 'static) -> Self {
        Self::Computed(Box::new(rule))
    }

    pub(super) fn is_computed(&self) -> bool {
        matches!(self, Self::Computed(_))
    }

    pub(super) fn resolve(&self, site: &Site) -> Result<DataType> {
        match self {
            Self::Always(data_type) => Ok(data_type.clone()),
            Self::Argument(position) => Ok(site.types[*position].clone()),
            Self::Computed(rule) => rule(site),
        }
    }
}

impl From<DataType> for Returns {
    fn from(data_type: DataType) -> Self {
        Self::Always(data_type)
    }
}

/// A call in a query that is being planned.
pub struct Site<'a> {
    pub(super) name: &'static str,
    /// The arguments' types, once cast to their parameters.
    pub types: Vec<DataType>,
    pub(super) literals: &'a [Option<&'a ScalarValue>],
}

impl Site<'_> {
    pub fn literal(&self, position: usize) -> Option<&ScalarValue> {
        self.literals.get(position).copied().flatten()
    }

    /// An argument that must be written as text in the query.
    pub fn word(&self, position: usize, what: &str) -> Result<&str> {
        let text = self.literal(position).and_then(|value| value.try_as_str()?);
        text.ok_or_else(|| self.invalid(format!("needs its {what} as a text literal")))
    }

    pub fn invalid(&self, complaint: impl Display) -> Error {
        ErrorKind::Validation.error(format!("{} {complaint}", self.name.to_uppercase()))
    }

    pub fn unfit(&self) -> Error {
        let given = self.types.iter().map(sql_name).join(", ");
        let name = self.name.to_uppercase();
        ErrorKind::Validation.error(format!("Cannot apply {name} to ({given})"))
    }

    /// What one of the engine's functions would give for these arguments.
    pub fn type_from(&self, engine: &ScalarUDF) -> Result<DataType> {
        let (_, result) = engine_fields(engine, &self.types).map_err(|_| self.unfit())?;
        Ok(result.data_type().clone())
    }
}

/// The arguments that `engine` wants in place of `types`, and its result.
pub(super) fn engine_fields(
    engine: &ScalarUDF,
    types: &[DataType],
) -> Result<(Vec<FieldRef>, FieldRef)> {
    let fields = types
        .iter()
        .map(|own| Arc::new(Field::new("", own.clone(), true)));
    let arg_fields = fields_with_udf(&fields.collect::<Vec<_>>(), engine)?;
    let result = engine.return_field_from_args(ReturnFieldArgs {
        arg_fields: &arg_fields,
        scalar_arguments: &vec![None; types.len()],
    })?;
    Ok((arg_fields, result))
}

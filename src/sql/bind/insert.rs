//! The rows of an INSERT, in the columns and types of their table.

use arrow::datatypes::DataType;
use datafusion::logical_expr::{ExprSchemable, LogicalPlan, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::coerce::convert;
use super::{Binder, plans};
use crate::error::Result;
use crate::names;
use crate::sql::ast::{Body, Name, Query};
use crate::sql::load::Loaded;

impl<'a> Binder<'a> {
    /// Columns that are not in `listed` get NULL. An empty list means all of them.
    pub fn plan_insert(
        &mut self,
        table: usize,
        listed: &[Name],
        query: &'a Query,
    ) -> Result<LogicalPlan> {
        let (name, at) = (&self.source.references.tables[table], query.span.start);
        let Loaded::Table(provider) = &self.source.datasets[table] else {
            return Err(self.invalid(
                name.at,
                format!(
                    "Cannot insert into {}, which is a view",
                    names::display_path(&name.path)
                ),
            ));
        };
        let schema = provider.schema();
        let fields = schema.fields();
        let targets: Vec<_> = if listed.is_empty() {
            (0..fields.len()).collect()
        } else {
            self.check_labels(listed, listed.len())?;
            listed
                .iter()
                .map(|name| self.source.text.find_column(name, fields))
                .try_collect()?
        };
        let rows = match query {
            Query {
                body: Body::Values(rows),
                offset: None,
                limit: None,
                with,
                ..
            } if with.is_empty() => {
                let types = targets
                    .iter()
                    .map(|&target| fields[target].data_type().clone());
                self.values(rows, &types.collect_vec(), at)?
            }
            _ => self.query(query)?,
        };
        let rows = self.finish(rows)?;
        self.check_width(
            "The inserted rows",
            rows.schema().fields().len(),
            targets.len(),
            at,
        )?;
        let mut values = vec![(lit(ScalarValue::Null), &DataType::Null); fields.len()];
        for ((column, field), target) in plans::columns(&rows)
            .zip(rows.schema().fields())
            .zip(targets)
        {
            values[target] = (column, field.data_type());
        }
        let exprs = values.into_iter().zip(fields).map(|((value, own), field)| {
            let value =
                convert(value, own, field.data_type()).cast_to(field.data_type(), rows.schema());
            Ok(self.located(at, value)?.alias(field.name()))
        });
        let exprs = exprs.collect::<Result<_>>()?;
        self.engine.resolve_types(plans::project(rows, exprs)?)
    }
}

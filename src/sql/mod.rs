//! Dremio's SQL to a DataFusion logical plan or a command.
//!
//! A statement is parsed, its tables and views are loaded, and its names are
//! bound. DataFusion's own SQL front end is not used: its rules for names, its
//! grammar and its messages all differ from Dremio's.

mod ast;
mod bind;
mod lexer;
mod limits;
mod load;
mod parser;
mod reads;
mod show;
mod statement;
mod text;

use std::sync::Arc;

use arrow::datatypes::DataType;
use itertools::Itertools;

use self::ast::{Name, Statement as Written};
use self::bind::Binder;
pub use self::bind::Values;
pub use self::lexer::split_script;
pub use self::limits::MAX_STATEMENT_BYTES;
use self::load::{Loader, Source};
pub use self::parser::KEYWORDS;
pub use self::reads::Reads;
pub use self::statement::{Command, JobAction, Statement};
use self::text::Text;
use crate::catalog::{Catalog, View};
use crate::engine::Engine;
use crate::error::{ErrorKind, Result};
use crate::names;
use crate::session::Context;

pub struct Planner {
    catalog: Arc<Catalog>,
    engine: Arc<Engine>,
}

struct Planned {
    statement: Statement,
    parameter_types: Vec<DataType>,
    reads: Option<Reads>,
}

impl Planner {
    pub fn new(catalog: Arc<Catalog>, engine: Arc<Engine>) -> Self {
        Self { catalog, engine }
    }

    /// Plans one statement. A query that may be run again, with the same context
    /// and such `values`, comes with what it read.
    pub async fn plan(
        &self,
        context: &Context,
        sql: &str,
        values: Values<'_>,
    ) -> Result<(Statement, Option<Reads>)> {
        let planned = self.plan_with(context, sql, values).await?;
        Ok((planned.statement, planned.reads))
    }

    /// Plans one statement for its shape, and infers the type of each `?`.
    pub async fn prepare(
        &self,
        context: &Context,
        sql: &str,
    ) -> Result<(Statement, Vec<DataType>)> {
        let planned = self.plan_with(context, sql, Values::Unknown).await?;
        Ok((planned.statement, planned.parameter_types))
    }

    /// Whether the files, views and grants behind a plan are as they were.
    pub async fn is_current(&self, context: &Context, reads: &Reads) -> bool {
        reads.are_current(&self.catalog, context).await
    }

    async fn plan_with(&self, context: &Context, sql: &str, values: Values<'_>) -> Result<Planned> {
        let text = Text { sql, view: None };
        let (statement, references) = parser::statement(text, context.quoting)?;
        if let Values::Given(values) | Values::Like(values) = values
            && values.len() != references.parameters
        {
            let (wanted, given) = (references.parameters, values.len());
            let message = format!(
                "The statement needs a value for each ?: it has {wanted} and was given {given}"
            );
            return Err(ErrorKind::Validation.error(message));
        }
        let mut loader = Loader::new(&self.catalog);
        let datasets = loader.load(context, text, &references.tables).await?;
        let source = Source {
            text,
            family: context.family,
            default_schema: &context.default_schema,
            references: &references,
            datasets: &datasets,
        };
        let mut binder = Binder::new(&self.engine, context, source, values);
        let planned = match &statement {
            Written::Query(query) => binder.plan(query, &[])?.into(),
            Written::Command(command) => Statement::Command(command.clone()),
            Written::Explain { query, analyze } => Command::Explain {
                plan: binder.plan(query, &[])?,
                analyze: *analyze,
            }
            .into(),
            Written::Describe { query, column } => show::columns(
                text,
                binder.plan(query, &[])?.schema().fields(),
                column.as_ref(),
            )?
            .into(),
            Written::ShowSchemas { like } => show::schemas(&self.catalog, context, like.as_deref())
                .await?
                .into(),
            Written::ShowTables {
                schema,
                like,
                only_views,
            } => show::tables(&self.catalog, context, schema, like.as_deref(), *only_views)
                .await?
                .into(),
            Written::ShowCreateView { path } => show::view_definition(&self.catalog, context, path)
                .await?
                .into(),
            Written::CreateView {
                path,
                columns,
                query,
                or_replace,
            } => {
                if *or_replace && loader.has_read(context, path).await {
                    let message =
                        format!("View {} would refer to itself", names::display_path(path));
                    return Err(ErrorKind::Validation.error(message));
                }
                let (view, plan) = (
                    view(context, &sql[query.span.clone()], columns),
                    binder.plan(query, columns)?,
                );
                Command::CreateView {
                    path: path.clone(),
                    view,
                    plan,
                    or_replace: *or_replace,
                }
                .into()
            }
            Written::CreateTable {
                path,
                columns,
                query,
                if_not_exists,
            } => {
                let rows = binder.plan(query, columns)?;
                Command::CreateTable {
                    path: path.clone(),
                    rows,
                    if_not_exists: *if_not_exists,
                }
                .into()
            }
            Written::Insert {
                table,
                columns,
                query,
            } => {
                let rows = binder.plan_insert(*table, columns, query)?;
                Command::Insert {
                    path: references.tables[*table].path.clone(),
                    rows,
                }
                .into()
            }
        };
        let is_reusable = matches!(statement, Written::Query(_))
            && loader.reads.can_be_rechecked()
            && !binder.has_read_values;
        Ok(Planned {
            statement: planned,
            parameter_types: binder.parameter_types(),
            reads: is_reusable.then_some(loader.reads),
        })
    }
}

/// A view is stored as one query, so its column names become part of that.
fn view(context: &Context, query: &str, columns: &[Name]) -> View {
    let opening = context.quoting.opening();
    let closing = if opening == '[' { ']' } else { opening }.to_string();
    let quote = |name: &Name| {
        format!(
            "{opening}{}{closing}",
            name.text.replace(&closing, &closing.repeat(2))
        )
    };
    View {
        sql: match columns {
            [] => query.to_owned(),
            _ => format!(
                "SELECT * FROM ({query}) AS t({})",
                columns.iter().map(quote).join(", ")
            ),
        },
        quoting: context.quoting,
        family: context.family,
        default_schema: context.default_schema.clone(),
    }
}

//! Carries out the statements that are not queries, and words their replies.

use std::sync::Arc;
use std::task::Poll;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};
use uuid::Uuid;

use super::UserWorker;
use super::job::Job;
use crate::error::{ErrorKind, Result};
use crate::names::display_path;
use crate::session::{Context, Options, Session};
use crate::sql::{Command, JobAction};

pub(super) struct Reply {
    pub batch: RecordBatch,
    pub update_count: Option<u64>,
}

enum Answer {
    Done(String),
    Plan(String),
    Created { rows: u64, path: String },
    Inserted(u64),
}

/// The columns of a command's reply, which are all client types.
pub(super) fn schema(command: &Command) -> SchemaRef {
    use DataType::{Boolean, Int64, Utf8};
    let columns: &[(&str, DataType)] = match command {
        Command::Explain { .. } => &[("text", Utf8)],
        Command::CreateTable { .. } => &[("Fragment", Utf8), ("Records", Int64), ("Path", Utf8)],
        Command::Insert { .. } => &[("Rows Inserted", Int64)],
        _ => &[("ok", Boolean), ("summary", Utf8)],
    };
    let fields = columns
        .iter()
        .map(|(name, data_type)| Field::new(*name, data_type.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

/// Whether a command waits in line, and can be paused, as a query does.
pub(super) fn runs_a_query(command: &Command) -> bool {
    matches!(
        command,
        Command::CreateTable { .. }
            | Command::Insert { .. }
            | Command::Explain { analyze: true, .. }
    )
}

pub(super) struct Executor<'a> {
    pub worker: &'a UserWorker,
    pub session: &'a Session,
    pub context: &'a Context,
    pub job: &'a Arc<Job>,
    pub counts_updates: bool,
}

impl Executor<'_> {
    /// The change is made, and durable, before there is a reply: drivers take
    /// the first batch for success.
    pub async fn execute(&self, command: Command) -> Result<Reply> {
        let schema = schema(&command);
        if !runs_a_query(&command) && !matches!(command, Command::Explain { .. }) {
            self.job.commit()?;
        }
        let text = |text: String| Arc::new(StringArray::from(vec![text])) as ArrayRef;
        let count = |rows: u64| Arc::new(Int64Array::from(vec![rows.cast_signed()])) as ArrayRef;
        let if_asked = |rows| self.counts_updates.then_some(rows);
        let (columns, update_count) = match self.answer(command).await? {
            Answer::Done(summary) => (
                vec![Arc::new(BooleanArray::from(vec![true])) as _, text(summary)],
                if_asked(0),
            ),
            Answer::Plan(plan) => (vec![text(plan)], None),
            Answer::Created { rows, path } => (
                vec![text("0_0".to_owned()), count(rows), text(path)],
                if_asked(rows),
            ),
            Answer::Inserted(rows) => (vec![count(rows)], Some(rows)),
        };
        Ok(Reply {
            batch: RecordBatch::try_new(schema, columns)?,
            update_count,
        })
    }

    async fn answer(&self, command: Command) -> Result<Answer> {
        let Self {
            worker,
            session,
            context,
            ..
        } = *self;
        let catalog = &worker.catalog;
        Ok(Answer::Done(match command {
            Command::Explain { plan, analyze } => {
                let run = self.job.run(&worker.engine);
                return worker
                    .engine
                    .explain(plan, analyze, run)
                    .await
                    .map(Answer::Plan);
            }
            Command::CreateTable {
                path,
                rows,
                if_not_exists,
            } => {
                return self.create_table(&path, rows, if_not_exists).await;
            }
            Command::Insert { path, rows } => {
                let written = catalog
                    .insert(context, &path, self.rows_to_write(rows).await?)
                    .await?;
                return Ok(Answer::Inserted(written.rows));
            }
            Command::Use(mut path) => {
                if !path.is_empty() {
                    path = catalog.resolve_schema(context, &path).await?;
                }
                let summary = format!("Default schema changed to [{}]", path.join("."));
                session.update(|context| context.default_schema = path);
                summary
            }
            Command::Set { name, value } => {
                session.update(|context| context.options.set(&name, value))?;
                format!("{name} updated.")
            }
            Command::Reset(name) => {
                session.update(|context| context.options.reset(&name))?;
                format!("{name} updated.")
            }
            Command::ResetAll => {
                session.update(|context| {
                    context.options = Options::default();
                    context.default_schema.clear();
                });
                "ALL updated.".to_owned()
            }
            Command::Job { action, id } => self.steer(action, &id)?,
            Command::Refresh(path) => {
                catalog.refresh(context, &path).await?;
                format!("Metadata for table '{}' refreshed.", display_path(&path))
            }
            Command::CreateView {
                path,
                view,
                plan,
                or_replace,
            } => {
                let (path, replaced) = catalog
                    .create_view_of(context, &path, view, &plan, or_replace)
                    .await?;
                let verb = if replaced { "replaced" } else { "created" };
                format!("View '{}' {verb} successfully", display_path(&path))
            }
            Command::DropView { path, if_exists } => dropped(
                "View",
                &path,
                catalog.drop_view(context, &path).await?,
                if_exists,
            )?,
            Command::DropTable { path, if_exists } => dropped(
                "Table",
                &path,
                catalog.drop_table(context, &path).await?,
                if_exists,
            )?,
        }))
    }

    async fn create_table(
        &self,
        path: &[String],
        rows: LogicalPlan,
        if_not_exists: bool,
    ) -> Result<Answer> {
        let rows = self.rows_to_write(rows).await?;
        match self
            .worker
            .catalog
            .create_table(self.context, path, rows)
            .await?
        {
            Some(written) => Ok(Answer::Created {
                rows: written.rows,
                path: display_path(&written.path),
            }),
            None if if_not_exists => Ok(Answer::Created {
                rows: 0,
                path: display_path(path),
            }),
            None => Err(ErrorKind::Validation.error(format!(
                "A table or view named {} already exists",
                display_path(path)
            ))),
        }
    }

    /// The write is made visible once its rows end, so their end is the commit.
    async fn rows_to_write(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        let engine = &self.worker.engine;
        let rows = engine
            .start(&engine.compile(plan)?, &[], self.job.run(engine))
            .await?;
        let (schema, job) = (rows.schema(), Arc::clone(self.job));
        let commit =
            stream::poll_fn(move |_| Poll::Ready(job.commit().err().map(|stop| Err(stop.into()))));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            schema,
            rows.chain(commit),
        )))
    }

    fn steer(&self, action: JobAction, id: &str) -> Result<String> {
        let id = Uuid::try_parse(id).map_err(|_| {
            ErrorKind::Validation.error(format!(
                "'{id}' is not a query id. sys.jobs lists them as job_id"
            ))
        })?;
        let verb = match action {
            JobAction::Cancel => "cancelled",
            JobAction::Pause => "paused",
            JobAction::Resume => "resumed",
        };
        match self.worker.steer(&self.context.user, id, action)? {
            true => Ok(format!("Query {id} {verb}")),
            false => Err(ErrorKind::Validation.error(format!(
                "Query {id} cannot be {verb}: it has ended, or never ran"
            ))),
        }
    }
}

fn dropped(kind: &str, path: &[String], existed: bool, if_exists: bool) -> Result<String> {
    let path = display_path(path);
    match (existed, if_exists) {
        (true, _) => Ok(format!("{kind} [{path}] dropped")),
        (false, true) => Ok(format!("{kind} [{path}] not found")),
        (false, false) => Err(ErrorKind::Validation.error(format!("{kind} [{path}] not found"))),
    }
}

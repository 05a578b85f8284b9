//! Prepared statements. Clients never close them, so the server keeps nothing:
//! a handle holds the statement itself. It carries no authority, since each run
//! is planned anew for whoever runs it.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use serde::{Deserialize, Serialize};

use super::lane::{Priority, Rank};
use super::{Parameter, Request, UserWorker, commands};
use crate::error::{ErrorKind, Result};
use crate::names::Quoting;
use crate::session::Context;
use crate::sql::{Command, Statement};

pub struct Prepared {
    /// In the engine's types.
    pub schema: SchemaRef,
    pub parameters: Vec<DataType>,
    pub handle: Vec<u8>,
    /// Whether its reply is only a count of the rows that it changed.
    pub is_update: bool,
}

/// The text, with the settings that give its names their meaning.
#[derive(Serialize, Deserialize)]
struct Handle {
    sql: String,
    schema: Vec<String>,
    quoting: Quoting,
}

impl UserWorker {
    /// Plans `sql` for its shape, and runs nothing.
    pub async fn prepare(self: &Arc<Self>, context: Arc<Context>, sql: String) -> Result<Prepared> {
        let worker = Arc::clone(self);
        let planned = self.pool.command(async move {
            let rank = Rank::new(
                Priority::High,
                worker.foremen.next_arrival(),
                &context.user.name,
            );
            let _permit = worker.pool.planning.enter(&rank).await;
            let (statement, parameters) = worker.plans.planner.prepare(&context, &sql).await?;
            let is_update = matches!(&statement, Statement::Command(command) if matches!(**command, Command::Insert { .. }));
            let schema = match statement {
                Statement::Query(plan) => Arc::clone(plan.schema().inner()),
                Statement::Command(command) => commands::schema(&command),
            };
            let handle = Handle {
                sql,
                schema: context.default_schema.clone(),
                quoting: context.quoting,
            };
            let handle =
                serde_json::to_vec(&handle).map_err(|error| ErrorKind::System.error(error))?;
            Ok(Prepared {
                schema,
                parameters,
                handle,
 is_update,
            })
        });
        planned.await
    }
}

impl Request {
    pub fn prepared(
        mut context: Arc<Context>,
        handle: &[u8],
        parameters: Vec<Parameter>,
    ) -> Result<Self> {
        let Handle {
            sql,
            schema,
            quoting,
        } = serde_json::from_slice(handle).map_err(|_| {
            ErrorKind::Validation
                .error("The prepared statement's handle is not one that this server made")
        })?;
        if (&context.default_schema, context.quoting) != (&schema, quoting) {
            let context = Arc::make_mut(&mut context);
            (context.default_schema, context.quoting) = (schema, quoting);
        }
        Ok(Self {
            parameters,
            ..Self::sql(context, sql)
        })
    }
}

//! Runs the `--init` script, in one session, up to its first failure.

use std::path::Path;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use super::StartError;
use crate::error::Result;
use crate::session::{Context, Session, User};
use crate::work::{Encoder, Event, Request, UserWorker};
use crate::{sql, types};

pub(super) async fn run(
    path: &Path,
    worker: &Arc<UserWorker>,
    admin: User,
) -> Result<(), StartError> {
    let script = std::fs::read_to_string(path)
        .map_err(|error| StartError::InitFile(error, path.to_owned()))?;
    let (statements, unterminated) = sql::split_script(script.trim_start_matches('\u{feff}'));
    let session = Arc::new(Session::new(Context::new(admin)));
    for (number, statement) in (1..).zip(statements.into_iter().chain(unterminated)) {
        let request = Request::sql(session.context(), statement.to_owned());
        let mut results = worker.submit(Arc::clone(&session), request, Discard);
        let outcome = loop {
            if let Event::End(_, outcome) = results.next().await {
                break outcome;
            }
        };
        if let Some(cause) = outcome.error().cloned() {
            return Err(StartError::InitStatement {
                path: path.to_owned(),
                number,
                cause,
            });
        }
    }
    Ok(())
}

struct Discard;

impl Encoder for Discard {
    type Output = ();

    fn client_schema(&self, schema: &Schema) -> Result<SchemaRef> {
        types::client_schema(schema, true)
    }

    async fn encode(&self, _: RecordBatch, _: Option<u64>) -> Result<()> {
        Ok(())
    }
}

//! Flight's actions: prepare, cancel, and a session's options.

use std::collections::BTreeMap;

use arrow::datatypes::Schema;
use arrow_flight::sql::{
    ActionCancelQueryResult, ActionCreatePreparedStatementResult, Command, ProstMessageExt,
};
use arrow_flight::{
    Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo,
};
use prost::Message;

use super::parameters::Handle;
use super::service::query_of;
use super::{Caller, command, decode, schemas, unsupported};
use crate::error::{ErrorKind, Result};
use crate::sql::JobAction;
use crate::{names, types};

pub(super) const ALL: [(&str, &str); 7] = [
    (
        "CreatePreparedStatement",
        "Plans a statement, and runs nothing",
    ),
    (
        "ClosePreparedStatement",
        "Does nothing, since a handle holds its statement",
    ),
    ("CancelFlightInfo", "Cancels a query"),
    ("CancelQuery", "Cancels a query"),
    ("SetSessionOptions", "Sets schema or catalog"),
    ("GetSessionOptions", "Gives schema and catalog"),
    ("CloseSession", "Ends the session and its token"),
];

// The session messages, which `arrow-flight` lacks. Both options are text.

#[derive(Message)]
struct SessionOptions {
    #[prost(btree_map = "string, message", tag = "1")]
    options: BTreeMap<String, OptionValue>,
}

#[derive(Clone, PartialEq, Message)]
struct OptionValue {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
}

#[derive(Message)]
struct OptionErrors {
    #[prost(btree_map = "string, message", tag = "1")]
    errors: BTreeMap<String, Verdict>,
}

#[derive(Clone, PartialEq, Message)]
struct Verdict {
    #[prost(int32, tag = "1")]
    code: i32,
}

const INVALID_NAME: Verdict = Verdict { code: 1 };
const INVALID_VALUE: Verdict = Verdict { code: 2 };
const CLOSED: Verdict = Verdict { code: 1 };

/// Returns the body of the action's result, if it has one.
pub(super) async fn perform(caller: &Caller, action: &Action) -> Result<Option<Vec<u8>>> {
    let body = &action.body;
    Ok(Some(match (action.r#type.as_str(), command(body)) {
        (
            "CreatePreparedStatement",
            Some(Command::ActionCreatePreparedStatementRequest(request)),
        ) => prepare(caller, request.query)
            .await?
            .as_any()
            .encode_to_vec(),
        ("ClosePreparedStatement", _) => return Ok(None),
        ("CancelFlightInfo", _) => {
            let request: CancelFlightInfoRequest = decode(body, "The request to cancel")?;
            CancelFlightInfoResult::new(cancel(caller, request.info.unwrap_or_default())?)
                .encode_to_vec()
        }
        ("CancelQuery", Some(Command::ActionCancelQueryRequest(request))) => {
            let status = cancel(caller, decode(&request.info, "The request to cancel")?)?;
            // Both kinds of cancel number their results alike.
            ActionCancelQueryResult {
                result: status.into(),
            }
            .as_any()
            .encode_to_vec()
        }
        ("SetSessionOptions", _) => set_options(caller, decode(body, "The session's options")?)
            .await
            .encode_to_vec(),
        ("GetSessionOptions", _) => options(caller).encode_to_vec(),
        ("CloseSession", _) => {
            caller.flight.sessions.close(&caller.login);
            CLOSED.encode_to_vec()
        }
        (name, _) if ALL.iter().any(|(known, _)| *known == name) => {
            return Err(ErrorKind::Validation.error(format!("The body of {name} is unreadable")));
        }
        (name, _) => return Err(unsupported(&format!("The action {name}"))),
    }))
}

async fn prepare(caller: &Caller, sql: String) -> Result<ActionCreatePreparedStatementResult> {
    let prepared = caller
        .flight
        .shared
        .worker
        .prepare(caller.login.session.context(), sql)
        .await?;
    // The JDBC driver asks for an update count when there are no columns.
    let columns = match prepared.is_update {
        true => Schema::empty(),
        false => schemas::described(&*types::client_schema(&prepared.schema, true)?),
    };
    let handle = Handle {
        statement: prepared.handle.into(),
        values: Vec::new(),
    };
    Ok(ActionCreatePreparedStatementResult {
        prepared_statement_handle: handle.encode_to_vec().into(),
        dataset_schema: schemas::to_bytes(&columns)?,
        parameter_schema: schemas::to_bytes(&schemas::of_parameters(&prepared.parameters))?,
    })
}

fn cancel(caller: &Caller, info: FlightInfo) -> Result<CancelStatus> {
    let ticket = info
        .endpoint
        .first()
        .and_then(|endpoint| endpoint.ticket.as_ref());
    let (worker, user) = (&caller.flight.shared.worker, &caller.login.pass.user);
    Ok(match ticket.and_then(query_of) {
        Some(query) if worker.steer(user, query, JobAction::Cancel)? => CancelStatus::Cancelled,
        _ => CancelStatus::NotCancellable,
    })
}

async fn set_options(caller: &Caller, wanted: SessionOptions) -> OptionErrors {
    let mut errors = BTreeMap::new();
    for (name, value) in wanted.options {
        if let Err(verdict) = set_option(caller, &name, value.text.unwrap_or_default()).await {
            errors.insert(name, verdict);
        }
    }
    OptionErrors { errors }
}

async fn set_option(caller: &Caller, name: &str, text: String) -> Result<(), Verdict> {
    let context = caller.login.session.context();
    match name {
        "catalog" if text.is_empty() || names::same(&text, context.family.catalog_name()) => Ok(()),
        "catalog" => Err(INVALID_VALUE),
        "schema" => {
            let found = caller.flight.shared.worker.browse(async move |catalog| {
                match &names::split_path(&text)[..] {
                    [] => Ok(Vec::new()),
                    path => catalog.resolve_schema(&context, path).await,
                }
            });
            let path = found.await.map_err(|_| INVALID_VALUE)?;
            caller
                .login
                .session
                .update(|context| context.default_schema = path);
            Ok(())
        }
        _ => Err(INVALID_NAME),
    }
}

fn options(caller: &Caller) -> SessionOptions {
    let context = caller.login.session.context();
    let options = [
        ("catalog", context.family.catalog_name().to_owned()),
        ("schema", context.default_schema.join(".")),
    ];
    SessionOptions {
        options: options
            .map(|(name, text)| (name.to_owned(), OptionValue { text: Some(text) }))
            .into(),
    }
}

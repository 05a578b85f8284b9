//! Routes Flight's calls. A descriptor holds a Flight SQL command, or plain SQL text.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::flight_descriptor::DescriptorType;
use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::{
    Command, DoPutPreparedStatementResult, DoPutUpdateResult, ProstMessageExt, TicketStatementQuery,
};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use super::delivery::{Parcel, Streamed};
use super::parameters::Handle;
use super::{Caller, actions, command, metadata, schemas, unsupported, unsupported_command};
use crate::door::Window;
use crate::error::{ErrorKind, Result};
use crate::{types, work};

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

fn replies<T: Send + 'static>(items: impl IntoIterator<Item = T>) -> Reply<Replies<T>> {
    let items: Vec<_> = items.into_iter().map(Ok).collect();
    Ok(Response::new(stream::iter(items).boxed()))
}

/// What a descriptor asks for.
enum Wanted {
    Statement(work::Request),
    Listing(Command),
}

impl Caller {
    async fn wanted(&self, descriptor: &FlightDescriptor) -> Result<Wanted> {
        let sql = match command(&descriptor.cmd) {
            Some(Command::CommandStatementQuery(statement)) => statement.query,
            Some(Command::CommandPreparedStatementQuery(prepared)) => {
                let handle = Handle::read(&prepared.prepared_statement_handle)?;
                let Ok([values]) = <[_; 1]>::try_from(handle.runs(self).await?) else {
                    return Err(ErrorKind::Validation.error("A query takes one row of parameters"));
                };
                return handle.request(self, values).map(Wanted::Statement);
            }
            Some(other) => return Ok(Wanted::Listing(other)),
            None => String::from_utf8(descriptor.cmd.to_vec())
                .ok()
                .filter(|_| descriptor.r#type() == DescriptorType::Cmd)
                .ok_or_else(|| {
                    ErrorKind::Validation
                        .error("A descriptor must be a command: SQL text in UTF-8, or Flight SQL's")
                })?,
        };
        Ok(Wanted::Statement(work::Request::sql(
            self.login.session.context(),
            sql,
        )))
    }

    /// Runs nothing.
    async fn schema(&self, descriptor: &FlightDescriptor) -> Result<SchemaRef> {
        let request = match command(&descriptor.cmd) {
            Some(Command::CommandPreparedStatementQuery(prepared)) => {
                Handle::read(&prepared.prepared_statement_handle)?.request(self, Vec::new())?
            }
            _ => match self.wanted(descriptor).await? {
                Wanted::Statement(request) => request,
                Wanted::Listing(listing) => return metadata::schema(listing),
            },
        };
        let (context, sql) = request.into_text();
        let prepared = self.flight.shared.worker.prepare(context, sql).await?;
        Ok(Arc::new(schemas::described(&*types::client_schema(
            &prepared.schema,
            true,
        )?)))
    }

    /// Returns the reply's metadata.
    async fn put(&self, command: Command, messages: Vec<FlightData>) -> Result<Vec<u8>, Status> {
        let mut changed = 0;
        match command {
            Command::CommandPreparedStatementQuery(prepared) => {
                let handle = Handle::read(&prepared.prepared_statement_handle)?.bind(messages);
                let prepared_statement_handle = Some(handle.encode_to_vec().into());
                return Ok(DoPutPreparedStatementResult {
                    prepared_statement_handle,
                }
                .encode_to_vec());
            }
            Command::CommandStatementUpdate(update) => {
                changed = self
                    .update(work::Request::sql(
                        self.login.session.context(),
                        update.query,
                    ))
                    .await?;
            }
            Command::CommandPreparedStatementUpdate(prepared) => {
                let handle = Handle::read(&prepared.prepared_statement_handle)?.bind(messages);
                for (done, values) in handle.runs(self).await?.into_iter().enumerate() {
                    let outcome = self.update(handle.request(self, values)?).await;
                    changed += outcome.map_err(|status| after_runs(done, status))?;
                }
            }
            other => return Err(unsupported_command(&other).into()),
        }
        Ok(DoPutUpdateResult {
            record_count: changed.cast_signed(),
        }
        .encode_to_vec())
    }
}

/// There are no transactions, so the runs before a failure stand.
fn after_runs(done: usize, status: Status) -> Status {
    if done == 0 {
        return status;
    }
    let message = format!(
        "{}. That was row {} of the parameters; those before it took effect",
        status.message(),
        done + 1
    );
    Status::new(status.code(), message)
}

fn ticket_of(query: Uuid) -> Bytes {
    let statement_handle = Bytes::copy_from_slice(query.as_bytes());
    TicketStatementQuery { statement_handle }
        .as_any()
        .encode_to_vec()
        .into()
}

/// The id of the query that `ticket` reads.
pub(super) fn query_of(ticket: &Ticket) -> Option<Uuid> {
    match command(&ticket.ticket)? {
        Command::TicketStatementQuery(ticket) => Uuid::from_slice(&ticket.statement_handle).ok(),
        _ => None,
    }
}

#[async_trait]
impl FlightService for Caller {
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListFlightsStream = Replies<FlightInfo>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type DoExchangeStream = Replies<FlightData>;
    type DoActionStream = Replies<arrow_flight::Result>;
    type ListActionsStream = Replies<ActionType>;

    /// The login is in the headers, and has passed already.
    async fn handshake(
        &self,
        _: Request<Streaming<HandshakeRequest>>,
    ) -> Reply<Self::HandshakeStream> {
        replies([HandshakeResponse::default()])
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let descriptor = request.into_inner();
        let (schema, ticket) = match self.wanted(&descriptor).await? {
            Wanted::Listing(listing) => (
                Schema::clone(&*metadata::schema(listing)?),
                descriptor.cmd.clone(),
            ),
            Wanted::Statement(request) => {
                let started = self.start(request).await?;
                let answer = (schemas::described(&started.schema), ticket_of(started.id()));
                self.flight.tickets.issue(&self.login.pass.user, started);
                answer
            }
        };
        Ok(Response::new(FlightInfo {
            schema: schemas::to_bytes(&schema)?,
            endpoint: vec![FlightEndpoint::new().with_ticket(Ticket::new(ticket))],
            flight_descriptor: Some(descriptor),
            ordered: true,
            ..FlightInfo::new()
        }))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        let schema = schemas::to_bytes(&*self.schema(request.get_ref()).await?)?;
        Ok(Response::new(SchemaResult { schema }))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        let ticket = request.into_inner();
        let rows = match (query_of(&ticket), command(&ticket.ticket)) {
            (Some(query), _) => {
                let started = self.flight.tickets.redeem(&self.login.pass.user, query)?;
                Streamed::new(&schemas::described(&started.schema), started.parcels())
            }
            (None, Some(listing)) => {
                let (schema, batches) = metadata::list(self, listing).await?;
                let window = Arc::new(Window::new(Arc::clone(&self.flight.shared.budget)));
                let parcels = stream::iter(batches).then(move |batch| {
                    let window = Arc::clone(&window);
                    async move { Ok(Parcel::of(batch, &window).await?) }
                });
                Streamed::new(&schema, parcels)
            }
            (None, None) => {
                Err(ErrorKind::Validation.error("The ticket is not one that this server made"))
            }
        };
        let mut response = replies([])?;
        response.extensions_mut().insert(rows?);
        Ok(response)
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let messages: Vec<_> = request.into_inner().try_collect().await?;
        let descriptor = messages
            .first()
            .and_then(|first| first.flight_descriptor.as_ref());
        let command = descriptor.and_then(|descriptor| command(&descriptor.cmd));
        let command = command.ok_or_else(|| unsupported("DoPut without a Flight SQL command"))?;
        let app_metadata = self.put(command, messages).await?.into();
        replies([PutResult { app_metadata }])
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        let body = actions::perform(self, request.get_ref()).await?;
        replies(body.map(arrow_flight::Result::new))
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        replies(actions::ALL.map(|(name, description)| ActionType {
            r#type: name.to_owned(),
            description: description.to_owned(),
        }))
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        Err(unsupported("ListFlights").into())
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<PollInfo> {
        Err(unsupported("PollFlightInfo").into())
    }

    async fn do_exchange(
        &self,
        _: Request<Streaming<FlightData>>,
    ) -> Reply<Self::DoExchangeStream> {
        Err(unsupported("DoExchange").into())
    }
}

//! Routes each request of a connection to the `UserWorker`, and its answer back.
//!
//! A bad request is a reply. Nothing here ends a connection.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::call::{Call, remote_error};
use super::delivery::{BatchEncoder, Delivery};
use super::frame::{Frame, Header};
use super::handshake::{Driver, Peer};
use super::outbox::{Outbox, Parcel, Ticket};
use super::parameters;
use super::proto::{self, QueryType, RpcMode, RpcType, WorkloadClass};
use crate::door::{self, MAX_QUERIES};
use crate::error::{Error, ErrorKind, Result};
use crate::session::{Context, Session};
use crate::sql::JobAction;
use crate::work::{Priority, Request, Results, UserWorker};

/// Metadata calls of one connection that are worked on at once. It bounds the
/// replies that a client which never reads can have the server hold.
const CONCURRENT_CALLS: usize = 4;

/// Who is making a call.
pub(super) struct Caller {
    pub worker: Arc<UserWorker>,
    pub context: Arc<Context>,
    pub peer: Arc<Peer>,
}

/// A call that is answered by one reply with a status.
pub(super) trait Serve: Call {
    fn serve(self, caller: Caller) -> impl Future<Output = Result<Self::Answer>> + Send;
}

/// One request, from its arrival until it has its reply.
pub(super) struct Exchange {
    header: Header,
    /// An error if the frame was too large to be read.
    body: Result<Bytes>,
    ticket: Ticket,
}

impl Exchange {
    pub fn new(header: Header, body: Result<Bytes>, ticket: Ticket) -> Self {
        Self {
            header,
            body,
            ticket,
        }
    }

    fn read<M: Message + Default>(&self) -> Result<M> {
        M::decode(self.body.clone()?).map_err(|error| {
            let call = RpcType::try_from(self.header.rpc_type).map_or("UNKNOWN", name);
            ErrorKind::System.error(format!(
                "The body of a {call} request is unreadable: {error}"
            ))
        })
    }

    fn response(&self, rpc_type: RpcType, body: &impl Message) -> Frame {
        Frame::new(
            Header::new(RpcMode::Response, self.header.id, rpc_type),
            body,
        )
    }
}

pub(super) struct WorkIngestor {
    worker: Arc<UserWorker>,
    session: Arc<Session>,
    peer: Arc<Peer>,
    outbox: Arc<Outbox>,
    /// This connection's queries, each with whether the client has cancelled it.
    queries: Mutex<HashMap<Uuid, CancellationToken>>,
    calls: Semaphore,
}

/// What is left to do for a request. Dropping it abandons the request.
pub(super) type Pending<'a> = BoxFuture<'a, ()>;

impl WorkIngestor {
    pub fn new(
        worker: Arc<UserWorker>,
        context: Context,
        peer: Arc<Peer>,
        outbox: Arc<Outbox>,
    ) -> Self {
        Self {
            worker,
            session: Arc::new(Session::new(context)),
            peer,
            outbox,
            queries: Mutex::default(),
            calls: Semaphore::new(CONCURRENT_CALLS),
        }
    }

    pub fn ingest(&self, exchange: Exchange) -> Pending<'_> {
        let began = Instant::now();
        let rpc_type = RpcType::try_from(exchange.header.rpc_type);
        let pending = match rpc_type {
            Ok(RpcType::RunQuery) => self.run_query(exchange),
            Ok(RpcType::CancelQuery) => self.steer(exchange, JobAction::Cancel),
            Ok(RpcType::ResumePausedQuery) => self.steer(exchange, JobAction::Resume),
            Ok(RpcType::GetCatalogs) => self.call::<proto::GetCatalogsReq>(exchange),
            Ok(RpcType::GetSchemas) => self.call::<proto::GetSchemasReq>(exchange),
            Ok(RpcType::GetTables) => self.call::<proto::GetTablesReq>(exchange),
            Ok(RpcType::GetColumns) => self.call::<proto::GetColumnsReq>(exchange),
            Ok(RpcType::GetServerMeta) => self.call::<proto::GetServerMetaReq>(exchange),
            Ok(RpcType::CreatePreparedStatement) => {
                self.call::<proto::CreatePreparedStatementReq>(exchange)
            }
            Ok(RpcType::CreatePreparedStatementArrow) => {
                self.call::<proto::CreatePreparedStatementArrowReq>(exchange)
            }
            _ => {
                let unknown = format!(
                    "This server does not handle RPC type {}",
                    exchange.header.rpc_type
                );
                self.refuse(exchange, &ErrorKind::Unsupported.error(unknown))
            }
        };
        let label = rpc_type.map_or("UNKNOWN", name);
        Box::pin(pending.map(move |()| door::record_call(label, began.elapsed())))
    }

    pub fn fail_queries(&self, error: Error) {
        self.queries
            .lock()
            .keys()
            .for_each(|&id| self.worker.fail(id, &error));
    }

    fn run_query(&self, exchange: Exchange) -> Pending<'_> {
        let query = exchange.read::<proto::RunQuery>();
        if let Some(error) = self.unreadable(&exchange, &query) {
            return self.refuse(exchange, &error);
        }
        let results = query
            .and_then(|query| self.submit(query))
            .unwrap_or_else(Results::refused);
        let id = results.id();
        let handle = exchange.response(RpcType::QueryHandle, &proto::QueryId::from(id));
        let handle = self.outbox.small(handle, Some(exchange.ticket));
        let cancel_asked = CancellationToken::new();
        self.queries.lock().insert(id, cancel_asked.clone());
        Box::pin(async move {
            Delivery {
                peer: &self.peer,
                outbox: &self.outbox,
                results,
                cancel_asked,
            }
            .run(handle)
            .await;
            self.queries.lock().remove(&id);
        })
    }

    fn submit(&self, query: proto::RunQuery) -> Result<Results<Parcel>> {
        if self.queries.lock().len() >= MAX_QUERIES {
            return Err(ErrorKind::Resource
                .error(format!("A connection may have {MAX_QUERIES} live queries")));
        }
        let context = self.session.context();
        let class = query
            .priority
            .filter(|given| given.workload_class.is_some())
            .map(|given| given.workload_class());
        let is_prepared = query.r#type() == QueryType::PreparedStatement;
        let mut request = match query.r#type() {
            QueryType::Sql => Request::sql(context, query.plan.unwrap_or_default()),
            QueryType::PreparedStatement => {
                let values = parameters::decode(query.parameters, self.peer.parameter_zone)?;
                let handle = query.prepared_statement_handle.unwrap_or_default();
                Request::prepared(context, handle.server_info(), values)?
            }
            _ => {
                return Err(ErrorKind::Unsupported
                    .error("Only SQL and prepared statements can be run, not plans"));
            }
        };
        request.priority = match class {
            Some(WorkloadClass::Realtime | WorkloadClass::Nrt) => Priority::High,
            Some(WorkloadClass::Background) => Priority::Low,
            _ => Priority::Medium,
        };
        let (peer, outbox) = (Arc::clone(&self.peer), Arc::clone(&self.outbox));
        let encoder = BatchEncoder {
            id: request.id(),
            peer,
            outbox,
            is_prepared,
        };
        Ok(self
            .worker
            .submit(Arc::clone(&self.session), request, encoder))
    }

    /// Drivers cancel as a matter of routine, so an id that has ended is no fault.
    fn steer(&self, exchange: Exchange, action: JobAction) -> Pending<'_> {
        let id = exchange.read::<proto::QueryId>().map(Uuid::from);
        if let Some(error) = self.unreadable(&exchange, &id) {
            return self.refuse(exchange, &error);
        }
        let steered = id.and_then(|id| {
            if let (JobAction::Cancel, Some(cancel_asked)) = (action, self.queries.lock().get(&id))
            {
                cancel_asked.cancel();
            }
            self.worker.steer(&self.session.context().user, id, action)
        });
        let ack = exchange.response(
            RpcType::Ack,
            &proto::Ack {
                ok: Some(steered.is_ok()),
            },
        );
        self.reply_now(ack, exchange.ticket)
    }

    fn call<C: Serve>(&self, exchange: Exchange) -> Pending<'_> {
        let request = exchange.read::<C>();
        if let Some(error) = self.unreadable(&exchange, &request) {
            return self.refuse(exchange, &error);
        }
        let caller = Caller {
            worker: Arc::clone(&self.worker),
            context: self.session.context(),
            peer: Arc::clone(&self.peer),
        };
        Box::pin(async move {
            let _turn = self.calls.acquire().await;
            let answer = async { request?.serve(caller).await }.await;
            let reply = exchange.response(C::RESPONSE, &C::reply(answer));
            let parcel = match self.outbox.large(reply).await {
                Ok(parcel) => parcel,
                Err(error) => {
                    let failure = exchange.response(C::RESPONSE, &C::reply(Err(error)));
                    self.outbox.small(failure, Some(exchange.ticket))
                }
            };
            self.outbox.send_urgent(parcel);
        })
    }

    /// The fault in a body that calls for a RESPONSE_FAILURE. That would end the
    /// C++ client's connection, so it is told in the call's own reply instead.
    fn unreadable<M>(&self, exchange: &Exchange, read: &Result<M>) -> Option<Error> {
        let is_malformed = exchange.body.is_ok() && self.peer.driver != Driver::Native;
        read.as_ref().err().filter(|_| is_malformed).cloned()
    }

    fn refuse(&self, exchange: Exchange, error: &Error) -> Pending<'_> {
        let header = Header::new(
            RpcMode::ResponseFailure,
            exchange.header.id,
            RpcType::Handshake,
        );
        self.reply_now(
            Frame::new(header, &remote_error(error, Uuid::new_v4())),
            exchange.ticket,
        )
    }

    fn reply_now(&self, reply: Frame, ticket: Ticket) -> Pending<'_> {
        self.outbox
            .send_urgent(self.outbox.small(reply, Some(ticket)));
        Box::pin(async {})
    }
}

fn name(rpc_type: RpcType) -> &'static str {
    rpc_type.as_str_name().trim_start_matches("RPC_TYPE_")
}

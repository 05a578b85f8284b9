//! An async client of the user port, for the shell, the tests and the
//! benchmarks.

mod link;
mod login;

use arrow::array::RecordBatch;
use prost::Message;
use tokio::sync::mpsc;
use uuid::Uuid;

use self::link::{Delivery, Link};
pub use self::login::Login;
use crate::error::{ErrorKind, Result};
use crate::rpc::Call;
use crate::rpc::batch::{self, Format};
use crate::rpc::proto::{self, QueryState, QueryType, RpcType};

/// A connection. Clones share it, and it closes with the last of them and of
/// its [`Rows`]. As in the real drivers, rows that go unread stall it whole.
#[derive(Clone)]
pub struct Client {
    link: Link,
    format: Format,
}

impl Client {
    pub async fn connect(login: &Login) -> Result<Self> {
        let link = Link::start(login.open().await?);
        Ok(Self {
            link,
            format: login.format,
        })
    }

    /// Starts a statement, and returns once it has an id.
    pub async fn query(&self, sql: &str) -> Result<Rows> {
        self.run(proto::RunQuery {
            r#type: Some(QueryType::Sql.into()),
            plan: Some(sql.to_owned()),
            ..Default::default()
        })
        .await
    }

    /// Runs a statement to its end. There is always a batch, for the schema.
    pub async fn collect(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        self.query(sql).await?.collect().await
    }

    pub async fn prepare(&self, sql: &str) -> Result<proto::PreparedStatement> {
        let request = proto::CreatePreparedStatementReq {
            sql_query: Some(sql.to_owned()),
        };
        Ok(self.call(request).await?.unwrap_or_default())
    }

    pub async fn execute(
        &self,
        prepared: &proto::PreparedStatement,
        parameters: Vec<proto::ParameterValue>,
    ) -> Result<Rows> {
        self.run(proto::RunQuery {
            r#type: Some(QueryType::PreparedStatement.into()),
            prepared_statement_handle: prepared.server_handle.clone(),
            parameters,
            ..Default::default()
        })
        .await
    }

    pub async fn run(&self, request: proto::RunQuery) -> Result<Rows> {
        let (sender, deliveries) = mpsc::channel(4);
        let handle = self
            .link
            .request(RpcType::RunQuery, &request, Some(sender))
            .await?;
        let id = decode::<proto::QueryId>(handle)?.into();
        Ok(Rows {
            client: self.clone(),
            id,
            deliveries,
            end: None,
        })
    }

    /// Makes a metadata or prepare call.
    pub async fn call<C: Call>(&self, request: C) -> Result<C::Answer> {
        C::answer(decode(
            self.link.request(C::REQUEST, &request, None).await?,
        )?)
    }

    /// Returns whether the server allowed it.
    pub async fn cancel(&self, id: Uuid) -> Result<bool> {
        self.steer(RpcType::CancelQuery, id).await
    }

    /// Returns whether the server allowed it.
    pub async fn resume(&self, id: Uuid) -> Result<bool> {
        self.steer(RpcType::ResumePausedQuery, id).await
    }

    async fn steer(&self, call: RpcType, id: Uuid) -> Result<bool> {
        let ack = self
            .link
            .request(call, &proto::QueryId::from(id), None)
            .await?;
        Ok(decode::<proto::Ack>(ack)?.ok())
    }
}

/// A running statement. Dropping it early cancels it.
pub struct Rows {
    client: Client,
    id: Uuid,
    deliveries: mpsc::Receiver<Delivery>,
    end: Option<QueryState>,
}

impl Rows {
    pub fn id(&self) -> Uuid {
        self.id
    }

    /// Whether the rows ended because this client cancelled them.
    pub fn was_canceled(&self) -> bool {
        self.end == Some(QueryState::Canceled)
    }

    /// Asks for the end without waiting for it; `next` then reaches it.
    pub fn cancel(&self) {
        let id = proto::QueryId::from(self.id);
        drop(self.client.link.request(RpcType::CancelQuery, &id, None));
    }

    /// Safe to drop in a `select!`: no batch is lost.
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        if self.end.is_some() {
            return Ok(None);
        }
        match self.deliveries.recv().await.ok_or_else(link::lost)? {
            Delivery::Batch(def, body) => batch::decode(&def, body, self.client.format).map(Some),
            Delivery::End(result) => {
                self.end = Some(result.query_state());
                result
                    .error
                    .into_iter()
                    .next()
                    .map_or(Ok(None), |error| Err(error.into()))
            }
        }
    }

    pub async fn collect(&mut self) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        while let Some(batch) = self.next().await? {
            batches.push(batch);
        }
        Ok(batches)
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        if self.end.is_none() {
            self.cancel();
        }
    }
}

fn decode<M: Message + Default>(body: bytes::Bytes) -> Result<M> {
    M::decode(body)
        .map_err(|error| ErrorKind::Connection.error(format!("Unreadable reply: {error}")))
}

//! The Flight door, through `arrow-flight`'s client. `tests/jdbc` and
//! `tests/flight` have the clients that people use.

mod calls;
mod overload;

use arrow::array::RecordBatch;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::client::FlightSqlServiceClient;
use arrow_flight::{FlightInfo, Ticket};
use futures::TryStreamExt;
use tonic::transport::Channel;
use tonic::{Code, Status};

use crate::harness::{ADMIN, PASSWORD, Server, lines};

/// A session on a connection of its own.
pub struct Flight(pub FlightSqlServiceClient<Channel>);

impl Flight {
    pub async fn connect(server: &Server) -> Self {
        let endpoint = Channel::from_shared(format!("http://{}", server.address("flight")));
        let channel = endpoint.unwrap().connect().await.unwrap();
        let calls = FlightServiceClient::new(channel);
        Self(FlightSqlServiceClient::new_from_inner(
            calls.max_decoding_message_size(usize::MAX),
        ))
    }

    pub async fn admin(server: &Server) -> Self {
        Self::log_in(server, ADMIN).await
    }

    /// Adds an account that is no admin, unless it exists.
    async fn user(server: &Server, name: &str) -> Self {
        server.setup.user(&["add", name], PASSWORD);
        Self::log_in(server, name).await
    }

    async fn log_in(server: &Server, name: &str) -> Self {
        let mut this = Self::connect(server).await;
        this.0.handshake(name, PASSWORD).await.unwrap();
        this
    }

    async fn info(&mut self, sql: &str) -> Result<FlightInfo, Status> {
        self.0.execute(sql.to_owned(), None).await.map_err(status)
    }

    async fn open(&mut self, info: &FlightInfo) -> Result<FlightRecordBatchStream, Status> {
        self.0.do_get(ticket(info)).await.map_err(status)
    }

    async fn read(&mut self, info: &FlightInfo) -> Result<Vec<RecordBatch>, Status> {
        self.open(info).await?.try_collect().await.map_err(status)
    }

    async fn stream(&mut self, sql: &str) -> FlightRecordBatchStream {
        let info = self.info(sql).await.unwrap();
        self.open(&info).await.unwrap()
    }

    pub async fn collect(&mut self, sql: &str) -> Result<Vec<RecordBatch>, Status> {
        let info = self.info(sql).await?;
        self.read(&info).await
    }

    async fn rows(&mut self, sql: &str) -> Vec<String> {
        lines(&self.collect(sql).await.unwrap())
    }

    async fn failure(&mut self, sql: &str) -> Code {
        self.collect(sql).await.unwrap_err().code()
    }
}

fn ticket(info: &FlightInfo) -> Ticket {
    info.endpoint[0].ticket.clone().unwrap()
}

fn status(error: FlightError) -> Status {
    match error {
        FlightError::Tonic(status) => *status,
        other => panic!("{other}"),
    }
}

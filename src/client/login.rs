//! Opens the socket and makes the handshake.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_util::codec::Framed;

use super::decode;
use crate::error::{Error, ErrorKind, Result};
use crate::rpc::RPC_VERSION;
use crate::rpc::batch::Format;
use crate::rpc::frame::{Frame, FrameCodec, Header, Inbound, MAX_FRAME};
use crate::rpc::proto::{
    self, HandshakeStatus, RecordBatchFormat, RecordBatchType, RpcMode, RpcType,
};
use crate::tls::{self, Transport};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) type Socket = Framed<Box<dyn Transport>, FrameCodec>;

/// Has no `Debug`, which would show the password.
#[derive(Clone)]
pub struct Login {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    /// Connection properties, such as `schema`.
    pub properties: Vec<(String, String)>,
    /// Turns TLS on, trusting the certificates in this PEM file.
    pub tls_ca: Option<PathBuf>,
    /// With Drill's format comes its dialect: back-ticks and catalog `DRILL`.
    pub format: Format,
    pub complex_types: bool,
}

impl Login {
    pub fn new(host: &str, port: u16, user: &str, password: &str) -> Self {
        Self {
            host: host.to_owned(),
            port,
            user: user.to_owned(),
            password: password.to_owned(),
            properties: Vec::new(),
            tls_ca: None,
            format: Format::Dremio23,
            complex_types: true,
        }
    }

    pub(super) async fn open(&self) -> Result<Socket> {
        let opened = tokio::time::timeout(CONNECT_TIMEOUT, self.shake_hands()).await;
        opened.map_err(|_| self.unreachable("no answer"))?
    }

    async fn shake_hands(&self) -> Result<Socket> {
        let transport = self.dial().await.map_err(|error| self.unreachable(error))?;
        let mut socket = Framed::new(transport, FrameCodec::new(MAX_FRAME, None));
        let header = Header::new(RpcMode::Request, 1, RpcType::Handshake);
        let sent = socket.send(Frame::new(header, &self.handshake())).await;
        sent.map_err(|error| self.unreachable(error))?;
        let Some(Ok(Inbound::Frame(reply, _))) = socket.next().await else {
            return Err(
                self.unreachable("no handshake came back; check the port, and whether it uses TLS")
            );
        };
        let reply: proto::BitToUserHandshake = decode(reply.body)?;
        match reply.status() {
            HandshakeStatus::Success => Ok(socket),
            HandshakeStatus::AuthFailed => Err(ErrorKind::Permission.error(reply.error_message())),
            _ => Err(self.unreachable(reply.error_message())),
        }
    }

    async fn dial(&self) -> Result<Box<dyn Transport>, Box<dyn std::error::Error + Send + Sync>> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        let Some(authorities) = &self.tls_ca else {
            return Ok(Box::new(socket));
        };
        let name = ServerName::try_from(self.host.clone())?;
        Ok(Box::new(
            tls::connector(authorities)?.connect(name, socket).await?,
        ))
    }

    fn unreachable(&self, cause: impl Display) -> Error {
        ErrorKind::Connection.error(format!(
            "Cannot connect to {}:{}: {cause}",
            self.host, self.port
        ))
    }

    /// The first message. Servers pick the dialect and the layout of decimals
    /// by the client's name and version.
    pub fn handshake(&self) -> proto::UserToBitHandshake {
        let name = match self.format {
            Format::Drill { var_decimal: true } => "Apache Drill Java client",
            Format::Drill { var_decimal: false } => "Gangway client for Drill",
            _ => "Gangway client for Dremio",
        };
        let password = ("password".to_owned(), self.password.clone());
        let properties = self.properties.iter().cloned().chain([password]);
        let properties = properties.map(|(key, value)| proto::Property { key, value });
        proto::UserToBitHandshake {
            support_listening: Some(true),
            rpc_version: Some(RPC_VERSION),
            credentials: Some(proto::UserCredentials {
                user_name: Some(self.user.clone()),
            }),
            properties: Some(proto::UserProperties {
                properties: properties.collect(),
            }),
            support_complex_types: Some(self.complex_types),
            support_timeout: Some(true),
            client_infos: Some(proto::RpcEndpointInfos {
                name: Some(name.to_owned()),
                major_version: Some(1),
                minor_version: Some(22),
                ..Default::default()
            }),
            record_batch_type: Some(RecordBatchType::Dremio.into()),
            supported_record_batch_formats: vec![RecordBatchFormat::from(self.format).into()],
        }
    }
}

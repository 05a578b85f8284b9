//! A client that is scripted frame by frame.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use gangway::rpc::frame::{Frame, FrameCodec, Header, Inbound, MAX_FRAME};
use gangway::rpc::proto::{self, HandshakeStatus, RpcMode, RpcType};
use prost::Message;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_util::codec::Framed;

use crate::harness::Server;

pub struct Peer {
    frames: Framed<TcpStream, FrameCodec>,
    awaits_handle: bool,
}

impl Peer {
    pub async fn connect(server: &Server) -> Self {
        let socket = TcpStream::connect(server.address("rpc")).await.unwrap();
        Self {
            frames: Framed::new(socket, FrameCodec::new(MAX_FRAME, None)),
            awaits_handle: false,
        }
    }

    /// Logs in as the admin, under a driver's name.
    pub async fn log_in(server: &Server, client_name: &str) -> Self {
        let mut hello = server.login().handshake();
        hello.client_infos.as_mut().unwrap().name = Some(client_name.to_owned());
        let mut peer = Self::connect(server).await;
        assert_eq!(peer.greet(&hello).await.status(), HandshakeStatus::Success);
        peer
    }

    pub async fn greet(&mut self, hello: &proto::UserToBitHandshake) -> proto::BitToUserHandshake {
        self.request(1, RpcType::Handshake, hello).await;
        self.expect(RpcMode::Response, RpcType::Handshake).await.1
    }

    pub async fn send(&mut self, frame: Frame) {
        self.awaits_handle |= is(&frame, RpcMode::Request, RpcType::RunQuery);
        self.frames.send(frame).await.unwrap();
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) {
        self.frames.get_mut().write_all(bytes).await.unwrap();
    }

    pub async fn request(&mut self, id: i32, rpc_type: RpcType, body: &impl Message) {
        self.send(Frame::new(
            Header::new(RpcMode::Request, id, rpc_type),
            body,
        ))
        .await;
    }

    pub async fn run(&mut self, id: i32, sql: &str) {
        let query = proto::RunQuery {
            plan: Some(sql.to_owned()),
            ..Default::default()
        };
        self.request(id, RpcType::RunQuery, &query).await;
    }

    /// `None` once the server has closed the connection.
    pub async fn receive(&mut self) -> Option<Frame> {
        match tokio::time::timeout(Duration::from_secs(60), self.frames.next())
            .await
            .expect("the server is silent")
        {
            Some(Ok(Inbound::Frame(frame, _))) => {
                self.awaits_handle &= !is(&frame, RpcMode::Response, RpcType::QueryHandle);
                Some(frame)
            }
            _ => None,
        }
    }

    /// The next frame's id and body.
    pub async fn expect<M: Message + Default>(
        &mut self,
        mode: RpcMode,
        rpc_type: RpcType,
    ) -> (i32, M) {
        let Frame { header, body, .. } = self
            .receive()
            .await
            .expect("the server closed the connection");
        assert_eq!(header, Header::new(mode, header.id, rpc_type), "{body:?}");
        (header.id, M::decode(body).unwrap())
    }

    /// Reads and acknowledges one query's frames, up to its final state and its
    /// handle. Drill's driver gets the handle of a quick query last.
    pub async fn finish_query(&mut self) -> (Vec<(proto::QueryData, Frame)>, proto::QueryResult) {
        let mut batches = Vec::new();
        let end = loop {
            let frame = self.receive().await.unwrap();
            if frame.header.mode != RpcMode::Request {
                continue;
            }
            self.send(Frame::ack(RpcMode::Response, frame.header.id))
                .await;
            if frame.header.rpc_type == i32::from(RpcType::QueryResult) {
                break Message::decode(frame.body).unwrap();
            }
            batches.push((Message::decode(frame.body.clone()).unwrap(), frame));
        };
        if self.awaits_handle {
            self.expect::<proto::QueryId>(RpcMode::Response, RpcType::QueryHandle)
                .await;
        }
        (batches, end)
    }

    /// Fails unless the connection still answers, with nothing else queued.
    pub async fn assert_alive(&mut self) {
        self.send(Frame::ack(RpcMode::Ping, 0)).await;
        assert_eq!(self.receive().await, Some(Frame::ack(RpcMode::Pong, 0)));
    }
}

fn is(frame: &Frame, mode: RpcMode, rpc_type: RpcType) -> bool {
    frame.header == Header::new(mode, frame.header.id, rpc_type)
}

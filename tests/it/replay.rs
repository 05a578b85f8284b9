//! Replays the frames recorded from the real clients against the server.

use bytes::BytesMut;
use gangway::rpc::batch::{self, Format};
use gangway::rpc::frame::{Frame, FrameCodec, Inbound, MAX_FRAME};
use gangway::rpc::proto::{
    self, HandshakeStatus, QueryState, RecordBatchFormat, RequestStatus, RpcMode, RpcType,
};
use prost::Message;
use tokio_util::codec::Decoder;

use crate::harness::{Server, Setup, lines, write_file};
use crate::peer::Peer;

const DREMIO: &str = include_str!("../captures/dremio-jdbc.jsonl");
const DRILL: &str = include_str!("../captures/drill-jdbc.jsonl");

/// The description and bytes of each frame that a client sent.
fn recorded(capture: &str) -> Vec<(String, Vec<u8>)> {
    let frames = capture
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let text = |frame: &serde_json::Value, key: &str| frame[key].as_str().unwrap().to_owned();
    let from_clients = frames.filter(|frame| frame["from"] == "client");
    from_clients
        .map(|frame| {
            (
                text(&frame, "what"),
                hex::decode(text(&frame, "hex")).unwrap(),
            )
        })
        .collect()
}

fn parse(bytes: &[u8]) -> Frame {
    match FrameCodec::new(MAX_FRAME, None).decode(&mut BytesMut::from(bytes)) {
        Ok(Some(Inbound::Frame(frame, _))) => frame,
        other => panic!("{other:?}"),
    }
}

fn server_for(user: &str, password: &str) -> Server {
    let server = Setup::new()
        .source("dfs")
        .env("GANGWAY_USER", user)
        .env("GANGWAY_PASSWORD", password)
        .start();
    write_file(&server.path("dfs/tmp/t.csv"), "k\n1\n");
    server
}

/// Runs a recorded statement. Its handle holds the text that was prepared.
async fn execute(
    peer: &mut Peer,
    mut query: proto::RunQuery,
) -> (Vec<(proto::QueryData, Frame)>, proto::QueryResult) {
    if let Some(handle) = query.prepared_statement_handle.take() {
        let recorded = handle.server_info();
        let start = recorded
            .windows(6)
            .position(|word| word.eq_ignore_ascii_case(b"select"))
            .unwrap();
        // The recording named parameters by their JDBC types.
        let sql = str::from_utf8(&recorded[start..])
            .unwrap()
            .replace("BLOB", "VARBINARY");
        peer.request(
            9,
            RpcType::CreatePreparedStatement,
            &proto::CreatePreparedStatementReq {
                sql_query: Some(sql),
            },
        )
        .await;
        let (_, reply): (_, proto::CreatePreparedStatementResp) = peer
            .expect(RpcMode::Response, RpcType::PreparedStatement)
            .await;
        query.prepared_statement_handle = reply.prepared_statement.unwrap().server_handle;
    }
    peer.request(10, RpcType::RunQuery, &query).await;
    peer.finish_query().await
}

#[tokio::test]
async fn every_recorded_request_gets_the_reply_that_its_client_expects() {
    let cases = [
        (
            DREMIO,
            "dummy",
            "dummy-password",
            RecordBatchFormat::Dremio230,
        ),
        (DRILL, "alice", "secret", RecordBatchFormat::Drill10),
    ];
    for (capture, user, password, format) in cases {
        let server = server_for(user, password);
        let mut peer = Peer::connect(&server).await;
        // SASL follows only an AUTH_REQUIRED, which this server never sends.
        for (what, bytes) in recorded(capture)
            .into_iter()
            .filter(|(what, _)| !what.contains("SASL"))
        {
            let Frame { header, body, .. } = parse(&bytes);
            let request = RpcType::try_from(header.rpc_type).unwrap();
            match (header.mode, request) {
                (RpcMode::Request, RpcType::Handshake) => {
                    let mut newcomer = Peer::connect(&server).await;
                    newcomer.send_bytes(&bytes).await;
                    let (id, reply): (_, proto::BitToUserHandshake) =
                        newcomer.expect(RpcMode::Response, request).await;
                    assert_eq!(id, header.id);
                    if what.contains("without a user") {
                        assert_eq!(reply.status(), HandshakeStatus::AuthFailed);
                        continue;
                    }
                    assert_eq!(
                        (reply.status(), reply.record_batch_format()),
                        (HandshakeStatus::Success, format)
                    );
                    peer = newcomer;
                }
                (RpcMode::Request, RpcType::RunQuery) => {
                    let (batches, end) = execute(&mut peer, Message::decode(body).unwrap()).await;
                    assert_eq!(
                        (batches.len(), end.query_state()),
                        (1, QueryState::Completed),
                        "{what}: {end:?}"
                    );
                }
                (RpcMode::Request, RpcType::CancelQuery) => {
                    peer.send_bytes(&bytes).await;
                    assert_eq!(
                        peer.receive().await,
                        Some(Frame::ack(RpcMode::Response, header.id))
                    );
                }
                (RpcMode::Request, _) => {
                    let response = match request {
                        RpcType::GetServerMeta => RpcType::ServerMeta,
                        RpcType::GetCatalogs => RpcType::Catalogs,
                        RpcType::GetSchemas => RpcType::Schemas,
                        RpcType::GetTables => RpcType::Tables,
                        RpcType::GetColumns => RpcType::Columns,
                        _ => RpcType::PreparedStatement,
                    };
                    peer.send_bytes(&bytes).await;
                    let (id, reply): (_, Status) = peer.expect(RpcMode::Response, response).await;
                    assert_eq!(
                        (id, reply.status),
                        (header.id, RequestStatus::Ok.into()),
                        "{what}"
                    );
                }
                (RpcMode::Ping, _) => {
                    peer.send_bytes(&bytes).await;
                    assert_eq!(peer.receive().await, Some(Frame::ack(RpcMode::Pong, 0)));
                }
                _ => {
                    peer.send_bytes(&bytes).await;
                    peer.assert_alive().await;
                }
            }
        }
    }
}

/// The field that every metadata and prepare reply starts with.
#[derive(Message)]
struct Status {
    #[prost(int32, tag = "1")]
    status: i32,
}

#[tokio::test]
async fn each_recorded_setter_binds_the_value_that_java_was_given() {
    let expected = [
        ("setNull", "NULL"),
        ("setBoolean", "false"),
        ("setShort", "-7"),
        ("setInt(-42)", "-42"),
        ("setInt(0)", "0"),
        ("setInt(7)", "7|x"),
        ("setLong", "5000000000"),
        ("setFloat", "1.5"),
        ("setDouble", "0.1"),
        ("setBigDecimal(-12.50)", "-12.50"),
        ("setBigDecimal(1.28E+5)", "128000.00"),
        ("setString", "größe"),
        ("setBytes", "00ff"),
        ("setDate", "2024-03-10T00:00:00"),
        ("setTime(", "01:02:03"),
        ("setTimestamp(2024", "2024-03-10T01:02:03.456"),
        ("setTimestamp(1969", "1969-12-31T23:59:59.250"),
    ];
    let server = Server::start();
    let setters: Vec<_> = recorded(DREMIO)
        .into_iter()
        .filter(|(what, _)| what.starts_with("execute, set"))
        .collect();
    assert_eq!(setters.len(), 23);
    for (what, bytes) in setters {
        let mut login = server.login();
        // A date must find its day without being told the zone.
        if let Some((_, zone)) = what
            .split_once(" in ")
            .filter(|_| !what.contains("setDate"))
        {
            login
                .properties
                .push(("parameter_time_zone".to_owned(), zone.to_owned()));
        }
        let mut peer = Peer::connect(&server).await;
        peer.greet(&login.handshake()).await;
        let (mut batches, end) =
            execute(&mut peer, Message::decode(parse(&bytes).body).unwrap()).await;
        assert_eq!(end.error, [], "{what}");
        let (data, mut frame) = batches.remove(0);
        let batch =
            batch::decode(&data.def.unwrap(), frame.raw.remove(0), Format::Dremio23).unwrap();
        let (_, value) = expected
            .iter()
            .find(|(setter, _)| what["execute, ".len()..].starts_with(setter))
            .unwrap();
        assert_eq!(lines(&[batch]), [*value], "{what}");
    }
}

//! Frames after the handshake: faults, order, and each driver's treatment.

use gangway::client::Login;
use gangway::rpc::batch::Format;
use gangway::rpc::frame::{Frame, Header};
use gangway::rpc::proto::{self, ErrorType, QueryState, RequestStatus, RpcMode, RpcType};
use prost::Message;

use crate::harness::{Server, Setup, series};
use crate::peer::Peer;

const DREMIO_JDBC: &str = "Dremio JDBC Driver";
const NATIVE: &str = "Apache Drill C++ Client";

fn raw_request(id: i32, rpc_type: i32, body: Vec<u8>) -> Frame {
    Frame {
        header: Header {
            mode: RpcMode::Request,
            id,
            rpc_type,
        },
        body: body.into(),
        raw: Vec::new(),
    }
}

#[tokio::test]
async fn a_bad_request_is_named_and_the_connection_lives_on() {
    let server = Server::start();
    let mut peer = Peer::log_in(&server, DREMIO_JDBC).await;
    let cases = [
        (99, "type 99"),
        (12, "type 12"),
        (0, "type 0"),
        (3, "RUN_QUERY"),
        (4, "CANCEL_QUERY"),
        (16, "GET_TABLES"),
    ];
    for (rpc_type, named) in cases {
        peer.send(raw_request(-5, rpc_type, vec![0xff])).await;
        let (id, error): (_, proto::RemoteError) = peer
            .expect(RpcMode::ResponseFailure, RpcType::Handshake)
            .await;
        assert_eq!(id, -5);
        assert!(error.message().contains(named), "{error:?}");
    }
    peer.assert_alive().await;
}

#[tokio::test]
async fn the_native_client_gets_faults_in_ordinary_replies() {
    let server = Server::start();
    let mut peer = Peer::log_in(&server, NATIVE).await;
    peer.send(raw_request(2, 16, vec![0xff])).await;
    let (_, tables): (_, proto::GetTablesResp) =
        peer.expect(RpcMode::Response, RpcType::Tables).await;
    assert_eq!(tables.status(), RequestStatus::Failed);
    peer.send(raw_request(3, 3, vec![0xff])).await;
    peer.expect::<proto::QueryId>(RpcMode::Response, RpcType::QueryHandle)
        .await;
    assert_eq!(
        peer.finish_query().await.1.query_state(),
        QueryState::Failed
    );
}

#[tokio::test]
async fn an_oversized_request_and_a_plan_fail_as_queries() {
    let server = Server::start();
    let mut peer = Peer::log_in(&server, DREMIO_JDBC).await;
    peer.send(raw_request(2, 3, vec![0; 33 << 20])).await;
    assert!(
        peer.finish_query().await.1.error[0]
            .message()
            .contains("over the limit of 32.0 MiB")
    );
    let plan = proto::RunQuery {
        r#type: Some(proto::QueryType::Physical.into()),
        ..Default::default()
    };
    peer.request(3, RpcType::RunQuery, &plan).await;
    assert_eq!(
        peer.finish_query().await.1.error[0].error_type(),
        ErrorType::UnsupportedOperation
    );
    assert!(server.metric("rpc_user_peak") < 1e6);
}

#[tokio::test]
async fn a_malformed_frame_or_silence_closes_the_connection() {
    let server = Setup::new().env("GANGWAY_RPC__IDLE_TIMEOUT", "1s").start();
    let mut broken = Peer::log_in(&server, DREMIO_JDBC).await;
    broken.send_bytes(&[0]).await;
    assert_eq!(broken.receive().await, None);

    let mut never_pings = Peer::connect(&server).await;
    never_pings
        .greet(&proto::UserToBitHandshake {
            support_timeout: None,
            ..server.login().handshake()
        })
        .await;
    assert_eq!(
        Peer::log_in(&server, DREMIO_JDBC).await.receive().await,
        None
    );
    never_pings.assert_alive().await;
}

#[tokio::test]
async fn pipelined_queries_each_get_a_handle_then_rows_then_one_end() {
    let server = Server::start();
    let mut peer = Peer::log_in(&server, NATIVE).await;
    for id in 2..102 {
        peer.run(id, "SELECT 1").await;
    }
    let (mut seen, mut server_ids) = (std::collections::HashMap::<_, Vec<_>>::new(), Vec::new());
    for _ in 0..300 {
        let Frame { header, body, .. } = peer.receive().await.unwrap();
        let id = match header.rpc_type {
            7 => proto::QueryId::decode(body).ok(),
            6 => proto::QueryData::decode(body).unwrap().query_id,
            _ => proto::QueryResult::decode(body).unwrap().query_id,
        };
        seen.entry(id.unwrap()).or_default().push(header.rpc_type);
        server_ids.extend((header.mode == RpcMode::Request).then_some(header.id));
    }
    assert!(seen.values().all(|types| types == &[7, 6, 10]), "{seen:?}");
    assert_eq!(server_ids, Vec::from_iter(1..=200));
    peer.assert_alive().await;
}

#[tokio::test]
async fn an_empty_result_has_its_columns_and_a_raw_part_only_in_dremios_oldest_format() {
    let server = Server::start();
    for (format, raw_parts) in [
        (Format::Dremio23, 0),
        (Format::Dremio09, 1),
        (Format::Drill { var_decimal: true }, 0),
    ] {
        let mut peer = Peer::connect(&server).await;
        peer.greet(
            &Login {
                format,
                ..server.login()
            }
            .handshake(),
        )
        .await;
        peer.run(2, "SELECT 1 AS a, NULL AS b WHERE 1 = 0").await;
        let (batches, end) = peer.finish_query().await;
        let [(data, frame)] = &batches[..] else {
            panic!("{batches:?}")
        };
        assert_eq!(
            (data.row_count, data.def.as_ref().unwrap().field.len()),
            (Some(0), 2)
        );
        assert_eq!(
            (frame.raw.len(), end.query_state()),
            (raw_parts, QueryState::Completed)
        );
    }
}

#[tokio::test]
async fn batches_are_about_a_megabyte_and_only_jdbc_gets_over_65535_rows() {
    let server = Server::start();
    for (client, most_rows) in [(DREMIO_JDBC, 200_000), (NATIVE, 65_535)] {
        let mut peer = Peer::log_in(&server, client).await;
        peer.run(2, &format!("SELECT * FROM {}", series(1_000_000)))
            .await;
        let counts: Vec<_> = peer
            .finish_query()
            .await
            .0
            .iter()
            .map(|(data, _)| data.row_count())
            .collect();
        assert_eq!(counts.iter().sum::<i32>(), 1_000_000);
        // A slow machine may send a batch before it is full.
        assert!(
            (most_rows / 2..=most_rows).contains(counts.iter().max().unwrap()),
            "{counts:?}"
        );
    }
}

#[tokio::test]
async fn a_late_failure_trips_dremios_driver_and_no_other() {
    let server = Server::start();
    let fails_at = |row: u64| format!("SELECT 1 / (\"value\" - {row}) FROM {}", series(1_000_000));
    let cases = [
        (DREMIO_JDBC, 1, false),
        (DREMIO_JDBC, 900_000, true),
        ("Dremio ODBC Driver", 900_000, false),
    ];
    for (client, row, is_tripped) in cases {
        let mut peer = Peer::log_in(&server, client).await;
        peer.run(2, &fails_at(row)).await;
        let (batches, end) = peer.finish_query().await;
        assert_eq!(end.query_state(), QueryState::Failed);
        assert_eq!(batches.is_empty(), row == 1);
        let last_column = batches.last().map(|(data, _)| {
            data.def.as_ref().unwrap().field[0]
                .name_part
                .clone()
                .unwrap()
        });
        assert_eq!(
            last_column.is_some_and(|column| column.name().contains("FUNCTION ERROR")),
            is_tripped
        );
        peer.assert_alive().await;
    }
}

#[tokio::test]
async fn a_batch_that_the_client_rejects_fails_its_query() {
    let server = Server::start();
    let mut peer = Peer::log_in(&server, NATIVE).await;
    peer.run(2, &format!("SELECT * FROM {}", series(1 << 40)))
        .await;
    peer.expect::<proto::QueryId>(RpcMode::Response, RpcType::QueryHandle)
        .await;
    let (id, _) = peer
        .expect::<proto::QueryData>(RpcMode::Request, RpcType::QueryData)
        .await;
    let header = Header::new(RpcMode::ResponseFailure, id, RpcType::Handshake);
    peer.send(Frame::new(header, &proto::RemoteError::default()))
        .await;
    assert!(
        peer.finish_query().await.1.error[0]
            .message()
            .contains("could not take in a batch")
    );
}

#[tokio::test]
async fn drill_gets_update_counts_and_its_row_limit() {
    let server = Server::start();
    let mut peer = Peer::connect(&server).await;
    peer.greet(
        &Login {
            format: Format::Drill { var_decimal: true },
            ..server.login()
        }
        .handshake(),
    )
    .await;
    let cases = [
        ("CREATE TABLE `$scratch`.t AS SELECT 1 AS n", 1, None),
        ("INSERT INTO `$scratch`.t VALUES (2), (3)", 1, Some(2)),
        ("ALTER SESSION SET `exec.query.max_rows`=2", 1, None),
        ("SELECT * FROM `$scratch`.t", 2, None),
        (
            "ALTER SESSION SET `exec.query.return_result_set_for_ddl` = false",
            1,
            None,
        ),
        (
            "CREATE TABLE `$scratch`.u AS SELECT * FROM `$scratch`.t",
            1,
            Some(3),
        ),
        ("DROP TABLE `$scratch`.u", 1, Some(0)),
    ];
    for (sql, rows, count) in cases {
        peer.run(2, sql).await;
        let (batches, end) = peer.finish_query().await;
        assert_eq!(end.error, [], "{sql}");
        assert_eq!(
            (batches[0].0.row_count(), batches[0].0.affected_rows_count),
            (rows, count),
            "{sql}"
        );
    }
}

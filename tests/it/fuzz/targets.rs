//! Feeds any bytes to each parser that we wrote. `tests/fuzz` runs these under
//! cargo-fuzz. A fault is a panic, or an internal error in a reply.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMillisecondArray};
use bytes::{Bytes, BytesMut};
use datafusion::common::DFSchema;
use datafusion::execution::FunctionRegistry;
use datafusion::logical_expr::col;
use datafusion::physical_plan::PhysicalExpr;
use futures::{SinkExt, StreamExt};
use gangway::auth::{Accounts, Authenticator};
use gangway::catalog::Catalog;
use gangway::client::Login;
use gangway::config::Config;
use gangway::door::{Arrival, Roster, Shared};
use gangway::engine::Engine;
use gangway::memory::Budget;
use gangway::rpc::frame::{Frame, FrameCodec, Header, Inbound, MAX_FRAME};
use gangway::rpc::proto::{self, ErrorType, QueryType, RpcMode, RpcType, RunQuery};
use gangway::work::{CommandPool, ForemenWorkManager, Runtimes, UserWorker};
use prost::Message;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, timeout};
use tokio_util::codec::{Decoder, Framed};

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 6] = [
    ("frames", frames),
    ("handshake", handshake),
    ("parameters", parameters),
    ("handles", handles),
    ("sql", sql),
    ("formats", formats),
];

/// A query that runs longer is dropped, which is no fault.
const PATIENCE: Duration = Duration::from_millis(500);

/// A server without sockets.
struct Rig {
    shared: Shared,
    engine: Arc<Engine>,
    runtime: Runtime,
    _threads: Runtimes,
    _state: tempfile::TempDir,
}

static RIG: LazyLock<Rig> = LazyLock::new(|| {
    let (config, state) = (Config::default(), tempfile::tempdir().unwrap());
    let threads = Runtimes::start(1).unwrap();
    let engine =
        Arc::new(Engine::new(&config.query, 256 << 20, &state.path().join("spill")).unwrap());
    let catalog = Arc::new(Catalog::open(&config.sources, state.path()).unwrap());
    let pool = CommandPool::new(&threads, &config.query);
    let foremen = ForemenWorkManager::new(config.query);
    let authenticator = Authenticator::new(Accounts::new(state.path()), Some(("ana", "secret")));
    let shared = Shared {
        worker: UserWorker::new(catalog, Arc::clone(&engine), pool, foremen),
        authenticator: Arc::new(authenticator.unwrap()),
        budget: Budget::new(1 << 20, 1 << 28),
        roster: Arc::new(Roster::new(10)),
        identity: config.identity,
        idle_timeout: Duration::ZERO,
        closing: Default::default(),
    };
    let runtime = Builder::new_current_thread().enable_time().build().unwrap();
    Rig {
        shared,
        engine,
        runtime,
        _threads: threads,
        _state: state,
    }
});

fn login() -> proto::UserToBitHandshake {
    Login::new("127.0.0.1", 0, "ana", "secret").handshake()
}

/// Logs in with `hello`, and reads `query` to its end.
fn converse(hello: &proto::UserToBitHandshake, query: &RunQuery) {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    let request = |call| Header::new(RpcMode::Request, 1, call);
    let client = async {
        let mut frames = Framed::new(ours, FrameCodec::new(MAX_FRAME, None));
        let _ = frames
            .send(Frame::new(request(RpcType::Handshake), hello))
            .await;
        let _ = frames
            .send(Frame::new(request(RpcType::RunQuery), query))
            .await;
        while let Some(Inbound::Frame(frame, _)) = frames.next().await.map(Result::unwrap) {
            if frame.header.rpc_type == i32::from(RpcType::QueryResult) {
                let end = proto::QueryResult::decode(frame.body).unwrap();
                assert!(
                    end.error
                        .iter()
                        .all(|error| error.error_type() != ErrorType::System),
                    "{end:?}"
                );
                return;
            }
        }
    };
    RIG.runtime.block_on(async {
        let arrival = Arrival {
            id: 1,
            address: ([127, 0, 0, 1], 0).into(),
            is_tls: false,
            handshake_by: Instant::now() + PATIENCE,
        };
        let server = gangway::rpc::serve(&RIG.shared, Box::new(theirs), arrival);
        let _ = timeout(PATIENCE, futures::future::join(server, client)).await;
    });
}

fn run_sql(text: &str) -> RunQuery {
    RunQuery {
        r#type: Some(QueryType::Sql.into()),
        plan: Some(text.to_owned()),
        ..RunQuery::default()
    }
}

fn run_prepared(handle: &[u8], parameters: Vec<proto::ParameterValue>) -> RunQuery {
    RunQuery {
        r#type: Some(QueryType::PreparedStatement.into()),
        prepared_statement_handle: Some(proto::PreparedStatementHandle {
            server_info: Some(handle.to_vec()),
        }),
        parameters,
        ..RunQuery::default()
    }
}

/// However the bytes arrive they give the same frames, which survive being written.
fn frames(input: &[u8]) {
    fn decode<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Vec<Frame> {
        let (mut codec, mut buffer, mut frames) =
            (FrameCodec::new(4096, None), BytesMut::new(), Vec::new());
        for piece in pieces {
            buffer.extend_from_slice(piece);
            loop {
                match codec.decode(&mut buffer) {
                    Ok(Some(Inbound::Frame(frame, _))) => frames.push(frame),
                    Ok(Some(Inbound::Skipped { .. })) => {}
                    Ok(None) => break,
                    Err(_) => return frames,
                }
            }
        }
        frames
    }
    let whole = decode([input].into_iter());
    assert_eq!(whole, decode(input.chunks(input.len() % 7 + 1)));
    for frame in whole.into_iter().filter(|frame| frame.size() < 4000) {
        let written: Vec<Bytes> = frame.clone().into_chunks().collect();
        assert_eq!(decode(written.iter().map(|chunk| &chunk[..])), [frame]);
    }
}

/// It gets the right password, since a wrong one is answered slowly on purpose.
fn handshake(input: &[u8]) {
    if let Ok(mut hello) = proto::UserToBitHandshake::decode(input) {
        let valid = login();
        hello.credentials = valid.credentials;
        hello
            .properties
            .get_or_insert_default()
            .properties
            .extend(valid.properties.unwrap().properties);
        converse(&hello, &run_sql("SELECT CURRENT_SCHEMA, ARRAY[1.5]"));
    }
}

/// Takes a `RunQuery`, whose text picks the statement and may name a time zone.
fn parameters(input: &[u8]) {
    let Ok(RunQuery {
        mut parameters,
        plan,
        ..
    }) = RunQuery::decode(input)
    else {
        return;
    };
    let (mut hello, zone) = (login(), plan.unwrap_or_default());
    let statements = [
        "SELECT ?",
        "SELECT CAST(? AS VARCHAR)",
        "SELECT * FROM samples.planets WHERE name = ?",
        "SELECT 1 LIMIT ?",
    ];
    let handle = serde_json::json!({"sql": statements[input.len() % 4], "schema": [], "quoting": gangway::names::Quoting::default()});
    let property = proto::Property {
        key: "parameter_time_zone".to_owned(),
        value: zone,
    };
    hello
        .properties
        .get_or_insert_default()
        .properties
        .push(property);
    parameters.truncate(1);
    converse(
        &hello,
        &run_prepared(handle.to_string().as_bytes(), parameters),
    );
}

fn handles(input: &[u8]) {
    converse(&login(), &run_prepared(input, Vec::new()));
}

fn sql(input: &[u8]) {
    if let Ok(text) = str::from_utf8(input) {
        gangway::sql::split_script(text);
        converse(&login(), &run_sql(text));
    }
}

/// Takes a format or a pattern, then a line break and a value.
fn formats(input: &[u8]) {
    static CALLS: LazyLock<Vec<Arc<dyn PhysicalExpr>>> = LazyLock::new(|| {
        let (state, schema) = (
            RIG.engine.state(),
            DFSchema::try_from(format_row("", "").schema()).unwrap(),
        );
        let parsers = [
            "to_date",
            "to_time",
            "to_timestamp",
            "drill_to_timestamp",
            "to_number",
            "regexp_like",
            "like",
            "similar_to",
        ];
        let printers = [
            ("to_char", "moment"),
            ("drill_to_char", "moment"),
            ("to_char", "number"),
        ];
        let calls = parsers
            .map(|name| (name, "text"))
            .into_iter()
            .chain(printers)
            .map(|(name, value)| {
                let call = state
                    .udf(name)
                    .unwrap()
                    .call(vec![col(value), col("format")]);
                state.create_physical_expr(call, &schema).unwrap()
            });
        calls.collect()
    });
    if let Some((format, value)) = str::from_utf8(input)
        .ok()
        .and_then(|text| text.split_once('\n'))
    {
        let row = format_row(format, value);
        CALLS.iter().for_each(|call| drop(call.evaluate(&row)));
    }
}

fn format_row(format: &str, value: &str) -> RecordBatch {
    let columns: [(_, ArrayRef); 4] = [
        ("format", Arc::new(StringArray::from(vec![format]))),
        ("text", Arc::new(StringArray::from(vec![value]))),
        (
            "number",
            Arc::new(Float64Array::from(vec![value.parse().unwrap_or(-1234.5)])),
        ),
        (
            "moment",
            Arc::new(TimestampMillisecondArray::from(vec![
                value.parse().unwrap_or(1_710_073_845_123),
            ])),
        ),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

//! Logging in, and what the first message settles.

use gangway::client::{Client, Login};
use gangway::rpc::batch::Format;
use gangway::rpc::proto::{self, HandshakeStatus, Property, RecordBatchFormat};

use crate::harness::{PASSWORD, Server, Setup, rows, write_file};
use crate::peer::Peer;

fn property(key: &str, value: &str) -> Property {
    Property {
        key: key.to_owned(),
        value: value.to_owned(),
    }
}

#[tokio::test]
async fn the_reply_names_the_server_its_methods_and_the_format() {
    let cases = [
        ("", "Gangway (Dremio-compatible)", "25.2.0"),
        ("Dremio Server 24.3.2", "Dremio Server", "24.3.2"),
    ];
    for (identity, name, version) in cases {
        let server = Setup::new().env("GANGWAY_IDENTITY", identity).start();
        let reply = Peer::connect(&server)
            .await
            .greet(&server.login().handshake())
            .await;
        assert_eq!(reply.record_batch_format(), RecordBatchFormat::Dremio230);
        assert_eq!(
            reply.supported_methods,
            [3, 4, 11, 14, 15, 16, 17, 22, 24, 8]
        );
        let infos = reply.server_infos.unwrap();
        assert_eq!((infos.name(), infos.version()), (name, version));
        assert_eq!(infos.version_qualifier(), env!("CARGO_PKG_VERSION"));
        assert_eq!(
            rows(&server.client().await, "SELECT version FROM sys.version").await,
            [version]
        );
    }
}

#[tokio::test]
async fn a_refusal_has_a_status_and_a_reason_and_ends_the_connection() {
    use HandshakeStatus::*;
    let server = Server::start();
    let with = |extra: Property| {
        let mut hello = server.login().handshake();
        hello.properties.as_mut().unwrap().properties.push(extra);
        hello
    };
    let cases = [
        (
            proto::UserToBitHandshake {
                rpc_version: Some(4),
                ..server.login().handshake()
            },
            RpcVersionMismatch,
            "version 5",
        ),
        (
            with(property("PASSWORD", "wrong")),
            AuthFailed,
            "name or password is wrong",
        ),
        (
            with(property("password", "")),
            AuthFailed,
            "name or password is wrong",
        ),
        (
            Login {
                user: "nobody".into(),
                ..server.login()
            }
            .handshake(),
            AuthFailed,
            "name or password is wrong",
        ),
        (
            with(property("impersonation_target", "bo")),
            AuthFailed,
            "impersonation_target",
        ),
        (
            with(property("quoting", "CURLY")),
            UnknownFailure,
            "quoting",
        ),
        (
            with(property("parameter_time_zone", "Mars")),
            UnknownFailure,
            "parameter_time_zone",
        ),
        (
            with(property("padding", &"x".repeat(20_000))),
            UnknownFailure,
            "16 KiB",
        ),
    ];
    for (hello, status, reason) in cases {
        let mut peer = Peer::connect(&server).await;
        let reply = peer.greet(&hello).await;
        assert_eq!(reply.status(), status, "{reason}");
        assert!(reply.error_message().contains(reason), "{reply:?}");
        assert!(!reply.supported_methods.is_empty());
        assert_eq!(peer.receive().await, None);
    }
    assert!(!server.log().contains(PASSWORD));
}

#[tokio::test]
async fn nothing_is_answered_before_a_handshake() {
    let server = Setup::new()
        .env("GANGWAY_RPC__HANDSHAKE_TIMEOUT", "200ms")
        .start();
    let mut eager = Peer::connect(&server).await;
    eager.run(1, "SELECT 1").await;
    assert_eq!(eager.receive().await, None);

    for start in [&[][..], &[0x20, 0x0a]] {
        let mut silent = Peer::connect(&server).await;
        silent.send_bytes(start).await;
        assert_eq!(silent.receive().await, None);
    }
}

#[tokio::test]
async fn properties_set_the_schema_and_the_quoting() {
    let server = Setup::new().source("lake").start();
    write_file(&server.path("lake/eu.west/t.csv"), "a b\n7\n");
    let cases = [
        (Format::Dremio23, None, r#"SELECT "a b" FROM t"#),
        (
            Format::Dremio23,
            Some(("Quoting", "bracket")),
            "SELECT [a b] FROM t",
        ),
        (
            Format::Drill { var_decimal: true },
            None,
            "SELECT `a b` FROM t",
        ),
        (
            Format::Drill { var_decimal: true },
            Some(("quoting_identifiers", "\"")),
            r#"SELECT "a b" FROM t"#,
        ),
    ];
    for (format, quoting, sql) in cases {
        let properties = [("schema", r#"lake."eu.west""#)].into_iter().chain(quoting);
        let properties = properties
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        let client = Client::connect(&Login {
            format,
            properties,
            ..server.login()
        })
        .await
        .unwrap();
        assert_eq!(rows(&client, sql).await, ["7"]);
    }
}

//! TLS on the user port, and clients that bring the wrong protocol to it.

use std::path::Path;

use gangway::client::{Client, Login};

use crate::harness::{Server, Setup, eventually, rows, series, write_file};
use crate::peer::Peer;

/// Writes a new certificate and key for the server, and a copy to trust.
pub fn issue(setup: &Setup, trusted_copy: &str) {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    write_file(&setup.path(trusted_copy), issued.cert.pem());
    write_file(&setup.path("certificate.pem"), issued.cert.pem());
    write_file(&setup.path("key.pem"), issued.signing_key.serialize_pem());
}

pub fn certified(setup: Setup) -> Setup {
    issue(&setup, "first.pem");
    let [certificate, key] =
        ["certificate.pem", "key.pem"].map(|file| setup.path(file).display().to_string());
    setup
        .env("GANGWAY_TLS__CERTIFICATE", &certificate)
        .env("GANGWAY_TLS__KEY", &key)
}

async fn connect(server: &Server, trusting: &Path) -> Option<Client> {
    Client::connect(&Login {
        tls_ca: Some(trusting.to_owned()),
        ..server.login()
    })
    .await
    .ok()
}

#[tokio::test]
async fn certificates_reload_under_open_connections() {
    let server = certified(Setup::new()).start();
    let (first, second) = (server.path("first.pem"), server.path("second.pem"));
    let early = connect(&server, &first).await.unwrap();
    assert_eq!(
        rows(&early, "SELECT tls FROM sys.connections").await,
        ["true"]
    );

    write_file(&server.path("key.pem"), "half written");
    assert!(connect(&server, &first).await.is_some());
    issue(&server.setup, "second.pem");
    assert!(connect(&server, &first).await.is_none() && connect(&server, &second).await.is_some());
    assert_eq!(
        rows(&early, &format!("SELECT * FROM {}", series(300_000)))
            .await
            .len(),
        300_000
    );
}

#[test]
fn a_key_that_does_not_fit_stops_the_start() {
    let setup = certified(Setup::new());
    write_file(
        &setup.path("key.pem"),
        rcgen::KeyPair::generate().unwrap().serialize_pem(),
    );
    assert!(
        setup
            .try_start()
            .err()
            .unwrap()
            .contains("certificate and key are unusable")
    );
}

#[tokio::test]
async fn the_wrong_protocol_logs_one_line_that_says_what_to_change() {
    let (plain, secure) = (Server::start(), certified(Setup::new()).start());
    let cases: [(&Server, &[u8], &str); 4] = [
        (&plain, &[0x16, 0x03, 0x01, 0x02, 0x00], "drop ssl=true"),
        (&plain, b"GET / HTTP/1.1\r\n\r\n", "metrics port"),
        (&plain, b"PRI * HTTP/2.0\r\n\r\n", "jdbc:dremio:direct="),
        (&secure, &[0xa9, 0x01, 0x0a, 0x06], "Add ssl=true"),
    ];
    for (server, first_bytes, advice) in cases {
        let lines_before = server.log().lines().count();
        let mut peer = Peer::connect(server).await;
        peer.send_bytes(first_bytes).await;
        assert_eq!(peer.receive().await, None);
        eventually(advice, async || server.log().contains(advice)).await;
        assert_eq!(server.log().lines().count(), lines_before + 1);
    }
}

//! `gangway user`, the first admin, and what a running server makes of them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use gangway::client::{Client, Login};
use gangway::error::ErrorKind;

use crate::harness::{PASSWORD, Server, Setup, endless, eventually, write_file};

async fn can_log_in(server: &Server, user: &str, password: &str) -> bool {
    Client::connect(&Login::new("127.0.0.1", server.port(), user, password))
        .await
        .is_ok()
}

#[tokio::test]
async fn accounts_are_added_changed_and_removed_under_a_running_server() {
    let server = Server::start();
    let user = |arguments: &[&str], input: &str| {
        let output = server.setup.user(arguments, input);
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() {
            Ok(text)
        } else {
            Err(text)
        }
    };
    user(&["add", "Bo"], "first secret\r\n").unwrap();
    user(&["add", "cy", "--admin"], "x").unwrap();
    assert_eq!(user(&["list"], "").unwrap(), "Bo\tuser\ncy\tadmin\n");
    assert!(
        user(&["add", "BO"], "x")
            .unwrap_err()
            .contains("already exists")
    );
    assert!(
        user(&["add", "di"], "\n")
            .unwrap_err()
            .contains("may not be empty")
    );
    assert!(user(&["remove", "di"], "").unwrap_err().contains("no user"));
    assert!(can_log_in(&server, "bo", "first secret").await);
    let stored = fs::read_to_string(server.path("state/accounts.json")).unwrap();
    assert!(stored.contains("$argon2id$") && !stored.contains("first secret"));

    user(&["passwd", "bo"], "second").unwrap();
    assert!(
        !can_log_in(&server, "bo", "first secret").await
            && can_log_in(&server, "bo", "second").await
    );
    user(&["remove", "bo"], "").unwrap();
    assert!(!can_log_in(&server, "bo", "second").await);
}

#[tokio::test]
async fn a_removal_or_a_new_password_ends_that_users_connections() {
    let server = Server::start();
    let bystander = server.client_as("cy").await;
    for change in ["passwd", "remove"] {
        let client = server.client_as("bo").await;
        let mut live = client.query(&endless()).await.unwrap();
        assert!(
            server
                .setup
                .user(&[change, "bo"], PASSWORD)
                .status
                .success()
        );
        assert_eq!(
            live.collect().await.unwrap_err().kind,
            ErrorKind::Permission
        );
        assert_eq!(
            client.collect("SELECT 1").await.unwrap_err().kind,
            ErrorKind::Connection
        );
    }
    eventually("one connection", async || {
        server.metric("connections_active") == 1.0
    })
    .await;
    bystander.collect("SELECT 1").await.unwrap();
}

#[tokio::test]
async fn the_first_start_makes_an_admin_whose_password_stays_out_of_the_log() {
    let server = Setup::new()
        .env("GANGWAY_USER", "")
        .env("GANGWAY_PASSWORD", "")
        .start();
    let file = server.path("state/admin-password");
    let password = fs::read_to_string(&file).unwrap().trim().to_owned();
    for private in [
        &file,
        &server.path("state/accounts.json"),
        &server.path("state"),
    ] {
        assert_eq!(
            fs::metadata(private).unwrap().permissions().mode() & 0o077,
            0,
            "{private:?}"
        );
    }
    assert!(server.log().contains("admin-password") && !server.log().contains(&password));

    let server = server.kill().start();
    assert!(can_log_in(&server, "admin", &password).await);
    server.setup.user(&["passwd", "admin"], "chosen");
    assert!(!file.exists());
}

#[tokio::test]
async fn accounts_of_format_1_open_and_a_newer_format_is_refused() {
    let setup = Setup::new();
    write_file(
        &setup.path("state/accounts.json"),
        include_str!("../state/accounts-1.json"),
    );
    let server = setup.start();
    assert!(can_log_in(&server, "bo", "stored by format 1").await);

    let setup = server.kill();
    write_file(
        &setup.path("state/accounts.json"),
        r#"{"format": 2, "people": []}"#,
    );
    assert!(setup.try_start().err().unwrap().contains("has format 2"));
}

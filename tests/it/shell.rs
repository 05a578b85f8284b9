//! `gangway sql` as a script uses it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Output, Stdio};

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};

use crate::harness::{
    ADMIN, PASSWORD, Server, Setup, eventually, gangway, run, series, write_file,
};

fn anonymous(server: &Server) -> Command {
    let mut command = gangway();
    command.args(["sql", "--port", &server.port().to_string(), "--state-dir"]);
    command.arg(server.path("state"));
    command
}

fn shell(server: &Server, arguments: &[&str]) -> Command {
    let mut command = anonymous(server);
    command
        .args(["--user", ADMIN])
        .args(arguments)
        .env("GANGWAY_PASSWORD", PASSWORD);
    command
}

/// The exit code, stdout and stderr.
fn outcome(command: &mut Command, input: &str) -> (i32, String, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = run(command, input);
    let [stdout, stderr] = [stdout, stderr].map(|text| String::from_utf8(text).unwrap());
    (status.code().unwrap(), stdout, stderr)
}

fn success(stdout: &str) -> (i32, String, String) {
    (0, stdout.to_owned(), String::new())
}

#[test]
fn a_command_prints_only_its_result_in_each_format() {
    let server = Server::start();
    let sql = r#"SELECT 1 AS n, '東京🙂' AS "größe", DATE '2024-02-29' AS d, ARRAY[1.50] AS a"#;
    let cases = [
        (
            "table",
            " n | größe  | d          | a\n---+--------+------------+--------\n 1 | 東京🙂 | 2024-02-29 | [1.50]\n",
        ),
        ("csv", "n,größe,d,a\n1,東京🙂,2024-02-29,[1.50]\n"),
        (
            "json",
            "[\n{\"n\":1,\"größe\":\"東京🙂\",\"d\":\"2024-02-29\",\"a\":[1.50]}\n]\n",
        ),
    ];
    for (format, expected) in cases {
        let mut command = shell(&server, &["--format", format, "-c", sql]);
        assert_eq!(outcome(&mut command, ""), success(expected), "{format}");
    }
}

#[test]
fn a_script_runs_as_an_editor_saves_it() {
    let server = Server::start();
    let script = "\u{feff}-- one; two\r\nSELECT ';' AS a;\r\n/* ; */ SELECT\r\n2 AS b\r\n-- end";
    let mut command = shell(&server, &["--format", "csv"]);
    assert_eq!(outcome(&mut command, script), success("a\n\";\"\nb\n2\n"));
    assert_eq!(outcome(&mut command, "-- nothing\n"), success(""));
}

#[test]
fn a_script_stops_at_its_first_failure() {
    let server = Server::start();
    let script = "SELECT 1 AS a; SELECT * FROM \"no\x1b[2Jwhere\"; SELECT 3 AS c;";
    let (code, stdout, stderr) = outcome(&mut shell(&server, &["--format", "csv"]), script);
    assert_eq!((code, stdout.as_str()), (1, "a\n1\n"));
    assert!(
        stderr.starts_with("Stopped at statement 2 of 3:\nVALIDATION ERROR"),
        "{stderr}"
    );
    assert!(
        stderr.contains("[2Jwhere") && !stderr.contains('\x1b'),
        "{stderr:?}"
    );
}

#[test]
fn json_of_a_query_that_fails_midway_does_not_parse() {
    let server = Server::start();
    let sql = r#"SELECT 1 / (2000000 - "value") AS n FROM TABLE(generate_series(1, 2000000))"#;
    let (code, stdout, stderr) = outcome(&mut shell(&server, &["--format", "json", "-c", sql]), "");
    assert!(code == 1 && stderr.contains("zero"), "{code}: {stderr}");
    assert!(stdout.starts_with("[\n{\"n\":0},\n"));
    assert!(serde_json::from_str::<serde::de::IgnoredAny>(&stdout).is_err());
}

#[test]
fn the_first_admins_password_is_found_in_the_state_folder() {
    let setup = Setup::new()
        .env("GANGWAY_USER", "")
        .env("GANGWAY_PASSWORD", "")
        .source("lake");
    write_file(&setup.path("lake/t.csv"), "n\n7\n");
    let server = setup.start();
    let mut command = anonymous(&server);
    command.args([
        "--schema",
        "lake",
        "--format",
        "csv",
        "-c",
        "SELECT n FROM t",
    ]);
    assert_eq!(outcome(&mut command, ""), success("n\n7\n"));

    let (code, stdout, stderr) = outcome(command.env("GANGWAY_PASSWORD", "wrong guess"), "");
    assert_eq!((code, stdout.as_str()), (1, ""));
    assert!(
        stderr.contains("PERMISSION") && !stderr.contains("wrong guess"),
        "{stderr}"
    );
}

#[test]
fn tls_trusts_only_the_given_certificate_and_names_a_common_mistake() {
    let setup = Setup::new();
    let [ours, key, other] =
        ["ours.pem", "key.pem", "other.pem"].map(|name| setup.path(name).display().to_string());
    let issue = |file: &str, is_ca| {
        let mut parameters = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
        parameters.is_ca = is_ca;
        let pair = KeyPair::generate().unwrap();
        write_file(file.as_ref(), parameters.self_signed(&pair).unwrap().pem());
        write_file(key.as_ref(), pair.serialize_pem());
    };
    issue(&other, IsCa::NoCa);
    issue(&ours, IsCa::NoCa);
    let server = setup
        .env("GANGWAY_TLS__CERTIFICATE", &ours)
        .env("GANGWAY_TLS__KEY", &key)
        .start();

    let trusting = |file| {
        outcome(
            &mut shell(&server, &["--tls-ca", file, "--format", "csv"]),
            "SELECT 1 AS n",
        )
    };
    assert_eq!(trusting(&ours), success("n\n1\n"));
    let (code, _, stderr) = trusting(&other);
    assert!(code == 1 && stderr.contains("certificate"), "{stderr}");
    issue(&ours, IsCa::Ca(BasicConstraints::Unconstrained));
    let (code, _, stderr) = trusting(&ours);
    assert!(code == 1 && stderr.contains("CA:FALSE"), "{stderr}");
}

#[tokio::test]
async fn rows_stream_and_a_closed_pipe_quietly_ends_the_query() {
    let server = Server::start();
    let endless = format!("SELECT * FROM {}", series(1 << 60));
    for format in ["table", "csv", "json"] {
        let mut command = shell(&server, &["--format", format, "-c", &endless]);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert_eq!(lines.take(5_000).count(), 5_000);
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), output.stderr),
            (Some(141), Vec::new()),
            "{format}"
        );
    }
    eventually("the queries end", async || {
        server.metric("jobs_active") == 0.0
    })
    .await;
}

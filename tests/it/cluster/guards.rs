//! Whom a worker serves, and which workers a coordinator uses.

use std::convert::Infallible;
use std::fs;

use gangway::cluster::BUILD;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tonic::body::Body;
use tonic::transport::Endpoint;
use tonic::{Code, Status};
use tower::ServiceExt;

use super::{SECRET, coordinator_of, node, three_workers, until_ready, worker};
use crate::harness::{Server, Setup, eventually, rows, write_file};
use crate::tls::{certified, issue};

const SHUFFLING: &str = "SELECT n % 2, sum(n) FROM lake.t GROUP BY 1 ORDER BY 1";

/// A coordinator's setup with the table `lake.t`, and the flag that serves the same.
fn lake() -> (Setup, [String; 2]) {
    let setup = Setup::new().source("lake");
    for part in 1..=6 {
        write_file(
            &setup.path(&format!("lake/t/part-{part}.csv")),
            format!("n\n{part}\n"),
        );
    }
    let source = format!("lake={}", setup.path("lake").display());
    (setup, ["--source".to_owned(), source])
}

async fn until_status_has(coordinator: &Server, words: &str) {
    let client = coordinator.client().await;
    let sql = "SELECT status FROM sys.nodes WHERE NOT is_coordinator";
    eventually(words, async || {
        rows(&client, sql).await.concat().contains(words)
    })
    .await;
}

#[tokio::test]
async fn sys_nodes_shows_each_worker_once_by_address_or_by_name() {
    let workers = three_workers(|setup| setup);
    let ports: Vec<_> = workers
        .iter()
        .map(|it| it.address("worker").port())
        .collect();
    let ready = format!(
        "gangway ready worker=127.0.0.1:{} metrics={}\n",
        ports[0],
        workers[0].address("metrics")
    );
    assert_eq!(workers[0].ready_line, ready);
    let names = format!("localhost:{},localhost:{}", ports[0], ports[2]);
    let setup = Setup::new().env("GANGWAY_CLUSTER__WORKERS", &names);
    let coordinator = coordinator_of(&workers[..2], setup).start();
    until_ready(&coordinator, 3).await;
    let sql = "SELECT \"current\", is_coordinator, user_port, fabric_port, configured_max_width
        FROM sys.nodes WHERE status = 'up' AND version IS NOT NULL AND started_ts IS NOT NULL";
    let mut expected = vec![format!("true|true|{}|NULL|2", coordinator.port())];
    let sorted = itertools::sorted(&ports);
    expected.extend(sorted.map(|port| format!("false|false|NULL|{port}|2")));
    assert_eq!(rows(&coordinator.client().await, sql).await, expected);
}

#[test]
fn a_node_without_a_secret_or_without_tls_does_not_start() {
    let no_secret = |setup: Setup| setup.env("GANGWAY_CLUSTER_SECRET", "");
    let exposed = worker()
        .args(["--bind", "0.0.0.0"])
        .env("GANGWAY_ALLOW_PLAINTEXT", "true");
    for (setup, advice) in [
        (no_secret(worker()), "GANGWAY_CLUSTER_SECRET"),
        (
            no_secret(Setup::new()).args(["--worker", "127.0.0.1:1"]),
            "GANGWAY_CLUSTER_SECRET",
        ),
        (exposed, "tls.certificate"),
        (certified(worker()), "cluster.tls_authority"),
    ] {
        let log = setup.try_start().err().unwrap();
        assert!(log.contains(advice), "{log}");
    }
}

#[tokio::test]
async fn the_secret_is_not_sent_beyond_loopback_without_tls() {
    let worker = worker().start();
    // This address is not loopback, and still leads nowhere but to this machine.
    let address = format!("0.0.0.0:{}", worker.address("worker").port());
    let coordinator = node(Setup::new()).args(["--worker", &address]).start();
    until_status_has(&coordinator, "needs TLS; set cluster.tls_authority").await;
    assert_eq!(worker.metric("connections_active"), 0.0);
}

#[test]
fn workers_share_a_state_folder_with_their_coordinator() {
    let coordinator = Server::start();
    let mut workers = three_workers(|setup| setup.state_of(&coordinator));
    assert!(
        workers
            .iter()
            .all(|it| it.get("/health/ready").contains("200 OK"))
    );
    let spills = || {
        fs::read_dir(coordinator.path("state/workers/2/spill"))
            .unwrap()
            .count()
    };
    assert_eq!(spills(), 1);
    // What a killed worker spilled goes when its place is taken again.
    let _again = workers.pop().unwrap().kill().start();
    assert_eq!(spills(), 1);
}

#[tokio::test]
async fn another_secret_gets_no_task_and_neither_secret_is_logged() {
    let (setup, source) = lake();
    let traced = |setup: Setup| setup.env("GANGWAY_LOG__LEVEL", "trace");
    let other = traced(worker()).env("GANGWAY_CLUSTER_SECRET", "another secret");
    let workers = [other.args(source.each_ref().map(String::as_str)).start()];
    let coordinator = coordinator_of(&workers, traced(setup)).start();
    until_status_has(&coordinator, "down: it has another GANGWAY_CLUSTER_SECRET").await;
    assert_eq!(
        rows(&coordinator.client().await, SHUFFLING).await,
        ["0|12", "1|9"]
    );
    assert_eq!(workers[0].metric("worker_tasks_total"), 0.0);
    for log in [coordinator.log(), workers[0].log()] {
        assert!(
            !log.contains(SECRET) && !log.contains("another secret") && !log.contains("Bearer")
        );
    }
}

#[tokio::test]
async fn another_build_is_refused_by_name_on_both_sides() {
    // A worker of another build, as far as a health check can tell.
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (seen, mut headers) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        loop {
            let seen = seen.clone();
            let answer = service_fn(move |request: Request<_>| {
                let _ = seen.send(request.headers().clone());
                let reply = Response::builder().header("gangway-build", "0.0.9+0");
                std::future::ready(Ok::<_, Infallible>(reply.body(Body::empty()).unwrap()))
            });
            let socket = TokioIo::new(listener.accept().await.unwrap().0);
            tokio::spawn(
                http2::Builder::new(TokioExecutor::new()).serve_connection(socket, answer),
            );
        }
    });
    let coordinator = node(Setup::new()).args(["--worker", &address]).start();
    let refusal = format!("down: it runs Gangway 0.0.9+0, and the coordinator runs {BUILD}");
    until_status_has(&coordinator, &refusal).await;

    let (worker, mut headers) = (worker().start(), headers.recv().await.unwrap());
    let channel = Endpoint::new(format!("http://{}", worker.address("worker")))
        .unwrap()
        .connect_lazy();
    let offer_a_task = async |headers: &hyper::HeaderMap| {
        let request = Request::post("/worker.WorkerService/CoordinatorChannel");
        let mut request = request.body(Body::empty()).unwrap();
        request.headers_mut().clone_from(headers);
        let reply = channel.clone().oneshot(request).await.unwrap();
        Status::from_header_map(reply.headers()).unwrap()
    };
    headers.insert("gangway-build", "0.0.9+0".parse().unwrap());
    let refusal = format!("it runs Gangway {BUILD}, and its caller runs 0.0.9+0");
    assert_eq!(offer_a_task(&headers).await.message(), refusal);
    headers.insert("gangway-build", BUILD.parse().unwrap());
    headers.remove("authorization");
    assert_eq!(offer_a_task(&headers).await.code(), Code::Unauthenticated);
}

#[tokio::test]
async fn only_workers_with_a_querys_sources_get_its_tasks() {
    let (setup, source) = lake();
    let workers = [
        worker().start(),
        worker().args(source.each_ref().map(String::as_str)).start(),
    ];
    let coordinator = coordinator_of(&workers, setup).start();
    until_ready(&coordinator, 2).await;
    assert_eq!(
        rows(&coordinator.client().await, SHUFFLING).await,
        ["0|12", "1|9"]
    );
    assert_eq!(
        workers
            .each_ref()
            .map(|it| it.metric("worker_scanned_rows_total")),
        [0.0, 6.0]
    );
}

#[tokio::test]
async fn nodes_call_each_other_over_tls_and_check_the_certificate() {
    let (setup, source) = lake();
    issue(&setup, "trusted.pem");
    let path = |file| setup.path(file).display().to_string();
    let workers = three_workers(|it| {
        it.args(source.each_ref().map(String::as_str))
            .env("GANGWAY_TLS__CERTIFICATE", &path("certificate.pem"))
            .env("GANGWAY_TLS__KEY", &path("key.pem"))
            .env("GANGWAY_CLUSTER__TLS_AUTHORITY", &path("trusted.pem"))
    });
    let trusted = path("trusted.pem");
    let trusting = setup.env("GANGWAY_CLUSTER__TLS_AUTHORITY", &trusted);
    let coordinator = coordinator_of(&workers, trusting).start();
    until_ready(&coordinator, 3).await;
    assert_eq!(
        rows(&coordinator.client().await, SHUFFLING).await,
        ["0|12", "1|9"]
    );
    assert!(
        workers
            .iter()
            .all(|it| it.metric("worker_tasks_total") == 2.0)
    );
    assert_eq!(coordinator.metric("workers_lost_total"), 0.0);

    let stranger = Setup::new();
    issue(&stranger, "other.pem");
    let other = stranger.path("other.pem").display().to_string();
    let stranger = stranger.env("GANGWAY_CLUSTER__TLS_AUTHORITY", &other);
    until_status_has(
        &coordinator_of(&workers, stranger).start(),
        "invalid peer certificate",
    )
    .await;
    let plain = coordinator_of(&workers, Setup::new()).start();
    until_status_has(&plain, "down: ").await;
    let advised = async || workers[0].log().contains("Set cluster.tls_authority there");
    eventually("the worker logs the remedy", advised).await;
}

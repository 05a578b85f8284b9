//! `kill -9` at random moments of writes. `CRASH_ROUNDS` sets how many.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use gangway::client::Client;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::listed;
use crate::harness::{PASSWORD, Server, Setup, gangway, rows};

const ROWS: usize = 2000;

fn rounds() -> usize {
    std::env::var("CRASH_ROUNDS").map_or(25, |rounds| rounds.parse().unwrap())
}

/// The changes of one step, in order. Each leaves a fact that `facts` finds.
fn changes(step: usize) -> [(String, String); 4] {
    let query =
        format!("SELECT {step} AS step, \"value\" AS n FROM TABLE(generate_series(1, {ROWS}))");
    let table = format!("$scratch|t{step}|TABLE");
    [
        (
            format!("CREATE TABLE $scratch.t{step} AS {query}"),
            table.clone(),
        ),
        (
            format!("INSERT INTO $scratch.log {query}"),
            format!("{step}|{ROWS}"),
        ),
        (
            format!("CREATE VIEW s.v{step} AS {query}"),
            format!("s|v{step}|VIEW"),
        ),
        (format!("DROP TABLE $scratch.t{step}"), table),
    ]
}

async fn facts(client: &Client) -> BTreeSet<String> {
    let inserts = rows(
        client,
        "SELECT step, COUNT(*) FROM $scratch.log GROUP BY step",
    )
    .await;
    listed(client).await.into_iter().chain(inserts).collect()
}

fn toggled(facts: &BTreeSet<String>, fact: &str) -> BTreeSet<String> {
    facts ^ &BTreeSet::from([fact.to_owned()])
}

#[tokio::test]
async fn a_write_is_whole_or_absent_and_stays_once_acknowledged() {
    let mut random = StdRng::seed_from_u64(1);
    let mut server = Server::start();
    let mut client = server.client().await;
    rows(
        &client,
        "CREATE TABLE $scratch.log AS SELECT 0 AS step, CAST(0 AS BIGINT) AS n",
    )
    .await;
    let mut acknowledged = facts(&client).await;
    let mut steps = 1..;
    for _ in 0..rounds() {
        let mut in_doubt = String::new();
        let writing = async {
            for (sql, fact) in steps.by_ref().flat_map(changes) {
                in_doubt = fact;
                rows(&client, &sql).await;
                acknowledged = toggled(&acknowledged, &in_doubt);
            }
        };
        let moment = Duration::from_micros(random.random_range(0..150_000));
        tokio::time::timeout(moment, writing).await.unwrap_err();
        server = server.kill().start();
        client = server.client().await;

        let found = facts(&client).await;
        if found != acknowledged {
            assert_eq!(found, toggled(&acknowledged, &in_doubt));
        }
        if let [schema, name, _] = in_doubt.split('|').collect::<Vec<_>>()[..]
            && found.contains(&in_doubt)
        {
            let count = format!("SELECT COUNT(DISTINCT n) FROM {schema}.{name}");
            assert_eq!(rows(&client, &count).await, [ROWS.to_string()]);
        }
        acknowledged = found;
        let entries = |folder| fs::read_dir(server.path(folder)).unwrap().count();
        assert_eq!(entries("state/scratch/.gangway-drafts"), 0);
        assert_eq!(
            entries("state/views"),
            acknowledged
                .iter()
                .filter(|it| it.ends_with("VIEW"))
                .count()
        );
    }
}

#[test]
fn an_account_is_whole_or_absent_and_stays_once_acknowledged() {
    let (setup, mut random) = (Setup::new(), StdRng::seed_from_u64(2));
    let began = Instant::now();
    assert!(setup.user(&["add", "user-0"], PASSWORD).status.success());
    let (lifetime, mut known) = (began.elapsed(), vec!["user-0".to_owned()]);
    for round in 1..=rounds() {
        let name = format!("user-{round}");
        let mut add = gangway();
        add.args(["user", "add", &name, "--state-dir"])
            .arg(setup.path("state"));
        let mut add = add
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        add.stdin
            .take()
            .unwrap()
            .write_all(PASSWORD.as_bytes())
            .unwrap();
        std::thread::sleep(lifetime.mul_f64(random.random_range(0.5..1.2)));
        add.kill().unwrap();
        let was_acknowledged = add.wait().unwrap().success();

        let list = setup.user(&["list"], "");
        assert!(list.status.success());
        let list = String::from_utf8(list.stdout).unwrap();
        let has = |name: &String| list.split_whitespace().any(|word| word == name);
        if was_acknowledged || has(&name) {
            known.push(name);
        }
        assert!(known.iter().all(has), "{list}");
    }
    assert!(setup.user(&["add", "last"], PASSWORD).status.success());
    let server = setup.start();
    let mut entries = fs::read_dir(server.path("state")).unwrap().flatten();
    assert!(!entries.any(|entry| entry.file_name().to_string_lossy().contains("draft")));
}

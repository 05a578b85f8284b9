//! Runs each sqllogictest file under `tests/slt` on a server of its own,
//! once through each door and once on workers.
//!
//! A cell is the text of `getString` in Dremio's JDBC driver, `NULL` or
//! `(empty)`. The folder `x/` beside `x.slt` is served as `lake`. After
//! `connection drill`, a record runs as Drill's JDBC driver would run it.
//!
//! `SLT` names a file or folder to run in place of all.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::{env, fs};

use arrow::array::RecordBatch;
use async_trait::async_trait;
use gangway::client::{Client, Login};
use gangway::rpc::batch::Format;
use gangway::types::text;
use sqllogictest::{AsyncDB, Connection, DBOutput, DefaultColumnType, Record, Runner};

use crate::cluster::{coordinator_of, three_workers, until_ready};
use crate::flight::Flight;
use crate::harness::{Server, Setup};
use crate::s3_server::S3;

#[derive(Clone, Copy)]
enum Way<'a> {
    Rpc,
    Flight,
    /// Workers cannot read `$scratch`, so queries read a copy of it in this S3.
    Workers(&'a S3),
}

enum Session {
    Rpc(Client),
    Flight(Box<Flight>),
}

/// A failure's text, which is the same through both doors.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Error(String);

#[async_trait]
impl AsyncDB for Session {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let batches = match self {
            Self::Rpc(client) => client.collect(sql).await.map_err(|error| error.to_string()),
            Self::Flight(client) => client
                .collect(sql)
                .await
                .map_err(|status| status.message().to_owned()),
        };
        let batches = batches.map_err(Error)?;
        Ok(DBOutput::Rows {
            types: vec![DefaultColumnType::Any; batches[0].num_columns()],
            rows: batches.iter().flat_map(cells).collect(),
        })
    }

    async fn shutdown(&mut self) {}
}

fn cells(batch: &RecordBatch) -> impl Iterator<Item = Vec<String>> {
    (0..batch.num_rows()).map(|row| {
        let cells = batch
            .columns()
            .iter()
            .map(|column| match text::cell(column, row) {
                None => "NULL".to_owned(),
                Some(text) if text.is_empty() => "(empty)".to_owned(),
                Some(text) => text,
            });
        cells.collect()
    })
}

fn files(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        entries
            .flat_map(|entry| files(&entry.unwrap().path()))
            .collect()
    } else {
        let is_test = path.extension().is_some_and(|extension| extension == "slt");
        Vec::from_iter(is_test.then(|| path.to_owned()))
    }
}

fn server_for(file: &Path) -> Server {
    match file.with_extension("") {
        data if data.is_dir() => {
            Setup::new().args(["--source", &format!("lake={}", data.display())])
        }
        _ => Setup::new().source("lake"),
    }
    .start()
}

fn is_for_drill(record: &Record<DefaultColumnType>) -> bool {
    let (Record::Statement { connection, .. } | Record::Query { connection, .. }) = record else {
        return false;
    };
    matches!(connection, Connection::Named(name) if name == "drill")
}

fn reads_scratch(sql: &str) -> bool {
    ["SELECT", "WITH", "("]
        .iter()
        .any(|start| sql.starts_with(start))
        && sql.contains("$scratch.")
}

/// Goes on after a failure, so that one run shows them all.
async fn failures(file: &Path, server: &Server, way: Way<'_>) -> Vec<String> {
    let [mut dremio, mut drill] =
        [Format::Dremio23, Format::Drill { var_decimal: true }].map(|format| {
            Runner::new(move || async move {
                Ok(match format {
                    Format::Dremio23 if matches!(way, Way::Flight) => {
                        Session::Flight(Box::new(Flight::admin(server).await))
                    }
                    _ => Session::Rpc(
                        Client::connect(&Login {
                            format,
                            ..server.login()
                        })
                        .await
                        .unwrap(),
                    ),
                })
            })
        });
    let mut failures = Vec::new();
    let mut is_copy_stale = true;
    for mut record in sqllogictest::parse_file(file).unwrap() {
        match (way, &mut record) {
            (Way::Workers(s3), Record::Query { sql, .. }) if reads_scratch(sql) => {
                if std::mem::take(&mut is_copy_stale) {
                    s3.put_folder("lake", &server.path("state/scratch")).await;
                }
                *sql = sql.replace("$scratch.", "lake.");
            }
            (_, Record::Statement { sql, .. } | Record::Query { sql, .. }) => {
                is_copy_stale |= sql.contains("$scratch");
            }
            _ => {}
        }
        let runner = if is_for_drill(&record) {
            &mut drill
        } else {
            &mut dremio
        };
        if let Err(failure) = runner.run_async(record).await {
            failures.push(failure.display(false).to_string());
        }
    }
    failures
}

#[tokio::test]
async fn every_file_passes() {
    run_files(async |file| failures(file, &server_for(file), Way::Rpc).await).await;
}

#[tokio::test]
async fn every_file_passes_through_flight() {
    run_files(async |file| failures(file, &server_for(file), Way::Flight).await).await;
}

#[tokio::test]
async fn every_file_passes_on_three_workers() {
    let s3 = S3::start().await;
    let workers = three_workers(|setup| s3.serve(setup));
    let distributed = Cell::new(0.0);
    run_files(async |file| {
        let coordinator = coordinator_of(&workers, s3.serve(Setup::new())).start();
        until_ready(&coordinator, 3).await;
        let failures = failures(file, &coordinator, Way::Workers(&s3)).await;
        distributed.set(distributed.get() + coordinator.metric("distributed_queries_total"));
        failures
    })
    .await;
    // The rest are constants, errors of planning, or of the kinds that stay on the coordinator.
    assert!(distributed.get() >= 370.0, "{distributed:?}");
    for worker in &workers {
        assert!(worker.metric("worker_tasks_total") > 0.0);
    }
}

async fn run_files(run: impl AsyncFn(&Path) -> Vec<String>) {
    let root = env::var_os("SLT").unwrap_or_else(|| "tests/slt".into());
    let mut files = files(Path::new(&root));
    files.sort();
    assert!(!files.is_empty(), "no .slt file in {root:?}");
    let mut failed = Vec::new();
    for file in files {
        failed.extend(run(&file).await);
    }
    assert!(
        failed.is_empty(),
        "{}\n{} records failed",
        failed.join("\n"),
        failed.len()
    );
}

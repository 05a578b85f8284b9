//! Sources in S3, against a real server.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use gangway::client::Client;
use gangway::error::ErrorKind;
use rustix::process::Signal;

use super::{Lake, refuses};
use crate::harness::{Server, Setup, failure, parquet_bytes, rows, start_paused, write_file};
use crate::s3_server::{KEY_ID, S3, SECRET_KEY};

fn numbers(values: impl Iterator<Item = i64>) -> Vec<u8> {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(values));
    parquet_bytes(&RecordBatch::try_from_iter([("n", column)]).unwrap())
}

async fn serving(s3: &S3, setup: Setup) -> (Server, Client) {
    let server = s3.serve(setup).start();
    let client = server.client().await;
    (server, client)
}

#[tokio::test]
async fn a_prefix_reads_as_a_folder_does() {
    let (s3, folder) = (S3::start().await, Lake::start().await);
    let long = (0..400_000).map(|n| format!("{n},\"line\nbreak {n}\"\n"));
    let files = [
        ("top.parquet", numbers(1..4)),
        (
            "long.csv",
            format!("n,text\n{}", long.collect::<String>()).into(),
        ),
        (
            "packed.json.zst",
            zstd::encode_all(&b"{\"a\": 1}"[..], 0).unwrap(),
        ),
        ("Team A/Größe 100%+#1.csv", b"a;b\n1;x\n".into()),
        (
            "sales/year=2024/city=S%C3%A3o Paulo/part-0.parquet",
            numbers(0..5),
        ),
        ("sales/year=2025/city=Oslo/part-0.parquet", numbers(5..7)),
        ("sales/_temporary/part-1.parquet", b"unfinished".into()),
        ("sales/_SUCCESS", Vec::new()),
        ("ice/metadata/v1.metadata.json", b"{}".into()),
        ("ice/data/part-0.parquet", numbers(0..1)),
        ("broken.parquet", b"PAR1 and no more".into()),
        ("empty.csv", Vec::new()),
    ];
    for (name, contents) in files {
        folder.write(name, contents);
    }
    s3.put_folder("lake", &folder.path("")).await;
    s3.put("lakeside/other.csv", "a\n1\n").await;
    let (_server, client) = serving(&s3, Setup::new()).await;
    for sql in [
        "SELECT * FROM lake.TOP",
        "SELECT count(*), sum(n), max(text) FROM lake.long WHERE text LIKE 'line%'",
        "SELECT * FROM lake.packed",
        "SELECT * FROM lake.\"Team A\".\"Größe 100%+#1\"",
        "SELECT * FROM lake.sales ORDER BY n",
        "SELECT sum(n) FROM lake.sales.\"year=2025\"",
        "SELECT TABLE_SCHEMA, TABLE_NAME FROM INFORMATION_SCHEMA.\"TABLES\"",
        "SELECT TABLE_NAME, COLUMN_NAME, DATA_TYPE FROM INFORMATION_SCHEMA.COLUMNS",
        "SHOW SCHEMAS",
    ] {
        let expected = folder.rows(sql).await;
        assert!(!expected.is_empty(), "{sql}");
        assert_eq!(rows(&client, sql).await, expected, "{sql}");
    }
    for table in ["ice", "broken", "empty", "tops", "other", "\"..\".lakeside"] {
        let sql = format!("SELECT * FROM lake.{table}");
        let expected = failure(&folder.client, &sql).await;
        assert_eq!(failure(&client, &sql).await, expected);
    }
    refuses(&client, "CREATE TABLE lake.t AS SELECT 1 a", &["lake"]).await;
}

#[tokio::test]
async fn more_than_a_page_of_objects_is_listed_and_pruned() {
    let s3 = S3::start().await;
    let days = (0..1100).map(|day| {
        let key = format!("lake/log/day={day}/part-0.parquet");
        (key, numbers(day..day + 2))
    });
    let tables = (0..1050).map(|n| (format!("lake/flat/t{n}.csv"), format!("a\n{n}\n").into()));
    s3.put_all(days.chain(tables)).await;
    let (_server, client) = serving(&s3, Setup::new()).await;
    for (sql, expected) in [
        (
            "SELECT count(DISTINCT \"day\"), sum(n) FROM lake.log",
            "1100|1210000",
        ),
        ("SELECT count(*), sum(a) FROM lake.flat", "1050|550725"),
        ("SELECT a FROM lake.flat.t999", "999"),
        (
            "SELECT count(*) FROM INFORMATION_SCHEMA.\"TABLES\" WHERE TABLE_SCHEMA = 'lake.flat'",
            "1050",
        ),
    ] {
        assert_eq!(rows(&client, sql).await, [expected], "{sql}");
    }
    let pruned = "EXPLAIN PLAN FOR SELECT n FROM lake.log WHERE \"day\" = 1099";
    let plan = rows(&client, pruned).await.concat();
    assert!(
        plan.contains("[[lake/log/day=1099/part-0.parquet]]"),
        "{plan}"
    );
}

#[tokio::test]
async fn caches_follow_the_etag() {
    let s3 = S3::start().await;
    let (server, client) = serving(&s3, Setup::new()).await;
    let total = async || rows(&client, "SELECT sum(n + 0) FROM lake.t").await;
    s3.put("lake/t/part-0.parquet", numbers(1..3)).await;
    assert_eq!([total().await, total().await], [["3"], ["3"]]);
    assert_eq!(server.metric("plan_cache_hits_total"), 1.0);
    assert!(server.metric("column_cache_bytes") > 0.0);

    // The same size, within the same second.
    s3.put("lake/t/part-0.parquet", numbers(2..4)).await;
    assert_eq!(total().await, ["5"]);
    s3.put("lake/t/part-1.parquet", numbers(10..11)).await;
    assert_eq!(total().await, ["15"]);
    s3.delete("lake/t/part-0.parquet").await;
    assert_eq!(total().await, ["10"]);

    s3.put("lake/u.parquet", numbers(1..3)).await;
    let paused = start_paused(&server, "SELECT sum(n + 0) FROM lake.u").await;
    s3.put("lake/u.parquet", numbers(2..4)).await;
    let error = paused.resume().await.unwrap_err();
    assert!(
        error.message.contains("lake/u.parquet: it changed"),
        "{error}"
    );
}

#[tokio::test]
async fn a_server_that_stops_mid_query_is_an_error_and_is_used_again() {
    let mut s3 = S3::start().await;
    let parts = (0..8).map(|part| (format!("lake/t/part-{part}.parquet"), numbers(0..1000)));
    s3.put_all(parts).await;
    let (server, client) = serving(&s3, Setup::new().env("AWS_TIMEOUT", "2s")).await;
    let sql = "SELECT sum(n + 0) FROM lake.t";
    for hangs in [true, false] {
        let paused = start_paused(&server, sql).await;
        match hangs {
            true => s3.signal(Signal::STOP),
            false => s3.kill(),
        }
        let error = paused.resume().await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::Resource, "{error}");
        let words = ["Cannot read lake/t/part-", "the request to S3 failed"];
        assert!(words.iter().all(|it| error.message.contains(it)), "{error}");
        assert_eq!(rows(&client, "SELECT 1").await, ["1"]);
        if hangs {
            s3.signal(Signal::CONT);
        }
    }
    // A listing that cannot be whole fails.
    refuses(
        &client,
        "SHOW TABLES IN lake",
        &["the request to S3 failed"],
    )
    .await;
    s3.restart().await;
    assert_eq!(rows(&client, sql).await, ["3996000"]);
}

#[tokio::test]
async fn credentials_are_shown_nowhere() {
    const WRONG: &str = "NotTheRightCredential";
    let s3 = S3::start().await;
    s3.put("lake/t.parquet", numbers(1..3)).await;
    for (variable, value, outcome) in [
        ("AWS_REGION", "us-east-1", "DataSourceExec"),
        ("AWS_ACCESS_KEY_ID", WRONG, "403 InvalidAccessKeyId"),
        ("AWS_SECRET_ACCESS_KEY", WRONG, "403 SignatureDoesNotMatch"),
        ("AWS_SESSION_TOKEN", WRONG, "S3 answered 40"),
    ] {
        let setup = s3.serve(Setup::new()).env(variable, value);
        let server = setup.env("GANGWAY_LOG__LEVEL", "trace").start();
        let client = server.client().await;
        let mut seen = String::new();
        for sql in [
            "EXPLAIN ANALYZE SELECT n FROM lake.t",
            "SELECT * FROM sys.jobs",
            "SELECT * FROM sys.options",
            "SELECT * FROM sys.nodes",
        ] {
            seen += &format!("{:?}", client.collect(sql).await);
        }
        assert!(seen.contains(outcome), "{seen}");
        seen += &(server.log() + &server.get("/metrics"));
        for secret in [KEY_ID, SECRET_KEY, WRONG] {
            assert!(!seen.contains(secret), "{secret} with {variable}");
        }
    }
    let endpoint = s3.endpoint().replace("//", &format!("//user:{WRONG}@"));
    let refused = [
        s3.serve(Setup::new()).env("AWS_ENDPOINT_URL", &endpoint),
        s3.serve(Setup::new())
            .args(["--source", &format!("b=s3://user:{WRONG}@bucket")]),
    ];
    let mangled = s3
        .serve(Setup::new())
        .env("AWS_ACCESS_KEY_ID", &format!("{WRONG}\n"));
    let log = mangled.try_start().err().unwrap();
    assert!(
        log.contains("AWS_ACCESS_KEY_ID holds a line break") && !log.contains(WRONG),
        "{log}"
    );
    for setup in refused {
        let log = setup.try_start().err().unwrap();
        assert!(log.contains("endpoint") && !log.contains(WRONG), "{log}");
    }
}

#[tokio::test]
async fn each_source_has_its_endpoint_and_its_users() {
    let (first, second) = (S3::start().await, S3::start().await);
    first.put("lake/hr/pay.csv", "a\n1\n").await;
    second.put("t.csv", "a\n2\n").await;
    let setup = Setup::new();
    let settings = format!(
        "[sources.hr]\npath = 's3://bucket/lake/hr/'\nusers = []\n\
         [sources.far]\npath = 's3://bucket'\nendpoint = '{}'\n\
         [sources.none]\npath = 's3://no-bucket'",
        second.endpoint()
    );
    let file = setup.path("gangway.toml");
    write_file(&file, settings);
    let (server, admin) = serving(&first, setup.args(["--config", file.to_str().unwrap()])).await;
    assert_eq!(rows(&admin, "SELECT * FROM far.t").await, ["2"]);
    assert_eq!(rows(&admin, "SELECT * FROM lake.hr").await, ["1"]);
    refuses(
        &admin,
        "SELECT * FROM \"none\".t",
        &["its bucket does not exist"],
    )
    .await;
    let user = server.client_as("bo").await;
    refuses(&user, "SELECT * FROM lake.hr.pay", &["not found"]).await;
    refuses(&user, "SELECT * FROM lake", &["holds no"]).await;
}

//! Workers give the answers of one node, and EXPLAIN says where a query runs.

use gangway::error::ErrorKind;

use super::{Cluster, coordinator_of, three_workers, until_ready};
use crate::files::refuses;
use crate::harness::{Setup, failure, rows, series, write_file};
use crate::rules::QUERIES;

/// Each has one right order. Most would go wrong if the library's plan ran as it came.
const IN_ORDER: [&str; 16] = [
    "SELECT channel, item, count(*) FROM sales WHERE channel = 'm1' GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT percentile_disc(0.1) WITHIN GROUP (ORDER BY id DESC) FROM sales GROUP BY item ORDER BY 1",
    "SELECT id, channel FROM sales ORDER BY id DESC",
    "SELECT id FROM sales ORDER BY price, id LIMIT 7 OFFSET 1000",
    "SELECT count(*) FROM (SELECT id FROM sales LIMIT 12345) t",
    "SELECT id, row_number() OVER (ORDER BY price, id) FROM sales ORDER BY id LIMIT 20",
    "SELECT min(CAST(price AS DOUBLE)), max(CAST(price AS DOUBLE) - 9) FROM sales GROUP BY item ORDER BY item",
    "SELECT count(*) FROM sales GROUP BY CAST(price AS DOUBLE) * 0 ORDER BY 1",
    "SELECT sum(id + item + id - item + id + id + item + id - 1 + id + id + id + id + 2) FROM sales",
    "SELECT median(price), listagg(DISTINCT channel, ',') WITHIN GROUP (ORDER BY channel) FROM sales",
    "SELECT count(*) FROM sales s WHERE NOT EXISTS (SELECT 1 FROM buyers b WHERE b.buyer = s.item)",
    "SELECT count(*), sum(n) FROM (SELECT id n FROM sales UNION ALL SELECT kind FROM items UNION ALL SELECT 1) t",
    "SELECT buyer FROM sales INTERSECT SELECT buyer FROM buyers WHERE region = 0 ORDER BY 1",
    // A probe side of one partition, whose stage must stay one task.
    "SELECT count(*), count(s.id) FROM (SELECT * FROM items ORDER BY item LIMIT 90) i LEFT JOIN sales s ON s.item = i.item",
    // Whichever 50 rows it picks, every task must join the same ones.
    "SELECT count(DISTINCT b.id) FROM (SELECT id FROM sales LIMIT 50) b, sales s WHERE s.id % 1000 = b.id % 1000",
    "SELECT count(*) FROM items a, items b WHERE a.item < b.item",
];

#[tokio::test]
async fn three_workers_share_the_work_and_give_one_nodes_answers() {
    let cluster = Cluster::start().await;
    let (_server, single) = cluster.single_node(Setup::new()).await;
    let total = "SELECT sum(id + 0) FROM sales";
    assert_eq!(rows(&cluster.client, total).await, ["1800030000"]);
    let shares = cluster.each_worker("worker_scanned_rows_total");
    assert_eq!(shares, [20_000.0; 3]);

    for sql in QUERIES.iter().chain(&IN_ORDER) {
        let plan = cluster.plan(sql).await;
        assert!(plan.starts_with("Runs on the workers"), "{sql}\n{plan}");
        let mut answers = [rows(&cluster.client, sql).await, rows(&single, sql).await];
        if QUERIES.contains(sql) {
            answers.iter_mut().for_each(|answer| answer.sort());
        }
        assert!(answers[0] == answers[1], "{sql}\n{plan}");
    }
    let expected = 1 + QUERIES.len() + IN_ORDER.len();
    let distributed = cluster.coordinator.metric("distributed_queries_total");
    assert_eq!(distributed, expected as f64);

    for sql in [
        "SELECT sum(100 / (id - 45000)) FROM sales",
        "SELECT sum(id * 9223372036854775) FROM sales WHERE id = 59999",
    ] {
        assert_eq!(
            failure(&cluster.client, sql).await,
            failure(&single, sql).await
        );
    }
    rows(
        &cluster.client,
        "CREATE TABLE $scratch.t AS SELECT * FROM sales",
    )
    .await;
    let copied = rows(&cluster.client, "SELECT sum(id) FROM $scratch.t").await;
    assert_eq!(copied, ["1800030000"]);
    cluster.until_idle().await;
}

#[tokio::test]
async fn a_joins_keys_sift_its_other_side_before_the_shuffle() {
    let cluster = Cluster::start().await;
    let sql = "SELECT count(*) FROM buyers b WHERE buyer < 3 AND EXISTS (SELECT 1 FROM sales s WHERE s.buyer = b.buyer)";
    assert_eq!(rows(&cluster.client, sql).await, ["5"]);
    let plan = rows(&cluster.client, &format!("EXPLAIN ANALYZE {sql}"))
        .await
        .concat();
    assert!(plan.contains("FarSieveExec"), "{plan}");
    let shuffles = plan
        .lines()
        .filter(|line| line.contains("NetworkShuffleExec"));
    let counts: Vec<_> = shuffles
        .filter_map(|line| line.split_once("output_rows=")?.1.split([',', ']']).next())
        .collect();
    let shuffled: u32 = counts
        .iter()
        .map(|rows| rows.parse::<u32>().expect(&plan))
        .sum();
    assert!((100..300).contains(&shuffled), "{plan}");
}

#[tokio::test]
async fn settings_that_encoding_drops_keep_a_query_on_the_coordinator() {
    let cluster = Cluster::start().await;
    for windows in [
        "lag(buyer) IGNORE NULLS OVER (PARTITION BY item ORDER BY id)",
        "sum(id) FILTER (WHERE buyer > 9) OVER (PARTITION BY item ORDER BY id)",
        // The second is computed backwards, on the sort of the first.
        "lag(id) OVER (PARTITION BY item ORDER BY id), lag(id) OVER (PARTITION BY item ORDER BY id DESC)",
    ] {
        let plan = cluster.plan(&format!("SELECT {windows} FROM sales")).await;
        assert!(
            plan.contains("WindowAggExec would not reach a worker"),
            "{windows}\n{plan}"
        );
    }
}

#[tokio::test]
async fn explain_says_where_a_query_runs_and_why() {
    let cluster =
        Cluster::start_with(|it| it.env("GANGWAY_CLUSTER__MIN_SCAN_BYTES", "200 kB")).await;
    rows(
        &cluster.client,
        "CREATE TABLE $scratch.t AS SELECT * FROM items",
    )
    .await;
    let before = cluster.coordinator.metric("distributed_queries_total");
    for (sql, reason) in [
        ("SELECT 1".to_owned(), "it reads few rows"),
        ("SELECT * FROM items".to_owned(), "it reads few rows"),
        (
            format!("SELECT max(\"value\") FROM {}", series(99_999)),
            "min_scan_bytes",
        ),
        (
            "SELECT id FROM sales WHERE id = (SELECT max(kind) FROM items)".to_owned(),
            "scalar subquery",
        ),
        (
            "SELECT id FROM sales s JOIN $scratch.t ON s.id = t.kind".to_owned(),
            "no worker has the source $scratch",
        ),
    ] {
        let plan = cluster.plan(&sql).await;
        let heading = plan.lines().next().unwrap();
        assert!(
            heading.starts_with("Runs on the coordinator: ") && heading.contains(reason),
            "{sql}\n{plan}"
        );
        assert!(!rows(&cluster.client, &sql).await.is_empty());
    }
    assert_eq!(
        cluster.coordinator.metric("distributed_queries_total"),
        before
    );

    let analyzed = "EXPLAIN ANALYZE SELECT channel, sum(price) FROM sales GROUP BY 1";
    let plan = rows(&cluster.client, analyzed).await.concat();
    assert!(
        plan.contains("NetworkShuffleExec") && plan.contains("output_rows="),
        "{plan}"
    );
    for worker in &cluster.workers {
        let heading = format!(", on {}\n", worker.address("worker"));
        assert!(plan.contains(&heading), "{plan}");
    }
}

#[tokio::test]
async fn a_query_too_big_for_one_node_finishes_on_three() {
    let limited = |setup: Setup| setup.env("GANGWAY_QUERY__MEMORY_LIMIT", "40 MiB");
    let cluster = Cluster::start_with(limited).await;
    let (_server, single) = cluster.single_node(limited(Setup::new())).await;
    for (table, width) in [("large", 400), ("huge", 2000)] {
        let parts = (0..12).map(|part| {
            let rows = (0..5000).map(|row| format!("{row},{row:0width$}\n"));
            let text = format!("k,s\n{part},x\n{}", rows.collect::<String>());
            (format!("lake/{table}/part-{part}.csv"), text.into())
        });
        cluster.s3.put_all(parts).await;
    }
    // A window over whole groups holds its rows, and cannot spill.
    let sql = "SELECT count(s), max(n) FROM (SELECT s, count(*) OVER (PARTITION BY k) n FROM large) t WHERE s > '' OR n > 0";
    assert_eq!(failure(&single, sql).await.kind, ErrorKind::Resource);
    assert_eq!(rows(&cluster.client, sql).await, ["60012|13"]);
    // Whole, the smaller side would not fit each worker. Its third does, with no spill.
    let join =
        "SELECT max(length(a.s) + b.k) FROM (SELECT * FROM large UNION ALL SELECT * FROM large) a
        JOIN (SELECT id k FROM sales, items WHERE kind = 1) b ON a.k = b.k";
    assert!(cluster.plan(join).await.contains("mode=CollectLeft"));
    let plan = rows(&cluster.client, &format!("EXPLAIN ANALYZE {join}"))
        .await
        .concat();
    assert!(plan.contains("HashJoinExec: mode=Partitioned"), "{plan}");
    let words = ["RESOURCE", "out of memory", "on worker 127.0.0.1:"];
    refuses(&cluster.client, &sql.replace("large", "huge"), &words).await;
    cluster.until_idle().await;
}

#[tokio::test]
async fn a_shared_folder_serves_as_well_and_a_stale_copy_is_refused() {
    let setup = Setup::new().source("lake");
    let (shared, stale) = (setup.path("lake"), setup.path("stale"));
    let lines = (0..1_000_000).map(|n| format!("{n},\"a\nb\"\n"));
    write_file(
        &shared.join("t.csv"),
        format!("n,s\n{}", lines.collect::<String>()),
    );
    write_file(&shared.join("u.json"), "{\"n\": 1}");
    write_file(&stale.join("u.json"), "{\"n\": 22}");
    let source = |folder: &std::path::Path| format!("lake={}", folder.display());
    let mut workers = three_workers(|it| it.args(["--source", &source(&shared)]));
    let coordinator = coordinator_of(&workers, setup).start();
    until_ready(&coordinator, 3).await;
    let client = coordinator.client().await;
    let sql = "SELECT count(s), sum(n) FROM lake.t WHERE s <> ''";
    assert_eq!(rows(&client, sql).await, ["1000000|499999500000"]);
    assert!(
        workers
            .iter()
            .all(|it| it.metric("worker_scanned_rows_total") > 0.0)
    );

    let kept = workers.remove(0).kill();
    drop(workers);
    let _stale = kept.args(["--source", &source(&stale)]).start();
    until_ready(&coordinator, 1).await;
    refuses(
        &client,
        "SELECT n FROM lake.u",
        &["lake/u.json: it changed", "on worker"],
    )
    .await;
}

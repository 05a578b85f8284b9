//! Each of our rewrites for speed changes some plan, and no answer.

use gangway::client::Client;

use crate::harness::{Server, Setup, rows, series};

const RULES: [&str; 6] = [
    "JOIN_ORDER",
    "JOIN_SIEVES",
    "PARTIAL_GROUPING",
    "ROLLUPS",
    "EAGER_COMPARISONS",
    "SHARED_EXPRESSIONS",
];

/// Keys repeat, skip values and hold nulls, on both sides of each join.
pub const TABLES: [(&str, &str, u64); 3] = [
    (
        "sales",
        "v AS id, v / 4 AS basket, NULLIF(v * 7 % 1100, 3) AS buyer, CAST(v % 130 AS INT) AS item,
         CAST(NULLIF(v % 997, 0) AS DECIMAL(9, 2)) AS price, NULLIF('m' || (v % 5), 'm4') AS channel",
        60_000,
    ),
    (
        "buyers",
        "NULLIF(v % 1000, 5) AS buyer, v % 7 AS region",
        1_200,
    ),
    ("items", "CAST(v - 10 AS INT) AS item, v % 9 AS kind", 100),
];

pub const QUERIES: [&str; 15] = [
    "SELECT channel, item % 3, GROUPING(channel), avg(price), count(DISTINCT buyer), max(id) FILTER (WHERE item < 7)
     FROM sales GROUP BY CUBE (channel, item % 3)",
    "SELECT buyer, count(*) FROM sales GROUP BY GROUPING SETS ((buyer), (), (), (buyer))",
    "SELECT channel, count(*), sum(price) FROM sales WHERE id % 2 = 3 GROUP BY ROLLUP (channel)",
    "SELECT region, kind, count(*), sum(price) FROM sales s, buyers b, items i
     WHERE s.buyer = b.buyer AND s.item = i.item AND kind < 3 GROUP BY 1, 2",
    "SELECT count(*), count(s.id) FROM buyers b LEFT JOIN sales s ON s.buyer = b.buyer AND price > 900 WHERE region = 2",
    "SELECT count(*), count(s.id), count(i.item) FROM sales s FULL JOIN items i ON s.item = i.item AND kind = 1",
    "SELECT count(*) FROM sales WHERE buyer IN (SELECT buyer FROM buyers WHERE region = 1)",
    "SELECT count(*) FROM buyers b WHERE NOT EXISTS (SELECT 1 FROM sales s WHERE s.buyer = b.buyer AND price < 20)",
    "SELECT count(*) FROM sales s JOIN buyers b ON s.buyer IS NOT DISTINCT FROM b.buyer WHERE region = 5",
    "SELECT i.item, n FROM items i JOIN (SELECT item, avg(price) AS n FROM sales GROUP BY 1) t ON t.item = i.item WHERE kind = 4",
    "SELECT count(*), max(total) FROM (SELECT sum(price) AS total FROM sales GROUP BY basket) t",
    "SELECT channel, item % 2, count(price), min(price), sum(id) FILTER (WHERE buyer > 500) FROM sales GROUP BY 1, 2",
    "SELECT id FROM sales WHERE item >= 5 AND item < 9 AND price <= 30 AND (channel = 'm1' OR buyer > id) AND id % 2 = 0",
    "SELECT id, sum(price) OVER (PARTITION BY item ORDER BY id) FROM sales WHERE item = 3 AND price > 950",
    "SELECT sum((price + 1) * id), max((price + 1) * id), count(CASE WHEN item > 0 THEN 9 / item END) FROM sales",
];

/// The plans and the sorted answers.
async fn run_all(client: &Client) -> (Vec<String>, Vec<Vec<String>>) {
    rows(client, "USE $scratch").await;
    let (mut plans, mut answers) = (Vec::new(), Vec::new());
    for sql in QUERIES {
        plans.extend(rows(client, &format!("EXPLAIN PLAN FOR {sql}")).await);
        let mut answer = rows(client, sql).await;
        assert!(!answer.is_empty(), "{sql}");
        answer.sort();
        answers.push(answer);
    }
    (plans, answers)
}

#[tokio::test]
async fn no_rule_changes_an_answer() {
    let mut server: Server = Setup::new().env("GANGWAY_QUERY__THREADS", "2").start();
    let client = server.client().await;
    for (name, columns, count) in TABLES {
        let create = format!(
            "CREATE TABLE $scratch.{name} AS SELECT {columns} FROM {} t(v)",
            series(count)
        );
        rows(&client, &create).await;
    }
    let (all_plans, all_answers) = run_all(&client).await;
    for off in RULES.iter().map(std::slice::from_ref).chain([&RULES[..]]) {
        let setup = RULES.iter().fold(server.kill(), |setup, rule| {
            setup.env(
                &format!("GANGWAY_QUERY__RULES__{rule}"),
                &(!off.contains(rule)).to_string(),
            )
        });
        server = setup.start();
        let (plans, answers) = run_all(&server.client().await).await;
        assert_ne!(plans, all_plans, "no query uses {off:?}");
        for (sql, (answer, expected)) in QUERIES.iter().zip(answers.iter().zip(&all_answers)) {
            assert_eq!(answer, expected, "without {off:?}: {sql}");
        }
    }
}

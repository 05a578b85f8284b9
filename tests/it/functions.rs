//! What the `.slt` files cannot show about functions.

use gangway::functions::{
    JDBC_DATE_TIME_FUNCTIONS, JDBC_NUMERIC_FUNCTIONS, JDBC_STRING_FUNCTIONS, JDBC_SYSTEM_FUNCTIONS,
};

use crate::harness::{Server, rows};

#[test]
fn every_reported_escape_is_tested() {
    let tested = include_str!("../slt/functions/escapes.slt");
    let lists = [
        JDBC_NUMERIC_FUNCTIONS,
        JDBC_STRING_FUNCTIONS,
        JDBC_SYSTEM_FUNCTIONS,
        JDBC_DATE_TIME_FUNCTIONS,
    ];
    for name in lists.concat() {
        assert!(tested.contains(&format!("{{fn {name}(")), "{name}");
    }
}

#[tokio::test]
async fn filters_on_functions_still_prune_by_statistics() {
    let server = Server::start();
    let client = server.client().await;
    let table = "CREATE TABLE $scratch.t AS
        SELECT DATETYPE(y, 6, 1) AS d, TIMESTAMPTYPE(y, 6, 1, 12, 0, 0, 0) AS ts, 'k' || y AS s
        FROM (VALUES (2020), (2021), (2022)) years(y)";
    rows(&client, table).await;
    let filters = [
        "YEAR(d) = 2021",
        "EXTRACT(YEAR FROM ts) > 2021",
        "DATE_TRUNC('MONTH', d) = DATE '2021-06-01'",
        "DATE_TRUNC('HOUR', ts) < TIMESTAMP '2021-01-01 00:30:00'",
        "DATE_ADD(d, 1) = DATE '2021-06-02'",
        "TO_DATE(ts) = TO_DATE('1/6/2021', 'DD/MM/YYYY')",
        "s LIKE 'k2021%'",
        "STARTS_WITH(s, 'k2021')",
    ];
    for filter in filters {
        let query = format!("SELECT s FROM $scratch.t WHERE {filter}");
        assert_eq!(rows(&client, &query).await.len(), 1, "{filter}");
        let plan = rows(&client, &format!("EXPLAIN PLAN FOR {query}"))
            .await
            .concat();
        assert!(plan.contains("pruning_predicate="), "{filter}: {plan}");
    }
}

#[tokio::test]
async fn a_parameter_gets_the_type_that_its_place_suggests() {
    let server = Server::start();
    let client = server.client().await;
    let cases = [
        ("SUBSTR(?, ?)", "CHARACTER VARYING, BIGINT"),
        ("ROUND(?, ?)", "DOUBLE, BIGINT"),
        ("MOD(?, 2)", "BIGINT"),
        ("MOD(?, 0.5)", "DOUBLE"),
        ("DATE_TRUNC('HOUR', ?)", "TIMESTAMP"),
        ("TO_DATE(?)", "CHARACTER VARYING"),
        ("MD5(?)", "CHARACTER VARYING"),
        ("ARRAY_CONTAINS(ARRAY[1], ?)", "BIGINT"),
        ("MAP[1, 'a'][?]", "BIGINT"),
    ];
    for (call, expected) in cases {
        let prepared = client.prepare(&format!("SELECT {call}")).await.unwrap();
        let types: Vec<_> = prepared
            .parameters
            .iter()
            .map(|parameter| parameter.data_type())
            .collect();
        assert_eq!(types.join(", "), expected, "{call}");
    }
}

//! Dremio's SQL through the port: what `tests/slt/syntax` cannot say, which is
//! labels, parameters, sessions' quoting and statements too large to write out.

use gangway::client::{Client, Login};
use gangway::rpc::proto::ParameterValue;
use gangway::sql::MAX_STATEMENT_BYTES;
use gangway::types::text;
use itertools::Itertools;

use crate::harness::{Server, Setup, failure, lines, rows, write_file};

/// Each line is a query and the text of `getString` on its one value.
const CASES: &str = include_str!("../cases/dialect.tsv");

async fn only_value(client: &Client, sql: &str) -> String {
    let batches = match client.collect(sql).await {
        Ok(batches) => batches,
        Err(error) => return error.to_string(),
    };
    let cells = batches
        .iter()
        .flat_map(|batch| (0..batch.num_rows()).map(|row| text::cell(batch.column(0), row)));
    cells
        .map(|cell| cell.unwrap_or("NULL".to_owned()))
        .join("\n")
}

#[tokio::test]
async fn every_case_gets_dremios_answer() {
    let server = Server::start();
    let client = server.client().await;
    let mut wrong = Vec::new();
    for (sql, expected) in CASES.lines().map(|line| line.split_once('\t').unwrap()) {
        let answer = only_value(&client, sql).await;
        if answer != expected {
            wrong.push(format!("{sql}\n  gave {answer}, not {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn labels_are_shown_as_typed() {
    let server = Setup::new().source("lake").start();
    write_file(&server.path("lake/t.csv"), "Key,v\n1,2\n");
    let client = server.client().await;
    let cases = [
        (
            "SELECT 1 AS Total, 2 \"größe\", 3 AS 'text'",
            "Total größe text",
        ),
        ("SELECT 1, KEY, t.V, 2 FROM lake.t", "EXPR$0 KEY V EXPR$3"),
        ("SELECT *, v + 1 FROM lake.t", "Key v EXPR$2"),
        (
            "SELECT v AS Key, v AS key, key FROM lake.t",
            "Key key0 key1",
        ),
        (
            "SELECT * FROM lake.t a JOIN lake.t b ON a.v = b.v",
            "Key v Key0 v0",
        ),
        (
            "SELECT * FROM lake.t a JOIN lake.t b USING (V)",
            "v Key Key0",
        ),
        ("SELECT COUNT(*), MAX(v) FROM lake.t", "EXPR$0 EXPR$1"),
        (
            "SELECT v AS A FROM lake.t UNION SELECT 1 AS b ORDER BY a",
            "A",
        ),
        ("SELECT Key FROM lake.t ORDER BY v", "Key"),
        ("VALUES (1, 2)", "EXPR$0 EXPR$1"),
        ("SELECT current_date, NOW()", "current_date EXPR$1"),
        ("SHOW SCHEMAS", "SCHEMA_NAME"),
        ("SHOW TABLES IN lake", "TABLE_SCHEMA TABLE_NAME"),
    ];
    for (sql, expected) in cases {
        let schema = client.collect(sql).await.unwrap()[0].schema();
        assert_eq!(
            schema.fields().iter().map(|field| field.name()).join(" "),
            expected,
            "{sql}"
        );
    }
}

#[tokio::test]
async fn a_table_takes_settings_inline() {
    let server = Setup::new().source("lake").start();
    write_file(&server.path("lake/a.csv"), "x;y\n1;2\n");
    let sql = r#"SELECT t.y FROM TABLE(lake."a.csv"(type => 'text', fieldDelimiter => ';', extractHeader => true)) t"#;
    assert_eq!(rows(&server.client().await, sql).await, ["2"]);
}

#[tokio::test]
async fn brackets_can_quote_names() {
    let server = Server::start();
    let properties = vec![("quoting".to_owned(), "BRACKET".to_owned())];
    let client = Client::connect(&Login {
        properties,
        ..server.login()
    })
    .await
    .unwrap();
    rows(
        &client,
        "CREATE VIEW [my space].v([a]]b]) AS SELECT ARRAY[7, 8]",
    )
    .await;
    assert_eq!(
        rows(&client, "SELECT [v].[a]]b][1] FROM [my space].[v]").await,
        ["8"]
    );
    let double_quoted = r#"SELECT "a]b"[0] FROM "my space".v"#;
    assert_eq!(rows(&server.client().await, double_quoted).await, ["7"]);
}

const TYPED: &str =
    "(VALUES (1, 'ab', 2.50, 1e0, DATE '2024-03-10', TRUE)) t(n, s, price, ratio, d, flag)";

#[tokio::test]
async fn a_parameter_takes_the_type_of_its_place() {
    let server = Server::start();
    let client = server.client().await;
    let cases = [
        (
            "n = ? AND ? < price AND ratio > ?",
            "BIGINT, DECIMAL, DOUBLE",
        ),
        (
            "d IN (?, ?) AND ? IN (NULL, s)",
            "DATE, DATE, CHARACTER VARYING",
        ),
        ("? BETWEEN ? AND d", "DATE, DATE"),
        ("s LIKE ? ESCAPE ?", "CHARACTER VARYING, CHARACTER VARYING"),
        ("? AND flag = ?", "BOOLEAN, BOOLEAN"),
        ("CASE n WHEN ? THEN ? ELSE d END IS NULL", "BIGINT, DATE"),
        (
            "SUBSTR(?, ?) = s || ?",
            "CHARACTER VARYING, BIGINT, CHARACTER VARYING",
        ),
        ("COALESCE(?, price) = n + ?", "DECIMAL, BIGINT"),
        (
            "CAST(? AS TIMESTAMP) > d + CAST(? AS INTERVAL DAY)",
            "TIMESTAMP, BIGINT",
        ),
        (
            "? IN (SELECT d) AND EXISTS (SELECT 1 WHERE (n, d) = (?, ?))",
            "DATE, BIGINT, DATE",
        ),
        (
            "? IS NULL OR ? = ?",
            "CHARACTER VARYING, CHARACTER VARYING, CHARACTER VARYING",
        ),
        ("TRUE LIMIT ? OFFSET ?", "BIGINT, BIGINT"),
        (
            "TRUE QUALIFY LAG(d, ?, ?) OVER (ORDER BY n) = d",
            "BIGINT, DATE",
        ),
    ];
    for (condition, expected) in cases {
        let prepared = client
            .prepare(&format!("SELECT n FROM {TYPED} WHERE {condition}"))
            .await;
        let parameters = prepared
            .unwrap_or_else(|error| panic!("{condition}: {error}"))
            .parameters;
        assert_eq!(
            parameters.iter().map(|own| own.data_type()).join(", "),
            expected,
            "{condition}"
        );
    }
}

#[tokio::test]
async fn a_bound_number_is_a_value_and_never_a_position() {
    let server = Server::start();
    let client = server.client().await;
    let sql = "SELECT (SELECT ? + 0), (SELECT ? + 0), value FROM TABLE(generate_series(1, ?)) \
               ORDER BY ?, value DESC LIMIT ? OFFSET ?";
    let numbers = [10, 20, 5, 3, 2, 1].map(|number| ParameterValue {
        int_value: Some(number),
        ..Default::default()
    });
    let prepared = client.prepare(sql).await.unwrap();
    let mut answer = client.execute(&prepared, numbers.into()).await.unwrap();
    assert_eq!(
        lines(&answer.collect().await.unwrap()),
        ["10|20|4", "10|20|3"]
    );
    assert!(
        client
            .prepare("CREATE VIEW s.v AS SELECT ?")
            .await
            .unwrap_err()
            .message
            .contains("cannot have parameters")
    );
}

/// `pattern` once for each number below `count`, which takes the place of `#`.
fn repeated(pattern: &str, count: usize, separator: &str) -> String {
    (0..count)
        .map(|number| pattern.replace('#', &number.to_string()))
        .join(separator)
}

fn nest(before: &str, core: &str, after: &str, levels: usize) -> String {
    format!("{}{core}{}", before.repeat(levels), after.repeat(levels))
}

#[tokio::test]
async fn long_statements_are_answered() {
    let server = Server::start();
    let client = server.client().await;
    let count = |test: String| {
        format!("SELECT COUNT(*) FROM TABLE(generate_series(-5, 4)) t(n) WHERE {test}")
    };
    let cases = [
        (
            count(format!("n IN ({})", repeated("#", 100_000, ","))),
            "5",
        ),
        (count(repeated("n = #", 5000, " OR ")), "5"),
        (count(repeated("n <> #", 2000, " AND ")), "5"),
        (
            format!(
                "SELECT c1999 FROM (SELECT {})",
                repeated("# AS c#", 2000, ",")
            ),
            "1999",
        ),
        (
            format!(
                "SELECT COUNT(*) FROM ({})",
                repeated("SELECT #", 1000, " UNION ALL ")
            ),
            "1000",
        ),
        (
            format!(
                "SELECT COUNT(*) FROM (VALUES {})",
                repeated("(#, 'a')", 20_000, ",")
            ),
            "20000",
        ),
        (count(repeated("n + # - n", 150, " + ") + " = 11175"), "10"),
        (
            count(format!(
                "{} > 99",
                nest("CASE WHEN n < 0 THEN 4 + ", "0", " END", 25)
            )),
            "5",
        ),
        (
            count(nest("CASE WHEN 1 + ", "n", " > 0 THEN NULLIF(n, 9) END", 25) + " = n"),
            "5",
        ),
        (
            count(nest("COALESCE(", "NULLIF(n, 1)", ", 2)", 100) + " = 2"),
            "2",
        ),
        (
            nest(
                "SELECT n + n - n AS n FROM (",
                "SELECT value AS n FROM TABLE(generate_series(1, 3))",
                ")",
                40,
            ) + " WHERE n > 2",
            "3",
        ),
        (format!("SELECT {}", nest("(", "1", ")", 400)), "1"),
        (nest("SELECT * FROM (", "SELECT 1", ")", 200), "1"),
    ];
    for (sql, expected) in cases {
        assert_eq!(only_value(&client, &sql).await, expected, "{}", &sql[..70]);
    }
}

#[tokio::test]
async fn statements_past_a_limit_are_refused() {
    let server = Server::start();
    let client = server.client().await;
    let doubling = |step: &dyn Fn(usize) -> String| (0..60).map(step).join(", ");
    let aliases = doubling(&|n| format!("a{n} AND a{n} AS a{}", n + 1));
    let with_queries = doubling(&|n| format!("w{} AS (SELECT 1 FROM w{n} a, w{n} b)", n + 1));
    let cases = [
        (
            format!("SELECT '{}'", "a".repeat(MAX_STATEMENT_BYTES)),
            "longer than",
        ),
        (
            format!("SELECT {}", repeated("1", 600_000, ",")),
            "words, values and symbols",
        ),
        (
            format!("SELECT {}", repeated("1", 5000, "+")),
            "levels deep",
        ),
        (
            format!("SELECT {}", nest("(", "1", ")", 100_000)),
            "levels deep",
        ),
        (
            format!("SELECT {}", nest("NOT ", "TRUE", "", 100_000)),
            "levels deep",
        ),
        (
            format!("SELECT {}", nest("(", "1", &("+1".repeat(200) + ")"), 200)),
            "levels deep",
        ),
        (
            format!("SELECT CAST(NULL AS INT{})", " ARRAY".repeat(100_000)),
            "levels deep",
        ),
        (
            format!("SELECT 1 FROM {}", repeated("(SELECT 1) t#", 1000, ",")),
            "levels deep",
        ),
        (repeated("SELECT #", 1000, " EXCEPT "), "levels deep"),
        (
            format!("SELECT {}", nest("ABS(", "1", ")", 200)),
            "levels deep",
        ),
        (
            format!("SELECT {}", repeated("1", 10_001, ",")),
            "more than 10000 items",
        ),
        (
            format!("SELECT {}", nest("(SELECT ", "1", ")", 40)),
            "written out",
        ),
        (format!("SELECT TRUE AS a0, {aliases}"), "written out"),
        (
            format!("WITH w0 AS (SELECT 1), {with_queries} SELECT 1 FROM w60"),
            "written out",
        ),
        (
            format!(
                "SELECT {}",
                nest("(", "TRUE", " BETWEEN TRUE AND TRUE)", 60)
            ),
            "written out",
        ),
        (
            format!("SELECT 1 GROUP BY CUBE ({})", repeated("'#'", 40, ",")),
            "grouping sets",
        ),
    ];
    for (sql, cause) in cases {
        let message = failure(&client, &sql).await.message;
        assert!(message.contains(cause), "{}: {message}", &sql[..60]);
    }
}

#[tokio::test]
async fn a_chain_of_views_has_an_end() {
    let server = Server::start();
    let client = server.client().await;
    let view = |number: usize| {
        format!(
            "CREATE VIEW s.v{number} AS SELECT n + 1 AS n FROM s.v{}",
            number - 1
        )
    };
    rows(&client, "CREATE VIEW s.v1 AS SELECT 1 AS n").await;
    for number in 2..=65 {
        rows(&client, &view(number)).await;
    }
    assert_eq!(rows(&client, "SELECT n FROM s.v64").await, ["64"]);
    assert!(
        failure(&client, "SELECT n FROM s.v65")
            .await
            .message
            .contains("more than 64 deep")
    );
}

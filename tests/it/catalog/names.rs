use crate::files::Lake;
use crate::harness::{Server, Setup, rows};

#[tokio::test]
async fn a_table_has_many_spellings() {
    let lake = Lake::start().await;
    lake.write("eu.west/Sales/Q1.csv", "a\n1\n");
    let from_root = [
        r#"lake."eu.west".Sales."Q1.csv""#,
        r#"LAKE."EU.WEST".sales.q1"#,
        r#""lake.eu.west.sales"."q1.CSV""#,
        r#"lake.eu.west.sales.q1"#,
        r#"lake."eu.west/Sales/Q1.csv""#,
        r#""lake.eu.west".sales"#,
    ];
    for path in from_root {
        assert_eq!(
            lake.rows(&format!("SELECT a FROM {path}")).await,
            ["1"],
            "{path}"
        );
    }
    for schema in [r#""lake.eu.west""#, "sales"] {
        lake.rows(&format!("USE {schema}")).await;
    }
    assert_eq!(
        lake.rows("SELECT CURRENT_SCHEMA, a FROM q1").await,
        ["lake.eu.west.Sales|1"]
    );
    assert_eq!(
        lake.rows(&format!("SELECT a FROM {}", from_root[0])).await,
        ["1"]
    );
}

#[tokio::test]
async fn an_exact_name_wins_and_a_tie_is_reported() {
    let lake = Lake::start().await;
    lake.write("t.csv", "a\n1\n");
    lake.write("t.json", "{\"a\": 2}");
    lake.write("Up.csv", "a\n3\n");
    lake.write("up.csv", "a\n4\n");
    for (name, value) in [("t.csv", "1"), ("T.JSON", "2"), ("Up", "3"), ("up", "4")] {
        assert_eq!(
            lake.rows(&format!("SELECT a FROM lake.\"{name}\"")).await,
            [value],
            "{name}"
        );
    }
    lake.refuses(
        "SELECT a FROM lake.t",
        &[r#"lake."t.csv" or lake."t.json""#],
    )
    .await;
    lake.refuses("SELECT a FROM lake.UP", &["ambiguous"]).await;
}

#[tokio::test]
async fn a_misspelt_name_gets_the_nearest() {
    let lake = Lake::start().await;
    lake.write("orders.csv", "a\n1\n");
    lake.write("sales/returns.csv", "a\n1\n");
    lake.rows("CREATE VIEW reports.weekly AS SELECT 1 AS a")
        .await;
    let cases = [
        ("SELECT * FROM lake.ordres", "lake.orders"),
        ("SELECT * FROM orders", "lake.orders"),
        ("SELECT * FROM lakes.sale.returns", "lake.sales.returns"),
        ("SELECT * FROM reports.weakly", "reports.weekly"),
        ("SELECT * FROM sys.versions", "sys.version"),
        (
            "SELECT * FROM information_schema.colums",
            "INFORMATION_SCHEMA.COLUMNS",
        ),
        ("USE lake.sale", "lake.sales"),
    ];
    for (sql, meant) in cases {
        lake.refuses(sql, &["not found", &format!("Did you mean {meant}?")])
            .await;
    }
}

#[tokio::test]
async fn samples_are_served_only_without_sources() {
    let server = Server::start();
    let sql = "SELECT p.name, COUNT(*) FROM samples.planets p JOIN samples.moons m ON m.planet = p.name \
               WHERE p.name IN (SELECT FLATTEN(targets) FROM samples.missions WHERE launched > 2000) \
               GROUP BY 1 ORDER BY 1";
    assert_eq!(
        rows(&server.client().await, sql).await,
        ["Jupiter|4", "Mars|2"]
    );
    let lake = Lake::start_with(server.kill()).await;
    lake.refuses("SELECT * FROM samples.planets", &["not found"])
        .await;
}

#[test]
fn a_source_that_cannot_be_served_stops_the_start() {
    let missing = Setup::new();
    let source = format!("lake={}", missing.path("nowhere").display());
    let cases = [
        (missing.args(["--source", &source]), "nowhere"),
        (Setup::new().source("SYS"), "that name is taken"),
        (Setup::new().source("@home"), "must not start with @"),
    ];
    for (setup, named) in cases {
        let log = setup.try_start().err().unwrap();
        assert!(log.contains(named), "{log}");
    }
}

use super::listed;
use crate::files::Lake;
use crate::harness::Setup;

#[tokio::test]
async fn folders_are_listed_by_what_their_names_say() {
    let lake = Lake::start().await;
    let files = [
        "alone.csv.gz",
        "twin.csv",
        "twin.json",
        "notes.txt",
        "_hidden.csv",
        "done/_SUCCESS",
        "done/x.parquet",
        "hive/year=2024/x.parquet",
        "numbered/2023/x.parquet",
        "numbered/2024/x.parquet",
        "parts/part-00000-1a2b.snappy.parquet",
        "delta/_delta_log/0.json",
        "plain/inner/x.parquet",
        "tableless/notes.txt",
    ];
    // None of them is valid, since a listing opens no file.
    files.iter().for_each(|name| lake.write(name, "\"broken"));
    let tables = [
        "alone",
        "delta",
        "done",
        "hive",
        "numbered",
        "parts",
        "twin.csv",
        "twin.json",
    ];
    let mut expected: Vec<_> = tables
        .iter()
        .map(|name| format!("lake|{name}|TABLE"))
        .collect();
    expected.push("lake.plain.inner|x|TABLE".to_owned());
    assert_eq!(listed(&lake.client).await, expected);
    let schemas = [
        "$scratch",
        "@ana",
        "INFORMATION_SCHEMA",
        "lake",
        "lake.plain",
        "lake.plain.inner",
        "sys",
    ];
    assert_eq!(lake.rows("SHOW SCHEMAS").await, schemas);
}

#[tokio::test]
async fn settings_override_the_listing_rule() {
    let setup = Setup::new()
        .env("GANGWAY_SOURCES__LAKE__TABLES", "logs/*, Events")
        .env("GANGWAY_SOURCES__LAKE__SCHEMAS", "years");
    let lake = Lake::start_with(setup).await;
    for name in ["logs/web/a.csv", "events/a.csv", "years/2024/a.csv"] {
        lake.write(name, "a\n1\n");
    }
    let expected = [
        "lake|events|TABLE",
        "lake.logs|web|TABLE",
        "lake.years.2024|a|TABLE",
    ];
    assert_eq!(listed(&lake.client).await, expected);
}

#[tokio::test]
async fn columns_are_listed_for_every_table_that_can_be_read() {
    let lake = Lake::start().await;
    lake.write("good.json", r#"{"id": 1, "Tags": ["a"], "name": "x"}"#);
    lake.write("broken.parquet", "broken");
    lake.rows("CREATE VIEW reports.v AS SELECT 2.50 AS price")
        .await;
    let sql = "SELECT TABLE_NAME, ORDINAL_POSITION, COLUMN_NAME, DATA_TYPE, NUMERIC_PRECISION, NUMERIC_SCALE \
               FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_SCHEMA IN ('lake', 'reports') ORDER BY 1, 2";
    let expected = [
        "good|1|id|BIGINT|64|0",
        "good|2|Tags|ARRAY|NULL|NULL",
        "good|3|name|CHARACTER VARYING|NULL|NULL",
        "v|1|price|DECIMAL|3|2",
    ];
    assert_eq!(lake.rows(sql).await, expected);
    let undescribed = "SELECT TABLE_NAME FROM INFORMATION_SCHEMA.\"TABLES\" \
                       EXCEPT SELECT TABLE_NAME FROM INFORMATION_SCHEMA.COLUMNS";
    assert_eq!(lake.rows(undescribed).await, ["broken"]);
}

#[tokio::test]
async fn system_tables_answer() {
    let lake = Lake::start().await;
    lake.rows("ALTER SESSION SET \"planner.slice_target\" = 7")
        .await;
    let cases = [
        (
            "SELECT CATALOG_NAME FROM INFORMATION_SCHEMA.CATALOGS",
            "DREMIO",
        ),
        (
            "SELECT COUNT(*) FROM sys.version WHERE version LIKE '25.2.0%'",
            "1",
        ),
        (
            "SELECT name, kind, num_val FROM sys.options WHERE status = 'CHANGED'",
            "planner.slice_target|LONG|7",
        ),
        (
            "SELECT * FROM sys.timezone_names WHERE timezone_name = 'Asia/Kolkata'",
            "Asia/Kolkata|+05:30|+05:30|false",
        ),
    ];
    for (sql, row) in cases {
        assert_eq!(lake.rows(sql).await, [row], "{sql}");
    }
}

#[tokio::test]
async fn a_refresh_succeeds_for_any_table_that_exists() {
    let lake = Lake::start().await;
    lake.write("t.csv", "a\n1\n");
    for sql in [
        "ALTER TABLE lake.t REFRESH METADATA",
        "ALTER PDS lake.t FORGET METADATA",
    ] {
        assert!(lake.rows(sql).await[0].starts_with("true|"));
    }
    assert_eq!(lake.rows("SELECT a FROM lake.t").await, ["1"]);
    lake.refuses("ALTER TABLE lake.missing REFRESH METADATA", &["not found"])
        .await;
}

//! The calls that describe the catalog and the server.

use gangway::client::{Client, Login};
use gangway::rpc::batch::Format;
use gangway::rpc::proto::{self, LikeFilter, MinorType};

use crate::harness::{Server, Setup, rows, write_file};

fn like(pattern: &str) -> Option<LikeFilter> {
    Some(LikeFilter {
        pattern: Some(pattern.to_owned()),
        escape: Some("\\".to_owned()),
    })
}

fn lake() -> Server {
    let server = Setup::new().source("lake").start();
    write_file(
        &server.path("lake/or_ders.csv"),
        "Key,price,day\n1,2.5,2024-03-10\n",
    );
    write_file(&server.path("lake/orxders.csv"), "a\nx\n");
    write_file(&server.path("lake/eu/shops.csv"), "a\nx\n");
    server
}

#[tokio::test]
async fn the_catalog_is_named_for_the_clients_family() {
    let server = lake();
    for (format, name) in [
        (Format::Dremio23, "DREMIO"),
        (Format::Drill { var_decimal: true }, "DRILL"),
    ] {
        let client = Client::connect(&Login {
            format,
            ..server.login()
        })
        .await
        .unwrap();
        let catalogs = client
            .call(proto::GetCatalogsReq {
                catalog_name_filter: like("dr%"),
            })
            .await
            .unwrap();
        assert_eq!(
            Vec::from_iter(catalogs.iter().map(|catalog| catalog.catalog_name())),
            [name]
        );
        let elsewhere = proto::GetSchemasReq {
            catalog_name_filter: like("other"),
            ..Default::default()
        };
        assert_eq!(client.call(elsewhere).await.unwrap(), []);
    }
}

#[tokio::test]
async fn schemas_and_tables_are_filtered_and_in_jdbc_order() {
    let server = lake();
    let client = server.client().await;
    rows(&client, "CREATE VIEW a_space.orders AS SELECT 1 AS n").await;
    let schemas = client.call(proto::GetSchemasReq {
        schema_name_filter: like("LA%"),
        ..Default::default()
    });
    assert_eq!(
        Vec::from_iter(
            schemas
                .await
                .unwrap()
                .iter()
                .map(|schema| schema.schema_name())
        ),
        ["lake", "lake.eu"]
    );

    let cases: [(&str, &[&str], &[&str]); 4] = [
        (
            "OR%",
            &[],
            &[
                "TABLE lake.or_ders",
                "TABLE lake.orxders",
                "VIEW a_space.orders",
            ],
        ),
        ("or\\_ders", &[], &["TABLE lake.or_ders"]),
        ("or%", &["VIEW"], &["VIEW a_space.orders"]),
        ("jobs", &["SYSTEM TABLE"], &["SYSTEM_TABLE sys.jobs"]),
    ];
    for (pattern, types, expected) in cases {
        let table_type_filter = types.iter().map(|&name| name.to_owned()).collect();
        let request = proto::GetTablesReq {
            table_name_filter: like(pattern),
            table_type_filter,
            ..Default::default()
        };
        let tables = client.call(request).await.unwrap();
        let tables = tables.iter().map(|table| {
            format!(
                "{} {}.{}",
                table.r#type(),
                table.schema_name(),
                table.table_name()
            )
        });
        assert_eq!(Vec::from_iter(tables), expected);
    }
}

#[tokio::test]
async fn a_filtered_column_keeps_its_position() {
    let server = lake();
    let request = proto::GetColumnsReq {
        table_name_filter: like("or\\_ders"),
        column_name_filter: like("%Y"),
        ..Default::default()
    };
    let columns = server.client().await.call(request).await.unwrap();
    let columns = columns.iter().map(|column| {
        (
            column.ordinal_position(),
            column.column_name(),
            column.data_type(),
        )
    });
    assert_eq!(
        Vec::from_iter(columns),
        [(1, "Key", "BIGINT"), (3, "day", "DATE")]
    );
}

#[tokio::test]
async fn server_meta_follows_the_session() {
    let server = lake();
    let client = Client::connect(&Login {
        format: Format::Drill { var_decimal: true },
        ..server.login()
    })
    .await
    .unwrap();
    rows(&client, "use LAKE.eu").await;
    let meta = client
        .call(proto::GetServerMetaReq {})
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        (meta.identifier_quote_string(), meta.current_schema()),
        ("`", "lake.eu")
    );
    assert_eq!(meta.search_escape_string(), "\\");
}

#[tokio::test]
async fn every_claimed_conversion_runs() {
    let server = Server::start();
    let client = server.client().await;
    let type_and_text = |minor_type| match minor_type {
        MinorType::Int => ("INTEGER", "1"),
        MinorType::Bigint => ("BIGINT", "1"),
        MinorType::Decimal => ("DECIMAL(9,2)", "1"),
        MinorType::Float4 => ("FLOAT", "1"),
        MinorType::Float8 => ("DOUBLE", "1"),
        MinorType::Bit => ("BOOLEAN", "true"),
        MinorType::Date => ("DATE", "2024-03-10"),
        MinorType::Time => ("TIME", "01:02:03"),
        MinorType::Timestamp => ("TIMESTAMP", "2024-03-10 01:02:03"),
        MinorType::Varbinary => ("VARBINARY", "1"),
        MinorType::Varchar => ("VARCHAR", "1"),
        other => panic!("no sample of {other:?}"),
    };
    let claims = client
        .call(proto::GetServerMetaReq {})
        .await
        .unwrap()
        .unwrap()
        .convert_support;
    assert!(claims.len() > 40);
    for claim in claims {
        let ((from, own_text), (to, target_text)) =
            (type_and_text(claim.from()), type_and_text(claim.to()));
        let text = if from == "VARCHAR" {
            target_text
        } else {
            own_text
        };
        let sql = format!("SELECT CAST(CAST('{text}' AS {from}) AS {to}) IS NOT NULL");
        assert_eq!(rows(&client, &sql).await, ["true"], "{sql}");
    }
}

#[tokio::test]
async fn every_claimed_piece_of_grammar_runs() {
    let server = Server::start();
    let client = server.client().await;
    let intervals = [
        "'1' YEAR",
        "'1' MONTH",
        "'1' DAY",
        "'1' HOUR",
        "'1' MINUTE",
        "'1' SECOND",
        "'1-2' YEAR TO MONTH",
        "'1 2' DAY TO HOUR",
        "'1 2:03' DAY TO MINUTE",
        "'1 2:03:04' DAY TO SECOND",
        "'2:03' HOUR TO MINUTE",
        "'2:03:04' HOUR TO SECOND",
        "'3:04' MINUTE TO SECOND",
    ];
    for interval in intervals {
        let sql = format!(
            "SELECT TIMESTAMP '2024-03-10 01:02:03' + INTERVAL {interval} > TIMESTAMP '2024-03-10 01:02:03'"
        );
        assert_eq!(rows(&client, &sql).await, ["true"], "{sql}");
    }
    let cases: [(&str, &[&str]); 14] = [
        ("SELECT a FROM t ORDER BY a", &["1", "2", "NULL"]),
        ("SELECT a FROM t ORDER BY a DESC", &["NULL", "2", "1"]),
        ("SELECT a FROM t ORDER BY -b", &["NULL", "2", "1"]),
        ("SELECT count(*) FROM t GROUP BY b", &["1", "1", "1"]),
        ("SELECT count(*) FROM t AS t WHERE a + NULL IS NULL", &["3"]),
        ("SELECT 'a_' LIKE 'a!_' ESCAPE '!'", &["true"]),
        (
            "SELECT count(*) FROM t x LEFT JOIN t y ON y.a > x.a",
            &["3"],
        ),
        (
            "SELECT count(*) FROM t x RIGHT JOIN t y ON y.a <> x.a JOIN t z ON z.b = y.b",
            &["3"],
        ),
        (
            "SELECT count(*) FROM t x FULL JOIN (t y LEFT JOIN t z ON y.a = z.a) ON x.a = y.a",
            &["4"],
        ),
        (
            "SELECT b FROM t x WHERE EXISTS (SELECT 1 FROM t y WHERE y.a > x.a)",
            &["10"],
        ),
        (
            "SELECT b FROM t WHERE a = (SELECT max(a) FROM t) AND a IN (SELECT a FROM t)",
            &["20"],
        ),
        (
            "SELECT b FROM t WHERE b >= ALL (SELECT b FROM t) AND b > ANY (SELECT b FROM t)",
            &["30"],
        ),
        ("SELECT 1 UNION SELECT 1", &["1"]),
        ("SELECT 1 UNION ALL SELECT 1", &["1", "1"]),
    ];
    for (query, expected) in cases {
        let sql = format!("WITH t(a, b) AS (VALUES (1, 10), (2, 20), (NULL, 30)) {query}");
        assert_eq!(rows(&client, &sql).await, expected, "{query}");
    }
}

use gangway::rpc::proto::{GetColumnsReq, GetSchemasReq, GetTablesReq};

use super::listed;
use crate::files::{Lake, refuses};
use crate::harness::{Setup, failure, rows, write_file};

/// The source `vault`, which is Bo's, lies inside the folder of `lake`.
async fn with_vault() -> Lake {
    let setup = Setup::new().env("GANGWAY_SOURCES__VAULT__USERS", "Bo, cy");
    write_file(&setup.path("lake/inner/salaries.csv"), "amount\n7\n");
    write_file(&setup.path("lake/open.csv"), "a\n1\n");
    let source = format!("vault={}", setup.path("lake/inner").display());
    let lake = Lake::start_with(setup.args(["--source", &source])).await;
    let view = "CREATE VIEW reports.payroll AS SELECT a FROM lake.\"open\" WHERE a < (SELECT MAX(amount) FROM vault.salaries)";
    lake.rows(view).await;
    lake
}

#[tokio::test]
async fn a_closed_source_looks_like_a_missing_one() {
    let lake = with_vault().await;
    let (bo, eve) = (
        lake.server.client_as("bo").await,
        lake.server.client_as("eve").await,
    );
    assert_eq!(
        rows(&bo, "SELECT * FROM vault.salaries, reports.payroll").await,
        ["7|1"]
    );

    let statements = [
        "SELECT * FROM vault.salaries",
        "SELECT * FROM vault.salarie",
        "SELECT * FROM TABLE(vault.salaries(type => 'text'))",
        "SELECT * FROM vault",
        "DESCRIBE vault.salaries",
        "USE vault",
        "ALTER TABLE vault.salaries REFRESH METADATA",
        "CREATE TABLE vault.copy AS SELECT 1 AS a",
        "DROP TABLE vault.salaries",
    ];
    for sql in statements {
        let missing = failure(&eve, &sql.replace("vault", "crypt"))
            .await
            .to_string();
        assert_eq!(
            failure(&eve, sql).await.to_string(),
            missing.replace("crypt", "vault")
        );
    }
    for path in [
        "salaries",
        "vaults.salaries",
        "reports.payroll",
        "reports.payrol",
        "lake.\"inner\".salaries",
    ] {
        let error = failure(&eve, &format!("SELECT * FROM {path}"))
            .await
            .message;
        assert!(
            error.contains("not found") && !error.contains("Did you mean"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn metadata_shows_nothing_of_a_closed_source() {
    let lake = with_vault().await;
    for (user, is_admitted) in [("bo", true), ("eve", false)] {
        let client = lake.server.client_as(user).await;
        let mut shown = format!(
            "{:?} {:?} {:?}",
            client.call(GetSchemasReq::default()).await.unwrap(),
            client.call(GetTablesReq::default()).await.unwrap(),
            client.call(GetColumnsReq::default()).await.unwrap(),
        );
        for table in ["SCHEMATA", "\"TABLES\"", "COLUMNS", "VIEWS"] {
            shown += &rows(
                &client,
                &format!("SELECT * FROM INFORMATION_SCHEMA.{table}"),
            )
            .await
            .concat();
        }
        for word in ["vault", "salaries", "amount", "payroll", "reports"] {
            assert_eq!(shown.contains(word), is_admitted, "{word} for {user}");
        }
        assert!(
            listed(&client)
                .await
                .contains(&"lake|open|TABLE".to_owned())
        );
    }
}

#[tokio::test]
async fn neither_a_view_nor_a_prepared_handle_lends_rights() {
    let lake = with_vault().await;
    let (bo, eve) = (
        lake.server.client_as("bo").await,
        lake.server.client_as("eve").await,
    );
    rows(&bo, "CREATE VIEW pub.base AS SELECT 1 AS amount").await;
    rows(&bo, "CREATE VIEW pub.above AS SELECT * FROM pub.base").await;
    assert_eq!(rows(&eve, "SELECT * FROM pub.above").await, ["1"]);
    rows(
        &bo,
        "CREATE OR REPLACE VIEW pub.base AS SELECT * FROM vault.salaries",
    )
    .await;
    assert_eq!(rows(&bo, "SELECT * FROM pub.above").await, ["7"]);
    refuses(&eve, "SELECT * FROM pub.above", &["not found"]).await;

    let prepared = bo.prepare("SELECT * FROM vault.salaries").await.unwrap();
    let outcome = async { eve.execute(&prepared, Vec::new()).await?.collect().await };
    assert!(outcome.await.unwrap_err().message.contains("not found"));
}

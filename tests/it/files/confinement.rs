use std::os::unix::fs::symlink;

use super::{Lake, refuses};
use crate::harness::{Setup, rows, write_file};

#[tokio::test]
async fn no_path_or_link_leads_out_of_a_source() {
    let lake = Lake::start().await;
    let outside = lake.server.path("outside/t.csv");
    write_file(&outside, "a\n1\n");
    lake.write("folder/t.csv", "a\n2\n");
    lake.write(".hidden.csv", "a\n3\n");
    let absolute = format!("\"{}\"", outside.display());
    for path in [
        "\"..\".outside.t",
        "\"../outside/t.csv\"",
        "\"folder/../../outside\"",
        &absolute,
        "\".hidden.csv\"",
    ] {
        lake.refuses(&format!("SELECT * FROM lake.{path}"), &["not found"])
            .await;
    }
    symlink(&outside, lake.path("absolute.csv")).unwrap();
    symlink("../outside", lake.path("relative")).unwrap();
    symlink("../../outside/t.csv", lake.path("folder/u.csv")).unwrap();
    for path in ["\"absolute\"", "\"relative\"", "\"relative\".t", "folder"] {
        lake.refuses(
            &format!("SELECT * FROM lake.{path}"),
            &["PERMISSION", "inside its source"],
        )
        .await;
    }
    let listed =
        "SELECT TABLE_NAME FROM INFORMATION_SCHEMA.\"TABLES\" WHERE TABLE_SCHEMA LIKE 'lake%'";
    assert_eq!(lake.rows(listed).await, ["t"]);
}

#[tokio::test]
async fn links_inside_a_source_are_followed_but_not_round_a_loop() {
    let lake = Lake::start().await;
    lake.write("v1/t.csv", "a\n1\n");
    symlink("v1", lake.path("latest")).unwrap();
    symlink(".", lake.path("v1/again")).unwrap();
    assert_eq!(lake.rows("SELECT a FROM lake.latest").await, ["1"]);
    let schemas =
        "SELECT SCHEMA_NAME FROM INFORMATION_SCHEMA.SCHEMATA WHERE SCHEMA_NAME LIKE 'lake.%'";
    assert_eq!(lake.rows(schemas).await, ["lake.latest", "lake.v1"]);
}

#[tokio::test]
async fn the_state_folder_is_not_served_by_a_source_around_it() {
    let setup = Setup::new();
    let source = format!("around={}", setup.path("").display());
    let server = setup.args(["--source", &source]).start();
    let client = server.client().await;
    rows(&client, "CREATE VIEW reports.v AS SELECT 1 AS a").await;
    refuses(&client, "SELECT * FROM around.state.views", &["not found"]).await;
    refuses(&client, "SELECT * FROM around.state", &["holds no"]).await;
}

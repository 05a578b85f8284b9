use std::fs;

use gangway::client::{Client, Login};

use super::listed;
use crate::files::{Lake, refuses};
use crate::harness::{Server, rows};

#[tokio::test]
async fn a_view_outlives_the_server_with_the_settings_it_was_written_in() {
    let lake = Lake::start().await;
    lake.write("eu/t.csv", "Unit Price\n5\n");
    let properties = vec![("quoting".to_owned(), "BACK_TICK".to_owned())];
    let author = Client::connect(&Login {
        properties,
        ..lake.server.login()
    })
    .await
    .unwrap();
    rows(&author, "USE lake.eu").await;
    rows(
        &author,
        "CREATE VIEW Reports.`2024`.Prices AS SELECT `unit price` AS p FROM t",
    )
    .await;

    let lake = Lake::start_with(lake.server.kill()).await;
    assert_eq!(
        lake.rows("SELECT p FROM \"reports.2024\".prices").await,
        ["5"]
    );
    let stored = lake
        .rows("SELECT TABLE_SCHEMA, TABLE_NAME, VIEW_DEFINITION FROM INFORMATION_SCHEMA.VIEWS")
        .await;
    assert_eq!(
        stored,
        ["Reports.2024|Prices|SELECT `unit price` AS p FROM t"]
    );

    lake.rows("DROP VIEW reports.\"2024\".prices").await;
    let lake = Lake::start_with(lake.server.kill()).await;
    lake.refuses("USE reports", &["not found"]).await;
}

#[tokio::test]
async fn a_new_view_lands_where_its_name_says() {
    let lake = Lake::start().await;
    lake.write("t.csv", "a\n1\n");
    let create = |path: &str| format!("CREATE VIEW {path} AS SELECT 1 AS a");
    let refusals = [
        ("v", "goes in a space"),
        ("lake.v", "goes in a space"),
        ("sys.v", "goes in a space"),
        ("\"@nobody\".v", "goes in a space"),
        ("s.\"a/b\"", "without slashes"),
    ];
    for (path, complaint) in refusals {
        lake.refuses(&create(path), &[complaint]).await;
    }
    for path in ["Space.one", "\"SPACE.sub\".two", "\"@ANA\".three"] {
        lake.rows(&create(path)).await;
    }
    lake.rows("USE space").await;
    for path in ["four", "sub.five", "other.six"] {
        lake.rows(&create(path)).await;
    }
    let views = [
        "@ana|three",
        "Space|four",
        "Space|one",
        "Space.sub|five",
        "Space.sub|two",
    ];
    let expected = views.map(|view| format!("{view}|VIEW")).into_iter();
    let expected: Vec<_> = expected
        .chain(["lake|t|TABLE", "other|six|VIEW"].map(String::from))
        .collect();
    assert_eq!(listed(&lake.client).await, expected);

    lake.refuses(&create("ONE"), &["already exists"]).await;
    lake.refuses(&create("space.one.deeper"), &["that of a view"])
        .await;
    lake.refuses(&create("sub"), &["a folder of views"]).await;
    lake.refuses("DROP VIEW lake.t", &["it is a table"]).await;
    lake.refuses("DROP TABLE one", &["it is a view"]).await;
}

#[tokio::test]
async fn a_view_is_its_owners_to_change_and_a_home_is_private() {
    let server = Server::start();
    let (bo, eve) = (
        server.client_as("bo.lee").await,
        server.client_as("eve").await,
    );
    rows(&bo, "CREATE VIEW team.v AS SELECT 1 AS a").await;
    rows(&bo, "CREATE VIEW \"@bo.lee\".v AS SELECT 2 AS a").await;
    assert_eq!(
        rows(&bo, "SELECT * FROM team.v, \"@bo.lee\".v AS home").await,
        ["1|2"]
    );

    assert!(
        listed(&eve)
            .await
            .iter()
            .all(|table| !table.starts_with('@'))
    );
    refuses(&eve, "SELECT * FROM \"@bo.lee\".v", &["not found"]).await;
    refuses(
        &eve,
        "CREATE VIEW \"@bo.lee\".w AS SELECT 3 AS a",
        &["goes in a space"],
    )
    .await;
    for sql in [
        "CREATE OR REPLACE VIEW team.v AS SELECT 3 AS a",
        "DROP VIEW team.v",
    ] {
        refuses(&eve, sql, &["PERMISSION"]).await;
    }
    rows(
        &server.client().await,
        "CREATE OR REPLACE VIEW team.v AS SELECT * FROM samples.planets",
    )
    .await;
    assert_eq!(rows(&eve, "SELECT COUNT(*) FROM team.v").await, ["8"]);
    rows(&bo, "DROP VIEW team.v").await;
}

#[tokio::test]
async fn a_view_of_a_newer_format_stops_the_start() {
    let server = Server::start();
    rows(
        &server.client().await,
        "CREATE VIEW team.v AS SELECT 1 AS a",
    )
    .await;
    let setup = server.kill();
    let file = fs::read_dir(setup.path("state/views"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let json = fs::read_to_string(&file).unwrap();
    fs::write(&file, json.replace("\"format\": 1", "\"format\": 2")).unwrap();
    let log = setup.try_start().err().unwrap();
    assert!(log.contains("written by a newer Gangway"), "{log}");
}

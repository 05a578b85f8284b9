//! Preparing statements, and running their handles.

use arrow::datatypes::DataType;
use gangway::client::Client;
use gangway::error::{ErrorKind, Result};
use gangway::rpc::proto::{self, ParameterValue, PreparedStatement};

use crate::harness::{Server, Setup, failure, lines, rows, write_file};

async fn run(
    client: &Client,
    prepared: &PreparedStatement,
    values: Vec<ParameterValue>,
) -> Result<Vec<String>> {
    Ok(lines(
        &client.execute(prepared, values).await?.collect().await?,
    ))
}

fn text(value: &str) -> ParameterValue {
    ParameterValue {
        string_value: Some(value.to_owned()),
        ..Default::default()
    }
}

fn int(value: i32) -> ParameterValue {
    ParameterValue {
        int_value: Some(value),
        ..Default::default()
    }
}

fn shape(columns: &[proto::ResultColumnMetadata]) -> Vec<(&str, &str)> {
    columns
        .iter()
        .map(|column| (column.label(), column.data_type()))
        .collect()
}

#[tokio::test]
async fn parameters_are_typed_and_bound_as_values() {
    let server = Setup::new().source("lake").start();
    write_file(&server.path("lake/t.csv"), "n,Name\n1,it's\n2,b\n");
    let client = server.client().await;
    let prepared = client
        .prepare("SELECT n, name AS who FROM lake.t WHERE name = ? AND n < ?")
        .await
        .unwrap();
    assert_eq!(
        shape(&prepared.columns),
        [("n", "BIGINT"), ("who", "CHARACTER VARYING")]
    );
    assert_eq!(
        shape(&prepared.parameters),
        [("?0", "CHARACTER VARYING"), ("?1", "BIGINT")]
    );

    assert_eq!(
        run(&client, &prepared, vec![text("it's"), int(5)])
            .await
            .unwrap(),
        ["1|it's"]
    );
    assert!(
        run(&client, &prepared, vec![text("x' OR '1' = '1"), int(5)])
            .await
            .unwrap()
            .is_empty()
    );
    for values in [vec![text("b")], vec![text("b"), ParameterValue::default()]] {
        assert_eq!(
            run(&client, &prepared, values).await.unwrap_err().kind,
            ErrorKind::Validation
        );
    }
}

#[tokio::test]
async fn a_handle_outlives_its_connection_and_keeps_its_schema() {
    let server = Setup::new().source("lake").start();
    write_file(&server.path("lake/t.csv"), "n\n1\n");
    let client = server.client().await;
    rows(&client, "USE lake").await;
    let mut prepared = client.prepare("SELECT n FROM t").await.unwrap();

    let server = server.kill().start();
    let client = server.client().await;
    assert_eq!(run(&client, &prepared, Vec::new()).await.unwrap(), ["1"]);
    prepared.server_handle.as_mut().unwrap().server_info = Some(b"junk".to_vec());
    assert!(
        run(&client, &prepared, Vec::new())
            .await
            .unwrap_err()
            .message
            .contains("handle")
    );
}

#[tokio::test]
async fn preparing_a_command_runs_nothing() {
    let server = Server::start();
    let client = server.client().await;
    let create = client
        .prepare("CREATE TABLE \"$scratch\".t AS SELECT 1 AS n")
        .await
        .unwrap();
    assert_eq!(shape(&create.columns)[1], ("Records", "BIGINT"));
    failure(&client, "SELECT * FROM \"$scratch\".t").await;
    run(&client, &create, Vec::new()).await.unwrap();

    let insert = client
        .prepare("INSERT INTO \"$scratch\".t VALUES (?)")
        .await
        .unwrap();
    assert_eq!(run(&client, &insert, vec![int(2)]).await.unwrap(), ["1"]);
    assert_eq!(
        rows(&client, "SELECT sum(n) FROM \"$scratch\".t").await,
        ["3"]
    );
    assert_eq!(
        client.prepare("SELEC 1").await.unwrap_err().kind,
        ErrorKind::Parse
    );
}

#[tokio::test]
async fn the_arrow_variant_has_a_bare_schema_and_a_handle_that_runs() {
    let server = Server::start();
    let client = server.client().await;
    let sql_query = Some("SELECT CAST(1.5 AS DECIMAL(7,2)) AS price".to_owned());
    let prepared = client
        .call(proto::CreatePreparedStatementArrowReq { sql_query })
        .await
        .unwrap()
        .unwrap();
    let schema = arrow::ipc::convert::fb_to_schema(
        arrow::ipc::root_as_schema(prepared.arrow_schema()).unwrap(),
    );
    let price = schema.field_with_name("price").unwrap();
    assert_eq!(price.data_type(), &DataType::Decimal128(7, 2));
    assert_eq!(
        ["TYPE_NAME", "PRECISION", "SCALE"].map(|key| &price.metadata()[key]),
        ["DECIMAL", "7", "2"]
    );

    let prepared = PreparedStatement {
        server_handle: prepared.server_handle,
        ..Default::default()
    };
    assert_eq!(run(&client, &prepared, Vec::new()).await.unwrap(), ["1.50"]);
}

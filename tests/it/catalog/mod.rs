//! Names, listings, grants, views and writes.

mod crashes;
mod grants;
mod listings;
mod names;
mod views;
mod writes;

use gangway::client::Client;

use crate::harness::rows;

/// The tables and views outside the system schemas, as `schema|name|type`.
async fn listed(client: &Client) -> Vec<String> {
    let sql = "SELECT TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE FROM INFORMATION_SCHEMA.\"TABLES\" \
               WHERE TABLE_TYPE <> 'SYSTEM_TABLE' ORDER BY 1, 2";
    rows(client, sql).await
}

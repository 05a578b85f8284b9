//! Files and folders as tables.

mod cache;
mod confinement;
mod csv;
mod folders;
mod json;
mod parquet;
mod s3;

use std::path::PathBuf;

use gangway::client::Client;

use crate::harness::{Server, Setup, failure, rows, write_file};

/// A server of the source `lake`, and its admin's connection.
pub struct Lake {
    pub server: Server,
    pub client: Client,
}

impl Lake {
    pub async fn start() -> Self {
        Self::start_with(Setup::new()).await
    }

    pub async fn start_with(setup: Setup) -> Self {
        let server = setup.source("lake").start();
        let client = server.client().await;
        Self { server, client }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.server.path("lake").join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        write_file(&self.path(name), contents);
    }

    pub async fn rows(&self, sql: &str) -> Vec<String> {
        rows(&self.client, sql).await
    }

    /// Each column as its name and its type.
    pub async fn columns(&self, table: &str) -> Vec<String> {
        let described = self.rows(&format!("DESCRIBE {table}")).await;
        let columns = described
            .iter()
            .map(|row| row.split('|').take(2).collect::<Vec<_>>().join(" "));
        columns.collect()
    }

    pub async fn refuses(&self, sql: &str, words: &[&str]) {
        refuses(&self.client, sql, words).await;
    }
}

/// Checks that `sql` fails with an error that has all of `words`.
pub async fn refuses(client: &Client, sql: &str, words: &[&str]) {
    let error = failure(client, sql).await.to_string();
    assert!(
        words.iter().all(|word| error.contains(word)),
        "{sql}: expected {words:?} in: {error}"
    );
}

//! A real S3 server on loopback, with one bucket and static keys.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::harness::{Process, Setup};

pub const KEY_ID: &str = "AKIAGANGWAYTESTKEYID";
pub const SECRET_KEY: &str = "wJalrGangwayTestSecretKey";

pub struct S3 {
    process: Option<Process>,
    folder: TempDir,
    port: u16,
    store: AmazonS3,
}

impl S3 {
    /// Its bucket is called `bucket`.
    pub async fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("bucket")).unwrap();
        let port = free_port();
        let store = AmazonS3Builder::new()
            .with_endpoint(format!("http://127.0.0.1:{port}"))
            .with_allow_http(true)
            .with_bucket_name("bucket")
            .with_access_key_id(KEY_ID)
            .with_secret_access_key(SECRET_KEY)
            .with_retry(RetryConfig {
                max_retries: 3,
                ..RetryConfig::default()
            });
        let mut s3 = Self {
            process: None,
            store: store.build().unwrap(),
            folder,
            port,
        };
        s3.restart().await;
        s3
    }

    pub async fn restart(&mut self) {
        self.kill();
        let mut command = Command::new("tests/support/s3-server");
        command
            .arg(self.port.to_string())
            .arg(self.folder.path())
            .env("AWS_ACCESS_KEY_ID", KEY_ID)
            .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY);
        let process = self.process.insert(Process(command.spawn().unwrap()));
        while self.store.list_with_delimiter(None).await.is_err() {
            assert_eq!(process.0.try_wait().unwrap(), None, "S3 did not start");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    pub fn endpoint(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Gives `setup` the keys, and the prefix `lake` as the source `lake`.
    pub fn serve(&self, setup: Setup) -> Setup {
        setup
            .env("AWS_ENDPOINT_URL", &self.endpoint())
            .env("AWS_ACCESS_KEY_ID", KEY_ID)
            .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
            .args(["--source", "lake=s3://bucket/lake"])
    }

    pub async fn put(&self, key: &str, contents: impl Into<Vec<u8>>) {
        self.put_all([(key.to_owned(), contents.into())]).await;
    }

    pub async fn put_all(&self, objects: impl IntoIterator<Item = (String, Vec<u8>)>) {
        let puts = stream::iter(objects)
            .map(async |(key, contents)| self.store.put(&Key::parse(key)?, contents.into()).await);
        puts.buffer_unordered(16)
            .try_collect::<Vec<_>>()
            .await
            .unwrap();
    }

    /// Makes the objects beneath `prefix` a copy of the files beneath `folder`.
    pub async fn put_folder(&self, prefix: &str, folder: &Path) {
        let old = self
            .store
            .list(Some(&prefix.into()))
            .map_ok(|it| it.location);
        let deleted = self.store.delete_stream(old.boxed());
        deleted.try_collect::<Vec<_>>().await.unwrap();
        let (mut objects, mut pending) = (Vec::new(), vec![(prefix.to_owned(), folder.to_owned())]);
        while let Some((key, path)) = pending.pop() {
            if path.is_file() {
                objects.push((key, fs::read(path).unwrap()));
                continue;
            }
            for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
                pending.push((
                    format!("{key}/{}", entry.file_name().display()),
                    entry.path(),
                ));
            }
        }
        self.put_all(objects).await;
    }

    pub async fn delete(&self, key: &str) {
        self.store.delete(&Key::parse(key).unwrap()).await.unwrap();
    }
}

/// A port for a process that must be able to start on it again. It lies below
/// those that the system hands out, so that no connection takes it meanwhile.
pub fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| rand::random_range(10_000..30_000));
    let free = ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
    free.unwrap()
}

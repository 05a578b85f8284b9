//! Starts the `gangway` binary on free ports, with folders of its own.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::parquet::arrow::ArrowWriter;
use gangway::client::{Client, Login, Rows};
use gangway::error::Error;
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use tempfile::TempDir;

pub const ADMIN: &str = "ana";
pub const PASSWORD: &str = "open sesame";
pub const START_PAUSED: &str = r#"ALTER SESSION SET "exec.query.start_paused" = true"#;

/// The binary, blind to the `GANGWAY_*` and `AWS_*` variables of whoever runs the tests.
pub fn gangway() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gangway"));
    for (name, _) in std::env::vars_os() {
        if ["GANGWAY_", "AWS_"]
            .iter()
            .any(|it| name.to_string_lossy().starts_with(it))
        {
            command.env_remove(name);
        }
    }
    command
}

/// Runs `command` to its end with `input` on stdin.
pub fn run(command: &mut Command, input: &str) -> Output {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    // A command that fails early closes its input unread.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    child.wait_with_output().unwrap()
}

/// A server that has not started yet, or has stopped.
pub struct Setup {
    folder: TempDir,
    subcommand: &'static str,
    state: PathBuf,
    variables: Vec<(String, String)>,
    arguments: Vec<String>,
}

impl Setup {
    /// Serves the built-in `samples`, with [`ADMIN`] as its admin.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let setup = Self {
            subcommand: "serve",
            state: folder.path().join("state"),
            folder,
            variables: Vec::new(),
            arguments: Vec::new(),
        };
        setup
            .env("GANGWAY_USER", ADMIN)
            .env("GANGWAY_PASSWORD", PASSWORD)
            .env("GANGWAY_PORT", "0")
            .env("GANGWAY_METRICS_PORT", "0")
    }

    pub fn worker() -> Self {
        let subcommand = "worker";
        Self {
            subcommand,
            ..Self::new()
        }
    }

    pub fn state_of(self, other: &Server) -> Self {
        let state = other.setup.state.clone();
        Self { state, ..self }
    }

    /// Serves the empty folder `path(name)` as the source `name`.
    pub fn source(self, name: &str) -> Self {
        let folder = self.path(name);
        fs::create_dir_all(&folder).unwrap();
        self.args(["--source", &format!("{name}={}", folder.display())])
    }

    /// An empty value unsets the variable.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn args<'a>(mut self, arguments: impl IntoIterator<Item = &'a str>) -> Self {
        self.arguments
            .extend(arguments.into_iter().map(str::to_owned));
        self
    }

    /// A path in this test's own folder. `state` is the state folder.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Runs `gangway user ...` on the state folder, with `input` on stdin.
    pub fn user(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = gangway();
        command
            .arg("user")
            .args(arguments)
            .arg("--state-dir")
            .arg(&self.state);
        run(&mut command, input)
    }

    pub fn start(self) -> Server {
        self.try_start()
            .unwrap_or_else(|log| panic!("the server did not start: {log}"))
    }

    /// Fails with the log of a server that exits before it is ready.
    pub fn try_start(self) -> Result<Server, String> {
        let mut child = gangway()
            .arg(self.subcommand)
            .arg("--state-dir")
            .arg(&self.state)
            .args(&self.arguments)
            .envs(self.variables.iter().cloned())
            .stdout(Stdio::piped())
            .stderr(File::create(self.path("log")).unwrap())
            .spawn()
            .unwrap();
        let mut ready_line = String::new();
        BufReader::new(child.stdout.take().unwrap())
            .read_line(&mut ready_line)
            .unwrap();
        let mut server = Server {
            process: Process(child),
            ready_line,
            setup: self,
        };
        if server.ready_line.is_empty() {
            assert!(!server.wait().success());
            return Err(server.log());
        }
        Ok(server)
    }
}

/// Killed on drop.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A running server, killed on drop.
pub struct Server {
    process: Process,
    pub ready_line: String,
    pub setup: Setup,
}

impl Server {
    pub fn start() -> Self {
        Setup::new().start()
    }

    /// Stops it as `kill -9` does, and keeps its folders for another start.
    pub fn kill(self) -> Setup {
        self.setup
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Sets the process's soft limit, and returns the one that it had.
    pub fn limit(&self, resource: Resource, current: Option<u64>) -> Option<u64> {
        let limit = Rlimit {
            current,
            ..getrlimit(resource)
        };
        prlimit(Some(Pid::from_child(&self.process.0)), resource, limit)
            .unwrap()
            .current
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.process.0.wait().unwrap()
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.setup.path(relative)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    /// The address that the ready line gives for `rpc`, `worker`, `metrics` or `flight`.
    pub fn address(&self, name: &str) -> SocketAddr {
        let mut pairs = self
            .ready_line
            .split_whitespace()
            .filter_map(|word| word.split_once('='));
        pairs
            .find(|(key, _)| *key == name)
            .unwrap()
            .1
            .parse()
            .unwrap()
    }

    pub fn port(&self) -> u16 {
        self.address("rpc").port()
    }

    /// The admin's login, to change before connecting.
    pub fn login(&self) -> Login {
        Login::new("127.0.0.1", self.port(), ADMIN, PASSWORD)
    }

    pub async fn client(&self) -> Client {
        Client::connect(&self.login()).await.unwrap()
    }

    /// Adds an account that is no admin, unless it exists, and logs in to it.
    pub async fn client_as(&self, user: &str) -> Client {
        self.setup.user(&["add", user], PASSWORD);
        let login = Login {
            user: user.to_owned(),
            ..self.login()
        };
        Client::connect(&login).await.unwrap()
    }

    /// The whole HTTP response of the metrics port.
    pub fn get(&self, path: &str) -> String {
        let mut socket = TcpStream::connect(self.address("metrics")).unwrap();
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        response
    }

    /// The value of a series, named with its labels as the scrape has them.
    pub fn metric(&self, series: &str) -> f64 {
        let scrape = self.get("/metrics");
        let value = scrape
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value
            .unwrap_or_else(|| panic!("no {series} in {scrape}"))
            .parse()
            .unwrap()
    }
}

/// The rows of a statement, each as its cells joined with `|`.
pub async fn rows(client: &Client, sql: &str) -> Vec<String> {
    let batches = client.collect(sql).await;
    lines(&batches.unwrap_or_else(|error| panic!("{sql}: {error}")))
}

/// The error of a statement that must fail.
pub async fn failure(client: &Client, sql: &str) -> Error {
    match client.collect(sql).await {
        Ok(batches) => panic!("{sql} gave {:?}", lines(&batches)),
        Err(error) => error,
    }
}

/// A query that has pinned its files, and has read none of their rows.
pub struct Paused(Client, Rows);

pub async fn start_paused(server: &Server, sql: &str) -> Paused {
    let (client, watcher) = (server.client().await, server.client().await);
    rows(&client, START_PAUSED).await;
    let query = client.query(sql).await.unwrap();
    let status = format!(
        "SELECT status FROM sys.jobs WHERE job_id = '{}'",
        query.id()
    );
    eventually("it is paused", async || {
        rows(&watcher, &status).await == ["PAUSED"]
    })
    .await;
    Paused(client, query)
}

impl Paused {
    pub async fn resume(mut self) -> Result<Vec<RecordBatch>, Error> {
        assert!(self.0.resume(self.1.id()).await?);
        self.1.collect().await
    }
}

pub fn lines(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut lines = Vec::new();
    for batch in batches {
        let columns = batch.columns().iter();
        let columns: Vec<_> = columns
            .map(|c| ArrayFormatter::try_new(c, &options).unwrap())
            .collect();
        lines.extend((0..batch.num_rows()).map(|row| {
            let cells: Vec<_> = columns
                .iter()
                .map(|column| column.value(row).to_string())
                .collect();
            cells.join("|")
        }));
    }
    lines
}

/// Polls until `condition` holds. The deadline only keeps a fault from hanging.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition().await {
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Writes a file, and the folders above it.
pub fn write_file(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

pub fn write_parquet(path: &Path, batch: &RecordBatch) {
    write_file(path, parquet_bytes(batch));
}

pub fn parquet_bytes(batch: &RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

/// A table of the numbers from 1 to `last`, in the column `value`.
pub fn series(last: u64) -> String {
    format!("TABLE(generate_series(1, {last}))")
}

/// A query that computes for as long as any test lasts, and sends nothing.
pub fn endless() -> String {
    format!("SELECT max(\"value\") FROM {}", series(1 << 60))
}

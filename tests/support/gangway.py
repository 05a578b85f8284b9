"""Starts the server, and says how to reach it with a JDBC driver."""

import os
import re
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

USER = "ana"
PASSWORD = "secret"
JAVA_OPTIONS = [
    "--add-opens=java.base/java.nio=ALL-UNNAMED",
    "-Duser.timezone=UTC",
    f"-Dlogback.configurationFile={Path(__file__).with_name('logback.xml')}",
]


@dataclass(frozen=True)
class Driver:
    jar: Path
    family: str

    @staticmethod
    def of(jar: str) -> "Driver":
        with zipfile.ZipFile(jar) as archive:
            is_dremio = "com/dremio/jdbc/Driver.class" in archive.namelist()
        return Driver(Path(jar).resolve(), "Dremio" if is_dremio else "Drill")

    @property
    def class_name(self) -> str:
        package = "com.dremio" if self.family == "Dremio" else "org.apache.drill"
        return f"{package}.jdbc.Driver"

    def url(self, port: int, **properties: str) -> str:
        scheme = "dremio:direct" if self.family == "Dremio" else "drill:drillbit"
        settings = "".join(f";{key}={value}" for key, value in properties.items())
        return f"jdbc:{scheme}=127.0.0.1:{port}{settings}"


@dataclass(frozen=True)
class Server:
    pid: int
    port: int


@contextmanager
def serve(sources: Mapping[str, Path]) -> Iterator[Server]:
    """Runs the program named by SERVER_BIN with default settings and a new state folder."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("GANGWAY_")
    }
    ours = {"GANGWAY_USER": USER, "GANGWAY_PASSWORD": PASSWORD, "GANGWAY_LOG__LEVEL": "error"}
    with tempfile.TemporaryDirectory() as state:
        command = [os.environ["SERVER_BIN"], "serve", "--port=0", "--metrics-port=0"]
        command += [
            f"--state-dir={state}",
            *(f"--source={n}={path}" for n, path in sources.items()),
        ]
        with running(command, r"gangway ready rpc=\S+:(\d+)", inherited | ours) as server:
            yield server


@contextmanager
def running(command: list[str], ready: str, env: Mapping[str, str]) -> Iterator[Server]:
    """Runs a server whose first line of output matches `ready`, which captures its port."""
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            port = re.match(ready, process.stdout.readline())
            if not port:
                raise RuntimeError(f"{command[0]} did not start")
            yield Server(process.pid, int(port[1]))
        finally:
            process.terminate()

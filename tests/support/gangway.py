"""Starts the server, and says how to reach it with a JDBC driver."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.request import urlopen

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
    metrics_port: int = 0
    flight_port: int = 0


Sources = Mapping[str, Path | str]


def serve(sources: Sources, **settings: object) -> AbstractContextManager[Server]:
    """Runs the program named by SERVER_BIN with a new state folder, and its log in a file.

    Settings are the defaults, but for those given, as in `tls__key=path`.
    """
    ready = r"gangway ready rpc=\S+:(\d+) metrics=\S+:(\d+) flight=\S+:(\d+)"
    return node("serve", ready, sources, settings | {"user": USER, "password": PASSWORD})


@contextmanager
def cluster(
    sources: Sources, count: int, **settings: object
) -> Iterator[tuple[Server, list[Server]]]:
    """A coordinator and its `count` workers, which all have the same sources and settings."""
    ready = r"gangway ready worker=\S+:(\d+) metrics=\S+:(\d+)"
    settings |= {"cluster_secret": secrets.token_hex()}
    with ExitStack() as nodes:
        workers = [
            nodes.enter_context(node("worker", ready, sources, settings)) for _ in range(count)
        ]
        addresses = ",".join(f"127.0.0.1:{worker.port}" for worker in workers)
        yield nodes.enter_context(serve(sources, cluster__workers=addresses, **settings)), workers


@contextmanager
def node(
    role: str, ready: str, sources: Sources, settings: Mapping[str, object]
) -> Iterator[Server]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("GANGWAY_")}
    env |= {f"GANGWAY_{name.upper()}": str(value) for name, value in settings.items()}
    with tempfile.TemporaryDirectory() as state, Path(state, "log").open("wb") as log:
        command = [os.environ["SERVER_BIN"], role, "--port=0", "--metrics-port=0"]
        command += [
            f"--state-dir={state}",
            *(f"--source={n}={path}" for n, path in sources.items()),
        ]
        try:
            with running(command, ready, env, log) as server:
                yield server
        finally:
            with Path(log.name).open(encoding="utf-8") as lines:
                sys.stderr.writelines(line for line in lines if " INFO " not in line)


@contextmanager
def running(
    command: list[str], ready: str, env: Mapping[str, str], log: IO[bytes] | None = None
) -> Iterator[Server]:
    """Runs a server whose first line of output matches `ready`, which captures its ports."""
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=log, text=True
    ) as process:
        try:
            assert process.stdout
            ports = re.match(ready, process.stdout.readline())
            if not ports:
                raise RuntimeError(f"{command[0]} did not start")
            yield Server(process.pid, *map(int, ports.groups()))
        finally:
            process.terminate()


def gauge(server: Server, name: str) -> float:
    with urlopen(f"http://127.0.0.1:{server.metrics_port}/metrics") as scrape:
        return float(re.findall(rf"^{name} (\S+)", scrape.read().decode(), re.M)[0])


def issue_certificate(folder: Path) -> dict[str, Path]:
    """Makes one for 127.0.0.1, and returns the settings that name it."""
    files = {"tls__certificate": folder / "certificate.pem", "tls__key": folder / "key.pem"}
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    command += " -keyout key.pem -out certificate.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return files

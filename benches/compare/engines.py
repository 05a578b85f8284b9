"""The programs under test: servers through our clients, and two libraries in this process."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol
from urllib.parse import quote_plus, unquote_plus

import datafusion
import duckdb
from gangway import JAVA_OPTIONS, PASSWORD, USER, Driver, Server
from pyarrow import flight

BUILT = Path(os.environ["BENCH_BUILT"])

Script = Sequence[str]


class Engine(Protocol):
    def time(self, *scripts: Script) -> list[float]:
        """Runs the scripts at once, a connection each. Returns every statement's seconds."""


class QueryError(Exception):
    pass


class Jdbc:
    """A running `Client.java`."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def rows(self, sql: str) -> list[list[str | None]]:
        rows = (row.split(",")[1:] for row in self.ask("rows", [sql]))
        return [[None if cell == "!" else unquote_plus(cell) for cell in row] for row in rows]

    def time(self, *scripts: Script, verb: str = "query", rows: int | None = None) -> list[float]:
        """Also checks that each call gave `rows` rows, if that is given."""
        timings = [[int(n) for n in word.split(",")] for word in self.ask(verb, *scripts)]
        if rows is not None and (counts := {count for count, _ in timings}) != {rows}:
            raise QueryError(f"{scripts[0][0]} gave {counts} rows, not {rows}")
        return [nanoseconds / 1e9 for _, nanoseconds in timings]

    def ask(self, verb: str, *scripts: Script) -> list[str]:
        assert self.process.stdin
        assert self.process.stdout
        encoded = (",".join(map(quote_plus, script)) for script in scripts)
        print(verb, *encoded, file=self.process.stdin, flush=True)
        status, *words = self.process.stdout.readline().split()
        if status != "ok":
            raise QueryError(unquote_plus(" ".join(words)))
        return words


def jdbc(
    driver: Driver, server: Server, schema: str, *options: str
) -> AbstractContextManager[Jdbc]:
    url = driver.url(server.port, schema=schema, quoting_identifiers="'\"'")
    return jdbc_at(driver.jar, url, *options)


@contextmanager
def jdbc_at(jar: Path, url: str, *options: str) -> Iterator[Jdbc]:
    path = f"{BUILT}/classes:{jar}"
    command = ["java", *JAVA_OPTIONS, *options, "-cp", path, "Client", url, USER, PASSWORD]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as java:
        yield Jdbc(java)


def load_command(server: Server, *work: object) -> list[str]:
    return [str(word) for word in (BUILT / "load", server.port, USER, PASSWORD, *work)]


def load(server: Server, *work: object, stdin: str = "") -> list[float]:
    """Runs `load.rs`, and returns the numbers that it prints."""
    printed = subprocess.check_output(load_command(server, *work), input=stdin, text=True)
    return [float(word) for word in printed.split()]


class Flight:
    """pyarrow's client, logged in to the Flight port."""

    def __init__(self, server: Server, trusted: Path | None = None) -> None:
        address = f"grpc{'+tls' if trusted else ''}://127.0.0.1:{server.flight_port}"
        self.client = flight.connect(address, tls_root_certs=trusted and trusted.read_bytes())
        token = self.client.authenticate_basic_token(USER, PASSWORD)
        self.options = flight.FlightCallOptions(headers=[token])

    def __enter__(self) -> "Flight":
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def open(self, sql: str) -> flight.FlightStreamReader:
        info = self.client.get_flight_info(flight.FlightDescriptor.for_command(sql), self.options)
        return self.client.do_get(info.endpoints[0].ticket, self.options)

    def count(self, sql: str) -> int:
        return sum(len(chunk.data) for chunk in self.open(sql))


def clock(run: Callable[[str], object], script: Script) -> list[float]:
    seconds = []
    for sql in script:
        start = time.perf_counter()
        run(sql)
        seconds.append(time.perf_counter() - start)
    return seconds


class DuckDb:
    """Reads the Parquet files in a folder, or with `load`, its own copy of them in memory."""

    def __init__(self, folder: Path, load: bool = False) -> None:
        self.connection = duckdb.connect()
        # Dremio's rules, so that the answers can be compared.
        self.connection.execute("""
            SET GLOBAL integer_division = true;
            SET GLOBAL default_null_order = 'nulls_last_on_asc_first_on_desc'
        """)
        for file in folder.glob("*.parquet"):
            table = self.connection.read_parquet(str(file))
            (table.create if load else table.create_view)(file.stem)

    def rows(self, sql: str) -> list[tuple[object, ...]]:
        return self.connection.execute(sql).fetchall()

    def time(self, *scripts: Script) -> list[float]:
        def run(script: Script) -> list[float]:
            with self.connection.cursor() as cursor:
                return clock(lambda sql: cursor.query(sql).to_arrow_table(), script)

        with ThreadPoolExecutor(len(scripts)) as threads:
            return [seconds for timings in threads.map(run, scripts) for seconds in timings]


class DataFusion:
    """Reads the Parquet files in a folder, or their copies beneath the URL `copy` of `store`."""

    def __init__(self, folder: Path, copy: str | None = None, store: object = None) -> None:
        self.context = datafusion.SessionContext()
        if store:
            self.context.register_object_store("s3://", store)
        for file in folder.glob("*.parquet"):
            self.context.register_parquet(file.stem, f"{copy or folder}/{file.name}")

    def time(self, *scripts: Script) -> list[float]:
        (script,) = scripts
        return clock(lambda sql: self.context.sql(sql).collect(), script)

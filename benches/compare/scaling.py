"""Times what has no peer at two sizes, to show whatever grows faster than its input."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import datasets
from engines import Flight, clock, load
from gangway import PASSWORD, USER, Server, issue_certificate, serve
from report import duration, table
from workloads import Bench

ROWS = 100_000
FORMATS = {"DREMIO_23_0": 4, "DREMIO_1_4": 3, "DREMIO_0_9": 2, "DRILL_1_0": 1}

Timer = Callable[[int], float]
"""Takes the size, 1 or 10, and gives seconds."""


def native(server: Server, sql: Callable[[int], str], size: int, batch_format: int = 4) -> float:
    """The best of three runs, each with a text of its own, so that no plan is kept."""
    texts = [f"{sql(size)} -- {run}" for run in range(3)]
    return min(
        load(server, "format", batch_format, "read", 1, "-", stdin=text)[1] for text in texts
    )


def first_read(server: Server, suffix: str, size: int) -> float:
    return load(server, "read", 1, f'SELECT * FROM lake."rows{size}.{suffix}"')[1]


def shell(server: Server, options: list[str], size: int) -> float:
    command = [os.environ["SERVER_BIN"], "sql", f"--port={server.port}", "--format=csv", *options]
    env = os.environ | {"GANGWAY_USER": USER, "GANGWAY_PASSWORD": PASSWORD}
    run = partial(subprocess.run, env=env, stdout=subprocess.DEVNULL, check=True)
    return min(clock(lambda sql: run([*command, "-c", sql]), [rows(size)] * 3))


def through_flight(
    server: Server, trusted: Path | None, sql: Callable[[int], str], size: int
) -> float:
    with Flight(server, trusted) as client:
        return min(clock(client.count, [sql(size)] * 3))


def rows(size: int) -> str:
    return f'SELECT * FROM lake."rows{size}.parquet"'


def nested(size: int) -> str:
    return f"SELECT * FROM lake.nested{size}"


def listing(view: str, size: int) -> str:
    schemas = "many.team9_" if size == 1 else "many.team%"
    return f"SELECT * FROM INFORMATION_SCHEMA.\"{view}\" WHERE TABLE_SCHEMA LIKE '{schemas}'"


def lookup(condition: str) -> str:
    return f'SELECT count(*) FROM lake."rows1.parquet" WHERE {condition}'


def timers(plain: Server, secure: Server, trusted: Path) -> dict[str, Timer]:
    serial = count()
    statements: dict[str, Callable[[int], str]] = {
        "A list and a struct, as JSON text": nested,
        "CSV, read again": lambda size: f'SELECT * FROM lake."rows{size}.csv"',
        "JSON, read again": lambda size: f'SELECT * FROM lake."rows{size}.json"',
        "CREATE TABLE AS": lambda size: f"CREATE TABLE $scratch.t{next(serial)} AS {rows(size)}",
        "1,000 tables, listed": partial(listing, "TABLES"),
        "1,000 tables' columns": partial(listing, "COLUMNS"),
        "`IN` of 10,000 values": lambda size: lookup(f"id IN {tuple(range(10_000 * size))}"),
        "`OR` of 500 ranges": lambda size: lookup(
            " OR ".join(f"(quantity = {n} AND id > {n})" for n in range(500 * size))
        ),
    }
    return {
        "CSV, first read": partial(first_read, plain, "csv"),
        "JSON, first read": partial(first_read, plain, "json"),
        **{
            f"Format {name}": partial(native, plain, rows, batch_format=number)
            for name, number in FORMATS.items()
        },
        "The shell's CSV": partial(shell, plain, []),
        "The shell's CSV, over TLS": partial(shell, secure, [f"--tls-ca={trusted}"]),
        "Flight": partial(through_flight, plain, None, rows),
        "Flight, over TLS": partial(through_flight, secure, trusted, rows),
        "A list and a struct, Flight": partial(through_flight, plain, None, nested),
        **{name: partial(native, plain, sql) for name, sql in statements.items()},
    }


def scaling(bench: Bench) -> None:
    sources = {"lake": datasets.sizes(ROWS), "many": datasets.catalog()}
    with tempfile.TemporaryDirectory() as keys:
        files = issue_certificate(Path(keys))
        with serve(sources) as plain, serve(sources, **files) as secure:
            all_timers = timers(plain, secure, files["tls__certificate"])
            times = {name: (timer(1), timer(10)) for name, timer in all_timers.items()}
    cells = [
        [name, duration(small), duration(large), f"{large / small:.1f}x"]
        for name, (small, large) in times.items()
    ]
    header = [f"Without a peer: {ROWS:,} rows unless said", "1x", "10x", "Growth"]
    bench.report.details.append(table(header, cells))

"""Runs generated queries on Gangway and on DuckDB. Exits with 1 if an answer differs."""

import argparse
import datetime
import json
import math
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import duckdb
import tables
from gangway import PASSWORD, USER, Server, cluster, gauge, serve
from queries import Generator

# Rows in any order, or the message of a failure. The rows of a sorted query hold their positions.
Answer = Counter[tuple[object, ...]] | str

SCRIPT_LENGTH = 100
PADDED_EVERY = 3
SORTED_EVERY = 4
SORTED = "/* sorted */"


def comparable(cell: object) -> object:
    """Python's numbers are equal by value, whatever their types. JSON has the rest as text."""
    if isinstance(cell, float) and not math.isfinite(cell):
        return json.dumps(cell)
    return str(cell) if isinstance(cell, datetime.date) else cell


def answer(sql: str, rows: Iterable[Iterable[object]]) -> Answer:
    if sql.endswith(SORTED):
        rows = ((position, *row) for position, row in enumerate(rows))
    return Counter(tuple(map(comparable, row)) for row in rows)


def run_script(server: Server, script: Sequence[str]) -> Iterator[Answer]:
    """The answers up to the first failure, where the shell stops."""
    shell = subprocess.run(
        [os.environ["SERVER_BIN"], "sql", f"--port={server.port}", "--format=json"],
        input=";\n".join(script),
        env={"GANGWAY_USER": USER, "GANGWAY_PASSWORD": PASSWORD, "HOME": str(Path.home())},
        capture_output=True,
        text=True,
        check=False,
    )
    decoder = json.JSONDecoder(parse_float=Decimal)
    rest, queries = shell.stdout, iter(script)
    while rest.startswith("[]") or "\n]" in rest:
        rows, end = decoder.raw_decode(rest)
        yield answer(next(queries), (row.values() for row in rows))
        rest = rest[end:].lstrip()
    if shell.returncode != 0:
        yield shell.stderr.strip()


def ours(server: Server, queries: Sequence[str]) -> Iterator[Answer]:
    done = 0
    while done < len(queries):
        for outcome in run_script(server, queries[done : done + SCRIPT_LENGTH]):
            done += 1
            yield outcome


def theirs(folder: Path) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": 1})
    connection.execute("CREATE SCHEMA lake")
    for name in tables.ROWS:
        file = str(folder / f"{name}.parquet")
        connection.execute(f"CREATE TABLE lake.{name} AS FROM read_parquet(?)", [file])
    return connection


def ask(connection: duckdb.DuckDBPyConnection, sql: str) -> Answer:
    try:
        return answer(sql, connection.execute(sql).fetchall())
    except duckdb.Error as error:
        return str(error)


def sorted_by_all(sql: str, columns: int) -> str:
    pick = random.Random(sql)
    keys = pick.sample(range(1, columns + 1), columns)
    orders = (
        f"{key} {pick.choice(['ASC', 'DESC'])} NULLS {pick.choice(['FIRST', 'LAST'])}"
        for key in keys
    )
    return f"SELECT * FROM ({sql}) AS unsorted ORDER BY {', '.join(orders)} {SORTED}"


def describe(got: Answer, expected: Answer) -> str:
    if isinstance(got, str) or isinstance(expected, str):
        return f"Gangway: {got}"
    extra, missing = (list(rows.items())[:5] for rows in (got - expected, expected - got))
    return f"only Gangway: {extra}\nonly DuckDB: {missing}"


@contextmanager
def gangway(folder: Path, workers: int) -> Iterator[Server]:
    if workers == 0:
        with serve({"lake": folder}) as server:
            yield server
        return
    with cluster({"lake": folder}, workers, cluster__min_scan_bytes=0) as (server, _):
        yield server
        print(f"{gauge(server, 'distributed_queries_total'):.0f} queries ran on the workers.")


def main() -> None:
    parser = argparse.ArgumentParser("benches/differential/run", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="decides the rows and the queries")
    parser.add_argument("--count", type=int, default=10_000, help="how many queries to compare")
    parser.add_argument("--workers", type=int, default=0, help="run every query on this many")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        tables.write(folder, args.seed)
        cases, refused = generate(theirs(folder), args.seed, args.count)
        differences = 0
        with gangway(folder, args.workers) as server:
            answers = ours(server, [sql for sql, _ in cases])
            for (sql, expected), got in zip(cases, answers, strict=True):
                if got != expected:
                    differences += 1
                    print(f"{sql};\n{describe(got, expected)}\n", flush=True)
    print(f"{differences} of {len(cases)} answers differ. DuckDB refused {refused} other queries.")
    sys.exit(1 if differences else 0)


def generate(
    connection: duckdb.DuckDBPyConnection, seed: int, count: int
) -> tuple[list[tuple[str, Answer]], int]:
    """Queries with DuckDB's answers, and how many more it had no answer to."""
    cases: list[tuple[str, Answer]] = []
    refused = 0
    while len(cases) < count:
        number = len(cases) + refused
        sql = Generator(f"{seed}/{number}").statement()
        expected = ask(connection, sql)
        if number % SORTED_EVERY == 0 and not isinstance(expected, str):
            sql = sorted_by_all(sql, len(connection.description))
            expected = ask(connection, sql)
        if isinstance(expected, str):
            refused += 1
        else:
            cases.append((tables.padded(sql) if number % PADDED_EVERY == 0 else sql, expected))
    return cases, refused


if __name__ == "__main__":
    main()

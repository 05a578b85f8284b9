"""Workloads without a JVM in the way: `load.rs` against Gangway, and each peer's own client."""

import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import datasets
import postgres
from engines import DuckDb, clock, load, load_command
from gangway import running, serve
from pyarrow import flight
from workloads import Bench, megabytes

IDLE_CONNECTIONS = 10_000


def throughput(bench: Bench) -> None:
    with serve({"lake": datasets.mixed()}) as server, postgres.cluster() as peer:
        for connections in (1, 64):
            (ours,) = load(server, "rate", connections, bench.rounds, "SELECT 1")
            theirs = peer.rate(connections, bench.rounds, "SELECT 1")
            work = f"`SELECT 1`, native clients, {connections} at once"
            bench.report.rate(work, ours, "PostgreSQL", theirs, 0.5)


def prepared(bench: Bench) -> None:
    folder, sql = datasets.mixed(), "SELECT customer, price FROM {}small WHERE id = ?"
    with serve({"lake": folder}) as server:
        (ours,) = load(server, "lookup", datasets.LOOKUP_ROWS, bench.rounds, sql.format("lake."))
    duck = DuckDb(folder).connection
    duck.execute(f"PREPARE lookup AS {sql.format('')}")
    script = [f"EXECUTE lookup({key})" for key in range(0, datasets.LOOKUP_ROWS, 10)]
    theirs = len(script) / sum(clock(lambda sql: duck.execute(sql).fetchall(), script))
    bench.report.rate("Prepared lookup in 10,000 rows, native client", ours, "DuckDB", theirs, 8)


def bulk(bench: Bench) -> None:
    folder, rows, reads = datasets.mixed(), datasets.MIXED_ROWS, 2 + bench.rounds
    with serve({"lake": folder}) as server:
        counts_and_seconds = load(server, "read", reads, "SELECT * FROM lake.large")
    assert set(counts_and_seconds[::2]) == {rows}
    ours = counts_and_seconds[1::2]

    command = [
        sys.executable,
        str(Path(__file__).with_name("flight_peer.py")),
        f"{folder}/large.parquet",
    ]
    with (
        running(command, r"ready (\d+)", os.environ) as peer,
        flight.connect(("127.0.0.1", peer.port)) as client,
    ):

        def read(ticket: str) -> None:
            assert sum(len(chunk.data) for chunk in client.do_get(flight.Ticket(ticket))) == rows

        theirs = clock(read, [""] * reads)
    rates = [rows / median(seconds[2:]) for seconds in (ours, theirs)]
    bench.report.rate(
        "5 million rows, native client", rates[0], "pyarrow's Flight server", rates[1], 2
    )


def idle(bench: Bench) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with serve({"lake": datasets.mixed()}) as server:
        load(server, "read", 1, "SELECT 1")
        time.sleep(2)
        before = megabytes(server, "VmRSS")
        command = load_command(server, "idle", IDLE_CONNECTIONS)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout
            assert holder.stdout.readline() == b"open\n"
            time.sleep(2)
            each = (megabytes(server, "VmRSS") - before) * 1000 / IDLE_CONNECTIONS
    bench.report.add("10,000 idle connections", f"{each:.1f} kB each", "", "under 8 kB", each < 8)

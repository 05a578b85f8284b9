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
from engines import DuckDb, Flight, clock, load, load_command
from gangway import gauge, running, serve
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
    duck = DuckDb(folder).connection
    duck.execute(f"PREPARE lookup AS {sql.format('')}")
    script = [f"EXECUTE lookup({key})" for key in range(0, datasets.LOOKUP_ROWS, 20)]
    with serve({"lake": folder}) as server:
        turns = [
            (
                *load(server, "lookup", datasets.LOOKUP_ROWS, 1, sql.format("lake.")),
                len(script) / sum(clock(lambda sql: duck.execute(sql).fetchall(), script)),
            )
            for _ in range(2 * bench.rounds)
        ]
    ours, theirs = map(median, zip(*turns, strict=True))
    bench.report.rate("Prepared lookup in 10,000 rows, native client", ours, "DuckDB", theirs, 8)


def bulk(bench: Bench) -> None:
    folder, rows, sql = datasets.mixed(), datasets.MIXED_ROWS, "SELECT * FROM lake.large"
    peer_program = str(Path(__file__).with_name("flight_peer.py"))
    with (
        serve({"lake": folder}) as server,
        running(
            [sys.executable, peer_program, f"{folder}/large.parquet"], r"ready (\d+)", os.environ
        ) as peer,
        flight.connect(("127.0.0.1", peer.port)) as peer_client,
        Flight(server) as client,
    ):
        assert load(server, "read", 1, sql)[0] == client.count(sql) == rows
        size = int(gauge(server, "rpc_sent_bytes_total") / 2)

        def from_peer(ticket: str) -> None:
            assert (
                sum(len(chunk.data) for chunk in peer_client.do_get(flight.Ticket(ticket))) == rows
            )

        # They take turns, and each has a run to warm up.
        turns = [
            (
                load(server, "read", 2, sql)[3],
                clock(client.count, [sql] * 2)[1],
                clock(from_peer, [""] * 2)[1],
                *load(server, "loopback", size),
            )
            for _ in range(3 * bench.rounds)
        ]
    native, through_flight, theirs, bare = (rows / median(own) for own in zip(*turns, strict=True))
    # The target is either of the two.
    work, met = "6 million rows, native client", native >= min(2 * theirs, 0.7 * bare)
    bench.report.rate(work, native, "pyarrow's Flight server", theirs, None)
    beside = f"{native / bare:.2f}x of a bare socket, {size / rows * bare / 1e9:.1f} GB/s"
    bench.report.add(
        work, f"{size / rows * native / 1e9:.1f} GB/s", beside, "at least 0.7x, or 2x above", met
    )
    bench.report.rate(
        "6 million rows, Flight port, pyarrow", through_flight, "pyarrow's Flight server", theirs, 1
    )


def flight_latency(bench: Bench) -> None:
    with serve({}) as server, Flight(server) as client:
        seconds = clock(client.count, ["SELECT 1"] * 1000 * bench.rounds)
    bench.report.under("`SELECT 1`, Flight port, pyarrow, median", median(seconds), 1e-3)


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

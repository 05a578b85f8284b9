"""Times three workers beside one node, on this one machine, with the files in S3."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import datasets
from datafusion.object_store import AmazonS3
from engines import DataFusion, DuckDb, QueryError, jdbc, load
from gangway import cluster, gauge, serve
from pyarrow import fs
from report import duration, table
from workloads import Bench, check_answers, race

WORKERS = 3
LAKE = {"lake": "s3://bucket/lake"}
KEY = "gangway-benchmark"
MEMORY_LIMIT = "128 MiB"
# A window over whole groups holds its rows, and cannot spill.
TOO_BIG = """
    SELECT count(*) FROM (
        SELECT l_quantity, max(l_quantity) OVER (PARTITION BY l_partkey) AS most FROM lineitem
        WHERE l_shipdate < DATE '1995-01-01'
    ) AS t WHERE l_quantity = most
"""


@contextmanager
def s3(folder: Path) -> Iterator[None]:
    """Serves a copy of `folder` as LAKE, to the servers that are started meanwhile."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    endpoint = f"http://127.0.0.1:{port}"
    os.environ.update(AWS_ENDPOINT_URL=endpoint, AWS_ACCESS_KEY_ID=KEY, AWS_SECRET_ACCESS_KEY=KEY)
    script = Path(__file__).parents[2] / "tests/support/s3-server"
    with tempfile.TemporaryDirectory() as data:
        Path(data, "bucket").mkdir()
        with subprocess.Popen([script, str(port), data]) as server:
            try:
                while server.poll() is None and not is_open(port):
                    time.sleep(0.1)
                store = fs.S3FileSystem(
                    access_key=KEY, secret_key=KEY, region="us-east-1", endpoint_override=endpoint
                )
                fs.copy_files(str(folder), "bucket/lake", destination_filesystem=store)
                yield
            finally:
                server.kill()


def is_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def workers(bench: Bench) -> None:
    # Else Amazon's library, inside pyarrow, would look for a region beyond this machine.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    folder = datasets.tpc("tpch", bench.scale)
    with s3(folder):
        one_node(bench, folder)
        tpch(bench, DuckDb(folder))
        too_big(bench, DuckDb(folder))


def one_node(bench: Bench, folder: Path) -> None:
    name, queries = f"TPC-H SF{bench.scale} in S3, one node", datasets.queries("tpch")
    store = AmazonS3("bucket", endpoint=os.environ["AWS_ENDPOINT_URL"], allow_http=True)
    peer = DataFusion(folder, LAKE["lake"], store)
    peer.time(list(queries.values()))
    with serve(LAKE) as server, jdbc(bench.drivers[0], server, "lake") as client:
        first_run = sum(client.time(list(queries.values())))
        ours, theirs = map(sum, race({"Gangway": client, "": peer}, queries, bench.rounds).values())
    bench.report.beside(f"{name}, warm", ours, "DataFusion", theirs, 0.5)
    bench.report.beside(
        f"{name}, first run after start", first_run, "warm DataFusion", theirs, None
    )


def tpch(bench: Bench, duck: DuckDb) -> None:
    name, queries = f"TPC-H SF{bench.scale} in S3, three workers", datasets.queries("tpch")
    driver, report = bench.drivers[0], bench.report
    with (
        serve(LAKE) as single,
        cluster(LAKE, WORKERS) as (coordinator, nodes),
        jdbc(driver, single, "lake") as one,
        jdbc(driver, coordinator, "lake") as three,
    ):
        one.time(list(queries.values()))
        check_answers(bench, "tpch", name, three, duck)
        scanned = [gauge(node, "worker_scanned_rows_total") for node in nodes]
        is_spread = [
            str(three.rows(f"EXPLAIN PLAN FOR {sql}")[0][0]).startswith("Runs on the workers")
            for sql in queries.values()
        ]
        times = race({"One node": one, "Three workers": three}, queries, bench.rounds)
        turns = [
            [load(server, "rate", 1, 1, "SELECT 1")[0] for server in (coordinator, single)]
            for _ in range(4 * bench.rounds)
        ]

    shares = ", ".join(f"{rows / sum(scanned):.0%}" for rows in scanned)
    report.add(f"{name}: each one's share of the rows read", shares)
    report.beside(
        f"{name}, warm", sum(times["Three workers"]), "one node", sum(times["One node"]), 1.5
    )
    spread = [
        row
        for row, is_so in zip(zip(*times.values(), strict=True), is_spread, strict=True)
        if is_so
    ]
    alone, together = map(sum, zip(*spread, strict=True))
    report.beside(
        f"{name}, the {len(spread)} queries that run on them", together, "one node", alone, None
    )
    with_workers, without = map(median, zip(*turns, strict=True))
    report.rate(
        "`SELECT 1` with three workers, native client", with_workers, "one node", without, None
    )
    rows = [
        [query, duration(alone), duration(together), "workers" if is_so else "coordinator"]
        for query, alone, together, is_so in zip(queries, *times.values(), is_spread, strict=True)
    ]
    report.details.append(table([name, *times, "Runs on"], rows))


def too_big(bench: Bench, duck: DuckDb) -> None:
    driver, expected = bench.drivers[0], [[str(duck.rows(TOO_BIG)[0][0])]]
    with (
        serve(LAKE, query__memory_limit=MEMORY_LIMIT) as single,
        cluster(LAKE, WORKERS, query__memory_limit=MEMORY_LIMIT) as (coordinator, _),
        jdbc(driver, single, "lake") as one,
        jdbc(driver, coordinator, "lake") as three,
    ):
        try:
            alone = f"finishes in {duration(one.time([TOO_BIG])[0])}"
        except QueryError as error:
            if "out of memory" not in str(error):
                raise
            alone = "runs out of memory"
        (seconds,) = three.time([TOO_BIG])
        bench.report.wrong_answers += three.rows(TOO_BIG) != expected
    work = f"A window over whole groups, {MEMORY_LIMIT} a node, three workers"
    is_met = not alone.startswith("finishes")
    bench.report.add(work, duration(seconds), f"one node {alone}", "only three finish", is_met)

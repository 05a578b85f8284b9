"""Apache Drill's own server as a peer, through its own driver."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import datasets
import pyarrow.parquet as pq
from engines import Jdbc, jdbc_at
from gangway import JAVA_OPTIONS, Server, running
from workloads import Bench, race, warm_select_1

HERE = Path(__file__).parent
OPENED = [
    *(f"java.base/{package}" for package in ("java.lang", "java.util", "java.net", "sun.nio.ch")),
    "java.security.jgss/sun.security.krb5",
]
UNPLANNABLE = "Q19"


@contextmanager
def drillbit(tables: Path) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        maven = ["mvn", "--quiet", "--batch-mode", "--file", str(HERE / "drill.pom.xml")]
        subprocess.run(
            [*maven, "dependency:build-classpath", f"-Dmdep.outputFile={home}/jars"], check=True
        )
        # Links, since Drill keeps its views beside the files.
        for file in tables.glob("*.parquet"):
            (home / file.name).symlink_to(file)
        settings = {
            "exec.http.enabled": "false",
            "exec.port_hunt": "true",
            "exec.rpc.bind_addr": "127.0.0.1",
            "exec.rpc.user.server.port": "41010",
            "exec.rpc.bit.server.port": "41011",
            "exec.sys.store.provider.local.path": home / "store",
            "tmp-dir": home / "tmp",
        }
        command = ["java", *JAVA_OPTIONS, *(f"--add-opens={name}=ALL-UNNAMED" for name in OPENED)]
        command += [f"-Ddrill.{key}={value}" for key, value in settings.items()]
        command += ["-cp", (home / "jars").read_text(), str(HERE / "DrillPeer.java"), temporary]
        with running(
            command, r"ready (\d+)", os.environ | {"DRILL_HOST_NAME": "localhost"}
        ) as server:
            yield server


def declare_tables(client: Jdbc, tables: Path) -> None:
    """Drill plans without a file's columns, so a bare name in a join is ambiguous to it."""
    for file in tables.glob("*.parquet"):
        columns = ", ".join(pq.read_schema(file).names)
        client.rows(f"CREATE VIEW {file.stem} AS SELECT {columns} FROM `{file.name}`")


def drill(bench: Bench) -> None:
    driver, folder = bench.drivers[-1], datasets.tpc("tpch", 1)
    queries = datasets.queries("tpch")
    del queries[UNPLANNABLE]
    with (
        bench.gangway(folder, driver) as (ours, _),
        drillbit(folder) as server,
        jdbc_at(driver.jar, driver.url(server.port, schema="lake")) as theirs,
    ):
        declare_tables(theirs, folder)
        race({"Gangway": ours, "Drill": theirs}, queries, rounds=1)
        times = race({"Gangway": ours, "Drill": theirs}, queries, rounds=1)
        our_latency = median(warm_select_1(ours, 10_000))
        their_latency = median(warm_select_1(theirs, 150))
    work = f"TPC-H SF1 without {UNPLANNABLE}, Drill's driver, second run"
    bench.report.beside(work, sum(times["Gangway"]), "Apache Drill", sum(times["Drill"]), 1 / 50)
    work = "Warm `SELECT 1`, Drill's driver, median"
    bench.report.beside(work, our_latency, "Apache Drill", their_latency, 1 / 300)
